"""Plain text within 80 columns, for the commands that explain and compare designs."""

import textwrap
from collections.abc import Sequence

from explorer.analysis.subject import Named
from explorer.views.answer import ID_LENGTH, MATURITIES

WIDTH = 80


def wrapped(text: str, lead: str = "", indent: str | None = None) -> str:
    """Later lines start under the end of the lead. No name can break a line, or steer a terminal."""
    return textwrap.fill(
        "".join(letter if letter.isprintable() else " " for letter in text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead) if indent is None else indent,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The first `left` columns are set left and the rest right. The first one wraps if it must."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    widths[0] = max(min(widths[0], WIDTH - sum(width + 2 for width in widths[1:]) - 2), 12)
    lines = []
    for first, *others in rows:
        head, *tail = textwrap.wrap(first, widths[0], subsequent_indent="  ", break_on_hyphens=False) or [""]
        cells = [
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip([head, *others], widths, strict=True))
        ]
        lines += [f"  {line}".rstrip() for line in ("  ".join(cells), *tail)]
    return lines


def bullets(items: Sequence[str]) -> list[str]:
    return [wrapped(item, "  - ") for item in items]


def mark(design: Named) -> str:
    """Such as " [hypothetical]"; nothing for a design that ships."""
    return f" [{design['maturity']}]" if design["maturity"] in MATURITIES else ""


def introduction(design: Named, letter: str = "") -> list[str]:
    """The design in a line, and why it is infeasible if it is."""
    lead = f"{letter}  {design['design_id'][:ID_LENGTH]}  ".lstrip()
    lines = [wrapped(design["description"] + mark(design), lead)]
    if not design["feasible"]:
        verdict = "Breaks a limit" if design["runs"] else "Cannot run"
        lines.append(wrapped(f"{verdict}: {design['reason']}.", " " * len(lead)))
    return lines


def page(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def section(title: str, lines: Sequence[str]) -> list[str]:
    """Nothing where there are no lines."""
    return [wrapped(title), *lines] if lines else []
