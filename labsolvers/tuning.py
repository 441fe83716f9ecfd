"""Hyperparameter search for any solver.

A setting is named after an argument of the solver, such as "step". A dotted name selects a field of
an argument: "line_search.c", "samples.gradient_size", "epochs.length", "problem.term.weight".
"""

import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from . import validation
from ._types import CurvedSum, Solver
from .monitor import Trace, get_solver_name, quietly, run
from .needs import check_needs
from .problems.objective import ProblemLike
from .sampling import DefaultEpochs, Samples, growing_samples

_RUN_PARAMETERS = ("problem", "x0", "max_iter", "tol", "name")


@dataclasses.dataclass(frozen=True, repr=False)
class Search:
    """The trials of a search, sorted by loss and then by passes.

    In `table`, a trial that diverged has an infinite loss, and all trials that converged to the
    lowest loss show exactly that loss.
    """

    table: pd.DataFrame  #: one row per trial, with its settings and outcome
    settings: list[dict[str, Any]]  #: in the table's order
    traces: list[Trace]  #: in the table's order

    @property
    def best(self) -> dict[str, Any]:
        """The settings of the best trial."""
        if self.traces[0].status == "diverged":
            raise ValueError(f"Every trial diverged. {self.traces[0].message}")
        return self.settings[0]

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table.to_html(max_rows=30)


def random_search(
    solver: Solver,
    problem: ProblemLike,
    space: Mapping[str, Any],
    trials: int = 20,
    seed: int = 0,
    progress: bool = True,
    **fixed: Any,
) -> Search:
    """Run `solver` with distinct random settings.

    Parameters
    ----------
    solver : callable
        The solver to tune.
    problem : Problem
        The objective to minimise.
    space : mapping
        For each setting, a list of values or a `scipy.stats` distribution.
    trials : int
        Maximum number of trials. A small grid may have fewer distinct settings.
    seed : int
        Seed of the random generator.
    progress : bool
        Show a progress bar.
    **fixed
        Passed to `run` in every trial.

    Returns
    -------
    Search

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from labsolvers import datasets, solvers, tuning
    >>> problem = datasets.lab_problem(n=100, d=3)
    >>> space = {"step": loguniform(0.01, 1)}
    >>> search = tuning.random_search(solvers.gd, problem, space, trials=5, progress=False)
    >>> len(search.table), list(search.best)
    (5, ['step'])
    """
    validation.validate_count("trials", trials)
    for name, values in space.items():
        is_list = isinstance(values, list | tuple | range | np.ndarray) and len(values) > 0
        if not (is_list or _is_distribution(values)):
            raise ValueError(f"{name} needs a list of values or a distribution, got {values!r}")
    rng = np.random.default_rng(seed)
    settings_by_key: dict[tuple[Any, ...], dict[str, Any]] = {}
    for _ in range(100 * trials):  # bounded, because a small grid runs out of new settings
        # The key holds indices into the lists, whose values may be unhashable.
        key = tuple(
            values.rvs(random_state=rng) if _is_distribution(values) else rng.integers(len(values))
            for values in space.values()
        )
        settings_by_key[key] = {
            name: sample if _is_distribution(values) else values[sample]
            for (name, values), sample in zip(space.items(), key, strict=True)
        }
        if len(settings_by_key) == trials:
            break
    return _run_trials(solver, problem, list(settings_by_key.values()), progress, fixed)


def sweep(
    solver: Solver,
    problem: ProblemLike,
    name: str,
    values: Iterable[Any],
    progress: bool = True,
    **fixed: Any,
) -> Search:
    """Run `solver` once for each value of one setting.

    Parameters
    ----------
    solver : callable
        The solver to tune.
    problem : Problem
        The objective to minimise.
    name : str
        The name of the setting, which may be dotted.
    values : iterable
        The values to try.
    progress : bool
        Show a progress bar.
    **fixed
        Passed to `run` in every trial.

    Returns
    -------
    Search

    Examples
    --------
    >>> from labsolvers import datasets, solvers, tuning
    >>> problem = datasets.lab_problem(n=100, d=3)
    >>> tuning.sweep(solvers.gd, problem, "step", [0.01, 0.1], progress=False, max_iter=5).best
    {'step': 0.1}
    """
    trials = [{name: value} for value in values]
    if not trials:
        raise ValueError(f"{name} needs at least one value")
    return _run_trials(solver, problem, trials, progress, fixed)


