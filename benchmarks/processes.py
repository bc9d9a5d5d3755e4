"""Scripts in a fresh interpreter, where nothing is imported or compiled yet."""

import subprocess
import sys

IRIS = """
from sklearn.datasets import load_iris
from {module} import MLPClassifier

X, y = load_iris(return_X_y=True)
print(MLPClassifier(random_state=0).fit(X, y).score(X, y))
"""


def run_fresh(script: str) -> float:
    """The last number that the script prints."""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"this script failed:\n{script}\n{done.stderr}")
    return float(done.stdout.split()[-1])
