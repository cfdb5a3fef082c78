import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from explorer.schema import bounds
from explorer.space.goals import Limit
from explorer.space.read import load_space
from explorer.space.space import Space
from explorer.workloads.kinds import KNOBS

SHARED = Path(__file__).parents[2].parent / "shared"
BASE = """\
[workload]
model = "llama3-70b"
tokens = "15T"
seq_len = 8192
global_batch = 2048

[cluster]
accelerator = "h100-sxm"
gpus = 1024
"""
TRAINING = {"model": "llama3-70b", "tokens": "15T", "seq_len": 8192, "global_batch": 2048}
SERVING = {"kind": "serving", "model": "llama3-8b", "input_tokens": "2k", "output_tokens": 512}
CLUSTER = {"accelerator": "h100-sxm", "gpus": 1024}


def space(*sets, **sections):
    return load_space({"workload": TRAINING, "cluster": CLUSTER} | sections, sets)


def refusal(*sets, **sections):
    with pytest.raises(InputError) as caught:
        space(*sets, **sections)
    return str(caught.value)


@pytest.fixture
def save(tmp_path):
    def save(text, name="space.toml", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.skipif(not SHARED.exists(), reason="the shared space files are absent")
def test_the_shared_spaces_load():
    spaces = {path.stem: load_space(path) for path in (SHARED / "spaces").glob("*.toml")}
    assert spaces["exact-front"].size == 20_736
    assert spaces["budget-70b"].limits == {"capex_usd": Limit(None, 6e7), "power_kw": Limit(None, 3000)}
    assert spaces["reference-h100"].only_design()["design_id"] == space().only_design()["design_id"]
    assert spaces["image-pipeline"].workload.data.sample_bytes == 400_000


def test_defaults():
    training, serving = space(), space(workload=SERVING)
    assert list(training.objectives) == ["days_to_train", "capex_usd"]
    assert list(serving.objectives) == ["usd_per_million_tokens", "capex_usd"]
    assert training.workload.data.dataset_tb == 60  # 15T tokens of four bytes
    assert serving.workload.input_tokens == 2048
    assert serving.only_design()["software"] in load_catalog().entries("engine")
    assert space("workload.method=LoRA").workload.lora_rank == 16


def test_shared_storage_has_room_for_the_data_and_four_checkpoints():
    large = space("workload.data.dataset_tb=4 PB")
    assert large.only_design()["shared_storage_tb"] == math.ceil(5000 + 4 * 14 * 70.55e-3)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (BASE, "utf-8-sig"),
        (BASE.replace("\n", "\r\n"), "utf-16"),
        (f"```toml\n{BASE}```\n".replace("= ", "=\u00a0"), "utf-8"),
        (
            '[Workload]\nModel = "Llama-3.1-70B"\nTOKENS = 1.5e13\nseq-len = "8k"\n'
            '"global batch" = "2,048"\n'
            '[CLUSTER]\naccelerator = "H100"\nGPUs = 1024.0\nscale-out = "IB"\nnic_gbps = "400G"\n'
            'topology = "Rail_Optimised"\noversubscription = "1:1"\n'
            'link_encryption = "No"\nhbm_gb = "80 GB"\n'
            'rails = [8, "8"]\n[plan]\nprecision = "BFloat16"\ntp = "Auto"\n',
            "utf-8",
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved_or_spelt(save, text, encoding):
    loaded = load_space(save(text, "größe 空间.toml", encoding))
    assert (loaded.name, loaded.workload) == ("größe 空间", space().workload)
    assert loaded.only_design() == space().only_design()


def test_a_dict_may_hold_what_scripts_have_to_hand():
    loaded = space(
        cluster={"accelerator": ("b200",), "gpus": np.array([64, 8]), "rails": range(1, 3), "drives": None}
    )
    assert loaded.axes == {"gpus": (8, 64), "rails": (1, 2)}


def test_axes_are_sorted_and_in_the_order_of_the_knobs():
    loaded = space(plan={"tp": [8, "auto", 2]}, cluster={"gpus": [64, 8], "accelerator": ["b200", "H100"]})
    assert list(loaded.axes.items()) == [
        ("accelerator", ("b200", "h100-sxm")),
        ("gpus", (8, 64)),
        ("tp", (None, 2, 8)),
    ]
    assert (loaded.size, loaded.ordered("gpus"), loaded.ordered("accelerator")) == (12, True, False)
    assert loaded.design([1, 0, 2]) == loaded.resolve({"accelerator": "h100-sxm", "gpus": 8, "tp": 8})
    with pytest.raises(InputError, match=r"accelerator \(2\), gpus \(2\), tp \(3\)"):
        loaded.only_design()


def test_a_ladder_stays_within_its_range():
    loaded = space(cluster={"accelerator": "gb200", "gpus": {"min": 256, "max": 2048}})
    sizes = {loaded.design([index])["gpus"] for index in range(loaded.size)}
    assert (min(sizes), max(sizes)) == (288, 2016)


def test_all_problems_come_at_once_with_their_lines(save):
    text = (
        BASE.replace("15T", "lots").replace("h100-sxm", "h100-sxn")
        + "rail = 8\n[limits]\npower = { max = 1 }\n"
    )
    path = save(text)
    with pytest.raises(InputError) as caught:
        load_space(path, ["plan.tp=0"])
    head, *problems = str(caught.value).split("\n  ")
    assert head == "5 problems:"
    assert problems[0] == f"{path}, --set: plan.tp = 0: must be above zero"
    assert problems[1].startswith(f'{path}, line 3: workload.tokens = "lots": must be a number')
    assert problems[2].startswith(f"{path}, line 8:")
    assert problems[2].endswith("did you mean 'h100-sxm'?")
    assert problems[3] == f"{path}, line 10: cluster.rail = 8: unknown key; did you mean 'rails'?"
    assert "line 12" in problems[4]
    assert "'power_kw'" in problems[4]


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("cluster.gpus=nan", "finite"),
        ("cluster.gpus=-8", "above zero"),
        ("cluster.gpus=0", "above zero"),
        ("cluster.gpus=8.5", "whole number"),
        ("cluster.gpus=true", "must be a number"),
        ("cluster.gpus=1e9", "above the limit of 4,194,304"),
        ("cluster.gpus=[]", "empty list"),
        ("cluster.gpus=[[8]]", "one value"),
        ("cluster.gpus=64,128", "one number or several"),
        ('cluster.gpus="256,512"', "one number or two"),
        ('cluster.gpus="2.000"', "thousands or decimals"),
        ("cluster.gpus={min=512,max=256}", "min is above max"),
        ("cluster.gpus={max=256}", "both min and max"),
        ("cluster.gpus={min=8,maximum=64}", "did you mean 'max'"),
        ("cluster.rails={min=1,max=8}", "only gpus"),
        ("cluster.oversubscription=0.5", "at least 1"),
        ("cluster.scale_out=infinband", "did you mean 'infiniband'"),
        ("cluster.gpudirect_storage=2", "true or false"),
        ("cluster.memory_pool_gb=128", "only with a memory_pool"),
        ("cluster.tp=8", "belongs under [plan]"),
        ("clustr.gpus=8", "did you mean 'cluster'"),
        ("cluster.gpus", "SECTION.KEY=VALUE"),
        ("limits=8", "must be a table"),
        ("plan.precision=int8", "serving only"),
        ("plan.concurrency=8", "serving only"),
        ("plan.zero_stage=4", "above the limit of 3"),
        ("plan.software=engine-2026", "unknown software"),
        ("workload.input_tokens=8", "serving and rl only"),
        ("workload.lora_rank=8", 'method = "lora"'),
        ("workload.global_batch=2k", "1,000s or 1,024s"),
        ("workload.tokens=15000", "less than one step"),
        ("workload.model=missing.json", "no such file"),
        ("workload.data.layout=heap", "choose from shards"),
        ("objectives.minimize=[]", "is empty"),
        ("objectives.minimize=days_to_trian", "did you mean 'days_to_train'"),
        ("objectives.minimize=vendor", "not a number"),
        ("objectives.minimize=ttft_ms", "serving workloads"),
        ("objectives.minimize=racks_p90", "drop _p90"),
        ("objectives={minimize='mfu',maximize='mfu'}", "both minimize and maximize"),
        ("limits.capex_usd=60M", "which way"),
        ("limits.capex_usd.max=-1", "negative"),
        ("limits.capex_usd.max=0", "above zero"),
        ("limits.capex_usd.max=€5M", "no exchange rate"),
        ("limits.racks={min=9,max=3}", "min is above max"),
        ("assumptions.utilization=40", "at most 1"),
        ("assumptions.lifetime_years={value=4,low=5,high=3}", "low is above high"),
        ("assumptions.lifetime_years={value=9,low=3,high=5}", "low <= value <= high"),
        ("assumptions.lifetime_years={low=3,high=5}", "needs a value"),
        ("assumptions.extra_capex_usd=¥1M", "no exchange rate"),
        ("assumptions.usd_per.cny=7.1", "dollars that one CNY buys"),
        ("assumptions.usd_per.money=1", "no currency"),
        ("catalog.accelerator.h100.price=1", "'system_price_usd'"),
        ("catalog.accelerator.h100.cooling=water", "unknown cooling"),
        ("catalog.accelerator.h100.gpus_per_server=0", "above zero"),
        ("catalog.accelerator.h100-sxn.tdp_w=500", "did you mean 'h100-sxm'"),
        ("catalog.accelerator={a={like='b'},b={like='a'}}", "circle"),
        ("catalog.model.llama3.1-405b.kv_heads=7", "does not divide"),
        ("existing.gpus=2048", "above the largest cluster"),
        ("existing={gpus=8,accelerator='b200'}", "mixed generations"),
        ("option=A", "no [[option]] named"),
        ("option.A.gpus=8", "no [[option]] named"),
    ],
)
def test_refusals_name_their_cause(assignment, cause):
    message = refusal(assignment)
    assert cause in message
    assert "\n" not in message


