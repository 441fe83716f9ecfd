"""Stateful test: random sequences of commands, compared with an independent model.

For a long run: TERMS=300 pytest tests/autograder/gradebook/test_term.py
"""

import math
import os
import re
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from lms_fixtures import (
    LAB,
    WRITTEN_QUESTION,
    grade_files,
    make_moodle_path,
    make_notebook,
    read_csv,
    read_feedback,
    read_filled_sheet,
    run_optlab,
    set_formgrader_grade,
    set_points,
    write_moodle_sheet,
)
from nbgrader.api import Gradebook
from pytest import approx

from autograder.course import Course

PARTICIPANT_NUMBERS = {"Ada": 1, "Bo": 2, "Cy": 3}
CODE_QUESTION, BLANK_ANSWER = "check_agd", "YOUR ANSWER HERE"
student_names = st.sampled_from(list(PARTICIPANT_NUMBERS))
answer_pairs = st.tuples(
    st.sampled_from(["1", "uphill", "uphill + 1"]), st.sampled_from([BLANK_ANSWER, "P", "Q"])
)


class ReferenceModel:
    def __init__(self):
        self.submissions = {}  # student: (code, text), as graded
        self.points = {CODE_QUESTION: 3, WRITTEN_QUESTION: 4}
        # (question, answer, student): {"share": …, "comment": …}, oldest first
        self.manual_grades = {}
        self.submission_days, self.due, self.extensions = {}, None, {}

    def get_answer(self, student, question):
        return self.submissions[student][question == WRITTEN_QUESTION]

    def get_manual_value(self, student, question, field):
        answer = self.get_answer(student, question)
        is_shared = answer not in (BLANK_ANSWER, "1")
        duplicate_keys = [
            key for key in self.manual_grades if is_shared and key[:2] == (question, answer)
        ]
        values = [
            self.manual_grades.get(key, {}).get(field)
            for key in [(question, answer, student), *duplicate_keys]
        ]
        return next((value for value in values if value is not None), None)

    def get_share(self, student, question):
        automatic = {"1": 1, "P": None, "Q": None}.get(self.get_answer(student, question), 0)
        manual = self.get_manual_value(student, question, "share")
        return automatic if manual is None else manual

    def get_score(self, student):
        earned = 3 + sum(
            (self.get_share(student, q) or 0) * points for q, points in self.points.items()
        )
        late_days = 0
        if self.due and student in self.submission_days:
            overdue = self.submission_days[student] - self.due - self.extensions.get(student, 0)
            late_days = max(0, math.ceil(overdue))
        return max(0, earned - late_days * 0.1 * (3 + sum(self.points.values())))


