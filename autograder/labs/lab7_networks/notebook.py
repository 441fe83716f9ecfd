# %% [markdown]
# # Lab 7: Deep networks and adaptive steps
#
# You derive the gradient of a network with many layers, and watch it fade on its way back through
# them. Then you write Adagrad and Adam, which give each weight a step of its own, and find out what
# that can mend and what it cannot.
#
# It goes with chapter 18 of the book, and takes about three hours.

# %% [markdown]
# ## Something to notice
#
# The chapter's network has one hidden layer, and sorts samples into classes. Ours has $K$ = `depth`
# layers, and predicts a number $z$. A sample $a$ has $m$ features, and every layer has $m$ units.
# Starting from $h_0 = a$, for $k = 0, \dots, K - 1$,
#
# $$u_k = W_k h_k + c_k, \qquad h_{k+1} = \gamma\, h_k + \arctan(u_k),
# \qquad \text{and at the end} \quad z = w \cdot h_K.$$
#
# Each $W_k$ is an $m \times m$ matrix, $c_k$ and $w$ are vectors of length $m$, and $\arctan$ acts on
# each entry. The term $\gamma\, h_k$ is a *skip connection*: it carries a layer's input round the
# layer. The number $\gamma$ = `skip` is fixed, and is not learnt. A plain network has $\gamma = 0$,
# and a *residual* one has $\gamma = 1$.
#
# The variable $x$ is all the $W_k$, each row by row, then all the $c_k$, and then $w$. The loss is
# like least squares for a small residual $r$, but grows only as $|r|$ for a large one. There is no
# ridge term:
#
# $$f(x) = \frac1n \sum_{i=0}^{n-1} \ell(z_i - b_i), \qquad \ell(r) = \sqrt{1 + r^2} - 1.$$
#
# Here is the network as a problem. It lacks only its gradient, which you will write. Before any
# training, we show it 512 different samples, and see how much its predictions differ.


# %% shared=true
class DeepNetwork:
    def __init__(self, A, b, depth, skip):
        self.A, self.b, self.depth, self.skip = A, b, depth, skip
        self.n, self.m = A.shape
        self.d = depth * (self.m**2 + self.m) + self.m

    def start(self):
        """Small random weights."""
        return np.random.default_rng(1).normal(0, 0.5 / np.sqrt(self.m), self.d)

    def matrices(self, x):
        """The part of x, or of a gradient, that belongs to each Wₖ."""
        return x[: self.depth * self.m**2].reshape(self.depth, self.m, self.m)

    def predict(self, x, A):
        *biases, w = x[self.depth * self.m**2 :].reshape(-1, self.m)
        h = A
        for W, c in zip(self.matrices(x), biases, strict=True):
            h = self.skip * h + np.arctan(h @ W.T + c)
        return h @ w

    def loss(self, x):
        return np.mean(np.hypot(1, self.predict(x, self.A) - self.b)) - 1

    def grad(self, x):
        return network_grad(x, self.A, self.b, self.depth, self.skip)

    def subset(self, rows):
        return DeepNetwork(self.A[rows], self.b[rows], self.depth, self.skip)


def deep_problem(depth, skip):
    """512 samples of 8 features. No linear model predicts their targets well."""
    A = np.random.default_rng(0).normal(size=(512, 8))
    return DeepNetwork(A, np.sin(2 * A[:, 0]) + A[:, 1] * A[:, 2], depth, skip)


# %%
depths = range(1, 25)
for skip, style in [(0, "o-"), (1, "^-")]:
    networks = [deep_problem(depth, skip) for depth in depths]
    spreads = [np.std(each.predict(each.start(), each.A)) for each in networks]
    plt.semilogy(depths, spreads, style, markersize=4, label=f"γ = {skip}")
plt.gca().set(xlabel="depth $K$", ylabel="standard deviation of the predictions")
plt.legend()
plt.show()

