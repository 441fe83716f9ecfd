"""grades.csv, the class report and its printed summary."""

import re
from urllib.parse import unquote

import pytest
from lms_fixtures import (
    LAB,
    MODEL_ANSWER,
    collect_files,
    grade_files,
    make_notebook,
    read_feedback,
    read_grades,
    read_report,
    set_formgrader_grade,
    small_course,  # noqa: F401 (overrides `course`)
)

from autograder.reports import teams
from autograder.reports.publish import publish_results

TEAM_AUTHORS = ["Ada Test", "Zoë Sample"]


def test_grades_csv(course):
    files = {
        "a_11_51_x.ipynb": make_notebook(),
        "b_LATE_12_52_x.ipynb": make_notebook("0", second_answer="uphill"),
        "c_13_53_x.pdf": b"",
        "d_14_54_x.ipynb": make_notebook("torch", second_answer="1"),
    }
    grade_files(course, files)
    set_formgrader_grade(course, "a_11", 2.5, extra=1)
    rows = read_grades(course)
    assert ",".join(rows["a_11"]) == "student,status,score,max_score,gd,agd,mistakes"
    assert [list(row.values()) for row in rows.values()] == [
        ["a_11", "graded", "9.5", "10", "3", "3", ""],
        ["b_12", "awaiting marking: 1 written answer (late)", "3", "10", "3", "0", "agd:uphill"],
        ["c_13", "not graded: No notebook was sent: only c_13_53_x.pdf.", "", "10", "", "", ""],
        ["d_14", "awaiting marking: 1 written answer, gd needs a person", "3", "10", "0", "3", ""],
    ]


def test_ungraded_submission_has_no_score(course):
    grade_files(course, {"ada.ipynb": make_notebook()})
    collect_files(course, {"ada.ipynb": make_notebook("changed"), "bob.ipynb": make_notebook()})
    rows = read_grades(course).values()
    assert [(row["status"][:10], row["score"]) for row in rows] == [("not graded", "")] * 2


def test_grades_csv_escapes_formulas(course):
    collect_files(
        course, {"=1+1.ipynb": make_notebook(), "@x/a;=SUM(1);\t+2.pdf": b"", "-2/a,-3.pdf": b""}
    )
    publish_results(course, LAB)
    csv_text = (course.get_results_directory(LAB) / "grades.csv").read_text("utf-8")
    cells = re.split(r"[,;\t\n]", csv_text)
    assert "'=SUM(1)" in cells
    assert not [cell for cell in cells if cell.lstrip('" ').startswith(("=", "+", "-", "@"))]


def test_mistakes_exclude_blanks_and_count_unrecognized(course):
    notebooks = {
        "a": make_notebook(answered_count=0),
        "b": make_notebook("strange"),
        "c": make_notebook("strange # too"),
    }
    grade_files(course, {f"{name}.ipynb": data for name, data in notebooks.items()})
    mistakes = re.search(r"(?s)Commonest mistakes.*?</section>", read_report(course))[0]
    assert "blank" not in mistakes
    counts = re.findall(r'badge">(\d)</span> <b><code>(\w+)</code></b> Unrecognised', mistakes)
    assert counts == [("2", "agd"), ("2", "gd")]


ORIGINAL_ANSWER = (
    "When the step is too long the iterate jumps across the valley and lands higher than it began, "
    "again and again, until the loss overflows and the monitor gives up."
)


@pytest.mark.parametrize(
    ("texts", "are_partners", "expected_label"),
    [
        ([MODEL_ANSWER.replace("longer", "larger"), "No idea."], False, "The model answer"),
        ([f"I think so. {MODEL_ANSWER} That is all.", ORIGINAL_ANSWER], False, "The model answer"),
        ([ORIGINAL_ANSWER, ORIGINAL_ANSWER.replace("gives up", "stops")], False, "s1"),
        ([ORIGINAL_ANSWER, ORIGINAL_ANSWER.replace("gives up", "stops")], True, None),
        ([ORIGINAL_ANSWER, "The step is too long, so the loss overflows."], False, None),
        (["It is too long.", "It is too long."], False, None),
    ],
)
def test_similar_written_answers(course, texts, are_partners, expected_label):
    files = {
        f"s{index}.ipynb": make_notebook(
            str(index), text=text, authors=TEAM_AUTHORS if are_partners else [f"S {index}"]
        )
        for index, text in enumerate(texts)
    }
    grade_files(course, files)
    labels = re.findall(r'(?s)class="sides".*?<div><b>.*?<div><b>(.*?)</b>', read_report(course))
    assert [re.sub("<.*?>", "", label) for label in labels] == (
        [expected_label] if expected_label else []
    )
    assert [row["score"] for row in read_grades(course).values()] == ["6", "6"]


