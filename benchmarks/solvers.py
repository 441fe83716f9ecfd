"""Time labsolvers against baseline libraries, through their public APIs, on one thread.

    python benchmarks/solvers.py [smooth] [sparse] [svm] [methods] [epochs] [scaling] [--quick]

Times are CPU time, and ours include building the problem. Each baseline gets the loosest tolerance
that reaches a relative gap of 1e-8. celer, glum, skglm and snapml are included if installed.
"""

import argparse
import importlib.util
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn import linear_model, svm
from threadpoolctl import threadpool_limits

from labsolvers import L1, Composite, Hinge, LeastSquares, Logistic, datasets, run, solvers

TARGET_GAP = 1e-8
TOLERANCES = [10 ** (-k / 2) for k in range(2, 25)]
SKLEARN_SOLVERS = {
    Logistic: ["lbfgs", "newton-cholesky", "newton-cg", "liblinear"],
    LeastSquares: ["cholesky", "lsqr", "sparse_cg"],
}
DENSE_MATRIX_SOLVERS = ["newton-cholesky", "BFGS", "irls-ls"]  # d × d, so skipped on wide problems
OPTIONAL_PACKAGES = ["celer", "glum", "skglm", "snapml"]


class BenchmarkCase(NamedTuple):
    name: str
    model: Any
    A: np.ndarray
    b: np.ndarray
    lam: float
    weight: float = 0.0  # of the ℓ₁ penalty

    def build_problem(self) -> Any:
        problem = self.model(self.A, self.b, self.lam)
        return Composite(problem, L1(self.weight)) if self.weight else problem

    @property
    def C(self) -> float:
        """The weight of the summed loss, as scikit-learn's classifiers take it."""
        return 1 / (len(self.b) * (self.weight or self.lam or 1e-12 / len(self.b)))


FitFunction = Callable[[BenchmarkCase, float], np.ndarray]  # (case, tol) -> x


def fit_labsolvers(solver: Any, case: BenchmarkCase, tol: float) -> np.ndarray:
    call = solvers.minimize if solver is None else partial(run, solver, max_iter=5000)
    return call(case.build_problem(), tol=tol).x


def fit_coefficients(
    estimator: Callable[..., Any], case: BenchmarkCase, **options: Any
) -> np.ndarray:
    return np.ravel(estimator(fit_intercept=False, **options).fit(case.A, case.b).coef_)


def fit_sklearn(solver: str, case: BenchmarkCase, tol: float) -> np.ndarray:
    options = {"solver": solver, "tol": tol, "max_iter": 5000}
    if case.model is LeastSquares:
        return fit_coefficients(linear_model.Ridge, case, alpha=1 / case.C, **options)
    alpha = 1 / case.C if case.lam or solver == "liblinear" else 0.0
    return fit_coefficients(linear_model.LogisticRegression, case, alpha=alpha, **options)


def fit_scipy(method: str, case: BenchmarkCase, tol: float) -> np.ndarray:
    """Return SciPy's minimiser, using a NumPy loss and gradient that share the product Ax."""
    A, b, lam, signs = case.A, case.b, case.lam, np.where(case.b > 0, 1.0, -1.0)

    def evaluate_logistic(x: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (A @ x)
        loss = np.mean(np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0))
        slopes = -signs * special.expit(-margins)
        return loss + lam / 2 * x @ x, slopes @ A / len(b) + lam * x

    def evaluate_least_squares(x: np.ndarray) -> tuple[float, np.ndarray]:
        r = A @ x - b
        return r @ r / (2 * len(b)) + lam / 2 * x @ x, r @ A / len(b) + lam * x

    options = {"gtol": tol, "maxiter": 5000} | ({"ftol": 0} if method == "L-BFGS-B" else {})
    loss_and_grad = evaluate_logistic if case.model is Logistic else evaluate_least_squares
    return optimize.minimize(
        loss_and_grad, np.zeros(A.shape[1]), jac=True, method=method, options=options
    ).x


def fit_glum(solver: str, case: BenchmarkCase, tol: float) -> np.ndarray:
    from glum import GeneralizedLinearRegressor

    family, y = ("binomial", 1.0 * (case.b > 0)) if case.model is Logistic else ("normal", case.b)
    options = {"solver": solver, "gradient_tol": tol, "max_iter": 5000, "l1_ratio": 0}
    case = case._replace(b=y)
    return fit_coefficients(
        GeneralizedLinearRegressor, case, family=family, alpha=case.lam, **options
    )


