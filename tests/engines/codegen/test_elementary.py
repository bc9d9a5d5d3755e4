"""The vector exp, log and their kin, against NumPy and SciPy in higher precision."""

import numpy as np
import pytest

from ranvier.engines.codegen.target import host_targets
from ranvier.engines.codegen.values import ELEMENTARY
from ranvier.engines.cpu import CpuEngine
from ranvier.formulas import Activation
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import OPERATIONS, apply, where
from ranvier.network import Layer, Network, Parameters

MOST_UNITS_IN_THE_LAST_PLACE = {"erf": 16}  # 4 for the rest.


def compiled(formula, x, target):
    parameters = Parameters(Network((Layer(1, 1),)), x.dtype, [1, 0])
    output = Output.of(Activation(formula, lambda z, a: 0))
    return CpuEngine(1, target).predictor(parameters, output)(x[:, None])[:, 0]


@pytest.mark.parametrize("target", host_targets().values(), ids=host_targets())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ELEMENTARY)
def test_error_bounds(name, dtype, target):
    info, periodic = np.finfo(dtype), name in ("sin", "cos")
    sizes = np.geomspace(info.tiny * 1e10, 1e4 if periodic else info.max / 2, 20_001)
    x = np.concatenate([sizes, -sizes, np.linspace(-8, 8, 40_001), np.linspace(-710, 710, 40_001)])
    x = x.astype(dtype)
    with np.errstate(all="ignore"):
        exact = OPERATIONS[name](x.astype(np.float64 if name == "erf" else np.longdouble))
        expected = exact.astype(dtype)
    found = compiled(lambda z: apply(name, z), x, target)

    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    unit = np.spacing(dtype(1) if periodic else abs(expected[finite]))
    allowed = MOST_UNITS_IN_THE_LAST_PLACE.get(name, 4) * unit + 2 * info.tiny
    assert (abs(found[finite] - exact[finite]) / allowed).max() <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(set(ELEMENTARY) - {"sin", "cos"}))
def test_infinities_zero_and_nan(name, dtype):
    def formula(z):
        return apply(name, where(z > 1, 0, z / 0))  # Inputs must be finite, so make the rest here.

    x = np.array([1, -1, 0, 2], dtype)
    with np.errstate(all="ignore"):
        expected = formula(x)
    found = compiled(formula, x, next(iter(host_targets().values())))
    np.testing.assert_allclose(found, expected, rtol=1e-7)
