"""The knobs and the columns of serving."""

from functools import partial

from explorer.schema.columns import FASTER, FIT_COLUMNS, WORK_COLUMNS, count, group, number, text
from explorer.schema.designs import FLOATS, PROFILE, Designs
from explorer.schema.keys import choices
from explorer.schema.knobs import plan_knob

_replicas = partial(count, group="Replicas")


# fmt: off
class ServingDesigns(Designs):
    kv_precision = plan_knob("str", "The format of the KV cache", PROFILE, choices=choices(*FLOATS),
                             trait=True)
    attention_dp = plan_knob("int", "Data-parallel attention ranks in one replica", max=4096)
    concurrency = plan_knob("int", "Requests in flight on one replica; with traffic, the most that it runs",
                            max=1_000_000, phrases={1: "concurrency 1"})
    disaggregated = plan_knob("bool", "Prefill and decode run on separate GPUs",
                              phrases={True: "disaggregated"})
    ttft_target_ms = plan_knob("int", "A TTFT in ms that the solver aims for; unlike a limit, it fails no "
                               "design", max=10**9, title="TTFT target", phrase="TTFT target {} ms")
    speculative = plan_knob("str", "Speculative decoding; `mtp` is multi-token prediction", PROFILE,
                            choices=choices("none", "mtp|nextn|eagle|eagle3"), trait=True)
    spec_tokens = plan_knob("int", "Tokens drafted in a step; giving it turns `speculative` on", PROFILE,
                            max=16, title="Draft length", phrase="{} draft tokens")
    spec_accept_len = plan_knob("float", "Mean tokens that a speculative step yields, from 1 to "
                                "`spec_tokens` + 1", "from the profile's `draft_acceptance`", min=1, max=17,
                                title="Acceptance length", phrase="{} tokens a step")
    gpu_memory_utilization = plan_knob("float", "The engine's share of the HBM, as in vLLM", PROFILE, max=1,
                                       share=True, title="Engine's share of the HBM", phrase="{} of the HBM")

    gpus_used = WORK_COLUMNS["gpus_used"]
    dp = WORK_COLUMNS["dp"]
    replica_gpus = _replicas("GPUs", "GPUs in each of the `dp` replicas that decode")
    held_prompts = _replicas("", "Prompts that the scheduler gathers, to start them in the same step")
    prefill_interval = _replicas("steps", "With traffic: prompts start in one step of so many, unless they "
                                 "queue")
    prefill_gpus = _replicas("GPUs", "GPUs that only do prefill")
    prefill_replicas = _replicas("", "The replicas that they form")
    prefill_tp = _replicas("", "`tp` of such a replica; null unless `disaggregated`")
    prefill_attention_dp = _replicas("", "Its `attention_dp`")
    prefill_pp = _replicas("", "Its `pp`")
    prefill_ep = _replicas("", "Its `ep`")
    kv_transfer = text("The fabric between the two pools: `scale-up` or `scale-out`", group="Replicas")


_ms, _rated = partial(number, "ms"), partial(number, follows_speed=True)

_MORE_GPUS = "take more or faster GPUs, or reuse prefixes"
TRAFFIC_COLUMNS = group(
    "Traffic",
    ttft_p50_ms=_ms("The median time to the first token, over the requests of the busiest hour",
                    title="Median TTFT", wins="gives its first token sooner", remedy=_MORE_GPUS),
    ttft_p99_ms=_ms("The time that 99% of them keep within", title="TTFT p99", remedy=_MORE_GPUS,
                    wins="gives its slowest first tokens sooner"),
    tpot_p50_ms=_ms("The median over them of a request's mean time for an output token", title="Median TPOT",
                    wins="takes less time for a token", remedy=FASTER),
    tpot_p99_ms=_ms("The time that 99% of them keep within", title="TPOT p99", remedy=FASTER,
                    wins="takes less time for its slowest tokens"),
    load=number("", "Peak demand over capacity; a design at 1 or more is infeasible", title="Peak load",
                share=True, remedy=FASTER),
    mean_load=number("", "How full the fleet is, as a mean over the day", share=True),
    capacity_requests_per_s=number("1/s", "The most that the deployment could finish, whatever the latency",
                                   more_is_better=True, title="Capacity", remedy=FASTER),
    running_p99_requests=number("requests", "The batch of a replica that decodes, as 99% of the requests "
                                "find it at most", title="Batch p99"),
) | group(
    "Prices",
    usd_per_million_input_tokens=number("USD", "The cost of reading prompts, for tokens that are not cached",
                                        title="Cost per 1M input tokens"),
    usd_per_million_cached_tokens=number("USD", "For those that are; null where no prefix can be reused",
                                         title="Cost per 1M cached tokens"),
    usd_per_million_output_tokens=number("USD", "The cost of decoding. At these three prices, the tokens "
                                         "asked for pay the whole cost", title="Cost of decoding 1M tokens"),
    cached_share=number("", "Share of the input tokens that are cached", share=True, more_is_better=True),
    base_gpus=count("GPUs", "The GPUs worth owning, if the rest of the fleet is rented in the hours that "
                    "need it", title="GPUs worth owning"),
    hybrid_usd_per_million_tokens=number("USD", "`usd_per_million_tokens` with those owned, and the rest "
                                         "rented", title="Cost per 1M output tokens, peak rented"),
)

