"""Designs as a terminal table: a line of figures for each, with its description below."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest

from rich.console import Console
from rich.text import Text

from explorer import findings
from explorer.analysis.shortlist import Row
from explorer.space.space import Space
from explorer.words import format as fmt
from explorer.words.prose import WIDTH, aligned, wrapped

_WIDEST = 120
_GAP = "  "
_INDENT = " " * (findings.ID_LENGTH + len(_GAP))


def _width(console: Console) -> int:
    return max(min(console.width, _WIDEST), 40) if console.is_terminal else WIDTH


def print_paragraph(console: Console, text: str, style: str = "") -> None:
    """Wrapped text and an empty line; nothing for no text."""
    if text:
        console.print(Text(wrapped(text, width=_width(console)) + "\n", style), soft_wrap=True)


def print_items(console: Console, heading: str, items: Sequence[str]) -> None:
    """Nothing for no items."""
    if items:
        lines = [Text(wrapped(item, "  - ", width=_width(console))) for item in items]
        console.print(Text("\n").join([Text(heading, "bold"), *lines, Text()]), soft_wrap=True)


def print_designs(console: Console, space: Space, rows: Sequence[Row]) -> None:
    width = _width(console)
    chances = findings.chance_columns(space, rows[0], list(space.objectives))
    columns, grid = _fitted(list(space.objectives), chances, rows, width, space.workload.qualifiers)
    header, *bodies = _blocks(
        ["Design", *(row.get("design_id", "")[: findings.ID_LENGTH] for row in rows)], grid
    )
    lines = [Text(line, "bold") for line in header]
    further = [name for name in (*space.objectives, *findings.further_columns(space)) if name not in columns]
    for row, body in zip(rows, bodies, strict=True):
        lines += [Text(line) for line in body]
        lines[-len(body)].stylize("cyan", 0, findings.ID_LENGTH)
        for detail in filter(None, _details(row, space, further)):
            lines.append(Text(wrapped(detail, _INDENT, width=width)))
            lines[-1].highlight_regex(r"^ +\[[^]]*\]", "bold")
    console.print(Text("\n").join([*lines, Text()]), soft_wrap=True)


def _details(row: Row, space: Space, further: Sequence[str]) -> Iterator[str]:
    tags = [*findings.tags(row), *([row["standing"]] if "standing" in row else [])]
    yield (f"[{', '.join(tags)}] " if tags else "") + row["description"]
    yield f"Departs in {row['departures'].replace(',', ', ')}" if row.get("departures") else ""
    known = [name for name in further if row.get(name) is not None]
    figures = ", ".join(findings.figure_phrase(name, row[name]) for name in known)
    yield figures[:1].upper() + figures[1:]
    yield findings.own_or_rent(row, space)
    yield findings.quote(row) if "standing" in row else ""
    yield row.get("reason") or ""


Cell = list[str]  # its lines


def _fitted(
    objectives: list[str], chances: list[str], rows: Sequence[Row], width: int, qualifiers: Mapping[str, str]
) -> tuple[list[str], list[list[Cell]]]:
    """The columns that fit, and their cells: with the range beside the value, or else under it."""
    for kept, stacked in [(len(objectives), False), *((n, True) for n in range(len(objectives), 0, -1))]:
        columns = [*objectives[:kept], *chances]
        grid = [_column(name, fmt.heading(name, qualifiers), rows, stacked=stacked) for name in columns]
        if findings.ID_LENGTH + sum(len(_GAP) + _cells_width(cells) for cells in grid) <= width:
            break
    return columns, grid


def _column(name: str, heading: str, rows: Sequence[Row], *, stacked: bool) -> list[Cell]:
    values = [fmt.value(name, row.get(name)) for row in rows]
    ranges = [f"({text})" if (text := fmt.interval(name, row)) else "" for row in rows]
    size = max(map(len, values))
    cells = [
        [value.rjust(size), *filter(None, [spread])] if stacked else [f"{value:>{size}} {spread}".rstrip()]
        for value, spread in zip(values, ranges, strict=True)
    ]
    room = max(_cells_width(cells), len(heading) // 2 + 1, 6)
    return [textwrap.wrap(heading, room, break_long_words=False), *cells]


def _cells_width(cells: Sequence[Cell]) -> int:
    return max(len(line) for cell in cells for line in cell)


def _blocks(firsts: Sequence[str], grid: Sequence[Sequence[Cell]]) -> Iterator[list[str]]:
    """The lines of the header, then those of each row."""
    blocks = [
        list(zip_longest([first.ljust(findings.ID_LENGTH)], *cells, fillvalue=""))
        for first, *cells in zip(firsts, *grid, strict=True)
    ]
    lines = iter(aligned([line for block in blocks for line in block], left=len(grid) + 1, gap=_GAP))
    return (list(islice(lines, len(block))) for block in blocks)
