"""An option that is read from a file: its gaps, its support, and what a run keeps of it."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import explorer
from explorer.cli.main import app
from explorer.errors import InputError
from explorer.views.explain import explain_text
from tests.analysis.test_bill import assert_orderable, order
from tests.support import SMALL

QUOTES = Path(__file__).parents[1] / "cases" / "quotes"
RATES = {"usd_per": {"eur": 1.15, "cny": 0.14}}
FILES = ("north.csv", "sued.csv", "dongfang.xlsx")


def space_with(option, assumptions=None, **sections):
    sections |= {"option": [option], "assumptions": RATES | (assumptions or {})}
    return explorer.load_space({"workload": SMALL, **sections})


def quoted(name, **keys):
    return {"quote": str(QUOTES / name), **keys}


def columns(*given, **sections):
    return order(space_with(*given, **sections))[1]


def test_a_quote_without_storage_gets_none_free():
    lines, own = order(space_with(quoted("north.csv")))
    ours = columns({"name": "ours", "accelerator": "b200", "gpus": 80})
    gaps = {line["item"].partition(",")[0]: line["total_usd"] for line in lines if line["priced_by"] == "gap"}
    assert gaps.keys() == {"File system", "Storage network", "Racks", "PDUs"}
    assert gaps["File system"] + gaps["Storage network"] == ours["capex_storage_usd"] > 0
    assert (own["capex_storage_usd"], own["capex_gaps_usd"]) == (0, sum(gaps.values()))
    assert own["capex_usd"] == 3_993_620 + own["capex_gaps_usd"]
    assert sum(line["total_usd"] for line in lines if line["priced_by"] == "quote") == 3_993_620


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("price", [{}, {"price_usd": "6M"}])
def test_the_bill_and_the_parts_sum_to_the_capex(name, price):
    assert_orderable(*order(space_with(quoted(name, **price))))


def test_a_quote_for_an_extension_adds_to_what_is_owned():
    lines, own = order(space_with(quoted("north.csv"), existing={"gpus": 80}))
    assert own["gpus"] == 160
    assert own["purchase_usd"] == 3_993_620 + own["capex_gaps_usd"]
    assert own["capex_gaps_usd"] < 1.05 * columns(quoted("north.csv"))["capex_gaps_usd"]
    assert_orderable(lines, own)


def test_support_for_the_whole_life_is_not_charged_again():
    cheap, dear = (columns(quoted("sued.csv"), {"maintenance": rate}) for rate in (0, 0.2))
    # Only the gaps, which are bought elsewhere, bear any; less their share of the labour.
    assert dear["tco_usd"] - cheap["tco_usd"] == pytest.approx(5 * 0.2 * dear["capex_gaps_usd"] / 1.025)
    whole = {"name": "whole", "accelerator": "b200", "gpus": 80, "price_usd": "4M", "support_years": 5}
    cheap, dear = (columns(whole, {"maintenance": rate}) for rate in (0, 0.2))
    for name in ("usd_per_gpu_hour", "tco_usd"):
        assert dear[name] == pytest.approx(cheap[name], rel=1e-12)


def test_support_is_charged_for_the_years_that_are_left():
    def cost(years, **assumptions):
        return columns(quoted("north.csv", support_years=years), {"cost_of_capital": 0} | assumptions)

    free, three, none = cost(3, maintenance=0), cost(3, maintenance=0.1), cost(0, maintenance=0.1)
    # On the goods alone: neither on the labour, nor on the support that was bought.
    goods_usd = (three["capex_usd"] - 210_000 * 3_993_620 / 4_113_620) / 1.025
    supported_usd = 2 * goods_usd + 3 * three["capex_gaps_usd"] / 1.025
    assert three["tco_usd"] - free["tco_usd"] == pytest.approx(0.1 * supported_usd, rel=1e-4)
    for name in ("usd_per_gpu_hour", "tco_usd"):
        share = supported_usd / (5 * goods_usd)
        assert three[name] - free[name] == pytest.approx((none[name] - free[name]) * share, rel=1e-4)


def test_the_quote_is_certain_and_its_gaps_are_not():
    row = explorer.evaluate(space_with(quoted("north.csv")), draws=64)
    assert 3_993_620 < row["capex_usd_p10"] < row["capex_usd_p90"] < 3_993_620 + 2 * row["capex_gaps_usd"]


def test_what_the_option_gives_prevails_with_a_warning():
    with pytest.warns(UserWarning, match="gpus = 80, but the option's 96"):
        assert space_with(quoted("north.csv", gpus=96)).only_design()["gpus"] == 96


def test_an_option_can_place_a_line():
    option = quoted("north.csv", quote_groups={"login server": "storage"})
    terms = space_with(option).options["north"].terms
    assert terms.gaps == ("racks", "management_servers")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (quoted("absent.csv"), "absent.csv: no such file"),
        (quoted("north.csv", quote_currency="GBP"), "GBP has no exchange rate"),
        (quoted("north.csv", quote_groups={"7": "storge"}), "did you mean 'storage'"),
        (quoted("north.csv", quote_groups={"99": "storage"}), "no line has the number"),
        (quoted("north.csv", gaps=["servers"]), "cannot be a gap"),
        ({"name": "A", "accelerator": "b200", "gpus": 8, "support_years": 3}, "only with a price_usd"),
    ],
)
def test_bad_options_get_one_error(option, cause):
    with pytest.raises(InputError, match=cause) as raised:
        space_with(option)
    assert "\n" not in str(raised.value)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Whose quotes are gone by the time that it is opened."""
    folder = tmp_path_factory.mktemp("quoted")
    shutil.copytree(QUOTES, folder / "offers")
    options = [{"quote": str(folder / "offers" / name)} for name in FILES]
    space = {"workload": SMALL, "option": options, "assumptions": RATES}
    explorer.sweep(space, folder / "run", ray=False, report=False, draws=8)
    shutil.rmtree(folder / "offers")
    return explorer.open_run(folder / "run")


