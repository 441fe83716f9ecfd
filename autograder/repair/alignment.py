"""Matches submitted cells to release cells, removes duplicates, and restores missing cells."""

import re
from itertools import takewhile

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_locked, is_solution

from autograder.bundle import Bundle
from autograder.notebook.cells import get_grade_id, is_test
from autograder.notebook.lab_detection import detect_lab
from autograder.notebook.parsing import SubmissionRejectedError
from autograder.notebook.questions import HEADING_PATTERN, list_questions
from autograder.notebook.statements import get_bound_names, parse_code_cell
from autograder.repair.cells import SubmittedCell, normalize_source

ANSWER_NOT_FOUND_MESSAGE = (
    "No answer was found here. It may be in another text cell of the notebook."
)
QUESTION_HEADING_PATTERN = re.compile(r"(?i)\W*(question|answer|exercise|q)\W*\d")


class CellAligner:
    """Edits `cells` in place until each graded release cell has exactly one matching cell."""

    def __init__(self, cells: list[SubmittedCell], bundle: Bundle) -> None:
        self.cells, self.bundle = cells, bundle
        self.release_cells: list[NotebookNode] = bundle.notebook.cells
        self.repairs: dict[str, list[str]] = {}  # the repaired cells' titles, by description
        self.written_titles = {
            question.cell: question.title
            for question in list_questions(self.release_cells)
            if not question.is_test
        }

    def align_cells(self) -> None:
        """Apply every repair. Raise `SubmissionRejectedError` if the cells are not this lab's."""
        self.match_release_cells()
        self.reject_other_lab()
        nbgrader_cells = [cell for cell in self.release_cells if get_grade_id(cell)]
        for release_cell in nbgrader_cells:
            self.deduplicate_cell(release_cell)
        written_cells = list(filter(is_written_answer, nbgrader_cells))
        has_unmatched_text = any(cell.is_student_text for cell in self.get_unmatched_cells())
        for release_cell in written_cells:
            self.recover_written_answer(release_cell)
        for release_cell in nbgrader_cells:
            if not self.get_matching_cells(release_cell):
                self.restore_cell(release_cell)
        # nbgrader scores a blank answer 0. One that may be in another cell needs manual review.
        for cell in self.cells:
            if has_unmatched_text and cell.release_cell in written_cells and cell.is_blank:
                cell.source = ANSWER_NOT_FOUND_MESSAGE

    def record_repair(self, description: str, release_cell: NotebookNode) -> None:
        grade_id = get_grade_id(release_cell)
        self.repairs.setdefault(description, []).append(self.written_titles.get(grade_id, grade_id))

    def get_matching_cells(self, release_cell: NotebookNode) -> list[SubmittedCell]:
        return [cell for cell in self.cells if cell.release_cell is release_cell]

    def get_unmatched_cells(self) -> list[SubmittedCell]:
        return [cell for cell in self.cells if cell.release_cell is None]

    def get_preceding_release_cells(self, release_cell: NotebookNode) -> list[NotebookNode]:
        return list(takewhile(lambda cell: cell is not release_cell, self.release_cells))

    def insert_cell_after(self, previous: SubmittedCell, cell: SubmittedCell) -> None:
        self.cells.insert(self.cells.index(previous) + 1, cell)

    def match_release_cells(self) -> None:
        """Set each cell's `release_cell` by id, else by equal source, else by similar source."""
        cells_by_id = {
            cell_id: cell
            for cell in self.release_cells
            for cell_id in (cell.get("id"), get_grade_id(cell))
        }
        sources = [normalize_source(cell.source) for cell in self.release_cells]
        cells_by_source = {
            source: cell
            for source, cell in zip(sources, self.release_cells, strict=True)
            if sources.count(source) == 1
        }
        for cell in self.cells:
            id_match = next(filter(None, map(cells_by_id.get, cell.ids)), None)
            cell.release_cell = id_match or cells_by_source.get(normalize_source(cell.source))
        for release_cell in self.release_cells:
            if not (is_solution(release_cell) or self.get_matching_cells(release_cell)):
                for cell in self.get_unmatched_cells():
                    if is_similar_cell(cell, release_cell):
                        cell.release_cell = release_cell
                        break

    def reject_other_lab(self) -> None:
        """Raise `SubmissionRejectedError` if the cells match another lab or contain no answer."""
        is_answer_present = [
            any(c.release_cell is answer or has_definition(c, answer) for c in self.cells)
            for answer in filter(is_code_answer, self.release_cells)
        ]
        if is_answer_present and all(is_answer_present):
            return
        expected_lab = self.bundle.lab
        identifiers = {
            identifier
            for cell in self.cells
            for identifier in (*cell.ids, normalize_source(cell.source))
        }
        releases = self.bundle.other_labs | {expected_lab: self.bundle.notebook}
        identifiers_by_lab = {
            lab: get_cell_identifiers(release.cells) for lab, release in releases.items()
        }
        detected_lab = detect_lab(identifiers, identifiers_by_lab, expected_lab)
        if detected_lab not in ("", expected_lab):
            raise SubmissionRejectedError(f"The notebook is {detected_lab}, not {expected_lab}.")
        has_grade_cell = any(c.release_cell and is_grade(c.release_cell) for c in self.cells)
        if not any(is_answer_present) and not has_grade_cell:
            raise SubmissionRejectedError(
                f"The notebook holds none of the answers of {expected_lab}."
            )

    def deduplicate_cell(self, release_cell: NotebookNode) -> None:
        """Leave at most one match of `release_cell`, with its cell type and any locked source."""
        copies = self.get_matching_cells(release_cell)
        if len(copies) > 1:
            self.record_repair(
                "Duplicated, and taken in the order in which the notebook runs", release_cell
            )
        if any(cell.cell_type != release_cell.cell_type for cell in copies):
            self.record_repair("Changed back to the right type of cell", release_cell)
        if any(get_grade_id(release_cell) not in cell.ids for cell in copies):
            self.record_repair(
                "Recognised by their content, since their labels were lost", release_cell
            )
        if is_code_answer(release_cell) and all(cell.is_unchanged for cell in copies):
            copies += self.recover_code_answer(release_cell)
        if not copies:
            return
        for cell in copies:
            if cell.cell_type != release_cell.cell_type:
                cell.cell_type, cell.source = release_cell.cell_type, strip_code_fences(cell.source)

        edited_copies = [cell for cell in copies if not cell.is_unchanged]
        if is_locked(release_cell):
            selected = SubmittedCell.from_release_cell(release_cell)
            self.insert_cell_after(copies[-1 if is_test(release_cell) else 0], selected)
            if edited_copies:  # they stay as unmatched cells, because they may add an import
                self.record_repair("Edited though locked, and restored", release_cell)
        else:
            selected = (edited_copies or copies)[-1]
        for cell in copies:
            if cell is not selected:
                cell.release_cell = None
                if cell not in edited_copies:
                    self.cells.remove(cell)
        if not is_locked(release_cell) and release_cell.cell_type == "markdown":
            self.merge_cells(edited_copies, selected)

    def recover_code_answer(self, release_cell: NotebookNode) -> list[SubmittedCell]:
        """Match `release_cell` to an answer defined in another cell. Return [the match], or [].

        Otherwise the unchanged starter code could overwrite the student's definition.
        """
        candidates = [
            c for c in self.cells if not c.is_unchanged and has_definition(c, release_cell)
        ]
        if not candidates:
            return []
        self.record_repair("Found by name, outside the cell that was meant for them", release_cell)
        candidates = [cell for cell in candidates if cell.release_cell is None] or candidates
        selected = max(reversed(candidates), key=lambda cell: cell.cell_type == "code")
        if selected.release_cell is not None:  # a cell can match only one release cell
            placeholder = SubmittedCell(
                "code", f"# The answer to {get_grade_id(release_cell)} is in the cell above."
            )
            self.insert_cell_after(selected, placeholder)
            selected = placeholder
        selected.release_cell = release_cell
        return [selected]

    def recover_written_answer(self, release_cell: NotebookNode) -> None:
        """Merge the student's text for `release_cell` into one matching cell.

        The text may be in the answer cell, below the statement, or below a heading such as "Q2".
        """
        answer_cells = self.get_matching_cells(release_cell)
        if any(cell.is_student_text for cell in answer_cells):
            continuation_cells = self.find_continuation_cells(answer_cells[0])
            self.merge_cells(answer_cells + continuation_cells, answer_cells[0])
            return
        start_cells = answer_cells
        if preceding := self.get_preceding_release_cells(release_cell):
            statement = preceding[-1]
            start_cells = [
                *self.get_matching_cells(statement),
                *answer_cells,
                *self.find_heading_cells(statement),
            ]
        candidates = (self.collect_text_cells(start, release_cell) for start in start_cells)
        if parts := next(filter(None, candidates), []):
            self.record_repair(
                "Written answers taken from the text beside the question", release_cell
            )
            for cell in answer_cells:
                if cell not in parts:
                    self.cells.remove(cell)
            parts[-1].cell_type, parts[-1].release_cell = "markdown", release_cell
            self.merge_cells(parts, parts[-1])

    def find_heading_cells(self, statement: NotebookNode) -> list[SubmittedCell]:
        """Return the unmatched text cells that start with the question number in `statement`."""
        title = re.search(r"Question (\d+)", statement.source)
        if not title:
            return []
        pattern = re.compile(rf"(?i)\W*(question|answer|q)\W*{title[1]}\b")
        text_cells = (cell for cell in self.get_unmatched_cells() if cell.cell_type != "code")
        return [cell for cell in text_cells if pattern.match(cell.source)]

    def find_continuation_cells(self, answer: SubmittedCell) -> list[SubmittedCell]:
        """Return the student's text cells after `answer`, up to a heading or a matched cell."""

        def is_continuation(cell: SubmittedCell) -> bool:
            is_heading = cell.cell_type != "code" and (
                HEADING_PATTERN.search(cell.source) or QUESTION_HEADING_PATTERN.match(cell.source)
            )
            return cell.release_cell is None and not is_heading

        following_cells = takewhile(is_continuation, self.cells[self.cells.index(answer) + 1 :])
        return [cell for cell in following_cells if cell.is_student_text]

    def collect_text_cells(
        self, start: SubmittedCell, release_cell: NotebookNode
    ) -> list[SubmittedCell]:
        """Return the student's text cells from `start` up to a match of another release cell.

        If `start` is unmatched, the next question heading also ends the range.
        """
        parts = []
        for cell in self.cells[self.cells.index(start) :]:
            is_heading = start.release_cell is None and QUESTION_HEADING_PATTERN.match(cell.source)
            if cell is not start and (is_heading or cell.release_cell not in (None, release_cell)):
                break
            if cell.is_student_text:
                parts.append(cell)
        return parts

    def merge_cells(self, parts: list[SubmittedCell], target: SubmittedCell) -> None:
        """Move the distinct sources and attachments of `parts` into `target`; remove the others."""
        target.source = "\n\n".join(dict.fromkeys(part.source for part in parts)) or target.source
        for part in parts:
            if part is not target:
                target.attachments = part.attachments | target.attachments
                self.cells.remove(part)

    def restore_cell(self, release_cell: NotebookNode) -> None:
        """Insert a copy of the missing `release_cell` after its nearest matched predecessor."""
        if not (is_grade(release_cell) or is_solution(release_cell) or is_locked(release_cell)):
            return
        if get_grade_id(release_cell) not in self.bundle.added_cells:
            self.record_repair("Missing, and put back", release_cell)
        preceding = self.get_preceding_release_cells(release_cell)
        matches = next(filter(None, map(self.get_matching_cells, reversed(preceding))), [])
        index = self.cells.index(matches[0]) + 1 if matches else 0
        self.cells.insert(index, SubmittedCell.from_release_cell(release_cell))
        if is_written_answer(release_cell) and preceding:
            statement = preceding[-1]
            if statement.cell_type == "markdown" and not self.get_matching_cells(statement):
                self.cells.insert(index, SubmittedCell.from_release_cell(statement))


