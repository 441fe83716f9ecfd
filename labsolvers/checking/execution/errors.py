"""Convert an exception to a `Failure`: the student's line, a short message and a likely cause."""

import ast
import inspect
import re
import traceback
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from ..faults import Cause, Fault
from ..runs import Failure, SourceLine
from ..stubs import Quadratic
from ..suite import StoredCase
from .helpers import HelperArgumentError
from .limits import CallTimeout, call_with_timeout
from .student_code import StudentCode, get_source_line

NOISE_PATTERN = (
    r"\x1b\[[\d;]*m|, defined at .*|Raised from .*|"
    r"Function\(<function | at 0x\w+>\) found for signature:"
)
# NumPy raises these for an array of any size, but older versions accept one of size 1.
SCALAR_EXPECTED = r"only 0-dimensional arrays|array element with a sequence|number, not numpy"
OPERAND_TIMEOUT_SECONDS = 0.5
MAX_DETAIL_CHARACTERS = 200
NUMBA_LOCATION_PATTERN = r'(?:File "|Raised from )(?:\.\.[/\\])*(.+?)(?:", line | \()(\d+)\b'

# Searched in order, in "Type: message" followed by the student's line. The first match wins.
PYTHON_ERROR_PATTERNS = {
    Cause.CHANGES_DATA: r"is read-only|cannot assign to field",
    Cause.HELPER_ARGUMENTS: r"^TypeError: (grad_i|slope_i|slope_dot|data_dot)\(\)",
    Cause.VALUE_FOR_FUNCTION: r"the line search was given a (float|int|ndarray)",
    Cause.UNSET_VARIABLE: r"^UnboundLocalError",
    Cause.UNDEFINED_NAME: r"^NameError",
    Cause.CARET_FOR_POWER: r"bitwise_xor|operand type\(s\) for \^",
    Cause.EQUALS_NONE: r"truth value of an array.*\n.*[=!]= *None",
    Cause.ARRAY_IN_TEST: r"truth value of an array",
    Cause.DATA_ATTRIBUTE: r"'Data' object has no attribute",
    Cause.WHOLE_GRADIENT: r"only problem.smooth has a gradient",
    Cause.NONE_VALUE: r"NoneType",
    Cause.NO_ATTRIBUTE: r"^AttributeError",
    Cause.FLOAT_INDEX: r"only integers|interpreted as an integer|indices must|used as indices",
    Cause.OUT_OF_RANGE: r"out of bounds|need 0 <= i < n",
    Cause.NO_SUCH_ITEM: r"^IndexError: (list|pop|tuple|deque)",
    Cause.SHAPES_DIFFER: (
        r"broadcast|mismatch in its core|not aligned|needs shape|with a sequence|"
        r"enough dimensions|too many indices|index to scalar|of length n|must be d × d"
    ),
    Cause.UNPACKING: r"values to unpack|cannot unpack",
    Cause.WRONG_CALL: r"positional argument|keyword argument|multiple values for argument",
    Cause.NOT_AN_ITERATOR: r"not an iterator",
    Cause.NOT_CALLABLE: r"not callable",
    Cause.BAD_MATRIX: r"^LinAlgError",
    Cause.DIVISION_BY_ZERO: r"^ZeroDivisionError",
}
NUMBA_ERROR_PATTERNS = {
    Cause.OBJECT_IN_KERNEL: r"Untyped global name|type pyobject|Cannot determine Numba type",
    Cause.TWO_TYPES: r"Cannot unify",
    Cause.FORMAT_IN_KERNEL: r"""format spec|\n.*(\bf["']|\.format\(|["'] *%)[^\n]*\Z""",
    Cause.AXIS_IN_KERNEL: r"\n.*(\baxis *=|\b(mean|max|min|norm|std)\((\w+, *)?[01]\))[^\n]*\Z",
}


def explain_error(
    error: BaseException, code: StudentCode, case: StoredCase, is_compiled: bool
) -> Failure:
    """Return the failure for `error`, raised on `case`. `is_compiled` says whether numba ran."""
    if isinstance(error, CallTimeout):
        has_yield = any(map(_is_generator_code, code.code_objects))
        is_yield_missing = case.steps and code.code_objects and not has_yield
        fault = Fault.NO_YIELD if is_yield_missing else Fault.TOO_SLOW
        return Failure(fault, line=_find_infinite_loop(error.__cause__ or error, code))
    locations = _find_locations(error, code)
    line = get_source_line(*locations[-1]) if locations else None
    innermost, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    if isinstance(error, NotImplementedError) and innermost.f_code in code.code_objects:
        return Failure(Fault.BLANK, line=line)

    message = re.sub(NOISE_PATTERN, "", str(error))
    report = f"{type(error).__name__}: {message}\n{line.code if line else ''}"
    if not _is_from_numba(error):
        type_name = "TypeError" if isinstance(error, HelperArgumentError) else type(error).__name__
        cause = _classify_python_error(error, report, code)
    else:  # only a compiled run follows an uncompiled one, which shows that Python accepts it
        default_cause = Cause.CANNOT_COMPILE if is_compiled else Cause.UNKNOWN_ERROR
        type_name, cause = "numba", _match_cause(NUMBA_ERROR_PATTERNS, report) or default_cause
    message_lines = (text.strip() for text in message.splitlines() if "mode pipeline" not in text)
    detail = f"{type_name}: {next(filter(None, message_lines), '')}"
    return Failure(Fault.ERROR, cause, line, detail[:MAX_DETAIL_CHARACTERS].rstrip(": "))


