"""PNG and JPEG files, brought to one size."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ranvier.storage.idx import MAX_PIXELS

LONGEST_SIDE = 64
"""Larger pictures are shrunk unless a size is given: a dense layer has weights for every pixel."""
MAX_PIXELS_IN_A_FILE = 80_000_000

_SAMPLE = 500


def usual_shape(
    paths: Sequence[Path], size: tuple[int, int] | None, note: Callable[[str], object]
) -> tuple[int, ...]:
    """(height, width), with a last axis of 3 if some have colour. `size` is (width, height)."""
    sizes: Counter[tuple[int, int]] = Counter()
    coloured = False
    for path in paths[:: max(1, len(paths) // _SAMPLE)]:
        with _opened(path) as picture:
            turned = picture.getexif().get(0x0112, 1) in (5, 6, 7, 8)
            sizes[picture.size[::-1] if turned else picture.size] += 1
            coloured = coloured or bool(np.ptp(_pixels(picture, (32, 32, 3)), axis=2).any())
    if size is None:
        usual = sizes.most_common(1)[0][0]
        width, height = (max(1, round(side * min(1, LONGEST_SIDE / max(usual)))) for side in usual)
        if set(sizes) != {(width, height)}:
            note(f"pictures are resized to {width}x{height}: see --picture-size")
    else:
        width, height = size
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"a picture may have from 1 to {MAX_PIXELS:,} pixels")
    return (height, width, 3) if coloured else (height, width)


def load_photos(paths: Sequence[Path], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"PNG and JPEG files cannot give pictures of the shape {shape}")
    images = np.empty((len(paths), *shape), np.uint8)
    for image, path in zip(images, paths, strict=True):
        with _opened(path) as picture:
            image[...] = _pixels(picture, shape)
    return images


def _pixels(picture: Image.Image, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Upright, with white behind whatever is transparent."""
    picture.draft(None, (2 * max(shape[:2]),) * 2)  # A large JPEG need not be decoded in full.
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    picture = picture.convert("RGB" if shape[2:] == (3,) else "L")
    return np.asarray(picture.resize((shape[1], shape[0]))).reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = ValueError(f"{path} has more than {MAX_PIXELS_IN_A_FILE:,} pixels")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(file, formats=("PNG", "JPEG")) as picture:
                if picture.width * picture.height > MAX_PIXELS_IN_A_FILE:
                    raise too_large
                yield picture
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError) as error:
            raise ValueError(f"{path} is damaged, or is neither a PNG nor a JPEG") from error
