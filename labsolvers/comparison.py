"""Benchmark solvers against SciPy and scikit-learn under equal conditions."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.base import BaseEstimator
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from . import plots
from ._types import Vector
from .linalg import norm
from .monitor import Trace
from .monitor.counting import CountingProblem
from .monitor.running import get_solver_name, resolve_x0, run
from .problems import Hinge, LeastSquares, Logistic
from .problems.capabilities import has_gradient, has_hvp
from .problems.composite import LassoProblem, is_lasso_problem
from .problems.linear import LinearLoss
from .problems.objective import Objective, ProblemLike, copy_without_cache, wrap_problem
from .problems.optimum import Optimum, get_optimum

BaselineIterate: TypeAlias = tuple[Vector, float, float]  # x, passes, seconds
# Both take (problem, x0, max_iter, tol). Each baseline accepts only its own type of problem.
Baseline: TypeAlias = Callable[..., Iterable[BaselineIterate]]
Runner: TypeAlias = Callable[[ProblemLike, Vector, int, float], Trace]

MIN_RELIABLE_SECONDS = 0.05  # a shorter run is repeated, since timing noise would decide its rank


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`."""

    traces: dict[str, Trace]  #: the trace of each method, by label

    @property
    def _optimum(self) -> Optimum | None:
        return get_optimum(next(iter(self.traces.values())).problem)

    @property
    def table(self) -> pd.DataFrame:
        """One row per method. Converged methods come first, fastest at the top.

        If the problem has no `optimum`, gaps are measured from the lowest loss of any method.
        """
        rows = {name: trace.outcome() for name, trace in self.traces.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
        optimal_loss = self._optimum.loss if self._optimum else table.loss.min()
        table["gap"] = (table.loss - optimal_loss).clip(lower=0)
        order = np.lexsort([table.seconds, table.gap.where(table.status != "converged", -1)])
        return table.iloc[order][["loss", "gap", "passes", "seconds", "status"]]

    def plot(self, ax: Axes | None = None, title: str | None = None) -> Axes:
        """Plot f − f* against seconds on log scales, or ‖∇f‖ if there is no `optimum`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.
        title : str, optional
            The title of the plot.

        Returns
        -------
        matplotlib.axes.Axes
        """
        y = "gap" if self._optimum else "grad"
        axes = plots.convergence(self.traces, "seconds", y, ax, title)
        axes.set_xscale("log", nonpositive="mask")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        for line in axes.lines:  # a direct solve is a single point, which needs a marker
            if len(line.get_xdata()) == 2:
                line.set(marker=line.get_marker().replace("None", "o"), markevery=None)
        return axes

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table.to_html()


def compare(
    problem: ProblemLike,
    solvers: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]],
    x0: ArrayLike | None = None,
    max_iter: int = 200,
    tol: float = 1e-8,
) -> Comparison:
    """Benchmark `solvers` against the SciPy and scikit-learn baselines that support `problem`.

    All methods start from `x0` on one thread, after a warm-up, and use the same convergence test.
    A run under 50 ms is timed as the best of three. SciPy uses the problem's own gradient.
    scikit-learn does not report passes.

    Parameters
    ----------
    problem : Problem
        The objective to minimise.
    solvers : iterable or mapping
        Solvers, or `{label: solver}`. Fix a solver's settings with `functools.partial`.
    x0, max_iter, tol
        As in `run`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from labsolvers import comparison, datasets, solvers
    >>> problem = datasets.lab_problem("least_squares", n=100, d=3)
    >>> result = comparison.compare(problem, [solvers.newton])
    >>> result.table.loc[["newton", "scikit-learn Ridge"], "status"].tolist()
    ['converged', 'converged']
    """
    x0 = resolve_x0(problem, x0)
    if not isinstance(solvers, Mapping):
        solver_list = list(solvers)
        names = [get_solver_name(solver) for solver in solver_list]
        if len(set(names)) < len(names):
            raise ValueError(f"two solvers have the same name in {names}: pass {{label: solver}}")
        solvers = dict(zip(names, solver_list, strict=True))
    traces = {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.simplefilter("ignore", RuntimeWarning)  # deprecation warnings stay visible
        runners = {name: _make_runner(solver, problem, x0) for name, solver in solvers.items()}
        for name, baseline in _get_baselines(problem).items():
            runners[name] = partial(_replay_baseline, name, baseline)
        for name, runner in runners.items():
            runner(_copy_problem(problem), x0, 1, tol)  # warm-up
            repeats = [runner(_copy_problem(problem), x0, max_iter, tol)]
            if repeats[0].seconds[-1] < MIN_RELIABLE_SECONDS:
                repeats += [runner(_copy_problem(problem), x0, max_iter, tol) for _ in range(2)]
            fastest = min(repeats, key=lambda trace: trace.seconds[-1])
            traces[name] = dataclasses.replace(fastest, name=name, problem=problem)
    return Comparison(traces)


def _make_runner(solver: Callable[..., Any], problem: ProblemLike, x0: Vector) -> Runner:
    """Return `solver` if it returns a trace, as `minimize` does, otherwise `run` bound to it."""
    with suppress(AttributeError, TypeError):  # `run` reports these with a clearer message
        if isinstance(solver(problem, x0.copy()), Trace):
            return solver
    return partial(run, solver)


def _copy_problem(problem: ProblemLike) -> ProblemLike:
    """Return a copy with empty caches, so that no method benefits from an earlier one's work."""
    if not isinstance(problem, Objective):
        return problem
    parts = {name: part for name, part in vars(problem).items() if isinstance(part, Objective)}
    return copy_without_cache(problem, **{name: _copy_problem(p) for name, p in parts.items()})


def _get_baselines(problem: ProblemLike) -> dict[str, Baseline]:
    """Return the baselines that support `problem`, by label."""
    baselines: dict[str, Baseline] = {}
    objective = wrap_problem(problem)
    if has_gradient(problem):
        for method in ("BFGS", "L-BFGS-B", "Newton-CG", "SLSQP"):
            baselines[f"SciPy {method}"] = partial(_run_scipy, method)
    if objective.builtin_type is Logistic:
        for method in ("lbfgs", "newton-cholesky"):
            baselines[f"scikit-learn {method}"] = partial(_run_logistic_regression, method)
    elif objective.builtin_type is LeastSquares:
        baselines["scikit-learn Ridge"] = _run_ridge
    elif objective.builtin_type is Hinge and not objective.unpenalised:
        baselines["scikit-learn LinearSVC"] = _run_linear_svc  # it would penalise an intercept
    elif is_lasso_problem(problem):
        baselines["scikit-learn ElasticNet"] = _run_elastic_net
    return baselines


def _replay_baseline(
    name: str, baseline: Baseline, problem: ProblemLike, x0: Vector, max_iter: int, tol: float
) -> Trace:
    """Return the trace of `baseline`, with its own costs and the status that `run` assigns."""
    costs = [(0.0, 0.0)]

    def iterate_baseline(*_: object) -> Iterator[Vector]:
        for x, passes, seconds in baseline(problem, x0, max_iter, tol):
            costs.append((passes, seconds))
            yield x

    trace = run(iterate_baseline, problem, x0, max_iter, tol)
    passes, seconds = np.transpose(costs[: len(trace.losses)])
    if name.startswith("SciPy") and trace.status == "max_iter" and trace.iterations < max_iter:
        trace = dataclasses.replace(trace, status="stalled")
    return dataclasses.replace(trace, method=name, passes=passes, seconds=seconds)


def _convert_tolerance(problem: ProblemLike, x0: Vector, tol: float) -> float:
    """Return a bound on the gradient's largest entry that implies the relative tolerance `tol`."""
    objective = wrap_problem(problem)
    scales = objective.feature_scales
    return tol * norm(objective.grad(x0) / scales) * np.min(scales) / np.sqrt(len(x0))


def _run_scipy(
    method: str, problem: ProblemLike, x0: Vector, max_iter: int, tol: float
) -> list[BaselineIterate]:
    proxy, iterates = CountingProblem(problem), []
    gtol = _convert_tolerance(problem, x0, tol) / 100  # the replay discards any extra steps
    tolerances = {
        "BFGS": {"gtol": gtol},
        "L-BFGS-B": {"gtol": gtol, "ftol": 0.0},
        "Newton-CG": {"xtol": 1e-14},
        "SLSQP": {"ftol": 1e-18},
    }
    start = perf_counter()
    optimize.minimize(
        proxy.loss_and_grad,
        x0,
        jac=True,
        hessp=proxy.hvp if method == "Newton-CG" and has_hvp(proxy) else None,
        method=method,
        callback=lambda x: iterates.append((x.copy(), proxy.passes, perf_counter() - start)),
        options={"maxiter": max_iter} | tolerances[method],
    )
    return iterates


def _run_logistic_regression(
    method: str, problem: Logistic, x0: Vector, max_iter: int, tol: float
) -> Iterator[BaselineIterate]:
    alpha = problem.n * problem.lam
    if "alpha" in LogisticRegression().get_params():
        options = {"alpha": alpha}
    else:  # scikit-learn before 1.10, as on Colab
        options = {"C": 1 / alpha if alpha else np.inf}
    gtol, offset = _convert_tolerance(problem, x0, tol), problem.unpenalised
    for limit in _list_iteration_limits(max_iter):
        model = LogisticRegression(
            solver=method, tol=gtol, max_iter=limit, warm_start=True, **options
        )
        model.intercept_, model.coef_ = x0[:offset].copy(), x0[None, offset:].copy()
        yield _fit_estimator(model, problem)
        if model.n_iter_[0] < limit:
            return


def _run_ridge(problem: LeastSquares, *_: object) -> list[BaselineIterate]:
    return [_fit_estimator(Ridge(alpha=problem.n * problem.lam), problem)]


def _run_elastic_net(
    problem: LassoProblem, x0: Vector, max_iter: int, tol: float
) -> Iterator[BaselineIterate]:
    smooth, weight = problem.smooth, problem.term.weight
    alpha = weight + smooth.lam
    for limit in _list_iteration_limits(max_iter):
        model = ElasticNet(alpha, l1_ratio=weight / (alpha or 1), tol=0, max_iter=limit)
        model.warm_start, model.coef_ = True, x0[smooth.unpenalised :].copy()
        yield _fit_estimator(model, smooth)


def _run_linear_svc(
    problem: Hinge, x0: Vector, max_iter: int, tol: float
) -> Iterator[BaselineIterate]:
    C = 1 / (problem.n * problem.lam)
    for limit in _list_iteration_limits(max_iter):
        model = LinearSVC(C=C, loss="hinge", tol=1e-15, max_iter=limit, random_state=0)
        yield _fit_estimator(model, problem)


def _list_iteration_limits(max_iter: int) -> list[int]:
    """Return 1, 2, 4, …, `max_iter`. scikit-learn exposes no iterates, so it is refitted."""
    return [*(2**k for k in range((int(max_iter) - 1).bit_length())), max_iter]


def _fit_estimator(model: BaseEstimator, problem: LinearLoss) -> BaselineIterate:
    model.fit_intercept = bool(problem.intercept)
    start = perf_counter()
    model.fit(problem.A, problem.b)
    seconds = perf_counter() - start
    intercept = np.ravel(model.intercept_)[: problem.unpenalised]
    return np.append(intercept, model.coef_), np.nan, seconds
