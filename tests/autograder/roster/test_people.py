"""Student identity across downloads and labs: `totals`, `student` and `extend`."""

import pytest
from click.testing import CliRunner
from lms_fixtures import (
    LAB,
    OTHER_LAB,
    WRITTEN_QUESTION,
    grade_files,
    make_moodle_path,
    make_notebook,
    read_csv,
    read_filled_sheet,
    read_scores,
    run_optlab,
    set_formgrader_grade,
    set_points,
    write_files,
    write_moodle_sheet,
)
from nbgrader.api import Gradebook

from autograder.cli import main
from autograder.course import Course


def grade_single_notebook(course, student, data=None, exit_code=0):
    path = (
        write_files(course.root.parent, {"mail.ipynb": data or make_notebook(student)})
        / "mail.ipynb"
    )
    return run_optlab(course, "grade", LAB, path, "--student", student, exit_code=exit_code)


def grade_moodle_download(course, people, lab=LAB):
    files = {make_moodle_path(name, n): make_notebook(f"{n}", lab) for n, name in people.items()}
    grade_files(course, files, lab)


def run_totals(course):
    output = run_optlab(course, "totals")
    return [list(row.values()) for row in read_csv(course.root / "results/totals.csv")], output


def test_single_notebook_matches_row_by_id(course):
    grade_moodle_download(course, {20: "Hana Sato"})
    grade_single_notebook(course, "Kim_Late_21")
    run_optlab(
        course,
        "export",
        LAB,
        write_moodle_sheet(course, {20: "Hana Sato", 21: "Kim Late"}),
        "--partial",
    )
    assert [row["Grade"] for row in read_filled_sheet(course)] == ["6.00", "6.00"]


def test_single_notebook_and_download_share_id(course):
    grade_single_notebook(course, "Leo Absent")
    grade_moodle_download(course, {20: "Hana Sato", 21: "Leo Absent"})
    grade_single_notebook(course, "hana sato", make_notebook("uphill"))
    assert read_scores(course) == {"Hana_Sato_20": "0", "Leo Absent": "6"}
    people = {20: "Hana Sato", 21: "Leo Absent"}
    run_optlab(course, "export", LAB, write_moodle_sheet(course, people), "--partial")
    assert [row["Grade"] for row in read_filled_sheet(course)] == ["0.00", "6.00"]


def test_namesakes_stay_separate(course):
    grade_single_notebook(course, "Ada Test")
    grade_moodle_download(course, {1: "Ada Test", 2: "Ada Test"})
    assert list(read_scores(course)) == ["Ada Test", "Ada_Test_1", "Ada_Test_2"]
    assert "could be Ada Test or Ada_Test_1 or Ada_Test_2" in grade_single_notebook(
        course, "test ada", exit_code=1
    )


def test_totals_one_row_per_person(course):
    grade_moodle_download(course, {1: "Ada Test", 2: "Bo Sample"})
    grade_moodle_download(course, {8: "Ada Test", 9: "Cy Sample"}, OTHER_LAB)
    set_formgrader_grade(course, "Ada_Test_1", 4)
    rows, output = run_totals(course)
    assert rows == [
        ["Ada_Test_1", "10", "6", "16"],
        ["Bo_Sample_2", "6", "", "6"],
        ["Cy_Sample_9", "", "6", "6"],
    ]
    assert list(read_csv(course.root / "results/totals.csv")[0]) == [
        "student",
        LAB,
        OTHER_LAB,
        "total",
    ]
    assert f"{LAB} has only the marks so far for Bo_Sample_2" in output


@pytest.mark.parametrize("resolution", ["email", "merge"])
def test_totals_report_ambiguous_names(course, resolution):
    people = {LAB: {1: "Ada Test", 2: "Ada Test"}, OTHER_LAB: {8: "Ada Test"}}
    for lab in people:
        grade_moodle_download(course, people[lab], lab)
    rows, output = run_totals(course)
    assert len(rows) == 3 and "Ada_Test_1, Ada_Test_2, Ada_Test_8" in output
    if resolution == "merge":
        run_optlab(course, "student", "merge", "Ada_Test_2", "Ada_Test_8")
        grade_moodle_download(course, people[OTHER_LAB], OTHER_LAB)
    else:
        emails = {"Email address": {1: "a@example.org", 2: "b@example.org", 8: "B@example.org"}}
        for lab in people:
            run_optlab(course, "export", lab, write_moodle_sheet(course, people[lab], **emails))
    rows, output = run_totals(course)
    assert rows == [["Ada_Test_1", "6", "", "6"], ["Ada_Test_2", "6", "6", "12"]]
    assert "namesakes" not in output


