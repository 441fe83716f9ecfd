"""Locating unlisted mistakes by term, line or probe."""

import ast

import numpy as np
import pytest
from checking_fixtures import compile_answer, judge_on_public_cases

from autograder.labs import EXERCISES
from labsolvers.checking import PUBLIC_CASES, load_suite, observe_answer
from labsolvers.checking.execution.mutations import generate_mutations
from labsolvers.checking.faults import MutationKind
from labsolvers.checking.runs import Quantity
from labsolvers.checking.suite import TermRole

EXERCISES_WITH_TERMS = [
    name
    for name in EXERCISES
    if any(probe.terms for probe in load_suite(PUBLIC_CASES, name).probes)
]


@pytest.mark.parametrize("name", EXERCISES_WITH_TERMS)
def test_probe_terms_sum_to_expected_step(name):
    suite = load_suite(PUBLIC_CASES, name)
    results = [series[Quantity.RESULT][-1] for series in suite.answers[0].probe_results]
    for probe, result in zip(suite.probes, results, strict=True):
        parts = sum(term.value for term in probe.terms if term.role is TermRole.PART)
        starts = [probe.call.start, *results] if probe.call.steps else [0]
        assert any(np.allclose(start + parts, result, atol=1e-12) for start in starts), probe.name


@pytest.mark.parametrize(
    ("name", "edit", "mistake", "expected_text"),
    [
        ("svrg", {"+ mu[j]": "+ mu[j] * (i == indices[0])"}, "mu_missing", "second sample: μ is"),
        ("svrg", {"+ mu[j]": "+ mu.mean()"}, "mu_missing+scalar_added", "one number is added"),
        ("saga", {"data.lam * x[j]": "n * data.lam * x[j]"}, "ridge_size", "λx is n times"),
        ("saga", {"data.lam * x[j]": "-data.lam * x[j]"}, "ridge_sign", "λx has the wrong sign"),
        ("sag", {"(g - table[i, j])": "(g + table[i, j])"}, "old_row_sign", "comes round again"),
        (
            "sgd",
            {"slope * data.A[i, j]": "slope * data.A[i - 1, j]"},
            "loss_missing+other_row",
            "row 3",
        ),
        ("minibatch_sgd", {"start : start + batch_size": ":batch_size"}, "batch_reused", "second"),
        ("minibatch_sgd", {"momentum * (": "momentum**2 * ("}, "momentum_size", "second batch"),
        ("agd", {"(x_new - x)": "(x_new - x) / 2"}, "momentum_size", "third step"),
        ("coordinate_descent", {"+ data.lam": "- data.lam"}, "ridge_sign", "once λ is not 0"),
        ("poisson_grad", {"- b)": "- 2 * b)"}, "counts_size", "counts b is 2 times"),
        ("bfgs_update", {"/ (y @ s)": "/ (y @ s) ** 2"}, "y_term_size", "the term in y"),
    ],
)
def test_wrong_term_identified(name, edit, mistake, expected_text):
    verdict = judge_on_public_cases(name, edit)
    assert verdict.mistake == mistake
    assert expected_text in verdict.text


@pytest.mark.parametrize(
    ("name", "edit", "mistake", "snippets"),
    [
        ("newton", {"g @ p) * p": "g @ p) * g"}, "wrong_variable", ["* g"]),
        (
            "newton_cg",
            {"np.sqrt(norm)) * norm": "np.sqrt(norm)) * norm * norm"},
            "extra_term",
            ["target ="],
        ),
        (
            "subsampled_newton",
            {"g = batch.grad(x)": "g = batch.grad(x0)"},
            "wrong_variable",
            ["(x0)"],
        ),
        ("stochastic_quasi_newton", {"x = x + s": "x = x - s"}, "wrong_sign", ["x - s"]),
        ("armijo", {"c * step": "shrink * step"}, "wrong_variable", ["shrink * step"]),
        (
            "lbfgs_direction",
            {"pairs[-1]": "pairs[-2]", "(y @ q) / (s @ y)": "(y @ q) * (s @ y)"},
            "wrong_constant+wrong_operator",
            ["pairs[-2]", "beta ="],
        ),
    ],
)
def test_wrong_line_quoted_without_fix(name, edit, mistake, snippets):
    verdict, exercise = judge_on_public_cases(name, edit), EXERCISES[name]
    answer_lines = [line.strip() for line in exercise.apply_edit(edit).splitlines()]
    quoted = [sentence for sentence in verdict.sentences if sentence.startswith("Line ")]
    assert verdict.mistake == mistake
    assert quoted == [
        f"Line {index + 1}:  {line}"
        for index, line in enumerate(answer_lines)
        if any(snippet in line for snippet in snippets)
    ]
    fixed_lines = {line.strip() for line in exercise.source.splitlines()} - set(answer_lines)
    assert not any(
        f"{line}\n" in verdict.text or f"`{line}`" in verdict.text for line in fixed_lines
    )


