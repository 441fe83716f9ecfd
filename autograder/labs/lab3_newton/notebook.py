# %% [markdown]
# # Lab 3: Line search, Newton and quasi-Newton methods
#
# Methods that know the curvature need tens of steps where gradient descent needs thousands. You write
# a line search, Newton's method, and the hearts of BFGS, SR1 and L-BFGS. Then you try them on real
# data that nobody has tidied.
#
# It goes with chapters 8 to 10 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# Newton's idea is to fit a parabola to $f$ at the current point, and jump to its lowest point. Here
# it is from two starts, on a convex function of one variable.

# %%
grid = np.linspace(-8, 4, 300)
_, axes = plt.subplots(1, 2, figsize=(9.8, 3.4), sharey=True)
for ax, start in zip(axes, (0.5, 1.6), strict=True):
    height, rise, bend = np.log(np.cosh(start)), np.tanh(start), np.cosh(start) ** -2
    landing = start - rise / bend
    ax.plot(grid, np.log(np.cosh(grid)), label="f(x) = log cosh x")
    ax.plot(grid, height + rise * (grid - start) + bend / 2 * (grid - start) ** 2, "--")
    ax.plot(start, height, "ko", label="start")
    ax.plot(landing, np.log(np.cosh(landing)), "kX", markersize=9, label="after the jump")
    ax.set(ylim=(-2.2, 6), xlabel="x", title=f"From x = {start}, with its parabola dashed")
axes[0].legend(loc="lower left")
plt.show()

# %% [markdown]
# From close by, the jump lands almost on the optimum. From a little further out, it ends higher than
# it began. So we need two things: the curvature, and a guard on the length of the step.
#
# ## Exercise 1: `poisson_hess` (2 points)
#
# Lab 1's Poisson regression has the objective
#
# $$f(x) = \frac1n \sum_{i=0}^{n-1} \big( e^{a_i \cdot x} - b_i\, a_i \cdot x \big)
# + \frac\lambda2 \|x\|^2,$$
#
# where $a_i$ is row $i$ of `A`. Derive its Hessian, and return it as an array of shape `(d, d)`. Do
# not build an $n \times n$ matrix on the way: for 30,000 rows, that alone takes 7.2 GB.

# %% answer="poisson_hess" points=2

# %% [markdown]
# The Hessian is the derivative of the gradient, so finite differences can test it, as they tested the
# gradient in lab 1. A relative error below $10^{-7}$ means that the two agree.


# %% shared=true
class Poisson:
    """Poisson regression on random counts, with your Hessian."""

    def __init__(self, n=500, d=5, lam=0.1):
        rng = np.random.default_rng(0)
        self.A = rng.normal(size=(n, d)) / np.sqrt(d)
        self.b = rng.poisson(np.exp(self.A @ np.linspace(-1, 1, d))).astype(float)
        self.d, self.lam = d, lam

    def loss(self, x):
        z = self.A @ x
        return np.mean(np.exp(z) - self.b * z) + self.lam / 2 * (x @ x)

    def grad(self, x):
        # A difference along an imaginary step subtracts nothing, so it is exact to rounding.
        return np.array([self.loss(x + 1e-20j * e).imag / 1e-20 for e in np.eye(self.d)])

    def hess(self, x):
        return poisson_hess(x, self.A, self.b, self.lam)


counts = Poisson()

# %%
if ready("poisson_hess"):
    point = np.random.default_rng(1).normal(size=counts.d)
    rows = [counts.grad(point + h) - counts.grad(point - h) for h in 1e-5 * np.eye(counts.d)]
    estimate = np.array(rows) / 2e-5
    print(f"relative error: {abs(counts.hess(point) - estimate).max() / abs(estimate).max():.0e}")

# %% [markdown]
# ## Exercise 2: `armijo` (3 points)
#
# You are at $x$, with a direction $p$ and the number `slope` $= \nabla f(x) \cdot p$, which is
# negative if $p$ points downhill. Try $\alpha = \mathrm{step} \cdot \mathrm{shrink}^k$ for
# $k = 0, 1, \dots, 49$, and return the first $\alpha$ for which
#
# $$f(x + \alpha p) \le f(x) + c\, \alpha \cdot \mathrm{slope}.$$
#
# Equality passes. If all 50 trials fail, return 0.
# Here `f` is a plain function, called as `f(x)`, and you return the number $\alpha$, not a point.

# %% answer="armijo" points=3

# %% [markdown]
# ### Experiment: watch a search
#
# We search along $-\nabla f$ on the lab's logistic problem, from a first step that is too long.
# The usual $c$ is $10^{-4}$. We take 0.3, so that you can see the test's line tilt.

# %% shared=true
problem = datasets.lab_problem("logistic")

