"""Ill-conditioned test problems, with exact derivatives.

The sums of squares are defined in Moré, Garbow and Hillstrom, "Testing unconstrained optimization
software", ACM TOMS 7 (1981), which also gives their starting points and minima.
"""

import numpy as np
from numpy import arange, cos, exp, sin, sqrt

PUBLISHED = {}


class SumOfSquares:
    """f(x) = ‖residuals(x)‖², differentiated by the complex-step method."""

    def __init__(self, residuals, x0, minimum):
        self.residuals, self.x0, self.minimum = residuals, np.array(x0, float), minimum

    def start(self):
        return self.x0

    def compute_residuals(self, x):
        return np.hstack(self.residuals(x))

    def _compute_jacobian(self, x):
        steps = 1e-100j * np.eye(len(x))
        return np.array([self.compute_residuals(x + step).imag for step in steps]).T * 1e100

    def loss(self, x):
        return np.sum(self.compute_residuals(x) ** 2)

    def grad(self, x):
        return 2 * self.compute_residuals(x) @ self._compute_jacobian(x)

    def hess(self, x):
        # Only the residuals' own curvature needs central differences.
        r, J = self.compute_residuals(x), self._compute_jacobian(x)
        rows = [
            r @ (self._compute_jacobian(x + step) - self._compute_jacobian(x - step)) / step.sum()
            for step in np.diag(1e-6 * (np.abs(x) + 1e-3))
        ]
        return 2 * J.T @ J + (rows + np.transpose(rows)) / 2

    def hvp(self, x, v):
        return self.hess(x) @ v


def register_problem(x0, minimum=0.0):
    def register_residuals(residuals):
        PUBLISHED[residuals.__name__.removeprefix("evaluate_")] = SumOfSquares(
            residuals, x0, minimum
        )

    return register_residuals


@register_problem([-1.2, 1])
def evaluate_rosenbrock(x):
    return [10 * (x[1] - x[0] ** 2), 1 - x[0]]


@register_problem([0.5, -2], 48.9842)  # a local minimum
def evaluate_freudenstein_roth(x):
    a, b = x
    return [a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b]


@register_problem([0, 1])
def evaluate_powell_badly_scaled(x):
    return [1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001]


@register_problem([1, 1])
def evaluate_brown_badly_scaled(x):
    return [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]


@register_problem([1, 1])
def evaluate_beale(x):
    return [[1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** arange(1, 4))]


@register_problem([0.3, 0.4], 124.362)
def evaluate_jennrich_sampson(x):
    i = arange(1, 11)
    return [2 + 2 * i - exp(i * x[0]) - exp(i * x[1])]


@register_problem([1, 1, 1], 8.21487e-3)
def evaluate_bard(x):
    y = np.array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
    u = arange(1, 16)
    return [y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])]


@register_problem([0.02, 4000, 250], 87.9458)
def evaluate_meyer(x):
    y = [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744]
    y += [8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    return [x[0] * exp(x[1] / (45 + 5 * arange(1, 17) + x[2])) - y]


@register_problem([5, 2.5, 0.15])
def evaluate_gulf(x):
    t = arange(1, 11) / 100
    y = 25 + (-50 * np.log(t)) ** (2 / 3)
    return [exp(-(((y - x[1]) ** 2) ** (x[2] / 2)) / x[0]) - t]


@register_problem([0, 10, 20])
def evaluate_box_3d(x):
    t = arange(1, 11) / 10
    return [exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))]


@register_problem([3, -1, 0, 1])
def evaluate_powell_singular(x):
    a, b, c, d = x
    return [a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2]


@register_problem([-3, -1, -3, -1])
def evaluate_wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a**2), 1 - a, sqrt(90) * (d - c**2), 1 - c]
    return [*valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)]


@register_problem([25, 5, -5, -1], 85822.2)
def evaluate_brown_dennis(x):
    t = arange(1, 21) / 5
    return [(x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2]


@register_problem([1, 2, 1, 1, 1, 1])
def evaluate_biggs_exp6(x):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return [x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y]


@register_problem(np.zeros(9), 1.39976e-6)
def evaluate_watson(x):
    powers = np.vander(arange(1, 30) / 29, len(x), increasing=True)
    derivative = powers[:, :-1] @ (arange(1, len(x)) * x[1:])
    return [derivative - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


@register_problem(arange(1, 5), 2.24997e-5)
def evaluate_penalty_1(x):
    return [sqrt(1e-5) * (x - 1), x @ x - 0.25]


def make_polynomial_data(degree, seed):
    """Return (A, b) for a noisy step on [−9, −3]. Degree 10 is conditioned like NIST's Filip."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(-9, -3, 82)
    b = 0.84 + 0.07 * np.tanh(2 * (t + 6.6)) + 0.003 * rng.standard_normal(len(t))
    return np.vander(t, degree + 1, increasing=True), b
