"""General faults, timeouts, hidden-case privacy and the output of `check`."""

import base64
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from xml.etree import ElementTree

import pytest
from checking_fixtures import judge_function
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from autograder.exercises import write_cases
from autograder.exercises.model_answers import ANSWER_IMPORTS
from autograder.labs import EXERCISES
from labsolvers import check, solvers
from labsolvers.checking import (
    PUBLIC_CASES,
    CheckFailed,
    judge_observation,
    load_suite,
    observe_answer,
)
from labsolvers.checking.display import render_html
from labsolvers.checking.execution.limits import CallTimeout, call_with_timeout
from labsolvers.checking.judging.verdict import read_observation
from labsolvers.checking.mismatch import compare_cases
from labsolvers.checking.runs import Observation, Run

SETUP_CELL = (
    ANSWER_IMPORTS + "from labsolvers import check, datasets\nlab = datasets.lab_problem(n=99)\n"
)
STEP = "x = x - step * problem.grad(x)"
JIT = "@njit(boundscheck=True)"
SLOPE = "slope = slope_i(data, i, x)"


@pytest.fixture(scope="module")
def shell():
    shell = InteractiveShell.instance()
    shell.run_cell(SETUP_CELL).raise_error()
    yield shell
    InteractiveShell.clear_instance()


@pytest.fixture(scope="module")
def hidden_directory(tmp_path_factory):
    cases_directory = tmp_path_factory.mktemp("cases")
    write_cases(cases_directory, {"gd": EXERCISES["gd"]}, seed=2**100)
    return cases_directory


def judge_in_shell(shell, name, edit, cases_directory=PUBLIC_CASES, timeout_seconds=0.5):
    shell.run_cell(EXERCISES[name].apply_edit(edit)).raise_error()
    suite = load_suite(cases_directory, name)
    return judge_function(shell.user_ns[name], suite, timeout_seconds)


