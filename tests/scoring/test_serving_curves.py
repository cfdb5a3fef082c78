"""Solved plans against the best published ones, and the costs that keep a replica inside its domain."""

import runpy

import pytest

from explorer.catalog.load import load_catalog
from explorer.readers.tables import read_table
from explorer.workloads.serving.inputs import port_of
from tests.support import ROOT, SHARED_DATA, row_of, shared_table

V3 = {"kind": "serving", "model": "deepseek-v3", "input_tokens": 1024, "output_tokens": 1024}


def test_a_rack_leads_servers_by_about_what_was_measured():
    shared_table("more/serving-curves.csv")
    script = runpy.run_path(str(ROOT / "scripts" / "serving_curves.py"))
    table = read_table(SHARED_DATA / "more" / "serving-curves.csv", script["COLUMNS"])
    job = {"model": "deepseek-v3", "precision": "fp4"}
    points = [
        script["solved_point"](row)
        for row in script["chosen"](table.rows, (50, 125), 10)
        if row.text("accelerator") in ("b200", "gb200") and all(row.text(k) == v for k, v in job.items())
    ]
    pairs, measured, solved = script["ratios"](points, "gb200", "b200")
    assert pairs == 8 and 0.8 < solved / measured < 1.25


def test_experts_across_servers_lose_what_a_rack_gains():
    def tpot_ms(accelerator, gpus):
        plan = {"precision": "fp4", "tp": 1, "pp": 1, "attention_dp": gpus, "ep": gpus, "disaggregated": True}
        return row_of(V3, plan | {"concurrency": 32 * gpus}, accelerator=accelerator, gpus=72)["tpot_ms"]

    assert tpot_ms("gb200", 32) < 0.8 * tpot_ms("gb200", 8) and tpot_ms("b200", 32) > tpot_ms("b200", 8)


def test_the_draws_take_a_ports_maturity_from_its_range():
    def spread(sections):
        plan = {"precision": "fp8", "tp": 8, "ep": 1, "pp": 1, "concurrency": 16, "disaggregated": False}
        row = row_of(V3, plan, sections, accelerator="mi355x", gpus=8, draws=64)
        return row["tpot_ms_p90"] / row["tpot_ms_p10"]

    unsure = {"catalog": {"port": {"cdna4": {"maturity": {"value": 1, "low": 0.2, "high": 2}}}}}
    assert spread(unsure) > 1.2 * spread(None)


@pytest.mark.parametrize(
    ("like", "port"),
    [
        ("h200-sxm", "hopper"),
        ("vr200", "blackwell"),
        ("mi325x", "cdna3"),
        ("gaudi3", "other"),
    ],
)
def test_a_part_and_its_copy_take_their_familys_port(like, port):
    catalog = load_catalog().with_entry("accelerator", "mine", {}, like=like)
    assert port_of(catalog, like) == port_of(catalog, "mine") == port
