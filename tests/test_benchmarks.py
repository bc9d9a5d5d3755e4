"""Each module of the benchmarks imports, so that a change to the package cannot leave it behind."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("benchmarks/**/*.py"))
]


@pytest.mark.parametrize("module", MODULES)
def test_it_imports(module, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in ("jax", "shap", "torch"):
            raise
        pytest.skip(f"a peer that needs {error.name}, from the benchmarks extra")
