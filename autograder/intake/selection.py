"""Selects the notebook to grade from one student's uploads, and the files to keep with it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nbformat import NotebookNode

from autograder.common.files import (
    MAX_ATTACHED_BYTES,
    MAX_ATTACHED_FILES,
    MB,
    Files,
    is_attached_file,
    select_files_within_limits,
)
from autograder.common.formatting import format_truncated_list
from autograder.intake.download import ZIP_ERRORS
from autograder.intake.submitters import Upload
from autograder.notebook.cells import get_cell_ids
from autograder.notebook.lab_detection import detect_lab
from autograder.notebook.parsing import parse_cells_or_empty
from autograder.repair.cells import normalize_source

MAX_PATH_BYTES = 200
MAX_LISTED_REJECTIONS = 3


class Relevance(NamedTuple):
    """Ranks a real submission above a file submitted by mistake. Compared as a tuple."""

    has_answers: bool  # to the expected lab
    can_be_expected_lab: bool
    is_readable: bool


@dataclass(frozen=True)
class NotebookSummary:
    digest: str
    detected_lab: str  # empty if the notebook is unreadable or matches no lab
    answer_count: int  # answers that differ from the release
    relevance: Relevance


@dataclass(frozen=True)
class CandidateNotebook:
    upload: Upload
    path: Path
    summary: NotebookSummary


@dataclass
class NotebookSelection:
    selected: CandidateNotebook | None = None
    rejection_reason: str = ""  # why `selected` is None
    notes: list[str] = field(default_factory=list)
    unusable_uploads: list[Upload] = field(default_factory=list)  # blank, damaged or another lab


class NotebookSelector:
    """Ranks notebooks as submissions for `lab`. `releases` has each lab's released notebook."""

    def __init__(self, lab: str, releases: Mapping[str, NotebookNode]) -> None:
        self.lab = lab
        self._identifiers_by_lab = {
            name: _get_exercise_identifiers(_get_answer_cells(release, is_code=True))
            for name, release in releases.items()
        }
        self._written_answer_count = len(_get_answer_cells(releases[lab], is_code=False))
        self._release_sources = {normalize_source(cell.source) for cell in releases[lab].cells}

    def summarize_notebook(self, path: Path) -> NotebookSummary:
        data = path.read_bytes()
        cells = parse_cells_or_empty(data)
        lab = detect_lab(
            _get_exercise_identifiers(cells), self._identifiers_by_lab, self.lab, by_fraction=True
        )
        edited = [
            cell for cell in cells if normalize_source(cell.source) not in self._release_sources
        ]
        code_count = len(_get_exercise_identifiers(edited) & self._identifiers_by_lab[self.lab])
        markdown_count = sum(cell.cell_type == "markdown" for cell in edited)
        answer_count = code_count + min(markdown_count, self._written_answer_count)
        relevance = Relevance(
            has_answers=lab == self.lab and answer_count > 0,
            can_be_expected_lab=lab in (self.lab, ""),
            is_readable=bool(cells),
        )
        return NotebookSummary(hashlib.sha256(data).hexdigest(), lab, answer_count, relevance)

    def select_notebook(self, uploads: list[Upload]) -> NotebookSelection:
        """Return the best notebook in `uploads`, or the reason why none can be graded."""
        rejections = [u.entry.rejection_reason for u in uploads if u.entry.rejection_reason]
        rejections = rejections[:MAX_LISTED_REJECTIONS]
        candidates = [
            CandidateNotebook(upload, path, self.summarize_notebook(path))
            for upload in uploads
            if (path := upload.entry.notebook_path)
        ]
        candidates.sort(key=_get_rank_key, reverse=True)
        best = candidates[0] if candidates else None
        if rejections and not (best and best.summary.relevance.has_answers):
            # The rejected file may be the real submission.
            return NotebookSelection(rejection_reason=" ".join(rejections))
        if best is None:
            names = [upload.entry.name for upload in uploads if upload.entry.name]
            contents = f"only {format_truncated_list(names)}" if names else "the folder is empty"
            return NotebookSelection(rejection_reason=f"No notebook was sent: {contents}.")

        notes = [f"Left out: {reason}" for reason in rejections]
        alternatives = [
            f"{_get_short_name(other, uploads)} ({self.explain_rank(other.summary, best.summary)})"
            for other in candidates
            if other.summary.digest != best.summary.digest
        ]
        if alternatives:
            notes.append(
                f"Chose {_get_short_name(best, uploads)} "
                f"over {format_truncated_list(alternatives)}."
            )
        unusable = [c.upload for c in candidates if c.summary.relevance < best.summary.relevance]
        return NotebookSelection(best, notes=notes, unusable_uploads=unusable)

    def explain_rank(self, other: NotebookSummary, best: NotebookSummary) -> str:
        """Return the reason why `other` ranks below `best`."""
        if not other.relevance.is_readable:
            return "unreadable"
        if other.detected_lab != self.lab:
            return f"it is {other.detected_lab or 'not this lab'}"
        if other.answer_count < best.answer_count:
            return "fewer answers" if other.answer_count else "no answers"
        return "it looks earlier"


