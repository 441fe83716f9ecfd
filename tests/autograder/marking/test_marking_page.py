"""`optlab mark` in Chromium, driven by keyboard, and its HTTP server."""

import csv
import io
import json
import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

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
    write_files,
    write_moodle_sheet,
)
from nbgrader.api import Gradebook
from playwright.sync_api import expect

from autograder.common.files import compute_digest
from autograder.course import CourseError
from autograder.gradebook.models import RubricItem
from autograder.gradebook.sync import open_gradebook
from autograder.lab_context import open_lab
from autograder.marking import server as server_module
from autograder.marking.server import MAX_REQUEST_BYTES, MarkingServer, create_app, open_listener
from autograder.marking.service import MarkingService


@contextmanager
def run_server(course, port=0):
    with (
        open_lab(course, LAB, lock=False) as context,
        MarkingServer(MarkingService(context, "a marker"), port) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def open_tab(browser):
    context, errors = browser.new_context(), []

    def open_tab(url):
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(url)
        wait_for_answer(tab)
        return tab

    yield open_tab
    context.close()
    assert errors == []


def wait_for_answer(tab):
    """Return the text of the current answer, once it is displayed."""
    tab.wait_for_selector("#workspace[data-group-key]:not([data-group-key=''])")
    return tab.inner_text("#answer").strip()


def press_keys(tab, *keys):
    """Press each single character or capitalised key name in `keys`, and type other strings."""
    for key in keys:
        wait_for_answer(tab)
        if len(key) == 1 or key[0].isupper():
            tab.keyboard.press(key)
        else:
            tab.keyboard.type(key)


def wait_until_saved(tab):
    expect(tab.locator("#save-status")).to_have_text("Saved")


def grade_written_answers(course, *texts):
    grade_files(
        course, {f"s{index}.ipynb": make_notebook(text=text) for index, text in enumerate(texts)}
    )


def read_comments(course, cell_id=WRITTEN_QUESTION):
    with open_gradebook(course, LAB) as session:
        return sorted(entry.comment for entry in session.get_question_scores(cell_id).values())


KEY_SEQUENCES = [  # keys, and the points that they give
    (["f"], 4),
    (["0"], 0),
    (["1", "Enter"], 1),
    (["2", "Enter"], 3),
    (["m", "0,5", "Enter"], 0.5),
    (["1", "2", "1", "c", "see $x^2$", "Enter", "Enter"], 3),
]


def test_keyboard_marking_survives_server_restart(course, open_tab):
    texts = {n: f"Answer {n // 2 if n < 8 else n}" for n in range(2, 40)} | {40: "YOUR ANSWER HERE"}
    names = {n: f"Synthetic {chr(0x3B1 + n % 20)} {'ab'[n // 21]}" for n in texts}
    grade_files(
        course,
        {make_moodle_path(names[n], n): make_notebook(text=text) for n, text in texts.items()},
    )
    points_by_answer = {}

    def mark_answers(tab, answer_count):
        for _ in range(answer_count):
            text = wait_for_answer(tab)
            assert text not in points_by_answer and "Synthetic" not in tab.inner_text("body")
            keys, points_by_answer[text] = KEY_SEQUENCES[len(points_by_answer) % len(KEY_SEQUENCES)]
            press_keys(tab, *keys)

    with run_server(course) as server:
        tab = open_tab(server.url)
        assert "steepest part" in tab.inner_text("#model-answer")
        assert tab.locator("#rubric math").count()
        mark_answers(tab, 20)
        wait_until_saved(tab)
    mark_answers(tab, 1)  # while the server is stopped
    expect(tab.locator("#save-status")).to_contain_text("Not saved")
    with run_server(course, server.port) as server:
        wait_until_saved(tab)
        tab.close()
        tab = open_tab(server.url)
        mark_answers(tab, 35 - 21)
        wait_until_saved(tab)
        expect(tab.locator("#done")).to_be_visible()
        press_keys(tab, "n")
        assert "Synthetic" in tab.inner_text("#names")

    run_optlab(course, "export", LAB, write_moodle_sheet(course, names))
    expected = [6 + points_by_answer.get(text, 0) for text in texts.values()]
    assert [float(row["Grade"]) for row in read_filled_sheet(course)] == expected
    pages = {
        int(student.rpartition("_")[2]): read_feedback(course, student)
        for student in read_grades(course)
    }
    for number, score in zip(texts, expected, strict=True):
        assert f'score">{score:g} / 10' in pages[number]
        earned, _, missed = pages[number].partition("<main>")[0].partition("Not earned")
        assert ("You say what grows" in earned) == (score >= 9)
        assert ("You say what grows" in missed) == (score in (6, 7) and number != 40)
        assert "Accept it in words" not in pages[number]
    assert "You say what grows" in read_report(course)


def test_rubric_edit_and_undo(course, open_tab):
    grade_written_answers(course, "One", "Two", "Three")
    with run_server(course) as server:
        tab = open_tab(server.url)
        press_keys(tab, "1", "c", "think again", "Enter", "Enter")
        press_keys(tab, "1", "c", "ArrowDown", "Enter", "Enter", "f")
        press_keys(tab, "e", "Control+a", "0,5", "Tab", "Control+a", "half of it", "Enter")
        wait_until_saved(tab)
        assert sorted(read_scores(course).values()) == ["6.5", "6.5", "9.5"]
        pages = "".join(read_feedback(course, student) for student in read_grades(course))
        assert (pages.count("half of it"), pages.count("think again")) == (6, 4)
        press_keys(tab, "u", "u")
        wait_until_saved(tab)
        assert sorted(read_scores(course).values()) == ["6", "7", "7"]
        press_keys(tab, "m", "4,5", "Enter")
        expect(tab.locator("#error")).to_contain_text("not a mark from 0 to 4")


def test_concurrent_change_is_not_overwritten(course, open_tab):
    grade_written_answers(course, "One")
    with run_server(course) as server:
        first_tab, second_tab = open_tab(server.url), open_tab(server.url)
        press_keys(first_tab, "1")
        wait_until_saved(first_tab)
        press_keys(second_tab, "2")
        expect(second_tab.locator("#error")).to_contain_text("Someone else has changed this")
        assert read_scores(course) == {"s0": "7"}
        press_keys(second_tab, "2")
        wait_until_saved(second_tab)
        with Gradebook(course.gradebook_url) as gradebook:
            assert gradebook.find_grade(WRITTEN_QUESTION, LAB, LAB, "s0").score == 4
        set_formgrader_grade(course, "s0", 2)
        press_keys(second_tab, "0")
        expect(second_tab.locator("#score")).to_contain_text("2 of 4")
        grade_written_answers(course, "A newer answer")
        press_keys(second_tab, "f")
        expect(second_tab.locator("#error")).to_contain_text("replaced by a newer one")
    assert read_grades(course)["s0"]["status"].startswith("awaiting")


def test_code_review_groups_by_diagnosis(course, open_tab):
    answers = ["torch(1)", "torch(2)", "strange", "uphill", "1"]
    blank = "YOUR ANSWER HERE"
    grade_files(
        course,
        {
            f"s{index}.ipynb": make_notebook(code, second_answer="1", text=blank)
            for index, code in enumerate(answers)
        },
    )
    with run_server(course) as server:
        tab = open_tab(server.url)
        assert "1 of 3 · 1 more to do with this diagnosis" in tab.inner_text("#position")
        press_keys(tab, "f", "u", "m", "2", "Enter", "ArrowLeft", "a")
        assert "strange" in wait_for_answer(tab)
        press_keys(tab, "k")
        wait_until_saved(tab)
    assert [(row["status"], row["gd"]) for row in read_grades(course).values()] == [
        ("graded", points) for points in "22003"
    ]


def test_same_diagnosis_keeps_comments(course, open_tab):
    notebooks = [
        make_notebook(f"torch({index})", second_answer="1", text="YOUR ANSWER HERE")
        for index in range(3)
    ]
    grade_files(course, {f"s{index}.ipynb": data for index, data in enumerate(notebooks)})
    with run_server(course) as server:
        tab = open_tab(server.url)
        press_keys(tab, "c", "own", "Enter", "ArrowRight", "c", "shared", "Enter")
        press_keys(tab, "m", "2", "Tab", "Escape", "a")
        wait_until_saved(tab)
    assert read_comments(course, "check_gd") == ["own", "shared", "shared"]
    assert [row["gd"] for row in read_grades(course).values()] == ["2"] * 3


def test_refused_save_stays_on_its_answer(course, open_tab):
    grade_written_answers(course, "0", "1", "2")
    with run_server(course) as server:
        tab = open_tab(server.url)
        answer = wait_for_answer(tab)
        set_formgrader_grade(course, f"s{answer}", 1)
        press_keys(tab, "f", "f", "f")
        expect(tab.locator("#save-status")).to_have_text("1 change not saved")
        assert tab.locator("#done").is_hidden()
        tab.evaluate("reloadQuestions()")
        press_keys(tab, "ArrowLeft", "ArrowLeft", "ArrowRight")
        assert tab.locator("#error").is_hidden()
        tab.click("#save-status button")
        assert wait_for_answer(tab) == answer and tab.inner_text("#score") == "1 of 4"
        expect(tab.locator("#error")).to_contain_text("You entered 4 of 4")
        press_keys(tab, "k")
        wait_until_saved(tab)
        assert tab.locator("#error").is_hidden()
    assert sorted(read_scores(course).values()) == ["10", "10", "7"]


def test_typing_does_not_overwrite_concurrent_comment(course, open_tab):
    grade_written_answers(course, "One")
    with run_server(course) as server:
        tab = open_tab(server.url)
        set_formgrader_grade(course, "s0", 1, "Theirs")
        press_keys(tab, "c", "my")
        expect(tab.locator("#error")).to_contain_text("Someone else")
        press_keys(tab, " draft", "Enter")
        expect(tab.locator("#error")).to_contain_text("“my draft”")
        expect(tab.locator("#comment")).to_have_value("Theirs")
        tab.click("#error button")
        wait_until_saved(tab)
    assert read_comments(course) == ["Theirs"]


def test_rejected_save_is_not_retried(course, open_tab):
    grade_written_answers(course, "0", "1")
    with run_server(course) as server:
        tab = open_tab(server.url)
        answer = wait_for_answer(tab)
        tab.route("**/save?*", lambda route: route.abort())  # so that the changes form one batch
        press_keys(tab, "c", "ok")
        tab.evaluate(r"document.execCommand('insertText', false, '\ud83d')")
        press_keys(tab, "Enter", "Enter", "f")
        tab.unroute("**/save?*")
        expect(tab.locator("#save-status")).to_have_text("1 change not saved")
        assert sorted(read_scores(course).values()) == ["10", "6"]
        tab.click("#save-status button")
        assert wait_for_answer(tab) == answer
        expect(tab.locator("#error")).to_contain_text("U+D83D")
        press_keys(tab, "0")
        wait_until_saved(tab)
    assert read_comments(course) == ["", "ok"]


def test_points_input(course, open_tab):
    grade_written_answers(course, "One")
    with run_server(course) as server:
        tab = open_tab(server.url)
        for keys, expected_points in [
            (["m", "1/2", "Enter"], "0.5"),
            (["m", "3", "Escape"], "0.5"),
            (["m", "Delete", "Escape"], "0.5"),
            (["m", "2 3/4", "Enter"], "2.75"),
            (["m", "1/0", "Enter", "Escape"], "2.75"),
            (["m", "Delete", "Enter"], "–"),
            (["2", "m", "Escape"], "3"),
            (["m", "Enter"], "–"),
            (["m", "1½", "Enter"], "1.5"),
        ]:
            press_keys(tab, *keys)
            assert tab.inner_text("#score") == f"{expected_points} of 4", keys
            assert tab.locator("#error").is_hidden()
        press_keys(tab, "m", "3/4", "Enter")
        expect(tab.locator("#error")).to_contain_text("Type 3 or 0.75")
        wait_until_saved(tab)
    assert read_scores(course) == {"s0": "7.5"}


def test_escape_cancels_comment(course, open_tab):
    grade_written_answers(course, "One")
    with run_server(course) as server:
        tab = open_tab(server.url)
        press_keys(tab, "c", "first", "Enter", "c", "End", " second", "Escape")
        wait_until_saved(tab)
        assert read_comments(course) == ["first"] == [tab.input_value("#comment")]
        press_keys(tab, "u")
        wait_until_saved(tab)
    assert read_comments(course) == ["first second"]


@pytest.mark.parametrize("is_offline", [False, True])
def test_negative_item_deducts(course, open_tab, is_offline):
    cases = [  # items 1 to 3 are worth 3, -1 and -0.5 points
        (["2"], 3),
        (["2", "3"], 2.5),
        (["m", "2", "Tab", "Escape", "2"], 1),
        (["2", "m", "2", "Tab", "Escape"], 1),
        (["m", "2", "Tab", "Escape", "2", "2"], 2),
        (["m", "0.5", "Tab", "Escape", "2"], 0),
        (["1", "2"], 2),
        (["2", "1"], 2),
    ]
    grade_written_answers(course, *map(str, range(len(cases))))
    run_optlab(course, "mark", LAB, "--share", 1)  # stores the source's rubric
    set_deduction_rubric(course)
    run_optlab(course, "mark", LAB, "--share", 1)
    page_url = (course.get_results_directory(LAB) / "markers/marker-1.html").as_uri()
    with run_server(course) as server:
        tab = open_tab(page_url if is_offline else server.url)
        for _ in cases:
            keys, points = cases[int(wait_for_answer(tab))]
            press_keys(tab, *keys)
            assert tab.inner_text("#score") == f"{points} of 4", keys
            press_keys(tab, "c", "noted", "Enter", "Enter")
        wait_until_saved(tab)
    if is_offline:
        with tab.expect_download() as download:
            tab.click("#download")
        arguments = ["mark", LAB, "--import", download.value.path()]
        run_optlab(course, *arguments)
        assert "Imported 0 new marks" in run_optlab(course, *arguments)
    assert list(read_scores(course).values()) == [f"{6 + points:g}" for _, points in cases]
    feedback = read_feedback(course, "s0")
    assert "Wrong sign" in feedback and "Not earned" not in feedback


def set_deduction_rubric(course):
    rubric = [
        RubricItem("a", 0.75, "Right idea."),
        RubricItem("b", -0.25, "Wrong sign."),
        RubricItem("c", -0.125, "No units."),
    ]
    with open_gradebook(course, LAB) as session:
        session.repository.set_rubric(WRITTEN_QUESTION, rubric)


def test_stored_negative_item_keeps_its_score(course, client):
    client.get("/state?token=secret")  # stores the source's rubric
    set_deduction_rubric(course)
    change = make_grade_change(client, share=None, items=["b"])
    assert client.post("/save?token=secret", json=[change]).json[0]["error"] == ""
    assert read_scores(course) == {"s0": "6"}


def test_question_without_rubric(course, open_tab):
    course.get_source_path(LAB).write_bytes(make_notebook(text="Because it is too long."))
    grade_written_answers(course, "One")
    with run_server(course) as server:
        tab = open_tab(server.url)
        assert tab.locator("#rubric button").count() == 0
        press_keys(tab, "1", "f")
        wait_until_saved(tab)
    assert read_scores(course) == {"s0": "10"}


def test_html_is_escaped_and_token_is_required(course, open_tab):
    payload = "<img src=x onerror=window.injected=1></script><script>window.injected=1</script>"
    name = "<img src=x onerror=window.injected=1>"
    files = {
        "a.ipynb": make_notebook(f"strange # {payload}", text=f"Hello {payload}"),
        f"{name}.txt": b"sent",
    }
    grade_files(course, {make_moodle_path(name, 1, file): data for file, data in files.items()})
    run_optlab(course, "mark", LAB, "--share", 1)
    with run_server(course) as server:
        for url in (
            (course.get_results_directory(LAB) / "markers/marker-1.html").as_uri(),
            server.url,
        ):
            tab = open_tab(url)
            press_keys(tab, "n", "q")
            assert "strange" in wait_for_answer(tab) and tab.inner_text("#names") == name
            assert tab.locator("[onerror]").count() == 0 and tab.evaluate("window.injected") is None
        link = tab.locator("#files a").evaluate("link => link.href")
        assert urllib.request.urlopen(link).read() == b"sent"
        for path, body in [("", None), ("state", None), ("save", b"[]")]:
            endpoint_url = server.url.replace("/?", f"/{path}?")
            assert urllib.request.urlopen(endpoint_url, body).status == 200
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(endpoint_url[:-1], body)
        assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize("split_by", ["question", "student"])
def test_offline_pages_round_trip(course, open_tab, split_by):
    grade_written_answers(course, "Same", "Same", *map(str, range(6)))
    run_optlab(course, "mark", LAB, "--share", 4, "--by", split_by)
    arguments, displayed_answers = [], []
    for path in sorted(course.get_results_directory(LAB).glob("markers/*.html")):
        tab = open_tab(path.as_uri())
        while not tab.locator("#done").is_visible():
            displayed_answers.append(wait_for_answer(tab))
            press_keys(tab, "2", "c", "-1, “fine”; so", "Enter", "Enter")
            wait_until_saved(tab)
            tab.reload()
            wait_for_answer(tab)
        with tab.expect_download() as download:
            tab.click("#download")
        rows = csv.reader(io.StringIO(download.value.path().read_text("utf-8-sig")))
        converted_csv = io.StringIO()
        csv.writer(converted_csv, delimiter=";").writerows(rows)
        write_files(
            course.root.parent, {f"{path.stem}.csv": converted_csv.getvalue().encode("utf-16")}
        )
        arguments += ["--import", course.root.parent / f"{path.stem}.csv"]
    assert len(arguments) == 8 and sorted(displayed_answers) == [*"012345", "Same"]
    assert "Imported 7 new marks from 8 rows" in run_optlab(course, "mark", LAB, *arguments)
    assert set(read_scores(course).values()) == {"9"}
    assert "You say what grows" in read_feedback(
        course, "s1"
    ) and "<p>-1, “fine”; so" in read_feedback(course, "s1")
    assert "Imported 0 new marks" in run_optlab(course, "mark", LAB, *arguments)
    grade_written_answers(course, "Changed since")
    assert "has been replaced" in run_optlab(course, "mark", LAB, *arguments, exit_code=1)


def test_separate_grade_and_deleted_rubric_item(course, open_tab):
    grade_written_answers(course, "Same", "Same")
    set_formgrader_grade(course, "s0", 3, "For one")
    set_formgrader_grade(course, "s1", 1, "For two")
    with run_server(course) as server:
        tab = open_tab(server.url)
        assert "has its own mark" in wait_for_answer(tab)
        press_keys(tab, "1", "2", "e", "Tab", "Control+a", "Delete", "Enter", "0")
        wait_until_saved(tab)
        assert tab.locator("#error").is_hidden()
        assert list(read_scores(course).values()) in (["6", "7"], ["9", "6"])
        assert "For one" in read_feedback(course, "s0") and "For two" in read_feedback(course, "s1")
        press_keys(tab, "m", "2", "Tab")
        wait_until_saved(tab)
    assert "8" in read_scores(course).values()


def test_offline_page_keeps_released_storage_format(course, open_tab):
    grade_written_answers(course, "Same")
    run_optlab(course, "mark", LAB, "--share", 1)
    storage_id = compute_digest(str(course.root), LAB, "marker 1")[:16]
    storage_key = f"optlab {storage_id} {WRITTEN_QUESTION} 1ad8880379418bc2"
    stored_json = '{"share":null,"items":["i2"],"comment":"Stored"}'
    tab = open_tab((course.get_results_directory(LAB) / "markers/marker-1.html").as_uri())
    tab.evaluate("entry => localStorage.setItem(...entry)", [storage_key, stored_json])
    tab.reload()
    expect(tab.locator("#score")).to_have_text("3 of 4")
    press_keys(tab, "1")
    wait_until_saved(tab)
    assert tab.evaluate("({...localStorage})") == {
        storage_key: '{"share":null,"items":["i2","i1"],"comment":"Stored"}'
    }


@pytest.fixture
def client(course):
    """A test client of the application, whose token is "secret"."""
    grade_written_answers(course, "One")
    with open_lab(course, LAB, lock=False) as context:
        yield create_app(MarkingService(context, "a marker"), "secret").test_client()


def make_grade_change(client, **fields):
    [group] = client.get("/state?token=secret").json["questions"][0]["groups"]
    previous = group["grade"]
    return {
        "cellId": WRITTEN_QUESTION,
        "groupKey": group["key"],
        "previous": previous,
        "grade": previous | fields,
    }


def test_response_status_and_headers(client):
    expected_statuses = {
        "/?token=secret": 200,
        "/missing": 403,
        "/?token=é": 403,
        "/?token=secret&lab=other": 409,
        "/answer?token=secret": 400,
        "/page.css?token=secret": 404,
        "/file?token=secret&studentId=nobody&filename=a.txt": 404,
        "/file?token=secret&studentId=s0&filename=../../../gradebook.db": 404,
    }
    for url, expected_status in expected_statuses.items():
        response = client.get(url)
        assert response.status_code == expected_status, url
        assert response.mimetype == ("text/html" if expected_status == 200 else "text/plain")
        assert response.headers["Cache-Control"] == "no-store"
        assert response.headers["Referrer-Policy"] == "no-referrer"
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["X-Frame-Options"] == "DENY"


def test_save_rejects_invalid_body(course, client):
    changes = [make_grade_change(client, share=share) for share in (-1, float("nan"), "1")]
    changes.append(make_grade_change(client, comment="\ud83d"))  # a lone surrogate
    for body in ["{", "{}", "[{}]", *(json.dumps([change]) for change in changes)]:
        assert client.post("/save?token=secret", data=body).status_code == 400, body
    oversized_body = "[]" + " " * MAX_REQUEST_BYTES
    assert client.post("/save?token=secret", data=oversized_body).status_code == 413
    assert read_scores(course) == {"s0": "6"}


def test_server_does_not_log_requests(course, capfd, caplog):
    grade_written_answers(course, "One")
    with run_server(course) as server, caplog.at_level("INFO", logger="werkzeug"):
        urllib.request.urlopen(server.url).close()
    assert "token" not in "".join([*capfd.readouterr(), caplog.text])


def test_only_default_port_falls_back(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        port = occupied.getsockname()[1]
        with pytest.raises(CourseError, match=f"Cannot use port {port}"):
            open_listener(port)
        monkeypatch.setattr(server_module, "DEFAULT_PORT", port)
        with open_listener(None) as listener:
            assert listener.getsockname()[1] != port
