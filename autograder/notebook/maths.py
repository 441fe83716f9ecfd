"""A markdown-it plugin that renders TeX as MathML, with every delimiter that Jupyter accepts."""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

MAX_FORMULA_CHARACTERS = 4000  # longer input can take minutes to parse
MAX_EXPANSIONS = 200  # per formula, because a macro can be recursive
DEFINITION_PATTERN = re.compile(
    r"\\(?:(?:re)?newcommand|providecommand|def|(?P<operator>DeclareMathOperator))\*?\s*"
    r"\{?(?P<name>\\[a-zA-Z]+)\}?\s*(?:\[(?P<count>\d)\]|(?P<numbered>(?:#\d)*))\s*(?=\{)"
)
COMMAND_PATTERN = re.compile(r"\\[a-zA-Z]+")
TOKEN_PATTERN = re.compile(r"\s*(\\[a-zA-Z]+|\\?.)", re.DOTALL)
BRACKET_MATH_PATTERN = re.compile(
    r"(\\\\?)\((?P<inline>.+?)\1\)|(\\\\?)\[(?P<block>.+?)\3\]", re.DOTALL
)


class Macro(NamedTuple):
    argument_count: int
    body: str


type Macros = dict[str, Macro]  # by command name, including the backslash


def install_maths_plugin(parser: MarkdownIt) -> None:
    """Add the TeX rules to `parser`. Rendering then requires `env["macros"]`."""
    parser.use(dollarmath_plugin, allow_labels=False, allow_blank_lines=False, double_inline=True)
    parser.use(amsmath_plugin)
    parser.inline.ruler.before("escape", "math_bracketed", _parse_bracket_math)
    for token_type in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(token_type, _render_formula)


def _parse_bracket_math(state: StateInline, silent: bool) -> bool:
    r"""Consume `\(...\)` or `\[...\]` at `state.pos`, and return whether there was one."""
    end = min(state.posMax, state.pos + MAX_FORMULA_CHARACTERS)
    match = BRACKET_MATH_PATTERN.match(state.src, state.pos, end)
    if not match:
        return False
    if not silent:
        token = state.push("math_inline" if match["inline"] else "math_inline_double", "math", 0)
        token.content = match["inline"] or match["block"]
    state.pos = match.end()
    return True


def _render_formula(
    renderer: object, tokens: Sequence[Token], index: int, options: object, env: dict[str, Macros]
) -> str:
    """Return `tokens[index]` as MathML, or as `<code>` if its TeX cannot be converted."""
    tex = tokens[index].content.strip()
    display = "inline" if tokens[index].type == "math_inline" else "block"
    with suppress(Exception):  # latex2mathml raises arbitrary types for unsupported TeX
        expanded = _expand_macros(tex, env["macros"])
        expanded = re.sub(r"\{(aligned|align|gather|eqnarray)\*?\}", "{align*}", expanded)
        expanded = re.sub(r"\\(begin|end)\{equation\*?\}", "", expanded)
        return convert(expanded, display=display) if expanded.strip() else ""
    return f"<code>{html.escape(tex)}</code>"


def parse_macros(text: str) -> Macros:
    """Return the TeX macros that `text` defines, skipping malformed definitions."""
    macros = {}
    for match in list(DEFINITION_PATTERN.finditer(text))[:MAX_EXPANSIONS]:
        with suppress(ValueError):
            body, _ = _split_argument(text[match.end() : match.end() + MAX_FORMULA_CHARACTERS])
            argument_count = int(match["count"] or match["numbered"].count("#"))
            body = rf"\operatorname{{{body}}}" if match["operator"] else body
            macros[match["name"]] = Macro(argument_count, body)
    return macros


def _expand_macros(tex: str, macros: Macros) -> str:
    """Return `tex` with `macros` expanded and definitions removed, or raise `ValueError`."""
    for _ in range(MAX_EXPANSIONS):
        if len(tex) > MAX_FORMULA_CHARACTERS:
            raise ValueError(f"tex has {len(tex)} characters, expected <= {MAX_FORMULA_CHARACTERS}")
        if definition := DEFINITION_PATTERN.search(tex):
            tex = tex[: definition.start()] + _split_argument(tex[definition.end() :])[1]
        elif call := next((m for m in COMMAND_PATTERN.finditer(tex) if m[0] in macros), None):
            (argument_count, body), remainder = macros[call[0]], tex[call.end() :]
            for number in range(1, argument_count + 1):
                argument, remainder = _split_argument(remainder)
                body = body.replace(f"#{number}", f" {argument} ")[: MAX_FORMULA_CHARACTERS + 1]
            tex = f"{tex[: call.start()]}{{{body}}}{remainder}"
        elif unsupported := re.search(r"\\(def|(re)?new[a-z]+and|newenv)", tex):
            # latex2mathml would expand it without a limit.
            raise ValueError(f"tex has an unsupported form of {unsupported[0]}")
        else:
            return tex
    raise ValueError(f"tex is not fully expanded after {MAX_EXPANSIONS} expansions")


def _split_argument(tex: str) -> tuple[str, str]:
    """Return the first brace group or token of `tex`, and the text after it."""
    depth = start = 0
    for token in TOKEN_PATTERN.finditer(tex):
        if token[1] == "{":
            start = start if depth else token.end()
            depth += 1
        elif depth == 0:
            return token[1], tex[token.end() :]
        elif token[1] == "}":
            depth -= 1
            if depth == 0:
                return tex[start : token.start(1)], tex[token.end() :]
    raise ValueError(f"expected a token or a closed brace group, got {tex!r}")
