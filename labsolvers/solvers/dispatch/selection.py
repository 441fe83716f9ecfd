"""Select the strategy and the convergence criterion for a problem, and run them."""

from typing import cast

from numpy.typing import ArrayLike

from ... import validation
from ..._types import Iterates, Solver, Vector
from ...monitor.counting import CountingProblem
from ...monitor.running import record_trace, resolve_x0
from ...monitor.trace import Trace
from ...problems import Composite, Hinge
from ...problems.convergence import ConvergenceCriterion
from ...problems.objective import Objective, ProblemLike, wrap_problem
from .composite import solve_by_proximal_newton, solve_by_restarted_fista
from .criteria import CONVEX_MODELS, ProbedGapCriterion, ReportedGapCriterion
from .hinge import solve_hinge
from .lasso import solve_lasso
from .smooth import select_smooth_strategy


def minimize(
    problem: ProblemLike,
    x0: ArrayLike | None = None,
    max_iter: int = 1000,
    tol: float = 1e-8,
) -> Trace:
    """Minimise `problem` with a method that is chosen for its type and size.

    Parameters
    ----------
    problem : Problem
        The objective to minimise.
    x0 : array_like of shape (d,), optional
        The initial point, with the same default as in `run`.
    max_iter : int
        Maximum number of steps.
    tol : float
        The run has converged when a duality gap or the curvature shows that f − f* ≤ `tol`·f,
        whatever the units of the features. A smooth problem must also have ‖∇f‖ ≤ `tol`, or at
        the level of rounding. With no `hess`, or a user-defined term, the test of `run` applies.
        If the probe of `run` finds a lower loss, the method restarts from that point.

    Returns
    -------
    Trace
        Its `x` is the minimiser.

    Examples
    --------
    >>> from labsolvers import LeastSquares, solvers
    >>> trace = solvers.minimize(LeastSquares([[1, 0], [0, 2]], [3, 1]))
    >>> trace.status, trace.x.round(6)
    ('converged', array([3. , 0.5]))
    """
    validation.validate_number("tol", tol)
    objective, start = wrap_problem(problem), resolve_x0(problem, x0)
    if objective.builtin_type is Composite:
        start = cast(Composite, objective).make_feasible(start)
    strategy, criterion = _select_strategy(objective, start)

    def iterate_with_restarts(proxy: CountingProblem) -> Iterates:
        iterates = strategy(proxy, start)
        while (x := next(iterates, None)) is not None:
            yield x
            if point := criterion.lower_point:
                iterates, criterion.lower_point = strategy(proxy, point.x), None

    name = "minimize"
    return record_trace(
        iterate_with_restarts, problem, criterion, max_iter, tol, name, name, can_resume=False
    )


def _select_strategy(problem: Objective, x0: Vector) -> tuple[Solver, ConvergenceCriterion]:
    if problem.builtin_type is Hinge:
        criterion = ReportedGapCriterion(solve_hinge)
    elif problem.builtin_type is Composite:
        composite = cast(Composite, problem)
        if not composite.supports_proximal_newton:
            return solve_by_restarted_fista, composite.make_convergence_criterion(x0)
        if composite.smooth_objective.builtin_type in CONVEX_MODELS:
            strategy = solve_lasso if composite.is_lasso else solve_by_proximal_newton
            criterion = ReportedGapCriterion(strategy)
        else:
            criterion = ProbedGapCriterion(composite)
    else:
        return select_smooth_strategy(problem, x0)
    return criterion.run_strategy, criterion
