"""Group soft-thresholding, the proximal operator of the group Lasso."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from autograder.exercises import Case, Credit, Exercise, draws


def make_group_case(
    rng: Generator, title: str, sizes: list[int], relative_norms: list[float]
) -> Case:
    """Return a case with non-contiguous groups of `sizes`, and norms of `relative_norms` × τ."""
    tau = draws.sample_uniform(rng, 2.2, 2.8)
    groups = np.split(rng.permutation(sum(sizes)), np.cumsum(sizes)[:-1])
    v = draws.sample_vector(rng, sum(sizes))
    for group, relative_norm in zip(groups, relative_norms, strict=True):
        v[group] *= relative_norm * tau / np.linalg.norm(v[group])
    return Case(title, v.round(2), groups, tau, constructed=0 in relative_norms)


def make_cases(rng: Generator) -> Iterator[Case]:
    """Yield cases with group norms above τ, below τ and equal to 0."""
    yield make_group_case(rng, "one group", [3], [2.6])
    yield make_group_case(
        rng, "long and short groups", [2, 4, 3, 5, 2], [3.4, 0.93, 1.07, 1.8, 0.3]
    )
    yield make_group_case(rng, "groups of one entry", [1] * 6, [0.5, 2.3, 1.4, 0.8, 3.1, 1.7])
    yield make_group_case(rng, "a group that is all 0", [2, 3, 2], [2.4, 0, 1.5])


GROUP_NORM, SHRUNK_GROUP = "np.linalg.norm(v[group])", "(1 - tau / norm) * v[group]"

group_threshold = Exercise("group_threshold", make_cases, 15, "The prox")
group_threshold.mistake(
    "entry_by_entry",
    "You threshold each entry alone, which is the Lasso's prox. What do a group's entries share?",
    {SHRUNK_GROUP: "np.sign(v[group]) * np.maximum(abs(v[group]) - tau, 0)"},
    credit=Credit.NONE,
)
group_threshold.mistake(
    "no_clamp",
    "A short group comes out pointing the other way. Where should it stop?",
    {"norm > tau": "norm > 0"},
)
group_threshold.mistake(
    "clamps_entries",
    "No entry of your result is negative. Is it an entry that cannot be, or a length?",
    {"return z": "return np.maximum(z, 0)"},
    {"norm > tau": "norm > 0", "return z": "return np.maximum(z, 0)"},
)
group_threshold.mistake(
    "keeps_short_groups",
    "A short group comes out as it went in. What does the penalty do to it?",
    {"np.zeros(len(v))": "v.copy()"},
)
group_threshold.mistake(
    "hard_threshold",
    "A long group comes out as it went in. Does the penalty stop pulling on it?",
    {SHRUNK_GROUP: "v[group]"},
    credit=Credit.NONE,
)
group_threshold.mistake(
    "squared_norm",
    "You measure a group by its sum of squares. Is that its length?",
    {GROUP_NORM: "v[group] @ v[group]"},
    {"tau / norm": "tau / norm**2"},
)
group_threshold.mistake(
    "other_norm",
    "Groups of one entry are right, and larger ones are not. Which norm is in the penalty?",
    {GROUP_NORM: "abs(v[group]).sum()"},
    {GROUP_NORM: "abs(v[group]).max()"},
)
group_threshold.mistake(
    "whole_norm",
    "All your groups shrink by one factor. Whose length should decide it?",
    {GROUP_NORM: "np.linalg.norm(v)"},
)
group_threshold.mistake(
    "size_weights",
    "Your threshold grows with the size of the group, as in some books. Does the statement's?",
    {GROUP_NORM: f"{GROUP_NORM} / np.sqrt(len(group))"},
    {GROUP_NORM: f"{GROUP_NORM} / len(group)"},
)
group_threshold.mistake(
    "not_normalised",
    "Your groups point the right way. How long is each, and how long should it be?",
    {"(1 - tau / norm)": "(norm - tau)"},
    {SHRUNK_GROUP: "(1 - tau / norm) * v[group] / norm"},
)
group_threshold.mistake(
    "threshold_factor",
    "Your threshold is out by a factor of 2. What becomes of the ½ when you differentiate?",
    {GROUP_NORM: f"2 * {GROUP_NORM}"},
    {GROUP_NORM: f"{GROUP_NORM} / 2"},
)
group_threshold.mistake(
    "removed_part",
    "You return the part of v that the prox takes away. What is left?",
    {"return z": "return v - z"},
)
group_threshold.mistake(
    "groups_in_a_row",
    "Your result lists the groups one after another. Where in v did each entry come from?",
    {"return z": "return z[np.concatenate(groups)]"},
)
group_threshold.variant("no_branch", {"norm > tau": "True", "tau / norm": "tau / max(norm, tau)"})
group_threshold.variant("small_epsilon", {"(1 - tau / norm)": "(norm - tau) / (norm + 1e-8)"})
