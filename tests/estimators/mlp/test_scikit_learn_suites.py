"""scikit-learn's own tests, from the installed package, run on our estimators."""

import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ranvier import MLPClassifier, MLPRegressor

SWAP = """
import sys, pytest, ranvier, sklearn.neural_network as theirs
theirs.MLPClassifier, theirs.MLPRegressor = ranvier.MLPClassifier, ranvier.MLPRegressor
from sklearn.neural_network.tests import test_mlp
assert test_mlp.MLPClassifier is ranvier.MLPClassifier
sys.exit(pytest.main([test_mlp.__file__, "-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""

REACH_PRIVATE_STATE = [
    "test_fit",
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
    "test_n_iter_no_change",
]
EXPECTS_A_WRONG_LABEL = "test_early_stopping_stratified"


def test_the_tests_of_its_mlp_pass(tmp_path):
    left_out = [*REACH_PRIVATE_STATE, EXPECTS_A_WRONG_LABEL]
    command = [sys.executable, "-c", SWAP, "-k", f"not ({' or '.join(left_out)})"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)
