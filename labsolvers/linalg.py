"""Factorisations and linear solves that tolerate a singular or indefinite Hessian."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from ._types import Matrix, Vector

MIN_CURVATURE = 1e-14  # relative to the diagonal; smaller values are rounding error
MIN_THREADED_SIZE = 100  # LAPACK uses one thread for smaller matrices


def norm(v: Vector) -> float:
    """Return the Euclidean norm of `v`, without the call overhead of `np.linalg.norm`."""
    return math.sqrt(v.dot(v))


def solve_positive(H: Matrix, g: Vector) -> Vector:
    """Solve Hv = g for a symmetric H, so that −v is a descent direction for any H.

    A positive definite H is used unchanged. Otherwise its negative eigenvalues change sign, and
    those below the rounding error are raised to a small floor.

    Parameters
    ----------
    H : ndarray of shape (d, d)
        A symmetric matrix.
    g : ndarray of shape (d,)
        The right-hand side.

    Returns
    -------
    ndarray of shape (d,)
        The solution v.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import solve_positive
    >>> solve_positive(np.diag([4.0, -1.0]), np.ones(2))
    array([0.25, 1.  ])
    """
    H, g = np.asarray(H), np.asarray(g)
    if g.ndim != 1 or H.shape != (len(g), len(g)):
        raise ValueError(f"H must be d × d and g of length d, got shapes {H.shape} and {g.shape}")
    if (R := try_cholesky(H)) is not None:
        return lapack.dpotrs(R, g)[0]
    if not np.isfinite(H).all():
        return np.full(len(g), np.nan)
    values, vectors, floor = _compute_scaled_spectrum(H)
    return vectors @ (g @ vectors / np.maximum(values, floor))


def compute_newton_decrement(H: Matrix, g: Vector) -> float:
    """Return g·H⁻¹g, about 2(f − f*) near a minimum. It overestimates if H is near singular."""
    if (R := try_cholesky(H)) is not None:
        whitened = blas.dtrsv(R, g, trans=1)
        return whitened @ whitened
    values, vectors, floor = _compute_scaled_spectrum(H)
    # Where the curvature is rounding error, the result is small only if the gradient is too.
    return np.sum((g @ vectors) ** 2 / np.where(values > floor, values, 1e-7 * floor))


def is_well_conditioned(H: Matrix) -> bool:
    """Return whether H is positive definite by a margin that its rounding error cannot hide."""
    return try_cholesky(H - np.diag(1e4 * MIN_CURVATURE * H.diagonal())) is not None


def factorize_positive(H: Matrix) -> Matrix:
    """Return an invertible upper triangular R with RᵀR = H, after making H positive definite."""
    damped = H.copy()
    damped.flat[:: len(H) + 1] = H.diagonal() * (1 + 200 * MIN_CURVATURE) + 1e-150
    if (R := try_cholesky(damped)) is not None:
        return R
    values, vectors, floor = _compute_scaled_spectrum(H)
    root = np.sqrt(np.maximum(values, floor))[:, None] * np.linalg.inv(vectors)
    return np.linalg.qr(root).R


def try_cholesky(H: Matrix) -> Matrix | None:
    """Return the upper triangular R with RᵀR = H, or None unless H is safely positive definite."""
    if len(H) < MIN_THREADED_SIZE:
        R, error_code = lapack.dpotrf(H.T)
        if error_code:
            return None
    else:  # SciPy's BLAS thread pool would contend with NumPy's, which has just computed H
        try:
            R = np.linalg.cholesky(H).T
        except np.linalg.LinAlgError:
            return None
    is_safe_pivot = R.diagonal() ** 2 > 100 * MIN_CURVATURE * H.diagonal() + 1e-200
    return R if is_safe_pivot.all() else None


def _compute_scaled_spectrum(H: Matrix) -> tuple[Vector, Matrix, float]:
    """Return absolute eigenvalues, a V with VᵀHV diagonal, and the eigenvalues' rounding floor."""
    # With a unit diagonal, "small" does not depend on the units of the features.
    scale = np.sqrt(np.abs(H.diagonal()))
    scale[scale < 1e-100] = 1.0
    values, vectors = np.linalg.eigh(H / scale / scale[:, None])
    magnitudes = np.abs(values)
    return magnitudes, vectors / scale[:, None], MIN_CURVATURE * max(magnitudes.max(), 1.0)
