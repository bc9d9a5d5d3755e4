"""PNG and JPEG files, brought to one size."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ranvier.messages import Argument, Message, Note
from ranvier.storage.idx import MAX_PIXELS

LONGEST_SIDE = 64
"""Larger images are shrunk unless a size is given: a dense layer has weights for every pixel."""
MAX_PIXELS_IN_A_FILE = 80_000_000

_SAMPLE = 500


def usual_shape(paths: Sequence[Path], size: tuple[int, int] | None, note: Note) -> tuple[int, ...]:
    """(height, width), with a last axis of 3 if some have colour. `size` is (width, height)."""
    sizes: Counter[tuple[int, int]] = Counter()
    coloured = False
    for path in paths[:: max(1, len(paths) // _SAMPLE)]:
        with _opened(path) as image:
            turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
            sizes[image.size[::-1] if turned else image.size] += 1
            coloured = coloured or bool(np.ptp(_pixels(image, (32, 32, 3)), axis=2).any())
    if size is None:
        usual = sizes.most_common(1)[0][0]
        width, height = (max(1, round(side * min(1, LONGEST_SIDE / max(usual)))) for side in usual)
        if set(sizes) != {(width, height)}:
            note(Message(f"images are resized to {width}x{height}: see ", Argument("image_size")))
    else:
        width, height = size
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"an image may have from 1 to {MAX_PIXELS:,} pixels")
    return (height, width, 3) if coloured else (height, width)


def load_images(paths: Sequence[Path], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"PNG and JPEG files cannot give images of the shape {shape}")
    images = np.empty((len(paths), *shape), np.uint8)
    for pixels, path in zip(images, paths, strict=True):
        with _opened(path) as image:
            pixels[...] = _pixels(image, shape)
    return images


def _pixels(image: Image.Image, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Upright, with white behind whatever is transparent."""
    image.draft(None, (2 * max(shape[:2]),) * 2)  # A large JPEG need not be decoded in full.
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB" if shape[2:] == (3,) else "L")
    return np.asarray(image.resize((shape[1], shape[0]))).reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = ValueError(f"{path} has more than {MAX_PIXELS_IN_A_FILE:,} pixels")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(file, formats=("PNG", "JPEG")) as image:
                if image.width * image.height > MAX_PIXELS_IN_A_FILE:
                    raise too_large
                yield image
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError) as error:
            raise ValueError(f"{path} is damaged, or is neither a PNG nor a JPEG") from error
