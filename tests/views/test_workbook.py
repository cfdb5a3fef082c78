"""The workbook, recalculated by LibreOffice."""

import re
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from tests.mix.support import CHAT, JOBS, TRAIN
from tests.support import SMALL

OFFICE = shutil.which("soffice")
QUOTES = Path(__file__).parents[1] / "cases" / "quotes"
H100 = {"accelerator": "h100-sxm", "gpus": 128}
EUR = {"currency": "EUR", "usd_per": {"eur": 1.25}}
SPACES = {
    "plain": {"cluster": H100 | {"facility": "owned"}, "assumptions": {"extra_capex_usd": "400k"}},
    "built": {"cluster": H100 | {"facility": "build"}, "assumptions": {"cost_of_capital": 0}},
    "racks": {"cluster": {"accelerator": "gb200", "gpus": 144}, "assumptions": EUR},
    "grown": {"cluster": H100 | {"facility": "owned"}, "existing": {"gpus": 32}},
    "quoted": {"cluster": {}, "option": [{"name": "north", "quote": str(QUOTES / "north.csv")}]},
    "traffic": {"workload": {key: one for key, one in CHAT.items() if key != "name"}, "cluster": H100},
    "mix": {"workload": [TRAIN | {"deadline_days": 20, "runs_per_year": 4}, CHAT, JOBS], "cluster": H100},
}
# By its name in the workbook: the assumption, and a new value.
CHANGES = {
    "power_price": ("electricity_usd_per_kwh", 0.31),
    "utilization": ("utilization", 0.45),
    "life": ("lifetime_years", 6.5),
    "cost_of_capital": ("cost_of_capital", 0.13),
    "warranty": ("warranty_years", 2),
    "support_rate": ("maintenance", 0.04),
    "later_support_rate": ("maintenance_after_warranty", 0.11),
}
# A space, the lines of its bill, and the figure that prices them.
DOUBLED = {
    "switches": ("plain", ("Leaf", "Spine"), ("switch", "qm9700", "price_usd")),
    "building": ("built", ("Building,",), ("cooling", "air", "building_usd_per_kw")),
}
COLUMNS = {"capex": "capex_usd", "purchase": "purchase_usd", "gpu_hour": "usd_per_gpu_hour"}
COLUMNS |= {"lifetime_cost": "tco_usd", "lifetime_rent": "rent_tco_usd"}


def cell(book, name):
    ((sheet, place),) = book.defined_names[name].destinations
    return book[sheet][place.replace("$", "")]


def numbers(path):
    book = openpyxl.load_workbook(path, data_only=True)
    cells = [(sheet.title, one) for sheet in book for row in sheet.iter_rows() for one in row]
    return {(title, one.coordinate): one.value for title, one in cells if isinstance(one.value, int | float)}


@pytest.fixture(scope="module")
def books(swept, tmp_path_factory):
    """Each as it was written, and recalculated: as it is, and with the changes, at a high and a low price."""
    if OFFICE is None:
        pytest.skip("there is no LibreOffice on the PATH")
    folder, rows = tmp_path_factory.mktemp("books"), {}
    for name, sections in SPACES.items():
        run = swept(**sections)
        (row,), rate = run.designs.collect().to_dicts(), run.space.currency.usd
        explorer.export(run, row["design_id"], "space", out=folder / "one.toml")
        explorer.export(run, row["design_id"], "xlsx", out=folder / f"{name}.xlsx")
        book = openpyxl.load_workbook(folder / f"{name}.xlsx")
        book.save(folder / f"{name}-same.xlsx")  # without the stored results
        changes = {key: one for key, one in CHANGES.items() if (name, key) != ("mix", "utilization")}
        sets = [f"assumptions.{key}={value}" for key, value in changes.values()]
        for key, (_, value) in changes.items():
            cell(book, key).value = value / rate if key == "power_price" else value
        price = cell(book, "quote" if name == "quoted" else "system_price")
        for factor, usd in [(one, price.value * rate * one) for one in (1.7, 0.34)]:
            price.value = usd / rate
            book.save(folder / f"{name}-{factor}.xlsx")
            key = f"catalog.accelerator.{row['accelerator']}.system_price_usd"
            key = "option.north.price_usd" if name == "quoted" else key
            # The exported space has typed prices, but a file's support takes its share of a new one.
            support = [f"option.north.support_usd={203_874 * factor}"] * (name == "quoted")
            space = explorer.load_space(folder / "one.toml", [*sets, f"{key}={usd}", *support])
            rows[name, factor] = explorer.evaluate(space, draws=1), rate
    for name, (space, items, (kind, entry, field)) in DOUBLED.items():
        book = openpyxl.load_workbook(folder / f"{space}.xlsx")
        for line in book["Bill"].rows:
            if str(line[1].value).startswith(items):
                line[5].value *= 2
        book.save(folder / f"doubled-{name}.xlsx")
        dear = {kind: {entry: {field: 2 * load_catalog().entry(kind, entry)[field]}}}
        rows[name] = explorer.evaluate({"workload": SMALL, "catalog": dear, **SPACES[space]}, draws=1)
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [OFFICE, profile, "--headless", "--convert-to", "xlsx", "--outdir", folder / "again"]
    subprocess.run([*command, *folder.glob("*-*.xlsx")], check=True, capture_output=True, timeout=600)
    return folder, rows


