"""The catalogue's names for a device and a model, as drivers and checkpoints call them."""

import re
from contextlib import suppress

from explorer.catalog.entries import Catalog
from explorer.catalog.models import match_model, shape_of
from explorer.model.transformer import parameters

_IDLE_WORDS = r"\b(nvidia|amd|instinct|tesla|intel|huawei|oam|vf|hbm\w*|edition)\b"
SAME_SIZE = 0.03  # of the parameters


def accelerator_named(device: str, catalog: Catalog) -> str | None:
    """Only where the name leaves no doubt: a PCIe card, or one with other memory, is another part."""
    words = re.sub(_IDLE_WORDS, " ", re.sub(r"[-_]", " ", device.lower()))
    words = re.sub(r"sxm\d", "sxm", words).replace("blackwell server", "server")
    with suppress(ValueError):
        name, *rest = words.split()
        entry = catalog.match("accelerator", " ".join([name, *rest]))
        entry = entry or catalog.match("accelerator", " ".join([name, *(w for w in rest if w != "sxm")]))
        # "H20-3e" and the like have other memory; "AC" only says how a B300 is cooled.
        entry = entry or (catalog.match("accelerator", name) if rest == ["sxm", "ac"] else None)
        return entry.name if entry else None
    return None


def model_named(written: str, catalog: Catalog, counted: float | None = None) -> str | None:
    """From a Hub name, a checkpoint's path, or torchtitan's family and flavour."""
    cached = re.search(r"models--[^/]+?--([^/]+)", written)
    name = cached[1] if cached else written.rstrip("/").rpartition("/")[2]
    name = re.sub(r"(?i)-(kv|dynamic|preview|quantized\.\w+)$", "", name)
    entry = match_model(catalog, written) or match_model(catalog, name)
    if not entry and (sized := re.fullmatch(r"(?i)(.+)[ _](\d+)b", name)):  # such as deepseek_v3 671B
        entry, counted = match_model(catalog, sized[1]), counted or float(sized[2]) * 1e9
    if entry and counted and abs(float(parameters(shape_of(entry))) / counted - 1) > SAME_SIZE:
        return None
    return entry.name if entry else None
