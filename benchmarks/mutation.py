"""Test that the check is strict and fair. Run: python benchmarks/mutation.py mutants|seeds

mutants: each mutant of a model answer must fail both the public and the hidden cases, unless
EXPECTED_SURVIVORS lists it.

seeds: on the hidden cases of many course seeds, each variant must pass, and so must each answer
with an added ε that passes the public cases. Each known mistake must fail under its own name, and
earn the share that the public cases give.
"""

import argparse
import ast
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from tqdm import tqdm

from autograder.exercises import Credit, Exercise
from autograder.exercises.building import build_suite, generate_suite
from autograder.labs import EXERCISES
from labsolvers.checking import (
    PUBLIC_CASES,
    Suite,
    Verdict,
    judge_observation,
    load_suite,
    observe_answer,
)
from labsolvers.checking.runs import Observation
from labsolvers.checking.serialization import serialize

OPERATOR_MUTATIONS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.LtE: [ast.Lt, ast.GtE, ast.Eq],
    ast.Eq: [ast.NotEq],
    ast.Is: [ast.IsNot],
}
EPSILONS = [10 ** (-k / 2) for k in range(10, 41)]
ATTRIBUTE_MUTATIONS = {
    "n": "d",
    "d": "n",
    "grad": "loss",
    "zeros": "ones",
    "outer": "dot",
    "sqrt": "abs",
}

# For each reason why a mutant may pass, the patterns to search for in "exercise: change".
EXPECTED_SURVIVORS = {
    "change only a default, which the starter code gives and no case uses": [
        r": (drop  |swap  )?(step|samples) = .* if \w+ is None else (step|samples)( |$)",
        r"^coordinate_descent: .*→.*index_arrays\(epochs, problem.n\)",
    ],
    "swap two statements that do not depend on each other": [
        r"^network_grad: swap  ([Wcw] = x|grad_W, grad_c =|grad_w = .*⇄  by_h|grad_[Wc]\[k\] =)",
        r"^adam: swap  (beta1, beta2 =|g = .*⇄  t \+=|t \+= 1  ⇄  m =|m = .*⇄  v =)",
        r": swap  (x = x0.copy|data, L =|columns =|target =|batch = indices)",
        r"^(agd|fista): swap  x_new = .*⇄  t_new",
        r"^(lasso_)?coordinate_descent: swap  x\[j\] \+= .*⇄  for i",
        r"^sgd: swap  (slope = .*⇄  rate|for j .*⇄  t \+=|t \+= .*⇄  yield)",
        r"^saga?: swap  (table\[i, j\] = g  ⇄  x|for j .*⇄  slopes)",
        r"^newton_cg: swap  (if curvature .*⇄  alpha|p = p .*⇄  r_new|if np.* ⇄  v =)",
        r"^bfgs_update: swap  if .*⇄  Bs",
        r"^lbfgs_direction: swap  q = .*⇄  alphas.append",
        r"^stochastic_quasi_newton: swap  (if B is None:  ⇄  batch|B = update.*⇄  yield)",
        r"^frank_wolfe: swap  k \+= 1",
        r"^lasso_gap: swap  (if not problem|theta = .*⇄  primal|primal = .*⇄  dual)",
        r"^dual_coordinate_ascent: swap  (shortfall = .*⇄  best|alpha.*⇄  weight|data, squared)",
    ],
    "change only the rejection of a problem that no case gives": [
        r"^lasso_gap: (drop  )?(if not problem|raise TypeError)",
    ],
    "change only the multiplier of a zero row, or how a zero update is skipped": [
        r"^dual_coordinate_ascent: best = 1.0  →",
        r"^dual_coordinate_ascent: .*→  if squared_norms\[i\] > -1:",
        r"^dual_coordinate_ascent: .*→  if ((d|n|data|shortfall) != 0|change != -1):",
    ],
    "substitute an equal value": [
        r"^project_budget: .*→  return np.maximum\(0, v - tau \* w\)",
        r"^mirror_descent: .*→  logs = np.log\(x0\)",
        r"^lasso_gap: .*→  theta = r if q < w else",
        r"^dual_coordinate_ascent: .*→.*(data, x, data.A\[i\]|change / data.b\[i\] /)",
        r"^dual_coordinate_ascent: .*→  change = min\((1.0, max|max\(0.0, best)",
        r"^adam: .*→  (x, v, m, t =|x, m, t, v =|x, m, v, t = .*, 0, np.zeros\(len\(x0\)\)\)$)",
        r"^poisson_\w+: .*→.*/ len\((A|weights)\) \+",
        r"→  (while 2:|yield x_new|y, x, t =|x_old, x, g =|p, v, r =|if alphas:)",
        r"→  for j in range\(len\((g|x_old|mu|snapshot)\)\)",
        r"^coordinate_descent: .*→  (columns = data.A|z = data.A @ x|z = problem.A @ x0)",
        r"^lasso_coordinate_descent: .*→.*(data\.[Ab]\b|smooth.A @ x0|problem\.d\))",
        r"^lasso_coordinate_descent: .*→.*(\(data, r, col|max\(0.0, |, problem.term.weight)",
        r"^lasso_coordinate_descent: if change != 0:  →  if (data|n) != 0:",
        r"^svrg: .*→  mu = problem.grad\(x\)",
        r"^newton_cg: .*→.*(min\(np.sqrt\(norm\), 0.5\)|np.zeros\(len\(x\)\))",
        r"^stochastic_quasi_newton: .*→.*hess\(x0\)",
    ],
    "skip a copy of an array that is never written to": [
        r"^(gd|agd|f?ista|frank_wolfe|mirror_descent|\w*newton\w*): .*x0.copy\(\).*→.*\bx0(,|$)",
        r"^ada(grad|m): .*x0.copy\(\).*→.*= \(x0,",
        r"^coordinate_descent: .*→  columns = problem.A.T$",
        r"^lasso_coordinate_descent: .*→  columns = smooth.A.T$",
    ],
    "change only the unused part of a work array": [
        r"^network_grad: .*→  grad_W, grad_c = .*np.ones",
        r"^minibatch_sgd: .*→.*(np.ones\(problem.d\)|np.zeros\(problem.n\))\)$",
        r"^sag: .*→.*\(problem.n, problem.n\)",
        r"^saga?: .*→.*problem.n(, problem.d\))?\), np.zeros\(problem.n\)\)$",
    ],
    "use an identity of conjugate gradients: v·r = r·r, or r·Hv = v·Hv": [
        r"^newton_cg: .*→  (curvature = r @ Hv|alpha = (v @ r|r @ v) / curvature)$",
        r"^newton_cg: .*→  v = r_new \+ r_new @ r_new / \((v @ r|r @ v)\) \* v$",
    ],
}