@pytest.mark.parametrize(
    ("name", "edit", "mistake", "expected_text"),
    [
        ("gd", {STEP: "raise NotImplementedError"}, "blank", "not written yet"),
        ("sag", {SLOPE: "raise NotImplementedError"}, "blank", "Line 7:  raise"),
        ("gd", {STEP: "pass"}, "never_moves", "never leaves x0"),
        ("gd", {"while True:": "yield x\nwhile True:"}, "yields_x0", "x0 itself"),
        ("newton", {"while True:": "yield x\nwhile True:"}, "yields_x0", "x0 itself"),
        ("gd", {"yield x": "return x"}, "returns", "should yield"),
        ("sgd", {"    yield x": "yield x", "t += len(indices)": "break"}, "stops_early", "epoch 2"),
        ("poisson_grad", {"return A": "yield A"}, "yields", "should return"),
        ("poisson_grad", {"return A": "A"}, "no_result", "None"),
        ("saga", {"x0.copy()": "x0"}, "changes_argument", "changes x0 in place"),
        ("sr1_update", {"return B +": "B +=", "# END": "return B\n#"}, "changes_argument", " B "),
        ("lbfgs_direction", {"return -q": "pairs.clear()\nreturn -q"}, "changes_argument", "pairs"),
        ("sgd", {SLOPE: f"{SLOPE}\ndata.A[i] *= 2"}, "changes_data", "data.A[i] *= 2"),
        ("gd", {"problem.grad": "lab.grad"}, "notebook_globals", "takes lab from"),
        ("sag", {"table[i, j]) / n": "table[i, j]) / lab.n"}, "notebook_globals", "takes lab"),
        ("gd", {"x0.copy()": "np.zeros(50)"}, "fixed_size", "a size written into it"),
        ("sgd", {SLOPE: f"i = np.random.randint(9)\n{SLOPE}"}, "own_indices", "own indices"),
        ("svrg", {"arrays(epochs,": "arrays(None,"}, "ignores_epochs", "Changing epochs makes no"),
        ("gd", {"yield x": "yield x[:, None]"}, "wrong_shape", ", 1), and should be"),
        ("gd", {"yield x": "yield x, problem.loss(x)"}, "wrong_shape", "tuple"),
        ("gd", {"step * problem": "np.log(-step) * problem"}, "not_finite", "NaN"),
        ("newton", {"p, g @ p": "p, np.nan"}, "not_finite", "NaN"),
        ("newton_cg", {"curvature <= 0": "curvature < 0"}, "not_finite", "zero curvature"),
        (
            "newton",
            {"p, g @ p": "p, -np.exp(7) - np.exp(8) - np.exp(9)"},
            "search_slope",
            "scaled up",
        ),
        (
            "gd",
            {"x0.copy()": "np.ones(problem.d)"},
            "ignores_x0",
            "Changing x0 makes no difference",
        ),
        ("gd", {"yield x": "yield x.astype('f4')"}, "first_step", "float32"),
        ("sgd", {SLOPE: "slope = data.A[i] @ x - data.b[i]"}, "loss_size", "very first sample"),
        ("gd", {STEP: f"{STEP}\nraise NotImplementedError"}, "leftover_raise", "Line 8:  raise"),
        ("gd", {STEP: f"{STEP}\nyield x"}, "yields_twice", "Line 8:  yield x"),
        ("gd", {"yield x": "pass"}, "no_yield", "Line 5:  while True:"),
        ("armijo", {"start = f(x)": "while step:\n    f(x)"}, "too_slow", "Line 4:  while step:"),
        ("gd", {STEP: "x = x - stpe"}, "undefined_name", "x = x - stpe\nNameError"),
        ("gd", {STEP: "raise SystemExit"}, "", "SystemExit"),
        ("agd", {"t**2": "t^2"}, "caret_for_power", "t^2)) / 2\nTypeError"),
        ("newton", {"problem.loss": "problem.loss(x)"}, "value_for_function", "function itself"),
        ("stochastic_quasi_newton", {"B is None": "B == None"}, "equals_none", "B == None:"),
        ("sgd", {"A[i, j]": "A[j, i]"}, "out_of_range", "data.lam * x[j])\nIndexError"),
        ("sgd", {"(data, i, x)": "(data, x, i)"}, "helper_arguments", "second argument, i,"),
        ("sgd", {"(data, i, x)": "(i, x)"}, "helper_arguments", "slope_i() missing 1"),
        ("sgd", {"(data, i, x)": "(data.A, i, x)", JIT: ""}, "helper_arguments", "problem.data"),
        ("coordinate_descent", {"columns[j])": "j)"}, "helper_arguments", "column should be a"),
        ("sgd", {SLOPE: f"{SLOPE} + 0 * data.A.mean(axis=0)[0]"}, "axis_in_kernel", "[0]\nnumba"),
        ("sgd", {SLOPE: f"{SLOPE}\nprint(f'{{slope:.2f}}')"}, "format_in_kernel", "Line 7:  print"),
        (
            "sgd",
            {SLOPE: f"{SLOPE}\nprint(f'{{x}} at {{t!r}}')"},
            "format_in_kernel",
            "Line 7:  print",
        ),
        (
            "sgd",
            {SLOPE: f"{SLOPE} * (2 ** -int(i > -1) * 2)"},
            "compiled_differs",
            "negative power",
        ),
        (
            "sgd",
            {"problem.data": "problem", "for i in": "data = data.data\nfor i in"},
            "object_in_kernel",
            "sgd_epoch(problem, x, step, t, indices)\nnumba",
        ),
    ],
)
def test_general_faults(shell, name, edit, mistake, expected_text):
    verdict = judge_in_shell(shell, name, edit)
    assert not verdict.passed
    assert verdict.mistake == mistake
    assert expected_text in verdict.text
    assert len(verdict.text) < 800


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("gd", {"    yield x": "yield x"}),
        (
            "gd",
            {STEP: f"while True:\n    try:\n        {STEP}\n    except Exception:\n        pass"},
        ),
        ("sgd", {"t += 1": "while x[0] == x[0]:\n    t += 1"}),
    ],
)
def test_infinite_loop_times_out_in_worker_thread(shell, name, edit):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(judge_in_shell, shell, name, edit, timeout_seconds=0.1)
        verdict = future.result(timeout=60)
    assert verdict.mistake == "too_slow"
    assert re.search(r"Line \d+:  while", verdict.text)


def test_timeout_affects_only_its_call():
    def run_busy_loop(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass
        return "done"

    assert call_with_timeout(0.05, lambda: "quick") == "quick"
    assert run_busy_loop(0.2) == "done"
    with ThreadPoolExecutor(2) as pool:
        short_timeout, long_timeout = (
            pool.submit(call_with_timeout, timeout_seconds, lambda: run_busy_loop(0.5))
            for timeout_seconds in (0.05, 5)
        )
        assert (
            isinstance(short_timeout.exception(), CallTimeout) and long_timeout.result() == "done"
        )


def test_timeout_interrupts_sleep():
    def sleep_forever(problem, x0, step):
        while True:
            time.sleep(0.01)
        yield

    verdict = judge_function(sleep_forever, load_suite(PUBLIC_CASES, "gd"), timeout_seconds=0.01)
    assert verdict.mistake == "too_slow"


def test_timeout_excludes_compilation(shell):
    assert judge_in_shell(shell, "minibatch_sgd", {}, timeout_seconds=0.15).passed
    assert shell.user_ns["minibatch_sgd_epoch"].signatures


def test_hidden_verdict_leaks_nothing(shell, hidden_directory):
    for edit in (
        {STEP: "raise ValueError(f'leak {x0}')"},
        {STEP: "raise type('leak', (Exception,), {})"},
        {"yield x": "print('leak')\nyield np.zeros(12345)"},
        {"yield x": "yield np.zeros(345)"},
    ):
        verdict = judge_in_shell(shell, "gd", edit, hidden_directory)
        assert not verdict.passed
        assert not re.search(r"leak|\d\d|\d\.\d", "".join([*verdict.sentences, verdict.mistake]))


FIELD_NAMES = [field.name for record in (Observation, Run) for field in fields(record)]
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just("leak"),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("result"), inner),
    max_leaves=8,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(json_values, st.sampled_from([None, "result", *FIELD_NAMES]))
