# %% [markdown]
# # Lab 4: Second-order methods at scale
#
# Newton's method takes few steps, but each reads all the data and builds a matrix. You write three
# methods that economise: on rows, on the matrix, and on Hessians altogether. Then you tune them, add a
# constraint, and race them against SciPy and scikit-learn.
#
# It goes with chapters 11 to 14 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# This lab's problem is logistic regression with 30,000 rows, 26 features and no ridge.
# `problem.subset(rows)` is the same model on some rows alone. Its loss is their *mean*, so it needs no
# rescaling. Close to the optimum, how well does a random subset estimate the derivatives?

# %% shared=true
problem = Logistic(*datasets.study_data())
print(problem)

# %%
point = 0.98 * problem.optimum.x
sizes = [100, 300, 1000, 3000, 10_000, 20_000]
rng = np.random.default_rng(0)
for label, method, style in [("gradient", "grad", "o-"), ("Hessian", "hess", "s--")]:
    exact = getattr(problem, method)(point)
    errors = []
    for size in sizes:
        parts = [problem.subset(rng.choice(problem.n, size, replace=False)) for _ in range(10)]
        errors.append(np.mean([np.linalg.norm(getattr(p, method)(point) - exact) for p in parts]))
    plt.loglog(sizes, errors / np.linalg.norm(exact), style, label=label)
plt.gca().set(xlabel="rows in the subset", ylabel="relative error")
plt.legend()
plt.show()

# %% [markdown]
# A few thousand rows give a fair Hessian. The gradient is another matter: it is nearly zero here, so
# even with most of the rows its error is larger than it is. The two deserve different samples.
#
# ## Your tools from lab 3
#
# The exercises do not need these, since each check passes in its own line search and update. The
# experiments do. Paste yours if you have them, and run the next two cells. SciPy stands in for any that
# is left out.

# %% paste="lab3"
# Optional, and not marked: paste your armijo, bfgs_update and sr1_update from lab 3 below.

# %% shared=true
from functools import partial

from scipy import optimize


def scipy_search(f, x, p, slope):
    """The full step if it lowers f, and otherwise the best one from 0 to 1."""
    if f(x) + 1e-14 >= f(x + p):
        return 1.0
    return optimize.minimize_scalar(lambda a: f(x + a * p), bounds=(0, 1)).x


def scipy_update(rule, B, s, y):
    if not y.any():
        return B
    estimate = rule(init_scale=(B + B.T) / 2)
    estimate.initialize(len(s), "hess")
    estimate.update(s, y)
    return estimate.get_matrix()


yours = finished("armijo", "bfgs_update", "sr1_update")
search = yours.get("armijo", scipy_search)
updates = {
    "BFGS": yours.get("bfgs_update", partial(scipy_update, optimize.BFGS)),
    "SR1": yours.get("sr1_update", partial(scipy_update, optimize.SR1)),
}

# %% [markdown]
# ## Exercise 1: `subsampled_newton` (3 points)
#
# `samples` yields pairs of arrays of row numbers: the gradient rows $S$, then the Hessian rows $T$.
# Write $f_S$ for `problem.subset(S)`, which has its own `loss`, `grad` and `hess`. For each pair,
#
# $$g = \nabla f_S(x), \qquad \text{solve } \nabla^2 f_T(x)\, p = -g, \qquad x \leftarrow x + \alpha p,$$
#
# and yield $x$. Get $\alpha$ from one call of `line_search(f, x, p, g @ p)`, where `f` is the **loss
# on the gradient rows**. Never use the full data, and never draw rows of your own.
#
# `solve_positive(H, g)` returns the $v$ with $Hv = g$, and copes when a small sample makes $H$
# singular. `growing_samples`, in the stub, only supplies a default for `samples`.

# %% answer="subsampled_newton" points=3

# %% [markdown]
# ### Experiment: which sample matters?
#
# `Samples(n, gradient_size, hessian_size, growth)` draws the rows. Both sizes are multiplied by
# `growth` at each step, until they reach $n$.

# %%
if ready("subsampled_newton"):
    everything = problem.n
    plans = {
        "3,000 for g, all for H": Samples(problem.n, 3000, everything),
        "10,000 for g, all for H": Samples(problem.n, 10_000, everything),
        "all for g, 3,000 for H": Samples(problem.n, everything, 3000),
        "both grow from 1,500": Samples(problem.n, 1500, 1500, growth=1.5),
    }
    with quietly():
        traces = {
            label: run(subsampled_newton, problem, max_iter=25, samples=plan, line_search=search)
            for label, plan in plans.items()
        }
    plots.convergence(traces, "passes")
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# A sampled gradient stops the method short of the optimum, even with the exact Hessian. A sampled
# Hessian does not. Why? And why is it wise to start with small samples and let them grow?

