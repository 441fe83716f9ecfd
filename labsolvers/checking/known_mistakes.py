"""Identify a known mistake, or a pair of them, by the fingerprint of an answer's results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._types import Vector
from .mismatch import OutputComparison
from .runs import Quantity, Run
from .suite import Fingerprint, Suite

FINGERPRINT_TOLERANCE = 1e-8  # maximum distance between digests of the same results
# Stricter, since pairs are so numerous that one could match by chance.
PAIR_FINGERPRINT_TOLERANCE = 2.5e-10
FAILED_RUN_VALUE = 1000.0  # replaces the results of a failed run


@dataclass(frozen=True)
class MistakeMatch:
    mistakes: list[str]
    matches_all_cases: bool  # False if only the ordinary cases match


def hash_rows(rows: list[Vector]) -> float:
    """Return a float digest of `rows`. arcsinh keeps large values' rounding errors small."""
    values = np.arcsinh(np.concatenate([np.zeros(0), *map(np.ravel, rows)]))
    return round(float(values @ np.cos(np.arange(len(values)))), 10)


def collect_rows(run: Run) -> list[Vector]:
    """Return the values of `run` that a fingerprint covers."""
    if run.failure:
        return [np.array(FAILED_RUN_VALUE)]
    return [row for quantity in Quantity for row in run.series.get(quantity, [])]


def compute_fingerprint(
    suite: Suite, runs: list[Run], mistakes: list[str], unstable_cases: Sequence[int] = ()
) -> Fingerprint:
    """Return the fingerprint of `runs`, labelled `mistakes`, without the `unstable_cases`."""
    all_rows, ordinary_rows = [], []
    for index, (case, run) in enumerate(zip(suite.cases, runs, strict=True)):
        rows = [] if index in unstable_cases else collect_rows(run)
        all_rows += rows
        if not case.constructed:
            ordinary_rows += rows
    return Fingerprint(
        mistakes, hash_rows(all_rows), hash_rows(ordinary_rows), list(unstable_cases)
    )


def match_known_mistake(
    suite: Suite, runs: list[Run], comparison: OutputComparison
) -> MistakeMatch | None:
    """Return the known mistakes that match `runs` on all cases, or else on the ordinary cases.

    The second comparison finds a wrong formula in an answer whose safeguards also differ.
    """
    # A failed run is no evidence: different mistakes can crash on the same cases.
    wrong_results = [mismatch for mismatch in comparison.mismatches if not mismatch.run.failure]
    if wrong_results:
        matches = find_matching_fingerprints(suite, runs, suite.fingerprints, "everywhere")
        if mistakes := _select_simplest(matches):
            return MistakeMatch(mistakes, matches_all_cases=True)
    if any(not mismatch.case.constructed for mismatch in wrong_results):
        matches = find_matching_fingerprints(suite, runs, suite.fingerprints, "ordinary")
        if mistakes := _select_simplest(matches):
            return MistakeMatch(mistakes, matches_all_cases=False)
    return None


def find_matching_fingerprints(
    suite: Suite,
    runs: list[Run],
    candidates: list[Fingerprint],
    scope: Literal["everywhere", "ordinary"],
) -> list[Fingerprint]:
    """Return the `candidates` whose digest of the cases in `scope` equals that of `runs`."""
    masks = {tuple(fingerprint.unstable_cases) for fingerprint in candidates}
    actual = {mask: getattr(compute_fingerprint(suite, runs, [], mask), scope) for mask in masks}
    return [
        fingerprint
        for fingerprint in candidates
        if abs(getattr(fingerprint, scope) - actual[tuple(fingerprint.unstable_cases)])
        < get_tolerance(fingerprint.mistakes)
    ]


def get_tolerance(mistakes: list[str]) -> float:
    """Return the distance within which two digests of `mistakes` count as equal."""
    return FINGERPRINT_TOLERANCE if len(mistakes) == 1 else PAIR_FINGERPRINT_TOLERANCE


def _select_simplest(matches: list[Fingerprint]) -> list[str]:
    """Return the shortest list of mistakes among `matches`, or [] if it is not unique."""
    min_count = min((len(match.mistakes) for match in matches), default=0)
    explanations = {tuple(match.mistakes) for match in matches if len(match.mistakes) == min_count}
    return list(explanations.pop()) if len(explanations) == 1 else []
