"""Reads the resource limits from `c.ConfinedRun` in a course's nbgrader_config.py."""

from traitlets import Bool, Float, Integer, TraitError
from traitlets.config import Config, LoggingConfigurable

from autograder.course import Course, CourseError
from autograder.sandbox.supervisor import Limits


class ConfinedRunSettings(LoggingConfigurable):
    """The options of `c.ConfinedRun`. The preprocessor of that name inherits them."""

    seconds = Float(Limits.seconds, min=0.1, help="Timeout per exercise.").tag(config=True)
    memory_mb = Integer(Limits.memory_mb, min=64, help="Memory limit in MB.").tag(config=True)
    sandbox = Bool(True, help="Whether to run students' code in the sandbox.").tag(config=True)

    @property
    def limits(self) -> Limits:
        return Limits(self.seconds, self.memory_mb, self.sandbox)


def read_limits(course: Course) -> Limits:
    """Return the limits that `course` configures. Raise `CourseError` if a value is invalid."""
    config = Config(ConfinedRunSettings=course.load_config().ConfinedRun)
    try:
        return ConfinedRunSettings(config=config).limits
    except TraitError as error:
        raise CourseError(
            f"Invalid c.ConfinedRun setting in nbgrader_config.py: {error}"
        ) from error
