"""IDX files and folders of them."""

import hashlib
import random

import numpy as np
import pytest

from ranvier.storage.idx import read_idx, read_idx_folder


def test_bytes_laid_out_by_the_specification(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes.fromhex("00000b02 00000001 00000002 0102 fffe"))
    assert read_idx(path).tolist() == [[258, -2]]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "float32", "float64"])
def test_every_type_comes_in_native_order(tmp_path, write_idx, dtype):
    array = np.arange(24, dtype=dtype).reshape(2, 3, 4)
    np.testing.assert_array_equal(read_idx(write_idx(tmp_path / "a.gz", array)), array, strict=True)


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
def test_every_truncation_is_refused(tmp_path, write_idx, name):
    path = write_idx(tmp_path / name, np.ones((2, 3, 4), np.uint8))
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"truncated|not a sound gzip"):
            read_idx(path)


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
def test_a_mutated_file_is_refused_or_holds_all_its_values(tmp_path, write_idx, name):
    array = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    path, chance, refused = write_idx(tmp_path / name, array), random.Random(0), 0
    original = path.read_bytes()
    for _ in range(500):
        content, at = bytearray(original), chance.randrange(len(original))
        content[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        path.write_bytes(content)
        try:
            found = read_idx(path)
        except ValueError as error:
            assert name in str(error)
            refused += 1
        else:
            assert np.array_equal(found, array) if name != "plain" else found.shape == array.shape
    assert refused > 250


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("00000803 ffffffff 00000400 00000400", "truncated"),
        ("00000803 00000001 00010000 00010000", "more than 4,194,304 pixels"),
    ],
)
def test_a_huge_claim_reserves_no_memory(tmp_path, header, message):
    (path := tmp_path / "file").write_bytes(bytes.fromhex(header))
    with pytest.raises(ValueError, match=message):
        read_idx(path)


def test_a_folder(idx_folder, digit_pictures):
    train, test = read_idx_folder(idx_folder)
    np.testing.assert_array_equal(np.concatenate([train.images, test.images]), digit_pictures[0])
    np.testing.assert_array_equal(np.concatenate([train.labels, test.labels]), digit_pictures[1])
    for path in idx_folder.glob("t10k*"):
        path.unlink()
    assert read_idx_folder(idx_folder).test is None


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("train-labels-idx1-ubyte", None, "no file like train-labels-idx1-ubyte"),
        ("train-labels-idx1-ubyte", np.ones(7, np.uint8), r"1,500 images.*\(7,\)"),
        ("t10k-images-idx3-ubyte", np.ones((297, 4, 16), np.uint8), r"\(8, 8\).*\(4, 16\)"),
        ("t10k-images-idx3-ubyte", np.ones(297, np.uint8), "holds no images"),
        ("t10k-images-idx3-ubyte", np.full((297, 8, 8), np.nan), "NaN or infinity in item 1"),
        ("other-train-labels-idx1-ubyte", np.ones(7, np.uint8), "keep one set"),
    ],
)
def test_a_folder_whose_files_disagree(idx_folder, write_idx, name, array, message):
    if array is None:
        (idx_folder / name).unlink()
    else:
        write_idx(idx_folder / name, array)
    with pytest.raises(ValueError, match=message):
        read_idx_folder(idx_folder)


def test_mnist_has_its_published_hash(real_data):
    images = read_idx(real_data / "mnist/t10k-images-idx3-ubyte.gz")
    content = np.array([0x803, *images.shape], ">u4").tobytes() + images.tobytes()
    assert hashlib.md5(content).hexdigest() == "2646ac647ad5339dbf082846283269ea"
