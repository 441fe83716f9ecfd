"""Search near x for a lower loss, which disproves convergence however small the gradient is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._types import Vector
from ..linalg import norm

MAX_DIRECTIONS = 40  # up to this dimension, the probe's quadratic model is complete
CG_TOLERANCE = 1e-4  # above it, the relative residual at which conjugate gradients stop
FINITE_DIFFERENCE_STEP = 1e-6  # relative to x
MAX_RESCALINGS = 5  # of one finite-difference step
MAX_TRIALS = 24  # of one line search
MAX_EXPANSION = 4**11  # of a line search's first step


class Point(NamedTuple):
    """A point, and the loss there."""

    x: Vector
    loss: float


def perturb_point(x: Vector, size: float, seed: int = 1) -> Vector:
    """Return `x` with relative changes up to `size`, unequal so that they do not cancel."""
    return x * (1 + size * np.cos(seed * np.arange(len(x))))


@dataclass
class DescentProbe:
    """A search from `x` for a point whose loss is lower by more than `max_gap`."""

    evaluate: Callable[[Vector], tuple[float, Vector]]
    x: Vector
    loss: float
    gradient: Vector
    max_gap: float

    def _try_evaluate(self, x: Vector) -> tuple[float, Vector]:
        try:
            return self.evaluate(x)
        except (ArithmeticError, ValueError):  # a user's loss may raise outside its domain
            return math.inf, np.full(len(x), np.nan)

    def _estimate_noise(self, x: Vector, loss: float) -> float:
        """Return the rounding error of f, whose value at `x` is `loss`."""
        errors = (self._try_evaluate(perturb_point(x, 1e-14, seed))[0] - loss for seed in (1, 2, 3))
        return max(map(abs, filter(math.isfinite, errors)), default=0.0)

    def search_line(self, p: Vector) -> Point | None:
        """Return a lower point along `p`. It stops where f rises, so a local minimum has none."""
        best, low, high, step = Point(self.x, self.loss), 0.0, math.inf, 1.0
        for _ in range(MAX_TRIALS):
            trial = self.x + step * p
            if (loss := self._try_evaluate(trial)[0]) < best.loss:
                best = Point(trial, loss)
            low, high = (step, high) if loss <= best.loss + self.max_gap else (low, step)
            if low >= MAX_EXPANSION or (high < math.inf and best.loss < self.loss - self.max_gap):
                break
            step = min(4 * step, (low + high) / 2)  # bisection finds a dip at a plateau's edge
        decrease = self.loss - best.loss
        is_lower = decrease > self.max_gap and decrease > 4 * self._estimate_noise(*best)
        return best if is_lower else None

    def iter_directions(self, scales: Vector | float, free: Vector) -> Iterator[Vector]:
        """Yield directions of flat or negative curvature, then Newton steps, in the `free` axes.

        The model is built on conjugate directions, each with a gradient difference of its own
        length. That resolves curvature which is lost in the rounding error of a Hessian.
        """
        x, g, axes = self.x, self.gradient, np.flatnonzero(free)
        is_complete = len(axes) <= MAX_DIRECTIONS
        steps, changes = np.empty((0, len(x))), np.empty((0, len(x)))  # steps @ changes.T = I
        noise = self._estimate_noise(x, self.loss)
        target = max(10 * self.max_gap, 1e-8 * abs(self.loss), 1000 * noise, 1e-200)
        residual, length = g, FINITE_DIFFERENCE_STEP
        for axis in axes[:MAX_DIRECTIONS]:
            p = np.eye(1, len(x), axis)[0] if is_complete else free * residual / scales**2
            for _ in range(3):  # once is not enough if p is nearly in the span of `steps`
                p = p - changes @ p @ steps
            p = p / np.abs(p / np.where(x == 0, 1, x)).max()
            if not np.isfinite(p).all():
                break
            if (measured := self._measure_curvature(p, length, target)) is None:
                yield from (length * p, -length * p)
                if is_complete:
                    continue
                break
            length, change = measured
            root = math.sqrt(length * p @ change)
            steps = np.vstack([steps, length * p / root])
            changes = np.vstack([changes, change / root])
            residual = g - steps @ g @ changes
            if not is_complete and norm(residual / scales) < CG_TOLERANCE * norm(g / scales):
                break
        slopes, count = steps @ g, len(steps)
        while slopes[:count] @ slopes[:count] > self.max_gap:
            yield -slopes[:count] @ steps[:count]
            count = 3 * count // 4  # the last directions are the least accurate
        if not is_complete:  # conjugate gradients miss the coordinates in which f is saturated
            change = self._try_evaluate(perturb_point(x, FINITE_DIFFERENCE_STEP))[1] - g
            is_flat = np.abs(change * x) <= FINITE_DIFFERENCE_STEP * self.max_gap
            if (p := -x * free * is_flat).any():
                yield p / 1000

    def _measure_curvature(
        self, p: Vector, length: float, target: float
    ) -> tuple[float, Vector] | None:
        """Return a `length` at which f curves up by about `target`, and the gradient's change."""
        for _ in range(MAX_RESCALINGS):
            change = self._try_evaluate(self.x + length * p)[1] - self.gradient
            ratio = float(length * p @ change) / target
            if 0.01 < abs(ratio) < 100:
                return (length, change) if ratio > 0 else None
            length *= np.clip(abs(ratio), 1e-6, 1e6) ** -0.5 if math.isfinite(ratio) else 1e-3
        return None
