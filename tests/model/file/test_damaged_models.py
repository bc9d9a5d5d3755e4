"""A damaged or inconsistent model file is refused before an engine sees it."""

import copy
import json
import pickle
import random
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ranvier import ModelFileError, load
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES
from ranvier.serialization import container
from ranvier.serialization.records import ActivationRecord, LossRecord, checked_expression
from ranvier.serialization.typed_json import from_json, to_json

MODELS = Path(__file__).parent / "models/1"
SOUND = (MODELS / "classifier.ranvier").read_bytes()


@pytest.fixture
def opened(tmp_path):
    def opened(content):
        (tmp_path / "model.ranvier").write_bytes(content)
        return load(tmp_path / "model.ranvier")

    return opened


def test_a_flipped_bit_or_a_cut_anywhere_is_refused(opened):
    chance = random.Random(0)
    ends = [*range(50), *range(len(SOUND) - 50, len(SOUND))]
    for at in ends + chance.sample(range(len(SOUND)), 500):
        flipped = bytearray(SOUND)
        flipped[at] ^= 1 << chance.randrange(8)
        for content in (flipped, SOUND[:at], SOUND + SOUND[at : at + 1]):
            with pytest.raises(ModelFileError, match=r"model\.ranvier: .*damaged"):
                opened(content)


def test_other_kinds_of_file_are_refused(opened):
    for content in (pickle.dumps([1]), safetensors.numpy.save({"w": np.ones(3)}), b"a,b\n1,2\n"):
        with pytest.raises(ModelFileError, match="not a ranvier model"):
            opened(content)


def changed(document, place, value):
    document = copy.deepcopy(document)
    reduce(getitem, place[:-1], document)[place[-1]] = value
    return document


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format_version"], 3, "version 3, which is newer"),
        (["layers", 0, "inputs"], 10**15, "layers.0.weights should be float64 of shape"),
        (["layers", 0, "outputs"], 5, "as many inputs as"),
        (["precision"], "float32", "should be float32"),
        (["task", "classes"], ["a", "b"], "does not fit .* 3 outputs"),
        (["task", "class_type"], "object", "classes are not distinct values"),
        (["feature_names"], ["a"], "feature names do not fit"),
        (["loss", "settings", "chance"], [1.0, 2.0], "nor one for each output"),
        (["training", "optimizer"], "Momentum", "moments.1.* belongs to no part"),
        (["training", "generator", "position"], 625, "impossible state"),
        (["training", "steps"], -1, "steps cannot be -1"),
        (["settings", "colour"], "red", "setting 'colour' is unknown"),
        (["layers", 1, "colour"], "red", r"layers\[1\] has an unknown field 'colour'"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(opened, place, value, message):
    document, tensors = container.unpack(SOUND)
    with pytest.raises(ModelFileError, match=message):
        opened(container.pack(changed(document, place, value), tensors))


Z = ("argument", 0)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [("argument", 1)],
        [("argument", -1)],
        [Z, ("eval", 0)],
        [Z, ("add", 0)],
        [Z, ("exp", 1)],
        [Z, ("constant", "os.system")],
        [Z, ("less", 0, 0)],
        [Z, ("less", 0, 0), ("exp", 1)],
        [Z, ("where", 0, 0, 0)],
        [("constant", 0.0), ("divide", 0, 0)],
        [Z, *(("exp", i) for i in range(2000))],
    ],
)
def test_an_impossible_formula_is_refused(steps):
    with pytest.raises(ValueError, match="formula"):
        checked_expression(tuple(steps), 1)


def test_every_built_in_formula_passes_the_checks():
    for record, formulas in ((ActivationRecord, ACTIVATIONS), (LossRecord, LOSSES)):
        for formula in formulas.values():
            stored = json.loads(json.dumps(to_json(record.of(formula))))
            assert from_json(record, stored).restore() == formula


def places_in(data, place=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(min(len(data), 3)):
            yield (*place, key)
            yield from places_in(data[key], (*place, key))


ODD_VALUES = [None, True, -1, 0, 1, 10**30, 0.5, "nan", "", "relu", [], [[]], [0], {}, {"kind": []}]


@pytest.mark.parametrize(
    "kind",
    ["classifier", "own_formulas", "table_classes", "images", "auto_classes", "auto_amounts"],
)
def test_a_mutated_document_with_a_right_checksum_is_refused_or_usable(opened, kind):
    document, tensors = container.unpack((MODELS / f"{kind}.ranvier").read_bytes())
    rows = json.loads((MODELS / f"{kind}.json").read_text())["rows"]
    chance, places, refused = random.Random(0), list(places_in(document)), 0
    for _ in range(250):
        mutant = changed(document, chance.choice(places), chance.choice(ODD_VALUES))
        try:
            model = opened(container.pack(mutant, tensors))
        except ModelFileError:
            refused += 1
            continue
        try:
            assert len(model.predict(rows)) == len(rows)
        except ValueError as error:  # Say, the rows no longer suit a column.
            assert str(error)
    assert 100 < refused < 250


def test_reading_a_model_and_a_table_needs_no_scikit_learn():
    code = (
        "import sys, ranvier.model.evaluation, ranvier.model.file as file;"
        "file.read_model(sys.argv[1]); print('sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", code, MODELS / "table_classes.ranvier"]
    assert subprocess.check_output(command, text=True).strip() == "False"
