"""Times each `optlab` command in a new process, on synthetic classes that come from Moodle.

python benchmarks/commands.py --sizes 20 2000
"""

import argparse
import shlex
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from autograder.common.files import build_zip, read_files, write_files
from autograder.common.spreadsheet import to_csv
from autograder.course import Course
from autograder.demo import build_moodle_worksheet, write_synthetic_class
from autograder.notebook.parsing import read_notebook
from autograder.notebook.questions import list_questions

LAB = "lab1_gradient"
OPTLAB = Path(sysconfig.get_path("scripts"), "optlab")
COMMANDS = {  # in the order of a term, each run in the course directory
    "`grade`": f"grade {LAB} ../download.zip",
    "`grade` again, with nothing changed": f"grade {LAB} ../download.zip",
    "`grade`, one late notebook": f"grade {LAB} ../late.ipynb --student Late",
    "`mark --share 4`": f"mark {LAB} --share 4",
    "`mark --import`, every written answer, by name": f"mark {LAB} --import ../marks.csv",
    "`due`, with a penalty": f"due {LAB} 2027-03-05 --penalty 10",
    "`sent`": f"sent {LAB} 'Synthetic 0001' 2027-03-07",
    "`extend`": f"extend {LAB} 'Synthetic 0001' 1",
    "`export`": f"export {LAB} ../sheet.csv",
    "`totals`": "totals",
    "`student history`": "student history 'Synthetic 0002'",
    "`student rename`": "student rename 'Synthetic 0002' second",
    "`student merge`": "student merge 'Synthetic 0003' Late",
    "`student remove`": "student remove second",
    "`student restore`": "student restore second",
    "`release`": "release",
    "`gradescope`": f"gradescope {LAB}",
    "`init --from`": "init ../next --from .",
}


def time_command(command: str, directory: Path) -> float:
    """Return the seconds that `optlab COMMAND` takes in `directory`."""
    start_time = time.perf_counter()
    subprocess.run(
        [OPTLAB, *shlex.split(command)], cwd=directory, check=True, stdout=subprocess.PIPE
    )
    return time.perf_counter() - start_time


def write_inputs(course: Course, directory: Path, size: int) -> None:
    """Write a download, a late notebook, a CSV of manual grades and a Moodle worksheet."""
    write_synthetic_class(course, LAB, directory / "work", size + 1)
    *notebooks, late_notebook = (data for _, data in sorted(read_files(directory / "work").items()))
    participants = {f"Synthetic {k:04}": 5000 + k for k in range(1, size + 1)}
    download = {
        f"{name}_{number}_assignsubmission_file/{LAB}.ipynb": notebook
        for (name, number), notebook in zip(participants.items(), notebooks, strict=True)
    }
    questions = list_questions(read_notebook(course.get_release_path(LAB)).cells)
    question_ids = [question.cell for question in questions if not question.is_test]
    marks = [[name, cell, "1", "Say why."] for name in participants for cell in question_ids]
    inputs = {
        "download.zip": build_zip(download),
        "late.ipynb": late_notebook,
        "marks.csv": to_csv([["student", "question", "points", "comment"], *marks]),
        "sheet.csv": build_moodle_worksheet(participants),
    }
    write_files(directory, inputs)


def time_commands(directory: Path, size: int) -> Iterator[float]:
    """Yield the seconds for `init` and each of `COMMANDS`, on a class of `size` students."""
    directory.mkdir(parents=True)
    yield time_command("init course", directory)
    course = Course.open(directory / "course")
    write_inputs(course, directory, size)
    for command in COMMANDS.values():
        yield time_command(command, course.root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 200], help="students")
    parser.add_argument("--output-directory", type=Path, help="keep the courses here")
    options = parser.parse_args()
    print("| command |", *(f"{size:,} students |" for size in options.sizes))
    print("|---|" + "--:|" * len(options.sizes))
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(options.output_directory or temporary_directory)
        columns = [time_commands(output_directory / str(size), size) for size in options.sizes]
        for label, *durations in zip(["`init`", *COMMANDS], *columns, strict=True):
            print(f"| {label} |", *(f"{seconds:.1f} s |" for seconds in durations), flush=True)


if __name__ == "__main__":
    main()
