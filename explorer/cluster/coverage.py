"""How far designs are from the published runs, in each mechanism; and their lead over the fastest."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from explorer.catalog.landmarks import UNPACED_MS, Landmark, read_landmarks
from explorer.cluster.claims import PART, USES, Claim, Subject, Timing
from explorer.model.arrays import Array
from explorer.schema.batch import Vector, each

# One source cannot show how wrong we are on another, so it takes two to cover anything.
ENOUGH_SOURCES = 2
# A distance is the share of a mechanism's variance that applies.
ONE_SOURCE, OTHER_PARTS, NOWHERE = 0.25, 0.5, 1.0
LIKE_MODEL, LIKE_LENGTH = 1.1, 1.3  # the most by which two jobs' figures differ, if their speeds compare
LEAST_RECORD_RUNS = 3
CONTEXT = "context"


class Reach(NamedTuple):
    """The longest contexts that are measured."""

    sure: float  # by enough sources; on the part itself, if they have run it
    longest: float


class Coverage:
    """Answers about some landmarks."""

    def __init__(self, landmarks: Sequence[Landmark]) -> None:
        self.landmarks = landmarks
        self.reach = cache(self._reach)
        self._alike: Callable[..., list[Landmark]] = lru_cache(256)(self._find_alike)

    @cached_property
    def _sources(self) -> dict[tuple[object, str, str | None], set[str]]:
        found: dict[tuple[object, str, str | None], set[str]] = {}
        for one in self.landmarks:
            for use, part in product(one.uses, (one.accelerator, None)):
                found.setdefault((_scope(one.family, use), use, part), set()).add(one.source)
        return found

    def distance(self, family: str, use: str, accelerator: str) -> float:
        keys = ((_scope(family, use), use, part) for part in (accelerator, None))
        own, anywhere = (len(self._sources.get(key, ())) for key in keys)
        if own:  # a method depends less on the part than its own kernels do
            backed = USES[use].mechanism == "method" and anywhere - own >= ENOUGH_SOURCES
            return 0.0 if own >= ENOUGH_SOURCES or backed else ONE_SOURCE
        return OTHER_PARTS if anywhere else NOWHERE

    def _reach(self, kind: str, accelerator: str) -> Reach:
        work = [one for one in self.landmarks if work_of(one.family) == kind]
        own, everywhere = _longest(one for one in work if one.accelerator == accelerator), _longest(work)
        sure = [*own[ENOUGH_SOURCES - 1 :], *everywhere[ENOUGH_SOURCES - 1 :], 1.0][0]
        return Reach(sure, max(everywhere, default=1.0))

    def _find_alike(self, subject: Subject, accelerator: str, job_uses: frozenset[str]) -> list[Landmark]:
        found = [
            one
            for one in self.landmarks
            if one.accelerator == accelerator
            and one.front
            and job_uses == {use for use in one.uses if USES[use].other_job}
            and _within(one.parameters, subject.parameters, LIKE_MODEL)
            and _within(one.active_parameters, subject.active_parameters, LIKE_MODEL)
            and _within(one.input_tokens, subject.input_tokens, LIKE_LENGTH)
            and _within(one.output_tokens, subject.output_tokens, LIKE_LENGTH)
        ]
        enough = sum(one.runs for one in found) >= LEAST_RECORD_RUNS
        # Beating old or untuned software proves nothing.
        return found if enough and any(one.current_runs for one in found) else []

    def record(
        self, subject: Subject, accelerator: str, job_uses: frozenset[str], in_flight: Vector
    ) -> Vector:
        """The most tokens a second for each GPU that were published for such a job; NaN where too few were.

        In serving, with so many requests decoding for each GPU, since an error in the step's time leaves that
        as it is. The front is log-linear between its points, and flat beyond them.
        """
        points = sorted(point for one in self._alike(subject, accelerator, job_uses) for point in one.front)
        if not points:
            return np.full(len(in_flight), np.nan)
        paces_ms, rates = np.array(points).T
        if not (paced := (paces_ms > 0) & (paces_ms < UNPACED_MS)).any():
            return np.full(len(in_flight), rates.max())
        paces_ms, front = np.minimum(paces_ms, paces_ms[paced].max()), rates == np.maximum.accumulate(rates)
        loads = np.log(rates * paces_ms / 1e3)[front]
        return np.asarray(np.exp(np.interp(np.log(in_flight), loads, np.log(rates[front]))))


@cache
def shipped_coverage() -> Coverage:
    return Coverage(read_landmarks())


def work_of(family: str) -> str:
    """The kind of work, whose runs speak only to each other."""
    return "training" if family in ("dense", "moe") else family.partition("_")[0]


def is_serving(family: str) -> bool:
    return work_of(family) == "serving"


def _scope(family: str, use: str) -> object:
    """The runs that speak to a use. Experts have kernels of their own in each format."""
    return family if USES[use].mechanism == PART else work_of(family)


def _longest(landmarks: Iterable[Landmark]) -> list[float]:
    """Each source's longest context, the longest first."""
    ordered = sorted((one.input_tokens + one.output_tokens, one.source) for one in landmarks)
    return sorted({source: float(tokens) for tokens, source in ordered}.values(), reverse=True)


def _within(first: Array, second: Array, factor: float) -> bool:
    return bool(first <= factor * second and second <= factor * first)


def distances(coverage: Coverage, accelerators: Vector, claim: Claim, timing: Timing) -> dict[str, Array]:
    """For each use that some design has, and for CONTEXT; less where it carries little of the time."""
    kind, found = work_of(claim.family.flat[0]), dict[str, Array]()
    for use in (use for use, flags in claim.uses.items() if np.any(flags)):
        far = each(coverage.distance, claim.family, np.full(len(accelerators), use), accelerators)
        found[use] = claim.uses[use] * far * (timing.fabric_share if USES[use].mechanism == "routing" else 1)
    reach = each(partial(coverage.reach, kind), accelerators).T.reshape(2, -1, 1)
    subject = claim.subject
    past_sure, past_all = np.log2(np.maximum((subject.input_tokens + subject.output_tokens) / reach, 1))
    return found | {CONTEXT: subject.attention_share * (ONE_SOURCE * past_sure + NOWHERE * past_all)}


def leads(coverage: Coverage, accelerators: Vector, claim: Claim, timing: Timing) -> Vector:
    """Predicted over the best published speed, less 1, for designs of one job; NaN with no such record."""
    count, names = len(accelerators), [use for use in claim.uses if USES[use].other_job]
    if not count or np.isnan(timing.tokens_per_gpu_s).all():
        return np.full((count, 1), np.nan)
    subject = Subject(*(float(np.ravel(one)[0]) for one in claim.subject))
    flags = (np.broadcast_to(claim.uses[use], (count, 1))[:, 0].tolist() for use in names)
    places: dict[tuple[str, ...], list[int]] = {}
    for at, key in enumerate(zip(accelerators[:, 0].tolist(), *flags, strict=True)):
        places.setdefault(key, []).append(at)
    records = np.empty((count, 1))
    in_flight = np.broadcast_to(timing.tokens_per_gpu_s * timing.tpot_ms / 1e3, (count, 1))
    for (accelerator, *used), some in places.items():
        job_uses = frozenset(use for use, flag in zip(names, used, strict=True) if flag)
        records[some, 0] = coverage.record(subject, accelerator, job_uses, in_flight[some, 0])
    return np.asarray(timing.tokens_per_gpu_s / records - 1)
