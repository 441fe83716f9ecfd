# %% [markdown]
# # Lab 6: Constraints and duality
#
# Shares cannot be negative, and budgets cannot be overspent. In this lab you write three ways to
# stay inside a set. Then you put prices on constraints, which gives you a proof of how far a point is
# from optimal, and a method with no step to tune.
#
# It goes with chapters 16 and 17 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# Item $j$ has a price $w_j > 0$. We buy an amount $x_j \ge 0$ of it, and spend a budget of exactly 1.
# With two items, the possible purchases form a segment. A gradient step has left us at a point $v$
# outside it. Here are two ways back: scale $v$ down until we can afford it, or try a thousand points
# of the segment and take the nearest.

# %%
prices = np.array([1.0, 2.0])
segment = np.linspace([1, 0], [0, 0.5], 1001)
_, axes = plt.subplots(1, 2, figsize=(9.8, 3.6), sharey=True)
for ax, v in zip(axes, np.array([[0.7, 0.6], [1.3, 0.4]]), strict=True):
    nearest = segment[np.linalg.norm(segment - v, axis=1).argmin()]
    ax.plot(*segment.T, "k", linewidth=2.5, label="x ≥ 0 and w·x = 1")
    for label, x, style in [("scaled", v / (prices @ v), "C1s--"), ("nearest", nearest, "C0o-")]:
        label += f", {np.linalg.norm(x - v):.2f} away"
        ax.plot(*np.transpose([v, x]), style, markevery=[1], label=label)
    ax.plot(*v, "k.")
    ax.annotate("$v$", v, xytext=(5, 3), textcoords="offset points")
    ax.set(xlabel="$x_0$", xlim=(-0.05, 1.45), ylim=(-0.05, 0.95), aspect="equal")
    ax.legend(loc="upper left")
axes[0].set_ylabel("$x_1$")
plt.show()

# %% [markdown]
# The two differ. The way to the nearest point, the *projection*, runs against $w$, so it cuts the
# dear item most. If an amount reaches 0 on the way, it stays there. Scaling never drops an item.
#
# ## Exercise 1: `project_budget` (4 points)
#
# Return the point nearest to $v$, in the Euclidean norm, among those with $x \ge 0$ and
# $w \cdot x = 1$. Both arguments are arrays of length $d \ge 1$. The weights are positive, and $v$ is
# any vector. As the picture suggests, the answer has the form
#
# $$x_j = \max(v_j - \tau w_j,\, 0),$$
#
# for the one number $\tau$, of either sign, that makes $w \cdot x = 1$. Your task is to find it.
# Chapter 16 does so for the simplex, where every $w_j$ is 1. Adapt its argument on paper first:
#
# 1. As $\tau$ falls, in what order do the entries turn positive?
# 2. If you knew that just the first $m$ of them were positive, what would $\tau$ be?
# 3. Which $m$ is the right one?
#
# The cost should be $O(d \log d)$, and the result right to at least nine digits. `np.argsort` and
# `np.cumsum` will help. To try by hand: $v = (0.9, 0.6, 0.5)$ and $w = (1, 4, 1)$ give
# $x = (0.7, 0, 0.3)$.

# %% answer="project_budget" points=4

# %% [markdown]
# ### Experiment: what is worth buying
#
# We fit least squares with twelve coefficients, which must be bought from the budget. Each gradient
# step is followed by your projection. The left panel shows where the money goes. The right one shows
# each item's *return* at the solution, $-\partial_j f / w_j$: the rate at which $f$ would fall, for
# each unit of extra money spent on that item.

