"""LangSmith's filter text as a syntax tree. Which fields exist is for whoever compiles the tree to say.

Both spellings give the same tree: `and(eq(status, "error"), gt(latency, 5))` and `status:error AND latency:>5`.
"""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal, cast, get_args

from tiebreak.server.errors import Invalid

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

MAX_LENGTH = 100_000
MAX_DEPTH = 20
MAX_CONDITIONS = 500

Operator = Literal["eq", "neq", "gt", "gte", "lt", "lte", "in", "like", "notlike", "has", "exists"]
Scalar = str | int | float | bool | None
Value = Scalar | tuple[Scalar, ...]


@dataclass(frozen=True)
class FieldComparison:
    """The value is a tuple for `in` and for nothing else; for `like`, `notlike` and `exists` it is text."""

    operator: Operator
    field: str
    value: Value


@dataclass(frozen=True)
class Search:
    text: str


@dataclass(frozen=True)
class And:
    """Never flattened into an outer `And`: a key and a value directly inside one describe the same entry."""

    parts: tuple[Filter, ...]


@dataclass(frozen=True)
class Or:
    parts: tuple[Filter, ...]


@dataclass(frozen=True)
class Not:
    part: Filter


Filter = FieldComparison | Search | And | Or | Not

_GRAMMAR = r"""
?start: any_of
?any_of: all_of (_OR all_of)*
?all_of: unary (_AND? unary)*
?unary: _NOT unary -> negation
      | "(" any_of ")"
      | call
      | FIELD SIGN? (STRING | TEXT) -> clause
      | (STRING | WORD) -> words
call: CALL (argument ("," argument)*)? ")"
?argument: call | STRING | ATOM | array
array: "[" ((STRING | ATOM) ("," (STRING | ATOM))*)? "]"

_OR.3: /OR(?=[\s(])/
_AND.3: /AND(?=[\s(])/
_NOT.3: /NOT(?=[\s(])|-(?=\S)/
CALL.2: /\w+\(|(and|or|not|n?eq|[gl]te?|in|(not)?like|has|exists|search)\s+\(/
FIELD.2: /[^\W\d](?:[\w.\-]|(?<=\.)"[^"]*")*:/
SIGN.2: /[<>]=?|!=|=|~/
STRING.1: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s
TEXT: /[^\s()"'][^\s()]*/
WORD: /[^\s(),"'][^\s(),]*/
ATOM: /[^\s(),\[\]"']+/
%ignore /\s+/
"""