def _is_generator_code(code_object: CodeType) -> bool:
    return bool(code_object.co_flags & inspect.CO_GENERATOR)


def _match_cause(patterns: dict[Cause, str], report: str) -> Cause | None:
    return next((cause for cause, pattern in patterns.items() if re.search(pattern, report)), None)


def _is_from_numba(error: BaseException) -> bool:
    """Return whether `error` was raised during compilation. It need not be a NumbaError."""
    frames = traceback.walk_tb(error.__traceback__)
    in_compiler = any(frame.f_code.co_name == "_compile_for_args" for frame, _ in frames)
    return in_compiler or isinstance(error, NumbaError | UnsupportedBytecodeError)


def _classify_python_error(error: BaseException, report: str, code: StudentCode) -> Cause:
    if isinstance(error, HelperArgumentError):
        return Cause.HELPER_ARGUMENTS
    if isinstance(error, AttributeError) and (type(error.obj), error.name) == (Quadratic, "hess"):
        return Cause.FORMS_HESSIAN
    if re.search(SCALAR_EXPECTED, str(error)) and _has_size_one_operand(error, code):
        return Cause.SIZE_ONE_ARRAY
    nodes = (node for tree in code.parse_definitions().values() for node in ast.walk(tree))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    constants = {value for value in values if type(value) is int and value > 9}
    sizes = re.findall(r"(?:[(,] ?|size |from )(\d+)\b", str(error))
    if isinstance(error, ValueError | IndexError) and constants & set(map(int, sizes)):
        return Cause.FIXED_SIZE
    return _match_cause(PYTHON_ERROR_PATTERNS, report) or Cause.UNKNOWN_ERROR


def _has_size_one_operand(error: BaseException, code: StudentCode) -> bool:
    """Return whether the failed line assigns an array of size 1, or passes one to a call."""
    frames = _list_student_frames(error, code)
    if not frames:
        return False
    frame, line_number = frames[-1]
    operands: list[ast.expr] = []
    for function, definition in code.parse_definitions().items():
        if function.__code__.co_filename != frame.f_code.co_filename:
            continue
        for node in ast.walk(definition):
            if isinstance(node, ast.Assign | ast.AugAssign | ast.Call) and (
                node.lineno <= line_number <= (node.end_lineno or 0)
            ):
                operands += node.args if isinstance(node, ast.Call) else [node.value]
    variables = frame.f_globals | dict(frame.f_locals)
    for operand in operands:
        with suppress(Exception, CallTimeout):
            evaluate = partial(eval, ast.unparse(operand), variables)
            value = call_with_timeout(OPERAND_TIMEOUT_SECONDS, evaluate)
            if isinstance(value, np.ndarray) and value.ndim and value.size == 1:
                return True
    return False


def _list_student_frames(error: BaseException, code: StudentCode) -> list[tuple[FrameType, int]]:
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, number) for frame, number in frames if frame.f_code in code.code_objects]


def _find_locations(error: BaseException, code: StudentCode) -> list[tuple[str, int]]:
    """Return (filename, line number) of each call in `code` that led to `error`, innermost last."""
    frames = _list_student_frames(error, code)
    locations = [(frame.f_code.co_filename, number) for frame, number in frames]
    if not _is_from_numba(error):
        return locations
    filenames = {code_object.co_filename for code_object in code.code_objects}
    # numba lists the innermost call first, with paths relative to the working directory.
    for path, number in reversed(re.findall(NUMBA_LOCATION_PATTERN, str(error))):
        locations += [(filename, int(number)) for filename in filenames if filename.endswith(path)]
    # numba reports an invalid argument at the decorator, but the mistake is in the call.
    without_decorators = [
        location for location in locations if not get_source_line(*location).code.startswith("@")
    ]
    return without_decorators or locations


def _find_infinite_loop(error: BaseException, code: StudentCode) -> SourceLine | None:
    """Return the innermost `while` that was active at the timeout, or else the outermost `for`."""
    active_loops: list[tuple[str, ast.While | ast.For]] = []
    definitions = code.parse_definitions()
    for filename, line_number in _find_locations(error, code):
        for function, definition in definitions.items():
            loops = (n for n in ast.walk(definition) if isinstance(n, ast.While | ast.For))
            enclosing = (
                loop for loop in loops if loop.lineno <= line_number <= (loop.end_lineno or 0)
            )
            if function.__code__.co_filename == filename:
                active_loops += [(filename, loop) for loop in enclosing]
    while_loops = [
        (filename, loop) for filename, loop in active_loops if isinstance(loop, ast.While)
    ]
    candidates = while_loops[::-1] + active_loops
    return next((get_source_line(filename, loop.lineno) for filename, loop in candidates), None)
