"""Installs the wheel in a clean virtual environment, and runs it outside the checkout."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOBODY_ID = 65534

pytestmark = pytest.mark.slow


@pytest.fixture
def shared_directory():
    """A world-readable temporary directory, since another user cannot access `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def create_venv(path, *requirements):
    """Create a virtual environment at `path` with `requirements`, and return its bin directory."""
    python = sys.executable
    if os.geteuid() == 0:  # an unprivileged user cannot run a Python in root's home directory
        python = shutil.which("python3.15", path="/usr/local/bin:/usr/bin") or python
    subprocess.run([python, "-m", "venv", "--without-pip", path], check=True)
    install = [sys.executable, "-m", "pip", "--python", path / "bin/python", "install", "-q"]
    if constraints := os.environ.get("CONSTRAINTS", "constraints.txt"):  # as in the Makefile
        install += ["--constraint", ROOT / constraints]
    subprocess.run([*install, *requirements], check=True)
    return path / "bin"


def test_wheel_runs_demo_and_handout(shared_directory):
    source, home = shared_directory / "source", shared_directory / "home"
    tracked_files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    for name in tracked_files:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", shared_directory, source], check=True
    )
    shutil.rmtree(source)
    instructor_bin = create_venv(shared_directory / "venv", *shared_directory.glob("*.whl"))

    home.mkdir()
    run_options = {"cwd": home, "env": {"HOME": str(home), "PATH": os.defpath}, "check": True}
    if os.geteuid() == 0:  # run as a user for whom the installation is read-only
        os.chown(home, NOBODY_ID, NOBODY_ID)
        run_options |= {"user": NOBODY_ID, "group": NOBODY_ID, "extra_groups": []}
    subprocess.run([instructor_bin / "optlab", "demo", "course"], **run_options)
    sheets = sorted(home.glob("course/results/*/grades.csv"))
    assert len(sheets) == 7
    with sheets[0].open(encoding="utf-8-sig") as sheet:
        marks = {row["agd"] for row in csv.DictReader(sheet)}
    assert marks == {"", "0", "1", "3"}  # a mistake earns 1

    lab_directory = shared_directory / "lab"
    zipfile.ZipFile(home / "course/handouts/lab1_gradient.zip").extractall(lab_directory)
    student_bin = create_venv(
        shared_directory / "student", "-r", lab_directory / "requirements.txt"
    )
    shutil.copy(
        home / "course/source/lab1_gradient/lab1_gradient.ipynb", lab_directory / "filled.ipynb"
    )
    environment = os.environ | {"PATH": f"{student_bin}:{os.defpath}"}
    environment.pop("MPLBACKEND", None)
    execute = [student_bin / "jupyter", "execute", "--inplace", "filled.ipynb"]
    subprocess.run(execute, cwd=lab_directory, env=environment, check=True)
    filled = (lab_directory / "filled.ipynb").read_text(encoding="utf-8")
    assert '"image/png"' in filled
    assert '"output_type": "error"' not in filled
