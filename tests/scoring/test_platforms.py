"""Only what is sold ships, and racks hold what their vendors put in them."""

import json

import pytest

import explorer
from explorer.analysis.choices import choices_of, design_from
from explorer.catalog.load import load_catalog
from explorer.cluster.maturity import objections_to
from explorer.errors import InputError
from explorer.schema.platforms import platform_of
from explorer.space.results import design_of
from explorer.space.space import Space
from explorer.space.write import fixed_space_toml
from explorer.views.single import design_text
from explorer.words.describe import describe
from tests.support import ROOT, SMALL, machine_for, row_of, shared_table, space_of

CATALOG = load_catalog()
ACCELERATORS = CATALOG.entries("accelerator")


def objections(sections=None, **cluster):
    space = space_of(sections=sections, **cluster)
    return {one.knob: one.certain for one in objections_to(space.catalog, space.only_design())}


@pytest.mark.parametrize("name", ACCELERATORS)
def test_every_reference_design_is_sold_by_its_one_platform(name):
    (platform,) = (one for one in CATALOG.entries("platform").values() if name in one["accelerators"])
    gpu = ACCELERATORS[name]
    assert gpu["scale_out"] in platform["fabrics"]
    assert gpu["cooling"] in platform["coolings"]
    assert gpu["drives"] <= platform["most_drives"]
    assert gpu["rails"] * gpu["nic_gbps"] <= platform["most_nics"] * platform["nic_gbps"]
    assert objections(accelerator=name) == {}


def test_platforms_name_only_what_exists():
    kinds = {"accelerators": "accelerator", "ethernet_switches": "switch"}
    kinds |= {f"{prefix}fabrics": "scale_out" for prefix in ("", "unconfirmed_")}
    kinds |= {f"{prefix}coolings": "cooling" for prefix in ("", "unconfirmed_")}
    for platform in CATALOG.entries("platform").values():
        for key, kind in kinds.items():
            assert set(platform.get(key, ())) <= CATALOG.entries(kind).keys()


@pytest.mark.parametrize(
    ("accelerator", "knobs", "words"),
    [
        ("ascend-910c", {"scale_out": "infiniband"}, "with InfiniBand (it comes with RoCE)"),
        ("gaudi3", {"scale_out": "infiniband"}, "with InfiniBand"),
        (
            "mi455x",
            {"scale_out": "infiniband"},
            "with InfiniBand (it comes with RoCE or Ultra Ethernet); announced",
        ),
        ("gb200", {"cooling": "immersion"}, "with immersion cooling"),
        ("h100-sxm", {"rails": 32}, "32 NICs of 400G in a server (it takes up to 8)"),
        ("mi300x", {"rails": 32}, "32 NICs"),
        ("h100-sxm", {"nic_gbps": 800}, "800G NICs"),
        ("b300", {"rails": 1}, "1 NIC of 800G in a server (it has 8 of 800G built in)"),
        ("gb300", {"nic_gbps": 400}, "built in"),
        ("gaudi3", {"rails": 24}, "24 NICs of 400G"),
        ("ascend-910b", {"rails": 2}, "built in"),
        ("vr200", {"rails": 8}, "8 NICs of 1600G"),
        ("gb200", {"drives": 9}, "9 drives"),
        ("b200", {"drives": 64}, "64 drives"),
        (
            "gb200",
            {"scale_up": "ualink", "hbm_gb": 400},
            "UALink (it has NVLink); nobody sells gb200 with 400 GB",
        ),
    ],
)
def test_an_unsold_pairing_scores_as_hypothetical_with_its_reason(accelerator, knobs, words):
    row = row_of(SMALL, accelerator=accelerator, **knobs)
    assert (row["maturity"], row["feasible"]) == ("hypothetical", True)
    assert words in row["maturity_reason"]
    assert words in " ".join(design_text(row, space_of(SMALL).workload).split())


@pytest.mark.parametrize(
    ("accelerator", "knobs", "doubted"),
    [
        ("mi300x", {"cooling": "cold-plate"}, "cooling"),
        ("mi355x", {"scale_out": "infiniband"}, "scale_out"),
        ("b300", {"scale_out": "roce"}, "switch"),
        ("b300", {"scale_out": "none"}, "scale_out"),
        ("gb200", {"nic_gbps": 800}, "nic_gbps"),
        ("gb200", {"rails": 2}, "rails"),
        ("mi355x", {"drives": 10}, "drives"),
        ("b300", {"scale_out": "roce", "switch": "sn5600"}, None),
        ("h100-sxm", {"rails": 4, "nic_gbps": 200, "cooling": "immersion", "drives": 16}, None),
        ("gaudi3", {"rails": 24, "nic_gbps": 200}, None),
    ],
)
def test_what_is_only_unconfirmed_ships(accelerator, knobs, doubted):
    row = row_of(SMALL, accelerator=accelerator, **knobs)
    assert (row["maturity"], row["maturity_reason"]) == ("shipping", None)
    assert objections(accelerator=accelerator, **knobs) == ({doubted: False} if doubted else {})


