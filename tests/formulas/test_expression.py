"""Tracing a user's formula: it computes what the function does, or says what is wrong."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ranvier.formulas import Activation, exp, maximum, row_max, row_sum, where
from ranvier.formulas.expression import Expression, arity
from ranvier.formulas.vocabulary import OPERATIONS, apply

Z = np.array([[-2.0, -0.5, 0.0], [0.5, 1.0, 3.0]])

FORMULAS = {
    "arithmetic": lambda z: (1 - z) * (z - 2) / 4 + 3 / (5 + abs(-z)) + 2 * z,
    "whole powers": lambda z: z**0 + z**1 + z**2 + z**3 + z**6.0 + (z + 4) ** -3,
    "other powers": lambda z: (z + 3) ** 1.5 + (z + 3) ** z,
    "orderings": lambda z: (z < 0.5) + 2 * (z <= 0.5) + 4 * (z > 0.5) + 8 * (z >= 0.5),
    "equalities": lambda z: (z == 1) + 2 * (z != 0),
    "connectives": lambda z: where((z > -1) & (z < 1) | (z > 2), z, 7),
    "number as condition": lambda z: where(z, 1, 2),
    "condition as result": lambda z: z > 0,
    "reductions": lambda z: z - row_max(z) + row_sum(z * z),
    "numpy functions": lambda z: np.where(np.greater(z, 0.5), np.tanh(z), np.maximum(z, -1)),
    "numpy scalars": lambda z: np.float32(2) * z + np.int64(3),
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=list(FORMULAS))
def test_replay_gives_what_the_function_gives(formula):
    assert_allclose(Expression.trace(formula, 1)(Z), formula(Z), rtol=1e-14)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_operation_is_recorded_and_replayed(operation):
    def formula(*operands):
        return apply(operation, *operands)

    operands = list(np.random.default_rng(0).uniform(0.1, 2, (arity(operation), 4, 5)))
    if operation == "where" or operation.startswith("bitwise"):
        operands = [operand > 1 for operand in operands]
    replayed = Expression.trace(formula, len(operands))(*operands)
    assert_array_equal(replayed, np.broadcast_to(formula(*operands), (4, 5)))


def test_a_numpy_scalar_may_stand_left_of_a_comparison():
    assert_array_equal(Expression.trace(lambda z: np.float64(0.5) >= z, 1)(Z), Z <= 0.5)


def test_a_constant_takes_the_shape_and_type_of_the_argument():
    result = Expression.trace(lambda z: 2, 1)(Z.astype(np.float32))
    assert_array_equal(result, np.full(Z.shape, 2, np.float32), strict=True)


def test_repeated_work_is_recorded_once_and_unused_work_not_at_all():
    def wasteful(z, unused):
        row_sum(unused)
        return exp(z) * exp(z)

    expression = Expression.trace(wasteful, 2)
    assert expression.steps == (("argument", 0), ("exp", 0), ("multiply", 1, 1))
    assert expression.reads(0)
    assert not expression.reads(1)
    assert not expression.reduces


def test_expressions_are_equal_when_their_steps_are():
    rectifiers = [lambda z: maximum(z, 0), lambda x: np.maximum(x, 0.0), lambda z: maximum(z, 1)]
    one, same, other = (Expression.trace(formula, 1) for formula in rectifiers)
    assert {one, same, other} == {one, other}
    assert one != other


def test_an_expression_can_be_called_in_another():
    square = Expression.trace(lambda z: z * z, 1)
    assert_array_equal(Expression.trace(lambda z: square(z + 1), 1)(Z), (Z + 1) ** 2)


def test_an_activation_made_of_lambdas_pickles():
    bell = Activation(lambda z: exp(-z * z), lambda z, a: -2 * z * a, "bell")
    copy = pickle.loads(pickle.dumps(bell))
    assert repr(copy) == "<Activation bell>"
    assert_allclose(copy.slope(Z, copy.value(Z)), -2 * Z * np.exp(-Z * Z))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda z: z if z > 0 else 0, "cannot branch with if.*use where"),
        (lambda z: max(z, 0), "use where, &, \\|, maximum or minimum"),
        (lambda z: 0 < z < 1, "cannot branch"),
        (lambda z: math.exp(z), "cannot call the math module"),
        (lambda z: np.sinh(z), "numpy.sinh is not among the functions"),
        (lambda z: np.clip(z, 0, 1), "numpy.clip is not among the functions"),
        (lambda z: np.add.reduce(z), "numpy.add.reduce is not among the functions"),
        (lambda z: z * np.ones(3), "single numbers, not ndarray"),
        (lambda z: None, "single numbers, not NoneType"),
        (lambda z: maximum(z), "maximum takes 2 operands, not 1"),
        (lambda z: where(z > 0, z), "where takes 3 operands, not 2"),
    ],
)
def test_an_error_gets_advice(formula, advice):
    with pytest.raises(TypeError, match=advice):
        Expression.trace(formula, 1)


def test_an_activation_may_not_mix_a_row():
    with pytest.raises(ValueError, match="row_sum and row_max are for losses"):
        Activation(lambda z: z / row_sum(z), lambda z, a: 1)