# %% [markdown] question="samples" points=2
# **Model answer.** The gradient decides where the method can rest. With a sample $S$, each step heads
# for the minimiser of $f_S$, which is off by about $1/\sqrt{|S|}$, so the gap levels off at about
# $1/|S|$. With the exact gradient, any positive definite matrix gives a direction of descent that is
# zero only at $x^*$. A poor Hessian costs speed, but not accuracy. Far from the optimum the gradient is
# much larger than its sampling error, so small samples make the same progress for less. The full data
# is needed only for the last few steps.
#
# **Marking guide.**
#
# - 1 point: You see that the gradient sets the fixed point, and the Hessian only the rate.
# - 1 point: You see that early on, the signal is large compared with the noise.

# %% [markdown]
# ## Exercise 2: `newton_cg` (5 points)
#
# Subsampling still builds a $d \times d$ matrix. A *Hessian-free* method never does. It solves
# $Hp = -g$ roughly, by conjugate gradients (CG), which needs only products $Hv$. Get those from
# `problem.hvp(x, v)`, one for each round. Never call `hess`, or build $H$ from products.
#
# **The direction**, in `newton_cg_direction`. Start with $p = 0$ and $r = v = -g$. Then, at most `max_cg` times:
#
# 1. Compute $Hv$. If $v^\top H v \le 0$, stop: return $-g$ if this is the first round, and the
#    present $p$ if it is not.
# 2. With $a = (r^\top r) / (v^\top H v)$, set $p \leftarrow p + a v$ and $r^+ = r - a\, Hv$.
# 3. If $\|r^+\| \le \min\!\big(\tfrac12, \sqrt{\|g\|}\big)\, \|g\|$, stop and return $p$.
# 4. Set $v \leftarrow r^+ + \big(\|r^+\|^2 / \|r\|^2\big)\, v$, and then $r \leftarrow r^+$.
#
# If the rounds run out, return the present $p$. All norms are Euclidean.
#
# **The step**, in `newton_cg`. `subproblems(problem, samples)` yields two problems at a time: `batch`, on the gradient
# rows, and `hessian_batch`, on the Hessian rows. If `samples` is `None`, both are the whole problem.
# As in exercise 1, $g$ and the line search use the first, the products use the second, and
# $x \leftarrow x + \alpha p$.

# %% answer="newton_cg" points=5

# %% [markdown]
# ## Exercise 3: `stochastic_quasi_newton` (4 points)
#
# Now compute one Hessian, and learn the rest. `samples` yields pairs $(S, T)$ as before. On the
# **first** pair only, set $B = \nabla^2 f_T(x_0)$. Then for every pair, the first included,
#
# 1. Compute $g = \nabla f_S(x)$, and solve $Bp = -g$. Use `solve_positive`, since SR1 can make $B$
#    indefinite.
# 2. Get $\alpha$ from the line search on $f_S$, as in exercise 1. The step is $s = \alpha p$.
# 3. Compute $y = \nabla f_S(x + s) - g$. **Both** gradients use the same rows $S$.
# 4. Set $x \leftarrow x + s$ and $B \leftarrow$ `update(B, s, y)`, and yield $x$.
#
# Call the argument `update` after every step: it decides for itself when to skip.

# %% answer="stochastic_quasi_newton" points=4

# %% [markdown]
# ### Experiment: two updates, two plans
#
# The samples decide where the method ends up. The update only changes how soon it gets there.

# %%
if ready("stochastic_quasi_newton"):
    traces = {}
    for label, growth in [("3,000 rows", 1.0), ("growing", 1.3)]:
        for rule, update in updates.items():
            plan = Samples(problem.n, 3000, 1000, growth)
            settings = {"samples": plan, "line_search": search, "update": update}
            with quietly():
                trace = run(stochastic_quasi_newton, problem, max_iter=50, tol=1e-7, **settings)
            traces[f"{rule}, {label}"] = trace
    plots.convergence(traces, "passes")
    plt.show()

# %% [markdown]
# ### Experiment: a random search
#
# This method has too many settings to try in every combination. So we draw 20 combinations
# at random, give each 30 steps, and sort them by their final loss. If you pasted `armijo`, its
# constants are searched too.

# %%
from scipy import stats

from labsolvers import tuning

if ready("stochastic_quasi_newton"):
    space = {
        "samples.gradient_size": [300, 1000, 3000],
        "samples.hessian_size": [100, 300, 1000],
        "samples.growth": [1.0, 1.05, 1.1, 1.2],
    }
    if "armijo" in yours:
        space |= {
            "line_search.c": stats.loguniform(1e-5, 0.3),
            "line_search.shrink": [0.2, 0.5, 0.8],
        }
    fixed = {"samples": Samples(problem.n, 1, 1), "line_search": search, "update": updates["BFGS"]}
    trials = tuning.random_search(stochastic_quasi_newton, problem, space, max_iter=30, **fixed)
    table = trials.table.assign(gap=[trace.gaps[-1] for trace in trials.traces])
    table = table[[*space, "gap", "passes"]].rename(columns=lambda name: name.split(".")[-1])
    display(table.style.format("{:.4g}").hide())

# %% [markdown]
# ### Question 2 (2 points)
#
# Which settings matter, and which hardly do? The table ranks the trials after an equal number of
# steps. Why is that unfair, and what would be fairer?

