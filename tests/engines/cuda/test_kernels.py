"""What can be told of the PTX with no GPU, and the engine's checks of its input."""

import re

import numpy as np
import pytest
from scipy import sparse

from ranvier.engines.cuda import compiler, ptx
from ranvier.engines.cuda.kernels.matrix import Matrix
from ranvier.engines.cuda.passes import InputFormat
from ranvier.engines.cuda.programs import Training
from ranvier.engines.cuda.updates import Goal
from ranvier.engines.interface import State
from ranvier.formulas.optimizers import Adam
from ranvier.network.embedding import CategoricalEmbedding
from tests.engines.cases import make_case


@pytest.mark.parametrize("itemsize", [4, 8])
def test_a_kernel_calls_nothing_and_is_the_same_from_another_process(itemsize):
    case = make_case(
        (None, 9, 3), "gelu", embedding=(CategoricalEmbedding((3, 5), 2),), dropout=0.5
    )
    formulas = case.config.loss.value, case.config.loss.slope
    wanted = Training(
        case.parameters.network, InputFormat(), formulas, 2, Adam, None, Goal.STEP, 16
    )
    source = compiler.emit(wanted.program(itemsize, 132).emit, itemsize)
    text = compiler.to_ptx(source)
    assert "mma.sync" in text and ".maxntid" in text
    assert not re.search(r"\bcall\b|\.extern \.func|\.local\b", text)
    with ptx._busy:
        assert compiler.to_ptx(source) == text


@pytest.mark.parametrize("shape", [(1, 1), (33, 7), (64, 100)])
def test_every_number_has_a_place_of_its_own_and_quads_are_whole(shape):
    matrix = Matrix("work", 0, *shape)
    offsets = matrix.offset(*np.indices((matrix.size // matrix.stride, matrix.stride)))
    assert sorted(offsets.ravel()) == list(range(matrix.size))
    for place, (down, across) in enumerate(np.ndindex(2, 2)):
        np.testing.assert_array_equal(offsets[down::2, across::2], offsets[::2, ::2] + place)


def test_a_matrix_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="50,000 by 50,000 is too large for the GPU engine"):
        Matrix("values", 0, 50_000, 50_000)


def trained(engine, case, order):
    state = State.start(case.parameters.copy(), case.config.optimizer)
    return engine.trainer(state, case.config).train(case.examples, order, 0.1)


@pytest.mark.parametrize("index", [-1, 23, 2**40])
def test_a_bad_row_or_sparse_index_is_never_followed(engine, index):
    case = make_case()
    X = sparse.csr_array(case.examples.X)
    X.indices = np.full(X.nnz, index)
    for spoilt, order in ((case, np.array([0, index])), (case.with_examples(X=X), case.order)):
        with pytest.raises(ValueError, match="out of range"):
            trained(engine, spoilt, order)


@pytest.mark.parametrize("code", [-1, 5, 1e30, np.nan])
def test_a_bad_code_is_never_followed(engine, code):
    case = make_case((None, 3), embedding=(CategoricalEmbedding((3, 5), 2),))
    case.examples.X[7, 1] = code
    with pytest.raises(ValueError, match="out of range"):
        trained(engine, case, case.order)
