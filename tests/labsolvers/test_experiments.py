"""The `plots`, `tuning` and `comparison` modules."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color, to_rgb
from scipy import stats
from scipy.optimize import rosen, rosen_der

from labsolvers import (
    L1,
    Box,
    Composite,
    Hinge,
    Logistic,
    SpherePenalty,
    comparison,
    datasets,
    growing_samples,
    plots,
    run,
    solvers,
    tuning,
)

SQUARES = datasets.lab_problem("least_squares", n=300, d=2)
LOGISTIC = datasets.lab_problem(n=300, d=4)
random_search = partial(tuning.random_search, progress=False)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_convergence_plot_data_and_colors():
    traces = [run(solvers.svrg, LOGISTIC, max_iter=3), run(solvers.gd, LOGISTIC, name="custom")]
    gaps, distances = plots.convergence(traces, x="passes")
    assert gaps.lines[0].get_xydata() == pytest.approx(np.c_[traces[0].passes, traces[0].gaps])
    assert distances.lines[1].get_ydata() == pytest.approx(traces[1].distances)
    assert same_color(gaps.lines[1].get_color(), plots.color("gd"))
    assert gaps.get_yscale() == "log"


def test_paths_distinguishes_runs_of_one_method():
    with pytest.warns(UserWarning, match="diverged"):
        traces = {k: run(solvers.gd, SQUARES, step=k / SQUARES.L) for k in (0.5, 1, 3)}
    lines = plots.paths(traces).lines[:3]
    assert len({line.get_color() for line in lines}) == 3
    assert [line.get_label() for line in lines] == ["0.5", "1", "3 (diverged)"]
    assert lines[0].get_xydata() == pytest.approx(traces[0.5].iterates)


def test_plots_reject_invalid_arguments():
    trace = run(solvers.gd, LOGISTIC)
    with pytest.raises(ValueError, match="2 features"):
        plots.paths(trace)
    with pytest.raises(ValueError, match="iterations, passes, seconds"):
        plots.convergence(trace, x="time")


def test_sweep_sorts_trials_and_handles_divergence(capsys):
    steps = np.array([5, 0.01, 1]) / SQUARES.L
    search = tuning.sweep(solvers.gd, SQUARES, "step", steps, max_iter=10)
    assert list(search.table.step) == list(steps[::-1])
    assert list(search.table.status) == ["max_iter", "max_iter", "diverged"]
    assert run(solvers.gd, SQUARES, max_iter=10, **search.best).loss == search.traces[0].loss
    assert "3/3" in capsys.readouterr().out
    with pytest.raises(ValueError, match="Every trial diverged"):
        _ = tuning.sweep(solvers.gd, SQUARES, "step", steps[:1]).best


def test_sweep_ranks_converged_trials_by_passes():
    steps = np.array([0.1, 1, 0.3]) / SQUARES.L
    table = tuning.sweep(solvers.gd, SQUARES, "step", steps, max_iter=10_000, tol=1e-6).table
    assert list(table.step) == sorted(steps, reverse=True)
    assert table.loss.is_monotonic_increasing


def test_random_search_is_seeded_and_lazy():
    space = {"step": stats.loguniform(1e-3, 0.1), "epochs.seed": range(10**15)}
    space |= {"batch_size": range(1, 10**9), "momentum": [0, 0.5]}
    first, repeated, other = (
        random_search(solvers.minibatch_sgd, SQUARES, space, 4, seed, max_iter=2)
        for seed in (0, 0, 1)
    )
    assert first.settings == repeated.settings != other.settings
    assert len(first.table) == 4
    assert len(random_search(solvers.gd, SQUARES, {"step": [0.1, 0.2]}).table) == 2


def test_dotted_names_set_nested_fields():
    penalised = SpherePenalty(LOGISTIC, 1, 1)
    space = {"problem.weight": [3], "line_search.step": [0.3], "samples.gradient_size": [30]}
    trace = random_search(solvers.subsampled_newton, penalised, space, max_iter=1).traces[0]
    samples = replace(growing_samples(LOGISTIC), gradient_size=30)
    settings = {"samples": samples, "line_search": partial(solvers.backtracking, step=0.3)}
    expected = run(solvers.subsampled_newton, SpherePenalty(LOGISTIC, 1, 3), None, 1, **settings)
    assert np.array_equal(trace.x, expected.x)


def test_unknown_setting_error_lists_parameters():
    with pytest.raises(ValueError, match=r"no setting 'c'.*line_search"):
        tuning.sweep(solvers.newton, LOGISTIC, "c", [0.1])


def test_sweep_epochs_of_custom_coordinate_solver():
    def run_custom_solver(problem, x0, epochs=None):
        yield from solvers.coordinate_descent(problem, x0, epochs)

    search = tuning.sweep(
        run_custom_solver, LOGISTIC, "epochs.length", [2, 8], progress=False, max_iter=1
    )
    assert sorted(search.table.passes) == [0.5, 2]


def test_search_over_term_keeps_classes_and_columns():
    frame, labels = pd.DataFrame(LOGISTIC.A, columns=[*"abcd"]), np.where(LOGISTIC.b > 0, "y", "n")
    problem = Composite(Logistic(frame, labels), L1(1))
    space = {"problem.term.weight": [0.01], "problem.smooth.lam": [0.1]}
    trace = random_search(solvers.ista, problem, space).traces[0]
    assert (trace.problem.term.weight, trace.problem.smooth.lam) == (0.01, 0.1)
    expected = np.where(LOGISTIC.A @ trace.x > 0, "y", "n")
    assert list(trace.problem.predict(trace.x, frame[[*"dcba"]])) == list(expected)


def run_gd_with_tol_setting(problem, x0, tol=0.5):
    return solvers.gd(problem, x0, tol)


def test_solver_setting_named_tol():
    search = tuning.sweep(
        run_gd_with_tol_setting, LOGISTIC, "tol", [0.25], progress=False, max_iter=3
    )
    assert search.traces[0].loss == run(solvers.gd, LOGISTIC, max_iter=3, step=0.25).loss
    result = comparison.compare(LOGISTIC, [run_gd_with_tol_setting], max_iter=3)
    assert (
        result.traces["run_gd_with_tol_setting"].loss
        == run(solvers.gd, LOGISTIC, max_iter=3, step=0.5).loss
    )


def test_plot_and_compare_without_optimum():
    problem = SimpleNamespace(loss=rosen, grad=rosen_der)
    result = comparison.compare(problem, [solvers.bfgs, solvers.minimize], [-1.2, 1])
    assert result.table.gap.min() == 0
    assert len(result.plot().lines) == 6
    trace = result.traces["bfgs"]
    assert plots.convergence(trace)[0].lines[0].get_ydata() == pytest.approx(trace.losses)
    with pytest.raises(ValueError, match=r'need an optimum.*y="loss"'):
        plots.convergence(trace, y="gap")


def test_paths_shades_infeasible_region():
    ax = plots.paths(run(solvers.frank_wolfe, Composite(SQUARES, Box(-0.1, 0.1)), max_iter=5))
    assert [contours.filled for contours in ax.collections] == [True, False]


@pytest.mark.parametrize(
    ("solver", "problem", "baseline_count"),
    [
        (solvers.newton, LOGISTIC, 6),
        (solvers.newton, replace(LOGISTIC, intercept=True), 6),
        (solvers.newton, replace(SQUARES, intercept=True), 5),
        (solvers.newton, SpherePenalty(LOGISTIC, 4, 0.1), 4),
        (solvers.fista, Composite(replace(SQUARES, intercept=True), L1(0.05)), 1),
        (solvers.dual_coordinate_ascent, Hinge(LOGISTIC.A, LOGISTIC.b, 0.1), 1),
    ],
)
def test_compare_shares_x0_and_converges(solver, problem, baseline_count):
    x0 = np.full(problem.d, 0.1)
    result = comparison.compare(problem, [solver, solvers.minimize], x0, max_iter=2000)
    table = result.table
    assert list(table.columns) == ["loss", "gap", "passes", "seconds", "status"]
    assert (
        len(table) == len({line.get_color() for line in result.plot().lines}) == 2 + baseline_count
    )
    assert (table.gap < 1e-8).all()
    assert (table.status == "converged").sum() >= len(table) - 2  # SciPy may stop earlier
    for trace in result.traces.values():
        assert np.array_equal(trace.iterates[0], x0)


def test_palette_contrast_on_light_and_dark_backgrounds():
    def compute_luminance(color):  # WCAG 2 relative luminance, plus its 0.05 for flare
        rgb = np.array(to_rgb(color))
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    lines = plots.convergence([run(solvers.gd, SQUARES, max_iter=2)] * 12, y="gap").lines
    colors = {line.get_color() for line in lines}
    assert len(colors) == 12
    for color in colors | set(map(plots.color, solvers.__all__)):
        assert (
            3 * compute_luminance("#121212")
            <= compute_luminance(color)
            <= compute_luminance("white") / 3
        )
