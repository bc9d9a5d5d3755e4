"""Folders of PNG and JPEG files, and arrays of pictures."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from ranvier.storage import image_files
from ranvier.storage.images import image_blocks, read_images

PIXELS = np.arange(0, 240, 10, np.uint8).reshape(4, 6)


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)


def test_every_kind_of_grey_png_gives_the_same_pixels(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    save(tmp_path / "a/1.png", PIXELS)
    save(tmp_path / "a/2.PNG", PIXELS.astype(np.uint16) * 257)
    save(tmp_path / "a/deeper/3.png", np.dstack([PIXELS] * 3))
    save(tmp_path / "b/4.png", Image.fromarray(PIXELS).convert("P"))
    save(tmp_path / "b/5.png", np.dstack([0 * PIXELS, 255 - PIXELS]))
    save(tmp_path / "b/6.png", np.rot90(PIXELS), exif=turned)
    for name in ("a/._1.png", "a/Thumbs.db", "README.txt"):
        (tmp_path / name).write_text("no picture")
    notes = []
    (images, labels), test = read_images(tmp_path, None, notes.append)
    np.testing.assert_array_equal(images, [PIXELS] * 6)
    assert (labels.tolist(), test, notes) == (list("aaabbb"), None, [])


def test_photographs_are_shrunk_aloud_and_keep_their_colour(tmp_path):
    for name, size in (
        ("train/red/1", (400, 300)),
        ("train/red/2", (400, 300)),
        ("test/x/3", (9, 9)),
    ):
        save(tmp_path / f"{name}.jpg", Image.new("RGB", size, (200, 30, 30)))
    notes = []
    train, test = read_images(tmp_path, None, notes.append)
    assert (train.images.shape, test.images.shape) == ((2, 48, 64, 3), (1, 48, 64, 3))
    assert abs(train.images - np.array([200, 30, 30])).max() <= 2
    assert "resized to 64x48" in notes[0]
    assert read_images(tmp_path, (5, 7), notes.append).train.images.shape == (2, 7, 5, 3)
    (block,) = image_blocks(tmp_path, (2, 2))
    assert (block.images.shape, block.files) == ((1, 2, 2), [str(tmp_path / "test/x/3.jpg")])


def test_arrays_named_as_keras_names_them(tmp_path):
    x, y = np.array([PIXELS] * 3)[..., None], np.array([[1], [2], [3]])
    np.savez(path := tmp_path / "p.npz", x_train=x, y_train=y, x_test=x[:1] + 1, y_test=y[:1])
    train, test = read_images(path, None, print)
    assert (train.images.shape, train.labels.tolist()) == ((3, 4, 6), [1, 2, 3])
    np.testing.assert_array_equal(test.images, [PIXELS + 1])
    np.testing.assert_array_equal(next(image_blocks(path, (4, 6))).images, [PIXELS + 1])


def test_what_is_refused(tmp_path, monkeypatch):
    def refused(message, size=None):
        with pytest.raises(ValueError, match=message):
            read_images(tmp_path, size, print)

    refused("no PNG or JPEG file")
    save(tmp_path / "a/1.png", PIXELS)
    refused("from 1 to 4,194,304 pixels", (3000, 3000))
    save(tmp_path / "loose.png", PIXELS)
    refused("loose.png has no class")
    (tmp_path / "a/2.png").write_bytes((tmp_path / "a/1.png").read_bytes()[:50])
    refused("2.png is damaged")
    monkeypatch.setattr(image_files, "MAX_PIXELS_IN_A_FILE", 23)
    refused("1.png has more than 23 pixels")


def save_16_bits(path, levels):
    """Pillow writes them only in grey."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize(("colours", "alphas"), [(1, 0), (1, 1), (3, 0), (3, 1)])
def test_16_bit_files_keep_every_level(tmp_path, bits, colours, alphas):
    levels = np.random.default_rng(0).integers(2**bits, size=(4, 6, colours))
    save_16_bits(tmp_path / "a/1.png", np.dstack([levels, np.full((4, 6, alphas), 65535)]))
    (image,) = read_images(tmp_path, None, pytest.fail).train.images
    np.testing.assert_array_equal(np.rint(257 * image), levels.squeeze())


def test_images_that_do_not_go_with_the_rest_are_noted(tmp_path):
    save(tmp_path / "a/1.png", PIXELS)
    save(tmp_path / "a/2.png", PIXELS.astype(np.uint16))
    save(tmp_path / "a/3.bmp", PIXELS)
    notes = []
    np.testing.assert_array_equal(read_images(tmp_path, None, notes.append).train.images[0], PIXELS)
    assert "3.bmp" in notes[0]
    assert "16-bit PNG files are far darker" in notes[1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mistyped_exif_tag_does_not_stop_an_image_being_turned(tmp_path, orientation):
    turn = struct.pack("<HHII", 0x0112, 3, 1, orientation)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    for name, tags in (("sound", [turn]), ("data/a/mistyped", [turn, resolution_as_text])):
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)
        save(tmp_path / f"{name}.jpg", PIXELS, exif=exif)
    with Image.open(tmp_path / "sound.jpg") as sound:
        expected = np.asarray(ImageOps.exif_transpose(sound))
    np.testing.assert_array_equal(read_images(tmp_path / "data", None, print).train[0], [expected])
