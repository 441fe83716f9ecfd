"""`optlab mark --import`, and the rubric parser."""

import pytest
from lms_fixtures import (
    LAB,
    WRITTEN_QUESTION,
    grade_files,
    make_notebook,
    read_feedback,
    read_scores,
    run_optlab,
    set_formgrader_grade,
    write_files,
)

from autograder.gradebook.models import RubricItem
from autograder.gradebook.rubrics import parse_rubric
from autograder.gradebook.sync import open_gradebook

HEADER = "student,question,points,comment\n"
OFFLINE_HEADER = "student,question,points,comment,marker,reference\n"
GROUP_KEY = "1ad8880379418bc2"  # of the answer "Same"


@pytest.fixture
def import_csv(course):
    """Grade three students, and return a function that imports CSV text. Q is the question id."""
    texts = {"ada": "Same", "007": "Own", "Zoë Test": "Same"}
    grade_files(course, {f"{name}.ipynb": make_notebook(text=text) for name, text in texts.items()})

    def import_csv(text, *options, encoding="utf-8", code=0):
        data = text.replace("Q", WRITTEN_QUESTION).encode(encoding)
        path = write_files(course.root.parent, {"marks.csv": data}) / "marks.csv"
        return run_optlab(course, "mark", LAB, "--import", path, *options, exit_code=code)

    return import_csv


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + 'Zoë Test,Q,0.5,"Très, très bien"\n007,Q,4,\n', "utf-8"),
        (HEADER + 'Zoë Test,Q,"0,5","Très, très bien"\n7,Q,4.00\nada,Q,,\n', "utf-8-sig"),
        ("Lab 1;;;\r\n\r\nStudent;QUESTION; Points ;Comments\r\n".replace("QU", "qU")
         + "test zoe;Q;0,5;Très, très bien\r\n;;;\r\n007;Q;4;\r\n", "cp1252"),
        ("comment\tpoints\tstudent\tquestion\nTrès, très bien\t½\tada\tQ\n\t4\t007\tQ\n", "utf-16"),
    ],
)  # fmt: skip
def test_import_accepts_csv_dialects(course, import_csv, text, encoding):
    import_csv(text, encoding=encoding)
    assert read_scores(course) == {"007": "10", "Zoë Test": "6.5", "ada": "6.5"}
    assert "Très, très bien" in read_feedback(course, "ada")


@pytest.mark.parametrize(
    ("row", "expected_error"),
    [
        ("nobody,Q,1,", "no submission from 'nobody'"),
        ("ada,question_9,1,", "not one of the questions"),
        ("ada,Q,5,", "from 0 to 4"),
        ("ada,Q,-1,", "from 0 to 4"),
        ("ada,Q,01-Feb,", "from 0 to 4"),
        ("ada,Q,0,5,Fine", "decimal comma"),
        ("007,Q,2,", "another mark for the same student"),
    ],
)
def test_invalid_row_aborts_import(course, import_csv, row, expected_error):
    output = import_csv(f"{HEADER}007,Q,4,\n\n{row}\n", code=1)
    assert "marks.csv, row 4" in output and expected_error in output
    assert set(read_scores(course).values()) == {"6"}


def test_conflict_with_stored_grade(course, import_csv):
    set_formgrader_grade(course, "ada", 1)
    csv_text = f"{HEADER}007,Q,4,\nZoë Test,Q,2,\n"
    assert "2, but formgrader gave 1" in import_csv(csv_text, code=1)
    assert list(read_scores(course).values()) == ["6", "7", "7"]
    import_csv(csv_text, "--on-conflict", "keep")
    assert list(read_scores(course).values()) == ["10", "7", "7"]
    import_csv(csv_text, "--on-conflict", "replace")
    assert list(read_scores(course).values()) == ["10", "8", "8"]


def test_conflict_between_rows(course, import_csv):
    csv_text = f"{HEADER}ada,Q,4,\nZoë Test,Q,2,\n"
    assert "row 2 gives 4 to the same answer" in import_csv(csv_text, code=1)
    import_csv(csv_text, "--on-conflict", "replace")
    assert list(read_scores(course).values()) == ["6", "8", "10"]


def test_import_accepts_released_offline_csv(course, import_csv):
    run_optlab(course, "mark", LAB, "--share", 1)  # stores the rubric
    import_csv(
        '"student","question","points","comment","marker","reference"\r\n'
        '"ada","Q","3","\'-1","marker 1","#1ad8880379418bc2/i2/3/4"\r\n',
        encoding="utf-8-sig",
    )
    assert read_scores(course) == {"007": "6", "Zoë Test": "9", "ada": "9"}
    assert "You say what grows" in read_feedback(course, "ada") and "<p>-1" in read_feedback(
        course, "ada"
    )


def test_parse_rubric_from_prose():
    rubric_text = (
        "½ point for each arm: truncation, and rounding. 1 point: an $h$ near\n$10^{-5}$. Be kind."
    )
    items, marker_notes = parse_rubric(rubric_text, max_points=4)
    assert [(item.share, item.text) for item in items] == [
        (0.25, "Truncation."),
        (0.25, "Rounding."),
        (0.5, "An $h$ near $10^{-5}$."),
    ]
    assert marker_notes == "Be kind."