# %%
if ready("armijo"):
    origin = np.zeros(problem.d)
    down = -problem.grad(origin)
    descent = -(down @ down)
    accepted = armijo(problem.loss, origin, down, descent, step=1.6, shrink=0.75, c=0.3)

    def along(steps):
        return [problem.loss(a * down) for a in steps]

    steps = np.linspace(0, 1.7, 100)
    failed = [a for a in 1.6 * 0.75 ** np.arange(50) if a > 1.001 * accepted]
    plt.plot(steps, along(steps), label="f(x + αp)")
    plt.plot(steps, problem.loss(origin) + 0.3 * steps * descent, "--", label="f(x) + cα·slope")
    plt.plot(failed, along(failed), "kX", markersize=8, label="rejected")
    plt.plot(accepted, along([accepted]), "o", markersize=9, label=f"accepted: α = {accepted:.2f}")
    plt.xlabel("α")
    plt.legend()
    plt.show()

# %% [markdown]
# ## Exercise 3: `newton` (3 points)
#
# With $g = \nabla f(x)$, one step is
#
# $$\text{solve } \nabla^2 f(x)\, p = -g, \qquad x \leftarrow x + \alpha p.$$
#
# `problem.grad(x)` and `problem.hess(x)` give the derivatives. Get $\alpha$ from one call of
# `line_search(problem.loss, x, p, g @ p)`. Use that argument, not `armijo` by name: the check passes
# in a search of its own, so a slip in exercise 2 costs you nothing here.
#
# The kit's `solve_positive(H, g)` returns the $v$ with $Hv = g$. If $H$ is not positive definite, it
# mends $H$ first, so that $-v$ always points downhill. `np.linalg.solve` earns the same marks here.

# %% answer="newton" points=3

# %% [markdown]
# ### Experiment: count the digits
#
# Your Newton's method, with your line search, on your Poisson model.

# %%
if ready("poisson_hess", "armijo", "newton"):
    trace = run(newton, counts, np.full(counts.d, 3.0), tol=1e-10, line_search=armijo)
    print("step   ‖∇f‖")
    for k, norm in enumerate(trace.grad_norms):
        print(f"{k:4}   {norm:.16f}")

# %% [markdown]
# ### Question 1 (2 points)
#
# The run has two phases. Describe how $\|\nabla f\|$ falls in each, and say why the second does not
# begin at once. Why must the line search try $\alpha = 1$ first?

# %% [markdown] question="quadratic" points=2
# **Model answer.** At first the norm falls by a roughly constant factor a step. Then the number of
# leading zeros about doubles at each step, which is quadratic convergence. That needs the Hessian to
# change little over the length of a step, which holds only near the optimum: far away, the
# exponentials make the quadratic model poor. Only the full step goes to the model's minimum. With a
# fixed $\alpha < 1$, a share $1 - \alpha$ of the error would remain, and the rate would be linear.
#
# **Marking guide.**
#
# - 1 point: You describe a linear and then a quadratic phase, since the model is good only locally.
# - 1 point: You see that a shorter step leaves a fixed share of the error.

# %% [markdown]
# ## Exercise 4: `bfgs_update` (2 points)
#
# A Hessian costs $O(nd^2)$. Quasi-Newton methods keep an estimate $B$ of it instead, and learn from
# each step $s = x^+ - x$ and the change $y = \nabla f(x^+) - \nabla f(x)$ that it made. The new
# estimate satisfies $B^+ s = y$. BFGS takes
#
# $$B^+ = B - \frac{(Bs)(Bs)^\top}{s^\top B s} + \frac{y y^\top}{y^\top s}
# \qquad \text{if } y^\top s > 10^{-8}\, \|y\|\, \|s\|,$$
#
# and $B^+ = B$ otherwise. Return $B^+$, and do not change `B` in place. $B$ estimates the Hessian, not
# its inverse. Take care: `s` and `y` have shape `(d,)`, and on such arrays `.T` does nothing.

# %% answer="bfgs_update" points=2

# %% [markdown]
# ## Exercise 5: `sr1_update` (2 points)
#
# The symmetric rank-one update reaches $B^+ s = y$ with a single term. With $v = y - Bs$,
#
# $$B^+ = B + \frac{v v^\top}{v^\top s} \qquad \text{if } |v^\top s| > 10^{-8}\, \|v\|\, \|s\|,$$
#
# and $B^+ = B$ otherwise, which includes $v = 0$. Again, return $B^+$ and leave `B` as it is.

# %% answer="sr1_update" points=2

# %% [markdown]
# One loop serves both updates. It is given: read it, and run the cell.

# %% given="quasi_newton"

# %% [markdown]
# ## Exercise 6: `lbfgs_direction` (4 points)
#
# L-BFGS stores no matrix, only the last few steps. `pairs` is the list
# $(s_0, y_0), \dots, (s_{m-1}, y_{m-1})$, **oldest first**, each with $s_k^\top y_k > 0$. From it, two
# loops compute $Hg$, where $H$ estimates the *inverse* Hessian:
#
# 1. Start with $q = g$.
# 2. From the newest pair to the oldest: $\alpha_k = (s_k^\top q) / (s_k^\top y_k)$, then
#    $q \leftarrow q - \alpha_k y_k$.
# 3. Multiply $q$ by $(s^\top y) / (y^\top y)$, where $(s, y)$ is the newest pair.
# 4. From the oldest pair to the newest: $\beta = (y_k^\top q) / (s_k^\top y_k)$, then
#    $q \leftarrow q + (\alpha_k - \beta)\, s_k$.
#
# Return the direction $-q$. With no pairs, that is $-g$. Leave `g` and `pairs` as they are.
# Use only vectors, and no $d \times d$ matrix, so that the cost is $O(md)$.

