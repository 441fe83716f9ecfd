"""Inspect a student's function, and make uncompiled copies that can be modified and run."""

import ast
import dis
import linecache
from collections.abc import Iterator
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

from numba.extending import is_jitted

from ..runs import SourceLine
from .helpers import VALIDATING_WRAPPERS


def _unwrap_jit(fn: Any) -> Any:
    return fn.py_func if is_jitted(fn) else fn


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


def discard_print(*_: Any, **__: Any) -> None:
    """Replace `print` where output is unused: formatting an array takes longer than a step."""


def get_source_line(filename: str, number: int) -> SourceLine:
    return SourceLine(number, linecache.getline(filename, number).strip())


class StudentCode:
    """A function, the helpers that it calls from the same notebook, and the globals they read."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn
        self.scope: dict[str, Any] = getattr(_unwrap_jit(fn), "__globals__", {})
        self.functions: list[FunctionType] = []  # helpers come before their callers
        self.code_objects: list[CodeType] = []
        self.globals: dict[str, Any] = {}
        if self.is_student_function(fn):
            self._collect_function(_unwrap_jit(fn))

    def is_student_function(self, value: Any) -> bool:
        function = _unwrap_jit(value)
        return isinstance(function, FunctionType) and function.__globals__ is self.scope

    def _collect_function(self, function: FunctionType) -> None:
        """Record `function`, the globals that it reads and, recursively, its helpers."""
        code_objects = list(_iter_code_objects(function.__code__))
        self.code_objects += code_objects
        for instruction in chain.from_iterable(map(dis.get_instructions, code_objects)):
            name = instruction.argval
            if (
                instruction.opname != "LOAD_GLOBAL"
                or name not in self.scope
                or name in self.globals
            ):
                continue
            value = self.globals[name] = self.scope[name]
            helper = _unwrap_jit(value)
            if self.is_student_function(value) and helper.__code__ not in self.code_objects:
                self._collect_function(helper)
        self.functions.append(function)

    def is_current(self, function: FunctionType) -> bool:
        """Return whether the name of `function` is still bound to it in the notebook."""
        return _unwrap_jit(self.scope.get(function.__name__)) is function

    @property
    def kernels(self) -> list[Any]:
        """The student's functions that numba compiles."""
        values = self.fn, *self.globals.values()
        return [fn for fn in values if is_jitted(fn) and self.is_student_function(fn)]

    @property
    def is_compiled(self) -> bool:
        return bool(self.kernels)

    def parse_definitions(self) -> dict[FunctionType, ast.FunctionDef]:
        """Return a new AST of each function whose source is available and that is not a closure."""
        definitions = {}
        for function in self.functions:
            code = function.__code__
            try:
                cell = ast.parse("".join(linecache.getlines(code.co_filename)))
            except SyntaxError:  # the file changed after the function was defined
                continue
            for node in ast.walk(cell):
                if isinstance(node, ast.FunctionDef) and not code.co_freevars:
                    first_line = (
                        node.decorator_list[0].lineno if node.decorator_list else node.lineno
                    )
                    if (node.name, first_line) == (code.co_name, code.co_firstlineno):
                        definitions[function] = node
                        break
        return definitions


class UncompiledCopy:
    """A copy of `code` without numba, in a copy of its globals updated with `overrides`.

    Plain Python can be interrupted, checks every index, and raises clearer errors.
    """

    def __init__(self, code: StudentCode, /, **overrides: Any) -> None:
        self.scope = code.scope | overrides
        self.functions = {function: self._copy_function(function) for function in code.functions}
        for name, value in code.globals.items():
            if code.is_student_function(value):
                self.scope[name] = self.functions.get(_unwrap_jit(value), value)
            elif is_jitted(value):
                self.scope[name] = VALIDATING_WRAPPERS.get(value, value)
        self.fn = self.functions[_unwrap_jit(code.fn)] if code.functions else code.fn

    def _copy_function(self, function: FunctionType) -> FunctionType:
        copy = FunctionType(
            function.__code__, self.scope, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, vars(function)
        return copy

    def redefine_function(self, function: FunctionType, definition: ast.FunctionDef) -> None:
        """Give the copy of `function` the body of `definition`. Decorators are not evaluated."""
        module = compile(ast.Module([definition], []), function.__code__.co_filename, "exec")
        body = next(code for code in _iter_code_objects(module) if code.co_name == definition.name)
        self.functions[function].__code__ = body
