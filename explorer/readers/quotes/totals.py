"""Add a quote's lines up, hold them against the totals that it states, and take the tax out."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from explorer.errors import InputError
from explorer.readers.quotes.hints import by
from explorer.readers.quotes.tables import DISCOUNT, LINE, SUBTOTAL, TAX, TOTAL, Entry
from explorer.readers.quotes.words import names

REPEATS, BELOW = "the sum of other lines", "below the total"

_LONGEST_RUN = 200  # of lines that one sum is looked for in
_MOST = 0.7  # of a sum: what is left without any tax or usual discount


class Sum(NamedTuple):
    entries: list[Entry]  # the lines and discounts, with those that are left out
    total: float  # of those that count, as they are priced
    stated: Entry | None  # the quote's own total
    agrees: bool
    taxes: list[Entry]
    net: float | None = None  # where the quote shows that its prices hold tax, their sum without it
    basis: str = ""  # of the prices, where the totals show it
    in_parts: bool = False  # `stated` is our sum of several totals


def near(one: float, other: float) -> bool:
    """Within what rounding each line can add up to."""
    return abs(one - other) <= max(1.0, 2e-5 * abs(other))


def _counts(entry: Entry) -> bool:
    return entry.role in (LINE, DISCOUNT) and not entry.left_out and bool(entry.amount)


def _amounts(entries: Sequence[Entry]) -> list[float]:
    return [entry.amount or 0.0 for entry in entries if _counts(entry)]


def _is_a_run(amount: float, amounts: Sequence[float], least: int = 1) -> bool:
    """Whether the first so many of these add up to it."""
    return any(near(total, amount) for total in list(accumulate(amounts))[least - 1 :])


def in_order(tables: Sequence[list[Entry]]) -> list[Entry]:
    """The details, and then the summaries without the lines that repeat the details' sums."""
    details, summaries = [table for table in tables if any(one.role == LINE for one in table)], []
    for table in sorted(
        details, key=lambda table: (len(_amounts(table)), any(one.quantity for one in table))
    ):
        others = [one for other in details if other is not table for one in other]
        sums = [*(sum(_amounts(other)) for other in details if other is not table), *_sums(others)]
        repeats = [one for one in table if one.role == LINE and _counts(one) and (one.quantity or 1) == 1]
        repeats = [one for one in repeats if _repeats(one, sums, _amounts(others))]
        if repeats and sum(_amounts(repeats)) >= sum(_amounts(others)) / 2:
            details = [other for other in details if other is not table]
            summaries.append([one for one in table if one not in repeats])
    summaries += [table for table in tables if not any(one.role == LINE for one in table)]
    # The total of one table among several is a subtotal, unless it is the last and sums them all.
    last = details[-1] if details else []
    own = [one.amount or 0 for one in last if one.role == TOTAL]
    rest = sum(sum(_amounts(table)) for table in details[:-1])
    # One with no quantities and about as much money may be a summary that disagrees with them.
    is_part = own and (any(one.quantity for one in last) or own[0] < _MOST * rest)
    if rest and is_part and near(own[0], sum(_amounts(last))):
        last = []
    found = [
        one._replace(role=SUBTOTAL) if one.role == TOTAL and table is not last else one
        for table in details
        for one in table
    ]
    for entry in (entry for table in summaries for entry in table):
        # A cover page may repeat the discount and the tax.
        twice = any(
            one.role == entry.role and near(abs(one.amount or 0), abs(entry.amount or 0)) for one in found
        )
        found += [entry] * (entry.role not in (DISCOUNT, TAX) or not twice)
    return found


def _repeats(line: Entry, sums: Sequence[float], amounts: Sequence[float]) -> bool:
    """With no quantity, it may be the sum of any lines that follow each other."""
    starts = range(min(len(amounts), _LONGEST_RUN) if line.quantity is None else 0)
    runs = (amounts[start : start + _LONGEST_RUN] for start in starts)
    return any(near(line.amount or 0, one) for one in sums) or any(
        _is_a_run(line.amount or 0, run) for run in runs
    )


def _sums(entries: Sequence[Entry]) -> Iterator[float]:
    for section in {one.section for one in entries}:
        yield sum(_amounts([one for one in entries if one.section == section]))
    yield from (one.amount or 0.0 for one in entries if one.role in (TOTAL, SUBTOTAL))


