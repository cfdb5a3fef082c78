"""Sweeps on real Ray processes, all on loopback."""

import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
import ray

import explorer
from explorer.errors import InputError
from explorer.search.ray_pool import _fetch_or_resend
from explorer.search.ray_session import PRIVATE_RAYS, _reread_token, private_ray_settings
from tests.mix.support import CHAT, JOBS, TRAIN


def family(pid):
    """A process's descendants."""
    import psutil  # Ray brings its own

    return psutil.Process(pid).children(recursive=True)


def survivors(processes):
    return [process for process in processes if process.is_running() and process.status() != "zombie"]


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_embedded_ray_is_private_survives_a_killed_worker_and_leaves_nothing(start, reference, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    driver = start("--workers", 2, "--trials", reference.trials, env={"HOME": str(home)}).wait_for_parts(1)
    driver.send_signal(signal.SIGSTOP)  # so that the sweep cannot end while we look
    processes = family(driver.pid)
    commands = {process: " ".join(process.cmdline()) for process in survivors(processes)}
    ends = [
        end for process in commands for link in process.net_connections() for end in (link.laddr, link.raddr)
    ]
    driver.send_signal(signal.SIGCONT)
    workers = [
        process for process, command in commands.items() if command.startswith(("ray::IDLE", "ray::explorer"))
    ]
    assert len(workers) >= 2
    for worker in workers:
        worker.kill()
    driver.finish(0)
    reference.assert_equals(driver.out)
    assert ends and all(is_loopback(end.ip) for end in ends if end)
    assert not any("dashboard.py" in command for command in commands.values())
    assert not survivors(processes) and not list(home.iterdir())


def test_ctrl_c_and_sigterm_stop_ray_and_the_run_resumes(start, reference):
    for stop in (signal.SIGINT, signal.SIGTERM):
        driver = start("--workers", 1, "--trials", 20_000, "--resume")
        processes = family(driver.wait_for_parts(len(list(driver.out.glob("designs/*"))) + 1).pid)
        # A terminal signals the whole group, and a scheduler the driver.
        os.killpg(driver.pid, stop) if stop == signal.SIGINT else driver.send_signal(stop)
        assert driver.finish(130).splitlines()[-1].startswith("interrupted")
        assert len(processes) > 3 and not survivors(processes)
    reference.assert_resumes(driver.out)


THREADS = """
import os, sys, explorer, polars, ray
from concurrent.futures import ThreadPoolExecutor
space, folder, trials = sys.argv[1:]
before = dict(os.environ)

def sweep(name, workers, address=None):
    # A thread that ends with its sweep, as Ray's processes die with the thread that started them.
    with ThreadPoolExecutor(1) as own:
        options = dict(trials=int(trials), draws=8, islands=2, workers=workers, address=address, report=False)
        return own.submit(explorer.sweep, space, f"{folder}/{name}", **options).exception()

with ThreadPoolExecutor(3) as pool:
    print(*map(repr, pool.map(sweep, "abc", (1, 1, 2), (None, "no-port", None))), sep="\\n")
changed = os.environ.items() ^ before.items()
assert not changed and not ray.is_initialized(), changed
"""


def test_sweeps_from_threads_all_end_as_they_would_alone(space_file, reference, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    command = [sys.executable, "-P", "-c", THREADS, space_file, tmp_path, str(reference.trials)]
    first, refused, last = subprocess.check_output(command, text=True, timeout=180).splitlines()
    assert first == last == "None" and refused.startswith("InputError")
    reference.assert_equals(tmp_path / "a")
    reference.assert_equals(tmp_path / "c")


@pytest.mark.parametrize(
    "change",
    [
        "ray.__version__ = '2.51.2'",
        f"ray.__version__ = '{PRIVATE_RAYS[-1]}0.0'",
        "del ray._private.node.Node.start_api_server",
    ],
)
def test_a_ray_that_is_not_known_to_be_private_is_not_started(start, change):
    driver = start(prelude=f"import ray; ray.init = None; {change}")
    message = one_message(driver.finish(1))
    assert all(remedy in message for remedy in ("--no-ray", "--address", "pip install"))
    assert not driver.out.exists()


def test_an_address_where_nothing_listens_is_refused(space, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="nothing answers there"):
            explorer.sweep(space, tmp_path / "run", address=f"127.0.0.1:{closed.getsockname()[1]}")
    assert not (tmp_path / "run").exists()


def test_an_address_that_is_not_a_ray_head_is_refused(space, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as client:
                client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer, daemon=True).start()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(InputError, match="not a Ray head"):
            explorer.sweep(space, tmp_path)
        for malformed in ("127.0.0.1", f"http://{address}", "127.0.0.1:port"):
            with pytest.raises(InputError, match="HOST:PORT"):
                explorer.sweep(space, tmp_path, address=malformed)


@pytest.fixture(scope="module")
def cluster():
    """A head with no CPUs for tasks. Each test adds the nodes that it needs."""
    with (
        private_ray_settings(),
        pytest.MonkeyPatch.context() as patch,
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as temp_dir,
    ):
        from ray.cluster_utils import Cluster

        patch.setenv("RAY_TMPDIR", temp_dir)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_AUTH_MODE", "token")
        if hasattr(ray._raylet, "AuthenticationTokenLoader"):
            _reread_token()
        # By default a dead node is noticed only after a quarter of a minute.
        quick = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 300,
            "health_check_failure_threshold": 3,
        }
        cluster = Cluster(shutdown_at_exit=False)
        cluster.add_node(num_cpus=0, _system_config=quick, **NODE)
        yield cluster
        cluster.shutdown()


NODE = {
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    "object_store_memory": 100 * 2**20,
}


@pytest.fixture
def add_node(cluster):
    def add(path=None):
        with pytest.MonkeyPatch.context() as patch:
            if path:
                patch.setenv("PYTHONPATH", str(path))
            return cluster.add_node(num_cpus=1, **NODE)

    yield add
    for node in list(cluster.worker_nodes):
        cluster.remove_node(node)


NOTE_OWN_NODE = """
import pathlib, ray
def init(init=ray.init, **options):
    init(**options)
    pathlib.Path({path!r}).write_text(ray.get_runtime_context().get_node_id())
ray.init = init
"""


def test_two_nodes_give_the_same_run_when_one_is_killed(cluster, add_node, start, reference, tmp_path):
    nodes, own_node = [add_node(), add_node()], tmp_path / "own-node"
    prelude = NOTE_OWN_NODE.format(path=str(own_node))
    driver = start("--trials", reference.trials, env={"RAY_ADDRESS": cluster.address}, prelude=prelude)
    driver.wait_for_parts(1)
    # The nodes share an address, so the driver may have attached to either, and it cannot outlive its own.
    doomed = next(node for node in nodes if node.node_id != own_node.read_text())
    raylet = doomed.all_processes["raylet"][0].process
    while not any("ray::explorer_task" in process.cmdline() for process in survivors(family(raylet.pid))):
        assert driver.poll() is None, "the node never ran a task of this sweep"
        time.sleep(0.02)
    cluster.remove_node(doomed, allow_graceful=False)
    driver.finish(0)
    reference.assert_equals(driver.out)


def one_message(errors):
    assert len(errors.splitlines()) == 1, errors
    return errors


def test_a_wrong_token_is_named(cluster, start):
    driver = start("--address", cluster.address, env={"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    assert "token is missing, or is not this cluster's" in one_message(driver.finish(2))
    assert not driver.out.exists()


def test_another_version_of_ray_is_named(cluster, start):
    driver = start("--address", cluster.address, prelude="import ray; ray.__version__ = '2.9.0'")
    message = one_message(driver.finish(1))
    assert "Version mismatch" in message and "2.9.0" in message


def test_a_node_without_the_package_is_named(cluster, add_node, start, tmp_path):
    (tmp_path / "explorer.py").write_text(
        "raise ModuleNotFoundError('No module named explorer', name='explorer')"
    )
    add_node(tmp_path)
    assert "cannot import explorer" in one_message(start("--address", cluster.address).finish(1))


def test_a_node_with_another_version_of_the_package_is_named(cluster, add_node, start, tmp_path):
    package = Path(shutil.copytree(Path(explorer.__file__).parent, tmp_path / "old" / "explorer"))
    (package / "version.py").write_text('__version__ = "0.0.1"')
    add_node(package.parent)
    assert "has explorer 0.0.1, but this machine has" in one_message(
        start("--address", cluster.address).finish(1)
    )


def test_a_mix_and_a_quote_reach_the_workers(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    quote = {"quote": str(Path(__file__).parents[1] / "cases" / "quotes" / "north.csv")}
    rl = {"name": "tune", "kind": "rl", "model": "llama3-8b", "steps": 50, "samples_per_step": 256}
    rl |= {"input_tokens": 500, "output_tokens": 1000, "after": "train"}
    workloads = [TRAIN | {"deadline_days": 30, "runs_per_year": 4}, rl, CHAT, JOBS]
    space = {"workload": workloads, "option": [quote, {"name": "own", "accelerator": "h100", "gpus": 128}]}
    code = "import explorer, json, sys; explorer.sweep(json.loads(sys.argv[1]), sys.argv[2], draws=4, "
    command = [
        sys.executable,
        "-P",
        "-c",
        code + "workers=1, report=False)",
        json.dumps(space),
        tmp_path / "ray",
    ]
    subprocess.run(command, check=True, timeout=180)
    alone = explorer.sweep(space, tmp_path / "alone", draws=4, ray=False, report=False)
    assert len(alone.front) and explorer.open_run(tmp_path / "ray").designs.collect().equals(
        alone.designs.collect()
    )


@pytest.mark.parametrize(
    ("cause", "faults", "tries"), [(OSError, 2, 3), (OSError, 99, 9), (ValueError, 2, 1)]
)
def test_a_task_that_lost_its_nodes_socket_is_sent_again(monkeypatch, cause, faults, tries):
    seen = []

    def get(reference):
        seen.append(reference)
        if len(seen) <= faults:
            raise ray.exceptions.RayTaskError("task", "Broken pipe", cause("Broken pipe"))
        return ("rows",)

    monkeypatch.setattr(ray, "get", get)
    with nullcontext() if tries > faults else pytest.raises(ray.exceptions.RayTaskError):
        assert _fetch_or_resend("first", lambda: "again") == ("rows",)
    assert seen == ["first"] + ["again"] * (tries - 1)
