"""The constants that training and collective tables fit: their priors, bounds and ties.

The catalogue says what each means. A prior is what is believed before any run is seen.
"""

from itertools import combinations
from typing import NamedTuple

from explorer.catalog.entries import Catalog
from explorer.validation.kind import Constant, Place, Tie


class _Belief(NamedTuple):
    """With one prior, every profile shares the constant; otherwise there is one for each of PROFILES."""

    priors: tuple[float, ...]
    spread: float
    low: float
    high: float
    higher_is_faster: bool = False
    kinship: float = 2.0  # any two profiles stray from their priors within this many spreads of each other


PROFILES = (
    "megatron-2022", "megatron-2024", "megatron-2025", "megatron-2026", "megatron-untuned", "pytorch-2023",
    "pytorch-2025",
)  # fmt: skip
# In each pair the second is the newer or better tuned, and none of its constants may be much worse.
_SUCCESSORS = (
    ("megatron-2022", "megatron-2024"),
    ("megatron-2024", "megatron-2025"),
    ("megatron-2025", "megatron-2026"),
    ("megatron-untuned", "megatron-2025"),
    ("pytorch-2023", "pytorch-2025"),
)
_ORDER_SLACK = 0.1  # of a constant's spread

# fmt: off
_SOFTWARE = {
    "gemm_efficiency":      _Belief((0.95, 0.95, 0.96, 0.97, 0.92, 0.95, 0.95), 0.08, 0.2, 1, True, 0.7),
    "gemm_traffic":         _Belief((0.3,), 0.2, 0, 1),
    "gemm_tail":            _Belief((1e6,), 6e5, 0, 4e6),
    "weight_traffic":       _Belief((1, 0.6, 0.6, 0.6, 1.2, 1, 0.8), 0.5, 0.2, 4),
    "gather_bytes":         _Belief((12, 8, 6, 6, 12, 16, 12), 8, 0, 60),
    "cast_bytes":           _Belief((7, 5, 4, 4, 7, 8, 7), 3, 1, 20),
    "attention_efficiency": _Belief((0.75, 0.8, 0.85, 0.9, 0.8, 0.6, 0.7), 0.12, 0.2, 1, True),
    "softmax_ops":          _Belief((0.5,), 0.3, 0, 2),
    "attention_vector_ops": _Belief((0.01, 0.001, 0.001, 0.001, 0.002, 0.015, 0.005), 0.007, 0, 0.05),
    "score_bytes":          _Belief((10,), 4, 4, 30),
    "elementwise_passes":   _Belief((45, 28, 26, 24, 40, 50, 30), 14, 12, 150),
    "activation_passes":    _Belief((1.2, 1, 1, 1, 1.3, 1.3, 1.1), 0.4, 0.5, 4),
    "logit_bytes":          _Belief((30, 16, 12, 10, 30, 20, 16), 10, 4, 80),
    "expert_efficiency":    _Belief((0.65, 0.72, 0.75, 0.78, 0.7, 0.65, 0.72), 0.12, 0.3, 1, True),
    "expert_padding":       _Belief((64,), 40, 16, 256),
    "routing_passes":       _Belief((20, 16, 12, 10, 16, 20, 12), 8, 4, 60),
    "routing_spread":       _Belief((0.08,), 0.05, 0.02, 0.5),
    "dispatch_efficiency":  _Belief((0.7, 0.7, 0.75, 0.8, 0.7, 0.7, 0.75), 0.18, 0.15, 1, True),
    "local_dispatch_efficiency": _Belief((0.8, 0.8, 0.85, 0.9, 0.8, 0.8, 0.85), 0.18, 0.15, 1, True),
    "dispatch_merging":     _Belief((0, 0, 0.8, 0.9, 0, 0, 0.8), 0.15, 0, 1, True),
    "layer_launch_ms":      _Belief((3, 1.8, 1.5, 1.2, 2.5, 2.5, 1.5), 1.2, 0.3, 12),
    "moe_launch_ms":        _Belief((6, 5, 4, 2.5, 5, 6, 4), 2.5, 0.3, 30),
    "expert_launch_ms":     _Belief((0.3, 0.2, 0.15, 0.1, 0.2, 0.3, 0.1), 0.1, 0.02, 1),
    "narrow_launches":      _Belief((1.3,), 0.2, 1, 2),
    "moe_sync_ms":          _Belief((2, 1.5, 1, 0.5, 1.5, 2, 1), 1, 0, 15),
    "handover_ms":          _Belief((1, 0.5, 0.5, 0.5, 1, 1, 0.7), 0.5, 0.2, 6),
    "tp_overlap_share":     _Belief((0.5, 0.7, 0.7, 0.75, 0.5, 0.4, 0.5), 0.2, 0, 1, True),
    "tp_backward_share":    _Belief((0.25, 0.25, 0.25, 0.25, 0.2, 0, 0), 0.12, 0, 0.5, True),
    "cp_overlap_share":     _Belief((0.3, 0.8, 0.8, 0.8, 0.4, 0.4, 0.6), 0.2, 0, 1, True),
    "ep_overlap_share":     _Belief((0, 0, 0.15, 0.3, 0, 0, 0), 0.15, 0, 0.9, True),
    "pp_overlap_share":     _Belief((0.2, 0.8, 0.8, 0.8, 0.2, 0.2, 0.5), 0.2, 0, 1, True),
    "dp_overlap_share":     _Belief((0, 0.9, 0.9, 0.9, 0.1, 0.85, 0.9), 0.15, 0, 0.95, True),
    "optimizer_bytes":      _Belief((60, 40, 40, 40, 50, 50, 45), 20, 28, 200),
    "step_overhead_ms":     _Belief((30, 20, 20, 20, 20, 20, 20), 15, 0, 500),
    "jitter":               _Belief((0.006,), 0.004, 0.001, 0.03),
}

