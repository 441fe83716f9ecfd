"""The convergence criteria of `minimize`, which require a bound on f − f* where one exists."""

import math
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from ..._types import Curved, CurvedSum, Indices, Iterates, Vector
from ...linalg import compute_newton_decrement, is_well_conditioned, norm
from ...monitor.counting import CountingProblem
from ...problems import Composite, LeastSquares, Logistic
from ...problems.convergence import (
    ConvergenceCriterion,
    Evaluation,
    GradientCriterion,
    GradientMappingCriterion,
    Measurement,
)
from ...problems.objective import Objective
from ...problems.optimum import CertifiedIterate
from ...problems.probing import Point, perturb_point
from .composite import solve_by_proximal_newton

CONVEX_MODELS = (LeastSquares, Logistic)


class ReportedGapCriterion(ConvergenceCriterion):
    """Converged when the bound on f − f* that `strategy` yields with each iterate is small."""

    measure_name = "gap"

    def __init__(
        self, strategy: Callable[[CountingProblem, Vector], Iterator[CertifiedIterate]]
    ) -> None:
        self.strategy = strategy
        self.first_and_latest: list[CertifiedIterate] = []

    def run_strategy(self, problem: CountingProblem, x0: Vector) -> Iterates:
        """Yield the strategy's iterates, and keep their gaps for `measure_iterate`."""
        for iterate in self.strategy(problem, x0):
            self.first_and_latest[1:] = [iterate]
            yield iterate.x

    def measure_iterate(self, x: Vector, cached: Evaluation | None = None) -> Measurement:
        _, loss, gap = self.first_and_latest[-1]
        return Measurement(loss, np.zeros(len(x)), min(gap, abs(loss)))

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        return self.first_and_latest[-1].is_within_tolerance(tol, self.first_and_latest[0].loss)


class ProbedGapCriterion(ReportedGapCriterion):
    """For a `Composite` that may be non-convex, where a small predicted decrease is no proof."""

    def __init__(self, problem: Composite) -> None:
        super().__init__(solve_by_proximal_newton)
        self.problem = problem

    def find_lower_point(self, tol: float, x: Vector, measurement: Measurement) -> Point | None:
        criterion = GradientMappingCriterion(self.problem, x)
        # A vanishing loss has the same floor as in `has_converged`, unless f(x0) is huge.
        if abs(measurement.loss) > 1e-14 * tol * min(abs(self.first_and_latest[0].loss), 1.0):
            self.lower_point = criterion.find_lower_point(tol, x, criterion.measure_iterate(x))
        return self.lower_point


class StationarityCriterion(GradientCriterion):
    """Converged when the gradient is small, absolutely and relatively. Needs no Hessian."""

    initial: Measurement | None = None
    previous_x: Vector | None = None

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        is_relatively_small = super().has_converged(tol, x, measurement)
        return self._is_gradient_small(tol, x, measurement) and is_relatively_small

    def _is_gradient_small(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        """Return whether ‖∇f‖ ≤ `tol`, or else rounding error keeps it above `tol`."""
        initial = self.initial = self.initial or measurement
        previous_x, self.previous_x = self.previous_x, x
        if measurement.error <= max(tol, 1e-12 * initial.error):
            return True
        if previous_x is None or (x != previous_x).any():
            return False
        # x has stopped moving. That counts only if f itself is accurate there.
        nearby = [self.measure_iterate(perturb_point(x, 1e-13, seed)) for seed in (1, 2, 3)]
        loss_error = max(abs(point.loss - measurement.loss) for point in nearby)
        gradient_error = max(norm(point.gradient - measurement.gradient) for point in nearby)
        is_small = measurement.error <= max(tol * initial.error, gradient_error)
        return is_small and loss_error <= math.sqrt(tol) * abs(measurement.loss)


class CurvatureBoundCriterion(StationarityCriterion):
    """Converged when the gradient is small, and so is a bound on f − f* from the curvature.

    If `sample_rows` is given, the Hessian of those rows is tried before the full Hessian.
    """

    def __init__(self, problem: Objective, x0: Vector, sample_rows: Indices | None) -> None:
        super().__init__(problem, x0)
        self.sample_rows = sample_rows
        self.is_convex = problem.builtin_type in CONVEX_MODELS
        self.needs_probe = not self.is_convex

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        loss, g, _ = measurement
        logistic = as_logistic(self.problem)
        if logistic is not None and not logistic.lam and loss * logistic.n < math.log(2):
            return True  # every margin is positive, so the monitor reports separable classes
        if not self._is_gradient_small(tol, x, measurement):
            return False
        max_gap = self._compute_max_gap(tol, loss)
        for bound in self._iter_gap_bounds(x, loss, g):
            if bound is None or bound <= max_gap:
                self.needs_probe = bound is None
                return True
        return False

    def find_lower_point(self, tol: float, x: Vector, measurement: Measurement) -> Point | None:
        return super().find_lower_point(tol, x, measurement) if self.needs_probe else None

    def _compute_max_gap(self, tol: float, loss: float) -> float:
        initial_loss = self.initial.loss if self.initial else loss
        return tol * max(abs(loss), 1e-16 * min(abs(initial_loss), 1.0))

    def _is_near(self, tol: float, x: Vector, y: Vector) -> bool:
        return False  # `_compute_max_gap` allows for a vanishing loss

    def _iter_gap_bounds(self, x: Vector, loss: float, g: Vector) -> Iterator[float | None]:
        """Yield bounds on f(x) − f*, cheapest first, or None if only the probe can decide."""
        if self.problem.builtin_type is LeastSquares:
            yield loss - cast(LeastSquares, self.problem).optimum.loss
            return
        logistic = as_logistic(self.problem)
        if logistic is not None and logistic.lam:
            yield logistic.compute_gap_bound(x, g)
            if logistic.n < logistic.d:
                return  # a few more steps cost far less than a Hessian
        if (rows := self.sample_rows) is not None:
            # A partial sum of the Hessian is a lower bound on the Hessian.
            finite_sum = cast(CurvedSum, self.problem)
            partial_sum = finite_sum.subset(rows).hess(x) * len(rows) / finite_sum.n
            if self.is_convex or is_well_conditioned(partial_sum):
                yield compute_newton_decrement(partial_sum, g)
        H = cast(Curved, self.problem).hess(x)
        yield compute_newton_decrement(H, g) if self.is_convex or is_well_conditioned(H) else None


def as_logistic(problem: Objective) -> Logistic | None:
    """Return `problem` if its loss is the built-in logistic loss, otherwise None."""
    return cast(Logistic, problem) if problem.builtin_type is Logistic else None
