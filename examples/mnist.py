"""A classic experiment: 100 logistic units learn MNIST, one image at a time.

The published result is 3.63% test error after 40 epochs, and 3.16% after 150.
"""

import argparse
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ranvier import MLPClassifier
from ranvier.storage.idx import read_idx_folder


def rows(images):
    return images.reshape(len(images), -1).astype(np.float32) / 2550


def network(epochs=40, callbacks=None):
    return MLPClassifier(
        hidden_layer_sizes=(100,),
        activation="logistic",
        output_activation="logistic",
        loss="squared_error",
        fit_intercept=(True, False),
        init="uniform",
        init_scale=0.5,
        solver="sgd",
        momentum=0,
        alpha=0,
        batch_size=1,
        shuffle=False,
        learning_rate="harmonic",
        learning_rate_init=0.8,
        max_iter=epochs,
        n_iter_no_change=np.inf,
        precision="float32",
        random_state=0,
        callbacks=callbacks,
    )


def show(model, epoch):
    error = 1 - epoch.validation_score
    print(f"epoch {epoch.number:3}  test error {error:6.2%}  {epoch.seconds:.3f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the folder of MNIST's four IDX files, plain or gzipped")
    parser.add_argument("--epochs", type=int, default=40)
    options = parser.parse_args()
    try:
        train, test = read_idx_folder(options.folder)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if test is None:
        parser.error(f"{options.folder} has no test images")
    warnings.simplefilter("ignore", ConvergenceWarning)  # The recipe fixes the epochs.
    # Without early stopping, X_val is scored after each epoch and has no effect on training.
    network(options.epochs, show).fit(
        rows(train.images), train.labels, X_val=rows(test.images), y_val=test.labels
    )
