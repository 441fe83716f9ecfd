"""The student notebooks and hand-outs of the shipped labs."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from authoring_helpers import find_cell
from nbclient import NotebookClient

from autograder.authoring import write_handouts
from autograder.authoring.sources import build_source_notebook
from autograder.exercises.model_answers import get_model_answer
from autograder.labs import EXERCISES, LABS
from labsolvers import plots

ROOT = Path(__file__).parents[3]
POINTS_PATTERN = re.compile(r"(?m)^#.*\((\d+) points\)")
SOLUTION_PATTERN = re.compile(r"BEGIN SOLUTION[^\n]*\n(.*?)\n[^\n]*END SOLUTION", re.DOTALL)


@pytest.fixture(scope="module")
def handouts(tmp_path_factory):
    return {path.stem: path for path in write_handouts(tmp_path_factory.mktemp("zips"))}


@pytest.fixture(scope="module")
def student_directory(handouts, tmp_path_factory):
    """One directory with every hand-out, so that numba compiles the library only once."""
    directory = tmp_path_factory.mktemp("student")
    for path in handouts.values():
        zipfile.ZipFile(path).extractall(directory)
    return directory


def read_committed_notebook(lab):
    return nbformat.read(ROOT / "notebooks" / f"{lab}.ipynb", 4)


def list_exercise_names(notebook):
    cell_ids = (cell.id for cell in notebook.cells)
    return [name.removeprefix("check_") for name in cell_ids if name.startswith("check_")]


def test_committed_notebooks_are_up_to_date(student_directory):
    built, stored = (
        {path.name: path.read_text("utf-8") for path in directory.glob("*.ipynb")}
        for directory in (student_directory, ROOT / "notebooks")
    )
    assert built == stored, "Run: python -m autograder.labs --only notebooks"


def test_exercises_appear_exactly_once():
    names = [name for lab in LABS for name in list_exercise_names(read_committed_notebook(lab))]
    assert sorted(names) == sorted(EXERCISES)


def test_heading_points_match_cell_points():
    for lab in LABS:
        cells = read_committed_notebook(lab).cells
        heading_points = [int(n) for cell in cells for n in POINTS_PATTERN.findall(cell.source)]
        metadata = [cell.metadata.get("nbgrader", {}) for cell in cells]
        assert heading_points == [entry["points"] for entry in metadata if "points" in entry]


def test_handouts_exclude_answers(handouts):
    regions = [
        region
        for lab in LABS
        for cell in build_source_notebook(lab).cells
        for region in SOLUTION_PATTERN.findall(cell.source)
    ]
    lines = {line.strip() for region in regions for line in region.splitlines()}
    # Short lines, such as `for i in indices:`, reveal nothing.
    secrets = {line for line in lines if len(line) > 32}
    assert len(secrets) > 100
    for lab, path in handouts.items():
        archive = zipfile.ZipFile(path)
        names = archive.namelist()
        assert not [
            name for name in names if re.search(r"/solvers/|__pycache__|\.(pyc|nb.)$", name)
        ]
        texts = [archive.read(name).decode() for name in names if not name.endswith(".ipynb")]
        text = "\n".join(texts + [cell.source for cell in read_committed_notebook(lab).cells])
        assert not [secret for secret in secrets if secret in text]
        assert not re.search("SOLUTION|Model answer|Marking guide", text)


def test_handout_requirements_match_first_block(student_directory):
    block = (ROOT / "requirements.txt").read_text().split("\n\n")[0].splitlines()
    expected = [line for line in block if not line.startswith("#")]
    actual = (student_directory / "requirements.txt").read_text().splitlines()
    assert actual == expected, "Run: pip install -e ."


COLAB_STUB = """
import sys, types
files = types.SimpleNamespace(upload=lambda: {{{zip!r}: b""}})
sys.modules["google.colab"] = types.SimpleNamespace(files=files)
"""


@pytest.mark.parametrize("environment", ["checkout", "colab", "rezipped", "alone"])
def test_setup_cell_locates_library(handouts, tmp_path, environment):
    setup_cell = find_cell(read_committed_notebook(LABS[0]), "setup")
    setup_code = setup_cell.source.partition("import numpy")[0]
    uploads = {"colab": handouts[LABS[0]], "rezipped": tmp_path / "rezipped.zip"}
    with (
        zipfile.ZipFile(uploads["colab"]) as original,
        zipfile.ZipFile(uploads["rezipped"], "w") as rezipped,
    ):
        rezipped.writestr("__MACOSX/lab/labsolvers/.___init__.py", "")
        for name in original.namelist():
            rezipped.writestr(f"lab/{name}", original.read(name))
    preamble = COLAB_STUB.format(zip=str(uploads[environment])) if environment in uploads else ""
    (tmp_path / "downloads").mkdir()
    script = f"{preamble}{setup_code}print(find_spec('labsolvers').origin)"
    result = subprocess.run(
        [sys.executable, "-SE", "-B", "-c", script],  # -SE hides the installed project
        cwd=ROOT / "notebooks" if environment == "checkout" else tmp_path / "downloads",
        capture_output=True,
        text=True,
    )
    expected = {
        "checkout": str(ROOT / "labsolvers"),
        "colab": str(tmp_path / "downloads" / "handout" / "labsolvers"),
        "rezipped": str(tmp_path / "downloads" / "handout" / "lab" / "labsolvers"),
        "alone": "ImportError: Unzip the whole hand-out",
    }
    assert expected[environment] in result.stdout + result.stderr


def build_student_answer(name):
    """Return the model answer without default arguments, which the statements do not require."""
    defaults = r"(step|epochs|samples|batch_size|momentum|max_cg)=(None|32|0\.0|200)"
    return re.sub(defaults, r"\1", get_model_answer(name))


@pytest.mark.parametrize(
    ("lab", "pasted_names", "figure_count"),
    [
        ("lab1_gradient", [], 7),
        ("lab2_stochastic", ["gd", "agd"], 6),
        ("lab3_newton", ["gd", "agd"], 5),
        ("lab4_large_scale", [], 5),  # falls back to SciPy's solvers
        ("lab5_sparsity", [], 7),
        ("lab6_constraints", [], 5),
        ("lab7_networks", [], 5),
    ],
)
def test_solved_handout_runs_without_errors(
    student_directory, lab, pasted_names, figure_count, monkeypatch
):
    for variable in ("MPLBACKEND", "PYTHONPATH"):
        monkeypatch.delenv(variable, raising=False)
    notebook = nbformat.read(student_directory / f"{lab}.ipynb", 4)
    for name in list_exercise_names(notebook):
        find_cell(notebook, name).source = build_student_answer(name)
    if pasted_names:
        pasted_answers = map(build_student_answer, pasted_names)
        find_cell(notebook, "paste_lab1").source = "\n".join(pasted_answers)
    isolation_check = """
import labsolvers
assert Path(labsolvers.__file__).parents[1] == Path.cwd()
assert not {"autograder", "nbgrader", "labsolvers.solvers"} & set(sys.modules)"""
    notebook.cells.append(nbformat.v4.new_code_cell(isolation_check))
    resources = {"metadata": {"path": student_directory}}
    NotebookClient(notebook, force_raise_errors=True, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert not [output.text for output in outputs if "Still to do" in output.get("text", "")]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == figure_count


@pytest.mark.parametrize("lab", LABS)
def test_blank_lab_lists_unfinished_exercises(lab, capsys, monkeypatch):
    monkeypatch.setattr(plots.plt, "show", lambda: plots.plt.close("all"))
    namespace = {}
    with plots.plt.rc_context():
        for cell in read_committed_notebook(lab).cells:
            if cell.id.startswith("check_"):
                assert "raises-exception" in cell.metadata.tags  # so Run All continues
                with pytest.raises(AssertionError, match="TODO"):
                    exec(cell.source, namespace)
            elif cell.cell_type == "code":
                exec(cell.source, namespace)
    output = capsys.readouterr().out
    for name in list_exercise_names(read_committed_notebook(lab)):
        assert re.search(rf"(Still to do|Left out).*\b{name}\b", output)