# %%
if ready("project_budget"):
    rng = np.random.default_rng(3)
    A = rng.normal(size=(100, 12))
    fit = LeastSquares(A, A @ rng.uniform(0.2, 1.2, 12))
    prices = np.linspace(0.3, 1.4, 12)

    x = np.zeros(12)
    for _ in range(500):
        x = np.array(project_budget(x - fit.grad(x) / fit.L, prices))
    returns, bought = -fit.grad(x) / prices, x > 1e-7
    print(f"With a budget of 1, the least loss is {fit.loss(x):.4f}.")

    _, (left, right) = plt.subplots(1, 2, figsize=(9.8, 3.4))
    left.bar(range(12), prices * x)
    left.set(ylabel="money spent, $w_j x_j$")
    for label, items, color in [("bought", bought, "C0"), ("not bought", ~bought, "C1")]:
        bars = right.bar(np.flatnonzero(items), returns[items], color=color, label=label)
        right.bar_label(bars, fmt="%.2f", fontsize=8)
    right.set(ylabel=r"return, $-\partial_j f\, /\, w_j$", ylim=(0, 1.3 * returns.max()))
    right.legend(loc="upper right", ncols=2)
    for ax in left, right:
        ax.set(xlabel="item $j$, cheapest first", xticks=range(12))
        ax.grid(False, axis="x")
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# Describe the pattern in the returns, and explain why a minimiser must show it. Then use your plot to
# predict the least loss with a budget of 1.05, with no new run. Will the truth be a little above your
# prediction, or a little below?

# %% [markdown] question="returns" points=2
# **Model answer.** All the items that are bought have the same return, 0.88, and no other item has
# a higher one. Otherwise we could move a little money from a bought item to one with a higher return,
# stay feasible, and lower $f$. These are the KKT conditions, and the common return is the multiplier
# of the budget. An extra 0.05 should therefore lower the loss by about $0.05 \times 0.88$, from
# 1.587 to 1.543. The truth is a little above that: $f$ is convex, so the common return falls as we
# buy more.
#
# **Marking guide.**
#
# - 1 point: You see that bought items share one return, which no other item exceeds, and say why.
#   Accept the KKT conditions, or an argument about moving money between items.
# - ½ point: You predict the new loss from the common return. Accept about 1.54, or the same
#   reasoning on a run with other data.
# - ½ point: You say that the truth lies above, with a reason. Accept convexity, falling returns or
#   weak duality.

# %% [markdown]
# ## Problems on a set
#
# The next three exercises are given a `Composite`, which holds a smooth $f$ and a *term*: a set or a
# penalty. As before, a solver is a generator. It yields $x$ after each step, does not yield $x_0$,
# and leaves it to `run` to stop.
#
# | In code | What it is |
# |---|---|
# | `problem.smooth.grad(x)` | $\nabla f(x)$ |
# | `problem.term.linear_minimiser(g)` | a point $s$ of the set at which $g \cdot s$ is least |
# | `problem.loss(x)` | $f(x)$ plus the term, which for a set is 0 inside and $\infty$ outside |
#
# ## Exercise 2: `frank_wolfe` (2 points)
#
# Frank–Wolfe needs no projection. For $k = 0, 1, 2, \dots$, let $s$ be the point of the set that
# minimises $\nabla f(x) \cdot s$, and move part of the way there:
#
# $$x \leftarrow x + \frac{2}{k + 2}\,(s - x).$$
#
# Your solver must work on any set that has a `linear_minimiser`.

# %% answer="frank_wolfe" points=2

# %% [markdown]
# ## Exercise 3: `mirror_descent` (3 points)
#
# Here the set is the simplex: $x \ge 0$ and $\sum_j x_j = 1$. The entries of $x_0$ are positive. With
# $\eta$ = `step` and $g = \nabla f(x)$, each step is
#
# $$x_j \leftarrow \frac{x_j\, e^{-\eta g_j}}{\sum_l x_l\, e^{-\eta g_l}}.$$
#
# This must also work when the $\eta g_j$ run into the thousands, of either sign, and lie thousands
# apart. In floating point $e^{710}$ is infinite and $e^{-746}$ is 0, so the formula as it stands
# would give $\infty/\infty$ or $0/0$. What can you do to all the exponents at once that leaves the
# result as it is? The stub starts `logs` at $\log x_0$, in case you want to keep the logarithms up to
# date and get $x$ from them. You may also work on $x$ alone.

# %% answer="mirror_descent" points=3

# %% [markdown]
# ### Experiment: a noisy gradient
#
# We look for the best blend of ten columns. Each method runs twice: with the exact gradient, and with
# fresh noise of mean 0 added to every entry, as a mini-batch would add it. Mirror descent's step is 0.02.
# The last panel shows where the noisy runs end.

