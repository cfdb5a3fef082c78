"""What a run says, in the sentences that the terminal, the picture and the report share."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from explorer.analysis.evidence import Nearest
from explorer.analysis.shortlist import KNEE, MATERIAL, Row, at_stake, extremes
from explorer.runs.run import Run
from explorer.schema.columns import split_quantile
from explorer.scoring.limits import bounds_of, goals_of
from explorer.space.space import Space
from explorer.wording import listed, money, number, percent
from explorer.words import format as fmt
from explorer.words.describe import value_name

ID_LENGTH = 8
MATURITIES = {
    "announced": "has a part that does not ship yet",
    "hypothetical": "is a pairing that nobody sells",
}
THIN_EVIDENCE = {
    "extrapolated": "is extrapolated beyond the published runs",
    "datasheet": "comes from the datasheet alone",
}


def lower_title(column: str, space: Space | None = None) -> str:
    """A column's title in the middle of a sentence."""
    name = fmt.title(column, space.workload.qualifiers if space else {}).replace(", P", " at P")
    return fmt.within_sentence(name)


def figure_phrase(column: str, amount: float) -> str:
    """A column's title and value in the middle of a sentence, with the unit unless the title has it."""
    with_unit = fmt.label(column) != fmt.title(column)
    return f"{lower_title(column)} {fmt.value(column, amount, with_unit=with_unit)}"


def goals(space: Space) -> str:
    ways = {"minimize": "least", "maximize": "most"}
    return "; ".join(f"{ways[sense]} {lower_title(name, space)}" for name, sense in space.objectives.items())


def limits(space: Space) -> str:
    return "; ".join(
        f"{lower_title(column)} {'at most' if side == 'max' else 'at least'} {limit_text(column, amount)}"
        for column, side, amount in bounds_of(space.limits)
    )


def limit_text(column: str, amount: float) -> str:
    """A limit with every digit that was typed."""
    if fmt.unit(column).startswith("USD"):
        text = money(amount, 7)
        digits = text.rstrip("kMBT")
        return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + text[len(digits) :]
    return f"{100 * amount:g}%" if fmt.is_share(column) else f"{amount:,.10g} {fmt.unit(column)}".strip()


def coverage(run: Run) -> str:
    """How much of the space was scored, and whether more trials are likely to pay."""
    if not run.finished:
        so_far = run.designs.select("design_id").collect().height
        what = "designs and deployments" if goals_of(run.space).traded else "designs"
        return f"This run is unfinished: these are the {so_far:,} {what} scored so far. --resume finishes it."
    search, rows = run.meta["search"], run.meta["designs"] - (picked := run.meta.get("picked", 0))
    # An older run does not count its deployments, but a search scores no more designs than its trials.
    further = run.meta.get("deployments", 0 if search["exact"] else max(rows - search["trials"], 0))
    also = f", and {further:,} further deployment{'s' * (further > 1)} of them" * bool(further)
    also += f", and stored {picked:,} more for the short list" * bool(picked)
    if search["exact"]:
        return f"Scored every design in the space ({rows - further:,}){also}."
    scored = f"Scored {rows - further:,} designs out of {run.space.size:,} combinations{also}."
    more = f"--resume --trials {2 * search['trials']}"
    if run.front.is_empty():
        return f"{scored} A longer search may yet find a feasible one: {more}."
    gain = f"the last fifth of them improved it by at most {search['late_gain']:.1%}"
    if search["still_moving"]:
        return f"{scored} The front was still moving: {gain}. To go on, add {more}."
    return f"{scored} The front had settled: {gain}."


def short_heading(space: Space, short: Sequence[Row], front_size: int) -> str:
    if len(space.objectives) == 1:
        return "Short list: the best design" + (", then the runners-up" if len(short) > 1 else "")
    if behind := sum(not row["on_front"] for row in short):
        where = "on or just behind" if behind < len(short) else "just behind"
        return f"Short list: {len(short)} design{'s' * (len(short) > 1)} {where} the front of {front_size:,}"
    if front_size == 1:
        return "Short list: one design is best on every objective"
    if len(short) == front_size:
        return f"Short list: {'both' if front_size == 2 else f'all {front_size}'} designs on the front"
    return f"Short list: {len(short)} of the {front_size:,} designs on the front"