# %% [markdown]
# A deep plain network says much the same whatever it is shown. The residual one still responds. To see
# what that means for training, we need the gradient.
#
# ## Exercise 1: `network_grad` (6 points)
#
# Return $\nabla f(x)$ for this network, by backpropagation, as an array laid out like $x$. `A` has
# shape `(n, m)`, with a sample in each row, and `b` has shape `(n,)`. The depth is at least 1, and
# `skip` may be any number. The stub takes $x$ apart into `W[k]`, `c[k]` and `w`, and puts your
# gradient together again.
#
# Work on paper first, for one sample, with the chapter's three rules. Write $\nabla_z$ for the
# gradient of that sample's loss with respect to $z$, and likewise for the rest.
#
# 1. Find $\nabla_z$, and from it the gradients for $w$ and for $h_K$.
# 2. Suppose that you know the gradient for $h_{k+1}$. Find those for $u_k$, $W_k$ and $c_k$.
# 3. Find the gradient for $h_k$, so that you can repeat step 2 a layer earlier.
#
# Then take the mean over the samples. A loop over them earns full marks, but the experiments run far
# faster if you treat all the rows at once, as `predict` does.
#
# The work should grow in proportion to the depth, so go forwards once and backwards once. Finite
# differences are not accepted. Your function must not use `DeepNetwork`, or call `predict`.

# %% answer="network_grad" points=6

# %% [markdown]
# ### Experiment: the gradient, layer by layer
#
# We take a network of 32 layers at its random start. First comes lab 1's test of a gradient, by a
# central difference. Then we plot the typical size of an entry of the gradient for each $W_k$.


# %% shared=true
def sizes_by_layer(network, vector):
    """The root mean square of the entries that belong to each Wₖ."""
    return np.sqrt(np.mean(network.matrices(vector) ** 2, axis=(1, 2)))


# %%
if ready("network_grad"):
    for skip, style in [(0, "o-"), (1, "^-"), (0.5, "s--")]:
        network = deep_problem(32, skip)
        x = network.start()
        gradient = network.grad(x)
        move = 1e-6 * np.random.default_rng(2).normal(size=network.d)
        error = (network.loss(x + move) - network.loss(x - move)) / (2 * gradient @ move) - 1
        print(f"γ = {skip}: the central difference agrees to {abs(error):.0e}")
        plt.semilogy(sizes_by_layer(network, gradient), style, markersize=4, label=f"γ = {skip}")
    plt.gca().set(xlabel="layer $k$", ylabel="size of the gradient for $W_k$")
    plt.legend()
    plt.show()

# %% [markdown]
# ### Question 1 (2 points)
#
# For $\gamma = 0$, estimate from the plot the factor by which the gradient shrinks from one layer to
# the one before. Account for it from your step 3, given that the entries of each $W_k$ start with a
# variance of $0.25/m$. Why does $\gamma = 1$ prevent the shrinking, when $\gamma = 0.5$ does not?

# %% [markdown] question="vanishing" points=2
# **Model answer.** The gradient falls by about eight powers of ten over 31 layers, a factor of about
# 0.5 a layer. Each step back multiplies it by the slopes of $\arctan$, which are at most 1, and then
# by $W_k^\top$. An entry of that product is a sum of $m$ terms, so its variance is multiplied by
# $m \cdot 0.25/m$, and its size by 0.5. The factors compound. The skip connection adds $\gamma$ times
# the gradient itself. With $\gamma = 1$ that is a path to every layer on which nothing shrinks. With
# $\gamma = 0.5$ that path too halves at each layer. The two parts together give about
# $\sqrt{0.5^2 + 0.5^2} \approx 0.7$, which is still below 1.
#
# **Marking guide.**
#
# - 1 point: You find a factor of about 0.5, and trace it to the repeated product with $W_k^\top$.
#   Accept 0.35 to 0.65, and an argument in words from the size of the weights.
# - 1 point: You see that the skip path multiplies the gradient by $\gamma$ at each layer, so that it
#   too fades if $\gamma < 1$.

# %% [markdown]
# ## Exercise 2: `adagrad` (3 points)
#
# No one step suits gradients of such different sizes. Adagrad divides each coordinate's step by the
# size of the gradients that it has met there.
#
# As in lab 2, the stub's loop hands you one array of row numbers for each epoch. It may have any
# length, and may repeat a row. Cut it, in order, into batches of `batch_size`. If the last batch is
# short, it still counts. For each batch, let $g$ be `problem.subset(batch).grad(x)`. That is already a
# mean over the batch, with the ridge term if there is one. Then, with $\eta$ = `step`, in this order,
#
# $$v \leftarrow v + g^2, \qquad x \leftarrow x - \eta\, \frac{g}{\sqrt v + \varepsilon}.$$
#
# Squares, roots and quotients act entry by entry. The vector $v$ is zero at first, and lasts for the
# whole run. Take $\varepsilon = 10^{-8}$, outside the root: the check tries gradients that are as
# small as that, as our network has. Yield $x$ once an epoch.
#
# The problem may be a network, which has no `problem.data`. So use `subset` and `grad`, and no numba.

