"""The BFGS and SR1 updates, and the two-loop recursion of L-BFGS."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from autograder.labs.shared.probes import make_spurious_term, make_term_group
from labsolvers import Matrix, Vector
from labsolvers.checking.suite import NamedTerm

SHORT_STEP_SCALE = 2**-16  # puts y·s below 1e-8, but above a harmless extra guard at 1e-12


def sample_curvature_pair(rng: Generator, d: int, scale: float = 1.0) -> tuple[Vector, Vector]:
    """Return a pair `(s, y)` of size `d` with positive curvature y·s, times `scale`."""
    s = draws.sample_vector(rng, d)
    return s * scale, draws.compute_exact_product(draws.sample_spd_matrix(rng, d), s).round(
        2
    ) * scale


def iter_skip_rule_inputs(rng: Generator) -> Iterator[tuple[str, Matrix, Vector, Vector]]:
    """Yield `(title, B, s, v)` with angles between v and s around the threshold for skipping.

    The entries have so few significant bits that v·s is exact in any order of summation.
    """
    for title, cosine, scale in (
        ("a denominator that is just large enough", 1.1e-8, 2.0**-4),
        ("a denominator that is just too small", 0.9e-8, 2.0**6),
        ("a denominator of zero", 0, 1.0),
        ("a tiny negative denominator", -0.5e-8, 1.0),
        ("a negative denominator", -0.2, 1.0),
    ):
        B = np.diag(rng.integers(30, 60, 3)).astype(np.float64) + 1
        s, v = np.array([rng.integers(2, 5), 0, 1.0]), np.array([0, rng.integers(12, 20), 0.0])
        v[2] = round(cosine * np.linalg.norm(s) * v[1] * 2**30) / 2**30
        yield title, B, s * scale, v * scale


def make_bfgs_cases(rng: Generator) -> Iterator[Case]:
    """Yield ordinary updates, then tiny and zero steps, then the cases of the skip rule."""
    for title, d, scale in ("an ordinary step", 4, 1), ("another size", 3, 4):
        yield Case(title, draws.sample_spd_matrix(rng, d), *sample_curvature_pair(rng, d, scale))
    B = draws.sample_spd_matrix(rng, 3)
    yield Case(
        "a very short step", B, *sample_curvature_pair(rng, 3, SHORT_STEP_SCALE), constructed=True
    )
    yield Case("no step at all", B, np.zeros(3), np.zeros(3), constructed=True)
    for title, B, s, y in iter_skip_rule_inputs(rng):
        yield Case(title, B, s, y, constructed=True)


def make_sr1_cases(rng: Generator) -> Iterator[Case]:
    """Yield ordinary updates, then a tiny step, then the cases of the skip rule."""
    sizes = {
        "an ordinary step": (4, 1),
        "another size": (3, 4),
        "a very short step": (3, SHORT_STEP_SCALE),
    }
    for title, (d, scale) in sizes.items():
        B, (s, v) = draws.sample_spd_matrix(rng, d), sample_curvature_pair(rng, d, scale)
        yield Case(title, B, s, B @ s + v, constructed=scale == SHORT_STEP_SCALE)
    skip_rule_inputs = list(iter_skip_rule_inputs(rng))
    for title, B, s, v in skip_rule_inputs:
        yield Case(title, B, s, B @ s + v, constructed=True)
    _, B, s, _ = skip_rule_inputs[-1]
    yield Case("B already fits the step", B, s, B @ s, constructed=True)


def make_lbfgs_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with 3, 1, 12 and 0 stored pairs."""
    for title, pair_count, d in ("three pairs", 3, 5), ("one pair", 1, 4), ("twelve pairs", 12, 3):
        yield Case(
            title,
            draws.sample_vector(rng, d),
            [sample_curvature_pair(rng, d) for _ in range(pair_count)],
        )
    yield Case("no pairs", draws.sample_vector(rng, 4), [], constructed=True)


