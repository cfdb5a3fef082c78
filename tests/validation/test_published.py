"""Accuracy on the published tables, with models left out of the fit. Skipped where they are absent."""

import pytest

from explorer.catalog.landmarks import read_landmarks
from explorer.catalog.load import load_catalog
from explorer.cluster.coverage import work_of
from explorer.validation.landmarks import merged, runs_of
from explorer.validation.published import TABLES, read_published
from explorer.validation.report import validation_of
from explorer.validation.shipped import refit
from tests.support import SHARED_DATA, shared_table

# Five folds keep the test short. Each leaves out more than one group, which is a little harder.
FOLDS = 5

# Runs that were measured and are said not to fit; docs/accuracy.md gives the reasons.
SAID_NOT_TO_FIT = {"amd_primus-0004", "deepseek_v3-0001", "deepseek_v3-0002", "llama3-0001"}
SAID_NOT_TO_FIT |= {"azure_tcp-0008", "azure_tcp-0009", "azure_tcp-0014"}


def measurements(kind):
    shared_table(TABLES[kind])
    return read_published(SHARED_DATA, kind, load_catalog())


@pytest.fixture(scope="module")
def runs():
    return measurements("training")


@pytest.fixture(scope="module")
def training(runs):
    return refit(runs, FOLDS, [case.group for case in runs.cases])


@pytest.fixture(scope="module")
def collectives():
    timings = measurements("collectives")
    return refit(timings, FOLDS, [case.group for case in timings.cases])


def by_family(found):
    return found.left_out.summary["errors"]["step_time_s"]["by"]["family"]


def test_dense_steps_of_left_out_groups(training):
    dense = by_family(training)["dense"]
    assert dense["rows"] == 551 and dense["median_error"] <= 0.05 and dense["p90_error"] <= 0.18


@pytest.mark.xfail(strict=True, reason="BLOOM's runs and Hugging Face's are slower than their profiles")
def test_nine_in_ten_dense_steps_of_left_out_groups_are_within_15_percent(training):
    assert by_family(training)["dense"]["p90_error"] <= 0.15


def test_sparse_steps_of_left_out_groups(training):
    sparse = by_family(training)["moe"]
    assert sparse["rows"] == 124 and sparse["median_error"] <= 0.15 and abs(sparse["bias"]) < 0.05


def test_the_shipped_intervals_cover_left_out_runs(runs, training):
    shipped, inside = validation_of(runs).rows, {"dense": [], "moe": []}
    for case, left_out, row in zip(runs.cases, training.left_out.rows, shipped, strict=True):
        if row["step_time_s"]:
            moved = (
                float(row["step_time_s"]) * row["predicted_step_time_s"] / left_out["predicted_step_time_s"]
            )
            inside[case.error].append(
                row["predicted_step_time_s_p10"] <= moved <= row["predicted_step_time_s_p90"]
            )
    assert all(0.7 <= sum(found) / len(found) <= 0.9 for found in inside.values())


def test_the_first_ranked_plan_of_a_left_out_job(training):
    jobs = {}
    for row in (row for row in training.left_out.rows if row["source_key"] == "vtrain"):
        jobs.setdefault(row["model"], []).append((row["predicted_step_time_s"], float(row["step_time_s"])))
    slowdowns = [min(plans)[1] / min(measured for _, measured in plans) for plans in jobs.values()]
    assert len(slowdowns) == 3 and sum(slowdowns) / 3 <= 1.03


def test_memory_and_fit(runs):
    result = validation_of(runs)
    assert result.summary["errors"]["peak_memory_gb"]["by"]["source"]["simumax"]["median_error"] <= 0.05
    refused = {row["id"] for row in result.rows if row["step_time_s"] and not row["predicted_fits"]}
    assert {name for name in refused if not name.startswith("bridge")} == SAID_NOT_TO_FIT


@pytest.mark.parametrize("kind", ["training", "serving", "rl"])
def test_the_shipped_landmarks_are_the_published_runs(kind):
    def described(landmarks):
        return sorted(
            (one.source, one.accelerator, one.model, one.uses, one.runs, one.gpus) for one in landmarks
        )

    shipped = [one for one in read_landmarks() if work_of(one.family) == kind]
    assert described(shipped) == described(merged(runs_of(measurements(kind))))


def test_collectives_of_left_out_groups(collectives):
    errors = collectives.left_out.summary["errors"]["time_us"]
    assert errors["rows"] == 306 and errors["median_error"] <= 0.2
    assert errors["by"]["size"]["16 MiB and over"]["median_error"] <= 0.1


def test_the_shipped_constants_are_what_the_routine_gives(runs, training, collectives):
    catalog = load_catalog()
    spreads = {place: one.spread for one in runs.kind.constants(catalog)[0] for place in one.places}
    for (kind, name, key), value in (training.values | collectives.values).items():
        if kind != "error":
            slack = 0.05 * spreads.get((kind, name, key), 0.1 * value)
            assert catalog.entry(kind, name)[key] == pytest.approx(value, abs=slack), (name, key)
