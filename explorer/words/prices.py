"""The lines of a bill, in words."""

from collections.abc import Mapping
from typing import Any

GROUP_WORDS = {
    "servers": "Servers and accelerators",
    "scale_up": "Scale-up fabric",
    "nics": "Scale-out NICs",
    "switches": "Scale-out switches",
    "links": "Cables and optics",
    "memory": "Host memory, pools and added HBM",
    "drives": "Local drives",
    "storage": "Shared storage",
    "plant": "Racks, in-rack cooling and power",
    "management": "Management servers and networks",
    "services": "Installation, freight and cold spares",
    "facility": "Building",
    "extra": "Extra capital",
    "gaps": "What the quote lacks, at our prices",
    "adjustment": "The quote less our prices",
}
_BASES = {"estimate": "estimated", "user": "your figure"}
_COVERS = {"quote": "in the quote; our price", "gap": "not in the quote"}


def basis_words(line: Mapping[str, Any]) -> str:
    """Where a price comes from."""
    if line["figure"].startswith("option.") or line["basis"] == "quote":
        return "quoted"
    if line["priced_by"] == "quote":
        return _COVERS["quote"]
    words = [_COVERS.get(line["priced_by"]), _BASES.get(line["basis"], line["basis"]), line["date"]]
    return ", ".join(filter(None, words))
