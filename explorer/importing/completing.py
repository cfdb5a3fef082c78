"""The cells that follow from a run's others, once its files and `--set` have all been heard."""

from explorer.catalog.entries import Catalog
from explorer.importing.deepspeed import PROGRAM as DEEPSPEED
from explorer.importing.engines import number_format, server_gpus
from explorer.importing.reading import Reading, product, quotient
from explorer.importing.torchtitan_plan import PROGRAM as TORCHTITAN
from explorer.model.transformer import Shape

_REPLICA = ("tp", "cp", "pp")
_ONE_CHUNK = ("1f1b", "gpipe")


def _ranks(run: Reading) -> None:
    get = run.get
    if run.program == DEEPSPEED:  # with no framework beside it, it splits only the data
        run.usual = dict.fromkeys(_REPLICA, 1) | run.usual
    replica = product(*map(get, _REPLICA))
    run.derive("dp", product(get("_replicas"), get("_shards")), "_replicas", "_shards")
    if run.program != TORCHTITAN and not get("gpus"):
        each = product(get("micro_batch"), get("_accumulation"))
        run.derive("dp", quotient(get("global_batch"), each), "global_batch", "micro_batch", "_accumulation")
    if not get("gpus"):
        run.derive("gpus", product(get("dp"), replica), "dp", *_REPLICA)
    if dp := quotient(get("gpus"), replica):
        run.derive("dp", dp, "gpus", *_REPLICA)
        if dp != get("dp"):
            run.notes.append(
                f"dp x tp x cp x pp is {product(get('dp'), replica):,}, but gpus is {get('gpus'):,}"
            )


def _torchtitan(run: Reading, layers: int | None) -> None:
    get = run.get
    piped = (get("pp") or 1) > 1
    batch = "_stage_batch" if piped else "_local_batch"
    run.derive("micro_batch", get(batch) if get("pp") else None, batch)
    run.derive("global_batch", product(get("_local_batch"), get("dp"), get("_accumulation")), "_accumulation")
    if piped and get("_schedule") and not (get("_chunks") or get("_chunk_layers")):
        run.usual["vpp"] = 1 if get("_schedule").lower() in _ONE_CHUNK else 2
    if shards := product(quotient(get("dp"), get("_replicas")), get("cp")):
        # In a pipeline, FSDP keeps the weights and reduces once in a step, as ZeRO 1 does.
        kept = get("_reshard") == "never" or (piped and get("_reshard") != "always")
        stage = 0 if shards == 1 else 3 if not kept else 1 if piped else 2
        run.derive("zero_stage", stage, "_reshard")
        run.derive("shard_gpus", shards if shards > 1 and get("_replicas") > 1 else None, "_replicas")
    # With a number for its option, "selective" recomputes whole layers: one in so many.
    if get("recompute") == "selective" and get("_recompute_every") and layers:
        run.cells |= {"recompute": "full", "recompute_layers": layers // get("_recompute_every")}
    for point in (point for point in run.points if "_gpu_s_per_token" in point):
        point["tokens_per_s_per_gpu"] = 1 / point["_gpu_s_per_token"]
        if (tokens := product(get("global_batch"), get("seq_len"))) and get("gpus"):
            point["step_time_s"] = tokens * point["_gpu_s_per_token"] / get("gpus")


def complete_training(run: Reading, catalog: Catalog, shape: Shape | None) -> None:
    get = run.get
    layers = get("_layers") or (int(shape.layers) if shape else None)
    _ranks(run)
    if run.program == TORCHTITAN:
        _torchtitan(run, layers)
    elif not get("global_batch"):
        grounds = ("micro_batch", "dp", "_accumulation")
        run.derive("global_batch", product(*map(get, grounds)), *grounds)
    if get("pp") == 1:
        run.derive("vpp", 1, "pp")
    elif get("_chunks") or get("_chunk_layers"):
        run.usual.pop("vpp", None)
        run.derive("vpp", quotient(get("_chunks") or quotient(layers, get("_chunk_layers")), get("pp")), "pp")
    if layers and (some := product(get("_chunk_recomputed"), get("pp"), get("vpp"))):
        run.derive("recompute_layers", min(some, layers), "_chunk_recomputed")
    if (get("_shard_replicas") or 1) > 1:
        run.derive(
            "shard_gpus", quotient(product(get("dp"), get("cp")), get("_shard_replicas")), "_shard_replicas"
        )


def complete_collectives(run: Reading, catalog: Catalog, shape: Shape | None) -> None:
    if not (run.get("accelerator") and run.get("_hosts")):
        return
    part = catalog.entry("accelerator", run.get("accelerator"))
    if run.get("_hosts") == 1 and run.get("gpus") <= part["scale_up_domain"]:
        run.derive("scale_out", "none")
    elif run.get("_host_gpus") < part["scale_up_domain"] <= part["gpus_per_server"]:
        run.derive("scale_up_domain", run.get("_host_gpus"))  # what the run used of each server


def complete_serving(run: Reading, catalog: Catalog, shape: Shape | None) -> None:
    get = run.get
    if not get("gpus") and not (get("disaggregated") or get("_role")):
        run.usual["gpus"] = server_gpus(run)
    # vLLM's data-parallel ranks share their experts; without any, they are replicas.
    for pool in ("", "prefill_"):
        if ranks := get(f"_{pool}ranks_dp"):
            run.usual.pop(f"{pool}attention_dp", None)
            shared = bool(shape.experts) if shape else True if (get(f"{pool}ep") or 1) > 1 else None
            run.derive(f"{pool}attention_dp", None if shared is None else ranks if shared else 1)
    if get("spec_tokens"):
        run.derive("speculative", "mtp")
    if not get("weight_precision"):
        name = (get("_checkpoint") or get("_model") or "").rstrip("/").rpartition("/")[2]
        # A mixture of experts often ships quantized, under a name that does not say so.
        dense = shape is not None and not shape.experts
        run.usual["weight_precision"] = number_format(name) or (get("_dtype") if dense else None)
    if get("concurrency") and not get("mode"):
        run.derive("mode", "open-loop" if get("requests_per_s") else "closed-loop")
    elif get("requests_per_s") and not get("mode"):
        run.derive("mode", "open-loop")
