"""Splits a code cell into top-level statements, which the grader executes or skips one by one."""

import ast
import functools
import re
import symtable
import threading
import warnings
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

MAX_CELL_CHARACTERS = 200_000
# These magics only time or silence a cell. Without them, a timeout skips just one statement.
WRAPPER_MAGIC_PATTERN = re.compile(r"\A\s*%%(time|capture|prun)\b.*")
# `warnings.catch_warnings` changes filters that all threads share.
PARSER_LOCK = threading.Lock()


@dataclass(frozen=True)
class ParsedCell:
    python: str = ""  # the source, with IPython magics converted to calls
    statements: tuple[str, ...] = ()  # normalised by `ast.unparse`, so copies compare equal
    error: str = ""  # why the cell cannot be parsed; empty if it can


@functools.lru_cache(maxsize=512)  # most cells are the same in every submission
def parse_code_cell(source: str) -> ParsedCell:
    """Return the statements of the IPython code `source`, or its syntax error."""
    if len(source) > MAX_CELL_CHARACTERS:
        return ParsedCell(error=f"The cell is longer than {MAX_CELL_CHARACTERS:,} characters.")
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            python = WRAPPER_MAGIC_PATTERN.sub("", source)
            try:
                tree = ast.parse(python)
            except SyntaxError:
                python = TransformerManager().transform_cell(python)
                tree = ast.parse(python)
            return ParsedCell(python, tuple(map(ast.unparse, tree.body)))
        except SyntaxError as error:
            quoted_line = f"\n    {error.text.strip()[:200]}" if error.text else ""
            return ParsedCell(
                error=f"{type(error).__name__} on line {error.lineno}: {error.msg}{quoted_line}"
            )
        except Exception as error:  # such as nesting too deep for the parser
            if isinstance(error, MemoryError) and "too complex" not in str(error):
                raise  # the grader lacks memory, and the cell may be valid
            return ParsedCell(error=f"Python cannot read the cell ({type(error).__name__}).")


@functools.lru_cache(maxsize=512)
def get_bound_names(source: str) -> frozenset[str]:
    """Return the global names that `source`, a released code cell, assigns or imports."""
    python = parse_code_cell(source).python
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        symbols = symtable.symtable(python, "<cell>", "exec").get_symbols()
    return frozenset(
        symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()
    )
