"""Simple kernels run uncompiled during a check, with the results that numba would give."""

import numba
import numpy as np
import pytest
from grading_fixtures import LAB

from autograder.bundle import Bundle
from autograder.evaluation.evaluator import get_evaluator
from autograder.evaluation.executor import execute_statement, split_statements
from autograder.exercises.model_answers import ANSWER_IMPORTS
from autograder.grading.settings import read_limits
from autograder.labs import EXERCISES
from autograder.sandbox import jit_bypass
from labsolvers.checking import PUBLIC_CASES, load_suite

RECORD_COMPILATIONS = """
from numba.core import event
listener = event.RecordingListener()
event.register("numba:compile", listener)
"""

requires_bypass = pytest.mark.skipif(
    numba.version_info.short not in jit_bypass.SUPPORTED_NUMBA_VERSIONS,
    reason="the JIT bypass does not support this numba version",
)


def scale_entries(x, k):
    for j in range(len(x)):
        x[j] += 1
        x[j] *= 1 / (k - j)


def write_overlapping_output(x):
    np.maximum(x[:-1], x[:-1], x[1:])


@requires_bypass
def test_model_answers_compile_nothing(course_template):
    """Covers their kernels, and any labsolvers helper that `preload_library` omits."""
    evaluator = get_evaluator(Bundle.of(course_template, LAB), read_limits(course_template))
    with evaluator.sandbox.start_worker({}) as worker:
        for name, exercise in EXERCISES.items():
            source = f"{ANSWER_IMPORTS}{exercise.source}{RECORD_COMPILATIONS}"
            for statement in split_statements(0, source, released=()):
                assert "error" not in execute_statement(worker, statement)
            inputs = load_suite(PUBLIC_CASES, name).inputs
            assert "value" in worker.call_method("observe_answer", name, inputs, 9)
            reply = worker.call_method("run_statement", 1, 0, "len(listener.buffer)")
            assert reply == {"value": 0}, name


def test_overlapping_ufunc_output_matches_numba():
    actual, expected = np.arange(4.0), np.arange(4.0)
    with jit_bypass.bypass_jit():
        numba.njit(write_overlapping_output)(actual)
    numba.njit(write_overlapping_output)(expected)
    assert list(actual) == list(expected)


@requires_bypass
def test_kernel_is_compiled_only_on_fallback():
    kernel, x = numba.njit(scale_entries), np.zeros(2)
    with jit_bypass.bypass_jit():
        kernel(x, 2)
        assert (list(x), kernel.signatures) == ([0.5, 1], [])
        with pytest.raises(ZeroDivisionError):
            kernel(x, 1)
    assert list(x) == [1.5, 2] and kernel.signatures


def test_unsupported_numba_version_compiles(monkeypatch):
    monkeypatch.setattr(jit_bypass, "SUPPORTED_NUMBA_VERSIONS", [])
    kernel = numba.njit(scale_entries)
    with jit_bypass.bypass_jit():
        kernel(np.zeros(2), 2)
    assert kernel.signatures
