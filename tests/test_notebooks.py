import json
import subprocess
import sys
import tempfile

import pytest

from tests.support import ROOT


@pytest.fixture
def executed(tmp_path, monkeypatch):
    """Run a notebook's code cells in order, and give the names that they define."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def execute(name):
        cells = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_text("utf-8"))["cells"]
        names = {}
        for cell in cells:
            if cell["cell_type"] == "code":
                assert not cell["outputs"]
                exec("".join(cell["source"]), names)
        return names

    return execute


def test_querying_a_run_and_plotting_it_with_the_script(executed, tmp_path):
    names = executed("query-a-run")
    assert names["in_time"].collect().height
    out = tmp_path / "front.svg"
    script = [sys.executable, ROOT / "scripts" / "plot_pareto.py", names["run"].path, "--out", out]
    subprocess.run([*script, "--y", "power_kw"], check=True)
    assert all(word in out.read_text("utf-8") for word in ("days_to_train", "power_kw", "b200"))


def test_infiniband_against_roce(executed):
    names = executed("infiniband-or-roce")
    assert [names["run"].row(design)["scale_out"] for design in names["fastest"].values()] == [
        "infiniband",
        "roce",
    ]
    assert names["days_to_train"](1e-3, "go-back-n") > names["days_to_train"](1e-6, "go-back-n")


def test_calibrating_on_slower_runs_predicts_slower_ones(executed):
    names = executed("calibrate")
    assert names["errors"]["after"] < names["errors"]["before"] / 2
    assert names["calibrated"] > 1.1 * names["shipped"]