def make_update_probes(B: Matrix, s: Vector, y: Vector, *parts: NamedTerm) -> Iterator[Probe]:
    """Yield the probe of an update of `B` by `(s, y)` whose correction is the sum of `parts`."""
    terms = [
        make_term_group(
            "correction",
            "the whole correction to B",
            np.sum([part.value for part in parts], axis=0),
        ),
        NamedTerm("old_matrix", "the old B", B),
        *parts,
        make_spurious_term("scalar_added", "one number is added to every entry", np.ones_like(B)),
        make_spurious_term("identity_added", "a multiple of I is added", np.eye(len(B))),
    ]
    vectors = {"s": s, "y": y, "(Bs)": B @ s, "(By)": B @ y}
    for (left, u), (right, v) in product(vectors.items(), repeat=2):
        clause = f"it is off by a multiple of {left}{right}ᵀ"
        terms.append(make_spurious_term("other_outer_product", clause, np.outer(u, v)))
    case = Case("on an ordinary step, so in the formula itself", B, s, y)
    yield Probe("formula", case, terms, {"2": 2.0})


def make_bfgs_probes(rng: Generator) -> Iterator[Probe]:
    B, (s, y) = draws.sample_spd_matrix(rng, 6), sample_curvature_pair(rng, 6)
    bs_term = NamedTerm("bs_term", "the term in Bs", -np.outer(B @ s, B @ s) / (s @ B @ s))
    return make_update_probes(
        B, s, y, bs_term, NamedTerm("y_term", "the term in y", np.outer(y, y) / (y @ s))
    )


def make_sr1_probes(rng: Generator) -> Iterator[Probe]:
    B, (s, v) = draws.sample_spd_matrix(rng, 6), sample_curvature_pair(rng, 6)
    return make_update_probes(
        B, s, B @ s + v, NamedTerm("v_term", "the term in v", np.outer(v, v) / (v @ s))
    )


def make_lbfgs_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that enable the scaling, the second loop and the first loop in turn.

    If g is orthogonal to s, α is 0. If g is also orthogonal to y, β is 0 too.
    """

    def sample_padded_pair() -> tuple[Vector, Vector]:
        s, y = sample_curvature_pair(rng, 4)
        return np.pad(s, (0, 4)), np.pad(y, (0, 4))

    older_pair, (s, y) = sample_padded_pair(), sample_padded_pair()
    orthogonal_to_pairs = np.pad(draws.sample_vector(rng, 4), (4, 0))
    g = draws.sample_vector(rng, 8)
    orthogonal_to_s = orthogonal_to_pairs + np.array([s[1], -s[0], 0, 0, 0, 0, 0, 0])
    for name, title, gradient, pairs in (
        (
            "scaling",
            "when each α and β is 0, so in the scaling or the sign",
            orthogonal_to_pairs,
            [(s, y)],
        ),
        (
            "scaling_pair",
            "with two pairs, when only the scaling acts",
            orthogonal_to_pairs,
            [older_pair, (s, y)],
        ),
        (
            "second_loop_part",
            "with one pair and α = 0, so in the second loop",
            orthogonal_to_s,
            [(s, y)],
        ),
        ("alpha", "once α is not 0, so in how α is found or used", g, [(s, y)]),
        ("several_pairs", "with two pairs, though one is right", g, [older_pair, (s, y)]),
    ):
        yield Probe(name, Case(title, gradient, pairs))


def make_lbfgs_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which d is proportional to `scale`."""
    g, s, y = rng.integers(1, 4, (3, 24 * scale)).astype(float)
    return Case("", g, [(s, y), (y, s)])


INNER_PRODUCT_HINT = (
    "Part of your update adds one number to every entry. What shape is u @ u.T for a vector?"
)
ELEMENTWISE_HINT = "Part of your update has equal rows. What shape is u * u, and what do you need?"
SWAPPED_PAIR_HINT = "Your new B takes y to s. Which way round is the secant equation?"
SKIP_THRESHOLD_HINT = (
    "Your test for skipping is not the one stated. What is the denominator compared with?"
)
ABSOLUTE_THRESHOLDS = ("1e-8", "0", "1e-12")

BFGS_FORMULA = "B - np.outer(Bs, Bs) / (s @ Bs) + np.outer(y, y) / (y @ s)"
BFGS_THRESHOLD = "1e-8 * np.linalg.norm(y) * np.linalg.norm(s)"

