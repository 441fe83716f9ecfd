"""Regression with possibly non-convex losses of known smoothness, for chapter 18."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labsolvers import Indices, Matrix, Vector


class ResidualLoss(NamedTuple):
    """A loss ℓ ≥ 0 of a residual, its derivative, and a bound on |ℓ″|."""

    value: Callable[[Vector], Vector]
    derivative: Callable[[Vector], Vector]
    max_curvature: float


SQUARE = ResidualLoss(lambda r: r**2 / 2, lambda r: r, 1)
ROBUST = ResidualLoss(lambda r: np.log1p(r**2) / 2, lambda r: r / (1 + r**2), 1)
OSCILLATING = ResidualLoss(lambda r: r**2 / 2 + np.sin(r) ** 2, lambda r: r + np.sin(2 * r), 3)


@dataclass(frozen=True)
class Regression:
    """The objective f(x) = mean of ℓ(aᵢ·x − bᵢ), where ℓ is `ell`."""

    A: Matrix
    b: Vector
    ell: ResidualLoss

    n = property(lambda self: len(self.b))
    d = property(lambda self: self.A.shape[1])
    L = property(lambda self: self.ell.max_curvature * np.linalg.norm(self.A, 2) ** 2 / self.n)

    def loss(self, x: Vector) -> float:
        return float(self.ell.value(self.A @ x - self.b).mean())

    def grad(self, x: Vector) -> Vector:
        return self.ell.derivative(self.A @ x - self.b) @ self.A / self.n

    def subset(self, rows: Indices) -> Regression:
        return Regression(self.A[rows], self.b[rows], self.ell)


def make_outlier_mean(n: int = 4000) -> Regression:
    """Return least squares for the mean of `n` numbers: −1, though all but the first are +1."""
    b = np.ones(n)
    b[0] = 1 - 2 * n
    return Regression(np.ones((n, 1)), b, SQUARE)
