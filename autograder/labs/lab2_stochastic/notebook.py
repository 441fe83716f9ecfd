# %% [markdown]
# # Lab 2: Stochastic gradients and variance reduction
#
# A full gradient reads every row of the data to take one step. In this lab you write five methods
# that read one row, or a few, and step at once. Two of them never quite settle. The other three do,
# and reach the optimum to the last digit.
#
# It goes with chapters 6 and 7 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# As in lab 1, the objective is a mean over $n$ samples, and each term carries the ridge:
#
# $$f(x) = \frac1n \sum_{i=0}^{n-1} f_i(x), \qquad
# f_i(x) = \ell(a_i \cdot x,\, b_i) + \frac\lambda2 \|x\|^2, \qquad
# \nabla f_i(x) = \ell'(a_i \cdot x,\, b_i)\, a_i + \lambda x.$$
#
# For a random $i$, $\nabla f_i(x)$ is right on average and $n$ times cheaper than $\nabla f(x)$. How
# noisy is it? We walk along a straight line from 0 to the optimum $x^*$ and measure.

# %% shared=true
problem = datasets.lab_problem("logistic")
print(problem)

# %%
remaining = np.geomspace(1, 1e-4, 9)
signal, noise = [], []
for share in remaining:
    point = (1 - share) * problem.optimum.x
    full = problem.grad(point)
    errors = [np.linalg.norm(grad_i(problem.data, i, point) - full) for i in range(500)]
    signal.append(np.linalg.norm(full))
    noise.append(np.mean(errors))

plt.loglog(remaining, noise, "s--", label=r"noise: mean of $\Vert\nabla f_i - \nabla f\Vert$")
plt.loglog(remaining, signal, "o-", label=r"signal: $\Vert\nabla f\Vert$")
plt.gca().invert_xaxis()
plt.xlabel("share of the way to the optimum that is left")
plt.legend()
plt.show()

# %% [markdown]
# The signal fades as we near the optimum. The noise stays. Every method below is an answer to that.
#
# ## Loops at full speed: numba
#
# These methods take millions of tiny steps, and Python is slow at tiny steps. So each comes in two
# parts: a *kernel*, which loops over one epoch and which numba compiles, and a plain generator that
# calls the kernel and yields once an epoch. A kernel cannot take `problem`, so it takes
# `data = problem.data`:
#
# | In a kernel | What it is |
# |---|---|
# | `data.A`, `data.b`, `data.lam` | the $n \times d$ matrix with rows $a_i$, the targets, and $\lambda$ |
# | `slope_i(data, i, x)` | the number $\ell'(a_i \cdot x, b_i)$ |
# | `grad_i(data, i, x)` | the vector $\nabla f_i(x)$, ridge term included, as a new array |
#
# Here is a kernel, timed as compiled and as the Python function that it came from, `py_func`.

# %%
from time import perf_counter


@njit(boundscheck=True)
def mean_squared_norm(data):
    """The mean of ‖aᵢ‖² over the rows."""
    n, d = data.A.shape
    total = 0.0
    for i in range(n):
        for j in range(d):
            total += data.A[i, j] ** 2
    return total / n


for label, function in [
    ("first call, which compiles", mean_squared_norm),
    ("second call", mean_squared_norm),
    ("py_func, plain Python", mean_squared_norm.py_func),
]:
    began = perf_counter()
    value = function(problem.data)
    print(f"{label:28}{1000 * (perf_counter() - began):8.1f} ms   result {value:.4f}")

