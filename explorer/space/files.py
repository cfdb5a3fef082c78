"""Open a space file, apply `--set` to it, and follow its includes."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from explorer.errors import InputError
from explorer.readers.text import read_text
from explorer.schema.bounds import MAX_FILE_BYTES, check_bound
from explorer.schema.keys import read_name
from explorer.space.document import Source, Table
from explorer.space.syntax import KeyPath, key_lines, key_name, parse_toml, plain, split_key

INCLUDABLE = ("include", "catalog", "assumptions", "option")


def open_space(path_or_dict: str | PathLike[str] | Mapping[str, Any], sets: Sequence[str]) -> Table:
    if isinstance(path_or_dict, Mapping):
        source, values = Source("space", Path(), []), plain(path_or_dict, "space")
    elif isinstance(path_or_dict, str | PathLike):
        source, values = _open_file(Path(path_or_dict), [])
    else:
        raise InputError(f"a space is the path of a space file or a dict, not {type(path_or_dict).__name__}")
    if not (values or sets):
        raise InputError(f"{source.label}: is empty; `explorer init` writes a space file to start from")
    for assignment in [sets] if isinstance(sets, str) else sets:
        key, _, name = assignment.partition("=")
        if key_name(key) == "option" and name.strip()[:1] not in ("", "[", "{"):
            source.picked_option = name.strip().strip("\"'")
            continue
        try:
            source.overridden.add(_apply_set(values, assignment))
        except InputError as error:
            source.problems.append((source.label, 0, f"{source.label}, --set {assignment[:200]!r}: {error}"))
    return Table(source, (), plain(values, source.label))


def _open_file(path: Path, problems: list[tuple[str, int, str]]) -> tuple[Source, dict[str, Any]]:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r}: no such file")
    text = read_text(path, max_bytes=MAX_FILE_BYTES)
    values = plain(parse_toml(text, str(path)), str(path))
    return Source(str(path), path.parent, problems, key_lines(text)), values


def _apply_set(values: dict[str, Any], assignment: str) -> KeyPath:
    """Put one SECTION.KEY=VALUE into the file's values, and return the path that it took."""
    dotted, equals, text = assignment.partition("=")
    parts = split_key(dotted)
    if not (equals and parts and text.strip()):
        raise InputError("write SECTION.KEY=VALUE, such as cluster.gpus=512")
    check_bound("nesting", len(parts))
    path: list[str | int] = []
    table: Any = values
    for part in parts[:-1]:
        key = _spelling_in(table, part, *path[:1])
        path.append(key if isinstance(key, int) else key_name(key))
        listed = path == ["option"] or (path == ["workload"] and isinstance(table.get(key), list))
        if isinstance(key, str) and not (isinstance(table.get(key), dict) or listed):
            table[key] = {}
        table = table[key] if isinstance(key, int) else table.setdefault(key, [])
    if not isinstance(table, dict):
        raise InputError(f"write {path[0]}.NAME.KEY=VALUE")
    in_knob = path[:1] in (["cluster"], ["plan"])
    table[_spelling_in(table, parts[-1])] = _set_value(text.strip(), in_knob=in_knob)
    return (*path, key_name(parts[-1]))


def _spelling_in(table: Any, part: str, section: str | int = "") -> str | int:
    """The key that a table already has for this part; among a section's tables, the index of that name."""
    if isinstance(table, dict):
        return next((key for key in table if key_name(key) == key_name(part)), part)
    for index, option in enumerate(table if isinstance(table, list) else []):
        own = {key_name(key): value for key, value in option.items()} if isinstance(option, dict) else {}
        name = str(own.get("name", own.get("kind", "training") if section == "workload" else None))
        if own and key_name(name) == key_name(part):
            return index
    raise InputError(f"the file has no [[{section}]] named {part!r}")


def _set_value(text: str, *, in_knob: bool) -> Any:
    try:
        document = parse_toml(f"value = {text}", "--set")
    except InputError:
        document = {}
    if list(document) == ["value"]:
        return document["value"]
    # A shell takes the quotes out of ["h100", "b200"] and {max="60M"}.
    items = [item.strip() for item in text[1:-1].split(",")]
    if text[0] + text[-1] == "[]" and not re.search(r"[\[{]|,0\d", text[1:]):
        return [_set_value(item, in_knob=False) for item in items if item]
    if text[0] + text[-1] == "{}" and all(re.fullmatch(r"[^={]+=[^={]+", item) for item in items):
        pairs = (item.split("=") for item in items)
        return {key.strip(): _set_value(value.strip(), in_knob=False) for key, value in pairs}
    if in_knob and re.fullmatch(r"\d+(,[1-9]\d*)+", text):
        raise InputError(f"could be one number or several; write {text.replace(',', '')} or [{text}]")
    return text


def with_includes(top: Table) -> list[Table]:
    """The included files and then the file itself, in the order in which they apply. Each comes once."""
    found: dict[Path, Table] = {}
    _follow(top, [Path(top.source.label).resolve()], found)
    return [*found.values(), top]


def _follow(table: Table, chain: list[Path], found: dict[Path, Table]) -> None:
    names = table.values.get("include", [])
    for name in names if isinstance(names, list) else [names]:
        with table.checking("include"):
            path = locate(read_name(name), table, "include")
            real = path.resolve()
            if real in chain:
                circle = " -> ".join(file.name for file in [*chain[chain.index(real) :], real])
                raise InputError(f"the includes go in a circle ({circle}); remove one")
            if real not in found:
                check_bound("includes", len(found) + len(chain))
                source, values = _open_file(path, table.source.problems)
                included = Table(source, (), values)
                only = "cannot be included; only [catalog], [assumptions] and [[option]] tables can"
                included.allow(INCLUDABLE, dict.fromkeys(included.values, only))
                _follow(included, [*chain, real], found)
                found[real] = included


def locate(name: str, table: Table, key: str) -> Path:
    """The file that a key names: beside the file that names it, or for --set also in the current folder."""
    folders = [table.source.folder, *([Path()] if table.was_set(key) else [])]
    spellings = dict.fromkeys((name, name.replace("\\", "/")))
    try:
        paths = [folder / Path(spelling).expanduser() for folder in folders for spelling in spellings]
        paths[0].resolve()  # which fails on what no file can be called
        return next((path for path in paths if path.exists()), paths[0])
    except (OSError, RuntimeError, ValueError):
        raise InputError("is no usable path") from None
