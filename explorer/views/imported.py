"""What `import` read, and what the files lacked, as text."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from explorer.wording import listed
from explorer.words.prose import bullets, page, section, wrapped

MOST_LINES = 12


def _some(lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - MOST_LINES:,} more; --json has them all"] * (len(lines) > MOST_LINES)
    return bullets([*lines[:MOST_LINES], *more])


def _lacking(summary: Mapping[str, Any], *, needed: bool) -> list[str]:
    lines = []
    for one in (one for one in summary["lacks"] if one["needed"] == needed):
        first, *others = one["sources"]
        where = f" ({first}{f' and {len(others):,} more' * bool(others)})" * (len(summary["files"]) > 1)
        lines.append(wrapped(one["set"] + where, "  ", "      "))
    return lines


def imported_text(summary: Mapping[str, Any]) -> str:
    rows = f"{summary['rows']:,} {'row' if summary['rows'] == 1 else 'rows'} of {summary['kind']}"
    wrote = [f"Wrote {summary['table']}: {rows}, {summary['measured_rows']:,} with a measurement."]
    wrote += [f"Warm-up steps left out: {summary['warmup_steps']:,}."] * bool(summary["warmup_steps"])
    wrote += [f"The model's shape is in {path}." for path in summary["configs"]]
    assumed = [f"{name}={' or '.join(values)}" for name, values in summary["assumed"].items()]
    needed = _lacking(summary, needed=True)
    ready = not (needed or summary["problems"])
    return page(
        section("Read:", _some([f"{one['path']}: {one['is']}" for one in summary["files"]])),
        [wrapped(line) for line in wrote],
        section("Notes:", _some(summary["notes"])),
        section(
            "Not stated outright, but taken from a default or a name; --set overrides them:",
            [wrapped(listed(assumed), "  ")] if assumed else [],
        ),
        section(
            "Not stated, so `validate` takes the best plan, the reference design or the newest software. "
            "To hold a run against what it really was, add:",
            _lacking(summary, needed=False),
        ),
        section("Missing, and needed for a prediction. Import again with:", needed),
        section("Rows that cannot be predicted:", _some(summary["problems"])),
        [f"Next: explorer validate {shlex.quote(summary['table'])}"] * ready,
    )