def today_heading(run: Run) -> str:
    size = len(run.front_today)
    if not size:
        return "No feasible design can be bought today"
    return f"What can be bought today: another front, of {size:,} design{'s' * (size > 1)}"


def besides(rows: Sequence[Row], above: Sequence[Row]) -> list[Row]:
    """The rows that an earlier table has not shown."""
    shown = {row.get("design_id") for row in above}
    return [row for row in rows if row["design_id"] not in shown]


def already_listed(today: Sequence[Row], short: Sequence[Row]) -> str:
    """The part of today's short list that is on the overall one, with its marks among today's designs."""
    new = besides(today, short)
    marked = itemgetter("design_id", "marks")
    if list(map(marked, today)) == list(map(marked, short)):
        return "Its short list is the one above." if short else ""
    names = [
        row["design_id"][:ID_LENGTH] + (f" ({', '.join(tags(row))})" if row["marks"] else "")
        for row in today
        if row not in new
    ]
    return f"From the list above: {', '.join(names)}.{' And these:' * bool(new)}" if names else ""


def why_nothing(run: Run, misses: Sequence[Row]) -> str:
    if misses:
        return f"Nothing is feasible. The limit that binds is {misses[0]['violated']}."
    if not run.finished:
        return "No feasible design has been scored yet."
    return f"No feasible design has a value for every objective ({', '.join(run.space.objectives)})."


def tags(row: Row) -> list[str]:
    """A row's marks in words, then its maturity unless it ships."""
    marks = [mark_name(mark) for mark in row.get("marks", ())]
    marks += [f"{mark_name(mark)} today" for mark in row.get("marks_today", ())]
    return [*marks, row["maturity"]] if row.get("maturity") in MATURITIES else marks


def mark_name(mark: str) -> str:
    way, _, column = mark.partition(" ")
    return f"{way} {lower_title(column)}" if column else mark


def further_columns(space: Space) -> list[str]:
    """Beside the objectives, the figures without which this question is not answered."""
    names = ["purchase_usd"] if space.existing_gpus else []
    names += space.workload.shown
    names += [one.column for one in extremes(space).values()]  # so that every mark can be checked
    return [name for name in dict.fromkeys(names) if name not in space.objectives]


def chance_columns(space: Space, row: Row, shown: Sequence[str]) -> list[str]:
    """Under a margin, listed designs give up slivers, so what counts is how often they are near the front."""
    front = ["p_near_front" if space.advice.margin else "p_on_front"] * ("p_on_front" in row)
    return front + ["p_within_limits"] * bool(space.limits and "p_within_limits" not in shown)


def utilization(space: Space, row: Mapping[str, Any]) -> float:
    """The rows of an older run do not have it."""
    return float(row.get("utilization") or space.catalog.entry("assumptions", "default")["utilization"])


def renting_wins(space: Space, row: Mapping[str, Any]) -> bool:
    return bool(utilization(space, row) < (row["breakeven_utilization"] or 0))


def own_or_rent(row: Row, space: Space) -> str:
    """Nothing for a cluster that always has work, and is worth owning."""
    if row.get("usd_per_gpu_hour") is None or (utilization(space, row) >= 1 and not renting_wins(space, row)):
        return ""
    if row["run_cost_usd"] is None:
        rate = space.catalog.entry("accelerator", row["accelerator"])["rental_usd_per_gpu_hour"]
        own, rent, what = row["usd_per_gpu_hour"], rate, "A busy GPU-hour"
        if space.workload.most and not space.workload.prefixed:  # traffic needs only some of the hours
            own *= utilization(space, {}) / utilization(space, row)
    else:
        own, rent, what = row["run_cost_usd"], row["rent_cost_usd"], "The run"
    even = row["breakeven_utilization"]
    pays = f"owning wins above {percent(even)} use" if even is not None and even <= 1 else "owning never wins"
    return f"{what} costs {money(own)} owned, {money(rent)} rented; {pays}"


