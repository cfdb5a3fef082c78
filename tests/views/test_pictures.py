import json
import xml.etree.ElementTree as ET

import altair as alt
import polars as pl
import pyarrow.parquet as pq
import pytest

import explorer
from explorer.charts import pictures, points
from explorer.report_page.network import counts_of, network_drawing
from explorer.scoring.score import Scorer
from tests.support import SMALL, space_of


def texts_of(path):
    return [node.text for node in ET.parse(path).iter() if node.tag.endswith(("text", "tspan")) and node.text]


def test_the_picture_names_units_limits_and_marks(plain_run, tmp_path):
    plot = explorer.plot(plain_run, tmp_path / "new" / "front.SVG")
    texts = texts_of(tmp_path / "new" / "front.SVG")
    assert {"Capex (USD)", "Days to train", "Limit: capex ≤ $3M", "H100", "B200"} <= set(texts)
    assert all(any(text.endswith(mark) for text in texts) for mark in ("knee", "fastest", "cheapest"))
    roles = [point["role"] for point in plot.spec["datasets"]["designs"]]
    assert roles.count("front") == len(plain_run.front)
    assert len(roles) == plain_run.designs.filter("feasible").collect().height


def test_the_specification_is_valid_vega_lite(future_run):
    spec = explorer.plot(future_run).spec
    alt.VConcatChart.validate(spec)
    drawn = spec["datasets"]["designs"]
    today = {point["id"] for point in drawn if point["role"] != "other" and point["maturity"] == "shipping"}
    assert today == {design[:8] for design in future_run.front_today["design_id"]}
    assert len(spec["vconcat"][0]["hconcat"]) == 2  # a panel for each objective after the first


def test_the_key_tells_todays_designs_from_runners_up(future_run, swept):
    def key(run):
        return " ".join(cell["text"] for cell in explorer.plot(run).spec["vconcat"][1]["data"]["values"])

    assert "fastest today" in key(future_run) and "dominated" not in key(future_run)
    thin = key(
        swept(
            cluster={"accelerator": ["h100-sxm", "h800-sxm", "h20"], "gpus": 16},
            objectives={"minimize": ["days_to_train", "step_time_s"]},
        )
    )
    assert "[dominated]" in thin and "today" not in thin


def test_any_columns_can_be_plotted(plain_run):
    spec = explorer.plot(plain_run, x="gpus", y="mfu", color="power_kw").spec
    encoding = spec["vconcat"][0]["hconcat"][0]["layer"][0]["encoding"]
    assert [encoding[channel]["axis"]["title"] for channel in "xy"] == ["GPUs", "MFU (%)"]
    assert encoding["color"]["type"] == "quantitative"


def test_a_huge_run_gives_a_small_report(plain_run, tmp_path):
    """30,000 designs, of which 6,000 are on the front."""
    row = plain_run.front.head(1)
    place = pl.int_range(30_000)
    designs = row.select(pl.all().gather([0] * 30_000)).with_columns(
        design_id=place.hash().cast(str).str.head(16),
        days_to_train=1.0 + place % 6000,
        capex_usd=2e6 - 100.0 * (place % 6000) + place // 6000,
    )
    (tmp_path / "designs").mkdir()
    for name, frame in {
        "designs/all": designs,
        "front": designs[:6000],
        "front_today": designs[:6000],
    }.items():
        pq.write_table(frame.to_arrow(), tmp_path / f"{name}.parquet")
    meta = {key: value for key, value in plain_run.meta.items() if key != "picks"}
    (tmp_path / "run.json").write_text(json.dumps(meta | {"parts": ["all.parquet"]}))
    run = explorer.open_run(tmp_path)
    assert explorer.report(run, tmp_path / "page.html").stat().st_size < 5e6
    roles = [point["role"] for point in points.points_of(run, None, None, None).drawn]
    assert 1000 < roles.count("other") <= 5000
    assert 500 < roles.count("front") < 2000


@pytest.mark.parametrize(
    "knobs",
    [
        {"gpus": 8, "scale_out": "none"},
        {"gpus": 16},
        {"gpus": 24, "topology": "fat-tree", "rails": 2},
        {"gpus": 128, "topology": "rail-only"},
        {"gpus": 1024},
        {"gpus": 1024, "topology": "rail-only", "rails": 4},
        {"gpus": 4096, "topology": "fat-tree", "oversubscription": 2, "pod_gpus": 1024},
        {"gpus": 4608, "accelerator": "gb200", "spare_fraction": 0.02},
    ],
)
def test_the_network_drawing_follows_the_bill(knobs):
    space = space_of(SMALL | {"global_batch": 4608}, **knobs)
    row = explorer.evaluate(space, draws=2)
    counts, drawing = counts_of(Scorer(space), row), network_drawing(Scorer(space), row)
    assert (len(counts.switches), sum(counts.switches)) == (row["tiers"], row["switches"])
    assert sum(counts.cables) == row["cables"]
    switches = [box for box in drawing.boxes if box.kind == "switch"]
    assert len({box.y for box in switches}) == row["tiers"] and len(switches) <= row["switches"]
    ends = {(link.x2, link.y2) for link in drawing.links}
    assert ends == {(box.x, box.y + box.height) for box in switches}  # each switch is wired from below
    if row["topology"] == "rail-only" and row["tiers"] > 1:
        shades = {(box.x, box.y): box.color for box in drawing.boxes}
        assert all(shades[link.x1, link.y1] == link.color for link in drawing.links)  # rails never meet


def test_the_script_bundle_is_kept_and_one_cut_short_is_made_again(tmp_path, monkeypatch):
    made = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(pictures.vl_convert, "javascript_bundle", lambda *_: made.append(1) or "let a;")
    load = pictures.vega_script.__wrapped__
    assert load() == load() and len(made) == 1
    (kept,) = (tmp_path / "explorer").iterdir()
    kept.write_text("let")
    assert load().startswith("let a;") and len(made) == 2


def test_an_accelerator_off_the_front_keeps_its_own_front(swept, monkeypatch):
    cluster = {"accelerator": ["a100-sxm-80gb", "b200"], "gpus": [16, 32, 64], "rails": [1, 2, 4, 8]}
    run = swept(cluster=cluster | {"host_memory_gb": [1024, 2048]})
    monkeypatch.setattr(points, "MOST_DOMINATED", 1)
    drawn = {point["id"] for point in explorer.plot(run).spec["datasets"]["designs"]}
    rows = run.designs.filter("feasible", accelerator="a100-sxm-80gb").collect().to_dicts()
    own = {
        one["design_id"][:8]
        for one in rows
        if not any(all(other[key] < one[key] for key in ("capex_usd", "days_to_train")) for other in rows)
        and one["host_memory_gb"] == 1024
    }
    assert len(own - {one[:8] for one in run.front["design_id"]}) > 3
    assert own <= drawn and not {one["design_id"][:8] for one in rows} <= drawn
