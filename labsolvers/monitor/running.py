"""Run a solver: time it, count the data that it reads, and decide when and why it stops."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.core import event
from numpy.typing import ArrayLike

from .. import validation
from .._types import Iterates, Solver, Vector
from ..needs import check_needs
from ..problems.capabilities import get_dimension
from ..problems.convergence import ConvergenceCriterion, Measurement
from ..problems.objective import Objective, ProblemLike, UnsupportedAttributeError, wrap_problem
from ..problems.probing import Point
from .counting import CountingProblem
from .trace import Status, Trace

# (x, loss, gradient) -> whether the run has converged
StoppingTest: TypeAlias = Callable[[Vector, float, Vector], bool]

DEFAULT_TOL = 1e-8
DIVERGENCE_FACTOR = 1e15  # an increase of this many times the initial loss ends the run
MAX_STALLED_ITERATIONS = 10  # a run that ends with this many repeats of x has stalled
STEP_SIZE_ADVICE = "Try a smaller step, or standardise the features."


class ConvergenceWarning(UserWarning):
    """A run diverged or stalled."""


class TraceRow(NamedTuple):
    """What a trace records for one iterate."""

    loss: float
    error: float
    passes: float
    seconds: float


def run(
    solver: Solver,
    problem: ProblemLike,
    x0: ArrayLike | None = None,
    max_iter: int = 200,
    tol: float | StoppingTest = DEFAULT_TOL,
    name: str | None = None,
    **settings: Any,
) -> Trace:
    """Run `solver(problem, x0, **settings)` and record its iterates.

    Parameters
    ----------
    solver : callable
        A generator function that yields one iterate per step.
    problem : Problem
        The objective to minimise.
    x0 : array_like of shape (d,), optional
        The initial point. The default is `problem.start()` if it exists, otherwise zeros.
    max_iter : int
        Maximum number of steps.
    tol : float or callable
        The run has converged once ‖∇f(x)‖ is at most `tol` times its value at x0, and a bound or
        a probe confirms that f cannot fall by more than about `tol`·f. With 0, it continues to
        `max_iter`. A callable `tol(x, loss, gradient)` replaces both tests.
    name : str, optional
        The label in tables and plots. The default is the solver's name.
    **settings
        Passed to `solver`.

    Returns
    -------
    Trace
        The iterates, their losses and costs, and the final status.

    Warns
    -----
    ConvergenceWarning
        If the run diverges or stalls.

    Examples
    --------
    >>> from labsolvers import LeastSquares, run
    >>> def halve(problem, x):
    ...     while True:
    ...         x = x / 2
    ...         yield x
    >>> trace = run(halve, LeastSquares([[1]], [0]), x0=[8], tol=0.01)
    >>> trace.status, trace.iterations
    ('converged', 7)
    """
    method = get_solver_name(solver)
    name = name or method
    check_needs(name, solver, problem, settings)
    start = resolve_x0(problem, x0)

    def iterate_from_start(counting_problem: CountingProblem) -> Iterates:
        yield start
        iterates = solver(counting_problem, start.copy(), **settings)
        if not isinstance(iterates, Iterator):
            raise TypeError(f"{name} must yield its iterates, not return a result")
        yield from iterates

    with np.errstate(all="ignore"):
        criterion = wrap_problem(problem).make_convergence_criterion(start)
    return record_trace(iterate_from_start, problem, criterion, max_iter, tol, name, method)


def quietly() -> AbstractContextManager[None]:
    """Return a context manager that suppresses `ConvergenceWarning`."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def get_solver_name(solver: Solver) -> str:
    """Return the name of `solver`, or of the function inside it if it is a `partial`."""
    return getattr(getattr(solver, "func", solver), "__name__", "solver")


def resolve_x0(problem: ProblemLike, x0: ArrayLike | None) -> Vector:
    """Return `x0` as a validated vector, or the default of `problem` if `x0` is None."""
    objective = wrap_problem(problem)
    objective.check_data(all_rows=False)
    if x0 is None:
        return objective.start()
    x = validation.as_finite_array("x0", x0)
    if x.shape != (d := get_dimension(problem, default=x.size),):
        raise ValueError(f"x0 needs shape ({d},), one entry per feature, got {x.shape}")
    return x