def rent_first(space: Space, row: Row) -> Iterator[str]:
    if renting_wins(space, row) and not space.existing_gpus:
        yield f"Rent rather than buy. {own_or_rent(row, space)}."


def quote(row: Row) -> str:
    """An option's quoted price beside our own."""
    if row["price_usd"] is None:
        return "No quote: priced by our bill of materials"
    quoted, ours = f"Quoted {money(row['price_usd'])}", row["bom_usd"]
    if not ours:
        return quoted
    gap = row["capex_adjustment_usd"] - row["support_usd"]
    if row["support_usd"]:
        quoted += f", of which {money(row['support_usd'])} is support; the rest"
    way = f"{money(abs(gap))} ({percent(abs(gap / ours))}) {'above' if gap > 0 else 'below'}"
    gaps = f". What it lacks adds {money(usd)}" if (usd := row["capex_gaps_usd"]) else ""
    return f"{quoted}: {way} our bill of materials, {money(ours)}{gaps}"


def findings(space: Space, short: Sequence[Row]) -> list[str]:
    """What a short list means, in a few sentences."""
    if not short:
        return []
    trade = list(_flat(space, short)) or _trade_off(space, short)
    return [*trade, *_no_network(short), *_renting(space, short), *_thin_evidence(short)]


def _flat(space: Space, short: Sequence[Row]) -> Iterator[str]:
    """A front along which just one objective really moves is no trade-off."""
    values = np.array([[row[name] for name in space.objectives] for row in short], dtype=float)
    moves = dict(zip(space.objectives, at_stake(values), strict=True))
    if len(short) > 1 and len(moves) > 1 and sum(moves.values()) == 1:
        flat = listed([lower_title(name) for name in moves if not moves[name]])
        moving = next(lower_title(name) for name in moves if moves[name])
        yield f"Along the front, {flat} varies by under {MATERIAL:.0%}, so choose by {moving}."


def _trade_off(space: Space, short: Sequence[Row]) -> Iterator[str]:
    marked = {mark: row for row in short for mark in row["marks"]}
    if len(space.objectives) < 2 or not {"fastest", "cheapest"} <= set(marked):
        return
    base, verb = marked["fastest"], "has" if "maximize" in space.objectives.values() else "needs"
    for mark in (KNEE, "cheapest"):
        row = marked.get(mark, base)
        changes = [
            _change(name, row[name], base[name]) for name in space.objectives if row[name] != base[name]
        ]
        if changes and (mark == KNEE or row is not marked.get(KNEE)):
            yield f"Against the fastest, the {mark} {verb} {listed(changes)}."


def _change(column: str, amount: float, base: float) -> str:
    if amount == 0:
        return f"no {lower_title(column)}"
    if amount < 0 or base <= 0:
        return f"{fmt.value(column, amount)} of {lower_title(column)}, not {fmt.value(column, base)}"
    ratio = amount / base
    if ratio >= 2:
        return f"{ratio:,.1f} times the {lower_title(column)}"
    less = "fewer" if fmt.unit(column) in ("days", "racks", "GPUs") else "less"
    return f"{percent(abs(ratio - 1))} {'more' if ratio > 1 else less} {lower_title(column)}"


def _no_network(short: Sequence[Row]) -> Iterator[str]:
    alone = [row for row in short if row["scale_out"] == "none" or row["gpus"] <= row["scale_up_domain"]]
    best = next((row for row in alone if row["marks"]), None)
    if best is None:
        return
    mark = mark_name(best["marks"][0]) if len(short) > 1 else "best"
    who = (
        f"The {mark} design needs no"
        if len(alone) < len(short) or len(short) == 1
        else "No design here needs a"
    )
    bought = any(row["scale_out"] != "none" for row in (alone if len(alone) == len(short) else [best]))
    remedy = ' Add "none" to scale_out to leave it unbought.' if bought else ""
    yield f"{who} scale-out network: the work stays within a scale-up domain.{remedy}"


