import json
import re

import pytest
from typer.testing import CliRunner

from explorer.cli.main import app
from tests.decisions import HOSTILE, id_of, run_of

PAIRS = {
    "what if": ("quotes", {"option": "what if"}, {"option": HOSTILE}),
    "infeasible": ("quotes", {"option": "unbuildable"}, {"option": "too dear"}),
    "serving": ("serving", {"accelerator": "h100-sxm"}, {"accelerator": "h200-sxm"}),
}
MUST_SAY = {"what if": "[hypothetical]", "infeasible": "Cannot run: ", "serving": "16 H100"}


def invoke(*arguments):
    result = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result


@pytest.mark.parametrize("case", PAIRS)
@pytest.mark.parametrize("command", ["explain", "sensitivity", "compare", "breakeven"])
def test_text_fits_and_marks_its_designs(command, case):
    name, *designs = PAIRS[case]
    a, b = (id_of(name, **columns)[:8] for columns in designs)
    rest = {"compare": [b], "breakeven": [b, "--vary", "h100.system_price_usd"]}.get(command, [])
    text = invoke(command, run_of(name).path, a, *rest).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert MUST_SAY[case] in text
    if command == "breakeven" and case != "infeasible":
        prices = re.findall(r"^ *(\$\S+) .* .*\d", text, re.MULTILINE)
        assert len(set(prices)) == len(prices) > 3
    if case == "what if":
        record = json.loads(invoke(command, run_of(name).path, a, *rest, "--json").stdout)
        assert record.get("a", record)["maturity"] == "hypothetical"


@pytest.mark.parametrize(
    ("name", "knob", "words"),
    [("training", [], "cxl [announced]"), ("quotes", ["option"], "[hypothetical]"), ("growth", [], "MFU")],
)
def test_worth(name, knob, words):
    text = invoke("worth", run_of(name).path, *knob).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert words in text
    assert json.loads(invoke("worth", run_of(name).path, *knob, "--json").stdout)["knobs"]


def test_export_prints_or_writes_and_warns_on_standard_error(tmp_path):
    arguments = ("export", run_of("quotes").path, id_of("quotes", option="what if"), "--to", "bom")
    printed = invoke(*arguments)
    assert printed.stdout.startswith("group,item,")
    assert "hypothetical" in printed.stderr
    assert invoke(*arguments, "--out", tmp_path / "bom.csv").stdout == ""
    assert (tmp_path / "bom.csv").read_text() == printed.stdout
    assert json.loads(invoke(*arguments, "--json").stdout)["text"] == printed.stdout
