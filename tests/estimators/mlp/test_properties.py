"""Random shapes, types, strides and arguments: the default engine agrees with the reference."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from ranvier import MLPClassifier, MLPRegressor

SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "gaps": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "one row repeated": lambda X: np.broadcast_to(X[0], X.shape),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "lists": lambda X: X.tolist(),
    "csr": lambda X: sparse.csr_array(X.astype(np.result_type(X, np.int8, np.float32))),
    "coo": lambda X: sparse.coo_matrix(X.astype(np.int16)),
}

ARGUMENTS = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.lists(st.integers(1, 35), max_size=3),
        "solver": st.sampled_from(["sgd", "adam"]),
        "batch_size": st.sampled_from([1, 2, 5, "auto", "full"]),
        "fit_intercept": st.booleans(),
        "shuffle": st.booleans(),
        "max_gradient_norm": st.sampled_from([None, 0.1]),
    }
)


@settings(SEEDED, max_examples=40)
@given(
    shape=st.tuples(st.integers(10, 45), st.integers(1, 20)),
    dtype=st.sampled_from(["?", "u1", "i2", "i8", "f2", "f4", "f8"]),
    layout=st.sampled_from(list(LAYOUTS)),
    task=st.sampled_from(["classes", "labels", "values"]),
    outputs=st.integers(2, 5),
    weighted=st.booleans(),
    arguments=ARGUMENTS,
)
def test_engines_agree(shape, dtype, layout, task, outputs, weighted, arguments):
    random, rows = np.random.default_rng(0), shape[0]
    X = LAYOUTS[layout](np.maximum(random.normal(0, 2, shape), 0).astype(dtype))
    y = {
        "classes": np.arange(rows) % outputs,
        "labels": random.integers(0, 2, (outputs, rows)).T,
        "values": random.normal(size=(rows, outputs))[::-1],
    }[task]
    weights = np.arange(rows) % 3 if weighted else None
    kind = MLPRegressor if task == "values" else MLPClassifier
    arguments |= {"activation": "tanh", "max_iter": 2, "random_state": 0, "precision": "float64"}
    fast, slow = (kind(**arguments, engine=e).fit(X, y, weights) for e in ("auto", "reference"))
    assert_allclose(fast.loss_curve_, slow.loss_curve_, rtol=1e-8)
    method = "predict" if task == "values" else "predict_proba"
    assert_allclose(getattr(fast, method)(X), getattr(slow, method)(X), atol=1e-8)


ANYTHING = st.one_of(
    st.sampled_from([None, True, "auto", "full", "loss", (), {}, np.nan, np.inf, 10**30]),
    st.integers(-2, 4),
    st.floats(-1, 2),
    st.lists(st.integers(-1, 3), max_size=3),
)


@settings(SEEDED, max_examples=300)
@given(kind=st.sampled_from([MLPClassifier, MLPRegressor]), data=st.data())
def test_any_argument_trains_or_is_refused_by_name(kind, data):
    names = kind().get_params().keys() - {"batch_size", "checkpoint"}  # Any word names a file.
    name = data.draw(st.sampled_from(sorted(names)))
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = kind(hidden_layer_sizes=3, max_iter=2, tol=9, random_state=0)
    model.set_params(**{name: data.draw(ANYTHING)})
    try:
        model.fit(X, X[:, 0] > 0)
    except ValueError as error:
        assert name in str(error) or "diverged" in str(error)
    else:
        assert np.isfinite(model.predict(X)).all()
