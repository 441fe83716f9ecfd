"""Rendering and sanitisation of feedback, and of graded notebooks in formgrader."""

import csv
import os
import re
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from urllib.parse import urlparse

import pytest
from grading_fixtures import (
    LAB,
    WRONG_GD,
    LabResults,
    copy_course,
    edit_source,
    find_cell,
    list_question_ids,
    make_solved_notebook,
)
from nbformat.v4 import new_markdown_cell, new_output, new_raw_cell, writes
from nbgrader.api import Gradebook
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

import labsolvers
from autograder.export.command import export_grades
from autograder.grading.batch import grade_lab
from autograder.labs import EXERCISES
from autograder.notebook.markup import highlight_python, render_diagnosis, render_markdown

PIXEL_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
SCRIPT = "window.scriptRan=1"
REMOTE_URL = "http://student.invalid/x"
XSS_MARKUP = f"""<script>{SCRIPT}</script><img src=x onerror="{SCRIPT}"><img src="{REMOTE_URL}">
<style>@import "{REMOTE_URL}";</style><iframe src="{REMOTE_URL}"></iframe><svg onload="{SCRIPT}"/>
<a href="files/javascript:{SCRIPT}">a</a><meta http-equiv="refresh" content="0;{REMOTE_URL}">

![b]({REMOTE_URL}) [c](javascript:{SCRIPT}) $\\href{{javascript:{SCRIPT}}}{{d}}$
$\\text{{<img src={REMOTE_URL}>}}$"""
XSS_NAME = f"Synthetic <img src=x onerror={SCRIPT}>"


@pytest.fixture(scope="module")
def graded_course(course_template, tmp_path_factory):
    directory = tmp_path_factory.mktemp("feedback")
    course = copy_course(course_template, directory / "course")
    notebook = make_solved_notebook(course, gd=f"{WRONG_GD}# </pre>{XSS_MARKUP.splitlines()[0]}")
    answer = find_cell(notebook, list_question_ids(notebook)[0])
    answer.source = f"It is $\\frac{{1}}{{L}}$. ![plot](attachment:a.png)\n\n{XSS_MARKUP}"
    answer.attachments = {"a.png": {"image/png": PIXEL_PNG}}
    mime_bundles = [
        {"image/png": PIXEL_PNG},
        {"text/html": f"<table><tr><td>{XSS_MARKUP}"},
        {"application/javascript": SCRIPT},
        {"text/markdown": XSS_MARKUP, "text/plain": XSS_MARKUP},
        {"image/svg+xml": f'<svg xmlns="http://www.w3.org/2000/svg" onload="{SCRIPT}"/>'},
    ]
    find_cell(notebook, "gd").outputs = [new_output("display_data", data) for data in mime_bundles]
    notebook.cells += [
        new_raw_cell(XSS_MARKUP),
        new_markdown_cell(f'<div class="tex2jax_ignore">{XSS_MARKUP}'),
    ]
    with zipfile.ZipFile(directory / "download.zip", "w") as download:
        download.writestr(f"{XSS_NAME}_101_assignsubmission_file/a.ipynb", writes(notebook))
    grade_lab(course, LAB, directory / "download.zip")
    return course


def intercept_requests(page):
    """Abort non-local requests of `page`. Return a set that collects every requested host."""
    hosts = set()

    def handle_route(route):
        host = urlparse(route.request.url).hostname
        hosts.add(host)
        if host in (None, "127.0.0.1"):
            route.continue_()
        else:
            route.abort()

    page.route("**/*", handle_route)
    return hosts


def assert_sanitized(page, hosts):
    assert page.evaluate("window.scriptRan") is None
    assert "student.invalid" not in hosts
    assert page.locator("[href^=javascript][href*=scriptRan], [onerror], [onload]").count() == 0


def test_feedback_is_sanitized_and_self_contained(graded_course, browser):
    (path,) = graded_course.root.glob("feedback/*/*/*.html")
    page = browser.new_page(bypass_csp=True)  # the page must be safe even without its CSP
    hosts = intercept_requests(page)
    page.goto(path.as_uri())
    assert_sanitized(page, hosts)
    assert hosts <= {None}
    assert page.locator("script").count() == 0
    assert page.locator("header h1").inner_text() == XSS_NAME
    assert "not marked yet" in page.locator("header").inner_text()
    assert page.locator(f"img[src$='{PIXEL_PNG}']").count() == 2
    numerator, denominator = page.locator(".box mfrac").first.locator("> *").all()
    assert numerator.bounding_box()["y"] < denominator.bounding_box()["y"]
    assert path.stat().st_size < 200_000


@pytest.fixture
def formgrader_url(graded_course, tmp_path):
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    options = f"--ip=127.0.0.1 --port={port} --allow-root --IdentityProvider.token=synthetic"
    jupyter_directories = {
        f"JUPYTER_{kind}_DIR": str(tmp_path) for kind in ("CONFIG", "DATA", "RUNTIME")
    }
    command = [sys.executable, "-m", "jupyter_server", *options.split()]
    with subprocess.Popen(
        command, cwd=graded_course.root, env=os.environ | jupyter_directories
    ) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/formgrader"
        server.kill()