def test_explain_cautions_of_both(tmp_path):
    space = space_of(SMALL, accelerator="gb200", gpus=144, cooling="immersion", rails=2)
    run = explorer.sweep(space, out=tmp_path / "run", ray=False, draws=4)
    row = run.front.row(0, named=True)
    unsold, unconfirmed, *_ = explorer.explain(run, row["design_id"])["cautions"]
    assert unsold.startswith("Hypothetical: nobody sells gb200 with immersion cooling")
    assert unconfirmed.startswith("Not confirmed as sold: gb200 was not seen with 2 NICs")
    assert describe(row) == describe(row, space)
    assert describe(row).endswith("immersion cooling")


def test_an_unsold_count_of_nics_does_not_widen_the_error():
    sold = {"catalog": {"platform": {"hgx-h100-h200": {"most_nics": 32}}}}
    unsold, same = (row_of(SMALL, sections=sections, rails=32) for sections in (None, sold))
    assert (unsold["maturity"], same["maturity"]) == ("hypothetical", "shipping")
    for name in ("evidence", "days_to_train_p10", "days_to_train_p90"):
        assert unsold[name] == same[name]


def test_an_own_accelerator_takes_the_platform_of_the_one_that_it_is_like():
    own = {"catalog": {"accelerator": {"next": {"like": "b300", "nic_gbps": 1600}}}}
    assert objections(own, accelerator="next") == {}
    assert objections(own, accelerator="next", rails=1) == {"rails": True}


def test_an_own_platform_prevails_takes_any_spelling_and_is_exported(tmp_path):
    platform = {"like": "hgx-b300", "accelerators": "NEXT", "fixed_nics": False, "least_nics": 0}
    tables = {
        "platform": {"mine": platform | {"coolings": ["liquid"]}},
        "accelerator": {"next": {"like": "b300"}},
    }
    space = space_of(sections={"catalog": tables}, accelerator="next", rails=1, cooling="cold-plate")
    (tmp_path / "one.toml").write_text(fixed_space_toml(space, space.only_design()), encoding="utf-8")
    for one in (space, explorer.load_space(tmp_path / "one.toml")):
        assert objections_to(one.catalog, one.only_design()) == []
    with pytest.raises(InputError, match="b300"):
        space_of(sections={"catalog": {"platform": {"hgx-b300": {"accelerators": ["b3000"]}}}})


@pytest.mark.parametrize("name", ACCELERATORS)
def test_a_rack_holds_the_vendors_count_even_with_every_drive(name):
    gpu = ACCELERATORS[name]
    platform = platform_of(CATALOG, gpu)
    gpus = platform[f"{gpu['cooling'].replace('-', '_')}_rack_gpus"]
    assert machine_for(accelerator=name).layout.servers_per_rack * gpu["gpus_per_server"] == gpus
    drives = (gpu["drives"], int(platform["most_drives"]))
    usual, full = (row_of(SMALL, accelerator=name, gpus=1152, drives=count) for count in drives)
    assert usual["feasible"]
    assert usual["racks"] == full["racks"]


def test_densities_are_those_of_the_shared_table():
    names = {"pcie-l40s-rtx-pro-6000": "pcie-cards", "mi350x": None}
    for row in shared_table("more/platforms.csv"):
        if name := names.get(row["platform"], row["platform"]):
            cooling = row["coolings"].split(";")[0].replace("-", "_")
            assert CATALOG.entry("platform", name)[f"{cooling}_rack_gpus"] == int(row["gpus_per_rack"])


def test_other_coolings_and_the_users_own_racks():
    def per_rack(sections=None, **cluster):
        return machine_for(sections, **cluster).layout.servers_per_rack

    assert [per_rack(cooling=one) for one in ("air", "cold-plate", "immersion")] == [4, 8, 12]
    assert per_rack(rack_kw=21) == per_rack({"catalog": {"cooling": {"air": {"rack_kw": 21}}}}) == 2
    assert per_rack({"catalog": {"platform": {"hgx-b200": {"air_rack_gpus": 32}}}}, accelerator="b200") == 4


def test_the_rows_of_a_released_run_are_found_again_with_their_racks():
    run = explorer.open_run(ROOT / "tests/fixtures/run-v1")
    assert "platform" not in run.meta["space"]["catalog"]
    for space in (run.space, Space.from_dict(json.loads(json.dumps(run.space.to_dict())))):
        for row in run.designs.collect().to_dicts():
            design = design_from(space, choices_of(space, row))
            assert design == design_of(space, row)
            assert design["rack_kw"] == row["rack_kw"]


@pytest.mark.parametrize(
    "knob",
    [{"host_memory_gb": 65_536}, {"cpu_cores": 2048}, {"drive_tb": 1000}, {"storage_nic_gbps": 12_800}],
)
def test_no_server_is_sold_with_fittings_beyond_all_others(knob):
    assert row_of(SMALL, **knob)["maturity"] == "hypothetical"
