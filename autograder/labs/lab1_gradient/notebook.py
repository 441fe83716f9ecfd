# %% [markdown]
# # Lab 1: Gradient descent, acceleration and coordinate descent
#
# You derive a gradient and test it, and then write three methods that need nothing more. On the way
# you find the step at which gradient descent breaks, and see why the faster method does not always
# go downhill.
#
# It goes with chapters 1 to 5 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# Every problem in this course has a matrix $A$ with $n$ rows $a_i$ of $d$ features, targets $b_i$,
# and the objective
#
# $$f(x) = \frac1n \sum_{i=0}^{n-1} \ell(a_i \cdot x,\, b_i) + \frac\lambda2 \|x\|^2.$$
#
# Least squares has $\ell(z, b) = \frac12 (z - b)^2$, and logistic regression has
# $\ell(z, b) = \log(1 + e^{-bz})$. Here is least squares with two correlated features. Each arrow
# shows the way down, $-\nabla f$.

# %% shared=true
valley = datasets.lab_problem("least_squares", n=200, d=2, corr=0.9)

# %%
best = valley.optimum.x
across, up = np.linspace(best - 2, best + 2, 60).T
heights = np.array([[valley.loss([u, v]) for u in across] for v in up]) - valley.optimum.loss
plt.contour(across, up, np.sqrt(heights), 10, colors="#bbbbbb", linewidths=0.8)
angles = np.linspace(0, 2 * np.pi, 16, endpoint=False) + 0.2
points = best + 1.6 * np.column_stack([np.cos(angles), np.sin(angles)])
downhill = np.array([-valley.grad(p) / np.linalg.norm(valley.grad(p)) for p in points])
plt.quiver(*points.T, *downhill.T, color=plots.color("gd"), scale=10)
plt.plot(*best, "k*", markersize=11)
plt.gca().set(aspect="equal", xlabel="$x_0$", ylabel="$x_1$", title="The star is the optimum")
plt.grid(False)
plt.show()

# %% [markdown]
# Few arrows point at the optimum. Most point across the valley, to its floor. Getting *along* the
# valley is the hard part, and it is what this lab is about.
#
# ## Exercise 1: `poisson_grad` (2 points)
#
# When the targets are counts, a common model is Poisson regression, with $\ell(z, b) = e^z - bz$:
#
# $$f(x) = \frac1n \sum_{i=0}^{n-1} \big( e^{a_i \cdot x} - b_i\, a_i \cdot x \big)
# + \frac\lambda2 \|x\|^2.$$
#
# Derive $\nabla f(x)$ on paper, then return it as an array of shape `(d,)`. `A` has shape `(n, d)`,
# `b` has shape `(n,)`, and `lam` is $\lambda$.

# %% answer="poisson_grad" points=2

# %% [markdown]
# ### Experiment: test a gradient yourself
#
# Outside this course nobody hands you a `check`. But for any direction $v$, the central difference
# $\big(f(x + hv) - f(x - hv)\big) / 2h$ should approach $\nabla f(x) \cdot v$ as $h$ shrinks. We try
# that on your gradient, and on one that is wrong by 1%.


# %% shared=true
class Poisson:
    """A problem of your own needs only a dimension, a loss and a gradient."""

    def __init__(self, n=500, d=5, lam=0.1):
        rng = np.random.default_rng(0)
        self.A = rng.normal(size=(n, d)) / np.sqrt(d)
        self.truth = np.linspace(-1, 1, d)
        self.b = rng.poisson(np.exp(self.A @ self.truth)).astype(float)
        self.d, self.lam = d, lam

    def loss(self, x):
        z = self.A @ x
        return np.mean(np.exp(z) - self.b * z) + self.lam / 2 * (x @ x)

    def grad(self, x):
        return poisson_grad(x, self.A, self.b, self.lam)


counts = Poisson()

# %%
if ready("poisson_grad"):
    point, direction = np.random.default_rng(1).normal(size=(2, counts.d))
    sizes = np.geomspace(1e-13, 1, 40)
    rises = [counts.loss(point + h * direction) - counts.loss(point - h * direction) for h in sizes]
    for label, factor, style in [("your gradient", 1, "o-"), ("1% too large", 1.01, "--")]:
        claimed = factor * counts.grad(point) @ direction
        plt.loglog(sizes, abs(rises / (2 * sizes) / claimed - 1), style, markersize=3, label=label)
    plt.gca().set(xlabel="h", ylabel="relative error")
    plt.legend()
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# Explain the two arms of the V. If you could try just one $h$, which would you choose, and what error
# would convince you that a gradient is right?

# %% [markdown] question="differences" points=2
# **Model answer.** For large $h$ the error is the formula's own. By Taylor's theorem it is of order
# $h^2$, the slope of 2 on the right. For small $h$, two nearly equal losses are subtracted, and their
# rounding error of about $10^{-16}$ is divided by $h$, the slope of $-1$ on the left. The two balance
# near $h = 10^{-5}$, where a right gradient agrees to about $10^{-10}$. A wrong one stays at its own
# error for every $h$.
#
# **Marking guide.**
#
# - ½ point: You trace the right arm to the formula's truncation error.
# - ½ point: You trace the left arm to rounding.
# - 1 point: Your $h$ and your threshold would catch a wrong gradient. Accept an $h$ from $10^{-7}$
#   to $10^{-4}$, with a threshold of $10^{-6}$ or less.

