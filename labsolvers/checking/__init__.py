"""The check that students and the grader share.

`observe_answer` runs an answer on a suite's cases, and `judge_observation` returns the verdict.
"""

from .execution.observer import observe_answer
from .judging.verdict import Verdict, judge_observation
from .self_check import CheckFailed, check
from .suite import PUBLIC_CASES, Suite, load_suite

__all__ = [
    "PUBLIC_CASES",
    "CheckFailed",
    "Suite",
    "Verdict",
    "check",
    "judge_observation",
    "load_suite",
    "observe_answer",
]
