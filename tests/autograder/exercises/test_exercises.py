"""The shipped exercises: their cases, known mistakes and variants."""

import json
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest
from checking_fixtures import SEED, build_hidden_suite
from mutation import find_misjudgements, find_survivors, generate_mutants, judge_source

from autograder.exercises.building import build_suite
from autograder.labs import EXERCISES
from labsolvers import check, solvers
from labsolvers.checking import PUBLIC_CASES, judge_observation, load_suite, observe_answer
from labsolvers.checking.known_mistakes import MistakeMatch, match_known_mistake
from labsolvers.checking.mismatch import compare_cases

ROOT = Path(__file__).parents[3]
parametrize_exercises = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)


def flatten_json(data):
    if isinstance(data, dict):
        return flatten_json(list(data.items()))
    if isinstance(data, list | tuple):
        return [leaf for item in data for leaf in flatten_json(item)]
    return [data]


def test_exercise_and_mistake_counts():
    assert len(EXERCISES) == 30
    assert len({name for exercise in EXERCISES.values() for name in exercise.mistakes}) > 100


@parametrize_exercises
def test_reference_solver_passes(exercise):
    check(getattr(solvers, exercise.name))


@parametrize_exercises
def test_public_cases_are_up_to_date(exercise):
    """If this fails, run `python -m autograder.labs`."""
    stored = load_suite(PUBLIC_CASES, exercise.name)
    fresh = build_suite(exercise, None, min_perturbations=0)
    values = (flatten_json(replace(suite, fingerprints=[]).to_json()) for suite in (stored, fresh))
    for a, b in zip(*values, strict=True):
        assert a == b or math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-8)  # BLAS differs by machine
    for fingerprint in stored.fingerprints:
        assert fingerprint.unstable_cases or any(
            (fingerprint.everywhere, fingerprint.ordinary)
            == pytest.approx((other.everywhere, other.ordinary), abs=1e-8)
            for other in fresh.fingerprints
            if other.mistakes == fingerprint.mistakes
        ), fingerprint


@pytest.mark.parametrize("seed", [None, SEED], ids=["public", "hidden"])
def test_fingerprint_ignores_unstable_case(seed):
    """Full Newton steps converge to rounding error, so the long run depends on the BLAS build."""
    exercise = EXERCISES["newton"]
    suite = build_hidden_suite("newton") if seed else load_suite(PUBLIC_CASES, "newton")
    source = exercise.mistakes["line_search_ignored"].source
    source = source.replace("problem.grad(x)", "(problem.grad(x * 3 / 3) * 7 / 7)")
    runs = exercise.run_source(source, suite.cases)
    match = match_known_mistake(suite, runs, compare_cases(suite, runs))
    assert match == MistakeMatch(["line_search_ignored"], True)


@pytest.mark.parametrize("seed", [138, 169, 304])
def test_build_suite_redraws_when_variant_fails(seed):
    exercise = EXERCISES["subsampled_newton"]
    suite = build_suite(exercise, seed)
    assert judge_source(exercise, exercise.variants["tiny_shift"].source, suite).passed


@parametrize_exercises
def test_public_cases_identify_mistakes_and_variants(exercise):
    suite = load_suite(PUBLIC_CASES, exercise.name)
    for name, mistake in exercise.mistakes.items():
        verdict = judge_source(exercise, mistake.source, suite)
        assert (verdict.passed, verdict.mistake, verdict.summary) == (False, name, mistake.hint)
    for variant in exercise.variants.values():
        verdict = judge_source(exercise, variant.source, suite)
        assert (verdict.passed, verdict.variant) == (True, variant.note)


@parametrize_exercises
def test_hidden_cases_give_expected_verdicts(exercise):
    assert find_misjudgements(exercise, SEED) == []


@parametrize_exercises
def test_hidden_cases_kill_mutants(exercise):
    sample = random.Random(0).sample(generate_mutants(exercise.source), 30)
    survivors = find_survivors(exercise, sample, build_hidden_suite(exercise.name))
    assert all(survivors.values()), survivors
    assert len(survivors) < len(sample) / 2


@parametrize_exercises
def test_replayed_public_results_score_zero(exercise):
    public, hidden = load_suite(PUBLIC_CASES, exercise.name), build_hidden_suite(exercise.name)
    replay = observe_answer(exercise.compile_function(exercise.source), public.inputs)
    assert judge_observation(public, replay).passed
    assert judge_observation(hidden, replay).share == 0


@parametrize_exercises
def test_public_cases_exclude_model_answer(exercise):
    suite_json = json.dumps(load_suite(PUBLIC_CASES, exercise.name).to_json(), ensure_ascii=False)
    lines = [line.strip() for line in exercise.source.splitlines()]
    assert [line for line in lines if len(line) > 12 and line in suite_json] == []


@parametrize_exercises
def test_book_references_exist(exercise):
    references = {mistake.book_reference for mistake in exercise.mistakes.values()}
    for reference in references | {exercise.get_book_reference()}:
        page = (ROOT / "book" / f"{reference.page}.md").read_text(encoding="utf-8")
        assert reference.page.startswith(f"{reference.chapter:02}-")
        assert f"## {reference.section}" in page.splitlines()


def test_hidden_cases_use_full_seed_without_storing_it():
    seeds = SEED, SEED, SEED + 2**127
    first, second, other = (build_suite(EXERCISES["gd"], seed) for seed in seeds)
    assert first.to_json() == second.to_json()
    assert first.inputs != other.inputs
    assert str(SEED) not in json.dumps(first.to_json())


def test_load_suite_rejects_unknown_format(tmp_path):
    (tmp_path / "gd.json").write_text('{"version": 3}')
    with pytest.raises(ValueError, match=r"gd\.json has format 3"):
        load_suite(tmp_path, "gd")


@parametrize_exercises
def test_hidden_inputs_exclude_expected_outputs(exercise):
    inputs = build_hidden_suite(exercise.name).inputs
    nonempty_keys = {key for key, value in inputs.items() if value}
    assert nonempty_keys == {"name", "hidden", "cases", "tolerance", "policy"}
