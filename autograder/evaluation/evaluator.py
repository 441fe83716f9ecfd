"""Gives each test of a repaired notebook the verdict that Restart and Run All would give it.

The hidden run, on hidden cases and hidden tests, determines the scores. Its worker's output is
discarded, since it could leak a hidden input. If a test fails, the public run, in a new worker that
receives only public data, provides the explanation.
"""

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from nbformat import NotebookNode, from_dict
from nbgrader.utils import is_solution

from autograder.bundle import Bundle
from autograder.evaluation import failures
from autograder.evaluation.check_runner import CheckRunner
from autograder.evaluation.executor import (
    CheckStep,
    NotebookExecutor,
    Statement,
    Step,
    split_statements,
)
from autograder.evaluation.exercise_grader import CheckVerdict
from autograder.gradebook.models import AutogradeResult
from autograder.notebook.cells import get_exercise_name, get_grade_id, is_experiment, is_test
from autograder.notebook.questions import list_questions
from autograder.notebook.statements import get_bound_names, parse_code_cell
from autograder.sandbox.client import Sandbox, get_shared_sandbox
from autograder.sandbox.supervisor import Limits, WorkerProcess

RETRY_NOTE = "{} was tested after the cells below it, which it needs."


@dataclass
class EvaluationResult:
    results: dict[str, AutogradeResult]  # by test id
    notes: list[str]  # the skipped statements, and the tests that were run after the last cell


class LabEvaluator:
    """Evaluates notebooks of one lab. It is thread-safe."""

    def __init__(self, bundle: Bundle, sandbox: Sandbox) -> None:
        self.bundle = bundle
        self.sandbox = sandbox
        self.check_runner = CheckRunner(bundle)
        sources = [
            cell.source
            for cell in bundle.notebook.cells
            if cell.cell_type == "code" and is_experiment(cell)
        ]
        self.experiments = {parse_code_cell(source).statements for source in sources}
        self.experiment_names = {name for source in sources for name in get_bound_names(source)}
        code_cells = [cell for cell in bundle.notebook.cells if cell.cell_type == "code"]
        self.released_statements = {
            statement
            for cell in code_cells
            for statement in parse_code_cell(cell.source).statements
        }
        self.released_sources = {get_grade_id(cell): cell.source for cell in code_cells}
        self.answer_ids = {q.cell: q.answer_cells for q in list_questions(bundle.notebook.cells)}
        # After the last cell, a check of a name that the lab rebinds would grade the lab's code.
        self.repeatable_test_ids = [
            test_id
            for test_id, test_cell in self.check_runner.test_cells.items()
            if self.check_runner.is_exercise(test_id)
            and not any(
                get_exercise_name(test_id) in get_bound_names(cell.source)
                for cell in code_cells[code_cells.index(test_cell) :]
                if not is_solution(cell)
            )
        ]

    def evaluate_notebook(
        self, notebook: NotebookNode, files: Mapping[str, bytes]
    ) -> EvaluationResult:
        """Return the results of `notebook`, executed in a directory that contains `files`."""
        evaluation = NotebookEvaluation(self, notebook, files, skip_experiments=True)
        partial_run = evaluation.evaluate_tests()
        if not any(map(self.needs_experiment, evaluation.error_messages)):
            return partial_run
        full_run = NotebookEvaluation(
            self, notebook, files, skip_experiments=False
        ).evaluate_tests()
        for test_id, result in partial_run.results.items():
            if result.share > full_run.results[test_id].share:
                full_run.results[test_id] = result
        return full_run

    def needs_experiment(self, error_message: str) -> bool:
        """Return whether `error_message` reports an undefined name that an experiment binds."""
        matches = failures.UNDEFINED_NAME_PATTERN.findall(error_message)
        return any(name in self.experiment_names for groups in matches for name in groups)


get_cached_evaluator = functools.lru_cache(maxsize=1)(LabEvaluator)


def get_evaluator(bundle: Bundle, limits: Limits) -> LabEvaluator:
    sandbox = get_shared_sandbox(bundle.public_cases_directory, bundle.private_directory, limits)
    return get_cached_evaluator(bundle, sandbox)


