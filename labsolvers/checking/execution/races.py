"""Detect a race condition in a `prange` deterministically, by reversing its iteration order."""

import sys
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import prange

from ..runs import Run
from ..suite import StoredCase
from .case_execution import run_cases
from .student_code import StudentCode, UncompiledCopy


def has_race(
    code: StudentCode, cases: list[StoredCase], forward_runs: list[Run], timeout_seconds: float
) -> bool:
    """Return whether the results differ from `forward_runs` when parallel loops run in reverse."""
    parallel_code = {
        kernel.py_func.__code__ for kernel in code.kernels if kernel.targetoptions.get("parallel")
    }
    if not parallel_code:
        return False

    def make_range(_: Any, *bounds: int) -> range:
        return range(*bounds)[:: -1 if sys._getframe(1).f_code in parallel_code else 1]

    with patch.object(prange, "__new__", make_range):
        reversed_runs = run_cases(UncompiledCopy(code).fn, code, cases, timeout_seconds)
    return any(
        forward.shape == backward.shape and not np.allclose(forward, backward)
        for forward_run, reversed_run in zip(forward_runs, reversed_runs, strict=True)
        for forward, backward in zip(forward_run.results, reversed_run.results, strict=False)
    )
