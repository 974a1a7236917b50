"""Parse the expressions of `--where`, and compute them on a table's columns."""

from __future__ import annotations

import ast
import difflib
import re
import warnings
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demoreel.edit.selection import CHOICES
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.wording import some_of

MAX_EXPRESSION_CHARACTERS = 10_000

_EXAMPLE = "success and length > 100 and 'cup' in task"
_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*'|“[^”]*”|\u2018.*?\u2019)"""
    r"|`(?P<quoted>[^`]*)`|[0-9][\w.]*|(?P<name>[^\W\d][\w.]*)|[<>!=]=|<>|&&?|\|\|?|[=!]|\s+"
)
_SPELLINGS = {
    **{word: word for word in ("and", "or", "not", "in", "is")},
    "true": "True",
    "false": "False",
    "null": "None",
    "none": "None",
    "=": "==",
    "<>": "!=",
    "!": "not",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
}
_COMPARISONS = {
    ast.Eq: pc.equal,
    ast.NotEq: pc.not_equal,
    ast.Lt: pc.less,
    ast.LtE: pc.less_equal,
    ast.Gt: pc.greater,
    ast.GtE: pc.greater_equal,
}
_ARITHMETIC = {ast.Add: pc.add, ast.Sub: pc.subtract, ast.Mult: pc.multiply, ast.Div: pc.divide}