# %% [markdown]
# ## Exercise 2: `gd` (2 points)
#
# Gradient descent repeats, with $\eta$ = `step`,
#
# $$x \leftarrow x - \eta\, \nabla f(x).$$
#
# `problem.grad(x)` gives $\nabla f(x)$. The default step is $1/L$, where `problem.L` bounds the
# curvature of $f$.
#
# A solver in this course is a *generator*: it takes a step, hands over the new $x$ with `yield`, and
# waits to be asked for the next. So the loop has no end, and the first thing that it yields is $x_1$,
# not $x_0$. The kit's `run` does the asking, records each iterate, and decides when to stop.

# %% answer="gd" points=2

# %% [markdown]
# Your solver works on any problem that has a gradient, so it can fit your Poisson model. The result
# of `run` is a *trace*: print `trace.losses` or `trace.iterates` too.

# %%
if ready("gd", "poisson_grad"):
    trace = run(gd, counts, step=1.0)
    print(trace)
    print("fitted:", trace.x.round(2), " (the ridge pulls it towards 0)")
    print("true:  ", counts.truth)

# %% [markdown]
# ### Experiment: how long can a step be?
#
# Now least squares on the lab's data, with 10,000 rows and 50 features. We plot the *gap*
# $f(x) - f^*$ and the distance $\|x - x^*\|$, for steps on both sides of $2/L$.

# %% shared=true
problem = datasets.lab_problem("least_squares")

# %%
print(f"{problem}: L = {problem.L:.3g}, μ = {problem.mu:.3g}, L/μ = {problem.L / problem.mu:.0f}")

if ready("gd"):
    with quietly():  # one of these diverges, and we need no warning of it
        traces = {
            f"step {k:g}/L": run(gd, problem, step=k / problem.L) for k in (0.2, 1, 1.98, 2.02)
        }
    plots.convergence(traces)
    plt.show()

# %% [markdown]
# ### Question 2 (2 points)
#
# Look at your run with the step $2.02/L$, which the cell above leaves in `traces["step 2.02/L"]`. At
# which steps are its `.gaps` and its `.distances` least? Why does one turn upwards so long before the
# other? Then measure the factor by which the gap grows in the last step, and account for it to three
# decimals.

# %% [markdown] question="step_limit" points=2
# **Model answer.** The gap is least at step 27, and the distance at step 121. Only the part of
# $x - x^*$ along the steepest eigenvector grows. The gap weights the square of each part by its
# eigenvalue, and the distance weights them all alike. So the growing part, with $L/\mu \approx 260$
# times the weight of the flattest, takes over the gap while the flat parts, which shrink slowly, still
# make up the distance. It is multiplied by $1 - 2.02 = -1.02$ at each step, and the gap is quadratic
# in it, so the gap ends by growing $1.02^2 = 1.0404$ times a step. The run gives 1.0404 too.
#
# **Marking guide.**
#
# - ½ point: You find that the gap turns long before the distance. Accept steps near 27 and 121.
# - 1 point: You see that the gap gives the growing direction more weight than the distance does.
#   Saying only that the steepest direction grows earns nothing here.
# - ½ point: You trace your measured factor to the square of $1 - \eta L$. Expect 1.040, and not 1.02.

# %% [markdown]
# ## Exercise 3: `agd` (3 points)
#
# Nesterov's accelerated method takes its gradient step from a point $y$ that runs ahead of $x$. Start
# with $x = y = x_0$ and $t = 1$. One step is
#
# $$\begin{aligned}
# x^+ &= y - \eta\, \nabla f(y), \\
# t^+ &= \frac{1 + \sqrt{1 + 4t^2}}{2}, \\
# y &\leftarrow x^+ + \frac{t - 1}{t^+}\,(x^+ - x).
# \end{aligned}$$
#
# Then $x^+$ and $t^+$ become the new $x$ and $t$. Yield $x$, not $y$.

# %% answer="agd" points=3

# %% [markdown]
# ### Experiment: momentum in the valley
#
# First 25 steps in the valley that we began with, then 200 on the lab's data. Both methods use the
# step $1/L$, and one gradient a step. Watch where each path ends.

# %%
if ready("gd", "agd"):
    solvers, start = {"gd": gd, "agd": agd}, valley.optimum.x + np.array([-0.5, 2])
    _, axes = plt.subplots(1, 2, figsize=(9.8, 3.4), sharex=True, sharey=True)
    for ax, (name, solver) in zip(axes, solvers.items(), strict=True):
        walk = run(solver, valley, start, 25, name=name, step=1 / valley.L)
        plots.paths(walk, ax)
    plots.convergence([run(s, problem, name=k, step=1 / problem.L) for k, s in solvers.items()])
    plt.show()

