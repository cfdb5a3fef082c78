"""`explorer calibrate`, and the routine that also fits the shipped constants."""

import shutil

import pytest
from typer.testing import CliRunner

import explorer
from explorer.catalog.load import DATA, load_catalog, read_catalog
from explorer.cli.main import app
from explorer.errors import InputError
from explorer.validation.fit import folds_of
from explorer.validation.measurements import KINDS, catalog_with, read_measurements
from explorer.validation.shipped import refit, write_figures
from tests.support import ROOT, row_of

PLANS = ({}, {"tp": 4, "pp": 8}, {"gpus": 128}, {"global_batch": 256}, {"pp": 2, "recompute": "full"})
TIMING = {"collective": "all_reduce", "accelerator": "h100-sxm", "gpus": 8}


@pytest.fixture
def runs(table):
    """Runs that take the predicted time, each times its factor."""

    def write(factors, **common):
        changes = [plan | common for plan in PLANS[: len(factors)]]
        rows = zip(changes, explorer.validate(table(*changes)).rows, factors, strict=True)
        return table(*(one | {"step_time_s": row["predicted_step_time_s"] * by} for one, row, by in rows))

    return write


def median_error(summary, stage):
    return summary[stage]["step_time_s"]["median_error"]


@pytest.mark.parametrize("factor", [0.93, 1.25, 2.0])
def test_five_runs_give_a_file_that_moves_evaluate_towards_them(runs, tmp_path, factor):
    path, out = runs([factor] * 5), tmp_path / "calibration.toml"
    summary = explorer.calibrate(path, out).summary
    assert median_error(summary, "before") == pytest.approx(abs(1 / factor - 1))
    assert median_error(summary, "after") < 0.35 * median_error(summary, "before")
    moved = row_of(sections={"include": [str(out)]})["step_time_s"] / row_of()["step_time_s"]
    assert 0.6 < (moved - 1) / (factor - 1) < 1.1
    checked = explorer.validate(path, include=[out]).summary["errors"]["step_time_s"]
    assert checked["median_error"] == pytest.approx(median_error(summary, "after_on_fitted_rows"))


def test_runs_that_agree_leave_the_constants_alone_despite_an_outlier(runs):
    constants = explorer.calibrate(runs([1, 1, 1, 1, 3])).summary["constants"]
    efficiency = constants["software.megatron-2026.gemm_efficiency"]
    assert efficiency["after"] == pytest.approx(efficiency["before"], abs=0.015)
    assert not [name for name in constants if "moe" in name or "2025" in name or "b200" in name]


def test_the_error_after_is_on_runs_left_out(runs):
    summary = explorer.calibrate(runs([0.9, 1.3])).summary
    assert summary["left_out"] == "rows"
    assert median_error(summary, "after") > 0.2 > median_error(summary, "before")
    assert explorer.calibrate(runs([1.2])).summary["after"] is None


def test_impossible_runs_cannot_push_a_constant_past_its_meaning(runs, tmp_path):
    summary = explorer.calibrate(runs([0.2] * 5), tmp_path / "fit.toml").summary
    assert catalog_with([tmp_path / "fit.toml"]).entry("software", "megatron-2026")["gemm_efficiency"] <= 1
    assert median_error(summary, "after") > 1


def test_a_users_own_profile_and_part_can_be_fitted(table, tmp_path):
    own = tmp_path / "own.toml"
    own.write_text('catalog.software.ours.like = "pytorch-2025"\ncatalog.accelerator."x.1".like = "h100-sxm"')
    path = table({"software": "ours", "accelerator": "x.1", "step_time_s": 25})
    explorer.calibrate(path, tmp_path / "fit.toml", include=[own])
    (row,) = explorer.validate(path, include=[own, tmp_path / "fit.toml"]).rows
    assert row["predicted_step_time_s"] == pytest.approx(25, rel=0.05)


def test_a_table_with_no_measurement_is_refused(table):
    with pytest.raises(InputError, match="nothing to fit"):
        explorer.calibrate(table({}))


def test_the_command_says_what_moved_and_how_to_use_the_file(runs, tmp_path):
    text = (
        CliRunner().invoke(app, ["calibrate", str(runs([1.2] * 3)), "--out", str(tmp_path / "c.toml")]).stdout
    )
    assert "left out of the fit" in text and "gemm_efficiency" in text and "include = [" in text


def test_folds_keep_groups_whole():
    assert sorted(folds_of(list("aabacb"), 2)) == [[0, 1, 3], [2, 5, 4]]


def test_a_refit_rewrites_only_its_own_figures(table, tmp_path):
    changes = ({"bytes": 1024, "time_us": 30}, {"collective": "all_gather", "bytes": 4096, "time_us": 24})
    found = refit(read_measurements(table(*changes, base=TIMING), None, load_catalog()), 2, ["a", "b"])
    write_figures(shutil.copytree(DATA, tmp_path / "data"), found, "two rows")
    written, shipped = read_catalog(tmp_path / "data"), load_catalog()
    launch = written.figure("collective.default.launch_us")
    assert launch.value > shipped.figure("collective.default.launch_us").value and launch.source == "two rows"
    assert written.entry("scale_up", "nvlink5") == shipped.entry("scale_up", "nvlink5")


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_fitted_constant_is_within_its_bounds_and_documented(kind):
    catalog = load_catalog()
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    for constant in kind.constants(catalog)[0]:
        for part, name, key in constant.places:
            assert constant.low <= catalog.entry(part, name)[key] <= constant.high, (name, key)
            assert f"`{key}`" in docs
