"""What a quote's line is, by its words; and the years of support that it states."""

import re
from collections.abc import Sequence

from explorer.readers.quotes.words import any_of, hits, in_digits, names, plain, says

# In one name, the first of these holds: "switch support" is support, and "switch cables" are cables.
_ORDER = (
    "other", "software", "support", "installation", "freight", "spares", "management_network", "servers",
    "racks", "links", "switches", "storage",
)  # fmt: skip
_SERVICES = ("support", "installation", "freight")
_IN_A_SERVER = ("nics", "memory", "drives", "parts")
_FASTEST_SIDE_GBPS = 25  # a switch with no faster port is no part of the fabric
MOST_YEARS = 10
_LARGEST_DRIVE_TB, _MOST_LOCAL_TB = 31, 250  # that a server commonly holds


def _is_local(text: str) -> bool:
    """Whether "storage" means a server's own drives."""
    if says("cues", "shared", text):
        return False
    sizes = [float(one.replace(",", ".")) for one in re.findall(r"(\d+(?:[.,]\d\d?)?) ?t[bo]?\b", text)]
    counts = [int(one) for one in re.findall(r"(\d+) ?[x*] ?\d[\d.,]* ?t[bo]?\b", text)]
    largest = max(sizes, default=0)
    fits = 0 < largest <= _LARGEST_DRIVE_TB and max(counts, default=1) * largest <= _MOST_LOCAL_TB
    is_drive = fits and says("kinds", "drives", text)
    return says("cues", "inner", text) or (is_drive and not re.search(r"\d ?pb\b", text))


def _kind(name: str, whole: str, *, has_gpus: bool) -> str | None:
    """Of one thing's name, within the whole description."""
    found = names("kinds", name)
    if "manage" in found:  # which may be the start of a compound
        found += [kind for kind in ("server", "switches") if says("kinds", kind, name)]
    kind = next((kind for kind in _ORDER if kind in found), None)
    if kind == "storage" and not has_gpus and _is_local(whole):
        return "drives"
    if kind == "links" and says("cues", "inner", whole) and not names("fabrics", whole):
        return "servers"
    if kind in ("links", "switches"):
        speeds = [int(one) for one in re.findall(r"(\d+) ?g(?:be?|e|bps|bit)?(?![a-z])", plain(whole))]
        slow = (
            bool(speeds) and max(speeds) <= _FASTEST_SIDE_GBPS and "infiniband" not in names("fabrics", whole)
        )
        if (
            "manage" in found
            or "side" in found
            or slow
            or (says("kinds", "side", whole) and max(speeds, default=0) < 200)
        ):
            return "management_network"
        return "storage_network" if "storage" in found else kind
    if kind == "software" and "storage" in found:
        return "storage"
    if kind and not (kind == "storage" and has_gpus and "gpu" in found):
        return kind
    if "manage" in found and ("server" in found or "server" in names("kinds", whole)):
        return "management_servers"
    if has_gpus and ("server" in found or "gpu" in found or not {*found} - {"rack", "none"}):
        return "servers" if found or name == whole else None
    if "rack" in found and not {"server", "gpu"} & {*found}:
        return "racks"
    if "server" in found:
        return "servers" if "gpu" in found else None
    part = next((kind for kind in (*_IN_A_SERVER, "gpu") if kind in found), None)
    return "servers" if part in ("parts", "gpu") else part


def _split(text: str) -> tuple[str, str]:
    """The name of the thing, and what follows it."""
    first = next((hit for hit in hits("kinds", text) if hit.name != "none"), None)
    start = first.end if first else 0
    end = re.compile(rf"[,;:(|]| - |\d[\d.]* ?[gt]b(?![a-z])|{any_of('joints', 'end')}").search(text, start)
    return (text[: end.start()], text[end.start() :]) if end else (text, "")


def _things(name: str) -> list[str]:
    """ "Installation and support" is two, but "rack and stack" one."""
    phrases, things, start = hits("kinds", name), [], 0
    for joint in re.finditer(rf"[&+、]|(?<!\S){any_of('joints', 'and')}(?!\S)|[及和与]", name):
        if not any(hit.start < joint.start() < hit.end for hit in phrases):
            things.append(name[start : joint.start()])
            start = joint.end()
    return [*things, name[start:]]