def test_training_keys_are_refused_for_serving():
    message = refusal(
        "workload.tokens=1T", "plan.zero_stage=1", "workload.data.layout=shards", workload=SERVING
    )
    assert message.count("training") >= 3
    assert message.startswith("3 problems")


def test_a_key_in_two_spellings_is_refused():
    assert "is given again" in refusal(cluster=CLUSTER | {"GPUs": 8})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nic_gbps = 400G", "line 10: not valid TOML.*in quotes"),
        ("scale_out = \u201croce\u201d", "straight quotes"),
        ("link_encryption = True", "lower case"),
        ("gpus = 8", "once"),
        ("rails = [1,", "line 10: not valid TOML"),
        ("rails = " + "[" * 5000, "nested above the limit"),
        ("rails = " + "[" * 20 + "]" * 20, "nested above the limit"),
        ("a." * 100_000 + "a = 1", "nested above the limit"),
        ("rails = " + "9" * 5000, "not valid TOML"),
        ("#" * bounds.MAX_FILE_BYTES, "larger than the limit"),
    ],
    ids=range(10),
)
def test_broken_toml_gets_a_remedy(save, line, cause):
    with pytest.raises(InputError, match=cause):
        load_space(save(BASE + line + "\n"))


def test_bounds():
    assert bounds.check_bound("draws", bounds.MAX_DRAWS) == bounds.MAX_DRAWS
    with pytest.raises(InputError, match="above the limit of 20,000,000"):
        bounds.check_bound("grid", bounds.MAX_GRID + 1)
    with pytest.raises(InputError, match="at least 1"):
        bounds.check_bound("trials", 0)
    assert "above the limit" in refusal(cluster=CLUSTER | {"gpus": range(1, 10**12)})