def test_malformed_observation_earns_nothing(hidden_directory, value, key):
    suite = load_suite(hidden_directory, "gd")
    observation = observe_answer(lambda problem, x0, step: iter([2 * x0] * 9), suite.inputs)
    for record in (
        observation,
        *observation["runs"],
        *(run["series"] for run in observation["runs"]),
    ):
        if key in record:
            record[key] = value
    verdict = judge_observation(suite, observation if key else value)
    assert verdict.share == 0
    assert "leak" not in repr(verdict)


def test_internal_judge_error_propagates(monkeypatch):
    suite = load_suite(PUBLIC_CASES, "gd")
    observation = observe_answer(solvers.gd, suite.inputs)
    monkeypatch.setattr("labsolvers.checking.mismatch.is_close", lambda *_: [][0])
    with pytest.raises(IndexError):
        judge_observation(suite, observation)


@pytest.mark.parametrize(
    ("name", "edit", "expected_text"),
    [
        ("gd", {STEP: f"{STEP})"}, "defines gd stopped at line 7 (SyntaxError"),
        ("gd", {STEP: f"  {STEP}"}, "defines gd stopped at line 9 (IndentationError"),
        ("gd", {"def gd": "import nothing\ndef gd"}, "defines gd stopped with an error"),
        ("sgd", {SLOPE: f"{SLOPE}("}, "defines sgd_epoch stopped at line"),
    ],
)
def test_check_rejects_stale_definition(shell, name, edit, expected_text):
    def run_cell_and_check(source):
        shell.run_cell(source, store_history=True)
        return shell.run_cell(f"check({name})", store_history=True).error_in_exec

    assert run_cell_and_check(EXERCISES[name].source) is None
    assert expected_text in str(run_cell_and_check(EXERCISES[name].apply_edit(edit)))
    assert run_cell_and_check(EXERCISES[name].source) is None
    assert run_cell_and_check(f"old = '''\ndef {name}(\n'''") is None


def test_check_uses_name_from_calling_line(shell, capsys):
    shell.user_ns["sag"] = solvers.saga
    assert isinstance(shell.run_cell("check(sag)").error_in_exec, CheckFailed)
    shell.user_ns["gd"] = lambda *arguments: solvers.gd(*arguments)
    shell.run_cell("check(gd)").raise_error()
    assert capsys.readouterr().out.endswith("gd is right on every case.\n")


def test_check_rejects_invalid_argument():
    with pytest.raises(ValueError, match=r"no exercise called 'sr1'.*sr1_update"):
        check(solvers.sr1)
    with pytest.raises(TypeError, match="the function itself"):
        check(3.0)


def test_check_shows_values_only_for_public_cases(hidden_directory, monkeypatch):
    wrong_answer = EXERCISES["gd"].compile_function(EXERCISES["gd"].mistakes["climbs"].source)
    with pytest.raises(CheckFailed, match=r"expected +yours\n.*\d\.\d"):
        check(wrong_answer)
    monkeypatch.setenv("LABSOLVERS_CASES", str(hidden_directory))
    with pytest.raises(CheckFailed, match="uphill") as failure:
        check(wrong_answer)
    assert not re.search(r"\d\.\d", str(failure.value))


def test_check_displays_html_without_traceback(shell, monkeypatch):
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    shell.run_cell(EXERCISES["gd"].apply_edit({STEP: "print('<b>')\nx = x - problem.grad(x) / 99"}))
    with capture_output() as output:
        shell.run_cell("check(gd)")
    html = output.outputs[0].data["text/html"]
    assert "<th>expected</th><th>yours</th>" in html
    assert "<img" in html
    assert ">&lt;b&gt;" in html
    assert output.stdout.strip() == "gd does not pass yet."


@pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)
def test_render_html_for_known_mistakes(exercise):
    suite = load_suite(PUBLIC_CASES, exercise.name)
    for mistake in exercise.mistakes.values():
        observation = observe_answer(exercise.compile_function(mistake.source), suite.inputs)
        html = render_html(
            suite,
            compare_cases(suite, read_observation(suite, observation).runs),
            judge_observation(suite, observation),
        )
        if "<table" in html:
            svg = base64.b64decode(re.search(r"base64,([^\"]+)", html)[1])
            assert len(ElementTree.fromstring(svg).findall(".//{*}polyline")) == 2
            assert b"nan" not in svg