def _affirmed(text: str) -> str:
    """Without the clauses that say what is not included."""
    clauses = re.split(r"(?=[,;(。])|(?<=\))|(?<=[a-z]{5}\.) ", text)
    kept = []
    for clause in clauses:
        absent = next((hit for hit in hits("marks", clause) if hit.name == "absent"), None)
        # "Servers without installation" keeps its start; "installation not included" keeps nothing.
        kept.append(
            clause
            if absent is None
            else plain(clause)[: absent.start] * bool(names("kinds", plain(clause)[absent.end :]))
        )
    return "".join(kept) or clauses[0]


def kinds_of(description: str, *, has_gpus: bool) -> list[str]:
    """What the line is, and then what else it covers. Nothing where the words do not tell."""
    text = plain(_affirmed(plain(description)))
    name, rest = _split(text)
    found = [kind for thing in _things(name) if (kind := _kind(thing, text, has_gpus=has_gpus))]
    if not found and "server" in names("kinds", name):  # "Server, for login"
        found = [{"manage": "management_servers", "storage": "storage"}[kind]
                 for kind in names("kinds", rest)[:1] if kind in ("manage", "storage")]  # fmt: skip
    if has_gpus and (not found or found[0] in _IN_A_SERVER):
        found = ["servers"]
    if not found and says("cues", "any_service", text) and years_in(text):
        found = ["support"]
    if not found or "software" in found[:1]:  # whose support is not the hardware's
        return found[:1]
    also = {"switches": ("links",), "installation": ("support", "freight")}.get(found[0], ())
    after = names("kinds", rest)
    if found[0] == "support" and "software" in after and not says("marks", "included", rest):
        return ["software"]
    if says("marks", "included", rest):
        also += _SERVICES
    # A server's warranty is not support: we charge for that under a warranty too.
    if found[0] not in _SERVICES and not says("cues", "service", rest):
        after = [kind for kind in after if kind != "support"]
    return list(dict.fromkeys([*found, *(kind for kind in after if kind in also)]))


def section_kind(title: str) -> str | None:
    """Only what a title says of every line under it: "Network" and "Compute" hold too many things."""
    found = kinds_of(title, has_gpus=False)
    return found[0] if len(found) == 1 and found[0] in ("storage", "software", "support", "racks") else None


def supports_servers(description: str) -> bool:
    """False for the support of the switches or the storage alone."""
    found = set(names("kinds", description))
    return not found & {"switches", "storage", "management_network", "racks", "manage"} or "gpu" in found


def years_in(text: str, quantity: float | None = None, unit: str = "") -> float | None:
    """A quantity in years is the term, unless the words give a longer one: it then counts server-years."""
    told = _years_told(in_digits(text))
    if quantity and (units := names("terms", unit)) and (told or 1) <= 1:
        years = quantity / 12 if "months" in units else quantity
        return years if years <= MOST_YEARS else None
    return told


def _years_told(words: str) -> float | None:
    # "Years 4 to 5" extends the cover to the fifth.
    if span := re.search(
        rf"{any_of('terms', 'years')} ?\d ?(?:-|\u2013|to|and|&|bis|und) ?(\d)(?!\d)", words
    ):
        return float(span[1])
    for name, each in (("years", 1), ("months", 12)):
        for found in re.finditer(rf"(?<![\d.,])(\d{{1,3}}(?:[.,]5)?)[ -]?{any_of('terms', name)}", words):
            if 0 < (years := float(found[1].replace(",", ".")) / each) <= MOST_YEARS:
                return years
    if says("terms", "monthly", words):
        return 1 / 12
    return year_named(words) or (1.0 if says("terms", "yearly", words) else None)


def year_named(text: str) -> float | None:
    """Of "Year 3 support", which is one of several lines."""
    found = re.search(
        rf"(?<!\d)(?<!\d ){any_of('terms', 'years')} ?([1-9])(?![\d.,]?\d| ?[x*/])", plain(text)
    )
    return float(found[1]) if found else None


def sentences_of(notes: Sequence[str]) -> list[str]:
    """A point after a short word is that of "incl." or "zzgl."."""
    return [
        part
        for note in notes
        for part in re.split(r"[;。]|(?:(?<=[a-z]{5})|(?<=vat|tax)|(?<=%))\. ", plain(note))
    ]


def included_by_notes(notes: Sequence[str]) -> dict[str, str]:
    """The services that a note says the prices include, each with its sentence."""
    return {
        kind: sentence
        for sentence in sentences_of(notes)
        if {*names("marks", sentence)} - {"yes"} == {"included"}
        and "software" not in names("kinds", sentence)
        for kind in names("kinds", sentence)
        if kind in _SERVICES
    }