class NotebookEvaluation:
    """The hidden and public runs of one notebook.

    `skip_experiments` omits unedited experiments. Each test in `retried_test_ids` is preceded by
    the student's statements below it.
    """

    def __init__(
        self,
        evaluator: LabEvaluator,
        notebook: NotebookNode,
        files: Mapping[str, bytes],
        skip_experiments: bool,
        retried_test_ids: Collection[str] = (),
    ) -> None:
        self.evaluator = evaluator
        self.runner = evaluator.check_runner
        self.notebook, self.cells = notebook, notebook.cells
        self.skip_experiments, self.is_retry = skip_experiments, bool(retried_test_ids)
        steps: list[Step] = []
        for cell_index, cell in enumerate(self.cells):
            if is_test(cell):
                if get_grade_id(cell) in retried_test_ids:
                    steps += self.list_later_statements(get_grade_id(cell))
                steps.append(CheckStep(get_grade_id(cell)))
            elif cell.cell_type == "code":
                is_unedited = parse_code_cell(cell.source).statements in evaluator.experiments
                if not (skip_experiments and is_unedited):
                    steps += split_statements(
                        cell_index, cell.source, evaluator.released_statements
                    )
        steps += [CheckStep(test_id, at_end=True) for test_id in evaluator.repeatable_test_ids]
        self.executor = NotebookExecutor(evaluator.sandbox, steps, files)
        self.hidden_verdicts: dict[CheckStep, CheckVerdict] = {}
        self.public_verdicts: dict[CheckStep, CheckVerdict] = {}
        self.error_messages: list[str] = []  # of the public run

    def evaluate_tests(self) -> EvaluationResult:
        test_ids = self.runner.test_cells.keys()
        self.executor.run_steps(self.run_hidden_test, lambda: all(map(self.has_passed, test_ids)))
        notes = list(self.describe_skipped_statements())[: failures.MAX_LISTED_FAILURES]
        checks = [self.select_best_attempt(test_id) for test_id in test_ids]
        failed_checks = {
            check
            for check, verdict in self.hidden_verdicts.items()
            if check in checks and verdict.share < 1
        }
        if failed_checks:
            self.run_public_tests(failed_checks)
        notes += [RETRY_NOTE.format(get_exercise_name(c.test_id)) for c in checks if c.at_end]
        results = {check.test_id: self.build_result(check) for check in checks}
        if not self.is_retry:
            for test_id, result in self.retry_ordinary_tests().items():
                if result.share > results[test_id].share:
                    results[test_id] = result
                    notes.append(RETRY_NOTE.format(test_id))
        return EvaluationResult(results, notes)

    def retry_ordinary_tests(self) -> dict[str, AutogradeResult]:
        """Return new results for the ordinary tests that need a name from a student's later cell.

        Assertions can read and change any state, so they get a new worker, in which neither their
        first attempt nor the lab's later code has run.
        """
        test_ids = [
            check.test_id
            for check, verdict in self.hidden_verdicts.items()
            if (match := failures.UNDEFINED_NAME_PATTERN.search(verdict.error))
            and any(
                (match[1] or match[2]) in re.findall(r"\w+", statement.cell_source)
                for statement in self.list_later_statements(check.test_id)
            )
        ]
        if not test_ids:
            return {}
        retry = NotebookEvaluation(
            self.evaluator, self.notebook, self.executor.files, self.skip_experiments, test_ids
        )
        retry.executor.stopped_steps |= self.executor.stopped_steps  # each hang times out once
        results = retry.evaluate_tests().results
        return {test_id: results[test_id] for test_id in test_ids}

    def list_later_statements(self, test_id: str) -> list[Statement]:
        """Return the statements that the student wrote below the test.

        If its answer is blank, the answers to other questions are omitted.
        """
        evaluator, grade_ids = self.evaluator, list(map(get_grade_id, self.cells))
        is_blank = all(
            cell.source == evaluator.released_sources.get(grade_id)
            for grade_id, cell in zip(grade_ids, self.cells, strict=True)
            if grade_id in evaluator.answer_ids[test_id]
        )
        return [
            statement
            for index, cell in list(enumerate(self.cells))[grade_ids.index(test_id) :]
            if cell.cell_type == "code"
            and (not grade_ids[index] or (is_solution(cell) and not is_blank))
            for statement in split_statements(index, cell.source, evaluator.released_statements)
            if not statement.is_released
        ]

    def has_passed(self, test_id: str) -> bool:
        """Return whether the first attempt at the test earned full credit."""
        verdict = self.hidden_verdicts.get(CheckStep(test_id))
        return verdict is not None and verdict.share == 1

    def run_hidden_test(self, worker: WorkerProcess, check: CheckStep) -> None:
        test_id = check.test_id
        is_final = self.has_passed(test_id) or CheckStep(test_id) in self.executor.stopped_steps
        if not (check.at_end and is_final):
            self.hidden_verdicts[check] = self.runner.run_hidden_test(worker, test_id, self.cells)

    def run_public_tests(self, failed_checks: set[CheckStep]) -> None:
        """Execute the notebook again, until each of `failed_checks` has a public verdict."""

        def run_test(worker: WorkerProcess, check: CheckStep) -> None:
            # Ordinary tests always run, since a later test may use a name that they define.
            if check in failed_checks or not self.runner.is_exercise(check.test_id):
                verdict = self.runner.run_public_test(worker, check.test_id, self.cells)
                self.public_verdicts[check] = verdict

        def is_done() -> bool:
            return not failed_checks.difference(self.public_verdicts, self.executor.stopped_steps)

        self.executor.run_steps(run_test, is_done)
        self.error_messages = [*self.executor.errors.values()]
        self.error_messages += [verdict.text for verdict in self.public_verdicts.values()]

    def select_best_attempt(self, test_id: str) -> CheckStep:
        """Return the first attempt, unless the second scores higher or alone finds an answer."""

        def get_rank_key(check: CheckStep) -> tuple[float, bool]:
            verdict = self.hidden_verdicts[check]
            return verdict.share, bool(verdict.text) and verdict.mistake != "blank"

        attempts = (CheckStep(test_id), CheckStep(test_id, at_end=True))
        completed = (check for check in attempts if check in self.hidden_verdicts)
        return max(completed, key=get_rank_key, default=attempts[0])

    def build_result(self, check: CheckStep) -> AutogradeResult:
        hidden = self.hidden_verdicts.get(check)
        if hidden is None:
            return failures.build_stopped_result(self.executor.stopped_steps[check])
        if hidden.share == 1:
            return AutogradeResult(1.0, hidden.text)
        explanation = failures.select_explanation(
            hidden, self.public_verdicts.get(check, hidden), self.runner.is_exercise(check.test_id)
        )
        if explanation.mistake == "blank" and not self.may_define_answer(check.test_id):
            return AutogradeResult(hidden.share, explanation.text, explanation.mistake)
        earlier_failures = failures.find_earlier_failures(self.executor, check)
        return failures.build_failed_result(hidden.share, explanation, earlier_failures)

    def may_define_answer(self, test_id: str) -> bool:
        """Return whether a new or edited cell names the exercise, or may import it unnamed."""
        release = self.evaluator.bundle.notebook
        released_statements = {parse_code_cell(cell.source).statements for cell in release.cells}
        pattern = re.compile(rf"\b{get_exercise_name(test_id)}\b|import \*|%run")
        return any(
            pattern.search(cell.source)
            for cell in self.cells
            if cell.cell_type == "code"
            and not is_test(cell)
            and parse_code_cell(cell.source).statements not in released_statements
        )

    def describe_skipped_statements(self) -> Iterator[str]:
        for step in self.executor.steps:
            if not isinstance(step, Statement):
                continue
            error = self.executor.errors.get(step, "")
            if stop_error := self.executor.stopped_steps.get(step):
                yield f"Left out, because it {stop_error}: {step.first_line}"
            elif error and not (
                error.startswith(failures.EXPECTED_ERRORS) or self.evaluator.needs_experiment(error)
            ):
                yield f"Left out, because it failed: {step.first_line}"


def write_results(
    notebook: NotebookNode, release: NotebookNode, results: Mapping[str, AutogradeResult]
) -> None:
    """Store `results` as outputs of the test cells, which formgrader shows and nbgrader scores."""
    released_sources = {get_grade_id(cell): cell.source for cell in release.cells}
    for cell in filter(is_test, notebook.cells):
        result = results[get_grade_id(cell)]
        cell.source = released_sources[get_grade_id(cell)]  # removes the hidden tests
        outputs: list[dict] = [{"output_type": "stream", "name": "stdout", "text": result.text}]
        if result.share == 0:
            error = {"ename": "CheckFailed", "evalue": "", "traceback": result.text.splitlines()}
            outputs = [{"output_type": "error", **error}]
        elif result.share < 1:
            data = {"text/plain": str(result.share * cell.metadata.nbgrader.points)}
            partial_credit = {"data": data, "metadata": {}, "execution_count": None}
            outputs.append({"output_type": "execute_result", **partial_credit})
        cell.outputs = from_dict(outputs)
