import errno
import json
import shutil
import stat
import sys
import unicodedata
import zipfile

import nbformat
import pytest
from lms_fixtures import LAB, OTHER_LAB, collect_files, make_notebook, make_zip, write_files

from autograder.common.files import MB
from autograder.course import CourseError
from autograder.gradebook.submissions import load_submissions
from autograder.intake import download, versions
from autograder.intake.collect import collect_submissions

A, B, C = (make_notebook(f"return {i}") for i in range(3))
BY_O_TEST = make_notebook(authors=["O'Test, Cy"])
BY_O_SAMPLE = make_notebook(authors=["O'Sample, Di"])
BLANK = make_notebook(answered_count=0)
NOTEBOOK_NAME = f"{LAB}.ipynb"


def read_stored_notebooks(course):
    paths = course.root.glob(f"submitted/*/{LAB}/{NOTEBOOK_NAME}")
    return {path.parent.parent.name: path.read_bytes() for path in paths}


LAYOUTS = {
    "moodle": (
        {
            "Ada Test_11_assignsubmission_file/my lab.ipynb": A,
            "Ada Test_12_assignsubmission_file_/deep/er.IPYNB": B,
            "Ada Test_12_assignsubmission_onlinetext_/onlinetext.html": b"Hello",
            "王 测试_13_assignsubmission_file_lab_1.ipynb.txt": C,
        },
        {"Ada_Test_11": A, "Ada_Test_12": B, "王_测试_13": C},
    ),
    "moodle groups": (
        {
            "Group 1-Ada Test_11_assignsubmission_file_/a.ipynb": A,
            "Group 2_7_assignsubmission_file/a.ipynb": B,
            "Default group_assignsubmission_file/a.ipynb": C,
        },
        {"Group_1-Ada_Test_11": A, "Group_2_7": B, "Default_group": C},
    ),
    "canvas": (
        {
            "testada_11_501_lab_1_2.ipynb": A,
            "testada_LATE_12_502_work.zip": make_zip(
                {f"{LAB}/{NOTEBOOK_NAME}": B, f"{LAB}/x.py": b""}
            ),
            "testzoë_13_503_a.json": C,
            "testzoë_13_504_a.ipynb - Colab.pdf": b"%PDF",
        },
        {"testada_11": A, "testada_12": B, "testzoë_13": C},
    ),
    "canvas anonymous": (
        {"anon_aB3xY_501_a.ipynb": A, "LATE_anon_Qr7tU_502_a.ipynb": B},
        {"anonymous_anon_aB3xY": A, "anonymous_anon_Qr7tU": B},
    ),
    "plain": (
        {
            "ada.test.ipynb": A,
            "ada.test.pdf": b"%PDF",
            unicodedata.normalize("NFD", "Zoë Test/any name"): B,
            "s_2026_10_x.zip": make_zip({"again.zip": make_zip({NOTEBOOK_NAME: C})}),
            "README.txt": b"",
        },
        {"ada.test": A, "Zoë Test": B, "s_2026_10_x": C},
    ),
    "plain with dates": (
        {"ada_2026_10_05.ipynb": A, "bob_2026_10_06.ipynb": B},
        {"ada_2026_10_05": A, "bob_2026_10_06": B},
    ),
    "plain with a name from moodle inside": (
        {"ada.ipynb": A, "bob.zip": make_zip({"Cy_1_assignsubmission_file/a.ipynb": B})},
        {"ada": A, "bob": B},
    ),
    "canvas groups and numbers in names": (
        {
            "team_1_35_568_lab.ipynb": A,
            "testada_36_570_20270104_lab.ipynb": B,
            "anon_48213_571_a.ipynb": C,
        },
        {"team_1_35": A, "testada_36": B, "anonymous_anon_48213": C},
    ),
    "blackboard": (
        {
            "Lab_1_a_test_attempt_2027-01-02-09-00-00_final.ipynb": C,
            "Lab_1_a_test_attempt_2027-01-02-09-00-00.txt": b"Name: Ada Test (a_test)\r\nAssi",
            "Lab_1_a_test_attempt_2027-01-03-08-00-00_a.ipynb": A,
            "Lab_1_a_test_attempt_2027-01-03-08-00-00.txt": b"Name: Ada Test (a_test)\r\nAssi",
            "Lab_1_bs12_attempt_2027-01-02-10-00-00_work.zip": make_zip({NOTEBOOK_NAME: B}),
        },
        {"a_test": A, "bs12": B},
    ),
    "brightspace": (
        {
            "101-77 - Ada Test - Jan 2, 2027 1035 PM/z.ipynb": A,
            "101-77 - Ada Test - Jan 2, 2027 935 PM/z9.ipynb": C,
            "102-77 - Sample, Bo - Jan 2, 2027 105 AM - a - b.ipynb": B,
            "index.html": b"<html>",
        },
        {"Ada_Test_101": A, "Sample__Bo_102": B},
    ),
    "sections": (
        {
            "Section A/ada.ipynb": A,
            f"Section A/bob/{NOTEBOOK_NAME}": B,
            "Section B/ada.ipynb": C,
            "Late ones/cy.ipynb": make_notebook(authors=["Cy Sample"]),
            "Late ones/di.ipynb": make_notebook(authors=["Di Sample"]),
            "ed/mine.ipynb": make_notebook(authors=["Ed Sample"]),
            "ed/trial.ipynb": make_notebook(authors=["Ed Sample"], answered_count=1),
        },
        {
            "ada _Section A_": A,
            "bob": B,
            "ada _Section B_": C,
            "cy": make_notebook(authors=["Cy Sample"]),
            "di": make_notebook(authors=["Di Sample"]),
            "ed": make_notebook(authors=["Ed Sample"]),
        },
    ),
    "a section whose authors have apostrophes": (
        {"Late ones/cy.ipynb": BY_O_TEST, "Late ones/di.ipynb": BY_O_SAMPLE, "ada.ipynb": A},
        {"cy": BY_O_TEST, "di": BY_O_SAMPLE, "ada": A},
    ),
    "students whose names look like sections": (
        {"seck/solution.ipynb": A, "td45/solution.ipynb": B, "Friday Eze/hw.ipynb": C},
        {"seck": A, "td45": B, "Friday Eze": C},
    ),
    "brightspace in other languages": (
        {
            "101-77 - Ada Test - 10 janv. 2027 0835/a.ipynb": A,
            "101-77 - Ada Test - 2 janv. 2027 2135/z9.ipynb": C,
            "102-77 - Bo Sample - 2027-01-02 2105/a.ipynb": B,
        },
        {"Ada_Test_101": A, "Bo_Sample_102": B},
    ),
    "sections of canvas": (
        {"Monday/testada_11_501_a.ipynb": A, "Tuesday/testbo_12_502_a.ipynb": B},
        {"testada_11": A, "testbo_12": B},
    ),
    "nbgrader": (
        {
            f"ada/{LAB}/{NOTEBOOK_NAME}": A,
            f"ada/{OTHER_LAB}/{OTHER_LAB}.ipynb": make_notebook(lab=OTHER_LAB),
            f"bob/{LAB}/renamed.ipynb": B,
            f"cy/{OTHER_LAB}/{OTHER_LAB}.ipynb": make_notebook(lab=OTHER_LAB),
        },
        {"ada": A, "bob": B},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "packing", ["zip", "directory", "wrapped zip", "wrapped directory", "zip in zip"]
)
def test_collect_layout(course, tmp_path, layout, packing):
    files, expected = LAYOUTS[layout]
    ignored_files = {f"__MACOSX/{name}": b"x" for name in files}
    files = {**files, ".DS_Store": b"", ".ipynb_checkpoints/a-checkpoint.ipynb": BLANK}
    if "wrapped" in packing:
        files = {f"Week 3/{name}": data for name, data in files.items()}
    files |= ignored_files
    if packing == "zip in zip":
        files = {"inner.zip": make_zip(files)}
    if "directory" in packing:
        students = [
            s.student for s in collect_submissions(course, LAB, write_files(tmp_path / "in", files))
        ]
    else:
        students = list(collect_files(course, files))
    assert read_stored_notebooks(course) == expected
    assert students == sorted(expected) == list(load_submissions(course, LAB))


def test_late_flags_and_timestamps_are_stored(course):
    submissions = collect_files(course, LAYOUTS["canvas"][0] | LAYOUTS["canvas anonymous"][0])
    assert [s for s in submissions if submissions[s].is_late] == [
        "anonymous_anon_Qr7tU",
        "testada_12",
    ]
    timestamp = b"2026-10-01 12:00:00.123456 UTC"
    collect_files(
        course,
        {
            f"submitted/ada/{LAB}/{NOTEBOOK_NAME}": A,
            f"submitted/ada/{LAB}/timestamp.txt": timestamp,
        },
    )
    assert (
        course.get_submission_path("ada", LAB).with_name("timestamp.txt").read_bytes() == timestamp
    )


def test_ids_are_safe_unique_and_stable(course):
    names = ["ada", "Ada", "a_b", "a*b", "a[b", "=1+1", "<b>", "con", "x" * 300, "हिन्दी"]
    files = {f"{name}.ipynb": make_notebook(f"return {i}") for i, name in enumerate(names)}
    ids = {s.name: student for student, s in collect_files(course, files).items()}
    assert len({student.casefold() for student in ids.values()}) == len(names)
    assert not set("".join(ids.values())) & set("*[=+<>")
    assert (ids["a_b"], ids["हिन्दी"], ids["con"]) == ("a_b", "हिन्दी", "_con")
    for name in names:
        assert list(collect_files(course, {f"{name}.ipynb": files[f"{name}.ipynb"]})) == [ids[name]]


@pytest.mark.parametrize(
    ("anonymous", "named"),
    [
        (
            "Participant_11_assignsubmission_file/a.ipynb",
            "Ada Test_11_assignsubmission_file/a.ipynb",
        ),
        ("anon_aB3xY_501_a.ipynb", "testada_11_501_a.ipynb"),
    ],
)
def test_id_survives_end_of_anonymity(course, anonymous, named):
    before, after = collect_files(course, {anonymous: A}), collect_files(course, {named: A})
    assert list(before) == list(after)
    assert [s.lms_id for s in load_submissions(course, LAB).values()] == ["11"]


def strip_metadata(data):
    cells = [{k: c[k] for k in ("cell_type", "source")} for c in json.loads(data)["cells"]]
    return json.dumps({"cells": cells}).encode()


@pytest.mark.parametrize(
    ("alternative", "reason"),
    [
        (BLANK, "no answers"),
        (make_notebook(answered_count=1), "fewer answers"),
        (make_notebook(lab=OTHER_LAB), f"it is {OTHER_LAB}"),
        (A[:50], "unreadable"),
    ],
)
@pytest.mark.parametrize("answered", [A, strip_metadata(A)])
def test_select_prefers_answered_notebook(course, answered, alternative, reason):
    [submission] = collect_files(
        course, {"ada/Untitled.ipynb": answered, f"ada/{NOTEBOOK_NAME}": alternative}
    ).values()
    assert read_stored_notebooks(course) == {"ada": answered}
    assert submission.notes == [f"Chose Untitled.ipynb over {NOTEBOOK_NAME} ({reason})."]


def test_select_prefers_later_attempt(course):
    collect_files(course, {"testada_1_90_z.ipynb": A, "testada_1_100_a.ipynb": B})
    days = {"final": (2, C), "v2": (1, A)}
    dated_files = {
        zipfile.ZipInfo(f"bob/{n}.ipynb", (2026, 1, d, 0, 0, 0)): x for n, (d, x) in days.items()
    }
    collect_files(course, dated_files)
    assert read_stored_notebooks(course) == {"testada_1": B, "bob": C}


def test_invalid_entries_are_rejected_individually(course, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_NOTEBOOK_BYTES", MB)
    monkeypatch.setattr(download, "MAX_NESTED_ZIP_BYTES", 2 * MB)
    monkeypatch.setattr(download, "MAX_NESTED_ZIP_FILES", 10)
    link = zipfile.ZipInfo("link/a.ipynb")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    nested = A
    for _ in range(6):
        nested = make_zip({"a.zip": nested})
    files = {
        "ada.ipynb": A,
        "pdf/report.pdf": b"%PDF",
        "empty/.DS_Store": b"",
        "big/a.ipynb": A + b" " * MB,
        f"big/{NOTEBOOK_NAME}": BLANK,
        "bomb.zip": make_zip({f"{i}.ipynb": b" " * MB for i in range(3)}),
        "many.zip": make_zip({f"{i}.txt": b"" for i in range(11)}),
        "deep.zip": nested,
        "broken.zip": make_zip({NOTEBOOK_NAME: A})[:40],
        "slip/../../out.ipynb": A,
        "../up.ipynb": A,
        link: b"../../course/source",
    }
    expected_reasons = {
        "pdf": "only report.pdf",
        "empty": "empty",
        "big": "limit of 1 MB",
        "bomb": "limit of 2 MB",
        "many": "limit of 10 files",
        "deep": "more than 4 deep",
        "broken": "not a readable zip",
        "slip": "points outside",
        "up": "points outside",
        "link": "is a link",
    }
    submissions = collect_files(course, files)
    assert read_stored_notebooks(course) == {"ada": A}
    assert submissions.keys() == {"ada", *expected_reasons}
    for student, reason in expected_reasons.items():
        assert reason in submissions[student].rejection_reason
    assert {path.name for path in tmp_path.iterdir()} == {"course", "download.zip"}


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege")
def test_symlinks_are_not_followed(course, tmp_path):
    directory = write_files(tmp_path / "in", {"ada.ipynb": A})
    (directory / "bob.ipynb").symlink_to(course.get_source_path(LAB))
    (directory / "cy").symlink_to(course.get_source_path(LAB).parent)
    assert ["link" in s.rejection_reason for s in collect_submissions(course, LAB, directory)] == [
        False,
        True,
        True,
    ]


def test_zip_names_without_utf8_flag(course, tmp_path):
    data = make_zip({"ZoXX.ipynb": A}).replace(b"ZoXX", "Zoë".encode())
    collect_submissions(course, LAB, write_files(tmp_path, {"mac.zip": data}) / "mac.zip")
    assert read_stored_notebooks(course) == {"Zoë": A}


def test_later_download_archives_versions(course):
    first = {"ada.ipynb": A, "bob.ipynb": B, "cy.ipynb": C, "di.ipynb": C, "ed.ipynb": C}
    collect_files(course, first)
    later = {"ada.ipynb": B, "bob.pdf": b"%PDF", "cy.ipynb": BLANK, "di.ipynb": C[:50]}
    submissions = collect_files(course, later, "later.zip")
    expected = {"ada": B, "bob": B, "cy": C, "di": C, "ed": C}
    assert read_stored_notebooks(course) == expected
    assert all(s.notes and not s.rejection_reason for s in submissions.values())
    archived = {path.read_bytes() for path in course.root.glob("records/*/versions/*/*")}
    assert archived == {A, BLANK, C[:50]}
    assert "earlier version" in collect_files(course, first)["ada"].notes[-1]
    assert read_stored_notebooks(course) == expected
    collect_files(course, first, students=["ada"])
    assert read_stored_notebooks(course)["ada"] == A


@pytest.mark.parametrize("name", ["Ada Test_11_assignsubmission_file/a.ipynb", "a*b.ipynb"])
def test_killed_run_keeps_ids(course, monkeypatch, name):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(versions, "refresh_submission", lambda *_: sys.exit())
        collect_files(course, {name: A})
    before = read_stored_notebooks(course)
    assert list(collect_files(course, {name: A})) == list(before)
    assert read_stored_notebooks(course) == before


def test_collect_single_notebook(course, tmp_path):
    collect_files(course, {"Ada Test_11_assignsubmission_file/a.pdf": b"%PDF"})
    write_files(
        tmp_path,
        {NOTEBOOK_NAME: A, "bob.ipynb": B, f"cy/{NOTEBOOK_NAME}": C, "cy/labsolvers/run.py": b""},
    )
    with pytest.raises(CourseError, match="--student"):
        collect_submissions(course, LAB, tmp_path / NOTEBOOK_NAME)
    [ada] = collect_submissions(course, LAB, tmp_path / NOTEBOOK_NAME, students=["Ada_Test_11"])
    collect_submissions(course, LAB, tmp_path / "bob.ipynb")
    collect_submissions(course, LAB, tmp_path / "cy")
    assert (ada.lms_id, ada.rejection_reason) == ("11", "")
    collect_files(course, {"Ada Test_11_assignsubmission_file/a.pdf": b"%PDF"})
    assert read_stored_notebooks(course) == {"Ada_Test_11": A, "bob": B, "cy": C}


def test_select_students_by_id_or_name(course):
    files, _ = LAYOUTS["moodle"]
    assert list(collect_files(course, files, students=["Ada_Test_12", "王 测试"])) == [
        "Ada_Test_12",
        "王_测试_13",
    ]
    assert [s.student for s in collect_submissions(course, LAB, None, students=["Ada Test"])] == [
        "Ada_Test_12"
    ]
    with pytest.raises(CourseError, match="no submission from Ada_Test_21"):
        collect_submissions(course, LAB, None, students=["Ada_Test_12", "Ada_Test_21"])


def test_collect_in_place(course):
    collect_files(course, {"Ada Test_11_assignsubmission_file/a.ipynb": A})
    write_files(
        course.root / "submitted", {f"bob/{LAB}/mine.ipynb": B, f"c*/{LAB}/{NOTEBOOK_NAME}": C}
    )
    for _ in range(2):
        submissions = collect_submissions(course, LAB, None)
        assert [(s.student, s.lms_id) for s in submissions] == [
            ("Ada_Test_11", "11"),
            ("bob", ""),
            ("c_", ""),
        ]
    assert list(load_submissions(course, LAB)) == ["Ada_Test_11", "bob", "c_"]
    assert (course.root / f"submitted/bob/{LAB}/mine.ipynb").read_bytes() == B


def test_manual_edit_survives_same_download(course):
    before = collect_files(course, {"ada.ipynb": A})["ada"].digest
    course.get_submission_path("ada", LAB).write_bytes(B)
    assert collect_submissions(course, LAB, None)[0].digest != before
    collect_files(course, {"ada.ipynb": A})
    assert read_stored_notebooks(course) == {"ada": B}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            make_zip({f"s{i}.ipynb": make_notebook(lab=OTHER_LAB) for i in range(3)}),
            f"submissions for {OTHER_LAB}",
        ),
        (make_zip({}), "contains no submission"),
        (make_zip({"ada.ipynb": A})[:-30], "Download it again"),
    ],
)
def test_invalid_download_changes_nothing(course, tmp_path, data, message):
    with pytest.raises(CourseError, match=message):
        collect_submissions(course, LAB, write_files(tmp_path, {"a.zip": data}) / "a.zip")
    assert load_submissions(course, LAB) == {}


