"""Runs generated notebooks of lab 2 in a real Jupyter kernel and in the grader, and compares.

    python benchmarks/agreement.py --notebooks 60

Each exercise gets one scenario: unusual code that either keeps its answer correct or breaks it. The
kernel checks against the course's hidden cases, so both must give the same verdict.
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from autograder.authoring import init_course
from autograder.authoring.handouts import build_kit
from autograder.bundle import Bundle
from autograder.common.files import Files, write_files
from autograder.course import Course
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from autograder.notebook.cells import get_grade_id, is_experiment
from autograder.notebook.parsing import read_notebook

LAB = "lab2_stochastic"
EXERCISES = ["sgd", "minibatch_sgd", "sag", "saga", "svrg"]


@dataclass
class Scenario:
    """Templates of code to add to one answer.

    `$` expands to a name unique to the exercise, `@@` to the exercise's name, and `?` to 1.0
    (correct) or 0.5 (wrong).
    """

    factor: str = "?"  # multiplies the step
    above: list[str] = field(default_factory=list)  # cells before the answer
    between: list[str] = field(default_factory=list)  # cells between the answer and its check
    below: list[str] = field(default_factory=list)  # cells after the check
    jit_prefix: str = ""  # first lines of the compiled function
    replacements: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


PARALLEL_LOOP = "for k in prange(len(indices)):\n        i = indices[k]\n        "
SCENARIOS = {
    "class attribute": Scenario("$.power", ["class $: power = 3.0"], ["$.power = ?"]),
    "attribute overwritten": Scenario(
        "$.power", ["class $: power = 1.0", "setattr($, 'power', ?)"]
    ),
    "patched method": Scenario(
        "$().get()", ["class $:\n    def get(self): return 2.0"], ["$.get = lambda self: ?"]
    ),
    "changed by a call": Scenario("$[0]", ["$ = [1.0]\ndef set_$(a): a[:] = [?]", "set_$($)"]),
    "changed by an alias": Scenario("$['k']", ["$ = {'k': 5.0}; other = $"], ["other.update(k=?)"]),
    "global in a function": Scenario("$", ["$ = 4.0\ndef f():\n    global $\n    $ = ?\nf()"]),
    "left by a loop": Scenario("$", ["for $ in (3.0, ?): pass"]),
    "overwritten below": Scenario("$", ["$ = ?"], below=["$ = 7.0"]),
    "last output": Scenario("$", ["? + 0", "$ = _"]),
    "deleted": Scenario("globals().get('$', ?)", ["$ = 2.0", "del $"]),
    "exec": Scenario("$()", ["exec('def $(): return ?')"]),
    "failing cells": Scenario("$", ["1 / 0", "def broken(:", "$ = ?\nundefined"]),
    "magics": Scenario("$", ["%%time\n$ = 9.0", "%env A=1\n%time $ = ?"]),
    "library patched": Scenario("np.$", ["np.$ = ?"]),
    "lab's names": Scenario("traces * value * norm", ["traces, value, norm = ?, 1.0, 1.0"]),
    "attached module": Scenario("$.factor", ["import $"], files={"$.py": "factor = ?"}),
    "attached data": Scenario(
        "$", ["$ = float(np.loadtxt('data/$.txt'))"], files={"data/$.txt": "?"}
    ),
    "written module": Scenario("$_", ["%%writefile $.py\n$_ = ?", "from $ import *"]),
    "thread pool": Scenario(
        "$()",
        [
            "from multiprocessing.pool import ThreadPool\n"
            "def $():\n    with ThreadPool(2) as pool: return pool.map(abs, [?])[0]"
        ],
    ),
    "numba's threads": Scenario("numba.set_num_threads(2) or ?", ["import numba"]),
    "added experiment": Scenario(
        "$[-1]",
        [
            "final = np.array([])",
            "one_step = lambda p, x: iter([x - p.grad(x)])",
            "final = np.append(final, run(one_step, problem).losses[-1])\n" * 7,
            "plt.plot(final)\nplt.show()\n$ = np.append(final, ?)",
        ],
    ),
    "run before its check": Scenario(between=["run(@@, problem, max_iter=50, step=1e-3)\n" * 7]),
    "division by zero": Scenario("1.0", jit_prefix="statistic = x[0] / (? - 0.5)"),
    "overflow": Scenario(
        "1.0",
        jit_prefix="k = len(x)\nfor _ in range(2 if ? == 1 else 140): k *= len(x) + len(x)\n"
        "step = step if k > 0 else 0.0",
    ),
    "required overflow": Scenario(
        jit_prefix="k = len(x)\nfor _ in range(70): k += k\nstep = step if k == 0 else 0.0"
    ),
    "sum of booleans": Scenario(jit_prefix="step = step * ((x[0] == x[0]) + (x[1] == x[1])) / 2"),
    "overlap": Scenario(jit_prefix="w = np.zeros(3) + 1\nw[1:] += w[:-1]\nstep = step * w[2] / 3"),
    "negative power": Scenario("1.0", jit_prefix="step = step * (2 * 2**-1 if ? != 1 else 1.0)"),
    "frozen global": Scenario(
        "1.0",
        ["$ = ?"],
        ["run(@@, problem, max_iter=1)", "$ = 1.5 - $"],
        jit_prefix="step = step * $",
    ),
    "race": Scenario(
        above=["from numba import prange"],
        replacements={
            "boundscheck=True": "parallel=True",
            "for i in indices:\n        ": PARALLEL_LOOP,
        },
    ),
    "parallel features": Scenario(
        above=["from numba import prange"],
        replacements={"boundscheck=True": "parallel=True", "for j in range(": "for j in prange("},
    ),
}


@dataclass(frozen=True)
class VerdictPair:
    """Whether one answer passes in Jupyter and in the grader."""

    scenario: str
    exercise: str
    in_jupyter: bool
    in_grader: bool


def apply_scenario(scenario: Scenario, notebook: NotebookNode, name: str, value: float) -> Files:
    """Add `scenario` to the answer `name` in `notebook`, and return the files to attach."""

    def expand_template(text: str) -> str:
        return text.replace("$", f"my_{name}").replace("?", str(value)).replace("@@", name)

    index = [get_grade_id(cell) for cell in notebook.cells].index(name)
    source = notebook.cells[index].source
    loop = "    for indices in index_arrays"
    source = source.replace(loop, f"    step = step * ({expand_template(scenario.factor)})\n{loop}")
    prefix = "".join(f"    {line}\n" for line in expand_template(scenario.jit_prefix).splitlines())
    source = source.replace("    # TODO", f"{prefix}    # TODO", 1)
    for old, new in scenario.replacements.items():
        source = source.replace(old, new)
    notebook.cells[index].source = source
    for offset, templates in [(2, scenario.below), (1, scenario.between), (0, scenario.above)]:
        cells = [new_code_cell(expand_template(template)) for template in templates]
        notebook.cells[index + offset : index + offset] = cells
    return {
        expand_template(path): expand_template(text).encode()
        for path, text in scenario.files.items()
    }


def compare_verdicts(
    course: Course, count: int, seed: int, with_experiments: bool
) -> Iterator[VerdictPair]:
    """Yield the verdicts on each answer of `count` notebooks. Seven cover every scenario."""
    rng, bundle, limits = random.Random(seed), Bundle.of(course, LAB), read_limits(course)
    shuffled = (name for _ in range(count) for name in rng.sample(list(SCENARIOS), len(SCENARIOS)))
    with tempfile.TemporaryDirectory() as temporary_directory:
        kit_directory = Path(temporary_directory, "kit")
        write_files(kit_directory, build_kit(course.public_cases_directory))
        for index in range(count):
            directory = Path(temporary_directory, str(index))
            notebook = read_notebook(course.get_source_path(LAB))
            if not with_experiments:
                notebook.cells = [cell for cell in notebook.cells if not is_experiment(cell)]
            scenarios = dict(zip(EXERCISES, islice(shuffled, len(EXERCISES)), strict=True))
            for name, scenario in scenarios.items():
                value = rng.choice([1.0, 0.5])
                write_files(directory, apply_scenario(SCENARIOS[scenario], notebook, name, value))
            write_files(directory, {"work.ipynb": nbformat.writes(notebook).encode()})
            answers = grade_notebook(bundle, directory / "work.ipynb", limits).outcome.answers
            passed_ids = run_in_jupyter(notebook, directory, kit_directory, course.cases_directory)
            for name, scenario in scenarios.items():
                result = answers[f"check_{name}"].result
                yield VerdictPair(scenario, name, f"check_{name}" in passed_ids, result.share == 1)


def run_in_jupyter(
    notebook: NotebookNode, directory: Path, kit_directory: Path, cases_directory: Path
) -> set[str]:
    """Execute `notebook` in `directory`, and return the grade ids of the cells with no error."""
    environment = os.environ | {
        "PYTHONPATH": str(kit_directory),
        "LABSOLVERS_CASES": str(cases_directory),
        "NUMBA_NUM_THREADS": "8",
        "OMP_WAIT_POLICY": "passive",
    }
    resources = {"metadata": {"path": directory}}
    NotebookClient(notebook, allow_errors=True, resources=resources).execute(env=environment)
    failed_ids = {
        get_grade_id(cell)
        for cell in notebook.cells
        if any("ename" in output for output in cell.get("outputs", ()))
    }
    return set(map(get_grade_id, notebook.cells)) - failed_ids


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--notebooks", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        course = init_course(Path(temporary_directory, "course"))
        pairs = list(
            compare_verdicts(course, options.notebooks, options.seed, with_experiments=True)
        )
    counts = Counter((pair.in_jupyter, pair.in_grader) for pair in pairs)
    for (in_jupyter, in_grader), count in counts.items():
        print(f"passes in Jupyter: {in_jupyter}, in the grader: {in_grader}: {count}")
    disagreements = [pair for pair in pairs if pair.in_jupyter != pair.in_grader]
    print(*disagreements, sep="\n")
    sys.exit(bool(disagreements))


if __name__ == "__main__":
    main()
