"""The quadratic penalty for the constraint ‖x‖² = r²."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from .. import validation
from .._types import Curved, FiniteSum, Indices, Matrix, Problem, Vector
from .capabilities import has_dimension, has_hessian
from .objective import Objective, UnsupportedAttributeError, checked_cached_property, wrap_problem
from .optimum import HasOptimum, Optimum, solve_smooth_problem


def _require_inner_method[T](method: Callable[..., T]) -> Callable[..., T]:
    """Make `method` exist only if the wrapped problem has an attribute of the same name."""

    def bind_method(penalty: "SpherePenalty") -> Callable[..., T]:
        getattr(penalty._inner, method.__name__)
        return method.__get__(penalty)

    return property(bind_method, doc=method.__doc__)  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class SpherePenalty(Objective):
    """The objective f(x) + w(‖x‖² − r²)². It is not convex, and has no `L`.

    Parameters
    ----------
    problem : Problem
        The smooth objective f.
    radius2 : float
        The squared radius r².
    weight : float
        The penalty weight w.

    Examples
    --------
    >>> from labsolvers import LeastSquares, SpherePenalty
    >>> problem = SpherePenalty(LeastSquares([[1]], [2]), radius2=1, weight=10)
    >>> problem.loss([2])
    90.0
    """

    problem: Problem
    radius2: float
    weight: float

    def __post_init__(self) -> None:
        wrap_problem(self.problem)  # raises if it has no loss or no gradient
        validation.validate_number("radius2", self.radius2, allow_zero=True)
        validation.validate_number("weight", self.weight, allow_zero=True)

    @property
    def _inner(self) -> Objective:
        return wrap_problem(self.problem)

    n = property(lambda self: self.problem.n)
    d = property(lambda self: self.problem.d)
    A = property(lambda self: self.problem.A)
    b = property(lambda self: self.problem.b)
    lam = property(lambda self: self.problem.lam)
    has_fused_gradient = property(lambda self: self._inner.has_fused_gradient)
    feature_scales = property(lambda self: self._inner.feature_scales)

    def check_data(self, all_rows: bool = True) -> None:
        self._inner.check_data(all_rows)

    def start(self) -> Vector:
        return self._inner.start()

    def _compute_residual(self, x: Vector) -> float:
        return np.dot(x, x) - self.radius2

    def loss(self, x: Vector) -> float:
        """Return the penalised loss at `x`."""
        return float(self._inner.loss(x) + self.weight * self._compute_residual(x) ** 2)

    def loss_and_grad(self, x: Vector) -> tuple[float, Vector]:
        """Return the penalised loss and its gradient at `x`."""
        loss, gradient = self._inner.loss_and_grad(x)
        residual, w = self._compute_residual(x), self.weight
        return float(loss + w * residual**2), gradient + 4 * w * residual * np.asarray(x)

    @_require_inner_method
    def hess(self, x: Vector) -> Matrix:
        """Return the Hessian at `x`, which can be indefinite inside the sphere."""
        penalty = 4 * self._compute_residual(x) * np.eye(len(x)) + 8 * np.outer(x, x)
        return cast(Curved, self._inner).hess(x) + self.weight * penalty

    @_require_inner_method
    def hvp(self, x: Vector, v: Vector) -> Vector:
        """Return the Hessian at `x` times `v`, without forming the Hessian."""
        penalty = 4 * self._compute_residual(x) * np.asarray(v) + 8 * np.dot(x, v) * np.asarray(x)
        return cast(Curved, self._inner).hvp(x, v) + self.weight * penalty

    @_require_inner_method
    def subset(self, rows: Indices) -> Self:
        """Return the mean loss over `rows`, with the same penalty at the same weight."""
        return replace(self, problem=cast(FiniteSum, self._inner).subset(rows))

    @checked_cached_property
    def optimum(self) -> Optimum:
        """The local minimiser `.x` reached from 0, and its loss `.loss`."""
        if not (has_hessian(self) and has_dimension(self)):
            raise UnsupportedAttributeError("optimum requires a problem with hess and d")
        if not self.weight:
            return cast(HasOptimum, self._inner).optimum
        return Optimum.from_minimiser(solve_smooth_problem(self), self)
