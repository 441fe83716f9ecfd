"""Optimality measures and stopping tests that do not depend on the units of the data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._types import Matrix, Vector
from ..linalg import MIN_CURVATURE, is_well_conditioned, norm, solve_positive
from .capabilities import has_hessian
from .probing import FINITE_DIFFERENCE_STEP, DescentProbe, Point, perturb_point

if TYPE_CHECKING:
    from .composite import Composite
    from .objective import Objective

Evaluation: TypeAlias = tuple[float, Vector]  # the loss and the gradient at one point

MAX_SCALE_RATIO = 100  # between the reference gradient norm and the gradient's sensitivity to x
TRUSTED_CONDITION_NUMBER = 1000  # times `tol`, the relative error in x if f* is 0
MAX_HESSIAN_DIMENSION = 500  # above it, a Hessian costs more than the probe


class Measurement(NamedTuple):
    """What a criterion measures at one iterate."""

    loss: float
    gradient: Vector  # or its nonsmooth analogue
    error: float  # the optimality measure, which the trace records


class ConvergenceCriterion(Protocol):
    """An optimality measure and a stopping test. It sees the iterates of one run, from x0 on."""

    measure_name: str
    lower_point: Point | None = None  # the latest evidence against convergence

    def measure_iterate(self, x: Vector, cached: Evaluation | None = None) -> Measurement:
        """Return the measurement at `x`. `cached` is the solver's evaluation there, if any."""

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        """Return whether `x`, whose measurement is given, is optimal to the tolerance `tol`."""

    def find_lower_point(self, tol: float, x: Vector, measurement: Measurement) -> Point | None:
        """Return a point that disproves `has_converged`. There is none if that is a proof."""
        return None


class GradientCriterion(ConvergenceCriterion):
    """Converged when the gradient norm is at most `tol` times a reference norm.

    The reference is the norm at x0. That alone would be too strict for a start near the optimum
    and too loose for a start with a huge gradient, so it is clipped to within a factor
    `MAX_SCALE_RATIO` of the gradient's sensitivity to x.
    """

    measure_name = "‖∇f‖"

    def __init__(self, problem: "Objective", x0: Vector) -> None:
        self.problem, self.x0 = problem, x0
        self.reference_norm: float | None = None
        self.max_reference_norm = np.inf
        self.norm_at_clipping = np.inf

    def measure_iterate(self, x: Vector, cached: Evaluation | None = None) -> Measurement:
        loss, gradient = cached or self.problem.loss_and_grad(x)
        return Measurement(loss, gradient, norm(gradient))

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        if self.reference_norm is None:
            self.feature_scales = self.problem.feature_scales
            initial_norm = norm(measurement.gradient / self.feature_scales)
            sensitivity = self._estimate_sensitivity(x, measurement)
            self.reference_norm = max(initial_norm, sensitivity / MAX_SCALE_RATIO)
        gradient_norm = norm(measurement.gradient / self.feature_scales)
        if gradient_norm > MAX_SCALE_RATIO * self.norm_at_clipping:  # x has left a plateau
            self.max_reference_norm = np.inf
        if gradient_norm > tol * min(self.reference_norm, self.max_reference_norm):
            return False
        if self._is_zero(tol, x):  # the optimum is 0, where the sensitivity vanishes
            return True
        sensitivity = self._estimate_sensitivity(x, measurement)
        self.max_reference_norm = min(self.max_reference_norm, MAX_SCALE_RATIO * sensitivity)
        self.norm_at_clipping = gradient_norm
        return gradient_norm <= tol * self.max_reference_norm

    def find_lower_point(self, tol: float, x: Vector, measurement: Measurement) -> Point | None:
        loss, gradient, _ = measurement
        max_gap, point = self._compute_max_gap(tol, loss), self.lower_point
        if point is None or point.loss >= loss - max_gap:  # otherwise it is still evidence
            probe = DescentProbe(lambda x: self.measure_iterate(x)[:2], x, loss, gradient, max_gap)
            point = next(filter(None, map(probe.search_line, self._iter_directions(probe))), None)
        # If f* is 0, f − f* is never small relative to f, so the error in x decides.
        if point and abs(point.loss) <= abs(loss) / 2 and self._is_near(tol, x, point.x):
            point = None
        self.lower_point = point
        return point

    def _compute_max_gap(self, tol: float, loss: float) -> float:
        return tol * abs(loss)

    def _is_near(self, tol: float, x: Vector, y: Vector) -> bool:
        scales = self.problem.feature_scales
        size, distance = norm(x * scales) + norm(y * scales), norm((x - y) * scales)
        return distance <= TRUSTED_CONDITION_NUMBER * tol * size or self._is_zero(tol, x)

    def _is_zero(self, tol: float, x: Vector) -> bool:
        return norm(x) <= tol * norm(self.x0)

    def _iter_directions(self, probe: DescentProbe) -> Iterator[Vector]:
        """Yield the directions to search, cheapest first, until the curvature rules out a gap."""
        problem, x, g = self.problem, probe.x, probe.gradient
        if problem.compute_gap_bound(x, g) <= probe.max_gap:
            return
        if (minimiser := problem.solve_directly()) is not None:
            if problem.loss(minimiser) < probe.loss - probe.max_gap:
                yield minimiser - x
            return
        H = self._try_compute_hessian(x)
        if H is None or not is_well_conditioned(H):
            if H is not None:
                values, vectors = np.linalg.eigh(H)
                if values[0] < -MIN_CURVATURE * values[-1]:
                    p = np.sqrt((10 * probe.max_gap or 1e-12) / abs(values[0])) * vectors[:, 0]
                    yield from (p, -p)
            yield from probe.iter_directions(problem.feature_scales, np.ones(len(x)))
        if H is not None and g @ (p := solve_positive(H, g)) > probe.max_gap:
            yield -p

    def _try_compute_hessian(self, x: Vector) -> Matrix | None:
        if len(x) <= MAX_HESSIAN_DIMENSION and has_hessian(self.problem):
            with suppress(Exception):  # an unfinished `hess` must not fail a first-order run
                return np.asarray_chkfinite(self.problem.hess(x), float).reshape(len(x), len(x))
        return None

    def _estimate_sensitivity(self, x: Vector, measurement: Measurement) -> float:
        """Return the first-order change in the gradient if each xⱼ changed by about 100%.

        It is NaN at the boundary of the domain. `min` and `max` ignore a NaN second argument.
        """
        if not x.any():
            return 0.0
        nearby = self.measure_iterate(perturb_point(x, FINITE_DIFFERENCE_STEP))
        change = nearby.gradient - measurement.gradient
        return norm(change / self.feature_scales) / FINITE_DIFFERENCE_STEP


