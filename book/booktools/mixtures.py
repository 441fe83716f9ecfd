"""Problems on the simplex for chapter 16, and a plot of the simplex in three coordinates."""

import numpy as np
from matplotlib.axes import Axes

from labsolvers import Composite, LeastSquares, Simplex

VERTICES = np.array([[-1.0, 0.0], [1.0, 0.0], [0.0, np.sqrt(3)]])


def make_triangle_problem(target: tuple[float, float]) -> Composite:
    """Return the projection of `target` onto the convex hull of `VERTICES`, in a skewed norm."""
    metric = np.array([[1.0, 0.9], [0.0, 0.7]])
    return Composite(LeastSquares(metric @ VERTICES.T, metric @ target), Simplex())


def draw_triangle(ax: Axes, problem: Composite) -> None:
    """Draw the simplex on `ax`, with the level sets of `problem` and a star at its minimiser."""
    grid_x, grid_y = np.meshgrid(np.linspace(-1.15, 1.15, 40), np.linspace(-0.25, 1.85, 40))
    to_barycentric = np.linalg.inv(np.vstack([VERTICES.T, np.ones(3)]))
    losses = np.vectorize(lambda p, q: problem.smooth.loss(to_barycentric @ [p, q, 1]))(
        grid_x, grid_y
    )
    ax.contour(grid_x, grid_y, np.sqrt(losses), 7, colors="0.75", linewidths=0.8)
    ax.fill(*VERTICES.T, fill=False, edgecolor="0.3")
    ax.plot(*problem.optimum.x @ VERTICES, "k*", markersize=11, zorder=3)
    ax.set(xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_visible(False)


def make_mixture(d: int, n: int = 50, seed: int = 0) -> Composite:
    """Return least squares on the simplex, with `d` columns of random signs.

    The target is a convex combination of the first three columns, so f* = 0.
    """
    A = np.random.default_rng(seed).choice([-1.0, 1.0], (d, n)).T
    return Composite(LeastSquares(A, A[:, :3] @ [0.5, 0.3, 0.2]), Simplex())
