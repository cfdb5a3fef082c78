"""Work out a quote's sums, for a workbook that a program wrote and no spreadsheet has calculated."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from openpyxl.utils.cell import range_boundaries

Place = tuple[str, int, int]  # a sheet, a row and a column

_MOST_LETTERS = 2000
_MOST_READS = 2_000_000  # of cells, in one workbook
_CELL = r"\$?[A-Z]{1,3}\$?\d+"
_REFERENCE = re.compile(rf"(?:(?:'([^']+)'|(\w+))!)?({_CELL}(?::{_CELL})?)")
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def _numbers(*ranges: list[Any]) -> list[float]:
    return [one for cells in ranges for one in cells if isinstance(one, int | float)]


def _rounded(value: list[float], digits: list[float]) -> float:
    """Halves go away from zero."""
    scale = math.pow(10, digits[0])
    return math.copysign(math.floor(abs(value[0]) * scale + 0.5), value[0]) / scale


_FUNCTIONS: dict[str, Callable[..., float]] = {
    "SUM": lambda *ranges: sum(_numbers(*ranges)),
    "PRODUCT": lambda *ranges: math.prod(_numbers(*ranges)),
    "SUMPRODUCT": lambda *ranges: sum(
        math.prod(row) for row in zip(*ranges, strict=True) if len(_numbers(list(row))) == len(row)
    ),
    "ROUND": _rounded,
}


class Calculator:
    def __init__(self, values: Mapping[Place, Any], formulas: Mapping[Place, str]) -> None:
        """`formulas` has them all; those without a value are worked out."""
        self._values, self._formulas, self._reads = dict(values), formulas, 0

    def value(self, place: Place) -> Any:
        """None where it takes more than arithmetic, sums and rounding."""
        try:
            return self._cell(place)
        except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
            return None

    def _cell(self, place: Place) -> Any:
        if place in self._formulas and place not in self._values:
            text = self._formulas[place][1:]
            if len(text) > _MOST_LETTERS:
                raise ValueError(text)
            text = _REFERENCE.sub(lambda one: repr(f"{one[1] or one[2] or place[0]}!{one[3]}"), text)
            tree = ast.parse(re.sub(r"([\d.]+)%", r"(\1/100)", text).strip(), mode="eval")
            self._values[place] = self._one(tree.body)
        return self._values.get(place)

    def _places(self, node: ast.expr) -> list[Place]:
        sheet, _, cells = str(ast.literal_eval(node)).rpartition("!")
        left, top, right, bottom = range_boundaries(cells)
        self._reads += (right - left + 1) * (bottom - top + 1)
        if self._reads > _MOST_READS or not sheet:
            raise ValueError(cells)
        return [(sheet, row, column) for row in range(top, bottom + 1) for column in range(left, right + 1)]

    def _many(self, node: ast.expr) -> list[Any]:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return [self._cell(place) for place in self._places(node)]
        return [self._one(node)]

    def _one(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str()):
                (value,) = self._many(node)
                return value or 0.0
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](float(self._one(left)), float(self._one(right)))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](float(self._one(operand)))
            case ast.Call(ast.Name("SUBTOTAL"), [ast.Constant(9 | 109), *ranges]):
                places = [place for one in ranges for place in self._places(one)]
                own = [place for place in places if "SUBTOTAL" not in self._formulas.get(place, "")]
                return sum(_numbers([self._cell(place) for place in own]))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name.upper()](*map(self._many, arguments))
        raise ValueError(node)