# %% answer="adagrad" points=3

# %% [markdown]
# ### Experiment: turn the problem round
#
# We leave networks for a moment, for least squares with 8 independent features, whose scales run from
# 1 down to 0.01. Then we *rotate* it: $A$ becomes $AQ$, for a random orthogonal $Q$. The bowl keeps its
# shape, its condition number and its distance from the start, and only points another way. Each
# method gets 30 epochs at each of several steps. Runs that diverge are left out.


# %% shared=true
def plain_sgd(problem, x0, step, epochs, batch_size):
    """For comparison. It can take only epochs that are a whole number of batches."""
    x = x0
    for rows in epochs:
        for part in map(problem.subset, rows.reshape(-1, batch_size)):
            x = x - step * part.grad(x)
        yield x


def train(solver, problem, x0, step, count):
    """Run `count` epochs, on the same batches of 32 every time."""
    settings = {"step": step, "epochs": Epochs(problem.n, shuffle=True), "batch_size": 32}
    with quietly():
        return run(solver, problem, x0, max_iter=count, tol=0, **settings)


COLORS = {name: plots.color(name) for name in ("adagrad", "adam")}
COLORS["SGD"] = plots.color("minibatch_sgd")

# %%
if ready("adagrad"):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(512, 8))
    b = features.sum(axis=1) + 0.1 * rng.normal(size=512)
    A = features * np.geomspace(1, 0.01, 8)
    Q = np.linalg.qr(rng.normal(size=(8, 8))).Q
    steps = np.geomspace(0.03, 100, 8)
    _, axes = plt.subplots(1, 2, figsize=(9.8, 3.6), sharex=True, sharey=True)
    for ax, (title, matrix) in zip(axes, {"as it is": A, "rotated": A @ Q}.items(), strict=True):
        problem = LeastSquares(matrix, b)
        for name, solver, style in [("SGD", plain_sgd, "o-"), ("adagrad", adagrad, "s-.")]:
            traces = [train(solver, problem, np.zeros(8), step, 30) for step in steps]
            gaps = [np.nan if t.status == "diverged" else t.gaps[-1] for t in traces]
            ax.loglog(steps, gaps, style, color=COLORS[name], label=name)
        ax.set(xlabel="step η", title=f"{title}, κ = {np.linalg.cond(matrix) ** 2:,.0f}")
    axes[0].set_ylabel("$f(x) - f^*$ after 30 epochs")
    axes[0].legend()
    plt.show()

# %% [markdown]
# ### Question 2 (2 points)
#
# What does the rotation do to each method's best result, and why? What does that tell you about the
# kind of ill-conditioning that Adagrad can mend?

# %% [markdown] question="rotation" points=2
# **Model answer.** SGD's curve does not change. Its gradients turn with the problem, and it multiplies
# them by one number, so its whole path just turns too. Adagrad's best gap is a thousand times
# smaller than SGD's before the rotation, and only about half of SGD's after it. It rescales each
# coordinate, which is a diagonal change of variables. At first the flat directions are coordinates,
# with small gradients of their own, so they get long steps. After the rotation every coordinate holds
# some of the steep direction, so the entries of $v$ are all large, and no step is long. Adagrad mends
# features of different scales, but not correlated ones.
#
# **Marking guide.**
#
# - 1 point: You see that SGD is unchanged, and say why: its steps turn with the problem.
# - 1 point: You see that Adagrad loses most of its lead, because a step for each coordinate helps
#   only if the steep and flat directions lie along the axes. Accept "a diagonal preconditioner".

