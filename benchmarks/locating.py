"""Measure how the check locates unlisted mistakes. Run: python benchmarks/locating.py

Each answer is a model answer after one or two random mutations from mutation.py. Answers that
crash are excluded, since the traceback locates them. The repair search reverts such mutations by
design, so the located rate is optimistic. The benchmark measures the search's speed, and fails if
the hidden cases give an answer a smaller share than the public ones.
"""

import argparse
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from mutation import generate_mutants

from autograder.exercises import Exercise
from autograder.exercises.building import build_suite
from autograder.labs import EXERCISES
from labsolvers.checking import (
    PUBLIC_CASES,
    Suite,
    Verdict,
    judge_observation,
    load_suite,
    observe_answer,
)
from labsolvers.checking.faults import Cause

CRASH_LABELS = {cause.label for cause in Cause} | {"too_slow", "no_yield"}


def iter_mutant_sources(
    exercise: Exercise, mutation_count: int, rng: random.Random
) -> Iterator[str]:
    mutants = generate_mutants(exercise.source)
    while True:
        mutant = rng.choice(mutants)
        if mutation_count == 1:
            yield mutant.source
        # Generating mutants is slow, so take several from each list.
        elif second_mutants := generate_mutants(mutant.source):
            yield from (second.source for second in rng.choices(second_mutants, k=8))


def judge_function(function: Callable[..., Any], suite: Suite) -> Verdict:
    return judge_observation(suite, observe_answer(function, suite.inputs, timeout_seconds=0.3))


def is_crash(verdict: Verdict) -> bool:
    return verdict.mistake in CRASH_LABELS or "an error" in verdict.summary


def main(answer_count: int) -> bool:
    rng, is_consistent = random.Random(0), True
    hidden = {
        name: build_suite(exercise, rng.getrandbits(128)) for name, exercise in EXERCISES.items()
    }
    for mutation_count in (1, 2):
        counts: Counter[str] = Counter()
        durations = []
        for name, exercise in EXERCISES.items():
            public, target_count = load_suite(PUBLIC_CASES, name), len(durations) + answer_count
            for source in iter_mutant_sources(exercise, mutation_count, rng):
                function, start_time = exercise.compile_function(source), time.process_time()
                public_verdict = judge_function(function, public)
                if public_verdict.passed or is_crash(public_verdict):
                    continue
                durations.append(time.process_time() - start_time)
                hidden_verdict = judge_function(function, hidden[name])
                counts["named"] += bool(public_verdict.mistake)
                counts["earn something"] += public_verdict.share > 0
                counts["earn less in the grader"] += hidden_verdict.share < public_verdict.share
                if len(durations) == target_count:
                    break
        print(f"{mutation_count} change(s), {len(durations)} answers:", dict(counts))
        median = statistics.median(durations)
        print(f"    CPU-seconds: median {median:.2f}, max {max(durations):.2f}")
        is_consistent &= not counts["earn less in the grader"]
    return is_consistent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=15, help="number of answers per exercise")
    sys.exit(not main(parser.parse_args().count))