# %%
from itertools import islice
from types import SimpleNamespace

from labsolvers import Composite, Simplex

if solvers := finished("frank_wolfe", "mirror_descent"):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(200, 10))
    fit = LeastSquares(A, A @ np.array([0.6, 0.4, 0.3, 0, 0, 0, 0, 0, 0, 0]))
    best = Composite(fit, Simplex()).optimum

    def iterates(name, noise):
        def grad(x):
            return fit.grad(x) + noise * rng.normal(size=10)

        smooth = SimpleNamespace(grad=grad, loss=fit.loss, n=fit.n, d=fit.d, L=fit.L)
        smooth.loss_and_grad = lambda x: (fit.loss(x), grad(x))
        settings = [0.02] if name == "mirror_descent" else []
        solver = solvers[name](Composite(smooth, Simplex()), np.full(10, 0.1), *settings)
        return [np.array(x) for x in islice(solver, 10_000)]

    _, (exact, noisy, ends) = plt.subplots(1, 3, figsize=(11, 3.5))
    noisy.sharey(exact)
    ends.bar(np.arange(10) - 0.27, best.x, 0.27, color="0.3", label="minimiser")
    for place, name in enumerate(solvers):
        style = {"color": plots.color(name), "label": name}
        for ax, noise in (exact, 0.0), (noisy, 0.3):
            path = iterates(name, noise)
            steps = np.unique(np.geomspace(1, len(path), 300).astype(int))
            errors = [max(fit.loss(path[k - 1]) - best.loss, 1e-16) for k in steps]
            ax.loglog(steps, errors, **style)
        ends.bar(np.arange(10) + 0.27 * place, path[-1], 0.27, **style)
    exact.set(title="exact gradient", xlabel="steps", ylabel="$f(x) - f^*$", ylim=(1e-7, 2))
    noisy.set(title="noisy gradient", xlabel="steps")
    ends.set(title="the end of the noisy runs", xlabel="column", ylabel="share", xticks=range(10))
    exact.legend(loc="lower left")
    ends.legend()
    plt.show()

# %% [markdown]
# ### Question 2 (2 points)
#
# Frank–Wolfe's steps shrink to 0, and the noise has mean 0. Yet its noisy run settles at a wrong
# point, while mirror descent gets much closer with a constant step. Why? Think about what each method
# adds up over its steps. Suggest a change to Frank–Wolfe that would mend it.

# %% [markdown] question="noisy_corners" points=2
# **Model answer.** Mirror descent adds up gradients, in $\log x$. That is linear, so the noise
# averages out, and a useless column's share keeps falling. Frank–Wolfe adds up corners, and the
# choice of a corner is not linear in the gradient: the mean of the noisy corners is not the corner of
# the mean gradient. Each useless column wins a steady fraction of the steps by luck, and keeps that
# share. Shorter steps remove the variance, but not this bias. To mend it, reduce the noise *before*
# choosing the corner, with a running mean of the gradients or with batches that grow.
#
# **Marking guide.**
#
# - 1 point: You see that the corner is a biased choice although the gradient is unbiased. Accept an
#   argument in words that wrong corners keep winning by luck, and never cancel.
# - ½ point: You see that mirror descent adds up the gradients themselves, so that their noise cancels.
# - ½ point: You reduce the noise before the corner is chosen. Accept averaged gradients, growing
#   batches or variance reduction, but not shorter steps or averaged iterates.

# %% [markdown]
# ## Exercise 4: `lasso_gap` (3 points)
#
# The plots so far used $f^*$, which in real work nobody knows. Duality gives a lower bound on it. For
# the Lasso, $A$ has $n$ rows and the columns $c_j$, and $w > 0$ is now a single number, the weight of
# the penalty. The primal and dual objectives are
#
# $$F(x) = \frac{\|b - Ax\|^2}{2n} + w \|x\|_1, \qquad
# D(\theta) = \frac{\|b\|^2 - \|b - \theta\|^2}{2n}.$$
#
# Call $\theta$ *feasible* if $|c_j \cdot \theta| \le nw$ for every $j$. For each feasible $\theta$,
# $D(\theta) \le F^*$.
#
# Return the number $F(x) - D(\theta)$ for this $\theta$: take the residual $r = b - Ax$, and multiply
# it by the largest factor in $(0, 1]$ that makes it feasible. The residual may be 0.