def fit_snapml(dual: bool, case: BenchmarkCase, tol: float) -> np.ndarray:
    import snapml

    estimator = snapml.LogisticRegression if case.model is Logistic else snapml.LinearRegression
    options = {"dual": dual, "tol": tol, "max_iter": 1000, "n_jobs": 1}
    return fit_coefficients(estimator, case, regularizer=max(1 / case.C, 1e-6), **options)


def fit_lasso(estimator: Callable[..., Any], case: BenchmarkCase, tol: float) -> np.ndarray:
    return fit_coefficients(estimator, case, alpha=case.weight, tol=tol)


def fit_classifier(estimator: Callable[..., Any], case: BenchmarkCase, tol: float) -> np.ndarray:
    return fit_coefficients(estimator, case, C=case.C, tol=tol)


def import_optional(package: str) -> Any:
    return importlib.util.find_spec(package) and importlib.import_module(package)


def iter_smooth_baselines(case: BenchmarkCase) -> Iterator[tuple[str, FitFunction]]:
    """Yield (label, fit function), likely fastest first, so that slow ones time out early."""
    baselines = [("scikit-learn", fit_sklearn, solver) for solver in SKLEARN_SOLVERS[case.model]]
    baselines += [("SciPy", fit_scipy, method) for method in ("L-BFGS-B", "BFGS")]
    if import_optional("glum"):
        baselines += [("glum", fit_glum, solver) for solver in ("lbfgs", "irls-ls")]
    for library, fit, solver in baselines:
        if case.A.shape[1] < 2000 or solver not in DENSE_MATRIX_SOLVERS:
            yield f"{library} {solver}", partial(fit, solver)
    if import_optional("snapml"):
        yield "snapml primal", partial(fit_snapml, False)
        yield "snapml dual", partial(fit_snapml, True)


def iter_sparse_baselines(case: BenchmarkCase) -> Iterator[tuple[str, FitFunction]]:
    celer, skglm = import_optional("celer"), import_optional("skglm")
    if case.model is Logistic:
        options = {"solver": "liblinear", "l1_ratio": 1, "max_iter": 5000, "random_state": 0}
        yield (
            "liblinear",
            lambda case, tol: fit_coefficients(
                linear_model.LogisticRegression, case, alpha=1 / case.C, tol=tol, **options
            ),
        )
        if skglm:
            yield "skglm", partial(fit_lasso, skglm.SparseLogisticRegression)
        if celer:
            yield "celer", partial(fit_classifier, celer.LogisticRegression)
        return
    if skglm:
        yield "skglm", partial(fit_lasso, skglm.Lasso)
    if celer:
        yield "celer", partial(fit_lasso, celer.Lasso)
    sklearn_lasso = partial(linear_model.Lasso, max_iter=100_000)
    yield "scikit-learn", partial(fit_lasso, sklearn_lasso)
    if case.A.shape[1] < len(case.b):
        yield "scikit-learn, Gram", partial(fit_lasso, partial(sklearn_lasso, precompute=True))


def iter_svm_baselines(case: BenchmarkCase) -> Iterator[tuple[str, FitFunction]]:
    linear_svc = partial(svm.LinearSVC, loss="hinge", max_iter=1_000_000, random_state=0)
    yield "liblinear", partial(fit_classifier, linear_svc)


def time_call(call: Callable[[], Any]) -> float:
    start = process_time()
    call()
    return process_time() - start


