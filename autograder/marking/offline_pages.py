"""Divide the unmarked answers among standalone pages, one for each marker."""

from collections import defaultdict
from copy import replace
from itertools import cycle, pairwise
from pathlib import Path

from autograder.common.files import compute_digest, write_atomically
from autograder.course import CourseError
from autograder.marking.answer_groups import AnswerGroup
from autograder.marking.models import LabView, OfflineAnswer, OfflineData
from autograder.marking.page import render_page
from autograder.marking.service import MarkingService


def write_offline_pages(
    service: MarkingService, marker_count: int, by_question: bool
) -> dict[Path, int]:
    """Write at most `marker_count` disjoint pages, and return the answer count of each by path."""
    lab_view = service.load_lab_view()
    unmarked_groups = [
        group
        for question in lab_view.questions
        for group in service.groups[question.cell_id].values()
        if group.first_entry.manual_share is None
    ]
    if not unmarked_groups:
        raise CourseError(f"Nothing is left to mark in {service.lab}.")
    partition_groups = partition_by_question if by_question else partition_by_student
    partitions = partition_groups(unmarked_groups, marker_count)
    output_directory = service.course.get_results_directory(service.lab) / "markers"
    for old_page in output_directory.glob("marker-*.html"):
        old_page.unlink()
    answer_counts = {}
    for marker_number, groups in enumerate(filter(None, partitions), 1):
        path = output_directory / f"marker-{marker_number}.html"
        page = build_offline_page(service, lab_view, groups, f"marker {marker_number}")
        write_atomically(path, page)
        answer_counts[path] = len(groups)
    return answer_counts


def partition_by_question(groups: list[AnswerGroup], marker_count: int) -> list[list[AnswerGroup]]:
    """Return `marker_count` lists of `groups` that keep each question whole, for consistency.

    With fewer written questions than markers, the lists are equal slices instead.
    """
    groups_by_question = defaultdict(list)
    for group in groups:
        groups_by_question[group.first_entry.question].append(group)
    if sum(not question.is_test for question in groups_by_question) < marker_count:
        boundaries = [len(groups) * index // marker_count for index in range(marker_count + 1)]
        return [groups[start:end] for start, end in pairwise(boundaries)]
    partitions: list[list[AnswerGroup]] = [[] for _ in range(marker_count)]
    for question_groups in sorted(groups_by_question.values(), key=len, reverse=True):
        min(partitions, key=len).extend(question_groups)
    return partitions


def partition_by_student(groups: list[AnswerGroup], marker_count: int) -> list[list[AnswerGroup]]:
    """Return `marker_count` lists of `groups`, with students assigned round-robin."""
    partitions: list[list[AnswerGroup]] = [[] for _ in range(marker_count)]
    student_ids = sorted({group.first_student_id for group in groups})
    partitions_by_student = dict(zip(student_ids, cycle(partitions)))
    for group in groups:
        partitions_by_student[group.first_student_id].append(group)
    return partitions


def build_offline_page(
    service: MarkingService, lab_view: LabView, groups: list[AnswerGroup], marker: str
) -> bytes:
    """Return the HTML of the page for `marker`, which embeds the answers of `groups`."""
    answers: dict[str, dict[str, OfflineAnswer]] = {}
    figure_indices: dict[str, int] = {}
    for group in groups:
        cell_id = group.first_entry.question.cell
        view = service.get_answer_view(cell_id, group.key)
        answers.setdefault(cell_id, {})[group.key] = OfflineAnswer(
            view=replace(view, figure_html=""),
            figure_index=figure_indices.setdefault(view.figure_html, len(figure_indices)),
            student_ids=sorted(group.entries),
        )
    questions = [
        replace(question, groups=[group for group in question.groups if group.key in group_keys])
        for question in lab_view.questions
        if (group_keys := answers.get(question.cell_id))
    ]
    offline_data = OfflineData(
        # These inputs must not change: a rewritten page finds its saved grades by this id.
        storage_id=compute_digest(str(service.course.root), service.lab, marker)[:16],
        marker=marker,
        lab_view=replace(lab_view, questions=questions),
        answers=answers,
        figures=list(figure_indices),
    )
    return render_page(service.lab, offline_data)
