"""A quote as it was understood, and several side by side, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from explorer.analysis.offers import GROUP_TITLES
from explorer.model.plant.scope import KINDS
from explorer.wording import (
    MISSING,
    Currency,
    currency,
    listed,
    money,
    money_in,
    relative,
    setting,
    whole_money,
)
from explorer.words.describe import value_name
from explorer.words.prose import bullets, page, section, table, wrapped

Record = Mapping[str, Any]

_MOST_LETTERS = 150  # of a description
_SIDE_BY_SIDE = 4


def _own(quote: Record, amount: float) -> str:
    """In the quote's currency, whatever is shown."""
    with money_in(Currency(quote["currency"].lower())):
        return f"{'-' * (amount < 0)}{currency().sign}{whole_money(abs(amount))}"


def _usd(usd: float | None) -> str:
    return MISSING if usd is None else money(usd)


def _against(usd: float | None, ours: float | None) -> str:
    return relative(usd / ours - 1, signed=True) if usd and ours else ""


def _hardware(quote: Record) -> str:
    name = value_name("accelerator", quote["accelerator"]) if quote["accelerator"] else "unknown accelerators"
    return f"{quote['gpus']:,} x {name}" if quote["gpus"] else name


def _summary(quote: Record) -> list[str]:
    total = _own(quote, quote["total"])
    words = f"{quote['file']}: {total} after discounts and before tax, for {_hardware(quote)}."
    if quote["checked"]:
        words += " The lines add up to its stated total."
    if quote["tax_removed"]:
        words += f" Its prices include {_own(quote, quote['tax_removed'])} of tax, which is taken out."
    if quote["support_years"]:
        words += f" It includes {quote['support_years']:g} years of support."
    if quote["knobs"]:
        words += f" It states {listed([f'{name} = {setting(one)}' for name, one in quote['knobs'].items()])}."
    return [wrapped(words)]


def _described(line: Record) -> str:
    text = line["description"]
    return f"{line['line']}: {text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 3] + '...'}"


def _lines(quote: Record) -> list[str]:
    """Each description has a line of its own, as wide letters would push a table's columns about."""
    rows = [["", "Count", "Each", "Total", "Ours", ""]]
    for line in quote["lines"]:
        kinds = listed([KINDS[kind].title for kind in line["kinds"]]) or "NOT PLACED"
        how = f" ({line['how']})" * (line["how"] not in ("by its words", "not placed"))
        each = "" if line["unit_price"] is None else _own(quote, line["unit_price"])
        count = "" if line["quantity"] is None else setting(line["quantity"])
        ours = [
            money(line["benchmark_usd"]) if line["benchmark_usd"] else "",
            _against(line["usd"], line["benchmark_usd"]),
        ]
        rows.append([f"= {kinds}{how}", count, each, _own(quote, line["total"]), *ours])
    heading, *laid_out = table(rows)
    lines, described = [heading], iter(quote["lines"])
    for text in laid_out:
        lines += [wrapped(_described(next(described)), "  ", "    ")] if text.startswith("  = ") else []
        lines.append(text)
    return section("Lines, and their price after discounts against ours", lines)


def _left_out(quote: Record) -> list[str]:
    amounts = (f", {_own(quote, line['total'])}" * bool(line["total"]) for line in quote["left_out"])
    items = [
        f"{_described(one)} ({one['how']}{amount})"
        for one, amount in zip(quote["left_out"], amounts, strict=True)
    ]
    return section("Not counted", bullets(items))


def _groups(quote: Record) -> list[str]:
    if not quote["groups"]:
        return section("Gaps, not priced", bullets(GROUP_TITLES[group] for group in quote["gaps"]))
    rows = [["", "Quoted", "Gap", "Ours"]]
    for one in quote["groups"]:
        cells = (one["quoted_usd"], one["gap_usd"], one["benchmark_usd"])
        rows.append([one["title"], *(money(usd) if usd else "" for usd in cells)])
    rows.append(["All", _usd(quote["price_usd"]), money(quote["gaps_usd"]), ""])
    return section("Against our bill for the same cluster; a gap is at our price", table(rows))


def _like_for_like(quote: Record) -> list[str]:
    if (usd := quote["like_for_like_usd"]) is None:
        return []
    words = (
        f"Like for like, with all that it lacks and support for {quote['lifetime_years']:g} years, it costs "
        f"{money(usd)}, or {money(quote['like_for_like_usd_per_gpu'])} a GPU. At our prices that is "
        f"{money(quote['benchmark_usd'])}, and the difference {_against(usd, quote['benchmark_usd'])}."
    )
    return [wrapped(words)]


def offer_blocks(quote: Record) -> list[list[str]]:
    return [
        _summary(quote),
        section("Check", bullets(quote["warnings"])),
        _lines(quote),
        _left_out(quote),
        _groups(quote),
        _like_for_like(quote),
        section("Ask the vendor for", bullets(quote["asks"])),
    ]


def quote_text(quote: Record) -> str:
    return page(*offer_blocks(quote))


def _cell(quote: Record, group: str) -> str:
    one = next((one for one in quote["groups"] if one["group"] == group), None)
    if one is None or not one["quoted_usd"]:
        return f"{MISSING} " if one is None or not one["gap_usd"] else f"{money(one['gap_usd'])}*"
    return money(one["quoted_usd"] + one["gap_usd"]) + ("*" if one["gap_usd"] else " ")


def _side_by_side(quotes: Sequence[Record], letters: Sequence[str]) -> list[str]:
    def row(title: str, key: str) -> list[str]:
        return [title, *(_usd(one[key]) + " " for one in quotes)]

    groups = [
        group
        for group in GROUP_TITLES
        if any(one["group"] == group for its in quotes for one in its["groups"])
    ]
    rows = [
        ["", *(f"{letter} " for letter in letters)],
        *([GROUP_TITLES[group], *(_cell(one, group) for one in quotes)] for group in groups),
        row("Quoted", "price_usd"),
        row("Gaps", "gaps_usd"),
        row("Small parts that no line shows", "unshown_usd"),
        row(f"Further support, to year {quotes[0]['lifetime_years']:g}", "later_support_usd"),
        row("Like for like", "like_for_like_usd"),
        row("For each GPU", "like_for_like_usd_per_gpu"),
        [
            "Against our prices",
            *((_against(one["like_for_like_usd"], one["benchmark_usd"]) or MISSING) + " " for one in quotes),
        ],
    ]
    return table(rows)


def quotes_text(quotes: Sequence[Record]) -> str:
    letters = [chr(ord("A") + at) if len(quotes) <= 26 else str(at + 1) for at in range(len(quotes))]
    parts = [slice(at, at + _SIDE_BY_SIDE) for at in range(0, len(quotes), _SIDE_BY_SIDE)]
    legend = (
        "* holds a gap, at our price. This compares prices, and not what the GPUs can do: for that, "
        'sweep a space with an [[option]] for each, as quote = "FILE".'
    )
    names = [
        wrapped(f"{one['file']}: {_hardware(one)}", f"  {letter}  ")
        for letter, one in zip(letters, quotes, strict=True)
    ]
    return page(
        *(block for one in quotes for block in offer_blocks(one)),
        section("Like for like", names),
        *(_side_by_side(quotes[part], letters[part]) for part in parts),
        [wrapped(legend)],
    )