def test_set():
    loaded = space(
        "Cluster.Accelerator=[h100, b200]", "cluster.gpus={min=8, max=16}",
        "limits.capex_usd.max=$80M", "limits.racks=none", "limits.power_kw={max=3MW}", "name=2026",
        "workload.method=full",
        workload=TRAINING | {"method": "lora", "lora_rank": 8},
        limits={"capex_usd": {"min": 1, "max": 2}, "racks": {"max": 1}},
    )  # fmt: skip
    assert loaded.axes == {"accelerator": ("h100-sxm", "b200"), "gpus": (8, 16)}
    assert loaded.limits == {"capex_usd": (1, 8e7), "power_kw": (None, 3000)}
    assert (loaded.name, loaded.workload.lora_rank) == ("2026", 0)
    assert CLUSTER["gpus"] == 1024  # the caller's dict is left alone


OPTIONS = [
    {"name": "Vendor A", "accelerator": "b200", "rails": 4, "price_usd": "€10M"},
    {"name": "B", "gpus": 100},
]


def offers(*sets):
    return space(*sets, "assumptions.usd_per.EUR=1.25", cluster=CLUSTER | {"rails": [1, 8]}, option=OPTIONS)


def test_options_override_the_cluster_and_cross_with_its_lists():
    loaded = offers()
    designs = [loaded.design([option, rails]) for option in (0, 1) for rails in (0, 1)]
    assert [(d["option"], d["accelerator"], d["gpus"], d["rails"], d["price_usd"]) for d in designs] == [
        ("Vendor A", "b200", 1024, 4, 12.5e6),
        ("Vendor A", "b200", 1024, 4, 12.5e6),
        ("B", "h100-sxm", 104, 1, None),
        ("B", "h100-sxm", 104, 8, None),
    ]
    assert all(loaded.resolve(design) == design for design in designs)
    assert offers("option=vendor a").only_design() == designs[0]
    assert offers("option.Vendor A.rails=2").design([0, 0])["rails"] == 2


