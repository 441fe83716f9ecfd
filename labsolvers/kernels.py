"""Compiled losses and derivatives, for one sample and summed over all samples.

They share one file because numba's cache is not invalidated by an edit to a callee in another file.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ._types import Indices, Matrix, Vector

LEAST_SQUARES, LOGISTIC, HINGE = 0, 1, 2
SMOOTH_MODELS = (LEAST_SQUARES, LOGISTIC)

# log 2 as a high and a low part. The high part times the integer exponent k is exact.
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
# Taylor coefficients of exp as (even, odd) pairs, highest degree first.
_EXP_SERIES = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, -1, -2))


class Data(NamedTuple):
    """A linear model in a form that `@njit` code accepts. Get one from `problem.data`."""

    A: Matrix
    b: Vector
    lam: float
    model: int  # the loss, as an integer code: numba cannot cache a kernel with a function argument
    reads: Indices  # reads[0] counts the entries of A read so far; `run` derives passes from it


def kernel(function: Callable[..., Any], reorder: bool = True, allocates: bool = False) -> Any:
    """Return `function` compiled with numba, and cached on disk where possible.

    `reorder` lets the compiler reassociate sums. `allocates` lets `function` create arrays.
    """
    # Reordering sums lets them be vectorised. Full fastmath would also assume away NaN.
    fastmath = {"contract", "reassoc", "arcp"} if reorder else {"contract"}
    # Without numba's runtime a kernel cannot allocate, but avoids per-sample reference counting.
    options = {"_nrt": allocates, "error_model": "numpy", "forceinline": True}
    compiled = njit(function, fastmath=fastmath, **options)  # type: ignore[call-overload]
    with suppress(AttributeError, RuntimeError):  # NUMBA_DISABLE_JIT, or no writable directory
        compiled.enable_caching()
    return compiled


allocating_kernel = partial(kernel, allocates=True)


@partial(kernel, reorder=False)
def _exp_negative_abs(z: float) -> float:
    """Return exp(−|z|) as 2ᵏ·exp(r), because numba cannot vectorise a loop that calls math.exp."""
    t = -abs(z) if abs(z) < 700.0 else -700.0
    k = np.rint(t * (1 / math.log(2)))
    r = t - k * _LOG_2[0] - k * _LOG_2[1]
    even = odd = 0.0
    for a, b in _EXP_SERIES:
        even, odd = even * (r * r) + a, odd * (r * r) + b
    power = np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)
    underflow_value = 0.0 if z == z else z  # NaN stays NaN
    return (even + r * odd) * power if t > -700.0 else underflow_value


@kernel
def _compute_slope(model: int, z: float, b: float) -> float:
    if model == LEAST_SQUARES:
        return z - b
    if model == HINGE:  # a subgradient
        return -b if b * z < 1 else 0 * z
    e = _exp_negative_abs(z)
    return -b * (1.0 if b * z < 0 else e) / (1 + e)


@kernel
def _compute_curvature(model: int, z: float) -> float:
    if model == LEAST_SQUARES:
        return 1.0
    e = _exp_negative_abs(z)
    return e / (1 + e) ** 2


@kernel
def _dot_row(A: Matrix, i: int, x: Vector) -> float:
    total = 0.0
    for j in range(len(x)):
        total += A[i, j] * x[j]
    return total


@kernel
def _check_model(model: int) -> None:
    if not LEAST_SQUARES <= model <= HINGE:
        raise ValueError("data.model must be 0 (least squares), 1 (logistic) or 2 (hinge)")


@kernel
def slope_i(data: Data, i: int, x: Vector) -> float:
    """Return the derivative of sample i's loss with respect to its prediction. Allocates nothing.

    Parameters
    ----------
    data : Data
        The value of `problem.data`.
    i : int
        Sample index, with 0 ≤ i < n.
    x : ndarray of shape (d,)
        The point.

    Returns
    -------
    float
        The slope ℓ′(aᵢ·x, bᵢ), so that ∇fᵢ(x) = slope·aᵢ + λx.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import LeastSquares, slope_i
    >>> data = LeastSquares([[1, 2], [3, 4]], [1, 1]).data
    >>> float(slope_i(data, 0, np.ones(2)))
    2.0
    """
    n, d = data.A.shape
    if not 0 <= i < n or len(x) != d:
        raise IndexError("slope_i and grad_i need 0 <= i < n, and an x of length d")
    _check_model(data.model)
    data.reads[0] += d
    return _compute_slope(data.model, _dot_row(data.A, i, x), data.b[i])


@allocating_kernel
def grad_i(data: Data, i: int, x: Vector) -> Vector:
    """Return the gradient of sample i, including the ridge term.

    Parameters
    ----------
    data : Data
        The value of `problem.data`.
    i : int
        Sample index, with 0 ≤ i < n.
    x : ndarray of shape (d,)
        The point.

    Returns
    -------
    ndarray of shape (d,)
        ∇fᵢ(x), as a new array.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import LeastSquares, grad_i
    >>> data = LeastSquares([[1, 2], [3, 4]], [1, 1]).data
    >>> grad_i(data, 0, np.ones(2))
    array([2., 4.])
    """
    slope = slope_i(data, i, x)
    gradient = np.empty(len(x))
    for j in range(len(x)):
        gradient[j] = slope * data.A[i, j] + data.lam * x[j]
    return gradient


@kernel
def slope_dot(data: Data, z: Vector, column: Vector) -> float:
    """Return the dot product of all slopes with `column`, in O(n). Allocates nothing.

    Parameters
    ----------
    data : Data
        The value of `problem.data`.
    z : ndarray of shape (n,)
        The predictions Ax.
    column : ndarray of shape (n,)
        A column of A.

    Returns
    -------
    float
        Σᵢ ℓ′(zᵢ, bᵢ)·columnᵢ.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import LeastSquares, slope_dot
    >>> data = LeastSquares([[1, 2], [3, 4]], [1, 1]).data
    >>> float(slope_dot(data, np.zeros(2), np.array([1.0, 3.0])))
    -4.0
    """
    n = len(data.b)
    if len(z) != n or len(column) != n:
        raise IndexError("slope_dot needs a z and a column of length n")
    _check_model(data.model)
    total = 0.0
    for i in range(n):
        total += _compute_slope(data.model, z[i], data.b[i]) * column[i]
    data.reads[0] += n
    return total


@kernel
def data_dot(data: Data, line: Vector, v: Vector) -> float:
    """Return a dot product, and count it in the run's passes. Allocates nothing.

    Parameters
    ----------
    data : Data
        The value of `problem.data`.
    line : ndarray
        A row or a column of A.
    v : ndarray
        A vector of the same length.

    Returns
    -------
    float
        line·v.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import LeastSquares, data_dot
    >>> data = LeastSquares([[1, 2], [3, 4]], [1, 1]).data
    >>> float(data_dot(data, np.array([3.0, 4.0]), np.ones(2)))
    7.0
    """
    if len(line) != len(v):
        raise IndexError("data_dot needs two vectors of the same length")
    total = 0.0
    for k in range(len(v)):
        total += line[k] * v[k]
    data.reads[0] += len(v)
    return total


@allocating_kernel
def compute_slopes(model: int, z: Vector, b: Vector) -> Vector:
    slopes = np.empty(len(z))
    for i in range(len(z)):
        slopes[i] = _compute_slope(model, z[i], b[i])
    return slopes


@allocating_kernel
def _compute_predictions(A: Matrix, x: Vector) -> Vector:
    """Return Ax. Reading four distant rows at once uses more of the memory bandwidth."""
    z, q = np.empty(len(A)), len(A) // 4
    for i in range(q):
        z0 = z1 = z2 = z3 = 0.0
        for j in range(len(x)):
            z0 += A[i, j] * x[j]
            z1 += A[i + q, j] * x[j]
            z2 += A[i + 2 * q, j] * x[j]
            z3 += A[i + 3 * q, j] * x[j]
        z[i], z[i + q], z[i + 2 * q], z[i + 3 * q] = z0, z1, z2, z3
    for i in range(4 * q, len(A)):
        z[i] = _dot_row(A, i, x)
    return z


@kernel
def _add_weighted_rows(total: Vector, weights: Vector, A: Matrix) -> None:
    """Add weights @ A to `total` in place, with the loop over rows unrolled by four."""
    unrolled_count = len(A) - len(A) % 4
    for i in range(0, unrolled_count, 4):
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(total)):
            total[j] += w0 * A[i, j] + w1 * A[i + 1, j] + w2 * A[i + 2, j] + w3 * A[i + 3, j]
    for i in range(unrolled_count, len(A)):
        for j in range(len(total)):
            total[j] += weights[i] * A[i, j]


@kernel
def _get_block_size(A: Matrix) -> int:
    """Return a row count for which a block of A fits in the CPU cache, and 2**count is finite."""
    return 4 * min(max(2**12 // A.shape[1], 1), 64)


@allocating_kernel
def _sum_losses_and_store_slopes(model: int, z: Vector, b: Vector) -> float:
    """Return Σ ℓ(zᵢ, bᵢ), and overwrite each zᵢ with the slope ℓ′(zᵢ, bᵢ)."""
    total = 0.0
    if model == LEAST_SQUARES:
        for i in range(len(z)):
            z[i] = _compute_slope(LEAST_SQUARES, z[i], b[i])
            total += z[i] ** 2 / 2
        return total
    exponentials = np.empty(len(z))
    for i in range(len(z)):
        total += max(-b[i] * z[i], 0.0)
        exponentials[i], z[i] = _exp_negative_abs(z[i]), _compute_slope(LOGISTIC, z[i], b[i])
    # ℓ = max(−bz, 0) + log(1 + e). With 1 + q = Π(1 + e), one logarithm gives the whole sum.
    q = 0.0
    for e in exponentials:
        q = q * (1 + e) + e
    return total + math.log1p(q)


@allocating_kernel
def compute_loss_and_grad(
    A: Matrix, b: Vector, lam: float, unpenalised: int, model: int, x: Vector
) -> tuple[float, Vector]:
    """Return f(x) and ∇f(x) of a smooth model. The ridge skips the first `unpenalised` entries."""
    loss, gradient, block_size = 0.0, np.zeros(len(x)), _get_block_size(A)
    for start in range(0, len(A), block_size):
        block, targets = A[start : start + block_size], b[start : start + block_size]
        z = _compute_predictions(block, x)
        loss += _sum_losses_and_store_slopes(model, z, targets)
        _add_weighted_rows(gradient, z, block)
    loss /= len(A)
    for j in range(len(x)):
        ridge = 0.0 if j < unpenalised else lam
        loss += ridge / 2 * x[j] * x[j]
        gradient[j] = gradient[j] / len(A) + ridge * x[j]
    return loss, gradient


@allocating_kernel
def compute_hvp_sum(A: Matrix, model: int, x: Vector, v: Vector) -> Vector:
    """Return Σ ℓ″(aᵢ·x)(aᵢ·v)aᵢ."""
    product, block_size = np.zeros(len(x)), _get_block_size(A)
    for start in range(0, len(A), block_size):
        block = A[start : start + block_size]
        z, weights = _compute_predictions(block, x), _compute_predictions(block, v)
        for i in range(len(z)):
            weights[i] *= _compute_curvature(model, z[i])
        _add_weighted_rows(product, weights, block)
    return product


@allocating_kernel
def scale_rows_by_curvature(
    A: Matrix, model: int, x: Vector, curvature_cutoff: float, output_buffer: Matrix
) -> Matrix:
    """Write the rows √ℓ″(aᵢ·x)·aᵢ into `output_buffer`, and return the filled part.

    Their Gram matrix is the data term of the Hessian, times n. Rows whose ℓ″ is below
    `curvature_cutoff` times the mean ℓ″ are omitted.
    """
    z, min_curvature, row_count = _compute_predictions(A, x), 0.0, 0
    for i in range(len(z)):
        z[i] = math.sqrt(_compute_curvature(model, z[i]))
        min_curvature += curvature_cutoff / len(z) * z[i] ** 2
    for i in range(len(z)):
        weight = z[i]
        if not weight**2 < min_curvature:
            for j in range(len(x)):
                output_buffer[row_count, j] = weight * A[i, j]
            row_count += 1
    return output_buffer[:row_count]
