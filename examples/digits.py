"""Learn the 8 x 8 handwritten digits that come with scikit-learn, and read some unseen ones."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from ranvier import MLPClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)

started = time.perf_counter()
model = MLPClassifier((128, 64), precision="float32", random_state=0).fit(X_train, y_train)
seconds = time.perf_counter() - started
predicted = model.predict(X_test)

shades = np.array(list(" .:*#"))[(4 * X_test[:8]).round().astype(int)].reshape(-1, 8, 8)
for line in range(8):
    print("  ".join("".join(image[line]) for image in shades))
print("".join(f"read as {digit} " for digit in predicted[:8]))
print(
    f"\n{model.n_iter_} epochs over {len(y_train):,} digits took {seconds:.2f} s, with compiling."
)
print(f"{np.mean(predicted == y_test):.1%} of {len(y_test)} unseen digits are read correctly.")
