"""Write docs/space-file.md and docs/columns.md from the declarations of the keys, knobs and columns."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

from explorer.catalog.load import load_catalog
from explorer.schema.bounds import BOUNDS
from explorer.schema.keys import Key
from explorer.space.goals import ADVICE_KEYS
from explorer.space.workload import SHARED_KEYS, WORKLOAD_KEYS
from explorer.workloads.jobs.columns import COLUMNS as JOB_COLUMNS
from explorer.workloads.kinds import COLUMNS, KINDS, KNOBS, PLAN_KNOBS, kinds_with
from explorer.workloads.mix.columns import FOLLOWING_COLUMNS, SHARE_COLUMNS
from explorer.workloads.mix.member import MEMBER_KEYS, RUN_KEYS, WORKS

SCRIPTS = Path(__file__).parent
DOCS = SCRIPTS.parent / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def whose(name: str) -> str:
    kinds = kinds_with(name)
    return ", ".join(kinds) if kinds and kinds != list(KINDS) else "all"


def values(key: Key) -> str:
    if key.type == "bool":
        return code(("true", "false"))
    if key.type == "str":
        return code(key.choices) or "a name"
    if key.among:
        return code(map(str, key.among))
    least = f"{key.min:,.15g} to" if key.min or not key.positive else "1 to" if key.type == "int" else "up to"
    most = f"{key.max:,.0f}" if key.max < 1e10 else f"{key.max:.0e}".replace("e+", "e")
    return f"{least} {most} {key.unit}".strip()


def _default(key: Key) -> str:
    return f"{key.default}, unless `{key.unless}` is given" if key.unless else key.default


def key_table(keys: Iterable[Key]) -> str:
    rows = [(f"`{key.name}`", values(key), _default(key), key.meaning) for key in keys]
    return table(("Key", "Values", "Default", "Meaning"), rows)


def assumptions_table() -> str:
    catalog = load_catalog()
    traits = catalog.entry("assumptions", "default").traits
    figures, rows = catalog.entry("assumptions", "default").figures, []
    for name, field in catalog.fields("assumptions").items():
        figure = figures.get(name)
        default = f"{figure.value:g}" if figure else code([traits[name]]) if name in traits else "none"
        spread = f" ({figure.low:g} to {figure.high:g})" if figure and figure.low < figure.high else ""
        rows.append((f"`{name}`", field.unit or "", default + spread, field.meaning))
    return table(("Key", "Unit", "Default (range)", "Meaning"), rows)


def space_file_parts() -> dict[str, str]:
    parts = {
        "traffic": key_table(key for key in WORKLOAD_KEYS.values() if key.section == "workload.traffic"),
        "data": key_table(key for key in WORKLOAD_KEYS.values() if key.section == "workload.data"),
        "cluster": key_table(knob for knob in KNOBS.values() if knob.section == "cluster"),
        "advice": key_table(ADVICE_KEYS.values()),
        "assumptions": assumptions_table(),
        "kinds": code(kind for kind in load_catalog().kinds if kind != "assumptions"),
        "bounds": table(("At most", "Of"), [(f"{bound.most:,}", bound.what) for bound in BOUNDS.values()]),
    }
    parts |= {"workload_all": key_table([*SHARED_KEYS.values(), WORKLOAD_KEYS["gpus"]])}
    parts |= {"member": key_table(MEMBER_KEYS.values()), "run": key_table(RUN_KEYS.values())}
    for kind, one in WORKS.items():
        own = [key for key in one.keys.values() if key.section == "workload" and key.name != "gpus"]
        parts[f"workload_{kind}"] = key_table(own)
    for name, kinds in {"all": "all", "training": "training, rl", "serving": "serving", "rl": "rl"}.items():
        parts[f"plan_{name}"] = key_table(KNOBS[knob] for knob in PLAN_KNOBS if whose(knob) == kinds)
    return parts | {f"objectives_{kind}": code(one.objectives) for kind, one in KINDS.items()}


def columns_parts() -> dict[str, str]:
    groups = []
    for group in dict.fromkeys(column.group for column in COLUMNS.values()):
        rows = [
            (f"`{one.name}`" + " *" * one.headline, one.type, one.unit, whose(one.name), one.meaning)
            for one in COLUMNS.values()
            if one.group == group
        ]
        groups.append(f"## {group}\n\n" + table(("Column", "Type", "Unit", "Workloads", "Meaning"), rows))
    own = {"all": SHARE_COLUMNS | FOLLOWING_COLUMNS, "queues": JOB_COLUMNS}
    rows = [
        (f"`NAME_{one.name}`", one.type, one.unit, whom, one.meaning)
        for whom, some in own.items()
        for one in some.values()
    ]
    return {
        "groups": "\n\n".join(groups),
        "members": table(("Column", "Type", "Unit", "Workloads", "Meaning"), rows),
    }


def pages() -> dict[str, str]:
    """The text of each page, by its file name."""
    texts = {}
    for name, parts in (("space-file.md", space_file_parts()), ("columns.md", columns_parts())):
        template = Template((SCRIPTS / "reference" / name).read_text(encoding="utf-8"))
        mark = f"<!-- Written by scripts/write_reference.py from scripts/reference/{name}. -->\n\n"
        texts[name] = mark + template.substitute(parts)
    return texts


if __name__ == "__main__":
    DOCS.mkdir(exist_ok=True)
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