def record_trace(
    make_iterates: Callable[[CountingProblem], Iterates],
    problem: ProblemLike,
    criterion: ConvergenceCriterion,
    max_iter: int,
    tol: float | StoppingTest,
    name: str,
    method: str,
    can_resume: bool = True,
) -> Trace:
    """Return the trace of `make_iterates(proxy for problem)`, whose first iterate must be x0.

    `can_resume` is whether the solver may move again after x has stalled, as ADMM can.
    """
    validation.validate_count("max_iter", max_iter, minimum=0)
    if not callable(tol):
        validation.validate_number("tol", tol, allow_zero=True)
    counting_problem = CountingProblem(problem)
    recorder = _TraceRecorder(wrap_problem(problem), criterion, tol, can_resume)
    compile_timer = event.TimingListener()
    try:
        # Overflow means divergence, which the status reports.
        with (
            np.errstate(all="ignore"),
            event.install_listener("numba:compiler_lock", compile_timer),
        ):
            timed_iterates = _time_iterates(name, make_iterates(counting_problem), compile_timer)
            status, message = recorder.record_iterates(timed_iterates, counting_problem, max_iter)
    except UnsupportedAttributeError as error:
        advice = ": pass a step size as step=" if error.name in ("L", "L_max") else ""
        raise TypeError(f"{name} needs {error}{advice}") from None
    if status == "diverged" or (status == "stalled" and tol != 0):
        warnings.warn(f"{name} {status}. {message}", ConvergenceWarning, stacklevel=3)
    iterates = np.frombuffer(recorder.iterate_buffer).reshape(len(recorder.rows), -1)
    columns = map(np.array, zip(*recorder.rows, strict=True))
    return Trace(name, method, problem, status, message, criterion.measure_name, iterates, *columns)


def _time_iterates(
    name: str, iterates: Iterates, compile_timer: event.TimingListener
) -> Iterator[tuple[Vector, float]]:
    """Yield a copy of each iterate, with the solver's cumulative running time in seconds."""
    seconds, shape = 0.0, None

    def read_clock() -> float:
        return perf_counter() - (compile_timer.duration if compile_timer.done else 0.0)

    resumed_at = read_clock()
    for x in iterates:
        seconds += read_clock() - resumed_at
        shape = shape or x.shape
        if np.shape(x) != shape:
            raise ValueError(f"{name} must yield arrays of shape {shape}, got {x!r:.60}")
        yield np.array(x, dtype=np.float64), seconds
        resumed_at = read_clock()


