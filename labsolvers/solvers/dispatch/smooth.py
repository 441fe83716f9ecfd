"""The strategy for a smooth problem: stages of cheap methods, then Newton's method."""

import math
from functools import partial
from itertools import islice, repeat
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas

from ..._types import Indices, Iterates, Loss, Solver, Vector
from ...linalg import norm, try_cholesky
from ...monitor.counting import CountingProblem
from ...problems import LeastSquares
from ...problems.capabilities import get_sample_count, has_hessian, has_hvp, has_subset
from ...problems.convergence import ConvergenceCriterion
from ...problems.objective import Objective
from ..line_search import backtracking
from ..newton_methods import newton, newton_cg
from ..quasi_newton_methods import bfgs, lbfgs
from .criteria import CurvatureBoundCriterion, StationarityCriterion, as_logistic
from .preconditioning import TransformedProblem, iterate_preconditioned_lbfgs

Stage: TypeAlias = tuple[Solver, int | None]  # a solver, and its maximum number of steps

MAX_CHEAP_HESSIAN_DIMENSION = 32  # up to here, an approximate Hessian costs about two gradients
MIN_COSTLY_HESSIAN_DIMENSION = 150  # from here on, a Hessian costs tens of gradients
MAX_ROW_SPACE_DIMENSION = 1000  # up to here, AAᵀ costs less than the passes that it saves
MIN_SAMPLED_DATA_SIZE = 50_000  # with fewer entries than this, a sample saves nothing


def select_smooth_strategy(problem: Objective, x0: Vector) -> tuple[Solver, ConvergenceCriterion]:
    """Return the strategy for `problem`, and the convergence criterion for a run from `x0`."""
    if not has_hessian(problem):
        return partial(_run_stages, stages=[(lbfgs, None)]), StationarityCriterion(problem, x0)
    if problem.builtin_type is LeastSquares:
        strategy = partial(_run_stages, stages=[(_solve_directly, None)])
        return strategy, CurvatureBoundCriterion(problem, x0, None)
    rows = _sample_rows(problem, len(x0))
    strategy = partial(_run_stages, stages=_select_stages(problem, len(x0), rows))
    return strategy, CurvatureBoundCriterion(problem, x0, rows)


