"""The Euclidean projection onto the weighted simplex {x ≥ 0, w·x = 1}."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, Probe, draws
from labsolvers import Vector


def sample_point_and_weights(
    rng: Generator, tau: float, positive_count: int, zero_count: int
) -> tuple[Vector, Vector]:
    """Return `(v, w)` whose projection has a threshold near `tau`.

    The projection has `positive_count` positive entries and `zero_count` zeros, and neither v nor w
    alone determines which.
    """
    w = np.concatenate(
        [rng.permutation(np.linspace(0.5, 2.5, k)) for k in (positive_count, zero_count)]
    )
    w = (w * rng.uniform(0.9, 1.1, len(w))).round(2)
    x = rng.uniform(0.5, 1, positive_count)
    v = tau * w + np.concatenate(
        [x / (w[:positive_count] @ x), -rng.uniform(0.03, 0.4, zero_count)]
    )
    order = rng.permutation(len(w))
    return v[order].round(3), w[order]


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield random points with thresholds of either sign, then constructed edge cases."""
    for title, low, high, positive_count, zero_count in (
        ("a point over budget", 0.5, 0.9, 4, 5),
        ("a point under budget", -0.04, -0.02, 3, 4),
        ("negative entries", -1.5, -1.0, 5, 6),
        ("no entry ends at 0", 0.2, 0.4, 5, 0),
        ("all but one entry end at 0", 1.0, 2.0, 1, 5),
    ):
        tau = draws.sample_uniform(rng, low, high)
        yield Case(title, *sample_point_and_weights(rng, tau, positive_count, zero_count))
    for title, v, w in (
        ("equal ratios of v to w", [1.0, 2.0, 0.5, 0.1, 0.2], [1.0, 2.0, 0.5, 1.0, 2.0]),
        ("a point that is in the set already", [0.25, 0.0, 1.0], [2.0, 3.0, 0.5]),
        ("a single entry", [-3.0], [4.0]),
        ("a point far from the set", [2000.1, -500.0, 4000.3], [1.0, 1.0, 2.0]),
        ("very small weights", [0.3, -0.2, 0.1], [0.002, 0.001, 0.004]),
    ):
        yield Case(title, np.array(v), np.array(w), constructed=True)


def make_probes(rng: Generator) -> Iterator[Probe]:
    """Yield probes that introduce weights, sorting, zeros and a negative threshold in turn."""
    for name, title, v, w in (
        ("threshold", "with weights of 1 and no entry at 0, so in τ", [0.9, 0.5], [1, 1]),
        ("weights", "once the weights are not 1, though no entry ends at 0", [0.9, 0.7], [2, 1]),
        ("positions", "once the entries do not come largest first", [0.5, 0.9], [1, 1]),
        ("zero_entry", "once an entry ends at 0", [0.9, 0.5, 0.1], [1, 1, 1]),
        ("entry_order", "when a larger entry of v ends at 0", [0.9, 0.6, 0.5], [1, 4, 1]),
        ("negative_threshold", "when τ is negative", [0.2, -0.1, -0.9], [1, 1, 1]),
    ):
        yield Probe(name, Case(title, np.array(v), np.array(w, dtype=float)))


def make_cost_case(rng: Generator, scale: int) -> Case:
    """Return a cost case in which d is proportional to `scale`.

    Half of the entries stay positive, so that a scan from either end takes O(d) steps.
    """
    d = 48 * scale
    return Case("", rng.permutation(np.resize([3.0, -3.0], d)), rng.choice([1.0, 1.25], d))


SORT_ORDER = "np.argsort(-v / w)"
SQUARED_WEIGHT_SUMS = "np.cumsum(w[order] ** 2)"
PROJECTION = "np.maximum(v - tau * w, 0)"
MAX_THRESHOLD = "guesses.max()"
LAST_ACTIVE_THRESHOLD = "guesses[np.flatnonzero(v[order] > guesses * w[order])[-1]]"

