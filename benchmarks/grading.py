"""Times `optlab grade` against stock nbgrader, on distinct synthetic submissions, a third wrong.

    python benchmarks/grading.py                       200 of lab2_stochastic
    python benchmarks/grading.py --labs all            200 of each lab
    python benchmarks/grading.py --size 2000 --memory  with peak memory
    python benchmarks/grading.py --experiments         lab 2, with experiments added by students

Both sides run as commands and write feedback. Stock nbgrader grades one submission after another,
so it is timed on a sample, and scaled up with its start-up counted once.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import nbformat
import psutil
from nbgrader.api import Gradebook

from autograder.authoring import init_course
from autograder.course import Course
from autograder.demo import write_synthetic_class

# Restores nbgrader's default preprocessors. The rest of the configuration locates the cases.
STOCK_CONFIG = """
del c["Autograde"], c["GenerateFeedback"]
c.Execute.timeout = 600
"""


class NotebookEdit(NamedTuple):
    """Inserts `code` after the text `after`, in a new cell or in the same one."""

    after: str
    code: str
    is_new_cell: bool = True


STUDENT_EDITS = [
    NotebookEdit("check(sgd)", "trace = run(sgd, problem, max_iter=20)\nplots.convergence(trace)"),
    NotebookEdit(
        "check(sag)", "final = [run(sag, problem, step=k / 99).losses[-1] for k in (1, 2, 4)]"
    ),
    NotebookEdit("check(saga)", "print(problem.L_max, problem.data.A.shape)"),
    NotebookEdit("check(svrg)", "plots.convergence([run(s, problem) for s in (saga, svrg)])"),
    NotebookEdit("for k in (0.2, 1, 5", ", 10", is_new_cell=False),  # edits an experiment
    # This edit forces numba to compile the answer.
    NotebookEdit('room for a batch\'s gradient."""', "\n    np.mean(x)", is_new_cell=False),
]


@dataclass
class ResourceUsage:
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_mb: float = 0.0


def measure_commands(course: Course, *commands: str, with_memory: bool = False) -> ResourceUsage:
    """Run `commands` in the directory of `course`, and return their total resource usage."""
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    }
    usage, start_time, start_cpu = ResourceUsage(), time.perf_counter(), sum(os.times()[2:4])
    for command in commands:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                command.split(), cwd=course.root, env=environment, stdout=log, stderr=log
            )
            while with_memory and process.poll() is None:
                usage.peak_mb = max(usage.peak_mb, measure_memory_mb(process.pid))
                time.sleep(1)
            if process.wait():
                log.seek(0)
                sys.exit(f"{command} failed:\n{log.read().decode()[-3000:]}")
    usage.wall_seconds = time.perf_counter() - start_time
    usage.cpu_seconds = sum(os.times()[2:4]) - start_cpu
    return usage


def measure_memory_mb(pid: int) -> float:
    """Return the PSS of process `pid` and its descendants, which counts shared pages once."""
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total / 2**20


def add_experiments(submissions_directory: Path) -> None:
    """Apply one or two `STUDENT_EDITS` to each notebook. The grader cannot skip these cells."""
    rng = random.Random(0)
    for path in sorted(submissions_directory.iterdir()):
        notebook = nbformat.read(path, 4)
        for edit in rng.sample(STUDENT_EDITS, rng.randint(1, 2)):
            cell = next(cell for cell in notebook.cells if edit.after in cell.source)
            if edit.is_new_cell:
                index = notebook.cells.index(cell) + 1
                notebook.cells.insert(index, nbformat.v4.new_code_cell(edit.code))
            else:
                cell.source = cell.source.replace(edit.after, edit.after + edit.code)
        nbformat.write(notebook, path)


def get_passed_tests(course: Course, lab: str, student: str) -> set[str]:
    """Return the ids of the cells with full marks. Stock nbgrader gives no partial credit."""
    with Gradebook(course.gradebook_url) as gradebook:
        grades = gradebook.find_submission_notebook(lab, lab, student).grades
        return {grade.name for grade in grades if grade.score == grade.max_score}


def compare_graders(
    template: Course, lab: str, directory: Path, options: argparse.Namespace
) -> str:
    """Grade `lab` with both graders in `directory`, and return a Markdown table row."""
    optlab_course = Course(shutil.copytree(template.root, directory / "optlab"))
    stock_course = Course(shutil.copytree(template.root, directory / "stock"))
    submissions_directory = directory / "work"
    write_synthetic_class(template, lab, submissions_directory, options.size)
    if options.experiments:
        add_experiments(submissions_directory)
    optlab_usage = measure_commands(
        optlab_course, f"optlab grade {lab} ../work", with_memory=options.memory
    )

    stock_course.config_path.write_text(stock_course.config_path.read_text() + STOCK_CONFIG)
    sample = sorted(submissions_directory.iterdir())[: options.sample]
    for notebook in sample:
        stock_course.get_submission_path(notebook.stem, lab).parent.mkdir(parents=True)
        shutil.copy(notebook, stock_course.get_submission_path(notebook.stem, lab))
    commands = f"nbgrader autograde {lab}", f"nbgrader generate_feedback {lab}"
    # This run fills numba's cache.
    measure_commands(stock_course, f"{commands[0]} --student={sample[0].stem}")
    sample_usage = measure_commands(stock_course, *(f"{command} --force" for command in commands))
    startup = measure_commands(stock_course, *commands)  # everything is already graded
    scale = options.size / len(sample)
    stock_wall = startup.wall_seconds + scale * (sample_usage.wall_seconds - startup.wall_seconds)
    stock_cpu = startup.cpu_seconds + scale * (sample_usage.cpu_seconds - startup.cpu_seconds)

    agreement_count = sum(
        get_passed_tests(optlab_course, lab, path.stem)
        == get_passed_tests(stock_course, lab, path.stem)
        for path in sample
    )
    columns = [
        f"{optlab_usage.wall_seconds:.0f} s",
        f"{stock_wall:.0f} s",
        f"{stock_wall / optlab_usage.wall_seconds:.1f}×",
        f"{optlab_usage.cpu_seconds / options.size:.2f} s",
        f"{stock_cpu / options.size:.1f} s",
        f"{stock_cpu / optlab_usage.cpu_seconds:.1f}×",
        f"{agreement_count} of {len(sample)}",
        f"{optlab_usage.peak_mb:.0f} MB" if options.memory else "",
    ]
    return f"| {lab} | {' | '.join(columns)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--labs", nargs="+", default=["lab2_stochastic"], help="names, or all")
    parser.add_argument("--size", type=int, default=200, help="submissions")
    parser.add_argument("--sample", type=int, default=6, help="for nbgrader; a multiple of 3")
    parser.add_argument("--memory", action="store_true", help="report peak memory (Linux)")
    parser.add_argument("--experiments", action="store_true", help="add experiments and edits")
    options = parser.parse_args()
    print(
        f"{options.size} submissions, {os.cpu_count()} cores. CPU times are for one submission.\n"
    )
    print("| lab | wall | nbgrader | ratio | CPU | nbgrader | ratio | same marks | peak memory |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        template = init_course(Path(temporary_directory, "course"))
        for lab in template.labs if options.labs == ["all"] else options.labs:
            row = compare_graders(template, lab, Path(temporary_directory, lab), options)
            print(row, flush=True)


if __name__ == "__main__":
    main()
