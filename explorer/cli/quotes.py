"""The command that reads vendors' quotes."""

from pathlib import Path
from typing import Annotated, Any

import typer

import explorer
from explorer.cli.common import COMMAND, JsonOption, argument, option, show
from explorer.errors import InputError
from explorer.wording import money_in


def _repeated(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help_text}; repeatable.")


def _pairs(flag: str, items: list[str] | None, form: str) -> dict[str, str]:
    for item in items or ():
        if not all(item.rpartition("=")):
            raise InputError(f"{flag} {item!r}: write {form}")
    return {item.rpartition("=")[0].strip(): item.rpartition("=")[2] for item in items or ()}


def quote(
    files: Annotated[list[Path], argument("FILE...", "A quote, as CSV or XLSX. Several are compared.")],
    group: Annotated[
        list[str] | None,
        _repeated("--group", "LINE=GROUP", "Place a line, by its number or some of its words"),
    ] = None,
    column: Annotated[
        list[str] | None,
        _repeated(
            "--column",
            "ROLE=HEADING",
            "Name the column of description, quantity, unit_price, total, discount or category",
        ),
    ] = None,
    sheet: Annotated[str | None, option("NAME", "Read this sheet alone.")] = None,
    currency: Annotated[str | None, option("CODE", "The quote's currency.")] = None,
    decimal: Annotated[str | None, option("MARK", "Its decimal mark: a point or a comma.")] = None,
    tax: Annotated[str | None, option("RATE", "The tax that its prices include, such as 13%.")] = None,
    trust: Annotated[str | None, option("lines|total", "Which to take where they disagree.")] = None,
    support_years: Annotated[str | None, option("YEARS", "The support that it includes.")] = None,
    sets: Annotated[
        list[str] | None,
        _repeated(
            "--set",
            "SECTION.KEY=VALUE",
            "Set an assumption such as an exchange rate, a catalogue figure or a cluster knob",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read vendors' quotes, price what they lack, and compare them like for like."""
    from explorer.analysis.quotes import settings_of
    from explorer.schema.currencies import shown_currency
    from explorer.views.quotes import quote_text, quotes_text

    groups, columns = _pairs("--group", group, "LINE=GROUP"), _pairs("--column", column, "ROLE=HEADING")
    hints: dict[str, Any] = {"groups": groups, "columns": columns, "sheet": sheet, "currency": currency}
    hints |= {"decimal": decimal, "tax": tax, "trust": trust, "support_years": support_years}
    if len(files) > 1 and any(hints.values()):
        raise InputError(
            "how to read a file can be said of one file only; to compare such quotes, give each an [[option]]"
        )
    COMMAND.enter_context(money_in(shown_currency(settings_of(sets or ())[0])))
    offers = [explorer.quote(file, sets=sets or (), **hints) for file in files]
    if len(offers) == 1:
        show(offers[0], quote_text, as_json)
    else:
        show(offers, quotes_text, as_json)
