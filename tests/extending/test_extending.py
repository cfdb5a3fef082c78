"""The changes that docs/extending.md describes, made to a copy of the package, and then used."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

# In each file, a line and what is put before it.
CLOCK = {
    "schema/designs.py": [
        (
            "    rack_kw = Knob(",
            '    clock_ratio = Knob("float", "", "A locked clock, over the usual one", "`native`",\n'
            '                       feeds="clock_ratio", phrase="clock at {}", steps=_EITHER_WAY)\n',
        )
    ],
    "model/hardware.py": [("    rack_w: Array", "    clock_ratio: Array\n")],
    "cluster/machine.py": [
        (
            "    return Hardware(cluster=cluster",
            '    gpu, clock = bound["gpu"], np.where(cluster.clock_ratio > 0, cluster.clock_ratio, 1)\n'
            '    bound["gpu"] = gpu._replace(sustained_share=gpu.sustained_share * clock)\n',
        )
    ],
}
SWEEP_BEFORE = """
work = dict(model="llama3-8b", tokens="1T", seq_len=4096, global_batch=512)
space = dict(workload=work, cluster=dict(accelerator="h100", gpus=64))
explorer.sweep(space, "before", draws=4, ray=False, report=False)
"""
USE_THE_KNOB = """
import warnings
from explorer.scoring.score import Scorer
warnings.simplefilter("error")
work = dict(model="llama3-8b", tokens="1T", seq_len=4096, global_batch=512)
cluster = dict(accelerator="h100", gpus=64, clock_ratio=[0.5, "1"])
space = explorer.load_space(dict(workload=work, cluster=cluster))
designs = [space.design([0]), space.design([1])]
days = [[scorer.rows([one], draws=2, seed=0)[0]["days_to_train"] for one in order]
        for scorer, order in ((Scorer(space), designs), (Scorer(space), designs[::-1]))]
assert days[0] == days[1][::-1] and days[0][0] > 1.1 * days[0][1]
run = explorer.sweep(space, "run", draws=4, ray=False, report=False)
locked = explorer.explain(run, designs[0]["design_id"])
assert "clock at 0.5" in locked["description"]
assert "clock_ratio" in [change["knob"] for change in locked["changes"]["free"]]
for folder in ("before", sys.argv[1]):
    old = explorer.open_run(folder)
    assert old.front["clock_ratio"].is_null().all()
    assert explorer.explain(old, old.front["design_id"][0])["breakdowns"]
    warnings.filterwarnings("ignore", "The model has changed")  # the released run's bill had fewer lines
"""
USE_THE_WORKLOAD = """
work = dict(kind="embedding", model="llama3-8b", corpus_tokens="10T")
cluster = dict(accelerator=["h100", "b200"], gpus=[8, 64])
run = explorer.sweep(dict(workload=work, cluster=cluster), "run", draws=8, ray=False)
assert (run.path / "report.html").exists() and len(run.front) > 1
best = explorer.open_run("run").front.row(0, named=True)
assert best["pass_hours_p10"] < best["pass_hours"] < best["pass_hours_p90"] and best["days_to_train"] is None
open("one.toml", "w").write(explorer.export(run, best["design_id"], "space")["text"])
assert explorer.evaluate("one.toml", draws=8)["pass_hours"] == best["pass_hours"]
assert explorer.plans("one.toml").plans[0]["dp"] == 64
too_large = dict(workload=work | dict(model="llama3-70b"), cluster=dict(accelerator="h100", gpus=8))
assert explorer.evaluate(too_large)["violated"] == "memory"
"""


@pytest.fixture
def package(tmp_path):
    return Path(shutil.copytree(ROOT / "explorer", tmp_path / "explorer"))


def replace(path, old, new):
    text = path.read_text("utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), "utf-8")


def use(package, program):
    start = f"import sys, explorer\nassert explorer.__file__.startswith({str(package)!r})\n"
    command = [sys.executable, "-c", start + program, ROOT / "tests" / "fixtures" / "run-v1"]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_knob_takes_its_declaration_a_field_and_a_formula(package):
    use(package, SWEEP_BEFORE)
    for name, edits in CLOCK.items():
        for line, before in edits:
            replace(package / name, line, before + line)
    use(package, USE_THE_KNOB)


def test_a_workload_takes_one_module_and_its_place_in_the_registry(package):
    shutil.copy(Path(__file__).with_name("embedding.py"), package / "workloads")
    registry = package / "workloads" / "kinds.py"
    replace(registry, "\nKINDS:", "from explorer.workloads.embedding import Embedding\n\nKINDS:")
    replace(registry, "(Training, Serving, Rl)", "(Training, Serving, Rl, Embedding)")
    use(package, USE_THE_WORKLOAD)
