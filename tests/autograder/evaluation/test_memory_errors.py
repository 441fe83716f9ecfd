"""The grader's own lack of memory is never reported as a fault of the notebook."""

import ast
import json
from unittest.mock import Mock

import pytest

from autograder.notebook.parsing import parse_cells_or_empty, parse_notebook
from autograder.notebook.statements import parse_code_cell


@pytest.mark.parametrize("parse", [parse_notebook, parse_cells_or_empty])
def test_notebook_parser_propagates_memory_error(parse):
    with pytest.raises(MemoryError), pytest.MonkeyPatch.context() as patch:
        patch.setattr(json, "loads", Mock(side_effect=MemoryError))
        parse(b'{"cells": []}')


def test_cell_parser_propagates_memory_error():
    with pytest.raises(MemoryError), pytest.MonkeyPatch.context() as patch:
        patch.setattr(ast, "parse", Mock(side_effect=MemoryError))
        parse_code_cell("uncached_name = 1")
    assert parse_code_cell("uncached_name = 1").error == ""


def test_parser_stack_overflow_is_error_of_cell():
    assert "cannot read the cell" in parse_code_cell("-" * 100_000 + "1").error
