"""Manual grades stay bound to their answers; late penalties follow the deadline."""

import datetime
import json

import pytest
from lms_fixtures import (
    LAB,
    WRITTEN_QUESTION,
    grade_files,
    make_moodle_path,
    make_notebook,
    read_feedback,
    read_filled_sheet,
    read_grades,
    read_report,
    read_scores,
    run_optlab,
    set_formgrader_grade,
    set_points,
    write_files,
    write_moodle_sheet,
)
from nbgrader.api import Gradebook
from nbgrader.apps import NbGraderAPI

from autograder.common.dates import parse_time
from autograder.gradebook.sync import read_score_table
from autograder.lab_context import open_lab
from autograder.marking.service import MarkingService
from autograder.reports.review_items import UNEQUAL_MARKS_TITLE

AUTHORS = ["Ada Test", "Zoë Sample"]
IDENTICAL_FILES = {
    "ada.ipynb": make_notebook(authors=AUTHORS),
    "zoe.ipynb": make_notebook(authors=AUTHORS[::-1], saved=2),
}
BLANK = make_notebook(answered_count=0)


def append_cell(data, source, cell_type="code"):
    notebook = json.loads(data)
    notebook["cells"].append({"cell_type": cell_type, "source": source})
    return json.dumps(notebook).encode()


def read_formgrader_fields(course, student):
    read_score_table(course, LAB)
    with Gradebook(course.gradebook_url) as gradebook:
        grade = gradebook.find_grade(WRITTEN_QUESTION, LAB, LAB, student)
        comment = gradebook.find_comment(WRITTEN_QUESTION, LAB, LAB, student).comment
        return grade.manual_score, comment, grade.needs_manual_grade


@pytest.mark.parametrize(("graded", "duplicate"), [("ada", "zoe"), ("zoe", "ada")])
def test_identical_answers_share_grade(course, graded, duplicate):
    grade_files(course, IDENTICAL_FILES | {"cy.ipynb": make_notebook("other")})
    assert [read_formgrader_fields(course, s)[2] for s in ("ada", "zoe", "cy")] == [
        True,
        False,
        True,
    ]
    set_formgrader_grade(course, graded, 3, "Good")
    assert read_formgrader_fields(course, duplicate) == (3, "Good", False)
    set_formgrader_grade(course, graded, 0, "Not so good")
    assert read_formgrader_fields(course, duplicate) == (0, "Not so good", False)
    set_formgrader_grade(course, graded, None, "")
    assert read_formgrader_fields(course, duplicate)[:2] == (None, None)
    assert read_formgrader_fields(course, "cy") == (None, None, True)


def test_individual_grade_overrides_shared_grade(course):
    grade_files(course, IDENTICAL_FILES)
    set_formgrader_grade(course, "ada", 3)
    read_score_table(course, LAB)
    set_formgrader_grade(course, "zoe", 1)
    set_formgrader_grade(course, "ada", 4)
    assert read_scores(course) == {"ada": "10", "zoe": "7"}
    assert UNEQUAL_MARKS_TITLE in read_report(course)


def test_blank_answer_grade_is_not_shared(course):
    grade_files(course, {"ada.ipynb": BLANK, "bob.ipynb": BLANK})
    set_formgrader_grade(course, "ada", 4, "Excused in private.")
    set_formgrader_grade(course, "ada", 3, question="check_gd")
    assert read_scores(course) == {"ada": "7", "bob": "0"}
    assert "private" in read_feedback(course, "ada")
    assert "private" not in read_feedback(course, "bob")


@pytest.mark.parametrize(
    ("text", "status"), [("Bob's words.", "awaiting marking"), ("YOUR ANSWER HERE", "graded")]
)
def test_changed_answer_does_not_inherit_grade(course, text, status):
    grade_files(
        course, {"ada.ipynb": make_notebook(), "bob.ipynb": make_notebook(text="Bob's words.")}
    )
    set_formgrader_grade(course, "ada", 4, "Very good.")
    grade_files(course, {"ada.ipynb": make_notebook(text=text)})
    assert read_scores(course) == {"ada": "6", "bob": "6"}
    assert read_grades(course)["ada"]["status"].startswith(status)
    assert "Very good" not in read_feedback(course, "ada") + read_feedback(course, "bob")


def test_image_or_extra_cell_splits_group(course):
    with_image = make_notebook(text="See ![](d.png)")
    with_extra_cell = append_cell(with_image, "More", "markdown")
    submissions = {
        "a": (with_image, b"1"),
        "b": (with_image, b"2"),
        "c": (with_image, b"1"),
        "d": (with_extra_cell, b"1"),
    }
    files = {f"{student}/x.ipynb": data for student, (data, _) in submissions.items()}
    grade_files(
        course, files | {f"{student}/d.png": image for student, (_, image) in submissions.items()}
    )
    set_formgrader_grade(course, "a", 4)
    assert read_scores(course) == {"a": "10", "b": "6", "c": "10", "d": "6"}