def _renting(space: Space, short: Sequence[Row]) -> Iterator[str]:
    uses = sorted(utilization(space, row) for row in short)
    if uses[0] < 1:
        owned = sum(not renting_wins(space, row) for row in short)
        use = " to ".join(dict.fromkeys(map(percent, (uses[0], uses[-1]))))
        verdict = {
            0: "renting beats owning every design here",
            len(short): "owning any design here beats renting",
        }
        mixed = f"owning beats renting for {owned} of these {len(short)} designs"
        yield f"With work for {use} of the time, {verdict.get(owned, mixed)}."


def _thin_evidence(short: Sequence[Row]) -> Iterator[str]:
    """A search favours whatever the model flatters, so an answer beyond the measurements must say so."""
    for level, basis in THIN_EVIDENCE.items():
        names = [value_name("accelerator", row["accelerator"]) for row in short if row["evidence"] == level]
        if names:
            share = "these designs" if len(names) == len(short) else f"{len(names)} of these designs"
            who = "this design" if len(short) == 1 else share
            parts = listed(list(dict.fromkeys(names)))
            yield f"The speed of {who} ({parts}) {basis}: measure it before you buy."


def nearest_words(one: Nearest) -> str:
    """Published runs near a design: what they are, how they differ, and how we did on them."""
    sizes = " to ".join(f"{size:,}" for size in dict.fromkeys(one["gpus"]))
    job = f"sequences of {one['input_tokens']:,}"
    if one["output_tokens"]:
        sizes, job = (
            f"replicas of {sizes}",
            f"{one['input_tokens']:,} tokens in and {one['output_tokens']:,} out",
        )
    said = [f"{one['model']} on {sizes} {value_name('accelerator', one['accelerator'])}", job]
    differences = {"with": one["theirs"], "without": one["ours"]}
    said += [f"{way} {listed(uses)}" for way, uses in differences.items() if uses]
    runs = f"{one['runs']} runs" if one["runs"] > 1 else "one run"
    best = f", at up to {number(rate)} tokens/s a GPU" if (rate := one["tokens_per_gpu_s"]) else ""
    words = f"Near it: {', '.join(said)} ({runs}{best}; {one['cite']})."
    if (miss := one["miss"]) is None:
        return words
    off = f"{percent(abs(miss))} too {'long' if miss > 0 else 'short'}" if miss else "right"
    return f"{words} Fitted without that source, our time was {off}."


def legend(space: Space, rows: Sequence[Row]) -> list[str]:
    """How to read these rows."""
    notes = []
    if any("p_on_front" in row for row in rows):
        front = "Near front" if space.advice.margin else "On front"
        chance = f"{front} and Within limits are shares" if space.limits else f"{front} is a share"
        quantiles = " unless a quantile is named" * any(split_quantile(name)[1] for name in space.objectives)
        notes.append(f"Figures are nominal{quantiles}, with P10-P90 beside them. {chance} of the draws.")
    marks = {mark for row in rows for mark in row.get("marks", ())}
    if KNEE in marks:
        notes.append("The knee is the best compromise among the objectives.")
    notes += [
        f"The {mark} has the {'least' if sense == 'minimize' else 'most'} {lower_title(column)}."
        for mark, (column, sense) in extremes(space).items()
        if mark in marks
        and " " not in mark
        and split_quantile(column)[0] not in ("capex_usd", "days_to_train")
    ]
    present = {row.get("maturity") for row in rows}
    notes += [f"A design marked {name} {meaning}." for name, meaning in MATURITIES.items() if name in present]
    if space.existing_gpus:
        notes.append(f"New money leaves out the {space.existing_gpus:,} GPUs that are already owned.")
    return notes + [space.workload.legend] * bool(space.workload.legend)