project_budget = Exercise("project_budget", make_cases, 16, "Projections", ladder=make_probes)
project_budget.cost(
    "sums_afresh",
    "It should cost O(d log d). How do the sums for one guess differ from those for the last?",
    "d",
    make_cost_case,
)
project_budget.mistake(
    "wrong_order",
    "You rank the entries by the wrong thing. At what τ does entry j reach 0?",
    *(
        {SORT_ORDER: f"np.argsort({key})", MAX_THRESHOLD: threshold}
        for key in ("-v", "-v * w")
        for threshold in (MAX_THRESHOLD, LAST_ACTIVE_THRESHOLD)
    ),
)
project_budget.mistake(
    "threshold_denominator",
    "Your result does not spend the budget. If τ falls by 1, how much more does entry j spend?",
    {SQUARED_WEIGHT_SUMS: "np.cumsum(w[order])"},
    {SQUARED_WEIGHT_SUMS: "np.arange(1, len(v) + 1)"},
    {SQUARED_WEIGHT_SUMS: "np.cumsum(w[order]) ** 2"},
    {SQUARED_WEIGHT_SUMS: "np.cumsum(w[order])", MAX_THRESHOLD: LAST_ACTIVE_THRESHOLD},
)
project_budget.mistake(
    "unweighted_sum",
    "Your τ comes from a plain sum of entries of v. What does the constraint add up?",
    {"w[order] * v[order]": "v[order]"},
)
project_budget.mistake(
    "weights_unsorted",
    "After the sort, does each entry of v still stand beside its own weight?",
    {"w[order] * v[order]": "w * v[order]", SQUARED_WEIGHT_SUMS: "np.cumsum(w**2)"},
    {SQUARED_WEIGHT_SUMS: "np.cumsum(w**2)"},
)
project_budget.mistake(
    "no_budget",
    "Work out w·x for your result. Where does the 1 of the constraint enter your τ?",
    {"(spent - 1)": "spent"},
    {"(spent - 1)": "(spent + 1)"},
    credit=Credit.NONE,  # both edits return 0, as a blank answer could
)
project_budget.mistake(
    "equal_shift",
    "You take the same amount from every entry. Which way is at right angles to w·x = 1?",
    {"v - tau * w": "v - tau"},
)
project_budget.mistake(
    "not_clipped",
    "Your result has negative entries. What becomes of those that τ takes below 0?",
    {PROJECTION: "v - tau * w"},
)
project_budget.mistake(
    "left_sorted",
    "Your entries have the right values in the wrong places. In what order did they come?",
    {PROJECTION: f"{PROJECTION}[order]"},
)
project_budget.mistake(
    "threshold_not_negative",
    "Your τ is never negative. May a point of this set leave some of the budget unspent?",
    {MAX_THRESHOLD: f"max({MAX_THRESHOLD}, 0)"},
)
project_budget.mistake(
    "every_entry_counts",
    "Your τ counts every entry, even those that end at 0. Which should count? If you sort, which "
    "come first?",
    {MAX_THRESHOLD: "guesses[-1]"},
    {SORT_ORDER: "np.argsort(v / w)", MAX_THRESHOLD: LAST_ACTIVE_THRESHOLD},
    credit=Credit.NONE,
)
project_budget.mistake(
    "rescales",
    "You reach the set by dividing by what is spent. Is that point the nearest one?",
    {f"return {PROJECTION}": "x = np.maximum(v - guesses[-1] * w, 0)\nreturn x / (w @ x)"},
    {f"return {PROJECTION}": "x = np.maximum(v, 0)\nreturn x / (w @ x)"},
    section="Pitfalls",
    credit=Credit.NONE,
)
project_budget.mistake(
    "stretched_simplex",
    "You project the products wⱼvⱼ on the simplex. Does stretching the axes keep distances?",
    {f"order = {SORT_ORDER}": "v, scale, w = v * w, w, np.ones(len(w))\norder = np.argsort(-v)"}
    | {PROJECTION: f"{PROJECTION} / scale"},
    credit=Credit.NONE,
)
project_budget.variant("last_to_stay", {MAX_THRESHOLD: LAST_ACTIVE_THRESHOLD})
project_budget.variant("reversed_sort", {SORT_ORDER: "np.argsort(v / w)[::-1]"})
