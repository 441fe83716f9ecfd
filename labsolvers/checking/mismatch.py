"""Compare an answer's runs with the expected output, and find the first mismatch of each."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from .._types import Vector
from .runs import Quantity, Run, Series
from .suite import ExpectedOutput, StoredCase, Suite

ABSOLUTE_TOLERANCE = 1e-12  # added to the relative tolerance, for expected values of 0


@dataclass(frozen=True)
class Mismatch:
    """The first value of a run that is missing or outside the tolerance."""

    case: StoredCase
    expected_series: Series
    run: Run
    step: int
    quantity: Quantity

    @property
    def expected(self) -> Vector:
        return self.expected_series[self.quantity][self.step]

    @property
    def actual(self) -> Vector | None:
        rows = self.run.series.get(self.quantity, [])
        return rows[self.step] if self.step < len(rows) else None

    @property
    def comparable_actual(self) -> Vector | None:
        """The actual value if it has the expected shape, otherwise None."""
        actual = self.actual
        return actual if actual is not None and actual.shape == self.expected.shape else None

    @property
    def depth(self) -> tuple[int, int]:
        """A sort key for mismatches of one case: greater if more values precede the mismatch."""
        earlier = takewhile(lambda quantity: quantity is not self.quantity, Quantity)
        matched_count = sum(len(self.run.series.get(q, [])) > self.step for q in earlier)
        return self.step, 0 if self.actual is None else 1 + matched_count


def find_mismatch(case: StoredCase, series: Series, run: Run, tolerance: float) -> Mismatch | None:
    """Return the first mismatch of `run` with the expected `series`, or None.

    `tolerance` is relative to the largest expected entry of each quantity.
    """
    quantities = [quantity for quantity in Quantity if quantity in series]
    max_errors = {
        q: tolerance * np.abs(series[q]).max(initial=0) + ABSOLUTE_TOLERANCE for q in quantities
    }
    for step in range(len(series[Quantity.RESULT])):
        for quantity in quantities:
            expected, actual = series[quantity], run.series.get(quantity, [])
            if step < min(len(expected), len(actual)):
                if not is_close(actual[step], expected[step], max_errors[quantity]):
                    return Mismatch(case, series, run, step, quantity)
            elif quantity is Quantity.RESULT:
                return Mismatch(case, series, run, step, quantity)
    return None


def is_close(actual: Vector, expected: Vector, max_error: float) -> bool:
    return actual.shape == expected.shape and bool(
        np.abs(actual - expected).max(initial=0) <= max_error
    )


@dataclass(frozen=True)
class OutputComparison:
    """The comparison of an answer's runs with one accepted output."""

    expected_output: ExpectedOutput
    case_mismatches: list[Mismatch | None]  # one for each case; None if it passes

    @property
    def mismatches(self) -> list[Mismatch]:
        return [mismatch for mismatch in self.case_mismatches if mismatch]

    @property
    def progress(self) -> tuple[int, ...]:
        """A sort key for comparisons: greater if the first mismatch comes later."""
        for index, mismatch in enumerate(self.case_mismatches):
            if mismatch:
                return index, *mismatch.depth
        return (len(self.case_mismatches),)

    @property
    def passes_ordinary_cases(self) -> bool:
        return all(mismatch.case.constructed for mismatch in self.mismatches)


def compare_cases(suite: Suite, runs: list[Run]) -> OutputComparison:
    """Compare `runs` of the suite's cases with the accepted output that they match longest."""
    expected = [output.cases for output in suite.answers]
    return _find_best_comparison(suite, suite.cases, runs, expected)


def compare_probes(suite: Suite, runs: list[Run]) -> OutputComparison:
    """Compare `runs` of the suite's probes with the accepted output that they match longest."""
    expected = [output.probe_results for output in suite.answers]
    return _find_best_comparison(suite, [probe.call for probe in suite.probes], runs, expected)


def _find_best_comparison(
    suite: Suite, cases: list[StoredCase], runs: list[Run], expected: list[list[Series]]
) -> OutputComparison:
    comparisons = []
    for output, case_series in zip(suite.answers, expected, strict=True):
        mismatches = [
            find_mismatch(case, series, run, suite.tolerance)
            for case, series, run in zip(cases, case_series, runs, strict=True)
        ]
        comparisons.append(OutputComparison(output, mismatches))
        if not any(mismatches):
            break
    return max(comparisons, key=lambda comparison: comparison.progress)