# %% answer="lasso_gap" points=3

# %% [markdown]
# ### Experiment: when to stop
#
# Your gap can judge a point from any solver. Here it follows scikit-learn's, a sweep of the
# coordinates at a time, on an easy problem and a hard one. We want $F(x) - F^* \le 10^{-4}$. One rule
# stops when a sweep gains less than that. The other stops when your gap is less than that.

# %%
import warnings

from sklearn.linear_model import Lasso

from labsolvers import L1, Composite

if ready("lasso_gap"):
    _, axes = plt.subplots(1, 2, figsize=(9.8, 3.6), sharey=True)
    for ax, corr, sweeps in zip(axes, (0.5, 0.99), (20, 600), strict=True):
        A, b = datasets.lab_data("least_squares", 200, 30, corr)
        lasso = Composite(LeastSquares(A, b), L1(0.005))
        peer = Lasso(0.005, fit_intercept=False, max_iter=1, tol=0, warm_start=True)
        with warnings.catch_warnings(action="ignore"):  # that one sweep does not converge
            path = [np.zeros(30)] + [peer.fit(A, b).coef_.copy() for _ in range(sweeps)]
        errors = np.array([lasso.loss(x) for x in path]) - lasso.optimum.loss
        rules = {
            "gain of the last sweep": -np.diff(errors),
            "duality gap": np.array([lasso_gap(lasso, x) for x in path[1:]]),
        }
        counts = np.arange(1, sweeps + 1)
        ax.semilogy(counts, errors[1:], "k", label="true error, $F(x) - F^*$")
        for (rule, values), style in zip(rules.items(), ("C1--", "C0-."), strict=True):
            ax.semilogy(counts, values, style, label=rule)
            for stop in counts[values < 1e-4][:1]:
                ax.plot(stop, errors[stop], style[:2] + "o")
                print(f"Correlation {corr}: the {rule} stops at sweep {stop},", end=" ")
                print(f"with an error of {errors[stop]:.0e}.")
        ax.axhline(1e-4, color="0.4", linewidth=0.8)
        ax.set(title=f"correlation {corr}", xlabel="sweeps", ylim=(1e-11, 3))
        ax.locator_params(axis="x", integer=True)
    axes[1].legend(loc="upper right")
    plt.show()

# %% [markdown]
# The dots mark the true error where each rule stops. On the hard problem, slow progress looks like
# arrival, and the first rule stops too soon. The gap may be late, but it is never wrong.
#
# ## Exercise 5: `dual_coordinate_ascent` (3 points)
#
# The support vector machine has rows $a_i$, labels $b_i = \pm 1$ and $\lambda > 0$. It minimises
#
# $$F(x) = \frac1n \sum_{i=0}^{n-1} \max(m_i, 0) + \frac\lambda2 \|x\|^2, \qquad
# m_i = 1 - b_i\, a_i \cdot x.$$
#
# Its dual gives each sample a price $\alpha_i \in [0, 1]$, and maximises
#
# $$D(\alpha) = \frac1n \sum_i \alpha_i - \frac\lambda2 \|x(\alpha)\|^2, \qquad
# x(\alpha) = \frac1{\lambda n} \sum_i \alpha_i b_i a_i.$$
#
# Start from $\alpha = 0$ and $x = 0$. For each index $i$ of an epoch, in order and repeats included,
# give $\alpha_i$ the value that maximises $D$ while the other prices stay fixed:
#
# $$\alpha_i \leftarrow \alpha_i + \frac{\lambda n\, m_i}{\|a_i\|^2}, \quad
# \text{clipped to } [0, 1].$$
#
# Then bring $x$ up to date, so that it equals $x(\alpha)$ again before the next index. Work out how to
# do that in $O(d)$. A row of zeros must cause no error: its best price is 1, and it does not move
# $x$. Both $\alpha$ and $x$ last for the whole run, and $x$ is yielded after each epoch.
#
# As in lab 2, you write a numba kernel, which reads `data.A`, `data.b` and `data.lam`, and changes
# `alpha` and `x` in place. Clip a single number with `min` and `max`, since numba's `np.clip` wants
# an array. For $a_i \cdot x$, write a loop, `data.A[i] @ x` or `data_dot(data, data.A[i], x)`.

