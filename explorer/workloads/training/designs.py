"""The knobs and the columns of training."""

from functools import partial

from explorer.model.training.checkpoints import CHECKPOINTS
from explorer.schema.columns import FASTER, FIT_COLUMNS, WORK_COLUMNS, count, group, number
from explorer.schema.designs import FLOATS, PROFILE, Designs
from explorer.schema.keys import choices
from explorer.schema.knobs import plan_knob
from explorer.schema.months import MonthKnob

_profile = partial(plan_knob, default=PROFILE, trait=True)
# The ways to save memory that may apply to only some layers, which `<knob>_layers` counts.
COUNTED_WAYS = {"recompute": "full", "offload": "activations"}


# fmt: off
class TrainingDesigns(Designs):
    vpp = plan_knob("int", "Interleaved chunks in each stage", max=2048)
    cp = plan_knob("int", "Context-parallel ranks", max=4096)
    ep = Designs.ep  # for its place among the columns
    expert_tp = plan_knob("int", "Tensor-parallel ranks within an expert", PROFILE, max=4096)
    micro_batch = plan_knob("int", "Sequences in one micro-batch", max=65_536, kilo=None)
    batch_cap = plan_knob("int", "The largest `global_batch` to use, within the workload's range", kilo=None,
                          max=2**31, phrase="batch up to {}")
    zero_stage = plan_knob("int", "What data parallelism shards: 0 nothing, 1 optimizer state, 2 gradients "
                           "too, 3 weights too", positive=False, max=3, title="ZeRO stage", phrase="ZeRO-{}")
    recompute = plan_knob("str", "Activations that are computed again",
                          choices=choices("none", "selective", "full"))
    offload = plan_knob("str", "What is kept outside the GPU's memory",
                        choices=choices("none", "optimizer|optimiser", "activations|activation", "weights"))
    recompute_layers = plan_knob("int", "How many of the model's layers `recompute = \"full\"` applies "
                                 "to; the solver takes the fewest that fit", positive=False, max=2000,
                                 phrase="{} layers recomputed", phrases={0: ""})
    offload_layers = plan_knob("int", "How many of them `offload = \"activations\"` applies to; "
                               "likewise", positive=False, max=2000,
                               phrase="{} layers offloaded", phrases={0: ""})
    shard_gpus = plan_knob("int", "Hybrid sharding: the data- and context-parallel ranks over which ZeRO "
                           "shards, with replicas beyond that", "all", max=1_000_000,
                           phrase="sharded over {}")
    optimizer_precision = plan_knob("str", "The format of Adam's state", "`fp32`; `bf16` in MaxText",
                                    choices=choices("fp32|float32", FLOATS[0]), phrase="{} optimizer state")
    loss_chunks = plan_knob("int", "The pieces in which a micro-batch's loss is computed", "1", max=4096,
                            phrase="loss in {} chunks", phrases={1: ""})
    attention_precision = Designs.attention_precision
    dispatch_precision = plan_knob("str", "The format in which tokens go to their experts", "`bf16`",
                                   choices=choices(FLOATS[0], FLOATS[2]), phrase="{} dispatch")
    checkpoint = plan_knob("str", "The fastest tier that checkpoints go to", choices=choices(*CHECKPOINTS),
                           major=False)
    async_checkpoint = _profile("bool", "Checkpoints are written while training goes on", major=False)
    schedule = _profile("str", "The pipeline schedule", choices=choices("1f1b", "dualpipe"))
    sequence_parallel = _profile("bool", "Tensor-parallel ranks also split norms and residuals")
    tp_overlap = _profile("bool", "Tensor-parallel traffic overlaps compute")
    flash_attention = _profile("bool", "Attention is fused, and keeps no score matrix")
    grad_precision = _profile("str", "The format in which gradients are summed",
                              choices=choices("fp32|float32", FLOATS[0]))
    release = MonthKnob("str", "", "The month of the software's release, such as `\"2025-09\"`", PROFILE,
                        section="plan", major=True, phrase="release of {}")

    gpus_used = WORK_COLUMNS["gpus_used"]
    dp = WORK_COLUMNS["dp"]
    global_batch = count("sequences", "Sequences in one step", group="Step")


_seconds, _timed = partial(number, "s"), partial(number, follows_speed=True)

COLUMNS = FIT_COLUMNS | group(
    "Step",
    step_time_s=_seconds("One optimizer step", headline=True),
    tokens_per_s=number("tokens/s", "Training rate while running", headline=True, more_is_better=True,
                        title="Training rate", remedy=FASTER),
    mfu=number("", "Model FLOPs (causal attention, no recompute) over the used GPUs' dense peak",
               headline=True, more_is_better=True, share=True),
    memory_reserved_gb=number("GB", "What the fullest GPU shows in `nvidia-smi`: `memory_gb` with the "
                              "allocator's cache, the context and the collectives' buffers", headline=True,
                              title="Reserved memory"),
    offload_gb=number("GB", "What the fullest GPU keeps outside its own memory"),
) | group(
    "Step parts",
    time_compute_s=_seconds("Forward, backward and recomputed kernels"),
    time_bubble_s=_seconds("Pipeline fill, drain and uneven stages"),
    time_tp_s=_seconds("Exposed tensor-parallel traffic"),
    time_cp_s=_seconds("Exposed context-parallel traffic"),
    time_ep_s=_seconds("Exposed expert all-to-all traffic"),
    time_pp_s=_seconds("Exposed transfers between stages"),
    time_dp_s=_seconds("Exposed gradient and weight traffic"),
    time_optimizer_s=_seconds("The optimizer's update"),
    time_offload_s=_seconds("Exposed traffic to slower memory tiers"),
    time_straggler_s=_seconds("Waiting for the slowest rank"),
    time_retransmit_s=_seconds("Packet loss, timeouts and link flaps"),
    time_data_s=_seconds("Waiting for the data loader"),
) | group(
    # In training these are 0 and not null, since programs sum all of a row's `time_*_s` to its step.
    "RL step parts",
    time_rollout_s=_seconds("Waiting for rollouts; under `async-N`, only what training does not hide"),
    time_logprob_s=_seconds("Log-probabilities and values"),
    time_update_s=_seconds("The update"),
    time_sync_s=_seconds("The weights' trip back, and swapping; state goes to the host and returns"),
    time_driver_s=_seconds("Moving and scoring samples on the CPU"),
) | group(
    "Failures",
    checkpoint_interval_s=_seconds("Work between checkpoints to the fastest tier used"),
    goodput=number("", "Share of calendar time that yields work which is kept", headline=True,
                   more_is_better=True, share=True),
    days_to_train=_timed("days", "Calendar days for the whole run", headline=True, wins="finishes sooner",
                         remedy=FASTER),
    days_to_result=_timed("days", "The same, with the delivery time", headline=True,
                          wins="has its result sooner",
                          remedy="take more GPUs, or a part that is delivered sooner"),
) | group(
    "Money",
    run_cost_usd=_timed("USD", "The job's GPUs (by default all) for the whole run", headline=True,
                        wins="costs less for the run"),
    rent_cost_usd=_timed("USD", "The same run on rented GPUs"),
) | group(
    "Plant",
    energy_mwh=_timed("MWh", "Energy at the meter for the whole run", headline=True, wins="uses less energy"),
    carbon_tonnes=_timed("t CO2e", "The grid's emissions for that energy"),
)
# fmt: on

RL_PARTS = [name for name, column in COLUMNS.items() if column.group == "RL step parts"]
PARTS = [name for name, column in COLUMNS.items() if column.group == "Step parts"]
