"""`optlab grade` stores no rejection when the grader runs out of memory."""

from unittest.mock import Mock

from click.testing import CliRunner
from grading_fixtures import LAB, LabResults, make_solved_notebook, write_submissions

from autograder.cli import main
from autograder.notebook import parsing
from autograder.repair import cells


def test_rerun_after_memory_error_grades_submission(course, tmp_path, monkeypatch):
    download = write_submissions(tmp_path / "work", {"ada": make_solved_notebook(course)})
    arguments = ["grade", LAB, str(download), "--course", str(course.root)]
    monkeypatch.setattr(cells, "parse_notebook", Mock(side_effect=MemoryError))
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, "Out of memory" in result.output) == (1, True)
    monkeypatch.setattr(cells, "parse_notebook", parsing.parse_notebook)
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert LabResults(course).list_failed_exercises("ada") == []
