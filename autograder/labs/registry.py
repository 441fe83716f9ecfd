"""Discovers the shipped labs and their exercises, and loads a course's own exercises."""

import runpy
import traceback
from importlib import import_module
from pathlib import Path

from autograder.course import CourseError
from autograder.exercises import Exercise

LABS_DIRECTORY = Path(__file__).parent
LABS = sorted(path.parent.name for path in LABS_DIRECTORY.glob("lab*/notebook.py"))


def _find_exercises(namespace: dict[str, object]) -> dict[str, Exercise]:
    return {value.name: value for value in namespace.values() if isinstance(value, Exercise)}


def _load_shipped_exercises() -> dict[str, Exercise]:
    """Import every module of every lab except `notebook.py`, and return its exercises by name."""
    exercises: dict[str, Exercise] = {}
    for lab in LABS:
        for path in sorted((LABS_DIRECTORY / lab).glob("[!_.]*.py")):
            if path.name != "notebook.py":
                module = import_module(f"autograder.labs.{lab}.{path.stem}")
                exercises |= _find_exercises(vars(module))
    return exercises


EXERCISES = _load_shipped_exercises()


def load_course_exercises(course_root: Path) -> dict[str, Exercise]:
    """Return the shipped exercises and those of `course_root/exercises.py`, by name.

    The file is optional. Each `Exercise` in a global variable of it is added, and overrides a
    shipped exercise of the same name. If the file raises, a `CourseError` gives the line number.
    """
    path = Path(course_root) / "exercises.py"
    if not path.is_file():
        return dict(EXERCISES)
    try:
        return EXERCISES | _find_exercises(runpy.run_path(str(path), run_name=str(path)))
    except Exception as error:
        lines = "".join(
            f", line {line_number}"
            for frame, line_number in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == str(path)
        )
        raise CourseError(f"{path}{lines}: {type(error).__name__}: {error}") from None
