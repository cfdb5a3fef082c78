"""The JSON objects in a file: one, a list of them, or one after another as tools append them."""

import json
import re
from typing import Any


def json_objects(text: str) -> list[tuple[int, dict[str, Any]]]:
    """Each with its line. Nothing if the text is not JSON; raises if it starts as JSON and is broken."""
    text = re.sub(r"(?m)^[ \t]*(//|#).*", "", text)  # no line of JSON starts so
    if not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return []
    found: list[tuple[int, dict[str, Any]]] = []
    at, line, counted = 0, 1, 0
    while start := re.compile(r"\S").search(text, at):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        value, at = json.JSONDecoder().raw_decode(text, start.start())
        found += [
            (line, one) for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)
        ]
    return found


def nested(value: Any, *keys: str) -> Any:
    """None where the way leads nowhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