def _get_answer_cells(release: NotebookNode, *, is_code: bool) -> list[NotebookNode]:
    answers = (cell for cell in release.cells if cell.metadata.get("nbgrader", {}).get("solution"))
    return [cell for cell in answers if (cell.cell_type == "code") == is_code]


def _get_exercise_identifiers(cells: Sequence[NotebookNode]) -> set[str]:
    """Return the ids of `cells` and the functions that they define. Either may be missing."""
    ids = {label for cell in cells for label in get_cell_ids(cell)[:1]}
    return ids.union(*(re.findall(r"(?m)^def (\w+)", cell.source) for cell in cells))


def _get_rank_key(
    candidate: CandidateNotebook,
) -> tuple[Relevance, float, int, int, float, list[int]]:
    entry, metadata = candidate.upload.entry, candidate.upload.metadata
    return (
        candidate.summary.relevance,
        metadata.submission_order,
        candidate.summary.answer_count,
        metadata.attachment_id,
        entry.modified_at,
        [int(number) for number in re.findall(r"\d{1,9}", entry.name)],  # v10 is later than v9
    )


def _get_short_name(candidate: CandidateNotebook, uploads: list[Upload]) -> str:
    """Return the filename of `candidate` if it is unique in `uploads`, otherwise its path."""
    entry = candidate.upload.entry
    is_unique = sum(upload.entry.name == entry.name for upload in uploads) == 1
    return entry.name if is_unique else entry.path


def read_attached_files(
    notebook: CandidateNotebook, uploads: list[Upload]
) -> tuple[Files, list[str]]:
    """Return the other `uploads` by path relative to `notebook`, and notes on any omitted."""
    notebook_text = notebook.path.read_bytes().decode(errors="replace")
    sizes, readers = {}, {}
    # Oldest first, so that a file from a later attempt replaces an earlier one.
    for upload in sorted(
        uploads, key=lambda u: (u.metadata.submission_order, u.metadata.attachment_id)
    ):
        path = _get_relative_path(upload, notebook.upload, notebook_text)
        is_safe = len(path.encode()) <= MAX_PATH_BYTES and not re.search(r"[\0-\x1f:\\]", path)
        read_bytes = upload.entry.read_bytes
        if read_bytes and upload.metadata.is_student_file and is_safe and is_attached_file(path):
            sizes[path], readers[path] = upload.entry.size_bytes, read_bytes
    directories = {str(parent) for path in sizes for parent in PurePosixPath(path).parents}
    files = {}
    for path in select_files_within_limits(
        {p: size for p, size in sizes.items() if p not in directories}
    ):
        try:
            files[path] = readers[path]()
        except ZIP_ERRORS:
            continue
    if omitted := sorted(sizes.keys() - files.keys()):
        limits = f"{MAX_ATTACHED_FILES} files and {MAX_ATTACHED_BYTES // MB} MB"
        return files, [
            "Left out, as damaged or past the limits of "
            f"{limits}: {format_truncated_list(omitted)}."
        ]
    return files, []


def _get_relative_path(upload: Upload, notebook: Upload, notebook_text: str) -> str:
    directory, parts = notebook.parts[:-1], upload.parts
    if parts[: len(directory)] == directory:
        parts = parts[len(directory) :]
    path = PurePosixPath(*(part for part in parts if not part.lower().endswith(".zip")))
    if upload.metadata.attachment_id and path.stem not in notebook_text:
        # An attachment that is uploaded again gets a suffix: helpers-1.py.
        path = path.with_stem(re.sub(r"(?<=.)-\d+$", "", path.stem))
    return str(path)