# %% [markdown]
# Compiling takes a moment, once. After that the loop is a hundred times faster, or more. Three things
# to remember:
#
# - **Update in place.** `x -= v`, `x[:] = v` and `x[j] = v` change the caller's array. `x = x - v`
#   makes a new array that the caller never sees. Changes to a number, such as `t += 1`, stay inside
#   the kernel too.
# - **Get it right, then make it fast.** Whole-array code with `grad_i` earns full marks. A loop over
#   `j` with `slope_i` makes no new arrays, and is a few times faster.
# - **To debug, remove the `@njit` line.** You get Python's own errors. Put it back for the
#   experiments.
#
# **The randomness is given to you.** `epochs` yields arrays of row numbers, counted from 0. Visit the
# rows of an array in order, repeats included, then yield $x$. An array may have any length. The stubs
# loop over `index_arrays(epochs, problem.n)`, which hands you these arrays, or draws $n$ rows with
# replacement if `epochs` is `None`. Never draw your own. The default steps use `problem.L_max`, the
# largest of the smoothness constants $L_i$ of the $f_i$.
#
# ## Exercise 1: `sgd` (3 points)
#
# For each index $i$, with $\eta$ = `step`,
#
# $$x \leftarrow x - \frac{\eta}{\sqrt{t + 1}}\, \nabla f_i(x).$$
#
# Here $t$ is the number of samples visited before this one. It starts at 0, and it runs on from one
# epoch to the next. There are two places to fill in: the kernel, and its call.

# %% answer="sgd" points=3

# %% [markdown]
# ## Exercise 2: `minibatch_sgd` (3 points)
#
# Cut each array of indices, in order, into batches of `batch_size`. If the last batch is short, it
# still counts. For each batch $S$, with a constant step $\eta$ and $\gamma$ = `momentum`,
#
# $$x^+ = x - \eta\, \nabla f_S(x) + \gamma\,(x - x^-), \qquad
# \nabla f_S(x) = \frac1{|S|} \sum_{i \in S} \nabla f_i(x).$$
#
# $|S|$ is the length of this batch, and $x^-$ is the iterate before $x$. At first $x^- = x_0$, and it
# carries over from one epoch to the next. The kernel's `g` is an array of length $d$ for you to work
# in, if you want one. It holds whatever you last left there.

# %% answer="minibatch_sgd" points=3

# %% [markdown]
# ### Experiment: the noise floor
#
# On the left, mini-batches of 32 with three constant steps. On the right, the middle step again, with
# momentum.


# %% shared=true
from time import perf_counter


def timed_epochs(n, seconds=4):
    """Random epochs, which end early if a kernel is very slow."""
    deadline = perf_counter() + seconds
    for done, indices in enumerate(Epochs(n)):
        if perf_counter() > deadline:
            print(f"A run was cut short after {done} epochs. Does its kernel have @njit?")
            return
        yield indices


def run_epochs(solver, problem, multiple, count=50, **settings):
    """Run `count` epochs with a step of `multiple` / max Lᵢ."""
    step, epochs = multiple / problem.L_max, timed_epochs(problem.n)
    return run(solver, problem, max_iter=count, tol=1e-12, step=step, epochs=epochs, **settings)


# %%
if ready("minibatch_sgd"):
    easy = datasets.lab_problem("logistic", corr=0.3)  # so that every run has time to settle
    by_step = {
        f"step {k:g} / max Lᵢ": run_epochs(minibatch_sgd, easy, k, batch_size=32, momentum=0.0)
        for k in (0.2, 1, 5)
    }
    by_momentum = {
        f"momentum {m:g}": run_epochs(minibatch_sgd, easy, 1, batch_size=32, momentum=m)
        for m in (0.0, 0.8)
    }
    _, (left, right) = plt.subplots(1, 2, figsize=(9.8, 3.6), sharey=True)
    plots.convergence(by_step, "passes", "gap", left)
    plots.convergence(by_momentum, "passes", "gap", right)
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# Each curve falls and then levels off. Why does it level off, and how does the level depend on the
# step? The run with momentum 0.8 looks much like one of the runs on the left: which, and why?