bfgs = Exercise("bfgs_update", make_bfgs_cases, 10, "BFGS", ladder=make_bfgs_probes)
bfgs.mistake(
    "inner_product",
    INNER_PRODUCT_HINT,
    {"np.outer(Bs, Bs)": "Bs @ Bs", "np.outer(y, y)": "y @ y"},
    {"np.outer(Bs, Bs)": "Bs @ Bs"},
    {"np.outer(y, y)": "y @ y"},
    section="Pitfalls",
)
bfgs.mistake(
    "elementwise",
    ELEMENTWISE_HINT,
    {"np.outer(Bs, Bs)": "Bs * Bs", "np.outer(y, y)": "y * y"},
    {"np.outer(Bs, Bs)": "Bs * Bs"},
    {"np.outer(y, y)": "y * y"},
)
bfgs.mistake(
    "elementwise_matrices",
    "You multiply by B entry by entry. Which operator gives the matrix product?",
    {"np.outer(Bs, Bs)": "B * np.outer(s, s) * B"},
)
bfgs.mistake("exchanged", SWAPPED_PAIR_HINT, {"Bs = B @ s": "s, y = y, s\nBs = B @ s"})
PRODUCT_FORM = (
    "(V := np.eye(len(s)) - np.outer({0}, {1}) / (y @ s)) @ B @ V.T + np.outer({0}, {0}) / (y @ s)"
)
bfgs.mistake(
    "dfp",
    "This is DFP, a sound update but another one. Which term does BFGS take away from B?",
    {BFGS_FORMULA: PRODUCT_FORM.format("y", "s")},
    credit=Credit.NONE,
)
bfgs.mistake(
    "inverse_update",
    "This is BFGS for the inverse of the Hessian. What does B stand for here?",
    {BFGS_FORMULA: PRODUCT_FORM.format("s", "y")},
    credit=Credit.NONE,
)
bfgs.mistake(
    "signs",
    "Multiply your new B by s. Which terms should cancel, and do they?",
    {"B - np.outer": "B + np.outer"},
    {"+ np.outer(y": "- np.outer(y"},
    {"B - np.outer": "B + np.outer", "+ np.outer(y": "- np.outer(y"},
)
bfgs.mistake(
    "denominators",
    "Multiply your new B by s. Does each fraction reduce to a single vector?",
    {"/ (s @ Bs)": "/ (y @ s)"},
    {"/ (s @ Bs)": "/ (s @ s)"},
    {"/ (y @ s)": "/ (y @ y)"},
)
bfgs.mistake(
    "no_curvature_test",
    "You update when you should not. What becomes of B when y·s is negative, or 0?",
    {f"y @ s <= {BFGS_THRESHOLD}": "False"},
    {"y @ s <=": "abs(y @ s) <="},
    credit=Credit.SAFEGUARD,
)
bfgs.mistake(
    "skip_threshold",
    SKIP_THRESHOLD_HINT,
    *({BFGS_THRESHOLD: threshold} for threshold in ABSOLUTE_THRESHOLDS),
    credit=Credit.SAFEGUARD,
)
bfgs.variant(
    "own_copy",
    {
        "Bs = B @ s": "B = B.copy()\nBs = B @ s",
        "return B -": "B[:] = B -",
        "# END": "return B\n# END",
    },
)

SR1_THRESHOLD = "1e-8 * np.linalg.norm(v) * np.linalg.norm(s)"