class _TraceRecorder:
    """Records the iterates of one run, and applies the stopping rules."""

    def __init__(
        self,
        problem: Objective,
        criterion: ConvergenceCriterion,
        tol: float | StoppingTest,
        can_resume: bool,
    ) -> None:
        self.problem, self.criterion, self.tol = problem, criterion, tol
        self.can_resume = can_resume
        self.rows: list[TraceRow] = []
        self.iterate_buffer = bytearray()  # grows in place; a list of arrays would need a copy

    def record_iterates(
        self,
        timed_iterates: Iterator[tuple[Vector, float]],
        counting_problem: CountingProblem,
        max_iter: int,
    ) -> tuple[Status, str]:
        """Record iterates until a stopping rule applies, and return the status and message."""
        rows, measure_name = self.rows, self.criterion.measure_name
        status: Status = "max_iter"
        message = f"The solver stopped yielding before {measure_name} was small."
        stalled_count = 0
        last_x_bytes = b""
        for x, seconds in timed_iterates:
            # The cache is only read: filling it would give the solver uncounted evaluations.
            cached = counting_problem.get_cached_evaluation(x)
            measurement = self.criterion.measure_iterate(x, cached)
            if not math.isfinite(measurement.loss + measurement.error + x.dot(x)):
                return "diverged", self._explain_non_finite(x)
            x_bytes = x.tobytes()
            stalled_count = stalled_count + 1 if x_bytes == last_x_bytes else 0
            last_x_bytes = x_bytes
            self.iterate_buffer += x_bytes
            cost = (counting_problem.passes, seconds) if rows else (0.0, 0.0)
            rows.append(TraceRow(measurement.loss, measurement.error, *cost))
            if self._has_converged(x, measurement):
                if reason := self._get_no_optimum_reason(x, measurement):
                    return "diverged", reason
                if callable(self.tol) or not self._probe_descent(x, measurement):
                    return "converged", f"{measure_name} is within the tolerance."
            if measurement.loss - rows[0].loss > DIVERGENCE_FACTOR * (abs(rows[0].loss) or 1.0):
                return "diverged", self._explain_loss_increase()
            if stalled_count == MAX_STALLED_ITERATIONS:
                may_stop = self._is_error_small() or not self.can_resume
                if may_stop and not self._probe_descent(x, measurement):
                    break
            if len(rows) > max_iter:
                message = f"{measure_name} is not yet small. Raise max_iter to go further."
                break
        if stalled_count >= MAX_STALLED_ITERATIONS:
            status, message = "stalled", self._explain_stall()
            row_count = len(rows) - stalled_count + MAX_STALLED_ITERATIONS
            del rows[row_count:], self.iterate_buffer[row_count * len(last_x_bytes) :]
        if (point := self.criterion.lower_point) and point.loss < rows[-1].loss:
            message = self._explain_lower_point(point, status)
        return self._finalize_status(np.frombuffer(last_x_bytes), status, message)

    def _has_converged(self, x: Vector, measurement: Measurement) -> bool:
        if callable(self.tol):
            return self.tol(x, measurement.loss, measurement.gradient)
        return self.tol > 0 and self.criterion.has_converged(self.tol, x, measurement)

    def _probe_descent(self, x: Vector, measurement: Measurement) -> Point | None:
        tol = DEFAULT_TOL if callable(self.tol) else self.tol or DEFAULT_TOL
        return self.criterion.find_lower_point(tol, x, measurement)

    def _get_no_optimum_reason(self, x: Vector, measurement: Measurement) -> str | None:
        if self.criterion.lower_point:  # the exact test, which can be slow, has already run
            return None
        return self.problem.get_no_optimum_reason(x, measurement.gradient)

    def _is_error_small(self) -> bool:
        return self.rows[-1].error <= 1e-6 * self.rows[0].error

    def _finalize_status(self, x: Vector, status: Status, message: str) -> tuple[Status, str]:
        """Return `status` and `message`, revised if the last iterate `x` shows divergence."""
        if reason := self.problem.get_no_optimum_reason(x):
            return "diverged", reason
        loss_scale, increase = abs(self.rows[0].loss), self.rows[-1].loss - self.rows[0].loss
        if increase > (loss_scale or 1e-12) and self.problem.can_diverge:
            return "diverged", self._explain_loss_increase()
        if increase > 1e-9 * loss_scale and status == "max_iter" and self.problem.can_diverge:
            return status, self._explain_loss_increase()
        return status, message

    def _explain_loss_increase(self) -> str:
        initial_loss, final_loss = self.rows[0].loss, self.rows[-1].loss
        return f"The loss rose from {initial_loss:.3g} to {final_loss:.3g}. {STEP_SIZE_ADVICE}"

    def _explain_non_finite(self, x: Vector) -> str:
        if not self.rows:
            raise ValueError("the loss or its gradient is not finite at x0")
        if np.abs(x).max() < 1e100 and self.problem.loss(x) == math.inf:
            return (
                f"Step {len(self.rows)} went where the loss is infinite. Try a smaller step or, "
                "if x must stay in a set, check the projection."
            )
        return f"Step {len(self.rows)} gave NaN or infinity. {STEP_SIZE_ADVICE}"

    def _explain_lower_point(self, point: Point, status: Status) -> str:
        advice = "Try another solver or x0" if status == "stalled" else "Raise max_iter"
        return (
            "Progress has become slow, but x is not a minimiser: the loss can "
            f"fall by at least {self.rows[-1].loss - point.loss:.3g}. The problem is "
            f"ill-conditioned, or x is on a plateau or a saddle. {advice}, or rescale the data."
        )

    def _explain_stall(self) -> str:
        if self._is_error_small():
            return "x has stopped moving, at the limit of rounding. Raise tol, or rescale the data."
        return (
            f"x has stopped moving while {self.criterion.measure_name} is still large. Check the "
            "gradient, the step and the line search, or standardise the features. If the solver "
            "applies a penalty or a constraint, the problem must include it: "
            "use Composite(problem, term). If its other variables still change, raise max_iter."
        )
