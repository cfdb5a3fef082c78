"""What `explorer import` says, what it refuses, and what the other commands say of its files."""

import json
import sys
import warnings
from pathlib import Path

import pytest

from explorer.cli.main import main
from tests.importing.samples import (
    AIPERF,
    DEEPSPEED,
    SAVED,
    SCRIPT,
    SERVED,
    TITAN_CONFIG,
    megatron_start,
    megatron_steps,
    nccl,
    titan_steps,
)

FILES = {
    "n.log": nccl(),
    "m.log": megatron_start() + megatron_steps(),
    "t.log": titan_steps(),
    "t.toml": TITAN_CONFIG,
    "run.sh": SCRIPT,
    "ds.json": DEEPSPEED,
    "v.txt": SERVED,
    "v.jsonl": json.dumps(SAVED),
    "a.json": json.dumps(AIPERF),
}
SERVING = '[workload]\nkind = "serving"\nmodel = "llama3-8b"\n[cluster]\naccelerator = "h100"\ngpus = 8\n'


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["explorer", *line.split()])
        with pytest.raises(SystemExit) as stop, warnings.catch_warnings():
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def test_it_names_what_is_lacking_until_that_is_given(run):
    code, out, err = run("import m.log --out out/t.csv")
    assert code == 0 and "--set accelerator=NAME" in out and "lacks accelerator" in err
    code, out, err = run("import m.log --out out/t.csv --set gpu_type=H100 --json")
    assert (code, err, json.loads(out)["configs"]) == (0, "", [str(Path("out/config.json"))])
    code, out, err = run("validate out/t.csv")
    assert (code, err) == (0, "") and "as fast as it should be?" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("n.log m.log", "one kind of run, and these are collectives (n.log) and training (m.log)"),
        ("n.log absent.log", "absent.log: no such file"),
        ("n.log other", "other: holds nothing that `import` reads"),
        ("cut.json", "cut.json, line 1: not valid JSON"),
        ("cut.txt", "cut off"),
        ("n.log --set gpus", "write COLUMN=VALUE"),
        ("n.log --set gpus=-2", "--set gpus is '-2'"),
        ("n.log --set acelerator=h100", "did you mean 'accelerator'"),
        ("n.log --set accelerator=h1000", "h100"),
        ("t.log --set model=lama", "unknown model 'lama'"),
    ],
)
def test_bad_input_gets_one_error_and_writes_nothing(run, arguments, cause):
    Path("other").write_text("model,gpus\nllama3-8b,8\n")
    Path("cut.json").write_text(json.dumps(SAVED)[:80])
    Path("cut.txt").write_text(SERVED[:200])
    code, out, err = run(f"import {arguments} --out t.csv")
    assert (code, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not Path("t.csv").exists()


@pytest.mark.parametrize("target", ["m.log", "n.log"])
def test_no_log_is_overwritten(run, target):
    assert run(f"import --out {target} m.log")[0] == 2
    assert Path(target).read_text() == FILES[target]


@pytest.mark.parametrize("name", FILES)
def test_other_commands_point_to_import(run, name):
    Path("traced.toml").write_text(f'{SERVING}[workload.traffic]\ntrace = "{name}"\n')
    Path("model.toml").write_text(SERVING.replace("llama3-8b", name))
    lines = [f"{command} {name}" for command in ("evaluate", "validate", "front", "model")]
    for line in (*lines, "evaluate traced.toml", "evaluate model.toml"):
        code, _, err = run(line)
        assert code == 2 and f"{name}: this is " in err and "`explorer import " in err, line


def test_a_faulty_space_file_keeps_its_own_error(run):
    Path("s.toml").write_text(
        f"# from torchtitan --training.seq_len 8192 and all_reduce_perf\n{SERVING}tp = x"
    )
    code, _, err = run("evaluate s.toml")
    assert code == 2 and "import" not in err


def test_a_table_that_quotes_a_command_keeps_its_own_error(run):
    Path("t.csv").write_text("model,input_tokens,output_tokens,note\nllama3-8b,9,9,ran vllm serve m -tp 2\n")
    code, _, err = run("validate t.csv")
    assert code == 2 and "needs the column accelerator" in err


def test_the_sample_logs_are_never_written_twice(run):
    assert run("init acceptance-test")[0] == 0
    Path("acceptance-test/nccl-node1.log").write_text("mine")
    assert run("init acceptance-test")[0] == 2
    assert Path("acceptance-test/nccl-node1.log").read_text() == "mine"
