# %% [markdown]
# # Lab 5: Sparsity and proximal methods
#
# A penalty with a kink sets coefficients to exactly 0, and so chooses features. You derive the prox of
# a penalty that chooses whole groups, and write three methods that can use a prox. Then you find out
# which groups get chosen, and take steps ten times as long as the theory allows.
#
# It goes with chapter 15 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# We minimise $F(x) = f(x) + g(x)$, where $f$ is smooth and the *term* $g$ has kinks. The Lasso has
# least squares for $f$, and $g(x) = w\|x\|_1$. At a kink there is no gradient, so our methods use $g$
# through its *prox*: $\operatorname{prox}_{\eta g}(v)$ is the $z$ that minimises
#
# $$\tfrac12 \|z - v\|^2 + \eta\, g(z).$$
#
# The kit's term `L1(w)` knows its own. Here it is in the plane, with $\eta w = 1$. Each arrow goes from
# a point $v$ to its prox.

# %% shared=true
from labsolvers import L1, Composite


def draw_prox(prox, ax, title):
    """Arrows from points to their prox, over shades that count the zeros in it."""
    ticks = np.linspace(-3, 3, 120)
    zeros = [[np.sum(prox(np.array([p, q])) == 0) for p in ticks] for q in ticks]
    ax.contourf(ticks, ticks, zeros, [0.5, 1.5, 2.5], colors=["#dcebf5", "#9cc7e4"])
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    points = 2.7 * np.column_stack([np.cos(angles), np.sin(angles)])
    moves = np.array([prox(v) - v for v in points])
    ax.quiver(*points.T, *moves.T, angles="xy", scale_units="xy", scale=1, width=0.006)
    ax.plot(*points.T, "k.")
    ax.set(aspect="equal", xlabel="$v_0$", ylabel="$v_1$", title=title)
    ax.grid(False)


# %%
draw_prox(lambda v: L1(1.0).prox(v, 1.0), plt.gca(), "Light: one entry becomes 0. Dark: both do")
plt.show()

# %% [markdown]
# Whole regions land exactly on an axis, and that is where sparsity comes from. But each entry is kept
# or dropped alone. Often features belong together, such as the columns that encode one category, and
# we want all of them or none.
#
# ## Exercise 1: `group_threshold` (3 points)
#
# Split the coordinates into groups, and write $z_G$ for the entries of $z$ in the group $G$. The
# *group Lasso* charges for the Euclidean length of each group. For $\tau > 0$, its prox at $v$ is the
# $z$ that minimises
#
# $$\tfrac12 \|z - v\|^2 + \tau \sum_G \|z_G\|.$$
#
# Derive $z$ on paper. Each group is a problem of its own. Of all $z_G$ of one length, which is nearest
# to $v_G$? That leaves only the length to choose, and it cannot be negative.
#
# `v` has shape `(d,)`. `groups` is a list of arrays of indices, such as
# `[np.array([3, 0]), np.array([1]), np.array([2, 4])]`, and each index is in exactly one of them.
# Return $z$ as a new array of shape `(d,)`, with each entry in its own place, and leave `v` as it is.
# A group of `v` may be all 0, and must then stay 0. The check asks for eight digits, so avoid $0/0$ by a
# test, and not by adding a small number.

# %% answer="group_threshold" points=3

# %% [markdown]
# ### Experiment: test a prox yourself
#
# A prox is defined as a minimiser, so no point near it may do better. We try 10,000. Then we draw
# yours, with the two coordinates as two groups and as one.

