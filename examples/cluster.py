"""Learn the 8 x 8 digits, sorted by label, on two Dask workers. It needs the `dask` extra.

With the address of a scheduler as its argument, it uses that cluster instead.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from ranvier.dask import DaskMLPClassifier


def main(client):
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)
    order = np.argsort(y)  # So no chunk has more than a few of the classes.
    X, y = da.from_array(X[order], (170, 64)), da.from_array(y[order], 170)

    model = DaskMLPClassifier(client=client, batch_size=16, learning_rate="cosine", max_iter=25)
    model.set_params(learning_rate_init=0.003, random_state=0).fit(X, y)
    print(f"{X.numblocks[0]} chunks were mixed into {model.n_shards_} shards.")
    print(f"Predictions are lazy: {model.predict(X)}")
    print(f"{model.to_local().score(X_test, y_test):.1%} of {len(y_test)} unseen digits are right.")


if __name__ == "__main__":  # Each worker process imports this file.
    here = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(sys.argv[1]) if sys.argv[1:] else Client(**here) as client:
        main(client)
