"""Tables of RL steps."""

import csv

import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.validation.fit import cross_validate, fit, folds_of
from explorer.validation.published import read_published
from explorer.validation.report import validation_of
from tests.rl.jobs import JOB
from tests.support import SHARED_DATA, row_of, shared_table

STEP = {name: value for name, value in JOB.items() if name not in ("kind", "steps")}
STEP |= {"accelerator": "h100-sxm", "gpus": 16, "algorithm": "GRPO", "rl_mode": "sync"}


def validated(tmp_path, *changes):
    rows = [STEP | one for one in changes]
    with (tmp_path / "steps.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return explorer.validate(tmp_path / "steps.csv").rows


def test_a_row_is_predicted_as_evaluate_scores_it_whatever_was_measured(tmp_path):
    given = {"rl_mode": "async-1", "rollout_gpus": 8, "rollout_tp": 2}
    rows = validated(tmp_path, given, given | {"step_time_s": 99, "tokens_s_gpu": 3000})
    scored = row_of(JOB, given | {"rollout_pp": 1}, gpus=16)
    assert [row["predicted_step_time_s"] for row in rows] == pytest.approx([scored["step_time_s"]] * 2)
    assert rows[0]["assumptions"] is None


def test_blank_cells_are_assumed_aloud_or_refused(tmp_path):
    known, guessed, unsized, unbounded, misplaced = validated(
        tmp_path,
        {},
        {"output_tokens": "", "input_tokens": ""},
        {"samples_per_step": ""},
        {"output_tokens": "", "max_output_tokens": ""},
        {"train_tp": 32},
    )
    assert "prompts of 128 tokens" in guessed["assumptions"] and "a guess" in guessed["assumptions"]
    widths = [one["predicted_step_time_s_p90"] / one["predicted_step_time_s_p10"] for one in (known, guessed)]
    assert widths[1] > 1.1 * widths[0]
    assert "samples_per_step" in unsized["problem"] and "output_tokens" in unbounded["problem"]
    assert "trainer's plan does not fit" in misplaced["assumptions"]


@pytest.fixture(scope="module")
def published():
    shared_table("more/rl-runs.csv")
    return read_published(SHARED_DATA, "rl", load_catalog())


def test_published_steps_of_a_left_out_publisher(published):
    left_out = cross_validate(
        published, *published.kind.constants(published.catalog), folds_of(published.publishers, 9)
    )
    errors = validation_of(published, left_out).summary["errors"]["step_time_s"]
    assert errors["rows"] == 49 and errors["median_error"] <= 0.25


def test_the_shipped_constants_are_what_the_routine_gives(published):
    for (kind, name, key), value in fit(published, *published.kind.constants(published.catalog)).items():
        assert published.catalog.entry(kind, name)[key] == pytest.approx(value, rel=0.01), key