# %% [markdown] question="noise_floor" points=2
# **Model answer.** At $x^*$ the full gradient is zero but a batch's gradient is not, so a constant
# step keeps kicking $x$ away. The curve levels off where the kicks balance the pull towards $x^*$.
# The level is about proportional to the step: a step five times smaller settles about five times
# lower, but takes longer to get there. Momentum adds up past gradients with weights
# $1, \gamma, \gamma^2, \dots$, so it acts like a step of $\eta/(1 - \gamma)$. With $\gamma = 0.8$
# that is $5\eta$, and the run matches the largest step's.
#
# **Marking guide.**
#
# - 1 point: You see that the noise stays at the optimum, and that the level grows with the step.
# - 1 point: You match the momentum to the largest step, and say why. Accept the effective step
#   $\eta/(1 - \gamma)$, or an argument in words that past gradients add up.

# %% [markdown]
# ## Exercise 3: `sag` (3 points)
#
# SAG remembers the last gradient that it saw for each sample, in a table with $n$ rows
# $g_0, \dots, g_{n-1}$. The table is zero at first, and lasts for the whole run. For each index $i$,
# in this order,
#
# $$g_i \leftarrow \nabla f_i(x), \qquad x \leftarrow x - \eta \cdot \frac1n \sum_{k=0}^{n-1} g_k.$$
#
# The mean is over all $n$ rows, even those that are still zero. Summing the table at each step would
# cost as much as a full gradient. Only one row has changed, so bring `mean` up to date in $O(d)$.

# %% answer="sag" points=3

# %% [markdown]
# ## Exercise 4: `saga` (3 points)
#
# SAG's direction is biased, and SAGA mends that. We also use a saving that is open to both methods:
# for our models, a table of $n$ *numbers* $s_0, \dots, s_{n-1}$ can stand for the $n$ gradients. They
# are zero at first, and last for the whole run.
#
# For each index $i$, compute $s = \ell'(a_i \cdot x, b_i)$, and then
#
# $$x \leftarrow x - \eta \Big( (s - s_i)\, a_i + \frac1n \sum_{k=0}^{n-1} s_k a_k + \lambda x \Big),
# \qquad \text{and only then} \quad s_i \leftarrow s.$$
#
# So the step uses the table, and its mean, as they were *before* this sample. The ridge term stays
# out of the table. In the kernel, `slopes` is the table and `mean` is $\frac1n \sum_k s_k a_k$.
# As in SAG, keep `mean` up to date, so that a step costs $O(d)$.

# %% answer="saga" points=3

# %% [markdown]
# ## Exercise 5: `svrg` (3 points)
#
# SVRG keeps no table. Before each array of indices, it takes a snapshot $\tilde x = x$ and computes
# the full gradient there, $\mu = \nabla f(\tilde x)$, with `problem.grad`. Both stay fixed while, for
# each index $i$,
#
# $$x \leftarrow x - \eta \big( \nabla f_i(x) - \nabla f_i(\tilde x) + \mu \big).$$
#
# A step should cost $O(d)$, and no variable should keep a gradient for each sample. Yield the last
# $x$ of the epoch. The next epoch goes on from there.

# %% answer="svrg" points=3

# %% [markdown]
# ## Experiment: every method, by passes and by seconds
#
# A *pass* is $n$ gradients of single samples, the cost of one full gradient. To add your methods from
# lab 1 to the race, paste them here. Without them, their curves are left out.

# %% paste="lab1"
# Optional, and not marked: paste your gd and agd from lab 1 below.

# %% shared=true
STEPS = {"sgd": 10, "minibatch_sgd": 1, "sag": 1, "saga": 1 / 3, "svrg": 1}  # times 1 / max Lᵢ


def race(solvers, problem, count=50):
    """Run each of {name: solver} for `count` epochs or iterations."""
    traces = {}
    for name, solver in solvers.items():
        if name in STEPS:
            extra = {"batch_size": 32, "momentum": 0.0} if name == "minibatch_sgd" else {}
            traces[name] = run_epochs(solver, problem, STEPS[name], count, name=name, **extra)
        else:
            traces[name] = run(solver, problem, max_iter=count, name=name, step=1 / problem.L)
    return traces


# %%
if solvers := finished("gd", "agd", *STEPS):
    traces = race(solvers, problem)
    plots.convergence(traces, "passes")
    plots.convergence(traces, "seconds")
    plt.show()

