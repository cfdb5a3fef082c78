"""Money over a cluster's life."""

import pytest

import explorer
from explorer.errors import InputError
from tests.decisions import sweep
from tests.support import SMALL, row_of

SITE = {"lifetime_years": 4.5, "warranty_years": 3, "maintenance": 0.02, "maintenance_after_warranty": 0.1}
SITE |= {"utilization": 0.6, "electricity_usd_per_kwh": 0.1, "depreciation": 0.5}
SITE |= {"busy_power_share": 0.8, "idle_power_share": 0.2}


def explained(folder, assumptions, **sections):
    space = {
        "workload": SMALL,
        "cluster": {"accelerator": "h100-sxm", "gpus": 64},
        "assumptions": assumptions,
    }
    run = sweep(space | sections, folder / "run", draws=4)
    row = run.front.row(0, named=True)
    return run, row, explorer.explain(run, row["design_id"])


def test_the_years_are_what_a_buyer_would_work_out_and_sum_to_the_column(tmp_path):
    rent = {"accelerator": {"h100-sxm": {"rental_usd_per_gpu_hour": 2}}}
    _, row, told = explained(tmp_path, SITE, catalog=rent)
    years = told["cash_flow"]
    assert [year["year"] for year in years] == [0, 1, 2, 3, 4, 5] and years[0]["total_usd"] == row[
        "capex_usd"
    ]
    assert years[1]["energy_usd"] == pytest.approx(row["power_kw"] * 8760 * (0.6 * 0.8 + 0.4 * 0.2) * 0.1)
    assert years[1]["hall_usd"] == pytest.approx(row["it_power_kw"] * 196 * 12)
    hardware_usd = years[1]["support_usd"] / 0.02
    assert row["capex_usd"] - row["capex_services_usd"] <= hardware_usd < row["capex_usd"]
    assert [year["support_usd"] / hardware_usd for year in years[3:]] == pytest.approx([0.02, 0.1, 0.05])
    assert [year["resale_usd"] for year in years[4:]] == pytest.approx([0, -hardware_usd * 0.5**4.5])
    assert sum(year["total_usd"] for year in years) == pytest.approx(row["tco_usd"])
    assert sum(year["rented_usd"] for year in years) == pytest.approx(row["rent_tco_usd"])
    assert row["rent_tco_usd"] == pytest.approx(64 * 8760 * 4.5 * 0.6 * 2)


def test_without_interest_or_resale_it_is_the_cost_of_every_hour():
    row = row_of(SMALL, sections={"assumptions": SITE | {"cost_of_capital": 0, "depreciation": 1}})
    assert row["tco_usd"] == pytest.approx(row["usd_per_gpu_hour"] * 256 * 8760 * 4.5 * 0.6, rel=1e-6)


def test_what_is_owned_is_not_paid_again_and_a_building_keeps_its_value():
    sold = {"assumptions": {"depreciation": 1}}
    new, grown = row_of(SMALL, sections=sold), row_of(SMALL, sections=sold | {"existing": {"gpus": 128}})
    assert new["tco_usd"] - grown["tco_usd"] == pytest.approx(new["capex_usd"] - grown["purchase_usd"])
    built, owned = (row_of(SMALL, facility=hall) for hall in ("build", "owned"))
    assert built["tco_usd"] - owned["tco_usd"] == pytest.approx(built["capex_facility_usd"] * 5 / 14)


def test_renting_leads_where_it_wins_even_at_full_use(tmp_path):
    cheap = {"accelerator": {"h100-sxm": {"rental_usd_per_gpu_hour": 1}}}
    run, _, told = explained(tmp_path, {"currency": "元", "usd_per": {"cny": 0.125}}, catalog=cheap)
    assert explorer.recommend(run)["sentence"].startswith("Rent rather than buy. The run costs ¥")
    assert told["buy_or_rent"].startswith("Rent:") and "¥8.00 rented" in told["buy_or_rent"]


@pytest.mark.parametrize(
    ("currency", "cause"), [("EUR", "EUR has no exchange rate"), ("doubloon", "is no currency")]
)
def test_a_currency_needs_a_rate(currency, cause):
    with pytest.raises(InputError, match=cause):
        row_of(SMALL, sections={"assumptions": {"currency": currency}})
