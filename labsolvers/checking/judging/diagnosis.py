"""Derive from an observation the facts that determine both the message and the credit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._types import Vector
from ..faults import Cause, Fault
from ..known_mistakes import match_known_mistake
from ..mismatch import Mismatch, compare_cases
from ..runs import MeasuredCost, Observation, Quantity
from ..suite import BookReference, Cost, Suite

COST_OVERRUN_FACTOR = 2  # a cost fails if it grows this many times faster than its size


class CostOverrun(NamedTuple):
    cost: Cost
    small: MeasuredCost
    large: MeasuredCost


class Diagnosis:
    """The analysis of one `observation` against `suite`."""

    def __init__(self, suite: Suite, observation: Observation) -> None:
        self.suite, self.observation = suite, observation
        self.comparison = compare_cases(suite, observation.runs)
        self.mismatches = self.comparison.mismatches
        self.match = match_known_mistake(suite, observation.runs, self.comparison)
        self.repaired_comparison = (
            compare_cases(suite, observation.repair.runs) if observation.repair else None
        )
        if self.match and len(self.match.mistakes) > 1 and self.is_fixed_by_one_change:
            self.match = None  # one mutation is a simpler explanation than two mistakes
        changed = {name for run in observation.runs for name in run.changed_arguments}
        self.changed_arguments = [name for name in suite.cases[0].arguments if name in changed]

    @property
    def is_repaired(self) -> bool:
        """Whether the repaired function passes every case."""
        return self.repaired_comparison is not None and not self.repaired_comparison.mismatches

    @property
    def is_fixed_by_one_change(self) -> bool:
        repair = self.observation.repair
        return self.is_repaired and repair is not None and len(repair.changes) == 1

    @property
    def forms_hessian(self) -> bool:
        failures = (run.failure for run in self.observation.runs)
        return any(failure and failure.cause is Cause.FORMS_HESSIAN for failure in failures)

    @property
    def overruns(self) -> list[CostOverrun]:
        overruns = []
        for cost, measurements in zip(self.suite.costs, self.observation.costs, strict=False):
            if measurements:
                small, large = measurements
                if 0 < COST_OVERRUN_FACTOR * cost.growth * small.amount < large.amount:
                    overruns.append(CostOverrun(cost, small, large))
        return overruns

    @cached_property
    def fault(self) -> Fault | None:
        """The general fault that explains the first mismatch, or None."""
        if not self.mismatches:
            return None
        mismatch = self.mismatches[0]
        if self.observation.cross_run_fault and not self.suite.hidden:
            return self.observation.cross_run_fault
        if fault := _detect_yield_fault(mismatch):
            return fault
        if mismatch.actual is None:
            return mismatch.run.fault
        return Fault.WRONG_SHAPE if mismatch.comparable_actual is None else None

    @property
    def book_reference(self) -> BookReference | None:
        if self.match:
            return self.suite.mistakes[self.match.mistakes[0]].reading
        is_python_fault = self.fault in (Fault.BLANK, Fault.LEFTOVER_RAISE, Fault.ERROR)
        return None if is_python_fault else self.suite.reading


def _detect_yield_fault(mismatch: Mismatch) -> Fault | None:
    """Return the fault if the iterates never leave x0, start with x0, or are duplicated."""
    iterates, expected = mismatch.run.results, mismatch.expected_series[Quantity.RESULT]
    if len(iterates) < 2 or mismatch.case.skip:
        return None
    if all(map(mismatch.case.is_start, iterates)):
        return Fault.NEVER_MOVES
    if mismatch.case.is_start(iterates[0]) and _is_near(iterates[1], expected[0]):
        return Fault.YIELDS_X0
    duplicated = [x for x in expected for _ in range(2)]
    is_duplicated = len(iterates) > 2 and all(map(_is_near, iterates, duplicated))
    return Fault.YIELDS_TWICE if is_duplicated else None


def _is_near(actual: Vector, expected: Vector) -> bool:
    return actual.shape == expected.shape and np.allclose(actual, expected)
