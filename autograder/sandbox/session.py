"""The worker's replacement for a Jupyter kernel, and the methods that the grader calls on it."""

import ast
import builtins
import functools
import math
import numbers
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.testing
from IPython.core.interactiveshell import InteractiveShell
from numba.core.caching import Cache
from numba.core.dispatcher import Dispatcher
from threadpoolctl import threadpool_info
from traitlets.config import Config

from autograder.sandbox import inline_backend, jit_bypass
from autograder.sandbox.preload import preload_library
from labsolvers.checking import observe_answer

MISSING = object()


@functools.cache
def make_shell() -> Any:
    """Warm up the libraries, and return the IPython shell that executes magics."""
    jit_bypass.warm_up_type_inference(preload_library())
    threadpool_info()  # every lab uses it, and its first scan of the libraries is slow
    # A confined worker cannot access numba's disk cache.
    Dispatcher.enable_caching = Cache.save_overload = ignore_call  # type: ignore[method-assign]
    Cache.load_overload = ignore_call  # type: ignore[method-assign]
    shell: Any = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.system = ignore_call  # runs `!` lines, including those of %pip
    shell.getoutput = reject_shell_command
    shell.enable_gui = ignore_call
    for magic in ("pip", "conda", "mamba", "micromamba", "uv", "matplotlib"):
        shell.register_magic_function(ignore_call, "line", magic)
    for magic in [*shell.magics_manager.registry["ScriptMagics"].script_magics, "script"]:
        shell.register_magic_function(ignore_call, "cell", magic)
    return shell


def ignore_call(*args: object, **kwargs: object) -> None:
    return None


def reject_shell_command(*args: object, **kwargs: object) -> None:
    raise PermissionError("the grader runs no shell command")


def set_binding(namespace: dict[str, Any], name: str, value: Any) -> None:
    if value is MISSING:
        namespace.pop(name, None)
    else:
        namespace[name] = value


class WorkerSession:
    """The state of one notebook execution. `WorkerProcess.call_method` calls its methods."""

    def __init__(self) -> None:
        self.shell = make_shell()
        self.observe_function = observe_answer  # bound before student code can patch it
        libraries = (builtins, math, np, numpy.testing, np.linalg, sys.modules["labsolvers"])
        self.originals = [(vars(library), dict(vars(library))) for library in libraries]
        self.overridden_bindings: list[tuple[dict[str, Any], str, Any]] = []
        self.parse_cell_cached = functools.lru_cache(maxsize=1)(self.parse_cell)
        self.cell_index = -1  # of the latest statement

    def read_file(self, path: str) -> None:
        Path(path).read_bytes()

    def parse_cell(self, cell_index: int, source: str) -> tuple[str, list[ast.stmt]]:
        return self.shell.compile.cache(source, cell_index), ast.parse(source).body

    def run_statement(self, cell_index: int, index: int, source: str) -> float | None:
        """Run statement `index` of `source`. Return its numeric value, for partial credit."""
        # A cell's end is not observable, since its last statement may be skipped.
        if index == 0 or cell_index != self.cell_index:
            self.cell_index = cell_index
            inline_backend.close_figures()
        filename, statements = self.parse_cell_cached(cell_index, source)
        statement = statements[index]
        if isinstance(statement, ast.Expr):
            code = compile(ast.Expression(statement.value), filename, "eval")
            value = eval(code, self.shell.user_ns)
            if value is not None and statement is statements[-1]:
                self.shell.displayhook.update_user_ns(value)  # for `_`
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            return float(value) if is_number else None
        exec(self.shell.compile(ast.Module([statement], []), filename, "exec"), self.shell.user_ns)
        return None

    def run_released_statement(self, cell_index: int, index: int, source: str) -> float | None:
        """Call `run_statement`, and keep the instructor's patches of the libraries as originals."""
        snapshots = [namespace.copy() for namespace, _ in self.originals]
        try:
            return self.run_statement(cell_index, index, source)
        finally:
            for (namespace, original), snapshot in zip(self.originals, snapshots, strict=True):
                for name, value in namespace.items():
                    # A name that `source` lacks was patched by a student's function that it calls.
                    if snapshot.get(name, MISSING) is not value and name in source:
                        original[name] = value

    def restore_originals(self, builtin_names: list[str], imports: list[str]) -> None:
        """Restore the libraries, `builtin_names` and `imports`, which student code can rebind."""
        for namespace, original in self.originals:
            self.override_names(namespace, original)
        # A global copy of a built-in would hide a test's patch of it, so the global is unbound.
        bindings = dict.fromkeys(builtin_names, MISSING)
        exec("\n".join(imports), {}, bindings)
        self.override_names(self.shell.user_ns, bindings)

    def override_names(self, namespace: dict[str, Any], values: dict[str, Any]) -> None:
        for name, value in values.items():
            if namespace.get(name, MISSING) is not value:
                self.overridden_bindings.append((namespace, name, namespace.get(name, MISSING)))
                set_binding(namespace, name, value)

    def undo_overrides(self) -> None:
        """Undo `restore_originals`, so that later cells run as they do in Jupyter."""
        while self.overridden_bindings:
            set_binding(*self.overridden_bindings.pop())

    def observe_answer(self, name: str, inputs: Any, timeout_seconds: float) -> Any:
        with jit_bypass.bypass_jit():
            return self.observe_function(eval(name, self.shell.user_ns), inputs, timeout_seconds)