_SIGNS: dict[str, Operator] = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "=": "eq", "!=": "neq"}
_CONSTANTS = {"null": None, "none": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt']""")
_ENTRY_FIELD = re.compile(r"(metadata)\.(.+)|(feedback)\.(.+?)(?:\.(score|value))?")


def parse_filter(text: str) -> Filter:
    """Raise `Invalid`, with the column, for anything that is not a filter."""
    from lark.exceptions import UnexpectedCharacters, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise Invalid(f"The filter is longer than {MAX_LENGTH:,} characters.")
    try:
        tree = _parser().parse(text)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise _mistake(len(text), "it ends too early") from None
        start = error.pos_in_stream or 0
        raise _mistake(start, f"{text[start : start + 20]!r} was not expected") from None
    if sum(1 for _ in tree.iter_subtrees()) > MAX_CONDITIONS:
        raise Invalid(f"The filter has more than {MAX_CONDITIONS} conditions. Use in(field, [...]) for long lists.")
    return _build(tree, depth=1)


def format_filter(node: Filter) -> str:
    """Return text that parses back to the same tree."""
    match node:
        case FieldComparison(operator, field, value):
            name = field if field.isidentifier() else json.dumps(field, ensure_ascii=False)
            return f"{operator}({name}, {json.dumps(value, ensure_ascii=False)})"
        case Search(text):
            return f"search({json.dumps(text, ensure_ascii=False)})"
        case Not(part):
            return f"not({format_filter(part)})"
        case And(parts) | Or(parts):
            return f"{'and' if isinstance(node, And) else 'or'}({', '.join(map(format_filter, parts))})"


@cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr")


def _mistake(position: int | None, problem: str) -> Invalid:
    return Invalid(f"Cannot read the filter at column {(position or 0) + 1}: {problem}.")


def _build(tree: Tree[Token], depth: int) -> Filter:
    if depth > MAX_DEPTH:
        raise Invalid(f"The filter is nested more than {MAX_DEPTH} levels deep.")
    tokens = [child for child in tree.children if isinstance(child, str)]
    if tree.data == "call":
        return _call(tokens[0], tree.children[1:], depth)
    if tree.data == "words":
        return Search(_text(tokens[0]))
    if tree.data == "clause":
        return _clause(tokens[0][:-1], tokens[1] if len(tokens) == 3 else "", tokens[-1])
    parts = tuple(_build(child, depth + 1) for child in tree.children if not isinstance(child, str))
    return Not(parts[0]) if tree.data == "negation" else And(parts) if tree.data == "all_of" else Or(parts)


def _call(opening: Token, arguments: list[Token | Tree[Token]], depth: int) -> Filter:
    name, at = opening[:-1].strip().lower(), opening.start_pos
    if name in ("and", "or", "not"):
        calls = [each for each in arguments if not isinstance(each, str) and each.data == "call"]
        if not calls or len(calls) != len(arguments) or (name == "not" and len(calls) > 1):
            wanted = "one condition" if name == "not" else "conditions"
            raise _mistake(at, f'{name}() takes {wanted} such as eq(name, "x")')
        parts = tuple(_build(each, depth + 1) for each in calls)
        return Not(parts[0]) if name == "not" else And(parts) if name == "and" else Or(parts)
    if name == "search":
        if len(arguments) != 1 or not isinstance(arguments[0], str):
            raise _mistake(at, "search() takes one piece of text")
        return Search(_text(arguments[0]))
    if name not in get_args(Operator):
        raise _mistake(at, f"{name[:40]}() is not one of and, or, not, search, {', '.join(get_args(Operator))}")
    if len(arguments) != 2 or not isinstance(field := arguments[0], str):
        raise _mistake(at, f"{name}() takes a field and a value")
    operator, operand = cast(Operator, name), arguments[1]
    if operator == "in":
        if isinstance(operand, str) or operand.data != "array":
            raise _mistake(at, 'in() takes a field and a list such as ["a", "b"]')
        return FieldComparison(operator, _text(field), tuple(_scalar(cast("Token", each)) for each in operand.children))
    if not isinstance(operand, str):
        raise _mistake(at, f"{name}() takes a field and a single value")
    is_text = operator in ("like", "notlike", "exists")
    return FieldComparison(operator, _text(field), _text(operand) if is_text else _scalar(operand))


def _clause(field: str, sign: str, operand: Token) -> Filter:
    """Translate the search bar's `field:value`."""
    if entry := _ENTRY_FIELD.fullmatch(field):
        family, key = entry[1] or entry[3], (entry[2] or entry[4]).strip('"')
        has_key = FieldComparison("eq", f"{family}_key", key)
        if operand == "*" and not sign:
            return has_key
        is_score = family == "feedback" and not isinstance(_scalar(operand), str)
        aspect = entry[5] or ("score" if is_score else "value")
        return And((has_key, _clause(f"{family}_{aspect}", sign, operand)))
    if sign == "~":
        return FieldComparison("like", field, f"%{_literally(_text(operand))}%")
    if sign:
        return FieldComparison(_SIGNS[sign], field, _scalar(operand))
    if field == "tags":
        return FieldComparison("has", field, _text(operand))
    if operand.type != "STRING" and "*" in operand:
        return FieldComparison("like", field, _literally(operand).replace("*", "%"))
    return FieldComparison("eq", field, _scalar(operand))


def _literally(text: str) -> str:
    """Escape a LIKE pattern's special characters with a backslash."""
    return re.sub(r"[\\%_]", r"\\\g<0>", text)


def _text(token: Token) -> str:
    if token.type != "STRING":
        return str(token)
    # Any other backslash stays, as in a Windows path or a LIKE pattern.
    return _ESCAPE.sub(lambda found: "'" if found[0] == "\\'" else json.loads(f'"{found[0]}"'), token[1:-1])


def _scalar(token: Token) -> Scalar:
    if token.lower() in _CONSTANTS:
        return _CONSTANTS[token.lower()]
    if number := _NUMBER.fullmatch(token):
        if not (number[1] or number[2]):
            return int(token)
        if math.isfinite(float(token)):
            return float(token)
    return _text(token)