def test_override_is_shown_and_expires_with_answer(course):
    grade_files(course, {"ada.ipynb": make_notebook(second_answer="uphill")})
    set_formgrader_grade(course, "ada", 1, "One slip.", question="check_agd")
    set_formgrader_grade(course, "ada", 0, "Copied.", question="check_gd")
    assert read_scores(course) == {"ada": "1"}
    assert "changed the automatic mark of 3" in read_feedback(course, "ada").partition("<main>")[0]
    assert "gd: 0 in place of 3. Copied." in read_report(course)
    grade_files(course, {"ada.ipynb": make_notebook(), "bob.ipynb": make_notebook()})
    assert read_scores(course) == {"ada": "3", "bob": "6"}
    assert "One slip" not in read_feedback(course, "ada")


def test_release_rescales_grades_without_flagging(course):
    grade_files(course, IDENTICAL_FILES | {"cy.ipynb": make_notebook("unmarked")})
    set_formgrader_grade(course, "ada", 4)
    set_points(course, WRITTEN_QUESTION, 8)
    set_points(course, "check_gd", 1)
    run_optlab(course, "release")
    run_optlab(course, "export", LAB, write_moodle_sheet(course, {1: "ada"}, 12))
    assert read_filled_sheet(course)[0]["Grade"] == "12.00"
    assert "8 / 8" in read_feedback(course, "zoe")
    assert "Question 1 (8 points)" in read_feedback(course, "zoe")
    assert "Question 1 (8 points)" in course.get_release_path(LAB).read_text("utf-8")
    run_optlab(course, "grade", LAB)
    set_formgrader_grade(course, "ada", 1, "Corrected.")
    assert [read_formgrader_fields(course, student) for student in ("ada", "zoe", "cy")] == [
        (1, "Corrected.", False),
        (1, "Corrected.", False),
        (None, None, True),
    ]


@pytest.mark.filterwarnings("ignore::sqlalchemy.exc.SAWarning")
def test_formgrader_generate_rescales_grades(course):
    grade_files(course, IDENTICAL_FILES)
    set_formgrader_grade(course, "ada", 2)
    set_points(course, WRITTEN_QUESTION, 8)
    assert NbGraderAPI(config=course.load_config()).generate_assignment(LAB)["success"]
    with Gradebook(course.gradebook_url) as gradebook:
        assert gradebook.find_grade(WRITTEN_QUESTION, LAB, LAB, "zoe").score == 4
    assert read_scores(course) == {"ada": "10", "zoe": "10"}


def test_answer_view_lists_grades_of_duplicates(course):
    grade_files(course, IDENTICAL_FILES | {"cy.ipynb": make_notebook(text="Mine.")})
    for student, points in {"ada": 2, "zoe": 3, "cy": 1}.items():
        set_formgrader_grade(course, student, points)
    with open_lab(course, LAB, lock=False) as context:
        service = MarkingService(context, "marker")
        groups = service.load_lab_view().questions[0].groups
        views = [service.get_answer_view(WRITTEN_QUESTION, group.key) for group in groups]
    other_grades = {view.student_id: view.other_grades for view in views}
    assert other_grades == {"ada": ["3 by formgrader"], "zoe": ["2 by formgrader"], "cy": []}


def test_history_lists_every_grade(course):
    grade_files(course, IDENTICAL_FILES)
    set_formgrader_grade(course, "zoe", 1, "Thin.")
    grade_files(course, {"zoe.ipynb": make_notebook(text="Fuller.")})
    set_formgrader_grade(course, "zoe", 3)
    history = {
        student: run_optlab(course, "student", "history", student).splitlines()
        for student in ("ada", "zoe")
    }
    assert [line.partition(WRITTEN_QUESTION)[2] for line in history["ada"] + history["zoe"]] == [
        " (the copy of zoe): 25% by formgrader. Thin.",
        " (another version): 25% by formgrader. Thin.",
        ": 75% by formgrader.",
    ]


def test_newest_download_wins_in_any_order(course):
    submissions = {
        day: {make_moodle_path("Ada Test", 1): make_notebook(f"{day}")} for day in (1, 3, 5)
    }
    submissions[7] = submissions[3]  # the student reverts to an earlier version
    for day, expected_day in [(3, 3), (1, 3), (3, 3), (5, 5), (3, 5), (7, 3)]:
        grade_files(course, submissions[day], name=f"{day} January.zip", day=day)
        actual = course.get_submission_path("Ada_Test_1", LAB).read_bytes()
        assert actual == make_notebook(f"{expected_day}")


def test_corrected_file_survives_old_download(course):
    old_files = {make_moodle_path("Ada Test", 1): make_notebook("uphill")}
    grade_files(course, old_files, day=1)
    corrected = write_files(course.root.parent, {"mail.ipynb": make_notebook()}) / "mail.ipynb"
    run_optlab(course, "grade", LAB, corrected, "--student", "ada test")
    grade_files(course, old_files, name="again.zip", day=30)
    assert read_scores(course) == {"Ada_Test_1": "6"}


