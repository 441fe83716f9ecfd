"""Detect a stale function: one whose cell was run again and failed before redefining it."""

import ast
import linecache
import re

from .execution.student_code import StudentCode


def explain_stale_definition(code: StudentCode, history: list[str]) -> str:
    """Return a message if a function of `code` is stale, or "". `history` lists the cells run."""
    cells = [cell.strip() for cell in history]
    for function in filter(code.is_current, code.functions):
        name = function.__name__
        source = "".join(linecache.getlines(function.__code__.co_filename)).strip()
        if source not in cells:
            continue
        for cell in reversed(history):
            if cell.strip() == source or re.search(rf"^{name} *=", cell, re.MULTILINE):
                break
            if failure := _describe_cell_failure(cell, name):
                return (
                    f"The last run of the cell that defines {name} {failure}, so this is still "
                    f"an older {name}. Mend that cell, and run it again."
                )
    return ""


def _describe_cell_failure(cell: str, name: str) -> str:
    """Return why `cell` failed to define `name`, or "" if it contains no such definition."""
    if not re.search(rf"\bdef +{name}\b", cell):
        return ""
    try:
        compile(cell, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except SyntaxError as error:
        return f"stopped at line {error.lineno} ({type(error).__name__}: {error.msg})"
    has_definition = any(
        getattr(statement, "name", "") == name for statement in ast.parse(cell).body
    )
    return "stopped with an error" if has_definition else ""