sr1 = Exercise("sr1_update", make_sr1_cases, 10, "SR1", ladder=make_sr1_probes)
sr1.mistake(
    "minus_sign",
    "Multiply your new B by s. Has the error y − Bs gone, or doubled?",
    {"B + np.outer": "B - np.outer"},
    section="Pitfalls",
)
sr1.mistake("inner_product", INNER_PRODUCT_HINT, {"np.outer(v, v)": "v @ v"}, section="Pitfalls")
sr1.mistake("elementwise", ELEMENTWISE_HINT, {"np.outer(v, v)": "v * v"})
sr1.mistake("exchanged", SWAPPED_PAIR_HINT, {"v = y - B @ s": "s, y = y, s\nv = y - B @ s"})
sr1.mistake(
    "denominator",
    "Multiply your new B by s. Does the fraction reduce to exactly v?",
    *(
        {"/ (v @ s)": f"/ {denominator}"}
        for denominator in ("(v @ y)", "(y @ s)", "(v @ v)", "abs(v @ s)")
    ),
)
sr1.mistake(
    "no_skip_rule",
    "You never skip. How large is the update when v is nearly orthogonal to s?",
    {f"abs(v @ s) <= {SR1_THRESHOLD}": "False"},
    credit=Credit.SAFEGUARD,
)
sr1.mistake(
    "no_absolute_value",
    "You skip some updates that are safe. Does SR1 mind the sign of its denominator?",
    {"abs(v @ s)": "v @ s"},
    credit=Credit.SAFEGUARD,
)
sr1.mistake(
    "skip_threshold",
    SKIP_THRESHOLD_HINT,
    *({SR1_THRESHOLD: threshold} for threshold in ABSOLUTE_THRESHOLDS),
    credit=Credit.SAFEGUARD,
)
sr1.variant("broadcast", {"np.outer(v, v) / (v @ s)": "v[:, None] / (y @ s - s @ B @ s) * v"})

FIRST_LOOP, SECOND_LOOP = "in reversed(pairs):", "in pairs:"
INITIAL_SCALING = "(s @ y) / (y @ y) * q"

lbfgs = Exercise("lbfgs_direction", make_lbfgs_cases, 10, "L-BFGS", ladder=make_lbfgs_probes)
lbfgs.cost(
    "d_by_d_matrix",
    "The two loops should need only vectors. What does a multiple of I do to q?",
    "d",
    make_lbfgs_cost_case,
)
lbfgs.mistake(
    "loop_order",
    "The order of the pairs matters. Which pair does each loop meet first?",
    {SECOND_LOOP: "in pairs[::-1]:", FIRST_LOOP: "in pairs:"},
    {SECOND_LOOP: "in pairs[::-1]:", "alphas.pop()": "alphas.pop(0)"},
    {FIRST_LOOP: "in pairs:", "alphas.pop()": "alphas.pop(0)"},
    {FIRST_LOOP: "in pairs:"},
    {SECOND_LOOP: "in pairs[::-1]:"},
)
lbfgs.mistake(
    "coefficients_mispaired",
    "In the second loop, does each pair meet the α that it gave in the first?",
    {"alphas.pop()": "alphas.pop(0)"},
    {"alphas.pop()": "alpha"},
)
lbfgs.mistake(
    "no_scaling",
    "Between the loops you start from the identity. What does the newest pair say about scale?",
    {INITIAL_SCALING: "q"},
)
lbfgs.mistake(
    "scaling_inverted",
    "Check your scaling between the loops. If f curves more, should the step be longer or shorter?",
    {INITIAL_SCALING: "(y @ y) / (s @ y) * q"},
    {INITIAL_SCALING: "(s @ y) / (s @ s) * q"},
)
lbfgs.mistake(
    "scaling_oldest",
    "Your scaling is out of date. Which pair knows most about the curvature here?",
    {"pairs[-1]": "pairs[0]"},
)
lbfgs.mistake(
    "loops_never_run",
    "Your direction is always along −g. Does either loop run even once?",
    {FIRST_LOOP: "in []:", SECOND_LOOP: "in []:"},
    {FIRST_LOOP: "in []:", SECOND_LOOP: "in []:", INITIAL_SCALING: "q"},
    credit=Credit.NONE,
)
lbfgs.mistake(
    "climbs",
    "With pairs, your direction points uphill. What does the recursion itself give?",
    {"return -q": "return q"},
    {"return -q": "return q if pairs else -q"},
)
lbfgs.mistake(
    "second_loop",
    "The second loop should undo and correct the first. Check its sign, and which vector is where.",
    {"q + (alphas": "q - (alphas"},
    {"- beta) * s": "+ beta) * s"},
    {"- beta) * s": "- beta) * y"},
    {"(y @ q)": "(s @ q)"},
)
lbfgs.variant("in_place", {"q, alphas = g,": "q, alphas = g.copy(),", "q = q - ": "q -= "})