@pytest.mark.parametrize(
    ("sets", "option", "cause"),
    [
        ((), [{"gpus": 8}], "name: is missing"),
        ((), [{"name": "A"}, {"name": "A"}], "another [[option]]"),
        ((), [{"name": "A\nB"}], "one line"),
        ((), [{"name": "A", "rails": [1, 2]}], "one value"),
        ((), [{"name": "A", "price_usd": "1.2M CNY"}], "no exchange rate"),
        (
            ("cluster.gpus=[8,16]",),
            [{"name": "A", "price_usd": 1e6}],
            "one price for several choices of gpus",
        ),
        (("cluster.gpus=16",), [{"name": "A", "gpus": 8}], "has no effect"),
        (("existing.gpus=8",), [{"name": "A", "accelerator": "b200"}, {"name": "B"}], "mixed generations"),
    ],
)
def test_refusals_of_options(sets, option, cause):
    assert cause in refusal(*sets, option=option)


def test_existing_gpus_are_held_against_the_rounded_size():
    assert space("existing.gpus=1080", "cluster.accelerator=gb200").existing_gpus == 1080


def test_overrides_and_currencies():
    loaded = space(
        assumptions={"usd_per": {"RMB": 0.125}, "electricity_usd_per_kwh": "0.8 CNY/kWh"},
        catalog={
            "Accelerator": {
                "Mine": {"like": "H100", "rails": 4, "scale_out": "RoCEv2"},
                "H100": {"system_price_usd": {"value": "¥2M", "low": "¥1.6M", "source": "A quote"}},
            }
        },
        limits={"capex_usd_p90": {"max": "4亿元"}},
        cluster={"accelerator": "mine", "gpus": 8},
    )
    price = loaded.catalog.figure("accelerator.Mine.system_price_usd")
    assert price == (250_000, 200_000, 250_000, "USD", "user", "A quote", "", "cny", "")
    assert loaded.catalog.figure("assumptions.default.electricity_usd_per_kwh")[:3] == (0.1, 0.1, 0.1)
    assert loaded.limits["capex_usd_p90"].max == 5e7
    assert {"accelerator": "Mine", "rails": 4, "scale_out": "roce"}.items() <= loaded.only_design().items()
    assert load_catalog().figure("accelerator.h100-sxm.system_price_usd").currency == "usd"


def test_a_range_keeps_to_one_currency():
    figure = {"value": "¥2M", "low": 1.6e6}
    assert "mixes currencies" in refusal(assumptions={"usd_per": {"cny": 0.14}, "extra_capex_usd": figure})