def rows_of(run):
    return {row["option"]: row for row in run.designs.collect().to_dicts()}


def test_explain_has_the_offer_and_its_cash_flow(run):
    row = rows_of(run)["north"]
    result, alone = explorer.explain(run, row["design_id"]), explorer.quote(QUOTES / "north.csv")
    of_the_gaps = [year["support_usd"] < 0.1 * row["capex_gaps_usd"] for year in result["cash_flow"]]
    assert of_the_gaps == [True] * 4 + [False] * 2
    assert sum(year["total_usd"] for year in result["cash_flow"]) == pytest.approx(row["tco_usd"])
    assert sum(year["support_usd"] for year in result["cash_flow"]) == pytest.approx(
        alone["later_support_usd"]
    )
    assert result["offer"] == alone and alone["gaps_usd"] == row["capex_gaps_usd"]
    assert result["breakdowns"]["capital"]["total"] == row["capex_usd"]
    assert re.search(r"File system.*GAP", text := explain_text(result)) and "Ask the vendor" in text


def test_an_exported_space_gives_the_same_design_and_money(run):
    for row in rows_of(run).values():
        text = explorer.export(run, row["design_id"], "space")["text"]
        again = explorer.evaluate(tomllib.loads(text), draws=8)
        for name in ("design_id", "capex_usd", "capex_gaps_usd", "tco_usd", "usd_per_gpu_hour"):
            assert again[name] == row[name]


def test_an_offer_at_our_prices_and_scope_is_level_with_the_benchmark(tmp_path):
    bill = order(space_with({"name": "ours", "accelerator": "b200", "gpus": 80}))[0]
    text = f"Description,Qty,Unit price\nServer 8x B200,10,${bill[0]['unit_usd']}\nLeaf switch,5,$37000\n"
    (path := tmp_path / "ours.csv").write_text(text)
    offer = explorer.quote(path)
    assert offer["lines"][0]["usd"] == pytest.approx(offer["lines"][0]["benchmark_usd"])
    assert offer["like_for_like_usd"] == pytest.approx(offer["benchmark_usd"], rel=2e-3)


def test_the_command_compares_several():
    paths = [str(QUOTES / name) for name in FILES]
    command = ["quote", *paths, "--set", "assumptions.usd_per.eur=1.15"]
    north, sued, dongfang = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert sued["price_usd"] == pytest.approx(3_497_280 * 1.15)
    assert 0 < sued["later_support_usd"] < sued["gaps_usd"] / 3  # for its gaps alone
    assert dongfang["like_for_like_usd"] is None and "usd_per.cny" in dongfang["warnings"][0]
    assert any("shared storage" in ask for ask in north["asks"])
    assert re.search(r"Shared storage +\$\d+k\* +\$\d+k +-", CliRunner().invoke(app, command).stdout)


def test_the_command_takes_hints():
    command = ["quote", str(QUOTES / "north.csv"), "--json", "--group", "7=storage", "--support-years", "5"]
    quote = json.loads(
        CliRunner().invoke(app, [*command, "--tax", "25%", "--column", "total=Extended"]).stdout
    )
    assert (quote["gaps"], quote["support_years"], quote["total"]) == (["plant", "management"], 5, 3_194_896)