class Mutant(NamedTuple):
    change: str
    source: str


def generate_mutants(source: str) -> list[Mutant]:
    """Return each distinct program that is one mutation away from `source`."""
    tree = ast.parse(source)
    for function in tree.body:
        if ast.get_docstring(function):
            del function.body[0]
    changes = {ast.unparse(tree): ""}
    for function in tree.body:
        name_nodes = (node for node in ast.walk(function) if isinstance(node, ast.Name))
        stored = {node.id for node in name_nodes if isinstance(node.ctx, ast.Store)} - {"_"}
        names = sorted(stored | {argument.arg for argument in function.args.args})
        for statement, parent, field in list(_iter_fields(function, "body", function)):
            original = getattr(parent, field)
            original_line = _get_first_line(statement)
            for replacement, description in _iter_replacements(original, names):
                setattr(parent, field, replacement)
                change = description or f"{original_line}  →  {_get_first_line(statement)}"
                changes.setdefault(ast.unparse(tree), change)
            setattr(parent, field, original)
    # NumPy exhausts the memory when it converts a list that contains itself.
    return [
        Mutant(change, mutant_source)
        for mutant_source, change in changes.items()
        if change and not re.search(r"\b(\w+)\.append\(\1\)", mutant_source)
    ]


def _get_first_line(statement: ast.AST) -> str:
    return ast.unparse(statement).splitlines()[0]


def _iter_fields(
    parent: ast.AST, field: str, statement: ast.AST
) -> Iterator[tuple[ast.AST, ast.AST, str]]:
    """Yield (enclosing statement, node, field) for `field` of `parent` and each field below it."""
    yield statement, parent, field
    value = getattr(parent, field)
    children = value if isinstance(value, list) else [value]
    for child in children:
        if isinstance(child, ast.AST):
            child_statement = child if isinstance(child, ast.stmt) else statement
            for child_field in child._fields:
                yield from _iter_fields(child, child_field, child_statement)


