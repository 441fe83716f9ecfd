"""Parses the verdicts and versions that the checks printed in a notebook's saved output.

The student controls this data. It can send an answer to manual review, and never earns a point.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nbformat import NotebookNode

from autograder.notebook.cells import get_cell_ids
from autograder.notebook.parsing import join_source_lines, to_dict_or_empty

# These patterns must match the output of every released hand-out: only add alternatives.
VERDICT_PATTERN = re.compile(
    r"\b(?P<passed>\w{1,99}) is right on every case"
    r"|earns (?P<share>a third|half|two thirds|all|\d{1,3}%) of the points"
    r"|(?P<blank>This is not written yet)"
    r"|\b(?P<failed>\w{1,99}) does not pass yet"
)
SHARES_BY_NAME = {"a third": 1 / 3, "half": 1 / 2, "two thirds": 2 / 3, "all": 1.0}
VERSION = r"\d[\w.+]{0,30}"
VERSIONS_PATTERN = re.compile(
    rf"Checking with (labsolvers {VERSION}, Python {VERSION}, NumPy {VERSION}, numba {VERSION})\."
)


@dataclass(frozen=True)
class SavedOutput:
    text: str  # of all outputs
    shares: dict[str, float]  # the highest that a check showed, by exercise; blanks are left out
    error_free_cells: set[str]  # the ids of cells that were executed without an error
    versions: str  # as `format_versions` gives them, or only Python's; empty if not recorded

    @property
    def python_version(self) -> tuple[int, ...]:
        """Major and minor, or an empty tuple if it was not recorded."""
        match = re.search(r"Python (\d+)\.(\d+)", self.versions)
        return tuple(map(int, match.groups())) if match else ()


def read_saved_output(notebook: NotebookNode) -> SavedOutput:
    """Return what the outputs and metadata of the submitted `notebook` record."""
    texts, error_free_cells = [], set()
    shares: dict[str, float] = {}
    for cell in notebook.cells:
        raw_outputs = cell.get("outputs")
        outputs = list(map(to_dict_or_empty, raw_outputs)) if isinstance(raw_outputs, list) else []
        texts.append("\n".join(map(_get_text, outputs)))
        for exercise, share in _iter_verdicts(texts[-1]):
            shares[exercise] = max(share, shares.get(exercise, 0.0))
        if cell.get("execution_count") and not any("ename" in output for output in outputs):
            error_free_cells.update(get_cell_ids(cell))
    text = "\n".join(texts)
    return SavedOutput(text, shares, error_free_cells, _find_versions(notebook, text))


def _get_text(output: dict) -> str:
    parts = [output.get(key) for key in ("text", "traceback", "evalue")]
    parts.append(to_dict_or_empty(output.get("data")).get("text/plain"))
    return "\n".join(map(join_source_lines, parts))


def _iter_verdicts(text: str) -> Iterator[tuple[str, float]]:
    """Yield the exercise and share of each check. A failed one states its share before its name."""
    share: float | None = 0.0
    for match in VERDICT_PATTERN.finditer(text):
        if match["passed"]:
            yield match["passed"], 1.0
        elif match["share"]:
            share = SHARES_BY_NAME.get(match["share"]) or int(match["share"].rstrip("%")) / 100
        elif match["blank"]:
            share = None
        elif share is not None:
            yield match["failed"], share


def _find_versions(notebook: NotebookNode, text: str) -> str:
    if match := VERSIONS_PATTERN.search(text):
        return match[1]
    metadata = to_dict_or_empty(notebook.get("metadata"))
    version = to_dict_or_empty(metadata.get("language_info")).get("version")
    return f"Python {version}" if re.fullmatch(VERSION, str(version)) else ""