def is_code_answer(release_cell: NotebookNode) -> bool:
    return release_cell.cell_type == "code" and is_solution(release_cell)


def is_written_answer(release_cell: NotebookNode) -> bool:
    return release_cell.cell_type == "markdown" and is_solution(release_cell)


def strip_code_fences(text: str) -> str:
    return re.sub(r"(?m)^```\w*$", "", text)


def has_definition(cell: SubmittedCell, release_cell: NotebookNode) -> bool:
    """Return whether `cell` defines the name that `release_cell` asks for.

    The search is textual, so that a code cell with a syntax error also matches.
    """
    bound_names, grade_id = get_bound_names(release_cell.source), get_grade_id(release_cell)
    name_pattern = grade_id if grade_id in bound_names else "|".join(bound_names)
    pattern = rf"(?m)^( *(def|class) +({name_pattern})\b|({name_pattern}) *=[^=])"
    is_code = cell.cell_type == "code" or not parse_code_cell(strip_code_fences(cell.source)).error
    return bool(name_pattern and re.search(pattern, cell.source) and is_code)


def is_similar_cell(cell: SubmittedCell, release_cell: NotebookNode) -> bool:
    """Return whether `cell` has the type and more than half of the lines of `release_cell`."""
    lines, release_lines = (
        set(map(normalize_source, source.splitlines())) - {""}
        for source in (cell.source, release_cell.source)
    )
    shared_count = len(lines & release_lines)
    return cell.cell_type == release_cell.cell_type and 2 * shared_count > len(release_lines)


def get_cell_identifiers(cells: list[NotebookNode]) -> set[str]:
    """Return the grade ids and normalised sources of `cells`."""
    return {get_grade_id(cell) for cell in cells} | {normalize_source(c.source) for c in cells}
