import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

import explorer

# A small model on a few GPUs, so that a design is cheap. Without a scale-out fabric, five knobs collapse.
SPACE = """
[workload]
model = "llama3-8b"
tokens = "1T"
seq_len = 4096
global_batch = 512

[cluster]
accelerator = ["h100-sxm", "b200"]
gpus = [8, 32, 64]
scale_out = ["infiniband", "roce", "none"]
nic_gbps = [200, 400]
rails = [1, 2, 4, 8]
oversubscription = [1, 2, 4]
routing = ["adaptive", "ecmp"]
host_memory_gb = [512, 1024, 1536, 2048]
cpu_cores = [32, 64, 96, 128]
spare_fraction = [0, 0.1, 0.25]
"""
DRAWS = 8
ISLANDS = 2  # short rounds, so that a small run has several


@pytest.fixture(scope="session")
def space_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("space") / "space.toml"
    path.write_text(SPACE)
    return path


@pytest.fixture(scope="session")
def space(space_file):
    return explorer.load_space(space_file)


@pytest.fixture(scope="session")
def small_space(space_file):
    """216 combinations, many of them the same design."""
    fixed = {
        "host_memory_gb": 1024,
        "cpu_cores": 64,
        "spare_fraction": 0,
        "routing": "adaptive",
        "nic_gbps": 400,
    }
    return explorer.load_space(space_file, [f"cluster.{knob}={value}" for knob, value in fixed.items()])


@pytest.fixture(scope="session")
def sweep():
    def in_one_process(space, out, **options):
        defaults = {"draws": DRAWS, "islands": ISLANDS, "ray": False, "report": False}
        return explorer.sweep(space, out, **defaults | options)

    return in_one_process


class Reference:
    """One unbroken run in one process, which every other way of getting there must equal."""

    trials = 300

    def __init__(self, space, sweep, folder):
        self._space, self._sweep = space, sweep
        self.run = sweep(space, folder, trials=self.trials)

    def assert_equals(self, folder):
        run = explorer.open_run(folder)
        assert run.finished
        assert run.designs.collect().equals(self.run.designs.collect())
        assert run.front.equals(self.run.front) and run.front_today.equals(self.run.front_today)

    def assert_resumes(self, folder):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert not explorer.open_run(folder).finished
        assert "unfinished" in str(caught[0].message)
        self._sweep(self._space, folder, trials=self.trials, resume=True)
        self.assert_equals(folder)


@pytest.fixture(scope="session")
def reference(space, sweep, tmp_path_factory):
    return Reference(space, sweep, tmp_path_factory.mktemp("reference"))


class Driver(subprocess.Popen):
    """`explorer sweep` in a process group of its own, as a shell would start it."""

    def __init__(self, space_file, out, *options, env=None, prelude=""):
        self.out = Path(out)
        program = f"{prelude}\nfrom explorer.cli.main import main\nmain()"
        command = [
            "sweep",
            space_file,
            "--out",
            out,
            "--draws",
            DRAWS,
            "--islands",
            ISLANDS,
            "--no-report",
            *options,
        ]
        super().__init__(
            [sys.executable, "-P", "-c", program, *map(str, command)],
            env={**os.environ, **(env or {})},
            cwd=space_file.parent,  # Ray puts it on the workers' path
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def wait_for_parts(self, count):
        deadline = time.monotonic() + 120
        while len(list(self.out.glob("designs/*.parquet"))) < count:
            assert self.poll() is None, self.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return self

    def finish(self, code):
        """Standard error, once the command has ended with this exit code."""
        self.output, errors = self.communicate(timeout=180)
        assert self.returncode == code, errors
        assert "Traceback" not in errors
        return errors


@pytest.fixture
def start(space_file, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    drivers = []

    def start_driver(*options, out=tmp_path / "run", **settings):
        drivers.append(Driver(space_file, out, *options, **settings))
        return drivers[-1]

    yield start_driver
    for driver in drivers:
        if driver.poll() is None:
            driver.kill()
            driver.communicate()