COLUMNS = FIT_COLUMNS | group(
    "Serving",
    output_tokens_per_s=_rated("tokens/s", "Delivered by all the replicas; with traffic, a mean over the day",
                               headline=True, title="Output", more_is_better=True, remedy=FASTER),
    ttft_ms=_ms("Time to the first token, as a mean at steady load or in the busiest hour", headline=True,
                title="Mean TTFT", wins="gives its first token sooner",
                remedy="take faster GPUs or a larger domain, reuse prefixes, or lower a given concurrency"),
    tpot_ms=_ms("Time for each output token, as such a mean", headline=True, title="Mean TPOT",
                wins="takes less time for a token", remedy="take faster memory, a lower precision or "
                "speculative decoding, or lower a given concurrency"),
    user_tokens_per_s=number("tokens/s", "The pace at which each user gets tokens: 1 over `tpot_ms`",
                             title="Pace for each user", more_is_better=True, wins="streams faster",
                             remedy="take faster memory, a lower precision or speculative decoding"),
    usd_per_million_tokens=_rated("USD", "All costs of ownership for a million output tokens: at full load, "
                                  "or with traffic those that are asked for", headline=True,
                                  title="Cost per 1M output tokens", wins="costs less for a million tokens"),
    rent_usd_per_million_tokens=_rated("USD", "The same on rented GPUs", title="Rent per 1M output tokens"),
    requests_per_s=_rated("1/s", "Requests that all the replicas finish", more_is_better=True),
    availability=number("", "Share of the replicas that are up", more_is_better=True),
) | TRAFFIC_COLUMNS | group(
    "Replicas",
    kv_transfer_ms=_ms("Moving one prompt's KV cache between them"),
    kv_transfer_load=number("", "Busy share of the links that move it"),
) | group(
    "Token parts",
    tpot_matmul_ms=_ms("Projections, plain MLPs and the head; the parts sum to `tpot_ms`"),
    tpot_experts_ms=_ms("Routed experts, on the busiest GPU"),
    tpot_attention_ms=_ms("Attention over the KV cache"),
    tpot_tp_ms=_ms("Tensor-parallel traffic"),
    tpot_ep_ms=_ms("Exposed expert all-to-all traffic"),
    tpot_pp_ms=_ms("Transfers between stages, and waiting for the longest"),
    tpot_overhead_ms=_ms("Fixed costs of kernels and of the scheduler"),
    tpot_prefill_ms=_ms("Other requests' prompts in the same steps"),
) | group(
    "KV cache",
    memory_weights_gb=number("GB", "Weights on a GPU that decodes; the parts sum to `memory_gb`"),
    memory_working_gb=number("GB", "Its buffers for a step, and the engine's fixed costs"),
    memory_kv_gb=number("GB", "Its KV cache of running requests"),
    kv_capacity_requests=number("requests", "Requests whose KV cache one replica can hold"),
    kv_capacity_tokens=number("tokens", "The same in tokens, as vLLM's start-up log gives it; summed over "
                              "`attention_dp`"),
    prefix_hit_rate=number("", "Share of the reusable prefixes that are found in some tier",
                           more_is_better=True),
    prefix_fetch_ms=_ms("Fetching a prefix into HBM, as a mean over requests"),
    prefix_fetch_load=number("", "Busy share of the path that fetches them"),
)
# fmt: on
