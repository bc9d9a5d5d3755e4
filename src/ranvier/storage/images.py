"""Images from IDX files, from NumPy's arrays, or from PNG and JPEG files in folders."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranvier.features.alignment import Alignment
from ranvier.features.containers import as_table
from ranvier.features.table import TEXT
from ranvier.messages import Note, counted, ignore
from ranvier.storage.arrays import Arrays, array_shapes, listed, read_arrays, split_parts
from ranvier.storage.folders import files_under, is_table_file, table_files
from ranvier.storage.idx import (
    ImageFolder,
    LabelledImages,
    check_images,
    find_idx_files,
    read_idx,
    read_idx_folder,
)

_SUFFIXES = (".png", ".jpg", ".jpeg")
_NOT_READ = (".avif", ".bmp", ".gif", ".heic", ".jfif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_IDX_FILE = re.compile(r".*[-.]idx\d?(-\w+)?(\.gz)?", re.IGNORECASE)
_PIXELS_IN_A_BLOCK = 1 << 23


class ImageBlock(NamedTuple):
    images: NDArray[Any]
    files: list[str] | None


def holds_images(path: Path) -> bool:
    if _is_numpy(path):
        return any(len(shape) > 2 for shape in array_shapes(path))
    if path.is_dir():  # Images often come with a table of labels, but never the other way round.
        has_images = bool(find_idx_files(path) or any(_image_files_under(path)))
        if not (has_images or table_files(path)):
            raise _nothing_in(path)
        return has_images
    return _is_image_file(path) or bool(_IDX_FILE.fullmatch(path.name))


def is_part_of(file: Path, data: Path) -> bool:
    """Whether an existing file is the data, or one of its files in a folder."""
    if not data.is_dir():
        return data.exists() and file.samefile(data)
    real = file.resolve()
    inside = (_is_image_file(real) or is_table_file(real)) and data.resolve() in real.parents
    return inside or any(map(file.samefile, find_idx_files(data).values()))


def read_images(path: Path, size: tuple[int, int] | None, note: Note) -> ImageFolder:
    """Labelled images to train on, and any that come with them to test on."""
    if _is_numpy(path):
        train, test = split_parts(read_arrays(path))
        return ImageFolder(_labelled(train, path), _labelled(test, path) if test else None)
    if not path.is_dir():
        path.open("rb").close()
        raise ValueError(f"{path} has no labels: name the folder that holds it")
    if find_idx_files(path):
        return read_idx_folder(path)
    folder, test_folder = _parts(path)
    files = _image_files_in(folder)
    if others := sorted(_image_files_under(path, _NOT_READ)):
        count = counted(len(others), "image")
        note(f"skipped {count} in neither PNG nor JPEG, starting with {others[0]}")
    from ranvier.storage.image_files import usual_shape  # It needs an extra.

    shape = usual_shape(files, size, note)
    tests = _by_class(test_folder, shape) if test_folder else None
    return ImageFolder(_by_class(folder, shape), tests)


def read_test_images(
    path: Path, shape: tuple[int, ...], alignment: Alignment | None = None
) -> LabelledImages:
    """Labelled images for a model that takes this shape: the test set, if there is one."""
    if path.is_dir() and not find_idx_files(path):
        folder, test_folder = _parts(path)
        return _by_class(test_folder or folder, shape, alignment)
    train, test = read_images(path, None, ignore)
    return test or train


def image_blocks(
    path: Path, shape: tuple[int, ...], alignment: Alignment | None = None
) -> Iterator[ImageBlock]:
    """Images to predict from, with or without labels. Of two sets, the test set."""
    size = max(1, _PIXELS_IN_A_BLOCK // math.prod(shape))
    if _is_numpy(path):
        train, test = split_parts(read_arrays(path))
        images = _images_among(test or train, path)
    elif path.is_dir() and (found := find_idx_files(path)):
        if not (file := found.get(("test", "images")) or found.get(("train", "images"))):
            raise ValueError(f"{path} has IDX files of labels, but none of images")
        images = read_idx(file)
    elif path.is_dir() or _is_image_file(path):
        files = _image_files_in(_parts(path)[1] or path) if path.is_dir() else [path]
        from ranvier.storage.image_files import load_images

        for start in range(0, len(files), size):
            some = files[start : start + size]
            yield ImageBlock(load_images(some, shape, alignment), list(map(str, some)))
        return
    else:
        images = read_idx(path)
    check_images(images, path)
    for start in range(0, len(images), size):
        yield ImageBlock(images[start : start + size], None)


def _is_numpy(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy")


def _is_image_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _images_among(arrays: Arrays, path: Path) -> NDArray[Any]:
    found = [each for each in arrays.values() if each.ndim > 2]
    if len(found) != 1:
        raise ValueError(f"{path} must have one array of images: it has {listed(arrays)}")
    return found[0][..., 0] if found[0].shape[3:] == (1,) else found[0]


def _labelled(arrays: Arrays, path: Path) -> LabelledImages:
    images = _images_among(arrays, path)
    check_images(images, path)
    labels = [each for each in arrays.values() if each.shape in ((len(images),), (len(images), 1))]
    if len(labels) != 1:
        raise ValueError(
            f"{path} must have one array with a label for each image: it has {listed(arrays)}"
        )
    return LabelledImages(images, as_table({"label": labels[0].ravel()}).columns["label"])


def _parts(folder: Path) -> tuple[Path, Path | None]:
    """The folders to train on and to test on. Subfolders called train and test are no classes."""
    subfolders = {each.name.lower(): each for each in folder.iterdir() if each.is_dir()}
    train = subfolders.get("train") or subfolders.get("training")
    if train is None or any(map(_is_image_file, train.iterdir())):  # A class of trains has images.
        return folder, None
    names = ("test", "testing", "val", "valid", "validation")
    return train, next(filter(None, map(subfolders.get, names)), None)


def _image_files_in(folder: Path) -> list[Path]:
    """In order of their paths."""
    if not (files := sorted(_image_files_under(folder))):
        raise _nothing_in(folder)
    return files


def _nothing_in(folder: Path) -> ValueError:
    return ValueError(
        f"{folder} has no PNG or JPEG file, no file like train-images-idx3-ubyte, and no "
        "Parquet or CSV file"
    )


def _image_files_under(folder: Path, suffixes: tuple[str, ...] = _SUFFIXES) -> Iterator[Path]:
    files = files_under(folder, lambda name: name.startswith((".", "__MACOSX")))
    return (file for file in files if file.suffix.lower() in suffixes)


def _by_class(
    folder: Path, shape: tuple[int, ...], alignment: Alignment | None = None
) -> LabelledImages:
    from ranvier.storage.image_files import load_images

    files = _image_files_in(folder)
    if loose := [file for file in files if file.parent == folder]:
        raise ValueError(f"{loose[0]} has no class: put each image in its class's subfolder")
    labels = np.array([file.relative_to(folder).parts[0] for file in files], TEXT)
    return LabelledImages(load_images(files, shape, alignment), labels)