def _iter_replacements(value: Any, names: list[str]) -> Iterator[tuple[Any, str]]:
    """Yield (replacement, description) for a field's `value`. Only statements are described."""
    if not isinstance(value, list):
        yield from ((other, "") for other in _list_alternatives(value, names))
        return
    for k, item in enumerate(value):
        head, tail = value[:k], value[k + 1 :]
        yield from (([*head, other, *tail], "") for other in _list_alternatives(item, names))
        is_statement = isinstance(item, ast.stmt)
        if is_statement:
            yield [*head, ast.Pass(), *tail], f"drop  {_get_first_line(item)}"
        if tail:
            description = ""
            if is_statement:
                description = f"swap  {_get_first_line(item)}  ⇄  {_get_first_line(tail[0])}"
            yield [*head, tail[0], item, *tail[1:]], description


def _list_alternatives(node: Any, names: list[str]) -> list[Any]:
    """Return the nodes that could replace `node` by mistake. `names` lists the local variables."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if name in names:
            return [ast.Name(other, ast.Load()) for other in names]
        case ast.Name(id="min"):
            return [ast.Name("max", ast.Load())]
        case ast.Constant(value=int(value)):
            return [ast.Constant(other) for other in (value + 1, value - 1, value * 2)]
        case ast.Constant(value=float(value)):
            return [ast.Constant(other) for other in (value + 1, value - 1, value * 2, value / 2)]
        case ast.UnaryOp(operand=operand):
            return [operand]
        case ast.BinOp(left=left, op=ast.Sub() | ast.Div() as op, right=right):
            return [left, right, ast.BinOp(right, op, left)]
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Call(func=ast.Attribute(value=array, attr="copy")):
            return [array]
        case ast.Call(args=[argument]):
            return [argument]
        case ast.Attribute(value=owner, attr=name) if name in ATTRIBUTE_MUTATIONS:
            return [ast.Attribute(owner, ATTRIBUTE_MUTATIONS[name], ast.Load())]
    return [other() for other in OPERATOR_MUTATIONS.get(type(node), [])]


def judge_source(exercise: Exercise, source: str, suite: Suite, explain: bool = True) -> Verdict:
    function = exercise.compile_function(source)
    observation = observe_answer(function, suite.inputs, timeout_seconds=0.2, explain=explain)
    return judge_observation(suite, observation)


def find_survivors(
    exercise: Exercise, candidates: list[Mutant], hidden: Suite
) -> dict[Mutant, str]:
    """Return the `candidates` that pass either suite, each with its expected reason or ""."""
    suites = [load_suite(PUBLIC_CASES, exercise.name), hidden]
    survivors = {}
    for mutant in candidates:
        passed = [
            judge_source(exercise, mutant.source, suite, explain=False).passed for suite in suites
        ]
        if any(passed):
            change = f"{exercise.name}: {mutant.change}"
            reasons = (
                reason
                for reason, patterns in EXPECTED_SURVIVORS.items()
                if re.search("|".join(patterns), change)
            )
            survivors[mutant] = next(reasons, "") if all(passed) else ""
    return survivors


@cache
def get_public_verdicts(name: str) -> list[Verdict]:
    """Return the public verdict on each edit of each known mistake, in `generate_suite` order."""
    exercise, suite = EXERCISES[name], load_suite(PUBLIC_CASES, name)
    edits = [edit for mistake in exercise.mistakes.values() for edit in mistake.edits]
    return [judge_source(exercise, exercise.apply_edit(edit), suite) for edit in edits]


@cache
def find_near_misses(name: str) -> list[str]:
    """Return the model answer with the largest passing ε, once for each position of an ε."""
    exercise, suite = EXERCISES[name], load_suite(PUBLIC_CASES, name)
    near_misses = []
    for template in iter_epsilon_templates(exercise.source):
        sources = (template.replace("EPSILON", f"{size:.1e}") for size in EPSILONS)
        passing = (s for s in sources if judge_source(exercise, s, suite, explain=False).passed)
        near_misses += islice(passing, 1)
    return near_misses


def iter_epsilon_templates(source: str) -> Iterator[str]:
    """Yield `source` with EPSILON added to one denominator, one comparison or one diagonal."""
    for node in ast.walk(tree := ast.parse(source)):
        match node:
            case (
                ast.BinOp(op=ast.Div(), right=operand)
                | ast.Compare(ops=[ast.LtE()], comparators=[operand])
            ):
                addend = "EPSILON"
            case ast.Call(func=ast.Name(id="solve_positive"), args=[operand, _]):
                addend = "EPSILON * np.eye(len(x))"
            case _:
                continue
        operand_text, node_text = ast.unparse(operand), ast.unparse(node)
        before, _, after = node_text.rpartition(operand_text)
        yield ast.unparse(tree).replace(node_text, f"{before}({operand_text} + {addend}){after}")


def find_misjudgements(exercise: Exercise, seed: int) -> list[str]:
    """Return a message for each wrong verdict on the first hidden suite that `seed` generates."""
    suite, mistake_runs = generate_suite(exercise, seed)
    errors = []
    for name, variant in exercise.variants.items():
        verdict = judge_source(exercise, variant.source, suite)
        if not verdict.passed or verdict.variant != variant.note:
            errors.append(f"correct variant misjudged: {exercise.name}:{name}")
    for source in find_near_misses(exercise.name):
        if not judge_source(exercise, source, suite).passed:
            errors.append(f"passes in the notebook, but not in the grader: {exercise.name}")
    for (name, runs), public in zip(mistake_runs, get_public_verdicts(exercise.name), strict=True):
        hidden = judge_observation(suite, serialize(Observation(runs)))
        # Credit from a repair needs the repaired function's runs, which these runs lack.
        needs_repair = exercise.mistakes[name].credit is Credit.NONE
        if {public.mistake, hidden.mistake or name} != {name}:
            errors.append(f"mistake misnamed: {exercise.name}:{name}")
        elif hidden.share < public.share and not needs_repair:
            errors.append(f"earns less than the notebook says: {exercise.name}:{name}")
    return errors


def check_mutants(rng: random.Random) -> bool:
    reasons: Counter[str] = Counter()
    for name, exercise in EXERCISES.items():
        candidates = generate_mutants(exercise.source)
        survivors = find_survivors(
            exercise, candidates, build_suite(exercise, rng.getrandbits(128))
        )
        print(f"{name:24} {len(candidates):4} mutants, {len(survivors):3} survive", flush=True)
        for mutant in (mutant for mutant, reason in survivors.items() if not reason):
            print("    UNEXPLAINED", mutant.change)
        reasons.update(
            [*survivors.values(), *["fail both sets"] * (len(candidates) - len(survivors))]
        )
    for reason, count in reasons.most_common():
        print(f"{count:5}  {reason or 'UNEXPLAINED'}")
    return "" not in reasons


def check_seeds(rng: random.Random, seed_count: int) -> bool:
    errors: Counter[str] = Counter()
    for seed in tqdm([rng.getrandbits(128) for _ in range(seed_count)], disable=None):
        errors.update(
            error for exercise in EXERCISES.values() for error in find_misjudgements(exercise, seed)
        )
    variant_count = sum(len(exercise.variants) for exercise in EXERCISES.values())
    mistakes = [
        mistake for exercise in EXERCISES.values() for mistake in exercise.mistakes.values()
    ]
    edit_count = sum(len(mistake.edits) for mistake in mistakes)
    near_miss_count = sum(len(find_near_misses(name)) for name in EXERCISES)
    print(
        f"{seed_count} seeds, {variant_count} variants, {near_miss_count} answers with an ε,",
        end=" ",
    )
    print(f"{len(mistakes)} mistakes in {edit_count} forms:")
    print("\n".join(f"{n:5}  {error}" for error, n in errors.items()) or "all judged correctly")
    return not errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mutants", "seeds"])
    parser.add_argument("--count", type=int, default=200, help="number of course seeds")
    options, rng = parser.parse_args(), random.Random(0)
    passed = check_mutants(rng) if options.part == "mutants" else check_seeds(rng, options.count)
    sys.exit(not passed)
