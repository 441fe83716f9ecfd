"""Parses notebook files, whichever program or format version saved them."""

import json
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, from_dict

from autograder.course import CourseError

FILE_SIGNATURES = {b"%PDF": "a PDF", b"PK\3\4": "a zip or Word file", b"<": "a web page"}


class SubmissionRejectedError(Exception):
    """A file cannot be graded. The message is shown to the instructor and the student."""


def parse_notebook(data: bytes) -> NotebookNode:
    """Return `data` as a format 4 notebook, or raise `SubmissionRejectedError`.

    Every cell has a valid `cell_type`, a string `source` and a `metadata` dictionary.
    """
    try:
        notebook = json.loads(data, strict=False)
        if "worksheets" in notebook:
            notebook = nbformat.convert(nbformat.reader.reads(json.dumps(notebook)), 4)
        cells = [_normalize_cell(cell) for cell in notebook["cells"] if isinstance(cell, dict)]
        return from_dict({**notebook, "cells": cells})
    except MemoryError:  # a rejection is stored, and the file may be valid
        raise
    except Exception as error:  # nbformat raises arbitrary types for a corrupt format 3 notebook
        raise SubmissionRejectedError(_describe_unreadable_file(data.lstrip())) from error


def read_notebook(path: Path) -> NotebookNode:
    """Return the course notebook at `path`. Raise `CourseError` if it cannot be parsed."""
    try:
        return parse_notebook(path.read_bytes())
    except SubmissionRejectedError as error:
        raise CourseError(f"{path}: {error}") from error


def parse_cells_or_empty(data: bytes) -> list[NotebookNode]:
    """Return the cells of the notebook `data`, or [] if it cannot be parsed."""
    try:
        return parse_notebook(data).cells
    except SubmissionRejectedError:
        return []


def _normalize_cell(cell: dict[str, Any]) -> dict[str, Any]:
    metadata = to_dict_or_empty(cell.get("metadata"))
    if not isinstance(metadata.get("nbgrader"), dict):
        metadata.pop("nbgrader", None)
    return cell | {
        "cell_type": cell["cell_type"] if cell.get("cell_type") in ("code", "markdown") else "raw",
        "source": join_source_lines(cell.get("source")).replace("\r\n", "\n"),
        "metadata": metadata,
    }


def _describe_unreadable_file(data: bytes) -> str:
    for signature, file_type in FILE_SIGNATURES.items():
        if data.startswith(signature):
            return f"The file is {file_type}, not a notebook."
    if data.startswith(b"{"):
        return "The notebook is damaged or cut short, and cannot be read."
    return "The file is not a notebook." if data else "The file is empty."


def to_dict_or_empty(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def join_source_lines(value: object) -> str:
    """Return `value`, a string or a list of lines, as one string without lone surrogates."""
    text = "".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return text.encode(errors="replace").decode()
