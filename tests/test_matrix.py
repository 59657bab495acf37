import pickle

import numpy as np
import pytest

import will
from will import Matrix

A = np.array([[1.0, 2, 3], [4, 5, 6]])


def test_memory_is_column_major_and_a_tensor_has_the_manuals_order():
    assert Matrix.from_array(A).tensor.ravel().tolist() == [1, 4, 2, 5, 3, 6]
    images = Matrix(4, 3, 2, 5)
    assert (images.shape, images.dims, images.dtype) == ((24, 5), (4, 3, 2, 5), np.float32)
    images[3 + 2 * 4 + 1 * 4 * 3, 4] = 7
    assert images.tensor[4, 1, 2, 3] == images.sum() == 7
    assert (images.getRow(), images.getCol(), images.getDataValue(23, 4)) == (24, 5, 7)
    assert (images + 1).dims == np.exp(images).dims == images.dims
    assert Matrix.from_array([1, 2]).shape == (2, 1)


@pytest.mark.parametrize(
    ("computed", "expected"),
    [
        (lambda m: m @ m.T, A @ A.T),
        (lambda m: m @ A.T, A @ A.T),
        (lambda m: A.T @ m, A.T @ A),
        (lambda m: m.hadamard(m), A * A),
        (lambda m: 1 - 2 * m / (m + m) ** 2, 1 - 2 * A / (A + A) ** 2),
        (lambda m: m.T, A.T),
        (lambda m: m.sum(0), [[5, 7, 9]]),
        (lambda m: m.sum(1), [[6], [15]]),
        (lambda m: m - m.mean(0), A - A.mean(0)),
        (lambda m: m.max(1) - m.min(1), [[2], [2]]),
        (lambda m: np.where(m > 2, m, 0), np.where(A > 2, A, 0)),
        (lambda m: np.concatenate([m, m], axis=1), np.hstack([A, A])),
        (lambda m: m.reshape(3, -1), [[1, 5], [4, 3], [2, 6]]),
        (lambda m: pickle.loads(pickle.dumps(m)), A),
    ],
)
def test_arithmetic(computed, expected):
    result = computed(Matrix.from_array(A))
    assert isinstance(result, Matrix)
    assert result.tensor.flags.c_contiguous
    np.testing.assert_allclose(np.asarray(result), expected)


def test_indexing():
    matrix = Matrix.from_array(A)
    assert (matrix[1, 2], matrix[:, 1].tolist(), matrix[0].tolist()) == (6, [2, 5], [1, 2, 3])
    matrix[:, :1] = Matrix(2, 1)
    assert matrix.sum() == 16


def test_shared_and_owned_data():
    owner = Matrix.from_array(A)
    sharers = [owner.share(), owner.reshape(6, 1), owner.clone(will.MATRIX_DATA_OUTSIDE)]
    copies = [owner.clone(), owner.clone(will.MATRIX_DATA_INSIDE, will.CUDA_CPU), owner.T]
    views = [np.asarray(owner), np.from_dlpack(owner), owner.to("cpu")]
    owner += 10
    assert [(each[0, 0], each.owns_data) for each in sharers] == [(11, False)] * 3
    assert [(each[0, 0], each.owns_data) for each in copies] == [(1, True)] * 3
    assert [(each[0, 0], each.shape) for each in views] == [(11, (2, 3))] * 3
    assert A[0, 0] == 1
    outside = np.zeros((3, 2))
    Matrix.sharing(outside)[1, 2] = 5
    assert outside[2, 1] == 5


def test_mistakes_are_refused():
    matrix = Matrix.from_array(A)
    with pytest.raises(ValueError, match="differ"):
        matrix.hadamard(matrix.sum(0))
    with pytest.raises(ValueError, match="mismatch"):
        matrix @ matrix
    with pytest.raises(ValueError, match="C-ordered"):
        Matrix.sharing(A.T)
    with pytest.raises(TypeError, match="from_array"):
        Matrix(A)
    with pytest.raises(will.InputError, match="cpu and cuda"):
        matrix.to("gpu")
