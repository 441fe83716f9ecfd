"""Times interactive operations, each in a new process. Run: python benchmarks/waits.py"""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from autograder.course import Course

SETUP_CODE = "from labsolvers import check, datasets, run, solvers; p = datasets.lab_problem()"
OPERATIONS = {  # label: (setup code, timed code)
    "`import labsolvers`": ("", "import labsolvers"),
    "the first solve after installing, which compiles": (SETUP_CODE, "solvers.minimize(p)"),
    "the first solve in a new kernel": (SETUP_CODE, "solvers.minimize(p)"),
    "a warm `check`": (f"{SETUP_CODE}; check(solvers.agd)", "check(solvers.agd)"),
    "the first plot, with its imports": (
        f"{SETUP_CODE}; trace = run(solvers.agd, p)",
        "from labsolvers import plots; plots.convergence(trace)[0].figure.savefig('plot.png')",
    ),
    "a random search: 20 trials of 50 epochs": (
        f"{SETUP_CODE}; from labsolvers import tuning; run(solvers.sgd, p)",
        "tuning.random_search(solvers.sgd, p, {'step': range(1, 99)}, progress=False, max_iter=50)",
    ),
}
TIMING_SCRIPT = """\
from time import perf_counter
{setup}
start_time = perf_counter()
{statement}
print(perf_counter() - start_time)
"""


def main(directory: Path) -> None:
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "NUMBA_CACHE_DIR": str(directory / "numba"),
    }

    def run_command(*command: str) -> bytes:
        return subprocess.run(
            command, cwd=directory, env=environment, check=True, capture_output=True
        ).stdout

    def print_timing(label: str, command: str) -> None:
        start_time = time.perf_counter()
        run_command(*command.split())
        print(f"| {label} | {time.perf_counter() - start_time:.2g} s |", flush=True)

    print("| wait | time |\n|---|--:|")
    for label, (setup, statement) in OPERATIONS.items():
        script = TIMING_SCRIPT.format(setup=setup, statement=statement)
        seconds = float(run_command("python", "-c", script).split()[-1])
        print(f"| {label} | {seconds:.2g} s |", flush=True)
    print_timing("`optlab --help`", "optlab --help")
    run_command("optlab", "init", "course")
    course = Course.open(directory / "course")
    shutil.copytree(
        course.get_release_path(course.labs[0]).with_name("labsolvers"),
        directory / "labs" / "labsolvers",
    )
    for lab in course.labs:
        shutil.copy(course.get_source_path(lab), directory / "labs")
        print_timing(f"{lab}, filled in, top to bottom", f"jupyter execute labs/{lab}.ipynb")
    print_timing("`optlab demo`", "optlab demo demo")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
