"""The API that defines a graded exercise and generates its cases. It imports no lab."""

from autograder.exercises import draws
from autograder.exercises.building import write_cases
from autograder.exercises.exercise import Case, Exercise, Probe, TextEdit
from labsolvers.checking.policy import Credit
from labsolvers.checking.suite import Measure

__all__ = ["Case", "Credit", "Exercise", "Measure", "Probe", "TextEdit", "draws", "write_cases"]