def test_totals_credit_group_members(course):
    grade_moodle_download(course, {1: "Ada Test"})
    grade_moodle_download(course, {3: "Team A"}, OTHER_LAB)
    sheet = write_moodle_sheet(
        course, {8: "Ada Test", 9: "Bo Sample"}, Group={8: "Team A", 9: "Team A"}
    )
    run_optlab(course, "export", OTHER_LAB, sheet)
    assert run_totals(course)[0] == [["Ada_Test_1", "6", "6", "12"], ["Bo Sample", "", "6", "6"]]


def test_merge_rename_remove_keep_grades(course):
    files = {
        make_moodle_path("Ada Test", 1, "a.pdf"): b"%PDF",
        make_moodle_path("Bo", 2): make_notebook(),
    }
    grade_files(course, files)
    grade_single_notebook(course, "Adda")
    set_formgrader_grade(course, "Adda", 3, "Kept.")
    set_formgrader_grade(course, "Bo_2", 1)
    assert "work of Adda counts" in run_optlab(course, "student", "merge", "Ada Test", "Adda")
    run_optlab(course, "student", "rename", "Bo_2", "s123")
    assert "merge" in run_optlab(course, "student", "rename", "s123", "ada_test_1", exit_code=1)
    assert "two people" in run_optlab(course, "student", "merge", "s123", "Ada_Test_1", exit_code=1)
    expected = {"Ada_Test_1": "9", "s123": "7"}
    assert read_scores(course) == expected
    assert "2 submissions did not need" in grade_files(course, files)
    with Gradebook(course.gradebook_url) as gradebook:
        assert {student.id: student.score for student in gradebook.students} == {
            "Ada_Test_1": 9,
            "s123": 7,
        }
        assert gradebook.find_comment(WRITTEN_QUESTION, LAB, LAB, "Ada_Test_1").comment == "Kept."
    run_optlab(course, "export", LAB, write_moodle_sheet(course, {1: "Ada Test", 2: "Bo"}))
    assert [row["Grade"] for row in read_filled_sheet(course)] == ["9.00", "7.00"]

    run_optlab(course, "student", "remove", "s123")
    grade_files(course, files)
    assert list(read_scores(course)) == [row[0] for row in run_totals(course)[0]] == ["Ada_Test_1"]
    run_optlab(course, "student", "restore", "s123")
    assert read_scores(course) == expected


def test_init_from_copies_only_sources(course, tmp_path):
    set_points(course, WRITTEN_QUESTION, 7)
    run_optlab(course, "release")
    grade_files(course, {"ada.ipynb": make_notebook()})
    command = ["init", str(tmp_path / "next"), "--from", str(course.root)]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    new_course = Course.open(tmp_path / "next")
    assert (
        new_course.get_release_path(LAB).read_bytes() == course.get_release_path(LAB).read_bytes()
    )
    assert (new_course.cases_directory / "gd.json").read_bytes() != (
        course.cases_directory / "gd.json"
    ).read_bytes()
    with Gradebook(new_course.gradebook_url) as gradebook:
        assert (gradebook.find_assignment(LAB).max_score, gradebook.students) == (13, [])


def test_merge_survives_same_download(course):
    files = {"ada.ipynb": make_notebook(), "ada2.ipynb": make_notebook("uphill")}
    grade_files(course, files)
    run_optlab(course, "student", "merge", "ada", "ada2")
    grade_files(course, files)
    assert read_scores(course) == {"ada": "6"}


def test_extend_and_remove_accept_id_from_other_lab(course):
    grade_moodle_download(course, {1: "Ada Test", 2: "Bo Sample"})
    run_optlab(course, "due", OTHER_LAB, "2027-01-10", "--penalty", 10)
    for name, days in [("Ada_Test_1", 5), ("Bo Sample", 5), ("sample bo", 0), ("Cy Twin", 5)]:
        run_optlab(course, "extend", OTHER_LAB, name, days)
    grade_moodle_download(
        course, {6: "Ada Test", 7: "Bo Sample", 8: "Cy Twin", 9: "Cy Twin"}, OTHER_LAB
    )
    for student in ("Ada_Test_6", "Bo_Sample_7"):
        run_optlab(course, "sent", OTHER_LAB, student, "2027-01-12")
    assert list(read_scores(course, OTHER_LAB).values())[:2] == ["6", "4"]
    assert "Extension that counts for nobody: 1" in run_optlab(course, "grade", OTHER_LAB)
    run_optlab(course, "student", "remove", "Ada_Test_1")
    assert "Ada" not in str(run_totals(course)[0])


def test_namesake_does_not_replace_submission(course):
    for section, author in [("a", "Ada Test"), ("b", "Ada Other")]:
        grade_files(course, {"ada.ipynb": make_notebook(authors=[author])}, name=f"{section}.zip")
    assert b"Ada Test" in course.get_submission_path("ada", LAB).read_bytes()