class TermStateMachine(RuleBasedStateMachine):
    def __init__(self, template):
        super().__init__()
        self.temporary_directory = Path(tempfile.mkdtemp())
        self.course = Course(shutil.copytree(template.root, self.temporary_directory / "course"))
        self.model, self.lms_submissions, self.downloads = ReferenceModel(), {}, []
        self.pending_edits = {}  # entered in formgrader, but not imported yet

    def teardown(self):
        shutil.rmtree(self.temporary_directory)

    @initialize(submissions=st.fixed_dictionaries({"Ada": answer_pairs, "Bo": answer_pairs}))
    def submit_initial_notebooks(self, submissions):
        self.lms_submissions = submissions
        self.grade_new_download()

    @rule(student=student_names, answers=answer_pairs)
    def submit_notebook(self, student, answers):
        self.lms_submissions[student] = answers
        self.grade_new_download()

    def grade_new_download(self):
        self.import_edits()
        self.downloads.append(dict(self.lms_submissions))
        for student, answers in self.lms_submissions.items():
            if self.model.submissions.get(student) != answers:
                self.model.submission_days.pop(student, None)
            self.model.submissions[student] = answers
        self.grade_download(len(self.downloads))

    @rule(age=st.integers(0, 5))
    def grade_old_download(self, age):
        self.grade_download(max(len(self.downloads) - age, 1))

    def grade_download(self, day):
        files = {
            make_moodle_path(student, PARTICIPANT_NUMBERS[student]): make_notebook(
                second_answer=code, text=text
            )
            for student, (code, text) in self.downloads[day - 1].items()
        }
        grade_files(self.course, files, name=f"{day}.zip", day=day)
        self.check_results()

    @rule(
        student=student_names,
        question=st.sampled_from([CODE_QUESTION, WRITTEN_QUESTION, WRITTEN_QUESTION]),
        value=st.sampled_from([None, 0, 0.5, 1, "Good", "Poor", ""]),
    )
    def edit_in_formgrader(self, student, question, value):
        field = "comment" if isinstance(value, str) else "share"
        if student not in self.model.submissions:
            return
        self.pending_edits[student, question, field] = value
        if field == "comment":
            set_formgrader_grade(
                self.course, get_student_id(student), comment=value, question=question
            )
        else:
            points = None if value is None else value * self.model.points[question]
            set_formgrader_grade(self.course, get_student_id(student), points, question=question)

    def import_edits(self):
        """Import in student order, because formgrader does not record the order of edits."""
        model, changes = self.model, []
        for (student, question, field), value in sorted(self.pending_edits.items()):
            previous = model.get_manual_value(student, question, field)
            if value != (previous or "" if field == "comment" else previous):
                changes.append(
                    ((question, model.get_answer(student, question), student), field, value)
                )
        for key, field, value in changes:
            if value is not None or key in model.manual_grades:
                model.manual_grades.setdefault(key, {})[field] = value
        self.pending_edits = {}

    @rule(
        question=st.sampled_from([CODE_QUESTION, WRITTEN_QUESTION]),
        points=st.sampled_from([1, 2, 8]),
    )
    def update_points(self, question, points):
        self.import_edits()
        set_points(self.course, question, points)
        run_optlab(self.course, "release")
        self.model.points[question] = points
        self.check_gradebook(penalties=False)

    @rule(day=st.sampled_from([None, 10, 12]))
    def set_due_date(self, day):
        due_text = f"2027-02-{day} 12:00" if day else "none"
        run_optlab(self.course, "due", LAB, due_text, "--penalty", 10)
        self.model.due = day
        self.check_results()

    @rule(
        student=student_names,
        day=st.sampled_from([9, 11, 14]),
        extension=st.sampled_from([0, 0, 2]),
    )
    def set_submission_time(self, student, day, extension):
        if student in self.model.submissions:
            run_optlab(self.course, "sent", LAB, student, f"2027-02-{day:02} 12:00")
            run_optlab(self.course, "extend", LAB, student, extension)
            self.model.submission_days[student], self.model.extensions[student] = day, extension
            self.check_results()

    @precondition(lambda self: self.pending_edits)
    @rule()
    def force_regrade(self):
        run_optlab(self.course, "grade", LAB, "--force")
        self.check_results()

    @rule()
    def export_grades(self):
        max_score = 3 + sum(self.model.points.values())
        sheet = write_moodle_sheet(
            self.course, {n: student for student, n in PARTICIPANT_NUMBERS.items()}, max_score
        )
        run_optlab(self.course, "export", LAB, sheet)
        self.check_results()
        for row in read_filled_sheet(self.course):
            student = row["Full name"]
            is_final = (
                student in self.model.submissions
                and self.model.get_share(student, WRITTEN_QUESTION) is not None
            )
            assert row["Grade"] == (f"{self.model.get_score(student):.2f}" if is_final else "")

    def check_results(self):
        self.import_edits()
        rows = {
            row["student"]: row
            for row in read_csv(self.course.get_results_directory(LAB) / "grades.csv")
        }
        assert sorted(rows) == sorted(map(get_student_id, self.model.submissions))
        for student in self.model.submissions:
            row, feedback = (
                rows[get_student_id(student)],
                read_feedback(self.course, get_student_id(student)),
            )
            assert float(row["score"]) == approx(self.model.get_score(student))
            assert ("awaiting" in row["status"]) == (
                self.model.get_share(student, WRITTEN_QUESTION) is None
            )
            assert f'score">{row["score"]} / {row["max_score"]}<' in feedback
            comments = {
                self.model.get_manual_value(student, q, "comment") for q in self.model.points
            } - {None, ""}
            assert set(re.findall("Good|Poor", feedback)) == comments
        self.check_gradebook(penalties=True)

    def check_gradebook(self, penalties):
        with Gradebook(self.course.gradebook_url) as gradebook:
            for student in self.model.submissions:
                notebook = gradebook.find_submission_notebook(LAB, LAB, get_student_id(student))
                for question, points in self.model.points.items():
                    expected = (self.model.get_share(student, question) or 0) * points
                    assert gradebook.find_grade(
                        question, LAB, LAB, get_student_id(student)
                    ).score == approx(expected)
                if penalties:
                    score = notebook.score - (notebook.late_submission_penalty or 0)
                    assert score == approx(self.model.get_score(student))


def get_student_id(student):
    return f"{student}_{PARTICIPANT_NUMBERS[student]}"


def test_commands_match_reference_model(course):
    hypothesis_settings = settings(
        max_examples=int(os.environ.get("TERMS", 8)),
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(
        seed(2027)(lambda: TermStateMachine(course)), settings=hypothesis_settings
    )
