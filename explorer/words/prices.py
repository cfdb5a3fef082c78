"""The lines of a bill, in words."""

from collections.abc import Mapping
from typing import Any

from explorer.words import format as fmt

_BASES = {"estimate": "estimated", "user": "your figure"}
_COVERS = {"quote": "in the quote; our price", "gap": "not in the quote"}


def basis_words(line: Mapping[str, Any]) -> str:
    """Where a price comes from."""
    if line["figure"].startswith("option.") or line["basis"] == "quote":
        return "quoted"
    if line["priced_by"] == "quote":
        return _COVERS["quote"]
    words = [_COVERS.get(line["priced_by"]), _BASES.get(line["basis"], line["basis"]), line["date"]]
    return ", ".join(filter(None, words))


def group_words(group: str) -> str:
    return fmt.title(f"capex_{group}_usd")
