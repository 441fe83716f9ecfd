"""Builds the suite of an exercise: its cases, expected outputs and mistake fingerprints."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograder.common.files import write_files
from autograder.common.formatting import format_count
from autograder.course import CourseError
from autograder.exercises.encoding import encode_argument
from autograder.exercises.exercise import Case, Exercise
from autograder.exercises.mistake_fingerprints import MIN_PERTURBATIONS, add_known_mistakes
from labsolvers.checking import Suite, judge_observation, observe_answer
from labsolvers.checking.execution import behavior_checks
from labsolvers.checking.execution.observer import CALL_TIMEOUT_SECONDS
from labsolvers.checking.execution.student_code import StudentCode
from labsolvers.checking.judging.verdict import read_observation
from labsolvers.checking.mismatch import compare_cases
from labsolvers.checking.runs import Run, Series
from labsolvers.checking.suite import Cost, ExpectedOutput, StoredCase, StoredProbe

DEFAULT_STEPS, DEFAULT_EPOCHS = 6, 3  # in longer runs, correct answers drift apart
COST_GROWTH_FACTOR = 8  # size ratio of a cost limit's large case to its small case
MAX_GENERATION_ATTEMPTS = 5
# Public cases set the required precision, and hidden cases only detect hard-coded results. With a
# looser hidden tolerance, rounding error that passes in the notebook also passes in the grader.
HIDDEN_TOLERANCE_FACTOR = 1000


class GeneratedSuite(NamedTuple):
    suite: Suite
    mistake_runs: list[tuple[str, list[Run]]]  # the mistake name and the runs of each mistake edit


def write_cases(
    output_directory: Path, exercises: Mapping[str, Exercise], seed: int | None
) -> None:
    """Write `NAME.json` for each exercise: public cases if `seed` is None, otherwise hidden."""
    suites = [build_suite(exercise, seed) for exercise in exercises.values()]
    write_files(
        Path(output_directory), {f"{suite.name}.json": encode_suite(suite) for suite in suites}
    )


def encode_suite(suite: Suite) -> bytes:
    """Return the contents of the file that stores `suite`."""
    return json.dumps(suite.to_json(), separators=(",", ":")).encode() + b"\n"


def build_suite(
    exercise: Exercise, seed: int | None, min_perturbations: int = MIN_PERTURBATIONS
) -> Suite:
    """Return the first generated suite that accepts every variant and rejects every mistake."""
    errors = []
    for attempt in range(MAX_GENERATION_ATTEMPTS):
        try:
            suite, mistake_runs = generate_suite(exercise, seed, attempt, min_perturbations)
        except Exception as error:  # an instructor's exercise can raise anything
            errors.append(f"Cannot generate the cases of {exercise.name}: {error}")
            continue
        strict_suite = replace(suite, tolerance=exercise.tolerance)
        undetected = [
            name for name, runs in mistake_runs if not compare_cases(strict_suite, runs).mismatches
        ]
        if not undetected:
            return suite
        errors.append(
            f"The mistake {undetected[0]!r} of {exercise.name} gives the expected results on every "
            "case. Add a case that detects it."
        )
    raise CourseError(errors[0])


def generate_suite(
    exercise: Exercise,
    seed: int | None,
    attempt: int = 0,
    min_perturbations: int = MIN_PERTURBATIONS,
) -> GeneratedSuite:
    """Return the suite for `seed` and `attempt`, without verifying that every mistake fails it."""
    is_hidden = seed is not None
    cases = [_encode_case(exercise, case) for case in _generate_cases(exercise, seed, attempt)]
    suite = Suite(
        exercise.name, is_hidden, cases, exercise.tolerance, exercise.get_book_reference()
    )
    if not is_hidden:
        suite = replace(suite, probes=_build_probes(exercise), costs=_build_costs(exercise))
    suite = replace(
        suite,
        answers=_compute_expected_outputs(exercise, suite),
        used=_find_used_arguments(exercise, cases[0]),
    )
    _verify_accepted_answers(exercise, suite)
    mistake_runs = add_known_mistakes(
        exercise, suite, with_pairs=not is_hidden, min_perturbations=min_perturbations
    )
    if is_hidden:
        suite = replace(suite, tolerance=suite.tolerance * HIDDEN_TOLERANCE_FACTOR)
    return GeneratedSuite(suite, mistake_runs)


def has_exercise_changed(exercise: Exercise, stored: Suite) -> bool:
    """Return whether the public cases of `exercise` differ from `stored` by more than rounding."""

    def summarize_suite(suite: Suite) -> list[object]:
        titles = [case.title for case in suite.cases]
        notes = [answer.note for answer in suite.answers]
        return [titles, notes, suite.tolerance, suite.mistakes, [cost.name for cost in suite.costs]]

    current = build_suite(exercise, None, min_perturbations=0)
    if summarize_suite(current) != summarize_suite(stored):
        return True
    runs = exercise.run_source(exercise.source, current.cases)
    return bool(compare_cases(stored, runs).mismatches)


def _make_rng(*key: object) -> np.random.Generator:
    # The cases may reveal the generator's state, so the key is hashed to protect the seed.
    digest = hashlib.sha256(" ".join(map(str, key)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def _generate_cases(exercise: Exercise, seed: int | None, attempt: int) -> list[Case]:
    """Return the cases for `seed` and `attempt`.

    Constructed cases come from the public seed, so the grader tests a safeguard as `check` does.
    """
    cases = list(exercise.cases(_make_rng(seed, exercise.name, attempt)))
    if not cases:
        raise ValueError("expected at least one case, got none")
    public_cases = list(exercise.cases(_make_rng(None, exercise.name, 0)))
    constructed_flags = [case.constructed for case in cases]
    if all(constructed_flags) or constructed_flags != [case.constructed for case in public_cases]:
        return cases
    return [
        public_case if case.constructed else case
        for case, public_case in zip(cases, public_cases, strict=True)
    ]


def _encode_case(exercise: Exercise, case: Case) -> StoredCase:
    model_function = exercise.compile_function(exercise.source)
    parameters = list(inspect.signature(model_function).parameters)
    if len(case.arguments) != len(parameters):
        raise ValueError(
            f"each case must give {', '.join(parameters)}, "
            f"but {case.title!r} has {format_count(len(case.arguments), 'argument')}"
        )
    arguments = dict(zip(parameters, encode_argument(case.arguments), strict=True))
    if re.search(rf"""(\\n|['"])def {exercise.name}\(""", json.dumps(arguments)):
        raise ValueError("an argument's source contains the model answer, which students would see")
    default_steps = 0
    if inspect.isgeneratorfunction(model_function):
        default_steps = DEFAULT_EPOCHS if "epochs" in parameters else DEFAULT_STEPS
    steps = case.steps or default_steps
    return StoredCase(case.title, arguments, steps, case.skip, case.constructed)


def _build_probes(exercise: Exercise) -> list[StoredProbe]:
    probes = exercise.ladder(_make_rng(exercise.name, "ladder")) if exercise.ladder else []
    return [
        StoredProbe(
            probe.name, _encode_case(exercise, probe.case), list(probe.terms), probe.factors
        )
        for probe in probes
    ]


def _build_costs(exercise: Exercise) -> list[Cost]:
    rng, costs = _make_rng(exercise.name, "costs"), []
    for name, limit in exercise.costs.items():
        cases = [
            _encode_case(exercise, limit.make_case(rng, scale)) for scale in (1, COST_GROWTH_FACTOR)
        ]
        costs.append(Cost(name, limit.hint, limit.measure, limit.size, COST_GROWTH_FACTOR, cases))
    return costs


def _compute_expected_outputs(exercise: Exercise, suite: Suite) -> list[ExpectedOutput]:
    """Return the outputs of the model answer, and then of each variant that has a note."""
    sources_by_note = {"": exercise.source} | {
        variant.note: variant.source for variant in exercise.variants.values() if variant.note
    }
    probe_cases = [probe.call for probe in suite.probes]
    return [
        ExpectedOutput(
            note,
            _compute_series(exercise, source, suite.cases),
            _compute_series(exercise, source, probe_cases),
        )
        for note, source in sources_by_note.items()
    ]


def _find_used_arguments(exercise: Exercise, case: StoredCase) -> list[str]:
    """Return the names of the arguments on which the model answer's result for `case` depends."""
    code = StudentCode(exercise.compile_function(exercise.source))
    if not behavior_checks.is_deterministic(code, case, CALL_TIMEOUT_SECONDS):
        raise ValueError("the model answer is not deterministic: pass random values as arguments")
    ignored = behavior_checks.find_ignored_arguments(code, [case], CALL_TIMEOUT_SECONDS)
    return [name for name in case.arguments if name not in ignored]


def _verify_accepted_answers(exercise: Exercise, suite: Suite) -> None:
    """Raise `ValueError` if the model answer or a variant fails a case or a cost limit."""
    sources_by_label = {"the model answer": exercise.source} | {
        f"the variant {name!r}": variant.source for name, variant in exercise.variants.items()
    }
    for label, source in sources_by_label.items():
        observation = observe_answer(exercise.compile_function(source), suite.inputs, explain=False)
        if compare_cases(suite, read_observation(suite, observation).runs).mismatches:
            raise ValueError(
                f"{label} gives different results from the model answer. If it is correct, give it "
                "a note that tells the student which variant they wrote."
            )
        if not (verdict := judge_observation(suite, observation)).passed:
            raise ValueError(f"{label} does not pass. {verdict.summary}")


def _compute_series(exercise: Exercise, source: str, cases: list[StoredCase]) -> list[Series]:
    """Return the results of the correct answer `source`, or raise `ValueError` if it fails."""
    runs = exercise.run_source(source, cases)
    for run in runs:
        if run.failure:
            reason = run.failure.detail or run.failure.fault.label.replace("_", " ")
            raise ValueError(f"the model answer or a variant fails: {reason}")
        if run.changed_arguments:
            raise ValueError("the model answer or a variant modifies an argument")
    return [run.series for run in runs]
