import statistics

import numpy as np
import pytest

from explorer.model.training import loader
from tests.support import machine_for, row_of, shared_table

DRIVE_KINDS = {"Gen4": "nvme-gen4", "Gen5": "nvme-gen5"}
APPLIANCE_BYTES_PER_S = {"AI400X2T": 110e9}  # the rated read rate; the table has none for the AI400X3


def images(**data):
    data = {"sample_bytes": 400_000, "decoded_bytes": 150_528, "dataset_tb": 20, "decode_ms": 1} | data
    return {"model": "mpt-350m", "tokens": "128B", "seq_len": 256, "global_batch": 16_384, "data": data}


def mlperf_errors():
    """Accelerators that a drive or an appliance keeps above the benchmark's least utilization: ours
    over theirs.
    """
    rows = shared_table("storage.csv")
    defined = {(row["context"], row["quantity"]): float(row["value"]) for row in rows}
    errors = {"drive": [], "appliance": []}
    for row in (row for row in rows if row["quantity"] == "accelerators_sustained"):
        system, job, _ = row["context"].split("; ")
        sample_bytes = defined[job, "sample_bytes"]
        requests = (
            1 / 1251 if job.startswith("resnet50") else 1
        )  # its samples are packed in files; the others' are not
        demand = defined[job, "batch_size"] / defined[job, "compute_time_per_batch"]
        demand *= defined[job, "min_accelerator_utilization"]
        if kind := next((kind for word, kind in DRIVE_KINDS.items() if word in system), None):
            sample_s = loader.drive_read_s(machine_for(local_storage=kind).hw.drive, sample_bytes, requests)
        elif rate := APPLIANCE_BYTES_PER_S.get(system.split("_")[0]):
            sample_s = loader.shared_read_s(machine_for().hw.storage, rate, sample_bytes, requests)
        else:
            continue
        errors["drive" if kind else "appliance"].append(abs(1 / sample_s // demand / float(row["value"]) - 1))
    return errors


def test_mlperf_storage_is_reproduced_within_a_fifth():
    errors = mlperf_errors()
    assert (len(errors["drive"]), len(errors["appliance"])) == (17, 3)
    assert statistics.median(errors["drive"]) <= 0.2
    assert statistics.median(errors["appliance"]) <= 0.2


def test_the_page_cache_agrees_with_a_simulated_one():
    items, room, generator = 2000, 700, np.random.default_rng(0)
    cache, hits = {}, 0
    for epoch in range(21):
        for item in generator.permutation(items).tolist():
            hits += cache.pop(item, False) and epoch > 0
            cache[item] = True
            if len(cache) > room:
                del cache[next(iter(cache))]
    assert loader.lru_hit_share(room / items) == pytest.approx(hits / (20 * items), abs=0.005)


def test_faster_drives_do_nothing_when_decoding_binds():
    gen4, gen5 = (row_of(images(decode_ms=40), gpus=64, local_storage=kind) for kind in DRIVE_KINDS.values())
    assert gen4["bottleneck"] == "data: CPU decoding"
    assert gen5["step_time_s"] == pytest.approx(gen4["step_time_s"])


def test_faster_drives_do_nothing_when_the_data_fits_in_memory():
    sata, gen5 = (
        row_of(images(dataset_tb=1), gpus=64, local_storage=kind, drives=1) for kind in ("sata", "nvme-gen5")
    )
    assert gen5["step_time_s"] == pytest.approx(sata["step_time_s"])


def test_sata_starves_a_job_that_nvme_feeds():
    shared = {"gpus": 64, "drives": 2, "host_memory_gb": 256, "shared_storage_gb_s": 80}
    sata, nvme = (row_of(images(), local_storage=kind, **shared) for kind in ("sata", "nvme-gen4"))
    assert sata["bottleneck"] == "data: local drives"
    assert sata["step_time_s"] > 1.5 * nvme["step_time_s"]
    assert nvme["time_data_s"] < 0.05 * nvme["step_time_s"]


def test_local_drives_stop_shared_storage_from_binding_as_servers_are_added():
    def speedup(kind):
        shared = {"local_storage": kind, "shared_storage_gb_s": 8, "host_memory_gb": 128}
        few, many = (row_of(images() | {"tokens": "1T"}, gpus=gpus, **shared) for gpus in (32, 128))
        return many["tokens_per_s"] / few["tokens_per_s"], many["bottleneck"]

    assert speedup("none")[0] < 1.1
    assert speedup("none")[1] == "data: shared storage"
    assert speedup("nvme-gen4")[0] > 2.5


def test_small_files_few_workers_and_no_prefetch_each_cost_time():
    def step_s(**data):
        return row_of(images(**data), gpus=64, shared_storage_gb_s=10, local_storage="none")["step_time_s"]

    assert step_s(layout="small-files") > 1.2 * step_s()
    assert step_s(loader_workers=1, decode_ms=5) > 1.5 * step_s(decode_ms=5)
    assert step_s(prefetch_batches=0) > 1.2 * step_s()


def test_a_data_set_needs_room_somewhere():
    assert row_of(images(), shared_storage_tb=5)["violated"] == "shared_storage_tb"
    cold = row_of(
        images(), shared_storage_tb=5, object_storage_gb_s=1, local_storage="none", host_memory_gb=128
    )
    assert cold["bottleneck"] == "data: object storage"
