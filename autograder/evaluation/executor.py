"""Executes a notebook from the top in one worker process, like Restart and Run All.

A statement that raises is skipped. One that hangs or crashes stops the worker, so the execution
restarts without it.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

from autograder.notebook.statements import parse_code_cell
from autograder.sandbox.client import Sandbox
from autograder.sandbox.supervisor import (
    ResourceLimitError,
    WorkerProcess,
    WorkerReply,
    WorkerStoppedError,
)

# Multiples of `Limits.seconds`. Once the statements have used the soft timeout in total, each
# further one gets the reduced timeout. After the hard timeout, no further step runs.
SOFT_TIMEOUT_FACTOR = 3
HARD_TIMEOUT_FACTOR = 6
REDUCED_TIMEOUT_FACTOR = 0.05


@dataclass(frozen=True)
class Statement:
    cell_index: int
    index: int  # within the cell
    cell_source: str = field(compare=False)  # with magics translated to Python
    first_line: str = field(compare=False)
    is_released: bool = field(compare=False)  # written by the instructor


@dataclass(frozen=True)
class CheckStep:
    """One attempt at a test."""

    test_id: str
    at_end: bool = False  # an exercise's second attempt, after the last cell


type Step = Statement | CheckStep


def split_statements(cell_index: int, source: str, released: Container[str]) -> list[Statement]:
    """Return the statements of `source`. `released` contains those that the instructor wrote."""
    parsed = parse_code_cell(source)
    return [
        Statement(cell_index, index, parsed.python, text.partition("\n")[0][:100], text in released)
        for index, text in enumerate(parsed.statements)
    ]


def execute_statement(
    worker: WorkerProcess, statement: Statement, timeout_seconds: float | None = None
) -> WorkerReply:
    arguments = (statement.cell_index, statement.index, statement.cell_source)
    method = "run_released_statement" if statement.is_released else "run_statement"
    return worker.call_method(method, *arguments, timeout_seconds=timeout_seconds)


class NotebookExecutor:
    """Executes `steps` any number of times, skipping those that have stopped a worker."""

    def __init__(self, sandbox: Sandbox, steps: Sequence[Step], files: Mapping[str, bytes]) -> None:
        self.sandbox = sandbox
        self.steps = steps
        self.files = files
        self.stopped_steps: dict[Step, WorkerStoppedError] = {}
        self.errors: dict[Statement, str] = {}  # untrusted text from the latest worker

    def run_steps(
        self, run_test: Callable[[WorkerProcess, CheckStep], None], is_done: Callable[[], bool]
    ) -> None:
        """Execute each statement, and call `run_test` at each test, until `is_done()` is true."""
        timeout_seconds = self.sandbox.limits.seconds
        used_seconds = 0.0
        while True:
            self.errors = {}
            with self.sandbox.start_worker(self.files) as worker:
                for step in self.steps:
                    if is_done():
                        return
                    if step in self.stopped_steps:
                        continue
                    if used_seconds > HARD_TIMEOUT_FACTOR * timeout_seconds:
                        self.stopped_steps[step] = ResourceLimitError(
                            "was not reached in the time allowed"
                        )
                        continue
                    start_seconds = worker.elapsed_seconds
                    try:
                        if isinstance(step, CheckStep):
                            run_test(worker, step)
                        else:
                            self.run_statement(worker, step, used_seconds)
                    except WorkerStoppedError as error:
                        self.stopped_steps[step] = error
                        # Charging for each restart bounds the number of crashes.
                        used_seconds += REDUCED_TIMEOUT_FACTOR * timeout_seconds
                        break
                    finally:
                        if isinstance(step, Statement):
                            used_seconds += worker.elapsed_seconds - start_seconds
                else:
                    return

    def run_statement(
        self, worker: WorkerProcess, statement: Statement, used_seconds: float
    ) -> None:
        timeout_seconds = self.sandbox.limits.seconds
        if used_seconds >= SOFT_TIMEOUT_FACTOR * timeout_seconds:
            timeout_seconds *= REDUCED_TIMEOUT_FACTOR
        if error := execute_statement(worker, statement, timeout_seconds).get("error"):
            self.errors[statement] = str(error)[:300]
