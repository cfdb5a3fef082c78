"""What the published runs cover, by source, part and job. `scripts/calibrate` writes the file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

LANDMARKS = Path(__file__).parent / "data" / "landmarks.jsonl"
UNPACED_MS = 1e6  # for a serving run that gives no time for a token


class Landmark(NamedTuple):
    """The runs that one source made of one job, on one accelerator, with the same mechanisms."""

    family: str  # an entry of the catalogue's kind `error`
    source: str
    cite: str
    accelerator: str
    model: str
    parameters: float
    active_parameters: float
    input_tokens: int  # of a training sequence, or of a prompt
    output_tokens: int  # 0 in training
    uses: tuple[str, ...]
    runs: int
    current_runs: int  # of those, the ones whose software is about as fast as the default
    gpus: tuple[int, int]  # the fewest and the most that worked together
    # The measured front: ms for a token (0 in training), and tokens a second for each GPU.
    front: tuple[tuple[float, float], ...]
    miss: float | None  # the median of predicted over measured time, less 1, with the source left out


def read_landmarks(path: Path = LANDMARKS) -> tuple[Landmark, ...]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return tuple(Landmark(*map(_frozen, json.loads(line))) for line in lines[1:])


def landmarks_text(landmarks: Sequence[Landmark]) -> str:
    """A line of the fields' names, and one for each landmark."""
    return "".join(json.dumps(one, separators=(",", ":")) + "\n" for one in (Landmark._fields, *landmarks))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
