"""Locate a mistake by automated program repair: mutate the student's code until it passes.

The search is limited by the number of lines executed, so its result is machine-independent.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..faults import MutationKind
from ..mismatch import find_mismatch
from ..runs import CodeChange, Run, Series
from ..suite import StoredCase, Suite
from .case_execution import CaseExecution
from .limits import LineCounter, LineLimitExceeded
from .mutations import Mutation, generate_mutations
from .student_code import StudentCode, UncompiledCopy, discard_print, get_source_line

MAX_SEARCH_LINES = 300_000
SETUP_COST_LINES = 120  # charged for compiling a mutation and decoding its arguments
MAX_CALL_LINES = 20_000
# The number of partial repairs after which a second mutation is searched for.
MAX_PARTIAL_REPAIRS = 2


class SearchProgress(NamedTuple):
    """The position of the first mismatch. A greater value is closer to a correct answer."""

    case_index: int
    step: int = -1
    quantity: int = -1


@dataclass(frozen=True)
class RepairedFunction:
    """`fn` is a copy of `original` with `changes` applied."""

    original: Callable[..., Any]
    changes: list[CodeChange]
    fn: Callable[..., Any]


@dataclass(frozen=True)
class RepairCandidate:
    function: FunctionType
    mutation: Mutation

    @property
    def change(self) -> CodeChange:
        node = self.mutation.node
        line = get_source_line(self.function.__code__.co_filename, node.lineno)
        return CodeChange(self.mutation.kind, line, ast.unparse(node).partition("\n")[0])


class RepairSearch:
    """A search for at most two mutations of `code` that make it pass the public `suite`."""

    def __init__(self, code: StudentCode, suite: Suite) -> None:
        self.code, self.tolerance = code, suite.tolerance
        self.definitions = code.parse_definitions()
        # A mutation that removes a copy must not write to the notebook's arrays.
        arrays = {
            name: value for name, value in code.globals.items() if isinstance(value, np.ndarray)
        }
        read_only = {name: np.broadcast_to(array, array.shape) for name, array in arrays.items()}
        self.copy = UncompiledCopy(code, **read_only | {"print": discard_print})
        self.executed_lines = 0
        # Probes come first, as they are cheapest, and constructed cases last.
        order = sorted(range(len(suite.cases)), key=lambda k: suite.cases[k].constructed)
        self.cases = [probe.call for probe in suite.probes] + [suite.cases[k] for k in order]
        self.expected_series = [
            output.probe_results + [output.cases[k] for k in order] for output in suite.answers
        ]
        self.all_passed = SearchProgress(len(self.cases))
        self.ordinary_passed = SearchProgress(sum(not case.constructed for case in self.cases))

    def find_repair(self) -> RepairedFunction | None:
        """Return a repair of one mutation, or else of two, or else None.

        Failing a full repair, one mutation that passes all the ordinary cases is accepted.
        """
        start = self._measure_progress()
        if start == self.all_passed:
            return None
        partial_repairs: dict[SearchProgress, RepairCandidate] = {}
        for progress, candidate in self._iter_improvements(start):
            if progress == self.all_passed:
                return self._build_repaired_function(candidate)
            partial_repairs.setdefault(progress, candidate)
        best_progress = sorted(partial_repairs, reverse=True)[:MAX_PARTIAL_REPAIRS]
        for progress in best_progress:
            with self._apply_candidate(partial_repairs[progress]):
                second = self._find_final_mutation(progress)
            if second:
                return self._build_repaired_function(partial_repairs[progress], second)
        if best_progress and start < self.ordinary_passed <= best_progress[0]:
            return self._build_repaired_function(partial_repairs[best_progress[0]])
        return None

    def _find_final_mutation(self, start: SearchProgress) -> RepairCandidate | None:
        for progress, candidate in self._iter_improvements(start):
            if progress == self.all_passed:
                return candidate
        return None

    def _build_repaired_function(self, *candidates: RepairCandidate) -> RepairedFunction:
        changes, copy = [candidate.change for candidate in candidates], UncompiledCopy(self.code)
        with ExitStack() as stack:
            for candidate in candidates:
                stack.enter_context(candidate.mutation.apply_temporarily())
                copy.redefine_function(candidate.function, self.definitions[candidate.function])
        return RepairedFunction(self.code.fn, changes, copy.fn)

    @contextmanager
    def _apply_candidate(self, candidate: RepairCandidate) -> Iterator[None]:
        function = self.copy.functions[candidate.function]
        original_code = function.__code__
        with candidate.mutation.apply_temporarily():
            self.copy.redefine_function(candidate.function, self.definitions[candidate.function])
            yield
        function.__code__ = original_code

    def _iter_improvements(
        self, start: SearchProgress
    ) -> Iterator[tuple[SearchProgress, RepairCandidate]]:
        """Yield each candidate whose progress exceeds `start`, the likeliest first."""
        # Most mutants fail where the answer did, so a shortened copy of that case filters them.
        failed_case = self.cases[start.case_index]
        short_case = replace(failed_case, steps=min(failed_case.steps, start.step + 2))
        baseline = LineCounter(self.copy.scope, MAX_CALL_LINES)
        self._run_case(short_case, baseline)
        for candidate in self._list_candidates(baseline.variables):
            if self.executed_lines > MAX_SEARCH_LINES:
                return
            progress = start
            # Moving a `break` out of its loop is a SyntaxError.
            with suppress(SyntaxError), self._apply_candidate(candidate):
                counter = LineCounter(self.copy.scope, 4 * baseline.line_count + 300)
                run = self._run_case(short_case, counter)
                if self._measure_case_progress(start.case_index, run, self.expected_series) > start:
                    progress = self._measure_progress()
            if progress > start:
                yield progress, candidate

    def _list_candidates(self, variables: dict[str, dict[str, Any]]) -> list[RepairCandidate]:
        candidates = [
            RepairCandidate(function, mutation)
            for function, definition in self.definitions.items()
            for mutation in generate_mutations(definition, variables.get(definition.name, {}))
        ]
        kinds = list(MutationKind)
        return sorted(candidates, key=lambda candidate: kinds.index(candidate.mutation.kind))

    def _measure_progress(self) -> SearchProgress:
        """Return how far the current copy matches any one of the accepted outputs."""
        outputs = self.expected_series
        for case_index, case in enumerate(self.cases):
            run = self._run_case(case, LineCounter(self.copy.scope, MAX_CALL_LINES))
            passed = SearchProgress(case_index + 1)
            matching_outputs = [
                output
                for output in outputs
                if self._measure_case_progress(case_index, run, [output]) == passed
            ]
            if not matching_outputs:
                return self._measure_case_progress(case_index, run, outputs)
            outputs = matching_outputs
        return self.all_passed

    def _measure_case_progress(
        self, case_index: int, run: Run, outputs: list[list[Series]]
    ) -> SearchProgress:
        case = self.cases[case_index]
        mismatches = (
            find_mismatch(case, output[case_index], run, self.tolerance) for output in outputs
        )
        return max(
            SearchProgress(case_index, *mismatch.depth)
            if mismatch
            else SearchProgress(case_index + 1)
            for mismatch in mismatches
        )

    def _run_case(self, case: StoredCase, counter: LineCounter) -> Run:
        execution = CaseExecution(self.copy.fn, case)
        with suppress(Exception, SystemExit, LineLimitExceeded):  # most mutants crash
            counter.run_traced(execution.call_function)
        self.executed_lines += SETUP_COST_LINES + counter.line_count
        return Run(execution.get_series())
