"""PNG and JPEG files, brought to one size."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.alignment import Alignment
from ranvier.messages import Argument, Message, Note
from ranvier.storage.idx import MAX_PIXELS

try:
    from PIL import ExifTags, Image, ImageFile
except ModuleNotFoundError as error:
    raise ImportError('PNG and JPEG files need Pillow: pip install "ranvier[pictures]"') from error

LONGEST_SIDE = 64
"""Larger images are shrunk unless a size is given: a dense layer has weights for every pixel."""
LONGEST_TO_ALIGN = 1024
MAX_PIXELS_IN_A_FILE = 80_000_000

_SAMPLE = 500
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LOW_BYTES = {
    "RGB;16B": ("RGB;16L", [0, 1, 2]),
    "RGBA;16B": ("RGBA;16L", [0, 1, 2, 3]),
    "LA;16B": ("RGBA", [1, 1, 1, 3]),
}
"""Of several 16-bit channels Pillow keeps the high bytes. Unpacked thus, they give the low ones."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What sets an image upright, for each of EXIF's orientations."""


def usual_shape(paths: Sequence[Path], size: tuple[int, int] | None, note: Note) -> tuple[int, ...]:
    """(height, width), with a last axis of 3 if some have colour. `size` is (width, height)."""
    sizes: Counter[tuple[int, int]] = Counter()
    coloured, brightest = False, dict[bool, float]()
    for path in paths[:: max(1, len(paths) // _SAMPLE)]:
        pixels, own_size = _read(path, (32, 32, 3))
        sizes[own_size] += 1
        coloured = coloured or bool(np.ptp(pixels, axis=2).any())
        is_deep = pixels.dtype != np.uint8
        brightest[is_deep] = max(brightest.get(is_deep, 0), pixels.max())
    if len(brightest) == 2 and 15 * brightest[True] < brightest[False]:  # They use 12 bits or 8.
        note("the 16-bit PNG files are far darker than the other images: save all at one depth")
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


def load_images(
    paths: Sequence[Path], shape: tuple[int, ...], alignment: Alignment | None = None
) -> NDArray[Any]:
    """From 0 to 255: bytes, or floats if some file has 16 bits, or has been aligned."""
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"PNG and JPEG files cannot give images of the shape {shape}")
    images, sizes = np.zeros((len(paths), *shape), np.uint8), []
    for place, path in enumerate(paths):
        pixels, size = _read(path, shape)
        images = images.astype(np.result_type(images, pixels), copy=False)
        images[place] = pixels
        sizes.append(size)
    if alignment and len(unusual := alignment.unusual(images)):
        images = images.astype(np.float32)
        for place in unusual:  # Resizing may have squashed the object, or left little of it.
            factor = min(1, LONGEST_TO_ALIGN / max(sizes[place]))
            width, height = (math.ceil(side * factor) for side in sizes[place])
            pixels, _ = _read(paths[place], (height, width, *shape[2:]))
            images[place] = alignment.align(pixels, shape)
    return images


def _read(path: Path, shape: tuple[int, ...]) -> tuple[NDArray[Any], tuple[int, int]]:
    """The pixels in this shape, and the width and height that the upright image had."""
    with _opened(path) as image:
        stored, pixels = image.size, _pixels(image, path, shape)
        return pixels, stored[::-1] if _orientation(image) > 4 else stored


def _pixels(file: ImageFile.ImageFile, path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
    """Upright, with white behind whatever is transparent."""
    size, is_colour = (shape[1], shape[0]), shape[2:] == (3,)
    if file.format == "PNG" and ";16" in (raw_mode := str(file.tile[0].args)):
        levels = _sixteen_bits(file, path, raw_mode)
        planes = [np.asarray(Image.fromarray(p).resize(size)) for p in np.moveaxis(levels, 2, 0)]
        levels = np.dstack(planes).clip(0, 255)
        if is_colour:
            return np.broadcast_to(levels, shape)
        return (levels @ _LUMA if len(planes) == 3 else levels).reshape(shape)
    file.draft(None, (2 * max(size),) * 2)  # A large JPEG need not be decoded in full.
    image = _upright(file)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image.convert("RGB" if is_colour else "L").resize(size)).reshape(shape)


def _sixteen_bits(image: Image.Image, path: Path, raw_mode: str) -> NDArray[Any]:
    """One channel or three, from 0 to 255."""
    levels = np.atleast_3d(np.asarray(_upright(image), np.float32))
    if raw_mode in _LOW_BYTES:
        with _opened(path) as again:
            other_mode, channels = _LOW_BYTES[raw_mode]
            again.tile = [again.tile[0]._replace(args=other_mode)]
            levels = 256 * levels + np.asarray(_upright(again))[..., channels]
    levels /= 257
    if levels.shape[2] == 4:
        return 255 + (levels[..., :3] - 255) * (levels[..., 3:] / 255)
    return levels


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the other tags anew, and fails if one is mistyped."""
    return image.transpose(_TURNS[turn]) if (turn := _orientation(image)) > 1 else image


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _TURNS else 1


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(file, formats=("PNG", "JPEG")) as image:
                if image.width * image.height > MAX_PIXELS_IN_A_FILE:
                    raise Image.DecompressionBombError
                yield image
        except Image.DecompressionBombError:
            raise ValueError(f"{path} has more than {MAX_PIXELS_IN_A_FILE:,} pixels") from None
        except MemoryError:
            raise
        except Exception as error:  # Pillow's parsers raise errors of many types.
            raise ValueError(f"{path} is damaged, or is neither a PNG nor a JPEG") from error