def test_mistake_pair_identified():
    verdict = judge_on_public_cases("poisson_hess", {" / len(b)": "", " * np.eye(len(x))": ""})
    assert verdict.mistake == "no_mean+ridge_everywhere"
    assert all(
        EXERCISES["poisson_hess"].mistakes[name].hint in verdict.text
        for name in verdict.mistake.split("+")
    )


def test_known_mistake_identified_in_variant():
    sag = EXERCISES["sag"]
    source = sag.apply_edit(
        sag.mistakes["step_before_mean"].edits[0], sag.variants["filled_table"].source
    )
    assert judge_on_public_cases("sag", source).mistake == "step_before_mean"


def test_aliased_snapshot_not_reported_as_own_indices():
    verdict = judge_on_public_cases(
        "svrg", {"snapshot = x.copy()": "snapshot = x", "+ mu[j]": "- mu[j] / 3"}
    )
    assert "own indices" not in verdict.text
    assert "μ" in verdict.text


def test_wrong_slice_passes_only_single_batch_case():
    edit = {"start : start + batch_size": "start // batch_size : start // batch_size + batch_size"}
    suite = load_suite(PUBLIC_CASES, "minibatch_sgd")
    actual_runs = observe_answer(compile_answer("minibatch_sgd", edit), suite.inputs)["runs"]
    expected_runs = observe_answer(compile_answer("minibatch_sgd", {}), suite.inputs)["runs"]
    case_runs = zip(suite.cases, actual_runs, expected_runs, strict=True)
    passed_titles = [case.title for case, actual, expected in case_runs if actual == expected]
    assert passed_titles == ["a single short batch"]


def test_repair_search_is_repeatable():
    function = compile_answer("svrg", {"range(len(x))": "range(1, len(x))"})
    suite = load_suite(PUBLIC_CASES, "svrg")
    first, second = (observe_answer(function, suite.inputs) for _ in range(2))
    assert first["repair"]
    assert first == second


@pytest.mark.parametrize(
    "statement", ["count = count + 1", "seen = seen + [i]", "square = np.dot(square, square) / 9"]
)
def test_repair_search_bounds_memory(statement):
    edit = {
        "n, d = data.A.shape": "n, d = data.A.shape\ncount, seen, square = 2, [0], np.ones((2, 2))",
        "change = slope - slopes[i]": f"change = slope - slopes[i] + (n > 9)\n{statement}",
    }
    assert not judge_on_public_cases("saga", edit).passed


def test_mutations_never_extend_list_in_place():
    (function,) = ast.parse("def f(samples):\n    samples = endless()").body
    kinds = {mutation.kind for mutation in generate_mutations(function, {"samples": [1]})}
    assert not kinds & {MutationKind.ACCUMULATES, MutationKind.REBOUND_ARRAY}


def test_repair_search_preserves_global_arrays():
    function = compile_answer(
        "gd", {"x0.copy()": "START.copy()[: len(x0)]", "x = x - step": "x -= step"}
    )
    function.__globals__["START"] = start = np.ones(9)
    observe_answer(function, load_suite(PUBLIC_CASES, "gd").inputs)
    assert (start == 1).all()


def test_repair_search_skipped_for_known_mistake():
    suite, sag = load_suite(PUBLIC_CASES, "sag"), EXERCISES["sag"]
    function = sag.compile_function(sag.mistakes["climbs"].source)
    assert observe_answer(function, suite.inputs)["repair"] is None