def _is_distribution(values: object) -> bool:
    return hasattr(values, "rvs")


def _run_trials(
    solver: Solver,
    problem: ProblemLike,
    trials: list[dict[str, Any]],
    progress: bool,
    fixed: dict[str, Any],
) -> Search:
    trials = [
        {k: v.item() if isinstance(v, np.generic) else v for k, v in trial.items()}
        for trial in trials
    ]
    # Prepare all trials first, so that an invalid name or value is reported before any run.
    runners = [_prepare_trial(solver, {"problem": problem} | fixed, trial) for trial in trials]
    progress_bar = tqdm(
        runners, get_solver_name(solver), unit="trial", disable=not progress, file=sys.stdout
    )
    with quietly():
        traces = [runner() for runner in progress_bar]
    rows = [trial | trace.outcome() for trial, trace in zip(trials, traces, strict=True)]
    table = pd.DataFrame(rows)
    table.loc[table.status == "diverged", "loss"] = math.inf
    # Runs that converged to one optimum differ only by rounding, so rank them by their cost.
    best_loss = table.loss.min()
    is_tied = (table.status == "converged") & (table.loss - best_loss <= 1e-9 * abs(best_loss))
    table.loc[is_tied, "loss"] = best_loss
    order = table.sort_values(["loss", "passes"]).index
    table = table.loc[order].reset_index(drop=True)
    return Search(table, [trials[k] for k in order], [traces[k] for k in order])


def _prepare_trial(
    solver: Solver, fixed: dict[str, Any], trial: dict[str, Any]
) -> Callable[[], Trace]:
    """Validate the settings in `trial` and `fixed`, and return a function that runs them."""
    name, parameters = get_solver_name(solver), inspect.signature(solver).parameters
    accepts_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    run_arguments = {key: value for key, value in fixed.items() if key in _RUN_PARAMETERS}
    settings = {key: value for key, value in fixed.items() if key not in _RUN_PARAMETERS}
    for path in sorted(trial, key=lambda path: path.count(".")):  # an object before its fields
        parameter, *fields = path.split(".")
        if not (parameter in parameters or parameter == "problem" or accepts_kwargs):
            raise ValueError(
                f"{name} has no setting {parameter!r}. It has {', '.join(list(parameters)[2:])}. "
                "Select a field with a dotted name, such as 'line_search.c' or 'problem.weight'."
            )
        arguments = run_arguments if parameter in ("problem", "x0") else settings
        current = arguments.get(parameter, getattr(parameters.get(parameter), "default", None))
        if fields and (current is None or current is inspect.Parameter.empty):
            current = _make_default_argument(parameter, run_arguments["problem"])
        arguments[parameter] = _replace_field(current, fields, trial[path])
    configured_solver = partial(solver, **settings)  # a setting may share a name with one of run's
    check_needs(name, configured_solver, run_arguments["problem"], {})
    return partial(run, configured_solver, **run_arguments)


def _make_default_argument(parameter: str, problem: CurvedSum) -> Samples | DefaultEpochs:
    """Return the value that the course's solvers use when `parameter` is None."""
    if parameter == "samples":
        return growing_samples(problem)
    if parameter == "epochs":
        return DefaultEpochs(problem.n)
    raise ValueError(f"{parameter} has no default whose fields can be set: also pass {parameter}=")


def _replace_field(owner: Any, fields: list[str], value: object) -> object:
    """Return a copy of the dataclass or function `owner`, with the path `fields` set to `value`."""
    if not fields:
        return value
    field, *nested_fields = fields
    if callable(owner):
        inspect.signature(owner).bind_partial(**{field: value})
        return partial(owner, **{field: value})
    names = [f.name for f in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    if field not in names:
        raise ValueError(
            f"{type(owner).__name__} has no field {field!r}. "
            + (f"It has {', '.join(names)}." if names else "Only a dataclass has fields to set.")
        )
    new_value = _replace_field(getattr(owner, field), nested_fields, value)
    return dataclasses.replace(owner, **{field: new_value})
