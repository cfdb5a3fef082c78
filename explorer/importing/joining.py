"""Give each measured run the settings of the launch files that belong to it."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import combinations
from pathlib import Path

from explorer.errors import InputError
from explorer.importing.deepspeed import PROGRAM as DEEPSPEED
from explorer.importing.formats import File
from explorer.importing.reading import COLLECTIVES, Reading
from explorer.wording import listed

# Programs spell one model's name differently, so it cannot tell runs apart.
_UNCOMPARED = ("_model",)
_SIZES = ("num_hidden_layers", "hidden_size", "num_attention_heads")


def _conflicts(one: Reading, other: Reading) -> list[str]:
    ours, theirs = (
        reading.cells | {key: reading.shape[key] for key in _SIZES if key in reading.shape}
        for reading in (one, other)
    )
    return [
        f"{name.strip('_')} is {value} and not {theirs[name]}"
        for name, value in ours.items()
        if theirs.get(name, value) != value and name not in _UNCOMPARED
    ]


def _suits(launch: Reading, run: Reading) -> bool:
    programs = {launch.program, run.program}
    return len(programs) == 1 or "server" in programs or programs == {"Megatron", DEEPSPEED}


def _joined(run: Reading, launch: Reading) -> Reading:
    """What the log says holds, since a command line can override a file."""
    joined = deepcopy(run)
    joined.cells, joined.usual = launch.cells | run.cells, launch.usual | run.usual
    joined.shape = run.shape or dict(launch.shape)
    joined.sources += launch.sources
    if conflicts := _conflicts(run, launch):
        joined.notes.append(f"against {launch.sources[0]}, {listed(conflicts)}; is that its launch file?")
    return joined


def _stem(reading: Reading) -> tuple[Path, str]:
    path = Path(reading.sources[0])
    return path.parent, path.stem


def _launches_of(run: Reading, launches: Sequence[Reading]) -> list[Reading]:
    """Those that agree with it; of rivals, the one with its name or in its folder."""
    found = [launch for launch in launches if _suits(launch, run) and not _conflicts(run, launch)]
    folder, stem = _stem(run)
    choices = (
        found,
        [one for one in found if _stem(one) == (folder, stem)],
        [one for one in found if _stem(one)[1] == stem],
        [one for one in found if _stem(one)[0] == folder],
    )
    for some in filter(None, choices):
        if not any(_conflicts(*pair) for pair in combinations(some, 2)):
            return some
    if found:
        raise InputError(
            f"{run.sources[0]}: may belong to {listed([one.sources[0] for one in found], 'or')}, "
            "which differ; import it with its own launch file alone"
        )
    return []


def _plans(launches: list[Reading]) -> list[Reading]:
    """With no log, each is a row to predict; but a config goes with the script that uses it."""
    configs = [one for one in launches if one.program == DEEPSPEED or "_accumulation" in one.usual]
    scripts = [one for one in launches if not any(one is config for config in configs)]
    return _with_launches(scripts, configs) if scripts else configs


def _with_launches(runs: list[Reading], launches: list[Reading]) -> list[Reading]:
    owns = [_launches_of(run, launches) for run in runs]
    spare = [one for one in launches if not any(one is other for own in owns for other in own)]
    # One that agrees with no run was overridden on the command line, unless it has rivals.
    for launch in list(spare):
        alone = sum(other.program == launch.program for other in launches) == 1
        for run, own in zip(runs, owns, strict=True):
            if alone and _suits(launch, run):
                own.append(launch)
                spare = [one for one in spare if one is not launch]
    joined = []
    for run, own in zip(runs, owns, strict=True):
        # Flags override a config, and only a config has defaults for the batch.
        for launch in sorted(own, key=lambda one: "_accumulation" in one.usual):
            run = _joined(run, launch)
        joined.append(run)
    return [*joined, *spare]


def runs_of(files: Sequence[File]) -> list[Reading]:
    """A reading for each run. A launch file that belongs to none is a run with no measurement."""
    runs, launches = [], list[Reading]()
    for file in files:
        measured = [one for one in file.readings if one.points]
        runs += measured
        # Beside its other runs, one that never got going says nothing of them.
        for one in () if measured else file.readings:
            is_setting = one.kind != COLLECTIVES and one.program not in ("vLLM", "SGLang", "aiperf")
            told = (one.cells, one.usual, one.shape)
            again = any(
                told == (old.cells, old.usual, old.shape) and _stem(one)[1] == _stem(old)[1]
                for old in launches
            )
            launches += [one] * (is_setting and bool(one.cells or one.shape) and not again)
    return _with_launches(runs, launches) if runs else _plans(launches)
