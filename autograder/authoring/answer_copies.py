"""Finds copies of model answers and hidden tests in the cells that nbgrader does not clear."""

import ast
import re
from collections.abc import Iterator, Sequence

from nbformat import NotebookNode
from nbgrader.utils import is_locked, is_solution

from autograder.authoring.leaks import MIN_DISTINCTIVE_ANSWER_LENGTH, normalize_text
from autograder.notebook.cells import get_grade_id, has_points
from autograder.notebook.statements import parse_code_cell

MODEL_ANSWER_PATTERN = re.compile(r"\*\*(?:Model answer|Marking guide)")
MIN_DISTINCTIVE_NAME_LENGTH = 3  # a lab can reuse a name such as `f` for another function
MIN_DISTINCTIVE_ASSIGNMENT_LENGTH = 8  # longer than an initialisation such as `total=0`
MIN_DISTINCTIVE_PROSE_LENGTH = 40  # a shorter answer, such as one option, can be in the question


def find_answer_copies(
    cells: Sequence[NotebookNode], regions: Sequence[tuple[str, str]]
) -> Iterator[tuple[int, str]]:
    """Yield the index of each cell that copies hidden text, and the grade id of the original.

    `regions` are the pairs of markers that enclose hidden text. A locked cell is exempt, because it
    can give students an answer on purpose.
    """
    region_pattern = re.compile(
        "|".join(f"{re.escape(begin)}.*\n((?s:.*?)){re.escape(end)}" for begin, end in regions)
    )
    scratch_cells = {
        index: cell
        for index, cell in enumerate(cells)
        if not (is_solution(cell) or is_locked(cell) or has_points(cell))
    }
    for original in cells:
        hidden_text = "\n".join(map("".join, region_pattern.findall(original.source)))
        visible_text = region_pattern.sub("", original.source)
        if is_solution(original) and not hidden_text:  # nbgrader clears the whole cell
            hidden_text, visible_text = original.source, ""
        if not (hidden_text and get_grade_id(original)):
            continue
        hidden_lines = _get_code_lines(hidden_text, with_comments=False) - _get_code_lines(
            visible_text
        )
        for index, cell in scratch_cells.items():
            if original.cell_type != "code":
                is_copy = _contains_prose(cell.source, hidden_text)
            elif is_solution(original):
                is_copy = _contains_code(cell.source, original.source, visible_text, hidden_lines)
            else:
                copied_lines = hidden_lines & _get_code_lines(cell.source)
                is_copy = any("assert" in line for line in copied_lines)
            if is_copy:
                yield index, get_grade_id(original)


def _contains_prose(source: str, hidden_text: str) -> bool:
    """Return whether `source` has most of the model answer or marking guide in `hidden_text`."""
    text = normalize_text(source)
    for part in MODEL_ANSWER_PATTERN.split(hidden_text):
        sentences = set(map(normalize_text, re.split(r"[.!?]\s|\n", part)))
        copied = {sentence for sentence in sentences if sentence in text}
        if _is_majority(copied, sentences, MIN_DISTINCTIVE_PROSE_LENGTH):
            return True
    return False


def _contains_code(source: str, answer: str, visible_text: str, hidden_lines: set[str]) -> bool:
    """Return whether `source` has all of `answer`, most of its `hidden_lines`, or its function."""
    lines = _get_code_lines(source)
    if hidden_lines and _get_code_lines(answer, with_comments=False) <= lines:
        return True
    copied_lines = hidden_lines & lines
    has_assignment = any(re.match(r"\w+=", line) for line in copied_lines)
    min_length = (
        MIN_DISTINCTIVE_ASSIGNMENT_LENGTH if has_assignment else MIN_DISTINCTIVE_ANSWER_LENGTH
    )
    if _is_majority(copied_lines, hidden_lines, min_length):
        return True
    given_functions = set(map(ast.unparse, _parse_functions(visible_text)))
    return any(
        (copy.name == function.name and len(copy.name) >= MIN_DISTINCTIVE_NAME_LENGTH)
        or _normalize_function(copy) == _normalize_function(function)
        for copy in _parse_functions(source)
        for function in _parse_functions(answer)
        if ast.unparse(function) not in given_functions
    )


def _is_majority(copied: set[str], original: set[str], min_length: int) -> bool:
    length = sum(map(len, copied))
    return length >= min_length and 2 * length > sum(map(len, original))


def _get_code_lines(source: str, with_comments: bool = True) -> set[str]:
    """Return the lines of `source` without whitespace, imports or trailing comments.

    With `with_comments`, a line that is commented out counts as code.
    """
    lines = (line.lstrip("# \t" if with_comments else " \t") for line in source.splitlines())
    code = (line.partition("#")[0] for line in lines if not line.startswith(("import ", "from ")))
    return {"".join(line.split()) for line in code} - {""}


def _parse_functions(source: str) -> list[ast.FunctionDef]:
    """Return the top-level functions of `source`, including named lambdas."""
    source = re.sub(r"(?m)^(\w+) *= *lambda\b([^:\n]*):", r"def \1(\2): return ", source)
    nodes = ast.parse(parse_code_cell(source).python).body
    return [node for node in nodes if isinstance(node, ast.FunctionDef)]


def _normalize_function(function: ast.FunctionDef) -> str:
    """Return the body of `function` without its docstring, and with its local names numbered."""
    names = [function.name]
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            names.append(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
    body = function.body[1:] if ast.get_docstring(function) else function.body
    numbers = {name: f"${index}" for index, name in enumerate(dict.fromkeys(names))}
    code = "\n".join(map(ast.unparse, body))
    return re.sub(r"(?<![\w.])\w+", lambda match: numbers.get(match[0], match[0]), code)