@pytest.mark.filterwarnings("ignore:.*check its unit")
class TestRecalculated:
    @pytest.mark.parametrize("name", SPACES)
    def test_every_formula_gives_the_models_figure(self, books, name):
        folder, _ = books
        stored = numbers(folder / f"{name}.xlsx")
        assert numbers(folder / "again" / f"{name}-same.xlsx") == pytest.approx(stored, rel=1e-5, abs=1e-6)
        assert len(stored) - len(numbers(folder / f"{name}-same.xlsx")) > 150  # they are formulas

    @pytest.mark.parametrize("factor", [1.7, 0.34])
    @pytest.mark.parametrize("name", SPACES)
    def test_changed_inputs_give_what_set_gives(self, books, name, factor):
        folder, rows = books
        row, rate = rows[name, factor]
        book = openpyxl.load_workbook(folder / "again" / f"{name}-{factor}.xlsx", data_only=True)
        found = {column: cell(book, key).value * rate for key, column in COLUMNS.items()}
        assert found == pytest.approx({column: row[column] for column in found}, rel=1e-4)
        work = [one[1] * rate for one in book["Summary"].values if "GPU-hours that it takes" in str(one[2])]
        keys = [key for key in row if re.fullmatch("(|[a-z]+_)(run_cost_usd|usd_per_million_tokens)", key)]
        costs = [row[key] for key in keys if row[key] and not key.startswith(("rent_", "hybrid_"))]
        assert work and sorted(work) == pytest.approx(sorted(costs), rel=1e-4)

    @pytest.mark.parametrize("name", DOUBLED)
    def test_spares_and_upkeep_follow_a_price_in_the_bill(self, books, name):
        folder, rows = books
        book = openpyxl.load_workbook(folder / "again" / f"doubled-{name}.xlsx", data_only=True)
        found = {column: cell(book, key).value for key, column in COLUMNS.items()}
        assert found == pytest.approx({column: rows[name][column] for column in found}, rel=1e-4)


@pytest.mark.parametrize("text", ["=1+1", "{=1+1}", "https://example.org", "@SUM(A1)\x07"])
def test_users_text_stays_text(swept, tmp_path, text):
    figure = {"system_price_usd": {"value": "300k", "source": text}}
    run = swept(name=text[:-1], workload=SMALL, cluster=H100, catalog={"accelerator": {"h100-sxm": figure}})
    explorer.export(run, run.front["design_id"][0], "xlsx", out=tmp_path / "one.xlsx")
    book = openpyxl.load_workbook(tmp_path / "one.xlsx")
    for one in (book["Summary"]["A1"], book["Bill"]["K2"]):
        assert (one.data_type, one.hyperlink) == ("s", None) and one.value.startswith(text[:-1])


def test_a_workbook_needs_a_file(plain_run):
    with pytest.raises(InputError, match="--out design"):
        explorer.export(plain_run, plain_run.front["design_id"][0], "xlsx")