# %% [markdown] question="tuning" points=2
# **Model answer.** The growth and the first gradient size matter most, since together they set the
# size of the last samples, and so the noise floor. The size of the one Hessian sample and Armijo's
# constants matter little. The best trials also read many times more data than the worst, so an equal
# number of steps rewards expense. It would be fairer to compare gaps at equal passes or seconds, or
# the cost of reaching a set gap, and to repeat each trial with several seeds.
#
# **Marking guide.**
#
# - 1 point: You read from your own table that the growth and the gradient size matter most.
# - 1 point: You see that steps differ in cost, and that a budget of passes or time would mend that.

# %% [markdown]
# ## Experiment: a constraint, by penalty
#
# Suppose that we want $\|x\|^2 = 100$, much less than at the free optimum. `SpherePenalty` adds
# $w\,(\|x\|^2 - 100)^2$ to the loss. With a large $w$ the sum curves downwards near 0, which is where
# CG's test of curvature earns its place. We raise the weight $w$, and start from 0 each time.

# %%
if ready("newton_cg"):
    print(f"With no penalty, ‖x‖² = {problem.optimum.x @ problem.optimum.x:.0f}.")
    rows = []
    for nw in (0.3, 1, 10, 100, 1000):
        penalised = SpherePenalty(problem, radius2=100, weight=nw / problem.n)
        trace = run(newton_cg, penalised, tol=1e-6, line_search=search, max_cg=50, samples=None)
        kappa = np.linalg.cond(penalised.hess(trace.x))
        rows.append([nw, trace.x @ trace.x - 100, kappa, trace.iterations, trace.passes[-1]])
    table = pd.DataFrame(rows, columns=["n·w", "‖x‖² − 100", "condition number", "steps", "passes"])
    display(table.style.format("{:.4g}").hide())

# %% [markdown]
# ### Question 3 (2 points)
#
# How does the error in the constraint depend on $w$, and why is it never 0? What is the price of a
# large $w$, and how could you pay less?

# %% [markdown] question="penalty" points=2
# **Model answer.** The error falls like $1/w$. At the optimum, the penalty's gradient
# $4w(\|x\|^2 - 100)\,x$ must cancel the loss's, which is not zero there, so $w$ times the error tends
# to a constant. A large $w$ adds the curvature $8w\|x\|^2$ across the sphere and none along it, so the
# condition number soon grows like $w$. The valley is narrow and curved, and a solver tends to need more
# steps. It is cheaper to raise $w$ in stages, starting each solve from the last answer, or to use an
# augmented Lagrangian.
#
# **Marking guide.**
#
# - 1 point: You find $1/w$, from the balance of the two gradients.
# - ½ point: You see that the conditioning gets worse.
# - ½ point: Your remedy is sound. Accept warm starts, multipliers or the like.

# %% [markdown]
# ## Experiment: the race
#
# Your methods against the libraries. All start from 0 on one thread, SciPy is given the same
# gradients, and all stop at $\|\nabla f\| \le 10^{-7}$. The study data has independent features. The
# second problem has the same size, but its features are strongly correlated. Times vary from run to
# run, so run the cell twice. scikit-learn does not report its passes.

# %%
from labsolvers import comparison

if solvers := finished("subsampled_newton", "newton_cg", "stochastic_quasi_newton"):
    growing = Samples(problem.n, 3000, 1000, growth=1.5)
    settings = {
        "subsampled_newton": {"samples": growing},
        "newton_cg": {"max_cg": 50, "samples": None},
        "stochastic_quasi_newton": {"samples": growing, "update": updates["BFGS"]},
    }
    runners = {
        k: partial(solver, line_search=search, **settings[k]) for k, solver in solvers.items()
    }
    correlated = datasets.lab_problem(n=problem.n, d=problem.d, corr=0.99, lam=1 / problem.n)
    for title, case in [("Study data", problem), ("Correlated features", correlated)]:
        kappa = np.linalg.cond(case.hess(case.optimum.x))
        race = comparison.compare(case, runners, max_iter=500, tol=1e-7)
        race.plot(title=f"{title}: condition number {kappa:,.0f}")
        plt.show()
        display(race.table)

# %% [markdown]
# ### Question 4 (2 points)
#
# Compare `subsampled_newton` with SciPy's L-BFGS-B on the two problems, in passes and in seconds, and
# explain the change. Then describe a problem on which you would expect `newton_cg` to beat
# `subsampled_newton`, and say why.

# %% [markdown] question="race" points=2
# **Model answer.** The study data is fairly well conditioned, so L-BFGS-B needs only about 20 passes. Its
# passes are cheaper than those that form a Hessian, so it is about as quick as subsampled Newton,
# or quicker. With correlated features it needs several times as many passes, while Newton's steps do not
# depend on the conditioning, and subsampled Newton wins. Newton-CG would beat it with many thousands
# of features, where a Hessian costs $O(nd^2)$ to form, $O(d^3)$ to solve and $O(d^2)$ to store, while
# a product costs $O(nd)$.
#
# **Marking guide.**
#
# - 1 point: You see that conditioning slows L-BFGS-B, and not Newton's method.
# - 1 point: You choose a large $d$, and give the costs. Do not mark the order in seconds, which
#   depends on the machine.