def measure_best_times(*calls: Callable[[], Any], min_seconds: float = 2.0) -> list[float]:
    """Return the minimum time of each call. Calls are interleaved, so load affects all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < 3 or (np.sum(rounds) < min_seconds and len(rounds) < 50):
        rounds.append([time_call(call) for call in calls])
    return list(np.min(rounds, axis=0))


def find_loosest_call(
    fit: FitFunction, case: BenchmarkCase, timeout: float = np.inf
) -> tuple[Callable, float] | None:
    """Return the call with the loosest tolerance that reaches `TARGET_GAP`, and its time.

    Return None if no tolerance reaches it, or if a fit takes longer than `timeout` seconds.
    """
    problem = case.build_problem()
    target = solvers.minimize(problem).loss * (1 + TARGET_GAP)
    for tol in TOLERANCES:
        start = process_time()
        x = fit(case, tol)
        elapsed = process_time() - start
        if problem.loss(x) <= target:
            call = partial(fit, case, tol)
            return call, measure_best_times(call, min_seconds=0.3)[0] if elapsed < 1 else min(
                elapsed, time_call(call)
            )
        if elapsed > timeout and tol < TOLERANCES[0]:  # the first call may have loaded a library
            break
    return None


def iter_smooth_cases(quick: bool) -> Iterator[BenchmarkCase]:
    lab_data = datasets.lab_data
    yield BenchmarkCase("logistic, study data", Logistic, *datasets.study_data(), 0.0)
    yield BenchmarkCase("logistic, lab data", Logistic, *lab_data(), 0.01)
    if not quick:
        yield BenchmarkCase(
            "logistic, 500,000 × 100", Logistic, *lab_data(n=500_000, d=100), 500_000**-0.5
        )
    yield BenchmarkCase("logistic, breast cancer", Logistic, *datasets.breast_cancer(), 1 / 569)
    yield BenchmarkCase(
        "logistic, breast cancer, raw", Logistic, *datasets.breast_cancer(False), 1 / 569
    )
    yield BenchmarkCase("logistic, digits", Logistic, *datasets.digits(), 1 / 1797)
    yield BenchmarkCase("logistic, tiny (50 × 3)", Logistic, *lab_data(n=50, d=3), 0.1)
    yield BenchmarkCase("logistic, wide (300 × 5,000)", Logistic, *lab_data(n=300, d=5000), 0.05)
    yield BenchmarkCase("logistic, 5,000 × 500", Logistic, *lab_data(n=5000, d=500), 0.01)
    yield BenchmarkCase(
        "logistic, correlation 0.999", Logistic, *lab_data(corr=0.999, std=0.1), 1e-6
    )
    yield BenchmarkCase("least squares, lab data", LeastSquares, *lab_data("least_squares"), 0.01)
    yield BenchmarkCase("least squares, diabetes", LeastSquares, *datasets.diabetes(), 1 / 442)
    yield BenchmarkCase(
        "least squares, wide", LeastSquares, *lab_data("least_squares", n=300, d=5000), 0.05
    )


def iter_sparse_cases(quick: bool) -> Iterator[BenchmarkCase]:
    """Yield ℓ₁ cases, each weighted by a fraction of the smallest weight that gives x = 0."""

    def make_case(
        name: str, model: Any, A: np.ndarray, b: np.ndarray, fraction: float
    ) -> BenchmarkCase:
        max_weight = np.abs(model(A, b).grad(np.zeros(A.shape[1]))).max()
        return BenchmarkCase(f"{name}, share {fraction}", model, A, b, 0.0, fraction * max_weight)

    for n, d in [(500, 5000), (2000, 2000), (20_000, 500), (10_000, 50)]:
        data = datasets.lab_data("least_squares", n, d, corr=0.6)
        for fraction in (0.1, 0.02):
            yield make_case(f"Lasso, {n:,} × {d:,}", LeastSquares, *data, fraction)
    yield make_case("Lasso, lab data", LeastSquares, *datasets.lab_data("least_squares"), 0.01)
    yield make_case("Lasso, diabetes", LeastSquares, *datasets.diabetes(), 0.001)
    yield make_case("ℓ₁-logistic, breast cancer", Logistic, *datasets.breast_cancer(), 0.01)
    yield make_case("ℓ₁-logistic, lab data", Logistic, *datasets.lab_data(), 0.01)
    yield make_case("ℓ₁-logistic, 500 × 5,000", Logistic, *datasets.lab_data(n=500, d=5000), 0.3)


def iter_svm_cases(quick: bool) -> Iterator[BenchmarkCase]:
    lab_data = datasets.lab_data
    yield BenchmarkCase("SVM, lab data", Hinge, *lab_data(), 0.01)
    yield BenchmarkCase("SVM, study data", Hinge, *datasets.study_data(), 0.001)
    yield BenchmarkCase("SVM, breast cancer", Hinge, *datasets.breast_cancer(), 0.01)
    yield BenchmarkCase("SVM, digits", Hinge, *datasets.digits(), 0.01)
    yield BenchmarkCase("SVM, wide (300 × 5,000)", Hinge, *lab_data(n=300, d=5000), 0.05)
    yield BenchmarkCase("SVM, 5,000 × 500", Hinge, *lab_data(n=5000, d=500), 0.1)
    if not quick:
        yield BenchmarkCase("SVM, 200,000 × 50", Hinge, *lab_data(n=200_000), 0.01)


def format_ratio(numerator: float, denominator: float) -> str:
    return f"{numerator / denominator:.1f}×"


def print_row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def time_minimize(iter_cases: Callable, iter_baselines: Callable, quick: bool) -> None:
    print_header(
        "problem", "`minimize`", "best peer", "its time", "ratio", "ratio at our loosest `tol`"
    )
    for case in iter_cases(quick):
        best_name, best_call, best_time = "none", lambda: None, np.inf
        for baseline, fit in iter_baselines(case):
            timed_call = find_loosest_call(fit, case, timeout=1.5 * best_time)
            if timed_call and timed_call[1] < best_time:
                best_name, (best_call, best_time) = baseline, timed_call
        loose_call, _ = find_loosest_call(partial(fit_labsolvers, None), case)
        our_time, loose_time, baseline_time = measure_best_times(
            partial(fit_labsolvers, None, case, 1e-8), loose_call, best_call
        )
        print_row(
            case.name,
            format_duration(our_time),
            best_name,
            format_duration(baseline_time),
            format_ratio(baseline_time, our_time),
            format_ratio(baseline_time, loose_time),
        )


def time_methods(quick: bool) -> None:
    print_header("method", "problem", "ours", "peer", "its time", "ratio")
    for solver, baseline, fit in [
        (solvers.newton, "scikit-learn newton-cholesky", partial(fit_sklearn, "newton-cholesky")),
        (solvers.lbfgs, "SciPy L-BFGS-B", partial(fit_scipy, "L-BFGS-B")),
    ]:
        for case in islice(iter_smooth_cases(quick), 2 if quick else 3):
            our_time, baseline_time = measure_best_times(
                find_loosest_call(partial(fit_labsolvers, solver), case)[0],
                find_loosest_call(fit, case)[0],
            )
            print_row(
                f"`{solver.__name__}`",
                case.name,
                format_duration(our_time),
                baseline,
                format_duration(baseline_time),
                format_ratio(baseline_time, our_time),
            )


def time_epochs(quick: bool, epochs: int = 20) -> None:
    print_header("an epoch of", "ours", "scikit-learn", "ratio")
    A, b = datasets.lab_data()
    shared = {"max_iter": epochs, "fit_intercept": False, "random_state": 0}
    variance_reduced = partial(linear_model.LogisticRegression, alpha=100, tol=0, **shared)
    schedule = {"learning_rate": "invscaling", "eta0": 0.02}
    for solver, baseline in [
        (
            solvers.sgd,
            linear_model.SGDClassifier("log_loss", alpha=0.01, tol=None, **schedule, **shared),
        ),
        (solvers.sag, variance_reduced(solver="sag")),
        (solvers.saga, variance_reduced(solver="saga")),
    ]:
        our_time, baseline_time = measure_best_times(
            lambda solver=solver: run(solver, Logistic(A, b, 0.01), max_iter=epochs, tol=0),
            partial(baseline.fit, A, b),
        )
        print_row(
            f"`{solver.__name__}`",
            format_duration(our_time / epochs),
            format_duration(baseline_time / epochs),
            format_ratio(baseline_time, our_time),
        )


def time_scaling(quick: bool) -> None:
    n = 20_000 if quick else 100_000
    print_header(
        "method", f"{n:,} × 50", f"{10 * n:,} × 50", "ratio", "peak memory, as a share of A"
    )
    small, large = datasets.lab_data(n=n), datasets.lab_data(n=10 * n)
    names = "minimize gd coordinate_descent sgd sag saga svrg newton lbfgs"
    for name in names.split():
        solver = getattr(solvers, name)
        solve = solver if name == "minimize" else partial(run, solver, max_iter=3, tol=0)
        calls = [lambda d=data, solve=solve: solve(Logistic(*d, 0.01)) for data in (small, large)]
        small_time, large_time = measure_best_times(*calls)
        tracemalloc.start()
        calls[1]()
        memory_ratio = tracemalloc.get_traced_memory()[1] / large[0].nbytes
        tracemalloc.stop()
        print_row(
            f"`{name}`",
            format_duration(small_time),
            format_duration(large_time),
            format_ratio(large_time, small_time),
            f"{memory_ratio:.0%}",
        )


def main() -> None:
    parts = {
        "smooth": partial(time_minimize, iter_smooth_cases, iter_smooth_baselines),
        "sparse": partial(time_minimize, iter_sparse_cases, iter_sparse_baselines),
        "svm": partial(time_minimize, iter_svm_cases, iter_svm_baselines),
        "methods": time_methods,
        "epochs": time_epochs,
        "scaling": time_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--quick", action="store_true", help="leave out the largest problems")
    arguments = parser.parse_args()
    for package in OPTIONAL_PACKAGES:
        import_optional(package)  # import first, so that the thread limit applies
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in arguments.parts:
            parts[part](arguments.quick)


if __name__ == "__main__":
    main()
