"""The engine constants that serving tables fit: their priors, bounds and ties."""

from itertools import pairwise

from explorer.catalog.entries import Catalog
from explorer.validation.kind import Constant, Tie

Belief = tuple[float, float, float, float]  # prior, spread, low, high

# One value for all profiles.
_SHARED: dict[str, Belief] = {
    "fp4_efficiency": (0.8, 0.12, 0.4, 1),
    "widening_efficiency": (0.7, 0.15, 0.3, 1),
    "expert_half_width": (700, 600, 0, 4096),
    "expert_padding_tokens": (16, 16, 0, 64),
    "attention_efficiency": (0.7, 0.12, 0.3, 1),
    "narrow_attention_gain": (1.3, 0.2, 1, 1.8),
    "ported_efficiency": (0.85, 0.12, 0.4, 1),
    "weight_efficiency": (0.82, 0.06, 0.6, 0.95),
    "serial_share": (0.3, 0.2, 0, 1),
    "elementwise_passes": (12, 6, 2, 40),
    "routing_passes": (4, 2, 1, 16),
    "routing_diversity": (0.7, 0.2, 0.2, 1),
    "routing_skew": (0.1, 0.06, 0.02, 0.4),
    "latent_layer_us": (20, 20, 0, 100),
    "prefill_layer_us": (150, 100, 0, 600),
    "ep_overlap_share": (0.4, 0.25, 0, 0.9),
    "kv_share": (0.9, 0.04, 0.75, 0.97),
    "reserved_output_share": (0.75, 0.15, 0.5, 1),
    "draft_acceptance": (0.8, 0.05, 0.6, 0.9),
}
# A value for each profile; with how far profiles may part, and whether higher is faster.
_OWN: dict[str, tuple[Belief, float, bool]] = {
    "gemm_efficiency": ((0.85, 0.15, 0.4, 1), 0.07, True),
    "kv_efficiency": ((0.8, 0.15, 0.3, 0.95), 0.08, True),
    "layer_us": ((35, 30, 5, 150), 12, False),
    "moe_layer_us": ((35, 40, 5, 200), 20, False),
    "step_ms": ((0.6, 1, 0.05, 6), 0.6, False),
    "sequence_us": ((6, 15, 0.5, 100), 8, False),
    "collective_latency": ((0.5, 0.4, 0.15, 1.5), 0.2, False),
}
_ORDER_SHARE = 0.1  # of the spread between profiles: how firmly a newer one is no slower


def serving_constants(catalog: Catalog) -> tuple[list[Constant], list[Tie]]:
    entries = sorted(catalog.entries("engine").values(), key=lambda entry: entry["year"])
    shared = [
        Constant(tuple(("engine", one.name, key) for one in entries), *belief)
        for key, belief in _SHARED.items()
    ]
    own = [Constant((("engine", one.name, key),), *spec[0]) for key, spec in _OWN.items() for one in entries]
    shipped = [entry for entry in entries if entry.origin == entry.name]
    families = [[one for one in shipped if bool(one["engines"]) == named] for named in (False, True)]
    generations = [pair for family in families for pair in pairwise(family)]
    peers = [(a, b) for a in families[0] for b in families[1] if a["year"] == b["year"]]
    ties = []
    for key, (_, spread, higher_is_faster) in _OWN.items():
        for a, b in generations + peers:
            ties.append(Tie(("engine", a.name, key), ("engine", b.name, key), spread))
        for older, newer in generations:
            low, high = (older, newer) if higher_is_faster else (newer, older)
            ties.append(
                Tie(("engine", low.name, key), ("engine", high.name, key), spread * _ORDER_SHARE, True)
            )
    return shared + own, ties
