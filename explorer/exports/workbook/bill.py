"""The bill as a sheet: quantities times prices, with what follows from the system's price or the quote."""

from collections.abc import Mapping, Sequence

from explorer.analysis.bill import BillLine, listed_lines, scalar
from explorer.analysis.repricing import Price, price_of, repriced
from explorer.analysis.subject import Row
from explorer.cluster.plant import Plant
from explorer.exports.workbook.cells import Cell, Sheet
from explorer.exports.workbook.labelled import ANY
from explorer.model.plant.bom import HARDWARE_GROUPS
from explorer.scoring.mix.scorer import scorer_of
from explorer.scoring.score import Scorer
from explorer.wording import currency
from explorer.words.prices import GROUP_WORDS, basis_words

# Quantity, to order, unit price, total and new money are the columns C, D, F, G and H.
_WIDTHS = (38, 56, 12, 12, 13, 14, 15, 15, 10, 26, 40)


def _is_labour(line: BillLine) -> bool:
    return line["figure"].startswith("services.")


def _is_spare(line: BillLine) -> bool:
    return line["item"].startswith("Spare ")


def _lines_at(scorer: Scorer, row: Row, price: Price, usd: float) -> dict[str, float]:
    other = scorer_of(repriced(scorer.space, {price: usd}))
    design, plant = other.space.quoted(row), other.trace(other.stored([row]), other.nominal).plant
    return {one["item"]: one["unit_usd"] for one in listed_lines(other.space.catalog, design, plant)}


def _unit_formulas(scorer: Scorer, row: Row, lines: Sequence[BillLine]) -> dict[str, str]:
    """Of the items whose price follows the system's. It is straight on either side of one bend."""
    price, rate, formulas = price_of(scorer, row), currency().usd, {}
    if price.quoted:
        return {}
    nodes = price.nodes_usd
    low, middle, high = (_lines_at(scorer, row, price, usd) for usd in nodes)
    bend, now = nodes[1] / rate, price.usd / rate
    for line in lines:
        if (item := line["item"]) in low and low[item] != high[item]:
            below = (middle[item] - low[item]) / (nodes[1] - nodes[0])
            above = (high[item] - middle[item]) / (nodes[2] - nodes[1])
            formulas[item] = (
                f"{line['unit_usd'] / rate:.12g}"
                f"+{above:.6g}*(MAX(system_price,{bend:.10g})-{max(now, bend):.10g})"
                f"+{below:.6g}*(MIN(system_price,{bend:.10g})-{min(now, bend):.10g})"
            )
    return formulas


def _spare_formula(line: BillLine, placed: Mapping[int, BillLine]) -> str:
    """A cold spare costs what the part in use does."""
    alike = (
        f"F{at}"
        for at, one in placed.items()
        if (one["figure"], one["unit_usd"]) == (line["figure"], line["unit_usd"]) and not _is_spare(one)
    )
    return next(alike, "") * _is_spare(line)


def _row(at: int, line: BillLine, unit: Cell, to_order: str = "") -> list[Cell]:
    """`at` is its number in the sheet. What is there already stays so if the quantity is changed."""
    owned = line["quantity"] - line["to_order"]
    to_order = to_order or (f"MAX(C{at}-{owned:.12g},0)" if owned else f"C{at}")
    return [
        Cell(GROUP_WORDS[line["group"]]),
        Cell(line["item"]),
        Cell(line["quantity"], "count", within=None if line["unit"] == "lot" else ANY),
        Cell(line["to_order"], "number" if line["to_order"] % 1 else "count", to_order),
        Cell(line["unit"]),
        unit,
        Cell(line["total_usd"], "money", f"C{at}*F{at}"),
        Cell(line["to_order"] * line["unit_usd"], "money", f"D{at}*F{at}"),
        Cell(line["power_kw"], "number"),
        Cell(basis_words(line)),
        Cell(line["source"], "note"),
    ]


def _sum(column: str, places: Sequence[int]) -> str:
    """Rows that follow each other are one range, so that a row put in among them counts."""
    starts = [at for at in places if at - 1 not in places]
    ends = [at for at in places if at + 1 not in places]
    ranges = [f"{column}{a}" + f":{column}{b}" * (b > a) for a, b in zip(starts, ends, strict=True)]
    return f"SUM({','.join(ranges) or 0})"


