"""A sweep in one process, stopped in each way that it can be."""

import os
import signal
import subprocess

import pytest

from explorer.errors import ExplorerError, InputError


def test_a_terminated_sweep_resumes(start, reference):
    driver = start("--no-ray", "--trials", 20_000).wait_for_parts(2)
    driver.terminate()
    assert "--resume" in driver.finish(130)
    reference.assert_resumes(driver.out)


def test_a_folder_is_locked_until_its_sweep_is_killed(start, space, sweep, reference):
    driver = start("--no-ray", "--trials", 20_000).wait_for_parts(2)
    driver.send_signal(signal.SIGSTOP)
    for resume in (False, True):
        with pytest.raises(InputError, match="another sweep is writing"):
            sweep(space, driver.out, resume=resume)
    driver.kill()
    driver.finish(-signal.SIGKILL)
    reference.assert_resumes(driver.out)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    try:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("a full disk needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing(small_disk, space, sweep, reference):
    written = [reference.run.path / "run.json", *sorted(reference.run.path.glob("designs/*"))]
    room = sum(path.stat().st_size for path in written[:3]) + written[3].stat().st_size // 2
    free = os.statvfs(small_disk)
    (small_disk / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - room))
    with pytest.raises(ExplorerError, match=r"round-000002.parquet: the disk is full.*--resume"):
        sweep(space, small_disk / "run", trials=reference.trials)
    (small_disk / "ballast").unlink()
    reference.assert_resumes(small_disk / "run")


def test_a_write_that_fails_leaves_only_whole_files(start, reference):
    largest = max(path.stat().st_size for path in reference.run.path.glob("designs/*"))
    # Once run.json is there, no file may grow to the size of a part.
    prelude = f"""
import resource, explorer.search.sweep as sweep
write_meta = sweep.write_meta
def then_limit(*args):
    write_meta(*args)
    resource.setrlimit(resource.RLIMIT_FSIZE, ({largest // 2}, {largest // 2}))
sweep.write_meta = then_limit
"""
    driver = start("--no-ray", "--trials", reference.trials, prelude=prelude)
    assert "cannot write" in driver.finish(1)
    assert {path.name for path in driver.out.rglob("*")} == {"run.json", ".lock", "designs"}
    reference.assert_resumes(driver.out)