# %% [markdown]
# ### Question 3 (2 points)
#
# On the lab's data, the gap of your AGD dips at regular intervals. How many steps apart are the dips?
# In a new cell, measure this again on `datasets.lab_problem("least_squares", lam=0.2)`. Compare the two
# spacings with the two values of $\kappa = L/\mu$, and propose a law. What is $x$ doing at a dip, and
# along which eigenvector of the Hessian?

# %% [markdown] question="ripples" points=2
# **Model answer.** The dips are at steps 58, 109 and 158, about 50 apart, and $\kappa = 261$. With
# $\lambda = 0.2$ they are 25 apart, and $\kappa = 64$. A quarter of $\kappa$ gives half the spacing,
# so the spacing is about $3.1\sqrt\kappa$. With a momentum near 1, the error along an eigenvector with
# eigenvalue $h$ swings like a spring, and passes 0 every $\pi\sqrt{L/h}$ steps. The spacing fits
# $h = \mu$. So at a dip $x$ is coasting through the optimum along the flattest directions, whose
# swings are the slowest to die down.
#
# **Marking guide.**
#
# - ½ point: You measure both spacings. Accept 45 to 60 steps, and 22 to 30.
# - ½ point: You find that the spacing grows like $\sqrt\kappa$. The factor $\pi$ is not needed.
# - 1 point: You see that a dip is $x$ passing the optimum along the flattest direction, and tie this
#   to your measurements. Accept that the spacing follows $\mu$, as $L$ hardly changed.

# %% [markdown]
# ## Exercise 4: `coordinate_descent` (4 points)
#
# Change one coordinate at a time, each with a step of its own. For each $j$ in an array of
# coordinates, in order and with repeats,
#
# $$x_j \leftarrow x_j - \frac{\partial_j f(x)}{L_j}, \qquad
# \partial_j f(x) = \frac1n \sum_{i=0}^{n-1} \ell'(z_i, b_i)\, A_{ij} + \lambda x_j, \qquad z = Ax.$$
#
# $L_j$ bounds the curvature along coordinate $j$. Computing $Ax$ afresh would cost as much as a whole
# gradient. So keep $z$, and correct it after each change to $x_j$, in $O(n)$.
#
# The generator is written for you. It takes arrays of coordinates from `epochs` (`index_arrays` draws
# $d$ at random if that is `None`), and yields once an array. You write its inner loop, the *kernel*.
# The line `@njit` has numba compile the kernel, which makes plain loops fast. Lab 2 says more. For
# now:
#
# | In the kernel | What it is |
# |---|---|
# | `coordinates` | the array of $j$'s, counted from 0 |
# | `columns[j]`, `L[j]` | column $j$ of $A$, of length $n$, and $L_j$ |
# | `data.lam` | $\lambda$ |
# | `slope_dot(data, z, column)` | the sum $\sum_i \ell'(z_i, b_i) \cdot \mathrm{column}_i$, not yet divided by $n$ |
#
# The kernel returns nothing, so change `x` and `z` **in place**: `z += v` reaches the caller, and
# `z = z + v` does not. If numba's errors puzzle you, remove the `@njit` line. The same code then runs
# as ordinary Python, and earns the same marks.

# %% answer="coordinate_descent" points=4

# %% [markdown]
# ### Experiment: all three, at equal cost
#
# An array of $d$ coordinates reads $A$ once, as a gradient does, so we count *passes* over the data.
# This is logistic regression on 2,000 rows: first with features of one scale, then with the same
# features in units that differ by up to 30 times.

# %%
if solvers := finished("gd", "agd", "coordinate_descent"):
    even = datasets.lab_problem("logistic", n=2000)
    uneven = Logistic(even.A * np.geomspace(1, 30, even.d), even.b, even.lam)
    for title, case in [("Features of one scale", even), ("Features of many scales", uneven)]:
        traces = []
        for name, solver in solvers.items():
            by_coordinate = name == "coordinate_descent"
            settings = {"epochs": Epochs(case.d)} if by_coordinate else {"step": 1 / case.L}
            traces.append(run(solver, case, name=name, **settings))
        plots.convergence(traces, "passes", title=title)
    plt.show()

# %% [markdown]
# ### Question 4 (2 points)
#
# Uneven scales slow GD and AGD badly, and coordinate descent hardly at all. Why? What could you do to
# the data to help the other two?

# %% [markdown] question="scales" points=2
# **Model answer.** GD and AGD use one step, $1/L$, for all coordinates. The largest features set $L$,
# so the step is far too short for the small ones. Coordinate descent uses $1/L_j$, which follows the
# scale of column $j$: apart from the ridge term, rescaling a column leaves its predictions unchanged.
# Standardising the columns gives GD and AGD much the same benefit.
#
# **Marking guide.**
#
# - 1 point: You set one step, fixed by the largest scale, against a step for each coordinate.
# - 1 point: Your change to the data would help. Accept standardised columns, or a diagonal
#   preconditioner.
