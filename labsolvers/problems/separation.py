"""Detect separable classes, for which logistic regression with λ = 0 has no minimiser.

There is none exactly when some direction raises a margin bᵢaᵢ·x and lowers none. The gradient still
tends to 0 along that direction, so the gradient test alone would report a false optimum.
"""

import numpy as np

from .._types import Indices, Vector
from .linear import LinearLoss

SEPARABLE_MESSAGE = (
    "The classes are separable, wholly or on some of the rows, and λ = 0, so the loss keeps "
    "falling as ‖x‖ grows without bound. Set lam > 0."
)


def is_separating(problem: LinearLoss, x: Vector) -> bool:
    """Return whether λ = 0 and `x` itself proves that the classes are separable."""
    return problem.lam == 0 and bool((problem.b * (problem.design @ x) > 0).all())


def is_separable(problem: LinearLoss, x: Vector, gradient: Vector) -> bool:
    """Return whether λ = 0 and the classes are separable. Fast if `gradient` at `x` is small."""
    if problem.lam > 0:
        return False
    if problem.d >= problem.n and is_separating(problem, x):  # avoids a d × d matrix
        return True
    for stride in (max(problem.n // (40 * problem.d), 1), 1):
        margins = problem.b[::stride] * (problem.design[::stride] @ x)
        low_margin_rows = stride * np.flatnonzero(np.abs(margins) < 10)
        if _can_cancel_gradient(problem, low_margin_rows, x, gradient):
            return False
    return is_separating(problem, x) or _has_separating_direction(problem)


def _can_cancel_gradient(problem: LinearLoss, rows: Indices, x: Vector, gradient: Vector) -> bool:
    """Return whether changing the weights of `rows` by less than half cancels `gradient`.

    Then Σ wᵢbᵢaᵢ = 0 with every wᵢ > 0, and no direction can raise a margin and lower none.
    """
    signed_rows = problem.design[rows] * problem.b[rows, None]
    weights = 1 / (1 + np.exp(signed_rows @ x))
    gram = (signed_rows.T * weights) @ signed_rows
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    vectors /= scale[:, None]
    in_range = values > 1e-12
    # The null space of these rows must lie in the null space of all rows.
    if any(
        np.abs(problem.design @ null_vector).max() > 1e-9 for null_vector in vectors.T[~in_range]
    ):
        return False
    shift = vectors[:, in_range] @ (problem.n * gradient @ vectors[:, in_range] / values[in_range])
    return bool((np.abs(signed_rows @ shift) < 0.5).all())


def _has_separating_direction(problem: LinearLoss) -> bool:
    from scipy.optimize import linprog  # slow to import, and rarely needed

    signed_rows = problem.design * problem.b[:, None]
    for axis in (0, 1):  # the answer does not depend on the scale of a column or row
        signed_rows /= np.maximum(np.abs(signed_rows).max(axis=axis, keepdims=True), 1e-300)
    result = linprog(
        -signed_rows.sum(axis=0), A_ub=-signed_rows, b_ub=np.zeros(problem.n), bounds=(-1, 1)
    )
    return result.status == 0 and -result.fun > 1e-5