def _as_a_sum(line: Entry, above: Sequence[Entry]) -> Entry | None:
    """A row with no label, or one that is not known, may be the sum of the lines above it."""
    if line.quantity is not None or (line.text and names("kinds", line.text)):
        return None
    amount, amounts = line.amount or 0.0, _amounts(_signed(above))
    tax = sum(one.amount or 0 for one in above if one.role == TAX)
    if tax and near(amount, sum(amounts) + tax):
        return line._replace(role=TOTAL, basis="with")
    if near(amount, sum(amounts)) or _is_a_run(amount, amounts[::-1], least=2 if line.text else 1):
        return line._replace(role=SUBTOTAL)
    return None


def _without_roll_ups(entries: Sequence[Entry], *, bundles: bool) -> list[Entry]:
    """A title or a bundle may carry the sum of the lines below it."""
    found = list(entries)
    for at, one in enumerate(entries):
        if one.role == LINE and one.amount and _counts(one):
            if summed := _as_a_sum(one, found[:at]):
                found[at] = summed
            elif bundles or one.quantity is None:
                below = [
                    other
                    for other in entries[at + 1 : at + _LONGEST_RUN]
                    if bundles or other.quantity is not None
                ]
                if _is_a_run(one.amount, _amounts(below), least=2):
                    found[at] = one._replace(left_out=REPEATS)
    return found


def _signed(entries: Sequence[Entry]) -> list[Entry]:
    """A discount is negative however it is written, and may be given as a share alone."""
    found: list[Entry] = []
    for one in entries:
        if one.role in (DISCOUNT, TAX) and one.amount is None and one.basis != "with":
            one = one._replace(amount=sum(_amounts(found)) * (one.tax_rate or 0))
        found.append(one._replace(amount=-abs(one.amount or 0)) if one.role == DISCOUNT else one)
    return found