def bill_sheet(scorer: Scorer, row: Row, plant: Plant) -> Sheet:
    design = scorer.space.quoted(row)
    lines = listed_lines(scorer.space.catalog, design, plant)
    follows, placed = _unit_formulas(scorer, row, lines), dict(enumerate(lines, start=2))
    labour = [at for at, one in placed.items() if _is_labour(one)]
    beyond = [at for at, one in placed.items() if one["group"] not in (*HARDWARE_GROUPS, "gaps")]
    goods = [at for at in placed if at not in labour + beyond]
    hardware, rows = _sum("G", goods), []
    for at, line in placed.items():
        if at in labour:
            kind, name, field = line["figure"].split(".")
            share = scorer.space.catalog.entry(kind, name)[field]
            formula = f"{share:.12g}*{hardware}"  # the model prices in whole dollars
            unit = Cell(line["unit_usd"], "money", f"ROUND({formula},0)" if currency().usd == 1 else formula)
            rows.append(_row(at, line, unit, f"{_sum('H', goods)}/{hardware}" * (line["to_order"] < 1)))
        else:
            formula = _spare_formula(line, placed) or follows.get(line["item"], "")
            rows.append(
                _row(at, line, Cell(line["unit_usd"], "money", formula, within=None if formula else ANY))
            )
    if design["price_usd"] is not None:
        covered = _sum("H", [at for at, one in placed.items() if one["priced_by"] == "quote"])
        rows.append(
            _quote_row(len(rows) + 2, f"quote-{covered}", scalar(plant.columns["capex_adjustment_usd"]))
        )
    last, code = len(rows) + 1, currency().code.upper()

    def part(title: str, name: str, places: Sequence[int], new: str = "") -> list[Cell]:
        usd = [
            sum(placed[at][key] * placed[at]["unit_usd"] for at in places) for key in ("quantity", "to_order")
        ]
        return _total(
            title,
            Cell(usd[0], "money", _sum("G", places), name),
            Cell(usd[1], "money", _sum("H", places), new),
        )

    capex, purchase = (scalar(plant.columns[name]) for name in ("capex_usd", "purchase_usd"))
    head = ["Group", "Item", "Quantity", "To order", "Unit", f"Unit price, {code}", f"Total, {code}"]
    head += [f"New money, {code}", "Power, kW", "Price", "Source"]
    totals = [
        _total(
            "Total",
            Cell(capex, "money", f"SUM(G2:G{last})", "capex", bold=True),
            Cell(purchase, "money", f"SUM(H2:H{last})", "purchase", bold=True),
        ),
        [],
        part("At our prices: hardware", "listed_hardware", goods),
        part("At our prices: installation and freight", "listed_labour", labour),
        part(
            "Building", "building", [at for at in beyond if placed[at]["group"] == "facility"], "new_building"
        ),
        part("What a quote lacks", "", [at for at, one in placed.items() if one["group"] == "gaps"], "gaps"),
        part("Extra capital", "extra_capital", [at for at in beyond if placed[at]["group"] == "extra"]),
    ]
    return Sheet("Bill", _WIDTHS, [[Cell(one, "head") for one in head], *rows, *totals], printed_columns=10)


def _quote_row(at: int, formula: str, usd: float) -> list[Cell]:
    return [
        *(Cell("The quote"), Cell("The quote, less our prices for the lines that it covers")),
        *(Cell(1, "count"), Cell(1, "count", f"C{at}"), Cell("lot"), Cell(usd, "money", formula)),
        *(Cell(usd, "money", f"C{at}*F{at}"), Cell(usd, "money", f"D{at}*F{at}"), Cell(0, "number")),
        Cell("quoted"),
        Cell("So a line that the quote covers moves this one, and not the total.", "note"),
    ]


def _total(title: str, whole: Cell, new: Cell) -> list[Cell]:
    return [Cell(""), Cell(title, bold=whole.bold), *[Cell("")] * 4, whole, new]
