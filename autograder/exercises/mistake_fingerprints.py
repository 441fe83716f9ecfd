"""Computes the fingerprints by which the check recognises an exercise's known mistakes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from autograder.course import CourseError
from autograder.exercises.exercise import Exercise
from labsolvers.checking.known_mistakes import (
    collect_rows,
    compute_fingerprint,
    find_matching_fingerprints,
    get_tolerance,
    hash_rows,
)
from labsolvers.checking.mismatch import compare_cases
from labsolvers.checking.runs import Run
from labsolvers.checking.suite import KnownMistake, StoredCase, Suite

MIN_PERTURBATIONS = 2  # reruns that must reproduce a fingerprint before it is stored
MAX_PERTURBATIONS = 10  # once one case is unstable, others may be, with a lower probability
EXACT_BITS = 44  # a float with so few mantissa bits was chosen to make a tie or a zero exact
RELATIVE_NOISE = 2**-51  # as between two BLAS builds, or two ways to write one formula


def add_known_mistakes(
    exercise: Exercise, suite: Suite, with_pairs: bool, min_perturbations: int = MIN_PERTURBATIONS
) -> list[tuple[str, list[Run]]]:
    """Add hints and fingerprints to `suite`, and return the name and runs of each mistake edit.

    `with_pairs` also covers two mistakes in one answer. A fingerprint excludes each case whose
    result changes in `min_perturbations` reruns with rounding noise.
    """
    rng = np.random.default_rng(0)
    noisy_cases = [
        [_perturb_case(case, rng) for case in suite.cases] for _ in range(MAX_PERTURBATIONS)
    ]

    def store_fingerprint(names: list[str], source: str, runs: list[Run]) -> None:
        unstable: set[int] = set()
        for rerun_count, cases in enumerate(noisy_cases):
            if rerun_count >= min_perturbations and not unstable:
                break
            for index, noisy_run in enumerate(exercise.run_source(source, cases)):
                if _compute_distance(noisy_run, runs[index]) >= get_tolerance(names) / 2:
                    unstable.add(index)
        mismatches = compare_cases(suite, runs).case_mismatches
        if any(mismatch for index, mismatch in enumerate(mismatches) if index not in unstable):
            suite.fingerprints.append(compute_fingerprint(suite, runs, names, sorted(unstable)))

    mistake_runs = []
    for name, mistake in exercise.mistakes.items():
        suite.mistakes[name] = KnownMistake(mistake.hint, mistake.credit, mistake.book_reference)
        for source in map(exercise.apply_edit, mistake.edits):
            runs = exercise.run_source(source, suite.cases)
            mistake_runs.append((name, runs))
            store_fingerprint([name], source, runs)

    single_fingerprints = list(suite.fingerprints)
    for names, source in _iter_combinations(exercise, with_pairs):
        runs = exercise.run_source(source, suite.cases)
        has_wrong_result = any(
            not mismatch.run.failure for mismatch in compare_cases(suite, runs).mismatches
        )
        matches = find_matching_fingerprints(suite, runs, single_fingerprints, "everywhere")
        if has_wrong_result and not matches:
            store_fingerprint(names, source, runs)
    return mistake_runs


def _compute_distance(run: Run, other: Run) -> float:
    return abs(hash_rows(collect_rows(run)) - hash_rows(collect_rows(other)))


def _iter_combinations(exercise: Exercise, with_pairs: bool) -> Iterator[tuple[list[str], str]]:
    """Yield the names and source of each mistake in a variant, and of each pair of mistakes."""
    edits = [(name, edit) for name, mistake in exercise.mistakes.items() for edit in mistake.edits]
    variants = [variant.source for variant in exercise.variants.values() if variant.note]
    candidates = [([name], source, edit) for source in variants for name, edit in edits]
    if with_pairs:
        candidates += [
            ([first_name, second_name], exercise.apply_edit(first_edit), second_edit)
            for (first_name, first_edit), (second_name, second_edit) in combinations(edits, 2)
            if first_name != second_name
        ]
    for names, source, edit in candidates:
        with suppress(CourseError, SyntaxError):  # two edits may replace the same text
            compile(edited := exercise.apply_edit(edit, source), "", "exec")
            yield names, edited


def _perturb_case(case: StoredCase, rng: np.random.Generator) -> StoredCase:
    """Return `case` with rounding noise in its floats. Exact ones, such as 0.5, are kept."""

    def perturb_value(data: Any) -> Any:
        match data:
            case dict():
                return {key: perturb_value(value) for key, value in data.items()}
            case list():
                return [perturb_value(value) for value in data]
            case float() if math.frexp(data)[0] * 2**EXACT_BITS % 1 > 0:
                return data * (1 + rng.uniform(-RELATIVE_NOISE, RELATIVE_NOISE))
        return data

    return replace(case, arguments=perturb_value(case.arguments))
