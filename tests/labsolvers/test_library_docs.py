"""The examples in docs/library.md and in the docstrings run as shown."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "labsolvers").rglob("*.py"))
    if "checking" not in path.parts and ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_manual_examples():
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), namespace)
    assert (namespace["labels"] == namespace["b"]).mean() > 0.98
    assert (namespace["sparse"] == 0).sum() == 5
    assert namespace["trace"].status == "converged"


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module_name):
    # With empty globals, each example must import all that it uses.
    results = doctest.testmod(importlib.import_module(module_name), globs={}, verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
