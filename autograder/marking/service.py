"""Read and save the marking page's data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nbformat import NotebookNode

from autograder.bundle import read_instructor_files, read_released_notebook
from autograder.common.files import compute_digest, find_attached_files
from autograder.common.formatting import format_number
from autograder.course import CourseError
from autograder.gradebook.models import AnswerKey, RubricItem
from autograder.gradebook.rubrics import MarkingGuide, read_marking_guides
from autograder.gradebook.sync import GradebookSession
from autograder.lab_context import LabContext
from autograder.marking.answer_groups import AnswerGroup, group_answers, save_manual_grade
from autograder.marking.answer_html import render_answer, render_figure
from autograder.marking.models import (
    AnswerView,
    Change,
    GradeChange,
    GradeInput,
    GroupView,
    LabView,
    QuestionView,
    RubricChange,
    RubricItemView,
    SaveResult,
)
from autograder.notebook.markup import (
    ImageResolver,
    render_markdown,
    render_markdown_cached,
    render_markdown_cell,
)
from autograder.notebook.parsing import read_notebook
from autograder.notebook.questions import Question, get_question_statement

STALE_ANSWER_MESSAGE = "This answer has been replaced by a newer one, so nothing was saved for it."
CONFLICT_MESSAGE = "Someone else has changed this. Their version is shown, and yours was not saved."


class MarkingService:
    """The data of an open lab for the marking page. Grades are saved under the name `marker`.

    Call `load_lab_view` first: the other methods look up the groups that it loads.
    """

    def __init__(self, context: LabContext, marker: str) -> None:
        self.context, self.marker = context, marker
        self.course, self.lab = context.course, context.lab
        self.groups: dict[str, dict[str, AnswerGroup]] = {}  # by cell id, then by group key
        self.graded_duplicates: dict[tuple[str, str], list[AnswerGroup]] = {}
        self.student_names: dict[str, str] = {}  # by student id

    def load_lab_view(self) -> LabView:
        """Reload the groups from the gradebook, and return the questions that have any."""
        table = self.context.read_score_table()
        guides = read_marking_guides(self.course, self.lab)
        if not table.graded_rows:
            raise CourseError(f"No work for {self.lab} has been graded. Run optlab grade first.")
        with self.context.open_gradebook() as session:
            rubrics = sync_rubrics(session, guides)
        self.student_names = {row.student: row.submission.name for row in table.graded_rows}
        self.groups = group_answers(
            {
                AnswerKey(row.student, cell_id): entry
                for row in table.rows
                for cell_id, entry in row.question_scores.items()
            }
        )
        self.graded_duplicates = index_graded_duplicates(self.groups)
        release_cells = read_released_notebook(self.course, self.lab).cells
        release_files = read_instructor_files(self.course, self.lab)
        source_paths = find_attached_files(self.course.get_source_path(self.lab))
        source_files = {name: path.read_bytes() for name, path in source_paths.items()}

        def build_question_view(question: Question) -> QuestionView:
            model_answer, notes = "", ""
            if guide := guides.get(question.cell):
                model_answer = render_markdown(
                    guide.model_answer, guide.attachments, ImageResolver(source_files)
                )
                notes = render_markdown_cached(guide.marker_notes) if guide.marker_notes else ""
            statement = get_question_statement(release_cells, question)
            return QuestionView(
                cell_id=question.cell,
                title=question.title,
                max_points=question.points,
                is_code=question.is_test,
                statement_html="".join(
                    render_markdown_cell(cell, release_files) for cell in statement
                ),
                model_answer_html=model_answer,
                marker_notes_html=notes,
                rubric=build_rubric_view(rubrics.get(question.cell, [])),
                groups=[build_group_view(group) for group in self.groups[question.cell].values()],
            )

        questions = [
            build_question_view(question)
            for question in [*table.written_questions, *table.test_questions]
            if question.cell in self.groups
        ]
        return LabView(lab=self.lab, questions=questions)

    def get_answer_view(self, cell_id: str, group_key: str) -> AnswerView:
        """Return the answer of the group `group_key`, or a notice if no student still has it."""
        group = self.groups.get(cell_id, {}).get(group_key)
        notebook = self.find_current_notebook(cell_id, group) if group else None
        if group is None or notebook is None:
            return AnswerView(answer_html=f"<p>{STALE_ANSWER_MESSAGE}</p>")
        student_id, cells = notebook
        entry = group.first_entry
        return AnswerView(
            answer_html=render_answer(cells, entry),
            figure_html=render_figure(cells, entry.question),
            student_id=student_id,
            student_names=[self.student_names[member] for member in sorted(group.entries)],
            filenames=list(
                find_attached_files(self.course.get_submission_path(student_id, self.lab))
            ),
            other_grades=[
                f"{format_number(duplicate.first_entry.points)} by {duplicate.first_entry.marker}"
                for duplicate in self.graded_duplicates.get((cell_id, entry.answer.group_key), [])
                if duplicate is not group
            ],
        )

    def find_current_notebook(
        self, cell_id: str, group: AnswerGroup
    ) -> tuple[str, list[NotebookNode]] | None:
        """Return the id and notebook cells of a student who still has the answer of `group`.

        `optlab grade` may have replaced answers since the groups were loaded.
        """
        with self.context.open_gradebook() as session:
            for student_id, entry in sorted(group.entries.items()):
                answer = session.repository.get_answers(student_id, cell_id).get(
                    AnswerKey(student_id, cell_id)
                )
                if answer and answer.fingerprint == entry.answer.fingerprint:
                    return student_id, read_notebook(
                        self.course.get_autograded_path(student_id, self.lab)
                    ).cells
        return None

    def save_changes(self, changes: Sequence[Change]) -> list[SaveResult]:
        """Apply `changes` in order, in one transaction, and return the result of each.

        A change is rejected if the stored value is neither its previous value nor its new one.
        Accepting the new value lets the page resend a request whose response was lost.
        """
        with self.context.edit_manual_grades({change.cell_id for change in changes}) as session:
            return [
                save_rubric(session, change)
                if isinstance(change, RubricChange)
                else self.save_grade(session, change)
                for change in changes
            ]

    def save_grade(self, session: GradebookSession, change: GradeChange) -> SaveResult:
        group = self.reload_group(session, change.cell_id, change.group_key)
        if group is None:
            return SaveResult(error=STALE_ANSWER_MESSAGE)
        entry = group.first_entry
        known_item_ids = {item.id for item in entry.rubric}.union(change.previous.items)
        expected = [grade.restrict_to(entry.rubric) for grade in (change.previous, change.grade)]
        has_unknown_items = not known_item_ids.issuperset(change.grade.items)
        if has_unknown_items or GradeInput.from_entry(entry) not in expected:
            return SaveResult(error=CONFLICT_MESSAGE, group=build_group_view(group))
        save_manual_grade(session, group.first_student_id, entry, change.grade, self.marker)
        return SaveResult()

    def reload_group(
        self, session: GradebookSession, cell_id: str, group_key: str
    ) -> AnswerGroup | None:
        """Return the group as it is stored. For speed, only its known members are read."""
        cached_group = self.groups.get(cell_id, {}).get(group_key)
        entries = {}
        for student_id in cached_group.entries if cached_group else ():
            entries.update(session.get_question_scores(cell_id, student_id))
        return group_answers(entries).get(cell_id, {}).get(group_key)


def save_rubric(session: GradebookSession, change: RubricChange) -> SaveResult:
    stored_rubric = session.repository.get_rubrics().get(change.cell_id, [])
    previous_rubric = [item.to_item() for item in change.previous]
    new_rubric = [item.to_item() for item in change.rubric]
    if stored_rubric not in (previous_rubric, new_rubric):
        return SaveResult(error=CONFLICT_MESSAGE, rubric=build_rubric_view(stored_rubric))
    session.repository.set_rubric(change.cell_id, new_rubric)
    return SaveResult(rubric=build_rubric_view(new_rubric))


def sync_rubrics(
    session: GradebookSession, guides: Mapping[str, MarkingGuide]
) -> dict[str, list[RubricItem]]:
    """Store the rubric of each new or edited guide, and return all rubrics by cell id.

    A rubric stops following its guide once a manual grade uses its items.
    """
    guide_digests = session.repository.get_setting("guides", {})
    rubrics = session.repository.get_rubrics()
    for cell_id, guide in guides.items():
        guide_digest = compute_digest(
            [{"id": item.id, "share": item.share, "text": item.text} for item in guide.items]
        )
        is_changed = guide_digests.get(cell_id) != guide_digest
        if is_changed and not any(
            grade.items for grade in session.repository.get_manual_grades(cell=cell_id)
        ):
            guide_digests[cell_id], rubrics[cell_id] = guide_digest, guide.items
            session.repository.set_rubric(cell_id, guide.items)
    session.repository.set_setting("guides", guide_digests)
    return rubrics


def index_graded_duplicates(
    groups_by_cell: Mapping[str, Mapping[str, AnswerGroup]],
) -> dict[tuple[str, str], list[AnswerGroup]]:
    """Return the manually graded groups, by cell id and the hash that identical answers share."""
    index = defaultdict(list)
    for cell_id, groups in groups_by_cell.items():
        for group in groups.values():
            entry = group.first_entry
            if entry.answer.group_key and entry.manual_share is not None:
                index[cell_id, entry.answer.group_key].append(group)
    return index


def build_group_view(group: AnswerGroup) -> GroupView:
    return GroupView(
        key=group.key,
        student_count=len(group.entries),
        grade=GradeInput.from_entry(group.first_entry),
        automatic_share=group.first_entry.automatic_share,
        diagnosis=group.diagnosis,
        review_notice=group.review_notice,
    )


def build_rubric_view(items: Iterable[RubricItem]) -> list[RubricItemView]:
    return [
        RubricItemView(
            id=item.id, share=item.share, text=item.text, html=render_markdown_cached(item.text)
        )
        for item in items
    ]
