"""Detection of race conditions in `prange` loops, independent of thread scheduling."""

import numba
import pytest
from checking_fixtures import judge_function

from autograder.exercises.model_answers import ANSWER_IMPORTS, get_model_answer
from labsolvers.checking import PUBLIC_CASES, load_suite

OVER_SAMPLES = "for i in indices:", "for k in numba.prange(len(indices)):\n        i = indices[k]"
OVER_FEATURES = "for j in range(", "for j in numba.prange("


@pytest.fixture
def single_thread():
    thread_count = numba.get_num_threads()
    numba.set_num_threads(1)  # compiled loops then run in order, so no race occurs
    yield
    numba.set_num_threads(thread_count)


@pytest.mark.parametrize(
    ("loop", "option", "mistake"),
    [
        (OVER_SAMPLES, "parallel", "race"),
        (OVER_SAMPLES, "boundscheck", ""),  # without `parallel`, a prange is a range
        (OVER_FEATURES, "parallel", ""),
    ],
)
def test_race_requires_order_dependent_parallel_loop(single_thread, loop, option, mistake):
    source, scope = get_model_answer("saga").replace(*loop).replace("boundscheck", option), {}
    assert "prange" in source
    exec(f"import numba\n{ANSWER_IMPORTS}{source}", scope)
    verdict = judge_function(scope["saga"], load_suite(PUBLIC_CASES, "saga"))
    assert (verdict.mistake, verdict.share) == (mistake, 0 if mistake else 1)
