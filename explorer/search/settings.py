"""What a sweep is asked to do, checked, and reconciled with the run that it resumes."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from explorer.errors import InputError
from explorer.schema.bounds import check_bound
from explorer.search.worker import fingerprint
from explorer.space.space import Space

DEFAULT_TRIALS = 5000
DEFAULT_DRAWS = 256
DEFAULT_ISLANDS = 8
_MOST_ISLANDS = 1024
_MOST_WORKERS = 10_000
_MOST_WORKERS_FOR_A_CORE = 8
# Names and remarks decide no figure, and some of them follow the name of a file or of its folder.
_LABEL = re.compile(
    r"(name|workload\.(members\.\w+\.work\.)?(model|given\.trace)|"
    r"catalog\..+\.(about|aliases|figures\.\w+\.(source|note)))\."
)


@dataclass(frozen=True)
class Request:
    """The options of a sweep. None takes the resumed run's value, or else the default."""

    trials: int | None = None
    exhaustive: bool = False
    draws: int | None = None
    seed: int | None = None
    islands: int | None = None
    resume: bool = False
    ray: bool = True
    workers: int | None = None
    address: str | None = None

    def __post_init__(self) -> None:
        for name in ("trials", "draws", "seed", "islands", "workers"):
            value = getattr(self, name)
            if value is None:
                continue
            if not isinstance(value, Real) or value % 1 != 0:
                raise InputError(f"{name} is {value!r}, but must be a whole number")
            object.__setattr__(self, name, int(cast(float, value)))  # from 1e4, or a NumPy integer

    @property
    def cluster(self) -> str | None:
        """The address of the cluster to join, or None for this machine."""
        address = (self.address or os.environ.get("RAY_ADDRESS", "")).strip()
        return address if self.ray and address not in ("", "local") else None


class Settings(NamedTuple):
    """Everything besides the space that decides which rows a run holds."""

    trials: int  # designs to find by searching
    exhaustive: bool  # then score all the others
    islands: int
    draws: int
    seed: int

    @classmethod
    def new(cls, space: Space, request: Request) -> Self:
        trials = request.trials or DEFAULT_TRIALS
        exhaustive = request.exhaustive or space.size <= trials
        draws = DEFAULT_DRAWS if request.draws is None else request.draws
        islands = request.islands or DEFAULT_ISLANDS
        return cls(0 if exhaustive else trials, exhaustive, islands, draws, request.seed or 0)

    @classmethod
    def stored(cls, meta: dict[str, Any]) -> Self:
        search = meta["search"]
        return cls(search["trials"], search["exhaustive"], search["islands"], meta["draws"], meta["seed"])

    def resumed(self, space: Space, request: Request, fewest_trials: int) -> Self:
        """These settings with the new budget. Only the budget may change."""
        for name in ("draws", "seed", "islands"):
            asked, was = getattr(request, name), getattr(self, name)
            if asked not in (None, was):
                raise InputError(
                    f"cannot resume with --{name} {asked}: the run has {name} {was}. "
                    f"Drop --{name}, or choose another --out"
                )
        trials = request.trials or self.trials
        if self.exhaustive or request.exhaustive or space.size <= trials:
            return self._replace(exhaustive=True)
        if trials < fewest_trials:
            raise InputError(
                f"cannot resume with --trials {trials}: the run is already at {fewest_trials:,} designs. "
                "Ask for that many or more, or choose another --out"
            )
        return self._replace(trials=trials)


def check_request(space: Space, request: Request) -> None:
    """Refuse what is out of bounds, before any memory is taken."""
    for name in ("trials", "draws"):
        if getattr(request, name) is not None:
            check_bound(name, getattr(request, name))
    if request.exhaustive:
        check_bound("grid", space.size)
    most_here = _MOST_WORKERS_FOR_A_CORE * (os.cpu_count() or 1)  # each is a process of some 200 MB
    workers = _MOST_WORKERS if request.cluster else most_here
    ranges = {"seed": (0, 2**63 - 1), "islands": (1, _MOST_ISLANDS), "workers": (1, workers)}
    for name, (least, most) in ranges.items():
        value = getattr(request, name)
        if value is not None and not least <= value <= most:
            raise InputError(f"--{name} is {value}, but must be from {least} to {most:,}")
    if request.exhaustive and request.trials is not None:
        warnings.warn("--exhaustive scores every design, so --trials has no effect", stacklevel=2)
    if not request.ray and request.address is not None:
        raise InputError("--no-ray and --address contradict each other; drop one")
    if not request.ray and request.workers not in (None, 1):
        raise InputError(
            f"--no-ray uses one process, so it cannot have --workers {request.workers}; drop one"
        )


def check_unchanged(folder: Path, meta: dict[str, Any], space: Space) -> None:
    """Refuse to mix rows from different spaces, catalogues or code in one run."""
    if builds := list(_differences(meta["versions"], fingerprint(), "the version of ")):
        raise InputError(
            f"cannot resume {folder}, as another build wrote it: {'; '.join(builds)}. "
            "The run still opens as it is; to search further, sweep into a new folder with --out"
        )
    if changes := list(_differences(meta["space"], json.loads(json.dumps(space.to_dict())), "")):
        more = f"; and {len(changes) - 5} more" if len(changes) > 5 else ""
        raise InputError(
            f"cannot resume {folder}, as this has changed since it began: {'; '.join(changes[:5])}{more}. "
            "Undo the change, or choose another --out"
        )


def _differences(was: Any, now: Any, prefix: str) -> Iterator[str]:
    was, now = _by_name(was), _by_name(now)
    if isinstance(was, dict) and isinstance(now, dict):
        for key in {**was, **now}:
            yield from _differences(was.get(key), now.get(key), f"{prefix}{key}.")
    elif was != now and not _LABEL.fullmatch(prefix):
        yield f"{prefix[:-1]} was {_brief(was)} and is now {_brief(now)}"


def _by_name(value: Any) -> Any:
    """A list of axes, options, objectives or limits as a mapping, so that a difference can be named."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return {item.get("knob") or item.get("column") or item.get("name"): item for item in value}
    return value


def _brief(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 120 else text[:117] + "..."
