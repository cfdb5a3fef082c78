"""A run's model: a name of the catalogue's, or a config.json made of the shape that its files state."""

import json
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from explorer.catalog.entries import Catalog
from explorer.catalog.models import shape_of
from explorer.errors import InputError
from explorer.importing.names import model_named
from explorer.importing.reading import Reading
from explorer.model.transformer import Shape
from explorer.readers.hf_config import resolve_model
from explorer.readers.hf_family import family_of
from explorer.readers.hf_keys import Config
from explorer.readers.hf_shape import config_shape
from explorer.wording import listed

_SIZES = (
    "layers",
    "hidden",
    "heads",
    "kv_heads",
    "head_dim",
    "experts",
    "experts_per_token",
    "expert_ffn_hidden",
)
PADDING = 0.1  # of the vocabulary


def _shape(values: dict[str, Any], where: str) -> Shape:
    values = {key: value for key, value in values.items() if not key.startswith("_")}
    return config_shape(Config(where, values, family_of(values, where), nested=False))


def _differences(stated: dict[str, Any], named: Shape) -> list[str]:
    try:
        shape = _shape({"vocab_size": int(named.vocab)} | stated, "")
    except InputError:
        return []
    names = (*_SIZES, *["ffn_hidden"] * bool(not shape.experts or shape.dense_layers))
    found = [name for name in names if getattr(shape, name) != getattr(named, name)]
    return found + ["vocab"] * bool(abs(int(shape.vocab) / int(named.vocab) - 1) > PADDING)


@dataclass
class Models:
    """Of one table, in whose folder the configs go."""

    catalog: Catalog
    folder: Path
    configs: dict[Path, str] = field(default_factory=dict)

    def settle(self, run: Reading, given: str | None) -> Shape | None:
        """Put the model into the run's cells. Its shape is None while it is not known."""
        # A benchmark knows the model by the name that it is served under, and the server by its checkpoint.
        spellings = list(filter(None, (run.get("_model"), run.get("_checkpoint"))))
        names = [model_named(one, self.catalog, run.get("_parameters")) for one in spellings]
        written, named = next(iter(spellings), None), next(filter(None, names), None)
        if len(set(names) - {None}) > 1:
            run.notes.append(
                f"the result is of {names[0]} and the server of {names[1]}; do they belong together?"
            )
        if named and given and self._resolved(given)[0] != named:
            if self._is_stated(run):
                run.notes.append(f"--set model={given} is not applied, as the file says {named}")
            else:
                named = None
        for name in filter(None, [named or given]):
            cell, shape = self._resolved(name)
            if not (differences := _differences(run.shape, shape) if run.shape else []):
                (run.usual if named and not self._is_stated(run) else run.cells)["model"] = cell
                return shape
            run.notes.append(f"the model is not {name}: the file gives other {listed(differences)}")
        if run.shape:
            return self._from_sizes(run)
        if written:
            hub = f"hf://{written}" if written.count("/") == 1 and written[0].isalnum() else "hf://ORG/NAME"
            run.notes.append(f"the catalogue has no model {written!r}; give a name, a config.json or {hub}")
        return None

    @staticmethod
    def _is_stated(run: Reading) -> bool:
        """And not just a script's default."""
        return "_model" in run.cells or "_checkpoint" in run.cells

    def _resolved(self, given: str) -> tuple[str, Shape]:
        """The cell, in which a path must hold wherever the table is read from."""
        name, shape = resolve_model(given, self.catalog, Path())
        entry = self.catalog.entries("model").get(name)
        if name.startswith("hf://") or (entry and shape_of(entry) == shape):
            return name, shape
        path = Path(given).expanduser().resolve()
        beside = path.is_relative_to(self.folder.resolve()) and path != self.folder.resolve()
        return (path.relative_to(self.folder.resolve()) if beside else path).as_posix(), shape

    def _from_sizes(self, run: Reading) -> Shape | None:
        values = run.shape
        if "vocab_size" not in values and run.get("vocab"):
            values = values | {"vocab_size": run.get("vocab")}
        if "_beyond" in values:
            run.notes.append(f"no config.json can be made of the model, as {values['_beyond']}")
        elif "vocab_size" not in values:
            entries = self.catalog.entries("model").items()
            like = [name for name, entry in entries if not _differences(values, shape_of(entry))]
            hint = (
                f"; {listed(like[:4])} of the catalogue {'have' if like[1:] else 'has'} these sizes"
                if like
                else ""
            )
            run.notes.append(
                f"the model's vocabulary is not stated: give --set vocab=N, or name the model{hint}"
            )
        else:
            try:
                shape = _shape(values, "the model that it describes")
            except InputError as error:
                run.notes.append(str(error))
                return None
            run.cells["model"] = self._config(json.dumps(values, indent=2) + "\n").name
            return shape
        return None

    def _config(self, text: str) -> Path:
        """A file of that name which holds anything else is left alone: another table may use it."""
        paths = (self.folder / ("config.json" if n == 1 else f"config-{n}.json") for n in count(1))
        path = next(path for path in paths if self.configs.get(path, text) == text and _may_hold(path, text))
        self.configs[path] = text
        return path


def _may_hold(path: Path, text: str) -> bool:
    if not (path.exists() or path.is_symlink()):
        return True
    return path.is_file() and path.stat().st_size == len(text) and path.read_bytes() == text.encode()