def test_report_filter_matches_status(course, browser):
    grade_files(course, {"ada.ipynb": make_notebook("1"), "bob.ipynb": make_notebook("2")})
    set_formgrader_grade(course, "ada", 3)
    publish_results(course, LAB)
    page = browser.new_page()
    page.goto((course.get_results_directory(LAB) / "report.html").as_uri())
    page.fill("input", "Awaiting")
    assert page.locator("#class tbody tr:visible td:first-child").all_inner_texts() == ["bob"]
    assert "Question 1: mean 3 of 4" in page.inner_text("body")


def test_feedback_narrow_viewport_and_comment_markup(course, browser):
    grade_files(course, {"ada.ipynb": make_notebook()})
    grade_files(course, {"ada.ipynb": make_notebook("uphill")})
    set_formgrader_grade(course, "ada", 3, "Is **this** $\\frac{1}{L}$? " + "long" * 30)
    publish_results(course, LAB)
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto(course.get_feedback_path("ada", LAB).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".marks mfrac").count() == page.locator(".marks strong").count() == 1
    assert "Replaces an earlier notebook." in read_feedback(course, "ada")
    assert "records/" in read_report(course) and "records/" not in read_feedback(course, "ada")


TEAM_COPY = make_notebook(authors=TEAM_AUTHORS)
EDITED_TEAM_COPY = make_notebook("other", authors=["SAMPLE, zoe", "test ada"])


@pytest.mark.parametrize(
    ("notebooks", "expected_kinds"),
    [
        ({"Ada Test": TEAM_COPY, "Zoe B. Sample": TEAM_COPY}, []),
        ({"testada": TEAM_COPY, "samplezoe": TEAM_COPY}, []),
        ({"s1": TEAM_COPY, "s2": TEAM_COPY}, []),
        ({"Group 4": TEAM_COPY}, []),
        ({"s1": make_notebook(answered_count=0), "s2": make_notebook(answered_count=0)}, []),
        (
            {
                "s1": make_notebook(authors=TEAM_AUTHORS[:1]),
                "s2": make_notebook("2", authors=TEAM_AUTHORS[:1]),
            },
            [],
        ),
        ({"s1": TEAM_COPY, "s2": EDITED_TEAM_COPY}, [teams.COPIES_DIFFER]),
        ({"ada": TEAM_COPY, "zoe": make_notebook(authors=["", ""])}, [teams.COPIES_DIFFER]),
        ({"Ada Test": TEAM_COPY, "Zoe Other": make_notebook()}, [teams.PARTNER_MISSING]),
        ({"Ada Test": TEAM_COPY, "Zoë Sample": b"%PDF"}, [teams.PARTNER_MISSING]),
        ({"s1": make_notebook(), "s2": make_notebook()}, [teams.UNDECLARED_TEAM]),
        ({"s1": TEAM_COPY, "s2": TEAM_COPY, "s3": TEAM_COPY}, [teams.UNDECLARED_TEAM]),
        ({"Ada Test": TEAM_COPY, "Cy Third": TEAM_COPY}, [teams.UNDECLARED_TEAM]),
    ],
)
def test_team_review_items(course, notebooks, expected_kinds):
    summary = grade_files(course, {f"{name}.ipynb": data for name, data in notebooks.items()})
    all_kinds = (teams.COPIES_DIFFER, teams.PARTNER_MISSING, teams.UNDECLARED_TEAM)
    assert [kind for kind in all_kinds if kind in summary] == expected_kinds


def test_report_links_and_html_escaping(course):
    xss_name = "<img src=x onerror=alert(1)>"
    files = {
        f"{xss_name}_1_assignsubmission_file/a.ipynb": make_notebook(
            authors=[xss_name, "<script>"]
        ),
        "Zoë #1_2_assignsubmission_file/a.ipynb": make_notebook("uphill", second_answer="1"),
        "Cy_3_assignsubmission_file/<script>.pdf": b"",
    }
    summary, page = grade_files(course, files), read_report(course)
    assert "graded 2 of 3" in summary and "mark 2 answers" in summary
    assert "gd:uphill" in page and "50%" in page
    assert "<img" not in page and page.count("<script") == 1 and "http" not in page
    links = {unquote(link) for link in re.findall(r'href="(.*?)"', page)}
    assert len(links) == 4
    assert all((course.get_results_directory(LAB) / link).is_file() for link in links)


def test_report_without_graded_submissions(course):
    collect_files(course, {"ada.pdf": b""})
    assert "graded 0 of 1" in publish_results(course, LAB).summary
