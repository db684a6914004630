"""A SQL condition as a polars expression.

A condition may come from a request, so no SQL engine is given it: those have subqueries, read files,
and take exponential time over a chain of `between`. This grammar has only columns, literals, and
operators whose work is linear in the row.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from longplay.datasets.item_columns import SEPARATOR
from longplay.errors import LongplayError

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")+"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w[\w.]*|[<>!=]=|<>|\S"""
)
_NUMBER = re.compile(r"\.?[0-9]")
_CONSTANTS = {"true": True, "false": False, "null": None}
_COMPARISONS = {
    **{"=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv, "%": operator.mod}
_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    "abs": lambda number: number.abs(),
    "ceil": lambda number: number.ceil(),
    "floor": lambda number: number.floor(),
    "coalesce": lambda first, *others: pl.coalesce(first, *others),
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "length": lambda text: text.str.len_chars(),
    "starts_with": lambda text, start: text.str.starts_with(start),
    "ends_with": lambda text, end: text.str.ends_with(end),
    "contains": lambda text, part: text.str.contains(part, literal=True),
    "list_contains": lambda cell, one: cell.cast(str).str.split(SEPARATOR).list.contains(one),
}
_MOST_TERMS, _MOST_DEPTH = 100, 8  # the literals of an `in` list are no terms
_MOST_PATTERN = 100  # characters


class Unreadable(Exception):
    """Its text follows the words `The condition`."""


class Parser:
    """By recursive descent: one method for each level of precedence, from the loosest."""

    def __init__(self, condition: str, columns: Sequence[str]) -> None:
        self.tokens, self.columns = ["", *reversed(_TOKEN.findall(condition))], columns
        self.terms = self.depth = 0
        #: Each column, as often as it is read.
        self.read: list[str] = []

    def whole(self) -> pl.Expr:
        found = self._either()
        self._expect("")
        return found

    def _either(self) -> pl.Expr:
        return self._chain(self._both, {"or": operator.or_})

    def _both(self) -> pl.Expr:
        return self._chain(self._negation, {"and": operator.and_})

    def _negation(self) -> pl.Expr:
        if self._accept("not"):
            self._count_term()
            return self._negation().cast(pl.Boolean).not_()
        return self._predicate()

    def _predicate(self) -> pl.Expr:
        value = self._sum()
        if sign := self._accept(*_COMPARISONS):
            return _COMPARISONS[sign](value, self._sum())
        if self._accept("is"):
            negated, constant = self._accept("not"), _CONSTANTS[self._expect(*_CONSTANTS)]
            found = value.eq_missing(constant)
        elif (negated := self._accept("not")) or self._next in ("in", "between", "like", "ilike"):
            found = self._test(value, self._expect("in", "between", "like", "ilike"))
        else:
            return value
        return found.not_() if negated else found

    def _test(self, value: pl.Expr, word: str) -> pl.Expr:
        if word == "between":
            low, _, high = self._sum(), self._expect("and"), self._sum()
            return value.is_between(low, high)
        if word == "in":
            listed = pl.Series(self._in_brackets(self._literal), strict=False)
            value = value.cast(pl.Float64) if listed.dtype.is_float() else value  # as a flag is
            return value.is_in(listed.implode())
        if not isinstance(pattern := self._literal(), str) or len(pattern) > _MOST_PATTERN:
            raise Unreadable(f"needs a quoted pattern of at most {_MOST_PATTERN} characters")
        regex = pl.escape_regex(pattern).replace("_", ".").replace("%", ".*")
        regex = regex[2:] if regex.startswith(".*") else f"^{regex}"
        regex = regex[:-2] if pattern.endswith("%") and len(pattern) > 1 else f"{regex}$"
        return value.cast(pl.String).str.contains(f"(?s{'i' * (word == 'ilike')}){regex}")

    def _sum(self) -> pl.Expr:
        return self._chain(self._product, _SUMS)

    def _product(self) -> pl.Expr:
        return self._chain(self._term, _PRODUCTS)

    def _term(self) -> pl.Expr:
        self._count_term()
        if self._accept("-"):
            return -self._term()
        if self._next == "(":
            return self._call("a bracket", lambda inner: inner)
        if self._next in _CONSTANTS or self._next[:1] == "'" or _NUMBER.match(self._next):
            return pl.lit(self._literal())
        if not re.match(r'\w|".', self._next):
            raise self._unexpected("a column or a value")
        name = self.tokens.pop()
        if self._next == "(" and name.lower() in _FUNCTIONS:
            return self._call(name, _FUNCTIONS[name.lower()])
        if self._next == "(" or name.lower() == "select":
            raise Unreadable(f"uses {name!r}. It may use only columns, and {', '.join(_FUNCTIONS)}")
        self.read.append(column_named(_unquoted(name) if name[0] == '"' else name, self.columns))
        return pl.nth(list(dict.fromkeys(self.read)).index(self.read[-1]))

    def _call(self, name: str, function: Callable[..., pl.Expr]) -> pl.Expr:
        arguments = self._in_brackets(self._either)
        try:
            return function(*arguments)
        except TypeError:
            raise Unreadable(f"gives {len(arguments)} values to {name.lower()}") from None

    def _literal(self) -> Any:
        if constant := self._accept(*_CONSTANTS):
            return _CONSTANTS[constant]
        if len(self._next) > 1 and self._next[0] == "'":
            return _unquoted(self.tokens.pop())
        sign = self._accept("-") or ""
        if not _NUMBER.match(self._next):
            raise self._unexpected("a number or text in single quotes")
        return float(sign + self.tokens.pop())

    def _in_brackets[T](self, entry: Callable[[], T]) -> list[T]:
        self._expect("(")
        self.depth += 1
        if self.depth > _MOST_DEPTH:
            raise Unreadable(f"has over {_MOST_DEPTH} levels of brackets")
        entries = [entry()]
        while self._expect(")", ",") == ",":
            entries.append(entry())
        self.depth -= 1
        return entries

    def _chain(self, operand: Callable[[], pl.Expr], operators: Mapping[str, Any]) -> pl.Expr:
        found = operand()
        while sign := self._accept(*operators):
            found = operators[sign](found, operand())
        return found

    @property
    def _next(self) -> str:
        """Empty at the end."""
        return self.tokens[-1].lower()

    def _accept(self, *words: str) -> str | None:
        return self.tokens.pop().lower() if self._next in words else None

    def _expect(self, *words: str) -> str:
        if (word := self._accept(*words)) is None:
            raise self._unexpected(" or ".join(repr(w) if w else "its end" for w in words))
        return word

    def _unexpected(self, wanted: str) -> Unreadable:
        found = repr(self.tokens[-1][:40]) if self._next else "its end"
        return Unreadable(f"cannot be read: it has {found} in place of {wanted}")

    def _count_term(self) -> None:
        self.terms += 1
        if self.terms > _MOST_TERMS:
            raise Unreadable(f"has over {_MOST_TERMS} terms")


def column_named(name: str, names: Sequence[str]) -> str:
    """As in SQL, capitals do not matter, unless they tell two columns apart."""
    if found := [each for each in names if each.lower() == name.lower()]:
        return name if name in found else found[0]
    have = f"It has {', '.join(names)}." if len(names) > 1 else "The model holds no item table."
    raise LongplayError(
        f"The item table has no column {name[:80]!r}. {have} Put text in single quotes, or add the "
        "column with `longplay train --from FILE --items TABLE`."
    )


def _unquoted(token: str) -> str:
    return token[1:-1].replace(2 * token[0], token[0])
