"""Runs one test cell in a worker: an exercise's check, or an instructor's nbgrader assertions."""

import builtins
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from nbformat import NotebookNode
from nbgrader.utils import is_locked

from autograder.bundle import Bundle
from autograder.course import CourseError
from autograder.evaluation.executor import execute_statement, split_statements
from autograder.evaluation.exercise_grader import CheckVerdict, ExerciseGrader
from autograder.notebook.cells import get_exercise_name, get_grade_id, is_test
from autograder.notebook.statements import get_bound_names, parse_code_cell
from autograder.sandbox.supervisor import WorkerProcess, WorkerReply

# The fraction of `Limits.seconds` after which the check interrupts one call and diagnoses it.
CALL_TIMEOUT_FACTOR = 0.2
MAX_ERROR_CHARACTERS = 1000
VISIBLE_TEST_FAILED = "A test failed."


class NotCallableError(Exception):
    """The worker could not call an answer. The message is untrusted text from the worker."""


class CheckRunner:
    """Runs the tests of one lab. In each method, `cells` are those of the notebook under test."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.exercise_grader = ExerciseGrader(bundle)
        code_cells = [cell for cell in bundle.notebook.cells if cell.cell_type == "code"]
        self.test_cells = {get_grade_id(cell): cell for cell in code_cells if is_test(cell)}
        for test_id in self.test_cells:
            if error := parse_code_cell(bundle.locked_sources[test_id]).error:
                raise CourseError(f"The cell {test_id} of {bundle.lab} cannot be run. {error}")
        self.lab_names = {name for cell in code_cells for name in get_bound_names(cell.source)}
        self.imports_by_test = {
            test_id: list_locked_imports(code_cells[: code_cells.index(cell)])
            for test_id, cell in self.test_cells.items()
        }

    def is_exercise(self, test_id: str) -> bool:
        """Return whether the test is a `check` with hidden cases, and not ordinary assertions."""
        return test_id in self.bundle.hidden_case_paths

    def run_hidden_test(
        self, worker: WorkerProcess, test_id: str, cells: Sequence[NotebookNode]
    ) -> CheckVerdict:
        """Return the verdict that determines the score. Its text quotes no output of `worker`."""
        if not self.is_exercise(test_id):
            return self.run_assertions(worker, test_id, len(cells), is_hidden=True)
        name = get_exercise_name(test_id)
        try:
            return self.exercise_grader.grade_exercise(name, partial(observe_answer, worker, name))
        except NotCallableError:
            return CheckVerdict(0.0)

    def run_public_test(
        self, worker: WorkerProcess, test_id: str, cells: Sequence[NotebookNode]
    ) -> CheckVerdict:
        """Return the verdict that the student's notebook shows, with its error messages."""
        if not self.is_exercise(test_id):
            return self.run_assertions(worker, test_id, len(cells), is_hidden=False)
        name = get_exercise_name(test_id)
        try:
            return self.exercise_grader.explain_exercise(
                name, partial(observe_answer, worker, name)
            )
        except NotCallableError as error:
            return CheckVerdict(0.0, explain_not_callable(name, str(error), cells))

    def run_assertions(
        self, worker: WorkerProcess, test_id: str, cell_index: int, is_hidden: bool
    ) -> CheckVerdict:
        """Return the verdict of an ordinary nbgrader test. Its last value may be partial credit."""
        test_cell = self.test_cells[test_id]
        source = self.bundle.locked_sources[test_id] if is_hidden else test_cell.source
        # Dunder names, such as `__name__`, are also globals of every notebook.
        words = {*re.findall(r"\b(?!__)\w+", source)}
        builtin_names = words & (vars(builtins).keys() - self.lab_names)
        worker.call_method(
            "restore_originals", sorted(builtin_names), self.imports_by_test[test_id]
        )
        reply: WorkerReply = {}
        failure = error = ""
        for statement in split_statements(cell_index, source, parse_code_cell(source).statements):
            reply = execute_statement(worker, statement)
            if "error" in reply:
                error = get_error_message(reply)
                failure = f"\n    {statement.first_line}\n{error}"
                break
        worker.call_method("undo_overrides")
        if failure:
            return CheckVerdict(
                0.0, VISIBLE_TEST_FAILED + ("" if is_hidden else failure), error=error
            )
        points, max_points = reply.get("value"), test_cell.metadata.nbgrader.points
        if isinstance(points, float) and 0 <= points < max_points:
            return CheckVerdict(points / max_points, "The tests gave part of the points.")
        return CheckVerdict(1.0, "The tests passed.")


def list_locked_imports(cells: Sequence[NotebookNode]) -> list[str]:
    """Return the imports of the locked `cells`, except those whose name is later redefined."""
    imports: list[str] = []
    for cell in cells:
        for statement in parse_code_cell(cell.source).statements:
            if not statement.startswith(("import ", "from ")):
                names = get_bound_names(statement)
                imports = [other for other in imports if names.isdisjoint(get_bound_names(other))]
            elif is_locked(cell):
                imports.append(statement)
    return imports


def observe_answer(worker: WorkerProcess, name: str, inputs: Any) -> Any:
    """Return the untrusted report of `worker` on calling the function `name` with `inputs`."""
    call_timeout_seconds = worker.limits.seconds * CALL_TIMEOUT_FACTOR
    reply = worker.call_method("observe_answer", name, inputs, call_timeout_seconds)
    if "error" in reply:
        raise NotCallableError(get_error_message(reply))
    return reply.get("value")


def get_error_message(reply: WorkerReply) -> str:
    return str(reply["error"])[:MAX_ERROR_CHARACTERS]


def explain_not_callable(name: str, error_message: str, cells: Sequence[NotebookNode]) -> str:
    for cell in cells:
        if get_grade_id(cell) == name and (parse_error := parse_code_cell(cell.source).error):
            return f"The cell of {name} cannot be run.\n{parse_error}"
    if error_message.startswith("NameError"):
        return f"The notebook does not define {name}. Keep the name that the stub has."
    return f"{name} could not be checked.\n{error_message}"