class Where:
    """Parse an expression such as `success and length > 100`, or raise `UsageError`.

    `names` holds the columns that it reads.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_EXPRESSION_CHARACTERS:
            raise UsageError(
                f"--where takes up to {MAX_EXPRESSION_CHARACTERS:,} characters. Shorten it."
            )
        self.text = text
        self._columns: dict[str, str] = {}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._tree = ast.parse(_TOKEN.sub(self._normalised, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._unreadable() from None
        self.names = tuple(dict.fromkeys(self._columns.values()))

    def evaluate(self, table: pa.Table) -> pa.Array:
        """Return true or false for each row, or null where a value that decides it is missing."""
        for name in self.names:
            if name not in table.column_names:
                columns = table.column_names
                hint = _hint(name, columns)
                raise UsageError(
                    f"--where: {name!r} is not a column. {hint}Put quotes around text, and "
                    f"backticks around a name with signs. The columns: {some_of(columns, 40)}."
                )
        try:
            result = _truth(self._value(self._tree, table))
        except (pa.ArrowException, TypeError, OverflowError):
            kinds = ", ".join(f"{n} holds {_kind(table[n].type)}" for n in self.names)
            raise UsageError(
                f"--where {self.text!r} mixes values that do not go together"
                f"{f' ({kinds})' if kinds else ''}. Write it like: {_EXAMPLE}."
            ) from None
        except RecursionError:
            raise self._unreadable() from None
        return pa.repeat(result, len(table)) if isinstance(result, pa.Scalar) else result

    def mask(self, table: pa.Table) -> Array:
        """Return a NumPy mask of the rows for which the expression is true."""
        return np.asarray(self.evaluate(table).fill_null(False), bool)

    def _normalised(self, match: re.Match[str]) -> str:
        """Return a token in Python's spelling, with a stand-in for a column's name."""
        if match["text"]:
            return repr(match["text"][1:-1])
        if spelled := _SPELLINGS.get(match[0].lower()):
            return f" {spelled} "
        if (name := match["name"] or match["quoted"]) is None:
            return match[0].strip() or " "
        stand_in = f"column{len(self._columns)}"
        self._columns[stand_in] = name
        return f" {stand_in} "

    def _value(self, node: ast.expr, table: pa.Table) -> Any:
        match node:
            case ast.Name(id=name) if name in self._columns:
                return table[self._columns[name]].combine_chunks()
            case ast.Constant(value=None | bool() | int() | float() | str() as value):
                return pa.scalar(value)
            case ast.BoolOp(op=operator, values=terms):
                join = pc.and_kleene if isinstance(operator, ast.And) else pc.or_kleene
                return reduce(join, (_truth(self._value(term, table)) for term in terms))
            case ast.UnaryOp(op=ast.Not(), operand=term):
                return pc.invert(_truth(self._value(term, table)))
            case ast.UnaryOp(op=ast.USub(), operand=term):
                return pc.negate(self._value(term, table))
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _ARITHMETIC:
                sides = (_number(self._value(side, table)) for side in (left, right))
                return _ARITHMETIC[type(operation)](*sides)
            case ast.Compare(left=left, ops=tests, comparators=rights):
                pairs = zip([left, *rights], tests, rights, strict=False)
                return reduce(pc.and_kleene, (self._compared(*pair, table) for pair in pairs))
        raise self._unreadable()

    def _compared(self, left: ast.expr, test: ast.cmpop, right: ast.expr, table: pa.Table) -> Any:
        value = self._value(left, table)
        if isinstance(test, ast.In | ast.NotIn):
            if isinstance(right, ast.Tuple | ast.List | ast.Set):
                tests = (_compare(ast.Eq, value, self._value(item, table)) for item in right.elts)
                inside = reduce(pc.or_kleene, tests, pa.scalar(False))
            else:
                self._check_choice(left, right, table)
                inside = _contains(self._value(right, table), value)
            return pc.invert(inside) if isinstance(test, ast.NotIn) else inside
        kind = {ast.Is: ast.Eq, ast.IsNot: ast.NotEq}.get(type(test), type(test))
        if isinstance(right, ast.Constant) and right.value is None and kind in (ast.Eq, ast.NotEq):
            return pc.is_null(value) if kind is ast.Eq else pc.is_valid(value)
        return _compare(kind, value, self._value(right, table))

    def _check_choice(self, item: ast.expr, column: ast.expr, table: pa.Table) -> None:
        """Refuse a misspelt flag, with which `not in` would silently keep every episode."""
        name = self._columns.get(column.id) if isinstance(column, ast.Name) else None
        listed = (table.field(name).metadata or {}).get(CHOICES) if name else None
        if listed and isinstance(item, ast.Constant):
            choices = listed.decode().split(",")
            if item.value not in choices:
                raise UsageError(
                    f"--where: {item.value!r} is never in {name}. "
                    f"{_hint(str(item.value), choices)}Choose from: {', '.join(choices)}."
                )

    def _unreadable(self) -> UsageError:
        return UsageError(
            f"--where cannot read {self.text[:200]!r}. It takes columns, numbers, text in quotes, "
            f"comparisons, + - * /, in, and, or, not and `is null`, as in: {_EXAMPLE}."
        )


def _hint(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, 3)
    return f"Did you mean {' or '.join(close)}? " if close else ""


def _compare(kind: Any, left: Any, right: Any) -> Any:
    if pa.types.is_null(left.type) or pa.types.is_null(right.type):
        return pa.scalar(None, pa.bool_())
    if pa.types.is_boolean(left.type) != pa.types.is_boolean(right.type):
        left, right = _number(left), _number(right)
    return _COMPARISONS[kind](left, right)


def _contains(whole: Any, part: Any) -> Any:
    """Say whether each list has this item, or each text has this part, in any case."""
    if pa.types.is_null(whole.type):
        return pa.scalar(False)
    if isinstance(whole, pa.Scalar):  # As in `task in ("fold")`, which has no comma.
        return _compare(ast.Eq, part, whole)
    if not isinstance(part, pa.Scalar):
        raise TypeError
    if not pa.types.is_list(whole.type):
        return pc.match_substring(whole, part.as_py(), ignore_case=True).fill_null(False)
    inside = np.zeros(len(whole), bool)
    if len(items := whole.flatten()):
        rows = pc.list_parent_indices(whole).filter(_compare(ast.Eq, items, part))
        inside[np.asarray(rows)] = True
    return pa.array(inside)


def _number(value: Any) -> Any:
    if pa.types.is_string(value.type):
        raise TypeError
    return value.cast(pa.float64(), safe=False)


def _truth(value: Any) -> Any:
    """Count a number as true unless it is 0, and a text or a list unless it is empty or missing."""
    if pa.types.is_list(value.type):
        value = pc.list_value_length(value)
    elif pa.types.is_string(value.type):
        value = pc.utf8_length(value).fill_null(0)
    return value.cast(pa.bool_())


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return "lists"
    return {"string": "text", "bool": "true or false", "null": "nothing"}.get(str(kind), "numbers")