def _select_stages(problem: Objective, d: int, rows: Indices | None) -> list[Stage]:
    """Return the stages for `problem` of dimension `d`. `rows` is a random sample, if any."""
    logistic = as_logistic(problem)
    is_logistic, is_wide = logistic is not None, get_sample_count(problem, default=math.inf) < d
    stages: list[Stage] = [(_try_origin, 1)] if is_logistic else []
    if rows is not None:
        stages.append((partial(_run_bfgs_from_sample, rows=rows, is_logistic=is_logistic), 20))
    elif d >= MIN_COSTLY_HESSIAN_DIMENSION:
        if is_logistic and not is_wide:
            stages += [(lbfgs, d // 100), *PRECONDITIONED_STAGES]
        elif logistic is not None and logistic.lam and logistic.n <= MAX_ROW_SPACE_DIMENSION:
            stages.append((_solve_in_row_space, 20))
        else:
            stages.append((lbfgs, 100))
    if is_wide and has_hvp(problem):
        stages.append((newton_cg, 50))
    return [*stages, (_run_expanding_newton, None)]


def _run_stages(problem: CountingProblem, x: Vector, stages: list[Stage]) -> Iterates:
    yield x
    for solver, max_steps in stages:
        iterates = solver(problem, x)
        for x in islice(iterates, max_steps):
            yield x


def _solve_directly(problem: CountingProblem, x: Vector) -> Iterates:
    return repeat(problem.optimum.x)


def _try_origin(problem: CountingProblem, x: Vector) -> Iterates:
    """Yield 0 if its loss is lower. Far from the optimum the logistic loss has no curvature."""
    if x.any() and problem.loss(x) > math.log(2):
        yield np.zeros(len(x))


def _search_with_expansion(f: Loss, x: Vector, p: Vector, slope: float) -> float:
    """Return the step size of `backtracking`, or 2 where f flattens like the logistic loss."""
    loss = f(x)
    decrease, loss_scale = loss - f(x + p), abs(loss)
    if max(-slope, -decrease) < 1e-10 * loss_scale:  # noise in f, on nearly collinear data
        return 1.0
    if decrease > 1e-3 * loss_scale and decrease > -0.6 * slope:  # for a quadratic it is −slope/2
        return 2.0 if f(x + 2 * p) < loss - decrease else 1.0
    return 1.0 if decrease >= -1e-4 * slope else backtracking(f, x, p, slope)


_run_expanding_newton = partial(newton, line_search=_search_with_expansion)


def _sample_rows(problem: Objective, d: int) -> Indices | None:
    """Return row indices, random since data is often sorted, or None if sampling saves little."""
    n = get_sample_count(problem, default=0)
    if n < 40 * d or n * d < MIN_SAMPLED_DATA_SIZE or not has_subset(problem):
        return None
    size = min(n // 4, max(100 * d, n // 25))
    return np.sort(np.random.default_rng(0).integers(n, size=size))


def _run_bfgs_from_sample(
    problem: CountingProblem, x: Vector, rows: Indices, is_logistic: bool
) -> Iterates:
    """Yield BFGS iterates, warm-started from the minimiser and Hessian of the sample `rows`.

    It yields nothing if the sample is separable or its minimiser is no improvement.
    """
    sample = problem.subset(rows)
    hess = sample.compute_approximate_hess if is_logistic else sample.hess
    sample_model = SimpleNamespace(loss=sample.loss, grad=sample.grad, hess=hess)
    initial_loss = loss = sample.loss(x)
    for start in islice(_run_expanding_newton(sample_model, x), 15):
        decrease, loss = loss - sample.loss(start), sample.loss(start)
        if decrease < min(len(x) / len(rows), 0.1 * loss):  # more steps would overfit
            if problem.loss(start) <= initial_loss:
                yield start
                uses_all_rows = is_logistic and len(x) <= MAX_CHEAP_HESSIAN_DIMENSION
                B0 = problem.compute_approximate_hess(start) if uses_all_rows else hess(start)
                yield from bfgs(problem, start, B0=B0)
            return


def _run_preconditioned_lbfgs(problem: CountingProblem, x: Vector) -> Iterates:
    return iterate_preconditioned_lbfgs(problem, x, problem.compute_approximate_hess(x))


PRECONDITIONED_STAGES: list[Stage] = [(_run_preconditioned_lbfgs, 20)] * 2


def _solve_in_row_space(problem: CountingProblem, x: Vector) -> Iterates:
    """Yield iterates for wide data in the row space of A, where the ridge keeps the optimum."""
    A, offset = problem.A, problem.unpenalised
    A32 = A.astype(np.float32)
    gram = (A32 @ A32.T).astype(np.float64)
    gram.ravel()[:: problem.n + 1] *= 1 + 1e-6  # centred columns make it singular
    problem.add_passes(1)
    if (R := try_cholesky(gram)) is None:
        return
    reduced_design = np.hstack([problem.design[:, :offset], R.T])
    reduced = problem.wrap_with_shared_counter(problem.replace_design(reduced_design))
    if (u := _solve_approximately(reduced)) is None:
        return
    # Single precision has moved the optimum a little, so the last steps are on A itself.
    lifted = TransformedProblem(
        problem,
        np.zeros(problem.d),
        lambda u: np.append(u[:offset], blas.dtrsv(R, u[offset:]) @ A),
        lambda g: np.append(g[:offset], blas.dtrsv(R, A @ g[offset:], trans=1)),
    )
    if lifted.loss(u) < math.log(2):
        yield lifted.to_original(u)
        H = reduced.compute_approximate_hess(u)
        yield from map(lifted.to_original, iterate_preconditioned_lbfgs(lifted, u, H))


def _solve_approximately(problem: CountingProblem) -> Vector | None:
    """Return an approximate minimiser of a logistic `problem` with λ > 0, or None on failure."""
    stages: list[Stage] = [(lbfgs, 15), *PRECONDITIONED_STAGES, (_run_expanding_newton, 30)]
    for x in _run_stages(problem, np.zeros(problem.d), stages):
        if norm(problem.grad(x)) ** 2 <= 1e-10 * problem.lam * problem.loss(x):
            return x
    return None