def _readings(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """The plainest first. The stated total may show that options count, or that a discount is a reminder."""
    for bundles, options, reminders in product((False, True), repeat=3):
        found = _without_roll_ups(entries, bundles=bundles)
        if options:
            found = [one._replace(left_out="", doubt="it is marked optional, but the total counts it")
                     if one.left_out == "optional" and one.amount else one for one in found]  # fmt: skip
        if reminders:
            found = [
                one._replace(left_out="already in the prices") if one.role == DISCOUNT else one
                for one in found
            ]
        yield _signed(found)


def _stated(entries: Sequence[Entry], total: float) -> list[Entry]:
    """The totals of the whole. Without a plain one, a last subtotal that is most of the sum is meant."""
    if plain := [one for one in entries if one.role == TOTAL and one.amount]:
        return plain
    last = max((at for at, one in enumerate(entries) if _counts(one)), default=0)
    closing = [one for one in entries[last:] if one.role == SUBTOTAL and (one.amount or 0) > _MOST * total]
    odd = list(odd_subtotals(entries))
    return [one for one in closing if one in odd or near(one.amount or 0, total)][-1:]


def _net_of(found: Sum, entries: Sequence[Entry], final: Entry) -> float | None:
    """Where the last total is the sum of the lines, a tax or a net total beside it is a part of that."""
    tax = sum(one.amount or 0 for one in found.taxes)
    for one in reversed(entries):
        lower = one.basis == "before" and _MOST * found.total < (one.amount or 0) < found.total - 1
        if (
            one.role in (TOTAL, SUBTOTAL)
            and lower
            and (near((one.amount or 0) + tax, found.total) or final.basis == "with")
        ):
            return one.amount
    above = entries[: entries.index(final)]
    inside = sum(one.amount or 0 for one in found.taxes if one.basis == "with" or one in above)
    return found.total - inside if inside and final.basis != "before" else None


def _adds_tax(found: Sum, final: Entry, before: Entry | None) -> bool:
    """Whether the last total is the sum of the lines with tax on top."""
    amount, tax = final.amount or 0.0, sum(one.amount or 0 for one in found.taxes)
    lines = [one for one in found.entries if _counts(one) and one.role == LINE]
    sums = [found.total + tax, found.total + sum((one.amount or 0) * (one.tax_rate or 0) for one in lines)]
    sums += [found.total * (1 + one.tax_rate) for one in (final, *found.taxes) if one.tax_rate]
    unstated = final.basis == "with" and before is not None and not tax and amount > found.total
    return unstated or any(near(amount, one) for one in sums)


def _summed(entries: Sequence[Entry]) -> Sum:
    totals = [at for at, one in enumerate(entries) if one.role == TOTAL and one.amount]
    # A total that stands above the lines is of them all.
    end = totals[-1] if totals and _amounts(entries[: totals[-1]]) else len(entries)
    lines = [
        one._replace(left_out=one.left_out or BELOW * (at > end and bool(one.amount)))
        for at, one in enumerate(entries)
        if one.role in (LINE, DISCOUNT)
    ]
    total, taxes = sum(_amounts(lines)), [one for one in entries if one.role == TAX]
    for one in lines:
        if _counts(one) and not one.text and one.quantity is None:
            raise InputError(
                f"line {one.where}: has an amount but no description, and is no sum of other lines"
            )
    if not (stated := _stated(entries, total)):
        return Sum(lines, total, None, all(one.basis == "with" for one in odd_subtotals(entries)), taxes)
    final, found = stated[-1], Sum(lines, total, stated[-1], True, taxes)
    amount, sums = final.amount or 0.0, [one for one in entries if one.role in (TOTAL, SUBTOTAL)]
    before = next((one for one in sums[::-1] if one.basis != "with" and near(one.amount or 0, total)), None)
    if near(amount, total):
        net = _net_of(found, entries, final)
        return found._replace(net=net, basis="with" if net else final.basis)
    if _adds_tax(found, final, before):
        return found._replace(stated=before or final, basis="before")
    if final.basis == "before" and near(amount + sum(one.amount or 0 for one in taxes), total):
        return found._replace(net=amount, basis="with")
    if before and before.basis == "before":  # only the tax is amiss, which we leave out
        return found._replace(stated=before, basis="before")
    # Each section may have a plain "Total", with none for the whole.
    if len(stated) > 1 and near(sum(one.amount or 0 for one in stated), total):
        return found._replace(stated=final._replace(amount=total), in_parts=True)
    return found._replace(
        stated=next((one for one in stated[::-1] if one.basis == "before"), final), agrees=False
    )


def odd_subtotals(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Those that are not the sum of the lines beside them, nor of a section."""
    for at, one in enumerate(entries):
        if one.role == SUBTOTAL and one.amount:
            above = [
                other._replace(left_out="") if other.left_out == "optional" else other
                for other in entries[:at]
            ]
            runs = (_amounts(entries[:at])[::-1], _amounts(above)[::-1], _amounts(entries[at:]))
            sections = _sums([other for other in entries if other.role == LINE])
            if not any(_is_a_run(one.amount, run) for run in runs) and not any(
                near(one.amount, s) for s in sections
            ):
                yield one


def add_up(entries: Sequence[Entry]) -> Sum:
    """The first reading that the quote's own total bears out, or else the plainest."""
    readings = _readings(entries)
    plainest = _summed(next(readings))
    return (
        plainest if plainest.agrees else next((one for one in map(_summed, readings) if one.agrees), plainest)
    )


def disagreement(found: Sum, entries: Sequence[Entry]) -> str:
    clues = [f"line {one.where}: {one.doubt}" for one in found.entries if one.doubt]
    clues += [
        f"line {one.where}: {one.text or 'the subtotal'} is not the sum of its lines"
        for one in odd_subtotals(_signed(entries))
    ]
    words = f"the lines add up to {found.total:,.2f}"
    if found.stated:
        words += f", but the stated total on line {found.stated.where} is {found.stated.amount:,.2f}"
    return words + f" ({'; '.join(clues[:3])})" * bool(clues)


def tax_divisors(found: Sum, said: str, rate: float | None, given: float | None) -> list[float]:
    """For each entry, its price over its price before tax. `said` and `rate` are from titles and notes."""
    bases = {one.basis for one in found.entries if one.role == LINE and _counts(one)}
    basis = found.basis or next(iter(bases - {""}), said)
    if given is not None or basis != "with":
        return [1 + (given or 0.0)] * len(found.entries)
    if found.net:
        return [found.total / found.net] * len(found.entries)
    stated = [one.tax_rate for one in (*found.taxes, *filter(None, [found.stated])) if one.tax_rate]
    rates = [one.tax_rate if one.role == LINE else None for one in found.entries]
    own = [one for one in rates if one is not None]
    usual = next(iter(stated), own[0] if own else rate)
    if usual is None:
        raise InputError(f"its prices include tax at no stated rate; name the tax {by('tax')}, such as 13%")
    return [1 + (usual if one is None else one) for one in rates]
