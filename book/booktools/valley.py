"""An ill-conditioned quadratic in two dimensions with minimiser 0, and its contour plot."""

import numpy as np
from matplotlib.axes import Axes

from labsolvers import LeastSquares, Trace, plots

START_POINT = np.array([-2.0, -0.1])


def make_valley(kappa: float, degrees: float = 25.0) -> LeastSquares:
    """Return a quadratic with Hessian eigenvalues 1 and 1/`kappa`.

    The direction of low curvature is at an angle of `degrees` to the x₀ axis.
    """
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    flat_direction, steep_direction = np.array([cos, sin]), np.array([-sin, cos])
    return LeastSquares(
        np.sqrt(2) * np.array([flat_direction / np.sqrt(kappa), steep_direction]), np.zeros(2)
    )


def make_noisy_valley(kappa: float, n: int) -> LeastSquares:
    """Return `make_valley(kappa)` plus a constant, as a mean of `n` noisy sample losses."""
    orthonormal = np.linalg.qr(np.random.default_rng(0).standard_normal((n, 3)))[0]
    A = np.sqrt(n / 2) * orthonormal[:, :2] @ make_valley(kappa).A
    return LeastSquares(A, np.sqrt(n) * orthonormal[:, 2])


def draw_contours(ax: Axes, problem: LeastSquares) -> None:
    """Draw the elliptical level sets of `problem` on `ax`, and a star at its minimiser."""
    angles = np.linspace(0, 2 * np.pi, 120)
    cholesky_factor = np.linalg.cholesky(2 * problem.hess(np.zeros(2)))
    ellipse = np.linalg.solve(cholesky_factor.T, [np.cos(angles), np.sin(angles)])
    for radius in [0.15, 0.4, 0.8, 1.3, 1.9, 2.6]:
        ax.plot(*(radius * ellipse), color="0.75", linewidth=0.8)
    ax.plot(0, 0, "k*", markersize=10, zorder=3)
    ax.set(xlim=(-2.4, 1.2), ylim=(-1.7, 1.1), xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_visible(False)


def draw_path(ax: Axes, trace: Trace) -> None:
    """Draw the two-dimensional iterates of `trace` on `ax`, in its method's colour."""
    ax.plot(*trace.iterates.T, "o-", color=plots.color(trace.method), markersize=3, linewidth=1.1)
