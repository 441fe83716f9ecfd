"""Call an answer on a case, and record its results, its failure and its printed output."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from ..._types import Vector
from ..arguments import decode_argument, is_unmodified
from ..faults import Cause, Fault
from ..runs import Failure, Quantity, Run, Series
from ..stubs import RecordingStub
from ..suite import StoredCase
from .errors import explain_error
from .limits import call_with_timeout
from .student_code import StudentCode

MAX_RESULT_SIZE = 2500  # array elements
MAX_PRINTED_CHARACTERS = 600
EXHAUSTED = object()


class InvalidResultError(Exception):
    """Raised if an answer's result cannot be compared with the expected one."""

    def __init__(self, fault: Fault, detail: str = "") -> None:
        self.failure = Failure(fault, detail=detail)


@contextmanager
def capture_output() -> Iterator[io.StringIO]:
    """Redirect stdout and stderr to the yielded buffer, and suppress warnings."""
    printed = io.StringIO()
    with (
        redirect_stdout(printed),
        redirect_stderr(printed),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        yield printed


class CaseExecution:
    """One call of `fn` on newly decoded arguments. Results before a failure are kept."""

    def __init__(self, fn: Callable[..., Any], case: StoredCase) -> None:
        self.fn, self.case = fn, case
        self.arguments = {name: decode_argument(data) for name, data in case.arguments.items()}
        self.stubs = [
            argument for argument in self.arguments.values() if isinstance(argument, RecordingStub)
        ]
        self.rows: list[Vector] = []

    def call_function(self) -> None:
        """Call `fn`, and record its result or its iterates. Exceptions propagate."""
        result, steps, skip = self.fn(*self.arguments.values()), self.case.steps, self.case.skip
        if bool(steps) != isinstance(result, Iterator):
            raise InvalidResultError(Fault.RETURNS if steps else Fault.YIELDS)
        if not steps:
            self._record_result(result)
        for count in range(skip + steps):
            if (value := next(result, EXHAUSTED)) is EXHAUSTED:
                detail = f"It ended after {count} of {skip + steps} yields."
                raise InvalidResultError(Fault.STOPS_EARLY, detail)
            if count >= skip:
                self._record_result(value)

    def _record_result(self, result: Any) -> None:
        """Validate and store `result`. Stubs accept NaN, so validate their last arguments too."""
        for stub in self.stubs:
            for value in next(reversed(stub.calls.values()), {}).values():
                _to_row(value)
        self.rows.append(_to_row(result))

    def to_run(self, failure: Failure | None = None, printed: str = "") -> Run:
        encoded = self.case.arguments
        changed = [
            name for name in encoded if not is_unmodified(self.arguments[name], encoded[name])
        ]
        return Run(self.get_series(), failure, changed, printed[:MAX_PRINTED_CHARACTERS])

    def get_series(self) -> Series:
        """Return the results so far, and the valid arguments that the stubs received."""
        series = {Quantity.RESULT: self.rows}
        for stub in self.stubs:
            stub_calls = list(stub.calls.values())[self.case.skip :]
            for values in stub_calls[: max(self.case.steps, 1) - stub.lag]:
                for quantity, value in values.items():
                    if value.size <= MAX_RESULT_SIZE and np.isfinite(value).all():
                        series.setdefault(quantity, []).append(value)
        return series


def _to_row(value: Any) -> Vector:
    """Return a copy of `value` as a finite float array, or raise InvalidResultError."""
    if value is None:
        raise InvalidResultError(Fault.NO_RESULT)
    try:
        row = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InvalidResultError(Fault.WRONG_SHAPE, f"It gave a {type(value).__name__}.") from None
    if row.size > MAX_RESULT_SIZE:
        raise InvalidResultError(Fault.WRONG_SHAPE, f"It gave shape {row.shape}.")
    if not np.isfinite(row).all():
        raise InvalidResultError(Fault.NOT_FINITE)
    return row


def run_case(
    fn: Callable[..., Any], code: StudentCode, case: StoredCase, timeout_seconds: float
) -> Run:
    """Return the run of `fn`, which is `code.fn` or a copy of it, on `case`."""
    execution, failure = CaseExecution(fn, case), None
    with capture_output() as printed:
        try:
            call_with_timeout(timeout_seconds, execution.call_function)
        except KeyboardInterrupt:
            raise
        except InvalidResultError as error:
            failure = error.failure
        except BaseException as error:
            is_compiled = fn is code.fn and code.is_compiled
            failure = explain_error(error, code, case, is_compiled)
    return execution.to_run(failure, printed.getvalue())


def run_cases(
    fn: Callable[..., Any], code: StudentCode, cases: list[StoredCase], timeout_seconds: float
) -> list[Run]:
    """Return one run for each of `cases`. A fatal run is reused for all later cases."""
    runs: list[Run] = []
    for case in cases:
        should_skip = runs and is_fatal(runs[-1])
        runs.append(runs[-1] if should_skip else run_case(fn, code, case, timeout_seconds))
    return runs


def is_fatal(run: Run) -> bool:
    """Return whether `run` has a failure that further calls would repeat, and slowly."""
    cause = run.failure.cause if run.failure else None
    fatal_faults = Fault.TOO_SLOW, Fault.NO_YIELD, Fault.RACE
    return run.fault in fatal_faults or cause is Cause.HELPER_ARGUMENTS