def test_daily_penalty_follows_deadline_and_extensions(course):
    times = {"ada": "2027-01-10 11:00", "bob": "2027-01-10 12:01", "cy": "2027-01-12 09:00"}
    files = {f"submitted/{student}/{LAB}/a.ipynb": make_notebook() for student in [*times, "di"]}
    files |= {
        f"submitted/{student}/{LAB}/timestamp.txt": f"{time} UTC".encode()
        for student, time in times.items()
    }
    run_optlab(course, "extend", LAB, "Cy", 1)
    grade_files(course, files)
    assert "10% of" in run_optlab(course, "due", LAB, "2027-01-10 12:00 UTC", "--penalty", 10)

    def read_penalties():
        with Gradebook(course.gradebook_url) as gradebook:
            nbgrader_rows = [
                gradebook.find_submission_notebook(LAB, LAB, student)
                for student in read_grades(course)
            ]
            csv_penalties = [row["penalty"] for row in read_grades(course).values()]
            assert [
                f"{row.late_submission_penalty or 0:g}" for row in nbgrader_rows
            ] == csv_penalties
        return csv_penalties

    assert read_penalties() == ["0", "1", "1", "0"]
    assert read_scores(course)["bob"] == "5"
    assert "less a penalty of 1" in read_feedback(course, "bob")
    assert "Time of handing in unknown" in read_report(course)
    run_optlab(course, "sent", LAB, "di", "2027-03-01")
    run_optlab(course, "extend", LAB, "cy", 0)
    assert read_penalties() == ["0", "1", "2", "6"]
    run_optlab(course, "due", LAB, "2027-01-11 12:00 UTC")
    assert read_penalties() == ["0", "0", "1", "6"]
    assert "one way only" in run_optlab(course, "due", LAB, "01/02/2027", exit_code=1)


def test_nbgrader_deadline_and_late_policy_apply(course):
    with course.config_path.open("a") as config:
        config.write("c.LateSubmissionPlugin.penalty_method = 'zero'")
    grade_files(course, IDENTICAL_FILES)
    due, day = datetime.datetime(2026, 10, 1), datetime.timedelta(days=1)
    with Gradebook(course.gradebook_url) as gradebook:
        gradebook.find_assignment(LAB).duedate = due
        for student in ("ada", "zoe"):
            gradebook.find_submission(LAB, student).timestamp = due + day / 2
        gradebook.grant_extension(LAB, "zoe", days=1)
    assert read_scores(course) == {"ada": "0", "zoe": "6"}
    with Gradebook(course.gradebook_url) as gradebook:
        gradebook.update_or_create_assignment(LAB, duedate=due + day)
    assert read_scores(course) == {"ada": "6", "zoe": "6"}


def test_failing_code_group_depends_on_helpers(course):
    helpers = {"a": "def one(): return 1", "b": "def one(): return 2", "c": "def one(): return 1"}
    submissions = {
        student: make_notebook(f"'{student}'", second_answer="strange(one)", text="P")
        for student in helpers
    }
    grade_files(
        course,
        {
            f"{student}.ipynb": append_cell(submissions[student], helpers[student])
            for student in helpers
        },
    )
    set_formgrader_grade(course, "a", 2, question="check_agd")
    assert [row["agd"] for row in read_grades(course).values()] == ["2", "0", "2"]


def test_referring_answer_group_depends_on_targets(course):
    referring_notebook = make_notebook(text="See the attached file, or my plot below.")
    files = {f"{student}/x.ipynb": referring_notebook for student in "abcd"} | {
        "a/a.pdf": b"1",
        "b/b.pdf": b"2",
    }
    files["d/x.ipynb"] = append_cell(referring_notebook, "plot()")
    grade_files(course, files)
    set_formgrader_grade(course, "a", 4)
    set_formgrader_grade(course, "c", 1)
    assert read_scores(course) == {"a": "10", "b": "6", "c": "7", "d": "6"}
    grade_files(course, files | {"a/a.pdf": b"corrected"})
    assert read_grades(course)["a"]["status"].startswith("awaiting")


def test_manual_timestamp_survives_download(course):
    files = {"Lab 1_ada_attempt_2027-01-12-09-00-00_a.ipynb": make_notebook()}
    grade_files(course, files)
    run_optlab(course, "due", LAB, "2027-01-10", "--penalty", 10)
    assert read_scores(course) == {"ada": "4"}
    run_optlab(course, "sent", LAB, "ada", "2027-01-09")
    grade_files(course, files)
    assert read_scores(course) == {"ada": "6"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-03-05 17h00 UTC", "03-05 17:00"),
        ("2027-03-05 17:00 UTC+1", "03-05 16:00"),
        ("5 March 2027 5 pm UTC", "03-05 17:00"),
        ("March 2027", None),
        ("9999-12-31 23:00 -05:00", None),
        ("2027-03-05 17:00 XYZ", None),
    ],
)
def test_parse_time_rejects_ambiguous_input(text, expected):
    actual = parse_time(text)
    assert (actual and f"{actual:%m-%d %H:%M}") == expected
