"""New images are brought to the training images' form, unless that form carries the label."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_image

from ranvier import AutoClassifier, MLPClassifier, MLPPipeline, load
from ranvier.features.alignment import Alignment

OUTLINES = [
    [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)],
    [(0, 0), (1, 1), (0.5, 0.5), (1, 0), (0, 1)],
    [(0, 1), (0.5, 0), (1, 1), (0, 1)],
    [(0, 0), (1, 0), (0, 1), (1, 1)],
]
LABELS = np.arange(200) % len(OUTLINES)


def drawn(label, size=12, corner=(4, 4), canvas=(20, 20), ink=255, paper=0):
    image = Image.new("L", (4 * canvas[0], 4 * canvas[1]), paper)
    points = 4 * (np.array(OUTLINES[label]) * (size - 2) + corner + 1)
    ImageDraw.Draw(image).line(list(map(tuple, points)), ink, round(0.6 * size), "curve")
    return np.asarray(image.reduce(4))


def all_drawn(**ways):
    """Each way is a function of the label."""
    return np.array(
        [drawn(k, **{name: way(k) for name, way in ways.items()}) for k in LABELS.tolist()]
    )


@pytest.fixture(scope="module")
def images():
    return all_drawn() // 2 * 2 + np.random.default_rng(0).integers(0, 2, (200, 20, 20), np.uint8)


@pytest.fixture(scope="module", params=["ensemble", "network"])
def model(request, images, tmp_path_factory):
    network = MLPPipeline(MLPClassifier(hidden_layer_sizes=(16,), max_iter=30, random_state=0))
    model = (
        AutoClassifier(effort="fast", random_state=0) if request.param == "ensemble" else network
    )
    assert "one centred object on a plain background" in model.fit(images, LABELS).notes_[0]
    model.save(path := tmp_path_factory.mktemp("aligning") / "model.ranvier")
    return load(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "way",
    [
        {"ink": 0, "paper": 255},
        {"ink": 90, "paper": 60},
        {"corner": (0, 7)},
        {"size": 8, "corner": (10, 2)},
        {"size": 40, "corner": (50, 3), "canvas": (100, 48), "ink": 30, "paper": 220},
    ],
    ids=str,
)
def test_an_image_in_another_form_is_predicted_rightly(model, way):
    new = np.array([drawn(label, **way) for label in range(4)])
    assert model.predict(new).tolist() == [0, 1, 2, 3]
    assert model.score(new / 255, [0, 1, 2, 3]) == 1


def test_a_file_is_aligned_before_it_is_shrunk(model, tmp_path):
    random = np.random.default_rng(0)
    for label in range(4):
        page = drawn(label, 30, (400, 20), (600, 200), 40, 200) + np.linspace(0, 30, 600)
        page[150:152, 10:12] = 40  # A speck.
        page += random.normal(0, 3, page.shape)
        Image.fromarray(page.astype(np.uint8)).save(tmp_path / f"{label}.png")
    assert model.predict(tmp_path).tolist() == [0, 1, 2, 3]


def test_train_scores_a_test_folder_as_evaluate_does(images, tmp_path, run):
    for i, label in enumerate(LABELS[:40]):
        new = drawn(label, 20, (10 * i, 20), (450, 50), 0, 255)
        for part, image in {"old": images[i], "new": new}.items():
            (folder := tmp_path / part / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{i}.png")
    model, new = (tmp_path / "m.ranvier").as_posix(), (tmp_path / "new").as_posix()
    trained = run(f"train {(tmp_path / 'old').as_posix()} --hidden 16 --test {new} --out {model}")
    assert "Test error 0.00%" in trained.stdout
    assert trained.stdout.endswith(run(f"evaluate {model} {new}").stdout)


def test_usual_images_are_left_exactly_as_they_are(model, images):
    assert np.shares_memory(model.model_.inputs.flatten(images), images)
    mixed = np.concatenate([images[:3], 255 - images[3:4]])
    kept = mixed.copy()
    np.testing.assert_allclose(model.predict_proba(mixed)[:3], model.predict_proba(images[:3]))
    assert np.array_equal(mixed, kept)


@pytest.mark.filterwarnings("ignore::ranvier.DriftWarning")
def test_blank_images_are_predicted_and_faulty_ones_refused(model):
    assert np.isfinite(model.predict_proba(np.full((2, 30, 1), 7))).all()
    assert model.predict(np.zeros((1, 400))).shape == (1,)
    for shape in (20, 20), (9, 9):
        with pytest.raises(ValueError, match="NaN"):
            model.predict(np.full((1, *shape), np.nan))
    with pytest.raises(ValueError, match="expected an array of numbers of shape"):
        model.predict(np.zeros((1, 20, 20, 3)))


def test_the_exports_say_that_they_do_not_align(model, tmp_path):
    with pytest.warns(UserWarning, match="does not align images.*longer side of 12 pixels"):
        model.to_c(tmp_path / "model.c")
    assert "does not align images" in (tmp_path / "model.h").read_text()


@pytest.mark.parametrize(
    "ways",
    [
        {"size": lambda k: 12 + 2 * (k == 1), "corner": lambda k: (4 - (k == 1),) * 2},
        {"corner": lambda k: (4 + (k == 2), 4)},
        {"ink": lambda k: 255 - 30 * (k == 0)},
        {"paper": lambda k: 20 * (k % 2)},
        {"ink": lambda k: 255 * (k % 2), "paper": lambda k: 128},
    ],
    ids=["size", "position", "brightness", "background", "polarity"],
)
def test_a_form_that_carries_the_label_is_left_alone(images, ways):
    assert Alignment.fit(images, LABELS)
    assert Alignment.fit(all_drawn(**ways), LABELS) is None
    assert Alignment.fit(all_drawn(**ways), LABELS[:, None] == np.arange(4)) is None


def test_a_size_that_is_the_regression_target_is_left_alone():
    sizes = np.random.default_rng(0).uniform(8, 16, 200)
    images = np.array([drawn(0, size, (10 - size / 2,) * 2) for size in sizes])
    assert Alignment.fit(images, LABELS)
    assert Alignment.fit(images, sizes[:, None]) is None


def test_photographs_and_scattered_objects_are_left_alone():
    random, photo = np.random.default_rng(0), load_sample_image("china.jpg")
    corners = random.integers(0, 390, (200, 2))
    assert (
        Alignment.fit(np.array([photo[r : r + 32, c : c + 32] for r, c in corners]), LABELS) is None
    )
    assert Alignment.fit(all_drawn(corner=lambda k: random.integers(0, 8, 2)), LABELS) is None


def test_colour_keeps_its_hue():
    images = 255 - all_drawn()[..., None] * np.array([1.0, 0.5, 0])
    alignment = Alignment.fit(images, LABELS)
    moved = 100 + 0.5 * np.roll(images[:4], 3, axis=2)
    np.testing.assert_allclose(alignment.apply(moved, (20, 20, 3)), images[:4], atol=0.01)


def test_it_can_be_turned_off(images):
    model = AutoClassifier(effort="fast", align_images=False).fit(images[:40], LABELS[:40])
    assert model.notes_ == []
    with pytest.raises(ValueError, match="expected an array of numbers of shape"):
        model.predict(np.zeros((1, 30, 30)))
