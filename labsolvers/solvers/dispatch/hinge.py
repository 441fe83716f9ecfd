"""The strategy for a `Hinge`."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ..._types import Indices, Vector
from ...kernels import Data
from ...monitor.counting import CountingProblem
from ...problems import Hinge
from ...problems.active_sets import solve_box_qp
from ...problems.interior_point import iterate_interior_point
from ...problems.optimum import CertifiedIterate
from ..duality import dual_coordinate_ascent_epoch

MAX_ROUNDS = 50  # before the interior-point method takes over
MIN_READS_PER_ROUND = 100_000  # entries of A; enough to amortise a round's overhead


def solve_hinge(problem: CountingProblem, x0: Vector) -> Iterator[CertifiedIterate]:
    """Yield iterates of dual coordinate ascent, then of the interior-point method.

    The first is fast on well-scaled data, and the second converges on any data.
    """
    loss = problem.loss(x0) if x0.any() else 1.0
    yield CertifiedIterate(x0, loss, loss)
    if not problem.intercept:
        yield from _iterate_dual_ascent(problem)
    for iterate in iterate_interior_point(cast(Hinge, problem)):
        problem.add_passes(1)
        yield iterate


def _iterate_dual_ascent(problem: CountingProblem) -> Iterator[CertifiedIterate]:
    """Yield one iterate per round of dual ascent on the samples whose α may still change."""
    A, b, n, d = problem.A, problem.b, problem.n, problem.d
    data, squared_norms = problem.data, np.vecdot(A, A)
    alpha, x = np.zeros(n), np.zeros(d)
    rng, active = np.random.default_rng(0), np.arange(n)
    for _ in range(MAX_ROUNDS):
        sweep_count = min(max(2 * n, MIN_READS_PER_ROUND // d) // len(active), 100)
        indices = rng.permuted(np.tile(active, (sweep_count, 1)), axis=1).ravel()
        dual_coordinate_ascent_epoch(data, squared_norms, alpha, x, indices)
        free = np.flatnonzero((alpha > 0) & (alpha < 1))
        if len(free) <= d and len(free) ** 2 <= 20 * n:  # then it costs about as much as a round
            _maximize_dual_block(data, alpha, x, free)
        slacks = 1 - b * (A @ x)
        problem.add_passes(1)
        hinge = np.maximum(slacks, 0).sum() / n
        gap = max(hinge - alpha @ slacks / n, 0.0)
        yield CertifiedIterate(x, hinge + data.lam / 2 * (x @ x), gap)
        margin_error = 3 * gap**0.5  # an estimate
        may_decrease = (alpha > 0) & (slacks < margin_error)
        may_increase = (alpha < 1) & (slacks > -margin_error)
        active = np.flatnonzero(may_decrease | may_increase)
        if len(active) == 0:
            return


def _maximize_dual_block(data: Data, alpha: Vector, x: Vector, rows: Indices) -> None:
    """Maximise the dual exactly over `alpha[rows]`, updating `alpha` and `x` in place."""
    Z, scale = data.A[rows] * data.b[rows, None], data.lam * len(alpha)
    H = Z @ Z.T / scale
    H.ravel()[:: len(H) + 1] *= 1 + 1e-10  # repeated rows make it singular
    new_alpha = solve_box_qp(H, Z @ x - 1, 0.0, 1.0, alpha[rows])
    x += (new_alpha - alpha[rows]) @ Z / scale
    alpha[rows] = new_alpha
