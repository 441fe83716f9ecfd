"""Run an answer on a suite's cases and, if they are public, collect diagnostics."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ..faults import Cause, Fault
from ..known_mistakes import match_known_mistake
from ..mismatch import OutputComparison, compare_cases
from ..policy import Credit
from ..runs import Failure, MeasuredCost, Observation, Repair, Run
from ..serialization import deserialize, serialize
from ..suite import Cost, StoredCase, Suite
from . import behavior_checks
from .case_execution import capture_output, is_fatal, run_case, run_cases
from .cost_counting import CostCounter
from .limits import CallTimeout, call_with_timeout
from .races import has_race
from .repair_search import RepairedFunction, RepairSearch
from .student_code import StudentCode, UncompiledCopy

CALL_TIMEOUT_SECONDS = 2.0  # a correct answer needs a few milliseconds
# The search is limited by lines executed. This is a fallback for code with slow lines.
SEARCH_TIMEOUT_SECONDS = 8.0

# The repair of the last answer run on public cases, to be verified on the hidden cases.
_last_repaired: list[RepairedFunction] = []


def observe_answer(
    fn: Callable[..., Any],
    inputs: dict[str, Any],
    timeout_seconds: float = CALL_TIMEOUT_SECONDS,
    explain: bool = True,
) -> Any:
    """Return the serialised `Observation` of `fn` on `inputs`, which is a `Suite.inputs`.

    `timeout_seconds` applies to each call. With `explain=False`, no diagnostics are collected.
    Exceptions and printed output of `fn` are captured.
    """
    suite, code = deserialize(Suite, inputs), StudentCode(fn)
    observation = Observation(run_answer(code, suite.cases, timeout_seconds))
    if not suite.hidden:
        _last_repaired.clear()
        comparison = compare_cases(suite, observation.runs)
        if not comparison.mismatches:
            observation.costs = [_measure_cost(code, cost, timeout_seconds) for cost in suite.costs]
        if explain:
            collect_diagnostics(code, suite, observation, comparison, timeout_seconds)
    if repaired := next((entry for entry in _last_repaired if entry.original is fn), None):
        runs = run_cases(repaired.fn, code, suite.cases, timeout_seconds)
        observation.repair = Repair(repaired.changes, runs)
    return serialize(observation)


def run_answer(code: StudentCode, cases: list[StoredCase], timeout_seconds: float) -> list[Run]:
    """Return one run for each of `cases`, with numba if the answer uses it and it is safe to.

    An uncompiled run comes first: compiled code cannot be interrupted, and may not check bounds.
    """
    runs = run_cases(UncompiledCopy(code).fn, code, cases, timeout_seconds)
    if not code.is_compiled or any(map(_is_unsafe_to_compile, runs)):
        return runs
    if has_race(code, cases, runs, timeout_seconds):
        return [Run({}, Failure(Fault.RACE))] * len(cases)
    for index, uncompiled_run in enumerate(runs):
        run = run_case(code.fn, code, cases[index], timeout_seconds)
        if run.failure:  # the remaining cases would repeat the compilation error
            return runs if uncompiled_run.failure else runs[:index] + [run] * (len(runs) - index)
        runs[index] = run
    return runs


def _is_unsafe_to_compile(run: Run) -> bool:
    if run.failure and run.failure.cause in (Cause.OUT_OF_RANGE, Cause.FIXED_SIZE):
        return True
    return is_fatal(run) or run.fault is Fault.BLANK


def collect_diagnostics(
    code: StudentCode,
    suite: Suite,
    observation: Observation,
    comparison: OutputComparison,
    timeout_seconds: float,
) -> None:
    """Fill the optional fields of `observation`. Expensive steps run last, and only if needed."""
    mutated_cases = [
        case
        for case, run in zip(suite.cases, observation.runs, strict=True)
        if run.changed_arguments
    ]
    if mutated_cases:
        observation.mutating_line = behavior_checks.find_mutating_line(
            code, mutated_cases[0], timeout_seconds
        )
    if not comparison.mismatches:
        return

    mismatch = comparison.mismatches[0]
    if mismatch.run.fault is Fault.BLANK:
        if behavior_checks.has_code_after_raise(code, mismatch.case, timeout_seconds):
            observation.cross_run_fault = Fault.LEFTOVER_RAISE
        return
    observation.global_names = behavior_checks.find_global_names(code)
    if is_fatal(mismatch.run) or mismatch.run.fault is Fault.ERROR:
        return

    cases = [probe.call for probe in suite.probes]
    observation.probe_runs = run_cases(UncompiledCopy(code).fn, code, cases, timeout_seconds / 10)
    if any(map(is_fatal, observation.runs)):
        return
    match = match_known_mistake(suite, observation.runs, comparison)
    if match and match.matches_all_cases:
        # One mutation may also explain results that match another method or a pair of mistakes.
        mistake, *other_mistakes = (suite.mistakes[name] for name in match.mistakes)
        if not other_mistakes and mistake.credit is not Credit.NONE:
            return
    else:
        _detect_cross_run_faults(code, suite, observation, timeout_seconds)
    if not observation.cross_run_fault:
        with suppress(CallTimeout), capture_output():
            search = RepairSearch(code, suite)
            if repaired := call_with_timeout(SEARCH_TIMEOUT_SECONDS, search.find_repair):
                _last_repaired.append(repaired)


def _detect_cross_run_faults(
    code: StudentCode, suite: Suite, observation: Observation, timeout_seconds: float
) -> None:
    """Rerun `code`, and set `cross_run_fault` and `ignored_arguments` of `observation`."""
    is_random = behavior_checks.uses_randomness(code)
    if not behavior_checks.is_deterministic(code, suite.cases[0], timeout_seconds):
        observation.cross_run_fault = Fault.OWN_INDICES if is_random else Fault.KEEPS_STATE
        return
    uncompiled_runs = run_cases(UncompiledCopy(code).fn, code, suite.cases, timeout_seconds)
    if not compare_cases(suite, uncompiled_runs).mismatches:
        fault = Fault.COMPILED_DIFFERS if code.is_compiled else Fault.KEEPS_STATE
        observation.cross_run_fault = fault
        return
    case_runs = zip(suite.cases, uncompiled_runs, strict=True)
    if completed_cases := [case for case, run in case_runs if not run.failure]:
        ignored = behavior_checks.find_ignored_arguments(code, completed_cases, timeout_seconds)
        observation.ignored_arguments = ignored
        if is_random and {"epochs", "samples"} & set(ignored) & set(suite.used):
            observation.cross_run_fault = Fault.OWN_INDICES


def _measure_cost(code: StudentCode, cost: Cost, timeout_seconds: float) -> list[MeasuredCost]:
    """Return the cost of `code` at each size, or [] if its instrumented copy raises."""
    counter, measurements = CostCounter(code), []
    for case in cost.calls:
        measure_case = partial(counter.measure_cost, case, cost.measure)
        try:
            with capture_output():
                measurements.append(call_with_timeout(timeout_seconds, measure_case))
        except CallTimeout:  # the count so far is a lower bound
            measurements.append(counter.summarize_counts(counter.operation_counts))
        except (Exception, SystemExit):
            return []
    return measurements