# %%
if ready("group_threshold"):
    rng = np.random.default_rng(0)
    v, pairs = 2 * rng.normal(size=6), list(np.arange(6).reshape(3, 2))

    def cost(z):
        return np.sum((z - v) ** 2) / 2 + 0.6 * np.hypot(z[::2], z[1::2]).sum()

    z = group_threshold(v, pairs, 0.6)
    better = sum(cost(z + nudge) < cost(z) for nudge in 1e-3 * rng.normal(size=(10_000, 6)))
    print(f"v = {v.round(2)}\nz = {z.round(2)}\nNearby points that do better: {better}")

    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.8))
    draw_prox(lambda v: group_threshold(v, [np.array([0]), np.array([1])], 1.0), left, "Two groups")
    draw_prox(lambda v: group_threshold(v, [np.array([0, 1])], 1.0), right, "One group")
    plt.show()

# %% [markdown]
# ## Exercise 2: `ista` (2 points)
#
# Proximal gradient descent, or ISTA, takes a gradient step on $f$ alone, and leaves $g$ to the prox.
# With $\eta$ = `step`, it repeats
#
# $$x \leftarrow \operatorname{prox}_{\eta g}\big(x - \eta\, \nabla f(x)\big).$$
#
# The problem is a `Composite(smooth, term)`:
#
# | In the solver | What it is |
# |---|---|
# | `problem.smooth.grad(x)` | $\nabla f(x)$ |
# | `problem.prox(v, step)` | $\operatorname{prox}_{\eta g}(v)$, where $g$ includes its weight |
# | `problem.L` | the smoothness constant of $f$ |
#
# Your solver must work for any term, so call `problem.prox`, and write no threshold of your own. As in
# lab 1, it is a generator: it yields $x$ after each step, beginning with $x_1$, and never stops.

# %% answer="ista" points=2

# %% [markdown]
# ### Experiment: which group is chosen first?
#
# A term of your own needs only a value and a prox. This one uses your `group_threshold`.
#
# The data have 200 samples, and 86 independent features of variance 1, in five groups. The target is
# 0.4 times feature 0, plus noise. So only the first group is of any use. We lower the weight $w$ a
# little at a time, and start each run of your ISTA from the last answer.


# %% shared=true
class GroupLasso:
    """The term weight·Σ‖x[group]‖, with your prox."""

    def __init__(self, groups, weight):
        self.groups, self.weight = groups, weight

    def value(self, x):
        return self.weight * sum(np.linalg.norm(x[group]) for group in self.groups)

    def prox(self, v, step):
        return group_threshold(v, self.groups, step * self.weight)


