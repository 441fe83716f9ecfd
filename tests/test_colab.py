"""The labs on Colab's versions, and the grading of notebooks that were run there."""

import csv
import os
import subprocess
import zipfile
from pathlib import Path

import nbformat
import pytest
from uv import find_uv_bin

from autograder.common.files import build_zip
from autograder.demo import build_moodle_worksheet
from autograder.export.command import export_grades
from autograder.grading.batch import grade_lab
from autograder.labs import LABS
from autograder.notebook.cells import is_experiment
from labsolvers.versions import format_versions

pytestmark = pytest.mark.slow

CONSTRAINTS = Path(__file__).parents[1] / ".ci" / "colab-constraints.txt"
LAB = "lab1_gradient"
CORRECT_UPDATE = "x - step * problem.grad(x)"
# Maps a name to its update in gd and its expected points out of 11, or None if export withholds it.
STUDENTS = {
    "Synthetic Right": (CORRECT_UPDATE, 11),
    "Synthetic Sign": ("x + step * problem.grad(x)", 9 + 2 / 3),
    "Synthetic Typo": (f"{CORRECT_UPDATE} + np.zeroes(len(x))", 9),
    "Synthetic Stack": ("x - step * np.row_stack([problem.grad(x)])[0]", None),
    "Synthetic Float": ("x - float(np.array([step])) * problem.grad(x)", None),
}


@pytest.fixture(scope="module")
def execute_on_colab(course_template, tmp_path_factory):
    directory = tmp_path_factory.mktemp("colab")
    for lab in LABS:
        zipfile.ZipFile(course_template.get_handout_path(lab)).extractall(directory)
    uv, python = [find_uv_bin(), "--quiet"], os.environ.get("COLAB_PYTHON", "python3.13")
    subprocess.run(
        [*uv, "venv", "--no-project", "--python", python, "venv"], cwd=directory, check=True
    )
    install = [*uv, "pip", "install", "--python", "venv", "-r", "requirements.txt"]
    subprocess.run([*install, "-c", CONSTRAINTS], cwd=directory, check=True)
    environment = {"PATH": f"{directory}/venv/bin:{os.defpath}", "HOME": str(directory)}

    def execute_notebook(notebook):
        nbformat.write(notebook, directory / "work.ipynb")
        command = [directory / "venv/bin/jupyter-execute", "--inplace", "work.ipynb"]
        subprocess.run(command, cwd=directory, env=environment, check=True)
        return nbformat.read(directory / "work.ipynb", 4)

    return execute_notebook


@pytest.mark.parametrize("lab", LABS)
def test_filled_lab_runs(execute_on_colab, course_template, lab):
    notebook = execute_on_colab(nbformat.read(course_template.get_source_path(lab), 4))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type == "error"] == []
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
    text = "".join(output.get("text", "") for output in outputs)
    assert "Python 3.13" in text and "NumPy 2.1.3, numba 0.61.2" in text
    assert "Still to do" not in text


def test_moodle_download_reaches_filled_sheet(execute_on_colab, course, tmp_path):
    participants, download = {name: number for number, name in enumerate(STUDENTS, 1)}, {}
    answers = {cell.id: cell.source for cell in nbformat.read(course.get_source_path(LAB), 4).cells}
    for name, (update, _) in STUDENTS.items():
        notebook = nbformat.read(course.get_release_path(LAB), 4)
        notebook.cells = [cell for cell in notebook.cells if not is_experiment(cell)]
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.source = answers[cell.id]
            if cell.id == "gd":
                cell.source = cell.source.replace(CORRECT_UPDATE, update)
        path = f"{name}_{participants[name]}_assignsubmission_file/{LAB}.ipynb"
        download[path] = nbformat.writes(execute_on_colab(notebook)).encode()
    (tmp_path / "download.zip").write_bytes(build_zip(download))
    (tmp_path / "sheet.csv").write_bytes(build_moodle_worksheet(participants))

    grade_lab(course, LAB, tmp_path / "download.zip")
    export_grades(course, LAB, tmp_path / "sheet.csv")

    sheet_path = course.get_results_directory(LAB) / "sheet-filled.csv"
    with sheet_path.open(encoding="utf-8-sig") as sheet:
        percentages = {row["Full name"]: row["Grade"] for row in csv.DictReader(sheet)}
    for name, (_, points) in STUDENTS.items():
        if points is None:
            assert not percentages.get(name), name
        else:
            assert float(percentages[name]) == pytest.approx(100 * points / 19, abs=0.01), name
    report = (course.get_results_directory(LAB) / "report.html").read_text("utf-8")
    assert "row_stack" in report and "NumPy 2.1.3" in report and format_versions() in report