def test_import_keeps_separate_grades_separate(course, import_csv):
    set_formgrader_grade(course, "Zoë Test", 4)
    read_scores(course)
    set_formgrader_grade(course, "ada", 0)
    import_csv(f"{HEADER}Zoë Test,Q,4,For Zoë\nada,Q,,For Ada\n")
    assert list(read_scores(course).values()) == ["6", "10", "6"]
    assert "For Zoë" not in read_feedback(course, "ada") and "For Ada" not in read_feedback(
        course, "Zoë Test"
    )


@pytest.fixture
def import_files(course, import_csv):
    """Return a function that imports several CSV texts, from files that have the same name."""

    def import_files(texts, *options, code=0):
        for index, text in enumerate(texts):
            name = f"marker{index}/marks.csv"
            write_files(course.root.parent, {name: text.replace("Q", WRITTEN_QUESTION).encode()})
            options += ("--import", course.root.parent / name)
        return run_optlab(course, "mark", LAB, *options, exit_code=code)

    return import_files


def read_stored_grade(course, student):
    with open_gradebook(course, LAB) as session:
        entry = session.get_question_scores()[student, WRITTEN_QUESTION]
    return entry.points, [item.id for item in entry.items], entry.comment


def set_rubric(course, **shares):
    rubric = [RubricItem(item_id, share, f"Item {item_id}.") for item_id, share in shares.items()]
    with open_gradebook(course, LAB) as session:
        session.repository.set_rubric(WRITTEN_QUESTION, rubric)


def make_offline_csv(item_id, comment=""):
    return f"{OFFLINE_HEADER}ada,Q,2,{comment},marker 1,#{GROUP_KEY}/{item_id}/2/4\n"


@pytest.mark.parametrize("resolution", ["keep", "replace"])
@pytest.mark.parametrize(
    ("texts", "expected_message", "first_grade", "last_grade"),
    [
        ([HEADER + "ada,Q,2,Not right", HEADER + "ada,Q,2,right"],
         "“Not right”", (2, [], "Not right"), (2, [], "right")),
        ([make_offline_csv("a"), make_offline_csv("b")],
         "“Item b.”", (2, ["a"], ""), (2, ["b"], "")),
        ([make_offline_csv("a", "One"), HEADER + "ada,Q,1,Two", HEADER + "ada,Q,3,Three"],
         "row 2 gives 2", (2, ["a"], "One"), (3, [], "Three")),
        ([HEADER + "Zoë Test,Q,1,One", HEADER + "ada,Q,3,Two"],
         "row 2 gives 1", (1, [], "One"), (3, [], "Two")),
        ([HEADER + "ada,Q,2,One\nada,Q,2,Two"], "“One”", (2, [], "One"), (2, [], "Two")),
    ],
    ids=["comment", "items", "three_files", "identical_answers", "one_file"],
)  # fmt: skip
def test_conflict_between_files(
    course, import_files, texts, expected_message, first_grade, last_grade, resolution
):
    set_rubric(course, a=0.5, b=0.5)
    assert expected_message in import_files(texts, code=1)
    assert read_stored_grade(course, "ada") == (None, [], "")
    assert expected_message in import_files(texts, "--on-conflict", resolution)
    assert read_stored_grade(course, "ada") == (first_grade if resolution == "keep" else last_grade)


def test_conflict_with_stored_items_and_comment(course, import_csv):
    set_rubric(course, a=0.5, b=0.5)
    import_csv(make_offline_csv("a", "Not right"))
    output = import_csv(make_offline_csv("b", "right"), code=1)
    assert "“Item a.”" in output and "“Not right”" in output


@pytest.mark.parametrize("step", [1, -1])
def test_compatible_files_are_merged(course, import_files, step):
    set_rubric(course, a=0.5, b=0.5)
    texts = [make_offline_csv("a"), HEADER + "ada,Q,2,", HEADER + "ada,Q,,Fine"][::step]
    assert "Imported 1 new mark " in import_files(texts)
    assert read_stored_grade(course, "ada") == (2, ["a"], "Fine")
    assert "Imported 0 new marks" in import_files(texts)


def test_one_marker_comments_on_identical_answers(course, import_csv):
    import_csv(f"{HEADER}ada,Q,2,For Ada\nZoë Test,Q,2,For Zoë\n")
    assert read_stored_grade(course, "ada") == (2, [], "For Ada")
    assert read_stored_grade(course, "Zoë Test") == (2, [], "For Zoë")


def test_unquoted_decimal_comma_is_ambiguous(course, import_csv):
    for text in [
        HEADER + "ada,Q,1,5",
        HEADER + "ada,Q,0,25,\r\n",
        HEADER + "ada,Q,,5",
        "student,question,points,comment,marker\nada,Q,1,5,Fine",
        "student,question,comment,points,\nada,Q,Fine,1,5",
        "student,question,points,notes\n007,Q,1,\nada,Q,1,5",
    ]:
        assert "is ambiguous" in import_csv(text, code=1), text
    assert set(read_scores(course).values()) == {"6"}


def test_number_after_points_is_accepted_if_unambiguous(course, import_csv):
    for text, points, comment in [
        ("student,question,points,maximum\nada,Q,1,4\n007,Q,2,4", 1, ""),
        (HEADER + 'ada,Q,1,"5"', 1, "5"),
        (HEADER + "ada,Q,1.5,6", 1.5, "6"),
        (HEADER + "ada,Q,1,2 errors", 1, "2 errors"),
        ("student;question;points;comment\nada;Q;1;7", 1, "7"),
        (make_offline_csv("", "8"), 2, "8"),
    ]:
        import_csv(text, "--on-conflict", "replace")
        assert read_stored_grade(course, "ada") == (points, [], comment)