# %% answer="dual_coordinate_ascent" points=3

# %% [markdown]
# ### Experiment: a shortlist of samples
#
# We classify the 569 tumours. One run visits every sample in each epoch. The other two begin in the
# same way, and then draw up a shortlist: the samples that are near the edge of the margin at that
# moment, with $|m_i| < 0.2$. From then on they visit only those. Every epoch has 569 visits, so all
# cost the same. The right panel shows each $m_i$ at the minimiser, against its value when the
# shortlists were drawn up.

# %%
from labsolvers import Hinge

if ready("dual_coordinate_ascent"):
    machine = Hinge(*datasets.breast_cancer(), lam=0.01)
    rng, n, total = np.random.default_rng(0), machine.n, 100
    everyone = [rng.permutation(n) for _ in range(total)]

    def errors_and_shortfalls(epochs):
        path = [np.array(x) for x in dual_coordinate_ascent(machine, np.zeros(machine.d), epochs)]
        errors = np.array([machine.loss(x) for x in path]) - machine.optimum.loss
        return np.maximum(errors, 1e-14), 1 - machine.b * (path @ machine.A.T)

    _, (left, right) = plt.subplots(1, 2, figsize=(9.8, 3.8))
    errors, shortfalls = errors_and_shortfalls(everyone)
    final = 1 - machine.b * (machine.A @ machine.optimum.x)
    left.semilogy(range(1, total + 1), errors, "k", label="every sample", zorder=3)
    for start, color, marker in (3, "C1", "x"), (30, "C0", "."):
        shortlist = np.flatnonzero(np.abs(shortfalls[start - 1]) < 0.2)
        rest = [np.resize(rng.permutation(shortlist), n) for _ in range(total - start)]
        errors, _ = errors_and_shortfalls(everyone[:start] + rest)
        label = f"{len(shortlist)} chosen after epoch {start}"
        left.semilogy(range(1, total + 1), errors, color, label=label)
        right.plot(shortfalls[start - 1], final, color + marker, label=f"after epoch {start}")
    left.set(xlabel="epochs", ylabel="$F(x) - F^*$")
    left.legend(loc="lower left")
    right.axvspan(-0.2, 0.2, color="0.5", alpha=0.15, label="on the shortlist")
    right.set(xlabel="$m_i$ then", ylabel="$m_i$ at the minimiser", xlim=(-1, 1), ylim=(-1, 1))
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    plt.show()

# %% [markdown]
# ### Question 3 (2 points)
#
# Why does the later shortlist reach the optimum so much sooner than the run that visits every
# sample? Why does the earlier one level off? If you knew neither $F^*$ nor the minimiser, how could
# you tell which of the two had happened to you?

# %% [markdown] question="shortlist" points=2
# **Model answer.** At the optimum, a sample with $m_i < 0$ has $\alpha_i = 0$, and one with $m_i > 0$
# has $\alpha_i = 1$. By epoch 30 the samples far from the edge have reached those ends, so a visit
# to one changes nothing. The shortlist spends all its visits on the few prices that still move. After
# epoch 3, some samples off the list still have wrong prices: the right panel shows crosses that end
# at $m_i = 0$ but lie outside the band. Their prices are frozen, so the run solves another problem.
# To tell, compute the duality gap $F(x) - D(\alpha)$ over *all* the samples. It goes to 0 only if
# the list missed nothing.
#
# **Marking guide.**
#
# - 1 point: You see that most prices have settled at 0 or 1, so that visits to them are wasted.
# - ½ point: You see that the early list freezes some prices at wrong values.
# - ½ point: You give a test that needs no optimum. Accept the duality gap, the KKT conditions of all
#   the samples, or a full epoch that changes nothing.
