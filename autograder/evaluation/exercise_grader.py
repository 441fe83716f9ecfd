"""Compares a worker's report on an answer with the expected values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from autograder.bundle import Bundle
from autograder.course import CourseError
from labsolvers.checking import Suite, judge_observation, load_suite

type AnswerObserver = Callable[[Any], Any]  # maps a suite's inputs to the worker's report


@dataclass(frozen=True)
class CheckVerdict:
    share: float  # of the exercise's points
    text: str = ""
    mistake: str = ""  # the label of a recognised mistake
    # An ordinary test's exception. It can quote a hidden test, so it is never shown or stored.
    error: str = ""


class ExerciseGrader:
    """Holds the public and hidden cases of the exercises of one lab."""

    def __init__(self, bundle: Bundle) -> None:
        self.public_suites: dict[str, Suite] = {}
        self.hidden_suites: dict[str, Suite] = {}
        for path in bundle.hidden_case_paths.values():
            try:
                public = load_suite(bundle.public_cases_directory, path.stem)
                hidden = load_suite(path.parent, path.stem)
            except ValueError as error:
                raise CourseError(f"Cannot load the cases of {path.stem}: {error}") from error
            self.public_suites[path.stem] = public
            self.hidden_suites[path.stem] = replace(hidden, policy=public.policy)

    def grade_exercise(self, exercise: str, observer: AnswerObserver) -> CheckVerdict:
        """Return the lower of the public and hidden verdicts. Its text quotes no student output."""
        # Public cases run first: a repair found on them is then applied to the hidden cases.
        public = self.explain_exercise(exercise, observer)
        if public.share:
            hidden = _evaluate_suite(self.hidden_suites[exercise], observer)
            if hidden.share <= public.share:
                return hidden
        return CheckVerdict(public.share, "It does not pass the notebook's check.", public.mistake)

    def explain_exercise(self, exercise: str, observer: AnswerObserver) -> CheckVerdict:
        """Return the verdict of the notebook's check. The worker receives no hidden case."""
        return _evaluate_suite(self.public_suites[exercise], observer)


def _evaluate_suite(suite: Suite, observer: AnswerObserver) -> CheckVerdict:
    verdict = judge_observation(suite, observer(suite.inputs))
    return CheckVerdict(verdict.share, verdict.text, verdict.mistake)