# %% [markdown]
# The order can change from passes to seconds. A full gradient reads the rows in order, which suits
# the hardware, while your SAG jumps about in the data and in a table just as large.
#
# ### Question 2 (2 points)
#
# Why can SAG, SAGA and SVRG keep a constant step and still reach the optimum, when mini-batch SGD
# cannot? How many passes does an epoch of SVRG cost, and what does SVRG get in return?

# %% [markdown] question="variance" points=2
# **Model answer.** They correct the sample's gradient with remembered ones. As $x$ and the remembered
# points approach $x^*$, the difference between the new and the remembered $\nabla f_i$ goes to 0, and
# the mean goes to $\nabla f(x^*) = 0$. The noise shrinks with the signal, so there is no floor. An
# epoch of SVRG costs three passes: one for $\mu$, and two gradients at each step. In return it needs
# only $O(d)$ memory, with no table.
#
# **Marking guide.**
#
# - 1 point: You say why the variance of the direction goes to 0 at the optimum.
# - ½ point: You count SVRG's passes rightly. Accept three, or two if they say that the snapshot's
#   slopes could be stored.
# - ½ point: You see that SVRG needs no table.

# %% [markdown]
# ## Experiment: what makes a problem hard
#
# We change the ridge $\lambda$, and then the correlation between neighbouring features, on a smaller
# problem. Each title gives $\kappa = \max_i L_i / \mu_*$, where $\mu_*$ is the least eigenvalue of the
# Hessian at the optimum. Compare it with $n = 2000$. Where $\kappa$ is large, the curves of SAGA and
# SVRG lie on top of each other.


# %%
def panels(solvers, problems):
    """One panel for each of {title: problem}."""
    _, axes = plt.subplots(1, len(problems), figsize=(9.8, 3.4), sharey=True)
    for ax, (title, case) in zip(axes, problems.items(), strict=True):
        kappa = case.L_max / np.linalg.eigvalsh(case.hess(case.optimum.x))[0]
        traces = race(solvers, case, count=30)
        plots.convergence(traces, "passes", "gap", ax, f"{title}, κ = {kappa:,.0f}")
        ax.set_xlim(0, 30)
        ax.label_outer()
        ax.get_legend().remove()
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    plt.show()


if solvers := finished("sgd", "sag", "saga", "svrg"):
    small = {"n": 2000, "d": 20}
    ridges = {"λ = 1/n": 1 / 2000, "λ = 1/√n": 2000**-0.5, "λ = 1": 1.0}
    panels(solvers, {k: datasets.lab_problem(lam=lam, **small) for k, lam in ridges.items()})
    small["lam"] = 1 / 2000
    correlations = {f"λ = 1/n, correlation {c}": c for c in (0.1, 0.99)}
    panels(solvers, {k: datasets.lab_problem(corr=c, **small) for k, c in correlations.items()})

# %% [markdown]
# ### Question 3 (2 points)
#
# Theory says that SAG, SAGA and SVRG need about $(n + \kappa) \log(1/\varepsilon)$ steps to reach a
# gap of $\varepsilon$, up to a constant factor. Use this to explain two things in the plots: why a
# high correlation slows them down, and why SAG and SAGA gain so little from $\lambda = 1/\sqrt n$ to
# $\lambda = 1$, although $\kappa$ falls thirtyfold.

# %% [markdown] question="conditioning" points=2
# **Model answer.** Strongly correlated features leave directions in which the data has almost no
# curvature. Then $\mu_*$ falls towards $\lambda$, $\kappa$ grows far beyond $n$, and it sets the rate.
# At $\lambda = 1/\sqrt n$, $\kappa$ is already below $n$, so even $\kappa = 0$ would not
# halve $n + \kappa$. The limit is then how quickly random draws refresh the rows of the table.
#
# **Marking guide.**
#
# - 1 point: You see that correlation lowers the least eigenvalue, and so raises $\kappa$.
# - 1 point: You see that once $\kappa < n$, the term $n$ dominates.
