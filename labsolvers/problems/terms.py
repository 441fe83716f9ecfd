"""Penalties and constraints: the nonsmooth part of a `Composite`."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from .. import validation
from .._types import Indices, Mask, Matrix, Vector
from .active_sets import solve_box_qp, solve_nonnegative_qp

FEASIBILITY_TOLERANCE = 1e-9  # relative; rounding may leave a point this far outside a set


class Polyhedral:
    """A piecewise linear term, for which active-set methods are exact."""

    def restrict_to(self, coordinates: Indices) -> Self:
        """Return the term as a function of `coordinates`, with all others fixed and active."""
        return self

    def get_active_mask(self, x: Vector) -> Mask:
        """Return which coordinates of `x` are at a non-differentiable point of the term."""
        return np.equal(x, 0)

    def get_sparse_start(self, g: Vector) -> Vector:
        """Return a feasible point with nearly all coordinates active, given the gradient `g`."""
        return np.zeros(len(g))

    def solve_least_squares(self, R: Matrix, c: Vector, guess: Vector) -> Vector:
        """Return the minimiser of ½‖Rx − c‖² plus the term. R is invertible upper triangular."""
        raise NotImplementedError


@dataclass(frozen=True)
class L1(Polyhedral):
    """The penalty weight·‖x‖₁, which makes x sparse.

    Parameters
    ----------
    weight : float
        The regularisation parameter, at least 0.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import L1
    >>> L1(0.5).prox(np.array([2.0, 0.25, -1.0]), step=1)
    array([ 1.5,  0. , -0.5])
    """

    weight: float

    def __post_init__(self) -> None:
        validation.validate_number("weight", self.weight, allow_zero=True)

    def value(self, x: Vector) -> float:
        """Return weight·‖x‖₁."""
        return float(self.weight * np.abs(x).sum())

    def prox(self, v: Vector, step: float) -> Vector:
        """Return `v` soft-thresholded. Each entry moves towards 0 by at most step·weight."""
        threshold = step * self.weight
        return v - np.minimum(np.maximum(v, -threshold), threshold)

    def subgradient(self, x: Vector) -> Vector:
        """Return weight·sign(x)."""
        return self.weight * np.sign(x)

    def solve_least_squares(self, R: Matrix, c: Vector, guess: Vector) -> Vector:
        scale, R_split = np.linalg.norm(c) or 1.0, np.hstack([R, -R])  # x = x⁺ − x⁻
        q = (c @ R_split - self.weight) / scale
        y = solve_nonnegative_qp(R_split, q)
        return np.subtract(*np.split(scale * y / (1 - q @ y), 2))


@dataclass(frozen=True, eq=False)
class Box(Polyhedral):
    """The constraint lower ≤ x ≤ upper.

    Parameters
    ----------
    lower, upper : float or array_like of shape (d,)
        The bounds, which may be infinite.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import Box
    >>> Box(0, 1).prox(np.array([-1.0, 0.5, 2.0]))
    array([0. , 0.5, 1. ])
    """

    lower: Any = -math.inf
    upper: Any = math.inf

    def __post_init__(self) -> None:
        lower = validation.as_real_array("lower", self.lower)
        upper = validation.as_real_array("upper", self.upper)
        if max(lower.ndim, upper.ndim) > 1 or len({lower.shape, upper.shape} - {()}) > 1:
            raise ValueError(
                "lower and upper must be numbers or vectors of the same length, "
                f"got shapes {lower.shape} and {upper.shape}"
            )
        if not np.all((lower <= upper) & (lower < math.inf) & (upper > -math.inf)):
            raise ValueError(
                "the Box is empty: expected lower ≤ upper and no NaN, "
                f"got lower={self.lower!r:.60} and upper={self.upper!r:.60}"
            )
        for name, bound in ("lower", lower), ("upper", upper):
            vars(self)[name] = validation.as_read_only(bound.copy()) if bound.ndim else float(bound)

    def value(self, x: Vector) -> float:
        """Return 0 if `x` is in the box, otherwise ∞."""
        return _evaluate_indicator(
            np.all(np.abs(x - self.prox(x)) <= FEASIBILITY_TOLERANCE * np.abs(x))
        )

    def prox(self, v: Vector, step: float = 1.0) -> Vector:
        """Return the projection of `v` onto the box."""
        if sizes := {np.size(bound) for bound in (self.lower, self.upper)} - {1, len(v)}:
            raise ValueError(f"the Box has {sizes.pop()} bounds, for {len(v)} coordinates")
        return np.clip(v, self.lower, self.upper)

    def linear_minimiser(self, g: Vector) -> Vector:
        """Return the vertex s that minimises g·s."""
        if not np.isfinite(self.upper - self.lower).all():
            raise ValueError("a linear function has no minimiser on a Box with an infinite bound")
        return np.where(np.asarray(g) > 0, self.lower, self.upper)

    def get_active_mask(self, x: Vector) -> Mask:
        return (x == 0) | (x == self.lower) | (x == self.upper)

    def get_sparse_start(self, g: Vector) -> Vector:
        return self.prox(np.zeros(len(g)))

    def restrict_to(self, coordinates: Indices) -> Self:
        bounds = (self.lower, self.upper)
        return type(self)(*(b[coordinates] if np.size(b) > 1 else b for b in bounds))

    def solve_least_squares(self, R: Matrix, c: Vector, guess: Vector) -> Vector:
        x = self.prox(guess)
        return solve_box_qp(R.T @ R, (R @ x - c) @ R, self.lower, self.upper, x)


@dataclass(frozen=True)
class Simplex(Polyhedral):
    """The constraint that x ≥ 0 and its entries sum to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import Simplex
    >>> Simplex().prox(np.array([1.0, 0.5, -1.0]))
    array([0.75, 0.25, 0.  ])
    """

    def value(self, x: Vector) -> float:
        """Return 0 if `x` is on the simplex, otherwise ∞."""
        return _evaluate_indicator(
            np.min(x) >= -FEASIBILITY_TOLERANCE and abs(np.sum(x) - 1) <= FEASIBILITY_TOLERANCE
        )

    def prox(self, v: Vector, step: float = 1.0) -> Vector:
        """Return the projection of `v` onto the simplex."""
        v = v - np.max(v)  # the same projection, but the 1 below is not lost in rounding
        shifts = (np.cumsum(np.sort(v)[::-1]) - 1) / np.arange(1, len(v) + 1)
        return np.maximum(v - shifts.max(), 0)

    def linear_minimiser(self, g: Vector) -> Vector:
        """Return the vertex s that minimises g·s, at the smallest entry of `g`."""
        return np.eye(1, len(g), int(np.argmin(g)))[0]

    get_sparse_start = linear_minimiser

    def solve_least_squares(self, R: Matrix, c: Vector, guess: Vector) -> Vector:
        residuals = R - c[:, None]  # one per vertex; find the minimum-norm point of their hull
        min_norm = np.linalg.norm(residuals, axis=0).min() or 1.0
        y = solve_nonnegative_qp(residuals / min_norm, np.ones(R.shape[1]))
        return y / y.sum()


@dataclass(frozen=True)
class L1Ball(Polyhedral):
    """The constraint ‖x‖₁ ≤ radius.

    Parameters
    ----------
    radius : float
        The radius, which must be positive.

    Examples
    --------
    >>> import numpy as np
    >>> from labsolvers import L1Ball
    >>> L1Ball(1).prox(np.array([1.0, -0.5]))
    array([ 0.75, -0.25])
    """

    radius: float

    def __post_init__(self) -> None:
        validation.validate_number("radius", self.radius)

    def value(self, x: Vector) -> float:
        """Return 0 if `x` is in the ball, otherwise ∞."""
        return _evaluate_indicator(np.abs(x).sum() <= self.radius * (1 + FEASIBILITY_TOLERANCE))

    def prox(self, v: Vector, step: float = 1.0) -> Vector:
        """Return the projection of `v` onto the ball."""
        if np.abs(v).sum() <= self.radius:
            return np.array(v, dtype=np.float64)
        return self.radius * np.sign(v) * Simplex().prox(np.abs(v) / self.radius)

    def linear_minimiser(self, g: Vector) -> Vector:
        """Return the vertex s that minimises g·s, at the entry of `g` of largest magnitude."""
        return -self.radius * np.sign(g) * Simplex().linear_minimiser(-np.abs(g))

    def solve_least_squares(self, R: Matrix, c: Vector, guess: Vector) -> Vector:
        if self.value(unconstrained := solve_triangular(R, c)) == 0:
            return unconstrained
        vertex_weights = Simplex().solve_least_squares(self.radius * np.hstack([R, -R]), c, guess)
        return self.radius * np.subtract(*np.split(vertex_weights, 2))


def _evaluate_indicator(is_feasible: bool | np.bool_) -> float:
    return 0.0 if is_feasible else math.inf