# %% answer="lbfgs_direction" points=4

# %% [markdown]
# The loop that calls it is given too.

# %% given="lbfgs"
from collections import deque

# %% [markdown]
# ## Experiment: three kinds of rate
#
# On these plots a straight line is a *linear* rate, and a curve that keeps getting steeper is
# *superlinear*. To
# compare with your methods from lab 1, paste them here. Without them, their curves are left out.

# %% paste="lab1"
# Optional, and not marked: paste your gd and agd from lab 1 below.


# %% shared=true
def bfgs(problem, x0, line_search):
    return quasi_newton(problem, x0, line_search, bfgs_update)


def sr1(problem, x0, line_search):
    return quasi_newton(problem, x0, line_search, sr1_update)


def race(solvers, problem, max_iter):
    """Run the method that each of your finished functions belongs to."""
    loops = {"bfgs_update": bfgs, "sr1_update": sr1, "lbfgs_direction": lbfgs}
    traces = []
    for name, function in solvers.items():
        settings = {"step": 1 / problem.L} if name in ("gd", "agd") else {"line_search": armijo}
        if name == "lbfgs_direction":
            settings["memory"] = 5
        with quietly():  # near the optimum, rounding can stall a line search
            traces.append(run(loops.get(name, function), problem, max_iter=max_iter, **settings))
    return traces


RUNNERS = ["gd", "agd", "newton", "bfgs_update", "sr1_update", "lbfgs_direction"]

# %%
if (solvers := finished(*RUNNERS)) and ready("armijo"):
    plots.convergence(race(solvers, datasets.lab_problem("logistic", d=10), max_iter=70))
    plt.show()

# %% [markdown]
# Newton's curve plunges. SR1's bends down sharply once it has learnt the ten directions, and BFGS's
# bends more gently. L-BFGS keeps only five pairs, and its rate stays linear.
#
# ### Question 2 (2 points)
#
# Newton's method takes the fewest steps. For $n$ rows, $d$ features and $m$ pairs, what does one step
# cost in time and in memory for Newton, for BFGS as it is written here, and for L-BFGS? Which would
# you choose for $d = 50$, and which for $d = 100{,}000$?

# %% [markdown] question="costs" points=2
# **Model answer.** Newton takes $O(nd^2 + d^3)$ time and $O(d^2)$ memory. BFGS takes $O(nd)$ for the
# gradient, $O(d^2)$ for the update and, as written, $O(d^3)$ for the solve (keeping the inverse would
# make that $O(d^2)$), with $O(d^2)$ memory. L-BFGS takes $O(nd + md)$ time and $O(md)$ memory. At
# $d = 50$ a Hessian is cheap, and Newton's few steps win. At $d = 100{,}000$ one matrix takes 80 GB,
# so only L-BFGS can run.
#
# **Marking guide.**
#
# - 1 point: You give the three costs. Allow one slip.
# - 1 point: You choose well for both sizes, with a reason. Accept Newton or BFGS for the small
#   problem, and L-BFGS for the large one.

# %% [markdown]
# ## Experiment: real data, as it comes
#
# The breast cancer data has 569 tumours and 30 measurements. Some are areas in the thousands, and
# others are ratios near 0.01. We fit it with the columns standardised, and then raw.

# %%
if (solvers := finished(*RUNNERS)) and ready("armijo"):
    for title, standardise in [("Standardised", True), ("Raw", False)]:
        tumours = Logistic(*datasets.breast_cancer(standardise), lam=1e-3)
        kappa = np.linalg.cond(tumours.hess(tumours.optimum.x))
        title += f": the Hessian's condition number is {kappa:,.0f}"
        plots.convergence(race(solvers, tumours, max_iter=200), title=title)
    plt.show()

# %% [markdown]
# ### Question 3 (2 points)
#
# Newton's method hardly notices the raw scales. Show why: if we change variables to $x = Du$, with $D$
# invertible, how does the Newton step in $u$ relate to the one in $x$? Then explain why BFGS copes
# with the raw data and L-BFGS, with five pairs, does not.

# %% [markdown] question="scaling" points=2
# **Model answer.** In $u$ the gradient is $D^\top g$ and the Hessian is $D^\top H D$, so the step is
# $-(D^\top H D)^{-1} D^\top g = D^{-1} p$: the same step, in the new units. (Only the ridge term
# makes our two problems differ.) BFGS starts from the identity, which is badly wrong here, but it
# keeps all that it learns, and in time $B$ holds the scale of all 31 directions. L-BFGS forgets all
# but five pairs, and treats every other direction with one common scale.
#
# **Marking guide.**
#
# - 1 point: You show that Newton's step is the same in the new variables. Accept the calculation,
#   or a clear statement of affine invariance with the transformed gradient and Hessian.
# - 1 point: You see that BFGS accumulates curvature, and that five pairs are too few.