def regression(n, truth, noise, seed):
    """Least squares on independent Gaussian features, with b = A·truth + noise."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, len(truth)))
    return LeastSquares(A, A @ truth + noise * rng.normal(size=n))


survey = regression(200, 0.4 * (np.arange(86) == 0), noise=1.0, seed=2)
blocks = np.split(np.arange(86), [1, 2, 6, 22])

# %%
if ready("group_threshold", "ista"):
    weights, x, lengths = np.linspace(0.7, 0.04, 67), np.zeros(survey.d), []
    for weight in weights:
        problem = Composite(survey, GroupLasso(blocks, weight))
        x = run(ista, problem, x, tol=1e-4, step=1 / problem.L).x
        lengths.append([np.linalg.norm(x[block]) for block in blocks])
    useful, *useless = np.transpose(lengths)
    plt.plot(weights, useful, "k", linewidth=2.5, label="the useful feature")
    for block, curve in zip(blocks[1:], useless, strict=True):
        plt.plot(weights, curve, label=f"useless group of {len(block)}")
    plt.gca().set(xlabel="weight w", ylabel="length of the group, $\\Vert x_G \\Vert$")
    plt.legend()
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# As $w$ falls, at what weight does the first group enter your model? In a new cell, compute the length
# of each group's part of $\nabla f(0)$, from `survey.grad` and `blocks`, and use your prox to account
# for that weight. How do the lengths of the useless groups depend on their size, and why? Change the
# penalty so that the useful feature would enter first, and show this from your five numbers.

# %% [markdown] question="group_sizes" points=2
# **Model answer.** The useless group of 64 enters first, at $w \approx 0.60$. The five lengths are
# 0.34, 0.09, 0.21, 0.32 and 0.60. A step from 0 thresholds $-\eta \nabla f(0)$ by $\eta w$, so 0 is a
# fixed point until $w$ falls below the largest of them. Each useless entry of the gradient is a chance
# correlation, of size about $1/\sqrt n \approx 0.07$. Their squares add, so a group of $m$ has a length
# of about $0.07\sqrt m$. Charge $w\sqrt m\, \|x_G\|$ for it. The numbers to compare with $w$ are then
# 0.34, 0.09, 0.10, 0.08 and 0.08, and the useful feature is far ahead.
#
# **Marking guide.**
#
# - ½ point: You match the first entry to the largest length, and say why 0 is optimal above it.
#   Accept a weight from 0.58 to 0.62.
# - 1 point: You find that a useless group's length grows like the root of its size, since the squares
#   of chance correlations add. Saying only that large groups are favoured earns nothing here.
# - ½ point: Your penalty puts the useful feature first, by your own numbers. Expect weights $\sqrt m$,
#   and accept others that do it.

# %% [markdown]
# ## Exercise 3: `fista` (3 points)
#
# FISTA is lab 1's accelerated method, with a proximal step in place of the gradient step. Start with
# $x = y = x_0$ and $t = 1$. One step is
#
# $$\begin{aligned}
# x^+ &= \operatorname{prox}_{\eta g}\big(y - \eta\, \nabla f(y)\big), \\
# t^+ &= \frac{1 + \sqrt{1 + 4t^2}}{2}, \\
# y &\leftarrow x^+ + \frac{t - 1}{t^+}\,(x^+ - x).
# \end{aligned}$$
#
# Then $x^+$ and $t^+$ become the new $x$ and $t$. Yield $x$, not $y$, and never restart the momentum.
# The problem is as in exercise 2, with any term.

# %% answer="fista" points=3

# %% [markdown]
# ### Experiment: 200 unknowns from 60 equations
#
# Now the groups are real: of 40 groups of five features, four are in use. Your FISTA fits both
# penalties, each with a weight of 5% of the one at which its answer would be 0.

# %%
if ready("group_threshold", "fista"):
    fives, truth = np.arange(200).reshape(40, 5), np.zeros(200)
    truth[fives[[4, 13, 22, 33]]] = np.random.default_rng(0).choice([-1.0, 1.0], (4, 5))
    smooth = regression(60, truth, noise=0.1, seed=0)
    pull = smooth.grad(np.zeros(200))
    terms = {
        "Lasso": L1(0.05 * abs(pull).max()),
        "Group Lasso": GroupLasso(list(fives), 0.05 * np.linalg.norm(pull[fives], axis=1).max()),
    }
    _, axes = plt.subplots(2, figsize=(9.8, 4.6), sharex=True, sharey=True)
    for ax, (name, term) in zip(axes, terms.items(), strict=True):
        x = run(fista, Composite(smooth, term), max_iter=500, tol=1e-5, step=1 / smooth.L).x
        ax.plot(np.flatnonzero(truth), truth[truth != 0], "k.", label="truth")
        ax.bar(range(200), x, 0.9, color=plots.color("fista"), linewidth=0, label="fit")
        error = np.linalg.norm(x - truth) / np.linalg.norm(truth)
        ax.set(title=f"{name}: the error is {error:.0%}", ylabel="$x_j$")
    axes[0].legend(loc="upper right")
    axes[1].set(xlabel="coordinate j")
    plt.show()

# %% [markdown]
# ### Experiment: how long can a step be?
#
# In lab 1, gradient descent broke at the step $2/L$. Here is a Lasso with 100 samples and 1,000
# features. We run 100 steps of each length, from 0 and from a *warm start*: the answer for a weight
# that is 10% larger, which you would have at hand on a path.

# %% shared=true
wide = regression(100, 1.0 * (np.arange(1000) < 8), noise=0.3, seed=0)
lasso = Composite(wide, L1(0.28))

# %%
if solvers := finished("ista", "fista"):
    starts = {
        "From 0": np.zeros(lasso.d),
        "From a warm start": Composite(wide, L1(0.308)).optimum.x,
    }
    multiples = np.arange(1, 27)
    _, axes = plt.subplots(1, 2, figsize=(9.8, 3.6), sharey=True)
    for ax, (title, start) in zip(axes, starts.items(), strict=True):
        for name, solver in solvers.items():
            with quietly():  # many of these diverge
                traces = [run(solver, lasso, start, 100, step=k / lasso.L) for k in multiples]
            gaps = np.clip([trace.gaps[-1] for trace in traces], 1e-15, 1e3)
            ax.semilogy(multiples, gaps, "o-", markersize=4, color=plots.color(name), label=name)
        ax.axvline(2, color="k", linestyle=":", label="2/L")
        ax.set(title=title, xlabel="step, in multiples of 1/L")
    axes[0].set(ylabel="last gap, cut off at $10^{-15}$ and $10^3$")
    axes[0].legend()
    plt.show()

# %% [markdown]
# ### Question 2 (2 points)
#
# From the warm start, what is the longest step with which your ISTA converges? Account for it to within
# one multiple of $1/L$, by a number that you compute in a new cell from `wide.A` and `lasso.optimum.x`.
# From 0 it breaks much sooner. Run it from there with the step $10/L$, count the non-zero entries of
# its first few `.iterates`, and explain.

# %% [markdown] question="long_steps" points=2
# **Model answer.** It converges up to $22/L$. Near the optimum, the prox holds all but 8 coordinates at
# 0, so ISTA is gradient descent on those 8 columns, $A_S$. The largest eigenvalue of $A_S^\top A_S/n$ is
# $L_S = 1.52$, where $L = 17.2$. So the limit is $2/L_S = 22.6/L$. From 0, the first iterate has
# 348 non-zero entries. On so many columns the curvature is far above $L_S$, and the step overshoots.
# The larger residual then lets in still more columns, 527 at the second step, and the run never
# reaches the region in which its step would be safe.
#
# **Marking guide.**
#
# - ½ point: You read off the limit. Accept $21/L$ to $23/L$.
# - 1 point: You compute the curvature on the support alone, and match twice its inverse to the limit.
#   Expect $L_S \approx 1.5$. Saying only that the support is small earns nothing here.
# - ½ point: You find hundreds of non-zero entries from 0, and see that the step is too long for them.

# %% [markdown]
# ## Exercise 4: `lasso_coordinate_descent` (4 points)
#
# Here $f$ is least squares with a ridge term, and $g$ is the Lasso's. Either $\lambda$ or $w$ may be 0:
#
# $$F(x) = \frac1{2n} \|b - Ax\|^2 + \frac\lambda2 \|x\|^2 + w \|x\|_1.$$
#
# For each $j$ in an array of coordinates, in order and with repeats, set $x_j$ to the **exact
# minimiser** of $F$ along that coordinate. With $c_j$ for column $j$ of $A$, and the *residual*
# $r = b - Ax$, the smooth part is a parabola in $x_j$, whose slope and curvature are
#
# $$\partial_j f(x) = \lambda x_j - \frac{c_j \cdot r}{n}, \qquad L_j = \frac{\|c_j\|^2}{n} + \lambda.$$
#
# Work out where the parabola plus $w|x_j|$ is least. You will need soft thresholding,
# $S_\tau(u) = \operatorname{sign}(u) \max(|u| - \tau, 0)$, which is the $z$ that minimises
# $\frac12 (z - u)^2 + \tau |z|$. **One coordinate must cost $O(n)$.** So do not compute $Ax$ afresh:
# correct $r$ after each change to $x_j$.
#
# The generator is written for you, and yields once an array. You write its kernel:
#
# | In the kernel | What it is |
# |---|---|
# | `coordinates` | the array of $j$'s, counted from 0 |
# | `columns[j]`, `L[j]` | $c_j$, of length $n$, and $L_j$, which is positive and already includes $\lambda$ |
# | `weight`, `data.lam` | $w$ and $\lambda$ |
# | `data_dot(data, column, r)` | the product `column @ r`, which `run` then counts among the passes. Either earns the marks. |
#
# The kernel returns nothing, so change `x` and `r` **in place**: `r -= v` reaches the caller, and
# `r = r - v` does not. The larger of two numbers is `max(a, b)`, and not `np.max(a, b)`. A helper that
# the kernel calls needs `@njit` too. If numba's errors puzzle you, remove the `@njit` lines.
# The same code then runs as ordinary Python, and earns the same marks.

# %% answer="lasso_coordinate_descent" points=4

# %% [markdown]
# ### Experiment: all three, at equal cost
#
# The same wide Lasso, from 0. An epoch of $d$ coordinates costs about as much as a gradient. Here each
# epoch is a shuffle of all the coordinates.

# %%
if solvers := finished("ista", "fista", "lasso_coordinate_descent"):
    traces = []
    for name, solver in solvers.items():
        settings = {"step": 1 / lasso.L}
        if name == "lasso_coordinate_descent":
            settings = {"epochs": Epochs(lasso.d, shuffle=True)}
        traces.append(run(solver, lasso, max_iter=300, name=name, **settings))
    ax = plots.convergence(traces, y="gap")
    ax.set(xlabel="steps, or epochs", ylabel="$F(x) - F^*$")
    plt.show()

# %% [markdown]
# ### Experiment: clearing out a dense start
#
# Suppose that we start from a least squares fit, in which no coefficient is 0. We count the *false*
# features: those that are in use, though the minimiser has 0 there. Each epoch has $d$ coordinates,
# either shuffled or drawn independently. The weight is now 0.56.

# %%
if ready("lasso_coordinate_descent"):
    problem = Composite(wide, L1(0.56))
    dense, unused = np.linalg.lstsq(wide.A, wide.b)[0], problem.optimum.x == 0
    for label, shuffle in [("drawn independently", False), ("shuffled", True)]:
        epochs = Epochs(problem.d, shuffle=shuffle)
        trace = run(lasso_coordinate_descent, problem, dense, 12, epochs=epochs)
        false = np.count_nonzero(trace.iterates[:, unused], axis=1)
        print(f"{label:20}", *(f"{count:4}" for count in false))
        plt.plot(false, "o-", label=label)
    plt.yscale("symlog", linthresh=1, linscale=0.4)
    plt.gca().set(xlabel="epochs", ylabel="false features", ylim=(-0.3, 1500))
    plt.legend()
    plt.show()

# %% [markdown]
# ### Question 3 (2 points)
#
# With independent draws, by what factor does your count fall in each of the first few epochs? Derive
# that factor, and say why shuffling escapes it. About how many epochs would independent draws need to
# clear a dense start with a million features?

# %% [markdown] question="missed_coordinates" points=2
# **Model answer.** The counts go 992, 377, 145, 55: a factor of about 0.38 an epoch. One visit is
# nearly always enough to set a false feature to 0, so those that remain are those not yet drawn. All
# $d$ draws miss a given coordinate with probability $(1 - 1/d)^d \approx 1/e = 0.37$. A shuffle misses
# none. After $k$ epochs about $d e^{-k}$ are left, so it takes about $\ln d$ epochs. That is 7 here,
# where the run took 10 to draw its last straggler, and about 14 for a million.
#
# **Marking guide.**
#
# - ½ point: You measure the factor. Accept 0.33 to 0.42, or its inverse.
# - 1 point: You derive $1/e$ as the chance that an epoch misses a coordinate, which a shuffle never does.
# - ½ point: You find that the epochs grow like $\ln d$. Accept 13 to 18 for a million.
