"""Extracts the source of an instructor's class or function, with only its dependencies.

The source is stored in the cases, because neither a student's check nor the grader's worker process
can import exercises.py.
"""

import ast
import site
import symtable
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

STUDENT_PACKAGES = {"labsolvers", "numba", "numpy", "pandas", "scipy", "sklearn"}
LIBRARY_DIRECTORIES = (*site.getsitepackages(), sysconfig.get_path("stdlib"))
ALWAYS_REQUIRED = "*"  # the name that star imports and `__future__` imports bind


def extract_source(definition: type | FunctionType) -> str:
    """Return the top-level statements that define `definition` and its transitive dependencies.

    Raises `TypeError` if `definition` is part of a library, is not a top-level `class` or `def`,
    or depends on a module that students cannot import.
    """
    name = definition.__name__
    module = ast.parse(_find_source_file(definition).read_text("utf-8"))
    statements = list(_split_imports(module.body))
    is_bound = any(name in _get_bound_names(statement) for statement in statements)
    if definition.__qualname__ != name or not is_bound:
        raise TypeError(
            f"a case can hold {definition.__qualname__} only if it is defined by class or def, "
            "at the top level of its file"
        )
    required: list[ast.stmt] = []
    required_names = {name, ALWAYS_REQUIRED}
    while dependencies := [
        statement
        for statement in statements
        if statement not in required and _get_bound_names(statement) & required_names
    ]:
        required += dependencies
        required_names = required_names.union(*map(_get_global_references, dependencies))
    for statement in required:
        _validate_imports(name, statement)
    return "\n".join(ast.unparse(statement) for statement in statements if statement in required)


def _find_source_file(definition: type | FunctionType) -> Path:
    """Return the file that defines `definition`, or raise `TypeError` if it is a library's."""
    # exercises.py runs with its path as its module name, and does not stay in sys.modules.
    module = sys.modules.get(definition.__module__)
    path = Path(getattr(module, "__file__", "") if module else definition.__module__)
    if not path.is_file() or any(map(path.is_relative_to, LIBRARY_DIRECTORIES)):
        raise TypeError(
            f"a case cannot hold a {definition.__name__}: expected a number, string, array, list, "
            "tuple or dict, or a class or function from labsolvers or from your own files"
        )
    return path


def _split_imports(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield `statements`, with each import split into one statement per imported name."""
    for statement in statements:
        match statement:
            case ast.Import(names=aliases):
                yield from (ast.Import([alias]) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                yield from (ast.ImportFrom(module, [alias], level) for alias in aliases)
            case _:
                yield statement


def _get_bound_names(statement: ast.stmt) -> set[str]:
    """Return the names that `statement` imports, defines or assigns."""
    match statement:
        case ast.ImportFrom(module="__future__"):
            return {ALWAYS_REQUIRED}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return {name}
    name_nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in name_nodes if isinstance(node.ctx, ast.Store)}


def _get_global_references(statement: ast.stmt) -> set[str]:
    """Return the global names that `statement` reads, excluding locals that shadow them."""

    def collect_names(table: symtable.SymbolTable) -> set[str]:
        names = {
            symbol.get_name()
            for symbol in table.get_symbols()
            if symbol.is_global() and symbol.is_referenced()
        }
        return names.union(*map(collect_names, table.get_children()))

    return collect_names(symtable.symtable(ast.unparse(statement), "exercises.py", "exec"))


def _validate_imports(definition_name: str, statement: ast.stmt) -> None:
    """Raise `TypeError` if `statement` imports a module that is not available to students."""
    available_packages = STUDENT_PACKAGES | sys.stdlib_module_names
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for module in (prefix + alias.name for alias in node.names):
                package = module.partition(".")[0]
                if package not in available_packages or module.startswith("labsolvers.solvers"):
                    raise TypeError(
                        f"{definition_name} needs {module}, which students cannot import"
                    )
