"""How far an accelerator's entry has been moved from the shipped one that it started from."""

from explorer.catalog.entries import Entry, Figure
from explorer.catalog.load import load_catalog

SAME_PEAK = 0.05  # datasheets and their copies round a peak, or state it at another clock
NEAR = 0.1  # beyond a rate's own range; as far as measurements of the chip are taken to hold

_PEAKS = ("bf16_tflop_s", "fp8_tflop_s", "fp4_tflop_s", "int8_tflop_s", "hbm_gb_s", "softmax_top_s")
_EFFICIENCIES = (
    "matmul_efficiency", "narrow_matmul_efficiency", "sustained_share", "narrow_sustained_ratio",
    "narrow_expert_ratio", "streaming_share", "hbm_busy_share",
)  # fmt: skip
_BESIDE_THE_CORES = ("scale_up_gb_s", "port_maturity", "expert_port_maturity")


def shipped_chip(accelerator: Entry) -> Entry | None:
    return load_catalog().entries("accelerator").get(accelerator.origin)


def _is_given(own: Figure, shipped: Figure) -> bool:
    """A fit does not give a figure, nor does an older release's estimate, which has no source."""
    if own.basis == "fitted" or (own.basis == "estimate" and not own.source):
        return False
    return own.value != shipped.value


def _given(accelerator: Entry, chip: Entry, keys: tuple[str, ...]) -> list[tuple[float, Figure]]:
    """Each value that the user gave, with the figure that it replaces."""
    pairs = ((accelerator.figures[key], chip.figures[key]) for key in keys)
    return [(own.value, shipped) for own, shipped in pairs if _is_given(own, shipped)]


def is_another_chip(accelerator: Entry) -> bool:
    """Whether it has peaks or efficiencies of its own, which then hold at its own power."""
    if (chip := shipped_chip(accelerator)) is None or _given(accelerator, chip, _EFFICIENCIES):
        return True
    peaks = _given(accelerator, chip, _PEAKS)
    return any(abs(value - peak.value) > SAME_PEAK * peak.value for value, peak in peaks)


def is_as_measured(accelerator: Entry) -> bool:
    """Whether measurements under its name hold for its rates. Those of a new name are the user's own."""
    chip = load_catalog().entries("accelerator").get(accelerator.name)
    rates = _given(accelerator, chip, (*_PEAKS, *_EFFICIENCIES, *_BESIDE_THE_CORES)) if chip else []
    return all((1 - NEAR) * rate.low <= value <= (1 + NEAR) * rate.high for value, rate in rates)