def test_formgrader_grade_is_exported(graded_course, formgrader_url, browser, tmp_path):
    course, question_ids = graded_course, list_question_ids(make_solved_notebook(graded_course))
    with Gradebook(course.gradebook_url) as gradebook:
        (submission,) = gradebook.notebook_submissions(LAB, LAB)
        submission_id, automatic_score, max_score = (
            submission.id,
            submission.score,
            submission.max_score,
        )
    page = browser.new_page()
    hosts = intercept_requests(page)
    page.goto(f"{formgrader_url}/submissions/{submission_id}/")
    page.fill("#password_input", "synthetic")
    page.click("#login_submit")
    page.wait_for_selector("input.needs_manual_grade")
    page.wait_for_load_state("networkidle")
    assert_sanitized(page, hosts)
    assert page.locator(".nbgrader_cell mfrac").count() >= 1
    field_values = {f"input#{name}": "1.5" for name in question_ids} | {
        f"#{question_ids[0]}-comment": "Well argued."
    }
    for field, value in field_values.items():
        with page.expect_response(lambda response: response.request.method == "PUT"):
            page.fill(field, value)
            page.locator(field).blur()

    sheet = tmp_path / "sheet.csv"
    sheet.write_text(
        f"Identifier,Full name,Grade,Maximum Grade\nParticipant 101,{XSS_NAME},,{max_score}\n"
    )
    export_grades(course, LAB, sheet)
    results_directory = course.get_results_directory(LAB)
    with next(results_directory.glob("sheet*.csv")).open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["Grade"]) == automatic_score + 1.5 * len(question_ids)
    with zipfile.ZipFile(results_directory / "moodle-feedback.zip") as archive:
        assert b"Well argued." in archive.read(archive.namelist()[-1])


@pytest.mark.parametrize(
    "tex", ["\\frac{", "{" * 3000, "\\def\\a{\\a\\a}\\a", "\\newcommand{\\a}{\\a\\a}\\a"]
)
def test_invalid_tex_renders_as_code(tex):
    assert f"<code>{tex}</code>" in render_markdown(f"${tex}$")


@pytest.mark.parametrize(
    "text",
    [
        r"\\(\frac{a}{b}\\)",
        r"\(\frac{a}{b}\)",
        r"\\[ \frac{a}{b} \\]",
        r"$\newcommand{\over}[2]{\frac{#1}{#2}}$ So $\over{a}b$",
        r"$$\def\top{a} \frac{\top}{b}$$",
    ],
)
def test_tex_delimiters_and_macros(text):
    markup = re.sub("</?mrow>", "", render_markdown(text))
    assert markup.count("<mfrac><mi>a</mi><mi>b</mi></mfrac>") == 1


def test_render_diagnosis_keeps_code_verbatim():
    markup = render_diagnosis("Is *this* $x^2$ <b>?\nLine 3:  y = a*b*c  # $x$")
    assert all(part in markup for part in ("<em>this</em>", "<msup>", "&lt;b&gt;", "a*b*c  # $x$"))


def test_feedback_shows_added_question_and_redacts_paths(course):
    notebook = make_solved_notebook(course, gd=f"from labsolvers import missing\n{WRONG_GD}")
    find_cell(notebook, list_question_ids(notebook)[0]).source = r"$\R$"
    notebook.cells.insert(0, new_markdown_cell(r"$\newcommand{\R}{\sqrt{2}}$"))

    def add_question(source_notebook):
        flags = {"schema_version": 3, "grade": True, "solution": True, "locked": False}
        metadata = {"nbgrader": flags | {"grade_id": "cell-b4ec01", "points": 3}}
        statement = new_markdown_cell("### Why it stalls (1 point)\n\nExplain.")
        source_notebook.cells[-1:-1] = [
            statement,
            new_markdown_cell("Rounding.", metadata=metadata),
        ]

    edit_source(course, add_question)
    results = LabResults.from_submissions(course, {"early": notebook})
    page = results.read_feedback("early")
    assert ">Why it stalls</a>" in page and "Why it stalls (3 points)" in page
    assert "Missing" not in page + results.read_report() and "<msqrt><mrow><mn>2" in page
    assert labsolvers.__file__ in results.get_result("early").text  # quoted by the ImportError
    assert str(Path(labsolvers.__file__).parents[1]) not in page and str(course.root) not in page


def test_highlight_python_matches_pygments():
    def list_token_types(markup):
        spans = re.findall(r'<span class="(?!w")(\w)\w*">([^<]*)', markup)
        return [(token_type, char) for token_type, text in spans for char in text if char != " "]

    long_string = 'def f():\n    """<b>\n\n    for x in y\n    """\n    return 1  # <i>'
    for source in [long_string, *(exercise.source for exercise in EXERCISES.values())]:
        expected = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)).rstrip()
        assert list_token_types(highlight_python(source)) == list_token_types(expected) != []
        assert re.sub("<.*?>", "", highlight_python(source)) == re.sub("<.*?>", "", expected)
