"""The designs for pictures. They were settled on MNIST's and Fashion-MNIST's training sets."""

from __future__ import annotations

from dataclasses import replace

from ranvier.auto.design import Design

# ReLU, since the engine skips its zeros.
_PLAIN = Design(
    activation="relu",
    depth=2,
    dropout=0.17,
    batch_size=256,
    rate=0.055,
    schedule="cosine",
    beta_2=0.99,
    smoothing=0.15,
)
# Distortion does the regularising, and more layers then pay.
_AUGMENTED = replace(_PLAIN, depth=3, dropout=0.0, rate=0.04, weight_decay=0.01, smoothing=0.1)

_SIZES = {  # Width, epochs and members; then the same with distortion.
    "fast": ((256, 6, 1), (256, 16, 1)),
    "default": ((448, 24, 2), (384, 56, 2)),
    "best": ((768, 40, 4), (640, 120, 4)),
}


def choose(effort: str, augment: bool) -> tuple[Design, int]:
    """A design, and how many members to train with it."""
    width, epochs, members = _SIZES[effort][augment]
    return replace(_AUGMENTED if augment else _PLAIN, width=width, epochs=epochs), members
