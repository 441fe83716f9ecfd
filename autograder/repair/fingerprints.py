"""Hashes each answer, so that a manual grade stays attached to the answer that it was given for.

Manual grades are stored under these hashes, so a change to their inputs needs a migration. The
inputs are only the student's content: points, statements and rendering do not affect them.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

from nbformat import NotebookNode
from nbgrader.utils import is_solution, is_task

from autograder.common.files import compute_digest, compute_file_digests
from autograder.gradebook.models import AutogradeResult, SubmittedAnswer
from autograder.notebook.cells import get_grade_id
from autograder.notebook.markup import get_image_url, strip_inline_images
from autograder.notebook.questions import list_questions
from autograder.repair.alignment import ANSWER_NOT_FOUND_MESSAGE, has_definition
from autograder.repair.cells import SubmittedCell

type FileDigests = Mapping[str, str]  # of the attached files, by relative path

BLANK_ANSWER = SubmittedAnswer("blank", is_blank=True)
MAX_PROSE_CHARACTERS = 2000  # stored for the similarity check
MAX_REFERENCE_WORDS = 20  # an answer this short may only refer to a file or to code
DEFINITION_PATTERN = re.compile(r"(?m)^(?:def |class )?(\w+)")


def extract_answers(
    cells: list[SubmittedCell], release: NotebookNode, attached_files: Mapping[str, bytes]
) -> dict[str, SubmittedAnswer]:
    """Return the answer in the aligned `cells` to each question of `release`, by grade id."""
    digests = compute_file_digests(attached_files)
    cells_by_id = {get_grade_id(cell.release_cell): cell for cell in cells if cell.release_cell}
    answers = {}
    for question in list_questions(release.cells):
        answer_cells = [cells_by_id[grade_id] for grade_id in question.answer_cells]
        first = answer_cells[0] if answer_cells else None
        if not first or is_task(first.release_cell) or first.source == ANSWER_NOT_FOUND_MESSAGE:
            # The answer could be in any cell or file, so all of the student's content is hashed.
            contents = [get_cell_content(cell, digests) for cell in cells if is_student_cell(cell)]
            answer = SubmittedAnswer(
                compute_digest(contents, get_unreferenced_digests(cells, digests))
            )
        elif all(cell.is_blank for cell in answer_cells):
            answer = BLANK_ANSWER
        elif first.cell_type == "code":
            answer = build_code_answer(answer_cells, cells, digests)
        else:
            answer = build_written_answer(first, cells, digests)
        answers[question.cell] = answer
    return answers


def build_code_answer(
    answer_cells: list[SubmittedCell], cells: list[SubmittedCell], digests: FileDigests
) -> SubmittedAnswer:
    """Return the answer in `answer_cells`. Its group key also covers the code that it can call."""
    other_cells = [cell for cell in cells if cell not in answer_cells and cell.cell_type == "code"]
    release_cells = [cell.release_cell for cell in answer_cells if cell.release_cell]
    redefinitions = [
        cell
        for cell in other_cells
        if any(has_definition(cell, release_cell) for release_cell in release_cells)
    ]
    fingerprint = compute_digest([cell.source.strip() for cell in answer_cells + redefinitions])

    student_cells = [
        cell
        for cell in other_cells
        if is_student_cell(cell) and not re.search(r"(?m)^AUTHORS", cell.source)
    ]
    helper_cells = [
        cell for cell in student_cells if not (cell.release_cell and is_solution(cell.release_cell))
    ]
    calling_source = "\n".join(cell.source for cell in answer_cells + helper_cells)
    used_names = set(re.findall(r"\w+", calling_source)) - {"def"}
    dependencies = [
        cell.source.strip()
        for cell in student_cells
        if cell in helper_cells or used_names.intersection(DEFINITION_PATTERN.findall(cell.source))
    ]
    module_digests = {path: digest for path, digest in digests.items() if path.endswith(".py")}
    return SubmittedAnswer(
        fingerprint, group_key=compute_digest(fingerprint, dependencies, module_digests)
    )


def build_written_answer(
    answer_cell: SubmittedCell, cells: list[SubmittedCell], digests: FileDigests
) -> SubmittedAnswer:
    """Return the answer in `answer_cell`. Its group key also covers the files and following code.

    So does the fingerprint of a short answer, which may only say "see the attached PDF".
    """
    following_cells = cells[cells.index(answer_cell) + 1 :]
    following_code = [
        cell.source.strip()
        for cell in takewhile(lambda cell: cell.release_cell is None, following_cells)
        if cell.cell_type == "code" and not cell.is_blank
    ]
    content = get_cell_content(answer_cell, digests)
    group_key = compute_digest(content, following_code, get_unreferenced_digests(cells, digests))
    prose = strip_inline_images(answer_cell.source)
    is_short = len(prose.split()) <= MAX_REFERENCE_WORDS
    return SubmittedAnswer(
        group_key if is_short else compute_digest(content),
        group_key=group_key,
        prose=prose[:MAX_PROSE_CHARACTERS],
    )


def is_student_cell(cell: SubmittedCell) -> bool:
    """Return whether the student added `cell` or edited an nbgrader cell, and it is not blank."""
    return not cell.is_blank and (
        cell.release_cell is None or bool(get_grade_id(cell.release_cell))
    )


def find_referenced_files(text: str, digests: FileDigests) -> list[str]:
    """Return the sorted paths in `digests` whose filename occurs in `text`."""
    text = unquote(text).casefold()
    return [path for path in sorted(digests) if PurePosixPath(path).name.casefold() in text]


def get_unreferenced_digests(cells: list[SubmittedCell], digests: FileDigests) -> list[str]:
    """Return the sorted digests of the files, except modules, that none of `cells` mentions."""
    if not digests:
        return []
    referenced_paths = find_referenced_files("\n".join(cell.source for cell in cells), digests)
    return sorted(
        digest
        for path, digest in digests.items()
        if path not in referenced_paths and not path.endswith(".py")
    )


def get_cell_content(cell: SubmittedCell, digests: FileDigests) -> list[list[str]]:
    """Return the words of `cell`, its attached images, and the digests of the files it mentions."""
    image_urls = sorted(map(get_image_url, cell.attachments.values()))
    referenced_digests = [digests[path] for path in find_referenced_files(cell.source, digests)]
    return [cell.source.split(), image_urls, referenced_digests]


def attach_result(answer: SubmittedAnswer, result: AutogradeResult) -> SubmittedAnswer:
    """Return `answer` with `result` included in its hashes, since other cells can change a result.

    A correct answer has no group key: a manual grade on it concerns that student alone.
    """
    share, group_key = round(result.share, 6), ""
    if answer.group_key and result.share < 1:
        group_key = compute_digest(answer.group_key, share, result.headline, result.review_reason)
    return replace(
        answer,
        fingerprint=compute_digest(answer.fingerprint, share),
        group_key=group_key,
        is_blank=answer.is_blank and result.share == 0 and not result.review_reason,
        result=result,
    )
