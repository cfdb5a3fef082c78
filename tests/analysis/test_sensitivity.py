import numpy as np
import pytest

import explorer
from explorer.analysis.sobol import screen, sobol_indices
from tests.decisions import HOSTILE, id_of, run_of


def ishigami(points):
    """With a = 7 and b = 0.1, on inputs 1, 3 and 4 of six. The second output never varies."""
    x, y, z = np.pi * (2 * points[[1, 3, 4]] - 1)
    value = np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)
    return np.vstack([1e6 + value, np.ones_like(value)])


@pytest.mark.parametrize("seed", range(3))
def test_the_indices_of_the_ishigami_function(seed):
    x, y, xz = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    first_order, total = sobol_indices(ishigami, 6, samples=1024, seed=seed)
    assert first_order[0] == pytest.approx(np.array([0, x, 0, y, 0, 0]) / (x + y + xz), abs=0.025)
    assert total[0] == pytest.approx(np.array([0, x + xz, 0, y, xz, 0]) / (x + y + xz), abs=0.025)
    assert not total[1].any()


def test_screening_keeps_an_interaction_and_a_threshold_in_a_tail():
    assert np.flatnonzero(screen(ishigami, 6, 0)).tolist() == [1, 3, 4]
    assert screen(lambda points: points[:1] + 5 * (points[1] > 0.99), 3, 0).tolist() == [True, True, False]


def test_prices_drive_the_capital_and_the_model_drives_the_time():
    result = explorer.sensitivity(run_of("training"), id_of("training", accelerator="h100-sxm"))
    days, capex = ({one["key"]: one for one in metric["inputs"]} for metric in result["metrics"])
    assert "model_error.shared" in days
    assert not any("usd" in key or "market" in key for key in days)
    assert not any(key.startswith("model_error") for key in capex)
    assert sum(one["first_order"] for one in capex.values()) == pytest.approx(1, abs=0.08)
    market, price = capex["factor.gpu_market"], "accelerator.h100-sxm.system_price_usd"
    figure = run_of("training").space.catalog.figure(price)
    assert (market["figure"], market["low"], market["basis"]) == (price, figure.low, figure.basis)
    assert result["metrics"][1]["advice"].startswith("Get a quote for")


def test_a_quoted_price_is_certain():
    (capex,) = explorer.sensitivity(run_of("quotes"), id_of("quotes", option=HOSTILE), metric="capex_usd")[
        "metrics"
    ]
    assert (capex["inputs"], capex["advice"]) == ([], "capex_usd is the same in every draw.")


def test_serving_and_a_design_that_cannot_run():
    (tpot,) = explorer.sensitivity(run_of("serving"), id_of("serving"), metric="tpot_ms_p90")["metrics"]
    assert tpot["column"] == "tpot_ms"
    assert any(one["key"].startswith("model_error") for one in tpot["inputs"])
    assert explorer.sensitivity(run_of("quotes"), id_of("quotes", option="unbuildable"))["metrics"] == []
