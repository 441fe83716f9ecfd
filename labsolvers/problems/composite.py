"""The sum of a smooth problem and a nonsmooth term."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike

from .._types import Problem, SubdifferentiableTerm, Term, Vector
from ..linalg import norm
from .capabilities import has_gradient, has_hessian, is_bounded_set, is_term
from .convergence import ConvergenceCriterion, GradientMappingCriterion
from .models import LeastSquares
from .objective import (
    Objective,
    UnsupportedAttributeError,
    checked_cached_property,
    make_unsupported_property,
    wrap_problem,
)
from .optimum import Optimum, select_optimum
from .probing import FINITE_DIFFERENCE_STEP
from .proximal_newton import iterate_proximal_newton
from .terms import L1, Polyhedral


@dataclass(frozen=True, eq=False)
class Composite(Objective):
    """The objective F(x) = f(x) + g(x), with f smooth and g a penalty or a constraint.

    Parameters
    ----------
    smooth : Problem
        The smooth part f.
    term : Term
        The penalty or constraint g. It does not apply to an intercept.

    Examples
    --------
    >>> from labsolvers import L1, Composite, LeastSquares
    >>> lasso = Composite(LeastSquares([[1, 0], [0, 1]], [3, 0.5]), L1(0.5))
    >>> lasso.optimum.x.round(6)
    array([2., 0.])
    """

    smooth: Problem
    term: Term

    grad = make_unsupported_property(
        "only problem.smooth has a gradient. A method such as ista uses that and the term's prox"
    )

    def __post_init__(self) -> None:
        if not has_gradient(self.smooth):
            raise TypeError(f"a Composite's first argument must be smooth, got {self.smooth!r:.60}")
        if not is_term(self.term):
            raise TypeError(
                "term must be an object with value(x) and prox(v, step), such as L1(0.1), "
                f"got {self.term!r:.60}"
            )

    @property
    def smooth_objective(self) -> Objective:
        """`smooth`, wrapped as an `Objective` if it is user-defined."""
        return wrap_problem(self.smooth)

    n = property(lambda self: self.smooth.n, doc="The number of samples.")
    d = property(lambda self: self.smooth.d, doc="The length of x.")
    L = property(lambda self: self.smooth.L, doc="The smoothness constant of f.")
    predict = property(lambda self: self.smooth.predict, doc="`smooth.predict`.")
    predict_proba = property(lambda self: self.smooth.predict_proba, doc="`smooth.predict_proba`.")
    feature_scales = property(lambda self: self.smooth_objective.feature_scales)

    @cached_property
    def unpenalised(self) -> int:
        return self.smooth_objective.unpenalised

    @property
    def can_diverge(self) -> bool:
        return not is_bounded_set(self.term)

    def loss(self, x: ArrayLike) -> float:
        """Return F(x), which is infinite if `x` is infeasible."""
        return self.smooth_objective.loss(x) + self.penalty(x)

    def penalty(self, x: ArrayLike) -> float:
        """Return g(x), which ignores an intercept."""
        return float(self.term.value(np.asarray(x)[self.unpenalised :]))

    def prox(self, v: Vector, step: float) -> Vector:
        """Return the prox of `step` times g at `v`. An intercept is unchanged."""
        offset = self.unpenalised
        return np.concatenate([v[:offset], self.term.prox(v[offset:], step)])

    @property
    def subgradient(self) -> Callable[[Vector], Vector]:
        """`subgradient(x)` returns a subgradient of F. It exists only if the term has one."""
        term_subgradient = cast(SubdifferentiableTerm, self.term).subgradient
        offset = self.unpenalised
        return lambda x: self.smooth.grad(x) + np.pad(term_subgradient(x[offset:]), (offset, 0))

    def start(self) -> Vector:
        """Return the default x0 of the smooth part, projected onto the feasible set."""
        return self.make_feasible(self.smooth_objective.start())

    def make_feasible(self, x: Vector) -> Vector:
        """Return `x` if it is feasible, otherwise its projection."""
        return x if self.penalty(x) < np.inf else self.prox(x, 1.0)

    def estimate_step_size(self, x: Vector) -> float:
        """Return the inverse of f's curvature along its gradient at `x`. This needs no `L`."""
        g = self.smooth_objective.loss_and_grad(x)[1]
        displacement = -FINITE_DIFFERENCE_STEP * (norm(x) or 1.0) / (norm(g) or 1.0) * g
        gradient_change = norm(self.smooth_objective.loss_and_grad(x + displacement)[1] - g)
        return norm(displacement) / gradient_change if gradient_change > 0 else 1.0

    def make_convergence_criterion(self, x0: Vector) -> ConvergenceCriterion:
        if self.penalty(x0) == np.inf:
            raise ValueError(f"x0 is outside {self.term!r:.60}: start from problem.prox(x0, 1)")
        return GradientMappingCriterion(self, x0)

    def get_no_optimum_reason(self, x: Vector, gradient: Vector | None = None) -> str | None:
        is_unpenalised_ray = self.penalty(1e100 * x) == 0
        return self.smooth_objective.get_no_optimum_reason(x) if is_unpenalised_ray else None

    def check_data(self, all_rows: bool = True) -> None:
        self.smooth_objective.check_data(all_rows)

    @property
    def is_lasso(self) -> bool:
        return self.smooth_objective.builtin_type is LeastSquares and type(self.term) is L1

    @property
    def supports_proximal_newton(self) -> bool:
        """Whether f has a Hessian and the term has an exact least squares solver."""
        # An inherited solver does not count: a subclass of a term may be another function.
        defines_solver = "solve_least_squares" in vars(type(self.term))
        return isinstance(self.term, Polyhedral) and defines_solver and has_hessian(self.smooth)

    @checked_cached_property
    def optimum(self) -> Optimum:
        """A minimiser `.x` and the optimal value `.loss`. Needs a built-in term and `hess`."""
        if not self.supports_proximal_newton:
            raise UnsupportedAttributeError(
                "optimum requires a built-in term, and a smooth part with hess"
            )
        iterates = iterate_proximal_newton(self, self.smooth_objective, self.start())
        optimum = select_optimum(iterates, self)
        if reason := self.get_no_optimum_reason(optimum.x):
            raise ValueError(f"This problem has no optimum. {reason}")
        return optimum


class LassoProblem(Protocol):
    """A `Composite` of `LeastSquares` and `L1`."""

    smooth: LeastSquares
    term: L1
    n: int
    unpenalised: int
    is_lasso: bool


def is_lasso_problem(problem: object) -> TypeGuard[LassoProblem]:
    return getattr(problem, "is_lasso", False)
