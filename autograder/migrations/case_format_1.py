"""Converts cases from format 1 to the current format.

The arguments, expected values and tolerance are kept, and no cost limit is added, so the same
answers pass. Fingerprints of known mistakes cannot be converted, and are computed again.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from autograder.common.files import Files
from autograder.course import Course
from autograder.exercises import Exercise
from autograder.exercises.building import encode_suite
from autograder.exercises.mistake_fingerprints import add_known_mistakes
from autograder.labs import load_course_exercises
from labsolvers.checking.mismatch import compare_cases
from labsolvers.checking.runs import Quantity, Series
from labsolvers.checking.suite import ExpectedOutput, StoredCase, Suite

CONSTRUCTOR_KEYWORDS = {
    "LeastSquares": ["A", "b", "lam"],
    "Logistic": ["A", "b", "lam"],
    "SpherePenalty": ["problem", "radius2", "weight"],
    "ScriptedSearch": ["steps"],
    "StandInUpdate": [],
    "Quadratic": ["H", "q"],
    "LossOf": ["problem"],
}
QUANTITIES = {
    "result": Quantity.RESULT,
    "the point that you give the line search": Quantity.SEARCH_POINT,
    "the direction that you give the line search": Quantity.SEARCH_DIRECTION,
    "the slope that you give the line search": Quantity.SEARCH_SLOPE,
    "the value at x of the function that you give the line search": Quantity.SEARCH_FUNCTION,
    "the B that you give the update": Quantity.UPDATE_B,
    "the s that you give the update": Quantity.UPDATE_S,
    "the y that you give the update": Quantity.UPDATE_Y,
}


def convert_case_files(course: Course, *directories: Files) -> list[Files]:
    """Return each of `directories` with its files in the current format."""
    exercises = load_course_exercises(course.root)

    def convert_file(data: bytes) -> bytes:
        suite = _convert_suite(json.loads(data))
        if exercise := exercises.get(suite.name):
            suite = _add_diagnoses(suite, exercise)
        return encode_suite(suite)

    return [{name: convert_file(data) for name, data in files.items()} for files in directories]


def _convert_suite(stored: dict[str, Any]) -> Suite:
    parameters, cases = stored["inputs"]["parameters"], stored["inputs"]["cases"]
    stored_cases = [
        StoredCase(
            title,
            dict(zip(parameters, _convert_argument(case["arguments"]), strict=True)),
            case["steps"],
            skip=0,
            constructed=index not in stored["ordinary"],
        )
        for index, (title, case) in enumerate(zip(stored["titles"], cases, strict=True))
    ]
    answers = [
        ExpectedOutput(note, [_convert_series(series) for series in expected], [])
        for note, expected in stored["answers"].items()
    ]
    name, is_hidden, tolerance = stored["name"], stored["hidden"], stored["tolerance"]
    return Suite(name, is_hidden, stored_cases, tolerance, None, answers, used=stored["used"])


def _convert_argument(data: Any) -> Any:
    match data:
        case list():
            return [_convert_argument(item) for item in data]
        case {"tuple": items}:
            return {"tuple": _convert_argument(items)}
        case dict() if "array" not in data:
            ((class_name, values),) = data.items()
            keywords = zip(CONSTRUCTOR_KEYWORDS[class_name], _convert_argument(values), strict=True)
            return {"made": [{"named": [class_name, ""]}, dict(keywords)]}
    return data


def _convert_series(stored: dict[str, list[Any]]) -> Series:
    return {QUANTITIES[label]: [np.array(row) for row in rows] for label, rows in stored.items()}


def _add_diagnoses(suite: Suite, exercise: Exercise) -> Suite:
    """Return `suite` with the known mistakes of `exercise`, unless that has changed since."""
    if compare_cases(suite, exercise.run_source(exercise.source, suite.cases)).mismatches:
        return suite
    suite = replace(suite, reading=exercise.get_book_reference())
    add_known_mistakes(exercise, suite, with_pairs=False)
    return suite
