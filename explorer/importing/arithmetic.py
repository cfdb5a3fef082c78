"""The value of a sum in a script, such as `8 * 4` or `[0]*3 + [1]*58`. Nothing in it is executed."""

import ast
import operator
from collections.abc import Callable
from typing import Any

_LONGEST = 4000
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.floordiv, ast.Mod: operator.mod,
}  # fmt: skip


def value_of(expression: str) -> int | list[int] | None:
    """None for anything but whole numbers and lists of them."""
    try:
        found: int | list[int] = _value(ast.parse(expression.strip()[:_LONGEST], mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ZeroDivisionError, RecursionError, MemoryError):
        return None
    return found if len(expression) <= _LONGEST else None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.List):
        return [int(_value(item)) for item in node.elts]
    if not (isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS):
        raise ValueError
    sides = _value(node.left), _value(node.right)
    left, right = (len(side) if isinstance(side, list) else abs(side) for side in sides)
    most = _LONGEST if any(isinstance(side, list) for side in sides) else 2**63
    if (left * right if isinstance(node.op, ast.Mult) else left + right) > most:
        raise ValueError
    return _OPERATORS[type(node.op)](*sides)