def test_a_copy_of_the_default_software_becomes_the_default_only_if_told():
    usual = space().only_design()["software"]
    assert space(catalog={"software": {"a": {"like": usual}}}).only_design()["software"] == usual
    assert (
        space(catalog={"software": {"a": {"like": usual, "default": True}}}).only_design()["software"] == "a"
    )


def test_includes_apply_in_order_and_relative_to_their_file(save):
    save("[assumptions]\nlifetime_years = 3\nutilization = 0.3\nextra_capex_usd = '€1M'\n", "sub/base.toml")
    save(
        "include = 'base.toml'\n[assumptions]\nutilization = 0.5\n[[option]]\nname = 'A'\n",
        "sub/a.toml",
        "utf-16",
    )
    top = (
        "include = ['sub\\a.toml', 'sub/base.toml']\n"
        + BASE
        + "[assumptions]\nlifetime_years = 6\nusd_per.eur = 2\n"
    )
    loaded = load_space(save(top))
    assumed = loaded.catalog.entry("assumptions", "default")
    assert (assumed["lifetime_years"], assumed["utilization"], assumed["extra_capex_usd"]) == (6, 0.5, 2e6)
    assert loaded.only_design()["option"] == "A"


@pytest.mark.parametrize(
    ("included", "cause"),
    [
        ("include = ['space.toml']", r"circle \(space.toml -> a.toml -> space.toml\)"),
        ("include = ['b.toml']", "b.toml: no such file"),
        ("\n[cluster]\ngpus = 8", "a.toml, line 2: cluster: cannot be included"),
        ("[assumptions]\nutilisation = 1", "a.toml, line 2: .*did you mean 'utilization'"),
    ],
)
def test_refusals_of_includes(save, included, cause):
    save(included, "a.toml")
    with pytest.raises(InputError, match=cause):
        load_space(save("include = ['a.toml']\n" + BASE))


def test_a_space_survives_json_and_pickle():
    loaded = offers("limits.racks.max=9", "plan.tp=['auto',2]", "option=B", "cluster.rails=[2,1]")
    assert (
        Space.from_dict(json.loads(json.dumps(loaded.to_dict(), allow_nan=False, sort_keys=True))) == loaded
    )
    assert pickle.loads(pickle.dumps(loaded)) == loaded
    laddered = space("cluster.gpus={min=8,max=64}")
    assert Space.from_dict(json.loads(json.dumps(laddered.to_dict()))) == laddered


def test_another_workload_runs_on_the_same_machine():
    trained = space("workload.data.dataset_tb=9000", "plan.zero_stage=3", "limits.days_to_train.max=9")
    engine = space(workload=SERVING).only_design()["software"]
    second = {
        "workload": SERVING,
        "plan": {"software": "mine"},
        "catalog": {"engine": {"mine": {"like": engine}}},
    }
    served = trained.with_workload(load_space(second, need_cluster=False))
    before, after = trained.only_design(), served.only_design()
    assert {name for name in KNOBS if before[name] != after[name]} == {"software", "zero_stage"}
    assert (served.workload.kind, served.limits) == ("serving", {})
    assert served.catalog.entry("engine", "mine").figures == load_catalog().entry("engine", engine).figures


def test_a_quote_for_other_hardware_is_pointed_out():
    document = {
        "workload": {"model": "llama3-8b", "tokens": "1T", "seq_len": 4096, "global_batch": 512},
        "cluster": {"accelerator": "h100-sxm", "gpus": 64},
        "option": [{"name": "A", "price_usd": "2M"}],
    }
    with pytest.warns(UserWarning, match="changes gpus of option 'A'.*2,000,000"):
        load_space(document, ["cluster.gpus=128"])


def test_a_price_in_the_wrong_unit_is_pointed_out(recwarn):
    space(assumptions={"electricity_usd_per_kwh": 0.4, "extra_capex_usd": "5M"})
    assert not recwarn
    with pytest.warns(UserWarning, match="electricity_usd_per_kwh is read as 9 USD/kWh"):
        space(assumptions={"electricity_usd_per_kwh": 9})
    with pytest.warns(UserWarning, match="system_price_usd is read as 250 USD"):
        space(catalog={"accelerator": {"mine": {"like": "h100", "system_price_usd": 250}}})