# Accelerators in one tuple share the constant. Those that are not listed keep an estimate.
_ACCELERATOR = {
    "sustained_share": (_Belief((0.87,), 0.08, 0.5, 1), (
        ("a100-sxm-40gb", "a100-sxm-80gb"), ("h100-sxm", "h800-sxm", "h200-sxm"), ("b200",), ("b300",),
        ("gb200",), ("gb300",), ("mi300x", "mi325x"), ("mi355x",),
    )),
    "narrow_sustained_ratio": (_Belief((1,), 0.06, 0.7, 1.15), (
        ("h100-sxm", "h800-sxm", "h200-sxm"), ("b200", "b300", "gb200", "gb300"),
        ("mi300x", "mi325x"),
    )),
    "narrow_expert_ratio": (_Belief((0.85,), 0.15, 0.5, 1), (
        ("h100-sxm", "h800-sxm", "h200-sxm"), ("b200", "b300", "gb200", "gb300"),
    )),
    "streaming_share": (_Belief((0.75,), 0.08, 0.3, 0.92), (
        ("a100-sxm-40gb", "a100-sxm-80gb"), ("h100-sxm", "h800-sxm", "h200-sxm"),
        ("b200", "b300", "gb200", "gb300"), ("mi300x", "mi325x"), ("mi355x",),
    )),
}
_SETTLED = 0.2
# One design at a higher power limit.
_MORE_POWER = (("b200", "b300"), ("b200", "gb200"), ("b300", "gb300"), ("gb200", "gb300"))

_LIBRARY = {
    "launch_us":             _Belief((6,), 3, 1, 100),
    "eager_efficiency":      _Belief((0.4,), 0.15, 0.1, 0.9),
    "bulk_latency":          _Belief((1.5,), 0.6, 1, 5),
    "chunking":              _Belief((1,), 0.5, 0, 4),
    "proxy_us":              _Belief((2,), 0.7, 0, 100),
    "most_rails":            _Belief((10,), 4, 8, 64),
    "fan_in_slowdown":       _Belief((0.05,), 0.05, 0, 0.3),
    "tree_efficiency":       _Belief((0.85,), 0.1, 0.3, 1),
    "all_to_all_efficiency": _Belief((0.9,), 0.1, 0.2, 1),
}
_SCALE_UP = {
    "nvlink3":         {"step_latency_us": 0.8, "efficiency": 0.78},
    "nvlink4":         {"step_latency_us": 0.6, "efficiency": 0.82, "reduction_efficiency": 0.675},
    "nvlink5":         {"step_latency_us": 1.1, "efficiency": 0.76, "reduction_efficiency": 0.57},
    "infinity-fabric": {"efficiency": 0.72},
}
# fmt: on
_FABRIC = {"step_latency_us": (0.3, 0.1, 10), "efficiency": (0.04, 0.2, 0.95)}
_FABRIC["reduction_efficiency"] = _FABRIC["efficiency"]


def _constant(places: list[Place], prior: float, belief: _Belief) -> Constant:
    return Constant(tuple(places), prior, belief.spread, belief.low, belief.high)


def _software(catalog: Catalog, key: str, belief: _Belief) -> tuple[list[Constant], list[Tie]]:
    """A user's own profile starts from its own values."""
    entries = catalog.entries("software")
    own = [_constant([("software", n, key)], e[key], belief) for n, e in entries.items() if n not in PROFILES]
    places = {name: ("software", name, key) for name in PROFILES}
    if len(belief.priors) == 1:
        return [_constant(list(places.values()), belief.priors[0], belief), *own], []
    constants = [_constant([places[n]], p, belief) for n, p in zip(PROFILES, belief.priors, strict=True)]
    ties = [Tie(a, b, belief.kinship * belief.spread) for a, b in combinations(places.values(), 2)]
    for pair in _SUCCESSORS:
        lower, higher = pair if belief.higher_is_faster else pair[::-1]
        ties.append(Tie(places[lower], places[higher], _ORDER_SLACK * belief.spread, ordered=True))
    return constants + own, ties


def _accelerators(
    catalog: Catalog, key: str, belief: _Belief, families: tuple[tuple[str, ...], ...]
) -> list[Constant]:
    """A user's runs on a measured part mostly move the software; on any other, they are all that is known."""
    listed = {name for family in families for name in family}
    others = {name: entry for name, entry in catalog.entries("accelerator").items() if name not in listed}
    measured = [
        _constant([("accelerator", name, key) for name in family], belief.priors[0], belief)
        for family in families
    ]
    return [one._replace(settled=_SETTLED) for one in measured] + [
        _constant([("accelerator", name, key)], entry[key], belief) for name, entry in others.items()
    ]


def training_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    constants, ties = [], []
    for key, belief in _SOFTWARE.items():
        some_constants, some_ties = _software(catalog, key, belief)
        constants += some_constants
        ties += some_ties
    for key, (belief, families) in _ACCELERATOR.items():
        constants += _accelerators(catalog, key, belief, families)
    for pair in _MORE_POWER:
        lower, higher = (("accelerator", name, "sustained_share") for name in pair)
        ties.append(Tie(lower, higher, 0.003, ordered=True))
    return constants, ties


def collective_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    library = [_constant([("collective", "default", key)], b.priors[0], b) for key, b in _LIBRARY.items()]
    fabrics = [
        Constant((("scale_up", name, key),), prior, *_FABRIC[key])
        for name, priors in _SCALE_UP.items()
        for key, prior in priors.items()
    ]
    return library + fabrics, []
