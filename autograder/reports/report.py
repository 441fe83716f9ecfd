"""Computes and writes the class report, a self-contained HTML page."""

import math
import os
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from urllib.parse import quote

from autograder.bundle import read_released_notebook
from autograder.common.files import write_atomically
from autograder.course import Course
from autograder.gradebook.models import RubricItem
from autograder.gradebook.rubrics import read_marking_guides
from autograder.gradebook.scores import QuestionScore, ScoreTable, StudentScore
from autograder.notebook.questions import Question, get_question_statement
from autograder.reports.review_items import collect_review_items
from autograder.reports.similarity import SimilarAnswers, find_similar_answers
from autograder.reports.templates import get_template

MAX_HISTOGRAM_BINS = 13  # so that a label such as 14–15 fits under each bar


@dataclass
class MistakeSummary:
    """The students who made one mistake in one exercise."""

    question: Question
    name: str  # empty for unrecognised failures
    rows: list[StudentScore]

    @property
    def most_common_headline(self) -> str:
        return statistics.mode(
            row.question_scores[self.question.cell].result.headline for row in self.rows
        )


@dataclass
class WrittenQuestionStats:
    """The class's manual grades for one written question."""

    question: Question
    graded_scores: list[QuestionScore]
    pending_count: int
    blank_count: int
    item_counts: dict[RubricItem, int]  # the number of graded answers with each rubric item

    @property
    def mean(self) -> float:
        return statistics.fmean(score.points or 0.0 for score in self.graded_scores)


class ClassReport:
    """The statistics of one lab that both report.html and the printed summary show."""

    def __init__(self, course: Course, table: ScoreTable) -> None:
        self.table = table
        self.path = course.get_results_directory(table.lab) / "report.html"
        self.scores = [row.score or 0.0 for row in table.graded_rows]
        self.median = statistics.median(self.scores) if self.scores else None
        self.pending_count = count_pending_groups(table)
        self.review_items = collect_review_items(table)
        self.similar_answers = collect_similar_answers(course, table)
        self.mistakes = summarize_mistakes(table)

    def write_page(self) -> None:
        table, lab = self.table, self.table.lab
        page = get_template("report.html.j2").render(
            report=self,
            table=table,
            name_counts=Counter(row.submission.name for row in table.rows),
            mean=statistics.fmean(self.scores) if self.scores else None,
            histogram=compute_histogram(self.scores, table.max_score),
            pass_counts={
                question: count_passes(table, question) for question in table.test_questions
            },
            written_stats=[
                compute_written_stats(table, question) for question in table.written_questions
            ],
            feedback_urls={
                row.student: quote(os.fsencode(f"../../feedback/{row.student}/{lab}/{lab}.html"))
                for row in table.rows
            },
        )
        write_atomically(self.path, page.encode(errors="replace"))


def count_pending_groups(table: ScoreTable) -> int:
    """Return the number of answers that need a manual grade, counting identical ones once."""
    groups = {
        (score.question.cell, score.answer.group_key or row.student)
        for row in table.rows
        for score in row.pending_scores
    }
    return len(groups)


def count_passes(table: ScoreTable, question: Question) -> int:
    return sum(row.question_scores[question.cell].result.share == 1 for row in table.graded_rows)


def collect_similar_answers(course: Course, table: ScoreTable) -> list[SimilarAnswers]:
    """Return the groups of similar answers for every written question of `table`."""
    guides = read_marking_guides(course, table.lab)
    cells = read_released_notebook(course, table.lab).cells
    groups: list[SimilarAnswers] = []
    for question in table.written_questions:
        model_answer = guides[question.cell].model_answer if question.cell in guides else ""
        statement = "\n".join(cell.source for cell in get_question_statement(cells, question))
        groups += find_similar_answers(question, table.graded_rows, model_answer, statement)
    return groups


def compute_written_stats(table: ScoreTable, question: Question) -> WrittenQuestionStats:
    scores = [row.question_scores[question.cell] for row in table.graded_rows]
    graded_scores = [score for score in scores if score.manual_share is not None]
    pending_count = sum(score.needs_manual_grade for score in scores)
    blank_count = len(scores) - len(graded_scores) - pending_count
    rubric = scores[0].rubric if scores else ()
    item_counts = {item: sum(item in score.items for score in graded_scores) for item in rubric}
    return WrittenQuestionStats(question, graded_scores, pending_count, blank_count, item_counts)


def summarize_mistakes(table: ScoreTable) -> list[MistakeSummary]:
    """Return the mistakes, most common first, excluding blanks and results that need review."""
    rows_by_mistake = defaultdict(list)
    for row in table.graded_rows:
        for score in row.test_scores:
            if score.result.share < 1 and not (score.is_unattempted or score.result.review_reason):
                rows_by_mistake[score.question, score.result.mistake].append(row)
    return sorted(
        (
            MistakeSummary(question, name, rows)
            for (question, name), rows in rows_by_mistake.items()
        ),
        key=lambda mistake: (-len(mistake.rows), mistake.question.cell, mistake.name),
    )


def compute_histogram(scores: list[float], max_score: float) -> dict[str, int]:
    """Return the number of `scores` in each bin, by its label. The bin width is an integer."""
    upper_limit = max([max_score, *scores])
    width = math.ceil((upper_limit + 1) / MAX_HISTOGRAM_BINS)
    counts = Counter(int(score // width) * width for score in scores)
    last = int(upper_limit)
    bins = [(low, min(low + width - 1, last)) for low in range(0, last + 1, width)]
    return {f"{low}–{high}" if low < high else f"{low}": counts[low] for low, high in bins}
