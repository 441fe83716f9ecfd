"""Reads a submitted notebook's cells, keeping only the fields that grading needs."""

from dataclasses import dataclass, field
from typing import Self

from nbformat import NotebookNode

from autograder.notebook.cells import get_cell_ids
from autograder.notebook.markup import sanitize_outputs, strip_inline_images
from autograder.notebook.parsing import SubmissionRejectedError, parse_notebook, to_dict_or_empty
from autograder.notebook.questions import POINTS_LABEL_PATTERN

MAX_CELLS = 1000
MAX_CHARACTERS = 500_000


@dataclass(eq=False)
class SubmittedCell:
    """A mutable cell of a submission. Cells compare by identity, so duplicates stay distinct."""

    cell_type: str
    source: str
    ids: list[str] = field(default_factory=list)
    outputs: list[NotebookNode] = field(default_factory=list)
    attachments: dict[str, object] = field(default_factory=dict)
    release_cell: NotebookNode | None = None  # None if it matches no cell of the release

    @classmethod
    def from_release_cell(cls, release_cell: NotebookNode) -> Self:
        return cls(release_cell.cell_type, release_cell.source, release_cell=release_cell)

    @property
    def is_unchanged(self) -> bool:
        if self.release_cell is None:
            return False
        return normalize_source(self.source) == normalize_source(self.release_cell.source)

    @property
    def is_blank(self) -> bool:
        return self.is_unchanged or normalize_source(self.source) in ("", "YOURANSWERHERE")

    @property
    def is_student_text(self) -> bool:
        return self.cell_type != "code" and not self.is_blank


def normalize_source(text: str) -> str:
    """Return `text` without whitespace or "(3 points)" labels, which vary between releases."""
    return "".join(POINTS_LABEL_PATTERN.sub("", text).split())


def read_cells(data: bytes) -> list[SubmittedCell]:
    """Return the cells of the notebook `data`, or raise `SubmissionRejectedError`."""
    cells = parse_notebook(data).cells
    if len(cells) > MAX_CELLS:
        raise SubmissionRejectedError(
            f"The notebook has {len(cells):,} cells, over the limit of {MAX_CELLS:,}."
        )
    if sum(len(strip_inline_images(cell.source)) for cell in cells) > MAX_CHARACTERS:
        raise SubmissionRejectedError(
            f"The notebook has over {MAX_CHARACTERS:,} characters of code and text."
        )
    return [
        SubmittedCell(
            cell.cell_type,
            cell.source,
            get_cell_ids(cell),
            list(sanitize_outputs(cell.get("outputs"))),
            to_dict_or_empty(cell.get("attachments")),
        )
        for cell in cells
    ]
