"""Build answers by editing the model answers, and judge them as the notebook and the grader do."""

import json
from functools import cache

from autograder.exercises.building import build_suite
from autograder.labs import EXERCISES
from labsolvers.checking import PUBLIC_CASES, judge_observation, load_suite, observe_answer

SEED = 0x5EED_0123456789ABCDEF_0123456789


@cache
def build_hidden_suite(name):
    return build_suite(EXERCISES[name], SEED)


def judge_function(function, suite, timeout_seconds=2):
    observation = observe_answer(function, suite.inputs, timeout_seconds)
    return judge_observation(suite, json.loads(json.dumps(observation, allow_nan=False)))


def compile_answer(name, edit):
    """Return the function that `edit` defines, without numba: a dict of replacements, or source."""
    exercise = EXERCISES[name]
    return exercise.compile_function(edit if isinstance(edit, str) else exercise.apply_edit(edit))


def judge_on_public_cases(name, edit):
    return judge_function(compile_answer(name, edit), load_suite(PUBLIC_CASES, name))


def judge_on_both_suites(name, function):
    """Return the public verdict, and assert that the hidden cases give at least the same share."""
    public_verdict = judge_function(function, load_suite(PUBLIC_CASES, name))
    assert judge_function(function, build_hidden_suite(name)).share >= public_verdict.share
    return public_verdict


def judge_edited_answer(name, edit):
    return judge_on_both_suites(name, compile_answer(name, edit))
