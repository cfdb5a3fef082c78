"""The commented space files that ship with the package."""

from pathlib import Path

from explorer.catalog.entries import fold
from explorer.errors import InputError, suggest

DEFAULT_EXAMPLE = "budget-70b"
LOGS = Path(__file__).with_name("acceptance-test")  # the one example that is a folder, for `import`
LOGS_QUESTION = "Is this cluster as fast as it should be? Made-up logs of a trial, for `explorer import`."


def examples() -> dict[str, Path]:
    """By name. A wheel carries them inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    folder = package / "examples" if (package / "examples").is_dir() else package.parent / "search_spaces"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def question_of(path: Path) -> str:
    """An example's first line."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("#").strip()


def write_example(name: str, folder: Path) -> Path:
    """Copy one into the folder; a file that is there already is never replaced."""
    known = examples() | {LOGS.name: LOGS}
    source = {fold(key): path for key, path in known.items()}.get(fold(name.removesuffix(".toml")))
    if source is None:
        raise InputError(f"there is no example {name!r}; {suggest(name, known)}")
    target = folder / source.name
    try:
        if source.is_dir():
            target.mkdir()
        for one in sorted(source.iterdir()) if source.is_dir() else [source]:
            with (folder / one.relative_to(source.parent)).open("xb") as file:
                file.write(one.read_bytes())
    except FileExistsError:
        raise InputError(
            f"{target} exists already, and was left as it is; move it or use another folder"
        ) from None
    return target