class GradientMappingCriterion(GradientCriterion):
    """For a `Composite`: G(x) = (x − prox(x − η∇f(x)))/η, which is 0 only at the optimum."""

    measure_name = "‖G‖"
    problem: "Composite"

    def __init__(self, problem: "Composite", x0: Vector) -> None:
        super().__init__(problem, x0)
        self.step = problem.estimate_step_size(x0)

    def measure_iterate(self, x: Vector, cached: Evaluation | None = None) -> Measurement:
        loss, gradient = self.problem.smooth_objective.loss_and_grad(x)
        forward_point = x - self.step * gradient
        mapping = (x - self.problem.prox(forward_point, self.step)) / self.step
        # A step that is lost in rounding must not count as a zero gradient.
        mapping += np.where(forward_point == x, gradient, 0)
        return Measurement(loss + self.problem.penalty(x), mapping, norm(mapping))

    def _iter_directions(self, probe: DescentProbe) -> Iterator[Vector]:
        """Yield directions in the coordinates that are not at a kink or a bound of the term."""
        problem, smooth = self.problem, self.problem.smooth_objective
        if smooth.compute_gap_bound(probe.x, probe.gradient) > probe.max_gap:
            forward_point = probe.x - self.step * smooth.grad(probe.x)
            nearby = problem.prox(perturb_point(forward_point, FINITE_DIFFERENCE_STEP), self.step)
            free = nearby != problem.prox(forward_point, self.step)
            yield from probe.iter_directions(problem.feature_scales, free)


class SuboptimalityCriterion(ConvergenceCriterion):
    """Converged when f − f* ≤ `tol`·f. For a nonsmooth loss, whose subgradients stay large."""

    measure_name = "f − f*"

    def __init__(self, problem: "Objective", optimal_loss: float) -> None:
        self.problem, self.optimal_loss = problem, optimal_loss

    def measure_iterate(self, x: Vector, cached: Evaluation | None = None) -> Measurement:
        loss = self.problem.loss(x)
        return Measurement(loss, self.problem.subgradient(x), max(loss - self.optimal_loss, 0.0))

    def has_converged(self, tol: float, x: Vector, measurement: Measurement) -> bool:
        return measurement.error <= tol * measurement.loss