# %% [markdown]
# ## Exercise 3: `adam` (3 points)
#
# Adam puts an average in place of Adagrad's sum, so that it can forget, and it averages the gradient
# too. The batches and their gradients $g$ are as in exercise 2. For each batch, in this order,
#
# $$t \leftarrow t + 1, \qquad m \leftarrow \beta_1 m + (1 - \beta_1)\, g, \qquad
# v \leftarrow \beta_2 v + (1 - \beta_2)\, g^2,$$
#
# $$\hat m = \frac{m}{1 - \beta_1^t}, \qquad \hat v = \frac{v}{1 - \beta_2^t}, \qquad
# x \leftarrow x - \eta\, \frac{\hat m}{\sqrt{\hat v} + \varepsilon}.$$
#
# Here $m$ is a vector, and no longer the network's width. It, $v$ and $t$ are zero at first, and all
# three run on from one epoch to the next. Take $\beta_1 = 0.9$, $\beta_2 = 0.999$ and
# $\varepsilon = 10^{-8}$, which is added to the root of $\hat v$. Some libraries put it elsewhere, and
# the check can tell. Yield $x$ once an epoch.

# %% answer="adam" points=3

# %% [markdown]
# ### Experiment: can Adam stand in for a skip connection?
#
# First, a single step on all the data, with $\eta = 0.01$, in a plain network of 32 layers. How far
# do the weights of each layer move?

# %%
if ready("network_grad", "adam"):
    network = deep_problem(32, 0)
    x0 = network.start()
    for name, solver, style in [("SGD", plain_sgd, "o-"), ("adam", adam, "s--")]:
        x1 = next(solver(network, x0.copy(), 0.01, [np.arange(network.n)], network.n))
        moves = sizes_by_layer(network, x1 - x0)
        plt.semilogy(moves, style, color=COLORS[name], markersize=4, label=name)
    plt.gca().set(xlabel="layer $k$", ylabel="size of the first move of $W_k$")
    plt.legend()
    plt.show()

# %% [markdown]
# Now we train networks of 16 layers, with and without skip connections. Each method tries three
# steps, and we draw its best run. The dotted line is the loss of a constant prediction, the mean of
# the targets.

# %%
if ready("network_grad"):
    solvers = {"SGD": plain_sgd} | finished("adagrad", "adam")
    steps = {"SGD": (0.01, 0.1, 0.3), "adagrad": (0.01, 0.03, 0.1), "adam": (0.001, 0.003, 0.01)}
    styles = {"SGD": "-", "adagrad": "-.", "adam": "--"}
    _, axes = plt.subplots(1, 2, figsize=(9.8, 3.6), sharey=True)
    for ax, skip in zip(axes, (0, 1), strict=True):
        network = deep_problem(16, skip)
        x0 = network.start()
        for name, solver in solvers.items():
            traces = {step: train(solver, network, x0, step, 25) for step in steps[name]}
            best = min(traces, key=lambda step: traces[step].loss)
            label = f"{name}, η = {best}"
            ax.plot(traces[best].losses, styles[name], color=COLORS[name], label=label)
        constant = np.mean(np.hypot(1, network.b - network.b.mean())) - 1
        ax.axhline(constant, color="black", linestyle=":", linewidth=1)
        ax.set(xlabel="epochs", title=f"γ = {skip}", ylim=(0, 0.9))
        ax.legend(loc="upper right")
    axes[0].set_ylabel("training loss")
    plt.show()

# %% [markdown]
# ### Question 3 (2 points)
#
# In the plot of the first move, Adam's curve is level over the later layers, and bends down towards
# the earlier ones. Explain the height of the level part, and the place of the bend. Then use the
# training curves: which does more for the deep network, Adam or the skip connections, and what can a
# step for each weight not mend?

# %% [markdown] question="first_move" points=2
# **Model answer.** At $t = 1$ we have $\hat m = g$ and $\hat v = g^2$, so a weight moves by
# $\eta\, |g| / (|g| + \varepsilon)$. That is $\eta = 0.01$ wherever $|g|$ is well above $\varepsilon$.
# The bend is where $|g|$ falls to $10^{-8}$, which is where SGD's move is $10^{-10}$. Before it the
# move is $\eta\, |g| / \varepsilon$, parallel to SGD's. The skip connections do more: with them even
# SGD ends far below Adam without them. Adam gets the plain network off the constant prediction, where
# SGD stays. But it only rescales the gradient. It does not change how the input fades on its way
# forwards, as in the first figure, so the later layers start with almost nothing to learn from.
#
# **Marking guide.**
#
# - ½ point: You explain that the level is $\eta$, since the size of $g$ cancels.
# - ½ point: You place the bend where the gradient is about $\varepsilon$.
# - 1 point: You see that the skip connections do more, and give a reason. Accept the input that fades
#   on its way forwards, or that rescaling a gradient does not make its direction more useful.
