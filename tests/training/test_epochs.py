"""Epochs that are trained several at once, against the same epochs one at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from ranvier import MLPClassifier
from ranvier.engines.cpu import CpuEngine
from ranvier.engines.interface import Examples, State
from ranvier.engines.shuffling import shuffle
from tests.engines.cases import make_case

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_iter": 300, "n_iter_no_change": np.inf},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.01, "n_iter_no_change": 3},
        {"solver": "sgd", "learning_rate": "invscaling", "batch_size": 7},
        {"learning_rate": "cosine", "shuffle": False, "dropout": 0.3, "max_iter": 40},
        {"tol": 0.005, "hidden_layer_sizes": (40, 40), "max_gradient_norm": 0.1},
    ],
)
def test_a_callback_that_does_nothing_changes_nothing(arguments):
    def fit(**watching):
        random, common = np.random.RandomState(0), {"hidden_layer_sizes": (6,), "batch_size": 31}
        model = MLPClassifier(**common | arguments, random_state=random, **watching)
        model.fit(*load_iris(return_X_y=True))
        rates = model.history_["learning_rate"]
        return model.loss_curve_, rates, model.t_, model.coefs_[0].tolist(), random.rand()

    assert fit() == fit(callbacks=lambda model, epoch: None)


@settings(max_examples=30)
@given(
    rows=st.integers(1, 1100),
    index_type=st.sampled_from([np.int32, np.int64]),
    bits=st.sampled_from([np.random.MT19937, np.random.PCG64]),
)
def test_every_shuffle_is_numpys(rows, index_type, bits):
    case, orders = make_case(), [np.arange(rows, dtype=index_type) for _ in range(3)]
    randoms = [np.random.RandomState(bits(rows)) for _ in orders]
    trainer = CpuEngine().trainer(State.start(case.parameters, case.config.optimizer), case.config)
    examples = Examples(np.zeros((rows, 5)), np.zeros(rows, int))
    assert len(trainer.train_epochs(examples, orders[0], iter([0.1, 0.1]), randoms[0])) == 2
    for _ in range(2):
        shuffle(orders[1], randoms[1])
        randoms[2].shuffle(orders[2])
    assert orders[0].tolist() == orders[1].tolist() == orders[2].tolist()
    assert len({random.rand() for random in randoms}) == 1