def test_download_over_limit_is_rejected(course, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_FILES", 1)
    with pytest.raises(CourseError, match="more than the limit of 1 files"):
        collect_files(course, {"ada.ipynb": A, "bob.ipynb": B})
    assert read_stored_notebooks(course) == {}


def test_newer_record_format_is_rejected(course):
    write_files(
        course.get_records_directory(LAB), {"submissions.json": b'{"version": 3, "data": []}'}
    )
    with pytest.raises(CourseError, match="format 3"):
        load_submissions(course, LAB)


def test_invalid_record_is_rejected(course):
    record = {"student": "ada", "name": "Ada", "origin": "ada.ipynb", "notes": 5}
    stored = json.dumps({"version": 2, "data": [record]}).encode()
    write_files(course.get_records_directory(LAB), {"submissions.json": stored})
    with pytest.raises(CourseError, match=r"damaged at data\.0\.notes"):
        load_submissions(course, LAB)


def test_records_keep_stored_keys(course):
    collect_files(course, {"testada_LATE_11_501_a.ipynb": A})
    [record] = json.loads((course.get_records_directory(LAB) / "submissions.json").read_bytes())[
        "data"
    ]
    assert " ".join(record) == (
        "student name origin digest late refusal notes system lms_id attachment download received "
        "dated content sent is_timed_by_hand stamp aliases set_aside members is_group is_removed "
        "stated_time_iso sheet_time_iso sheet_due_iso last_downloaded_at download_result "
        "needs_download"
    )


NOTEBOOK_WITH_ATTACHMENTS = make_notebook("from myhelpers import step", text="See ![](deriv.png).")


@pytest.mark.parametrize(
    "path_format",
    [
        "ada/{}",
        "ada/deep/er/{}",
        "Ada Test_11_assignsubmission_file/{}",
        "Ada Test_11_assignsubmission_file_{}",
        "testada_11_501_{}",
        "Lab 1_ada_attempt_2027-01-02-09-00-00_{}",
        "101-77 - Ada Test - Jan 2, 2027 1035 PM/{}",
        "{}",
    ],
)
@pytest.mark.parametrize("in_zip", [False, True])
def test_attached_files_are_stored(course, path_format, in_zip):
    attached_files = {"myhelpers.py": b"step = 1", "deriv.png": b"picture"}
    files = attached_files | {"ada.ipynb": NOTEBOOK_WITH_ATTACHMENTS}
    if in_zip:
        ignored_files = {
            "labsolvers/monitor.py": b"",
            "venv/bin/python": b"",
            "timestamp.txt": b"2020",
        }
        files = {
            "ada.zip": make_zip(
                {f"lab/{name}": data for name, data in (files | ignored_files).items()}
            )
        }
    [student] = collect_files(
        course, {path_format.format(name): data for name, data in files.items()}
    )
    directory = course.get_submission_path(student, LAB).parent
    stored_files = {path.name: path.read_bytes() for path in directory.iterdir()}
    if "2027" in path_format:
        del stored_files["timestamp.txt"]
    assert stored_files == attached_files | {NOTEBOOK_NAME: NOTEBOOK_WITH_ATTACHMENTS}


def test_changed_attached_file_is_new_version(course):
    before = collect_files(
        course, {"testada_1_5_a.ipynb": NOTEBOOK_WITH_ATTACHMENTS, "testada_1_6_myhelpers.py": b"1"}
    )
    after = collect_files(
        course,
        {"testada_1_7_a-1.ipynb": NOTEBOOK_WITH_ATTACHMENTS, "testada_1_8_myhelpers-1.py": b"2"},
    )
    assert before["testada_1"].digest != after["testada_1"].digest
    assert (
        course.get_submission_path("testada_1", LAB).with_name("myhelpers.py").read_bytes() == b"2"
    )
    assert [
        p.read_bytes() for p in course.get_versions_directory("testada_1", LAB).glob("*/*.py")
    ] == [b"1"]


def test_attached_files_over_limit_are_reported(course):
    data = {f"ada/data/{k}.csv": b"1" for k in range(100)}
    [ada] = collect_files(course, {"ada/a.ipynb": A, "ada/mine.py": b"", **data}).values()
    assert course.get_submission_path("ada", LAB).with_name("mine.py").exists()
    assert "100 files and 50 MB: data/99.csv" in ada.notes[0]


def test_select_prefers_nbformat_3_to_blank(course):
    version_3 = nbformat.v3.writes_json(nbformat.convert(nbformat.reads(A, 4), 3)).encode()
    collect_files(course, {"ada/old.ipynb": version_3, f"ada/{NOTEBOOK_NAME}": BLANK})
    assert read_stored_notebooks(course) == {"ada": version_3}


def test_full_disk_aborts_collection(course, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", raise_disk_full)
    with pytest.raises(CourseError, match="No space left"):
        collect_files(course, {"ada.ipynb": A, "bob.zip": make_zip({NOTEBOOK_NAME: B})})
    assert load_submissions(course, LAB) == {}
