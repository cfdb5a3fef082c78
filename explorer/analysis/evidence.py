"""What stands behind one design's speed: what the published runs leave thin, and the nearest of them."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from explorer.analysis.subject import Row
from explorer.catalog.landmarks import Landmark
from explorer.cluster.claims import PART, USES, Claim
from explorer.cluster.coverage import CONTEXT, NOWHERE, ONE_SOURCE, OTHER_PARTS, shipped_coverage, work_of
from explorer.cluster.model_error import ALTERED, NEAR, NOVEL, SIZE, distances_of
from explorer.model.arrays import Array
from explorer.scoring.score import Scorer, Solved
from explorer.wording import relative

MOST_NEAREST = 3
# What a difference counts for, beside a doubling of the model.
OTHER_PART, OTHER_FAMILY, OTHER_JOB, OTHER_USE, PER_CONTEXT, PER_SIZE = 4.0, 3.0, 1.5, 0.5, 0.5, 0.3
_WHO = {ONE_SOURCE: "Only one source has measured {} on {}.", NOWHERE: "No published run has {}."}
_WHO |= {OTHER_PARTS: "Published runs have {} only on other parts than {}."}


class Nearest(TypedDict):
    source: str
    cite: str
    model: str
    accelerator: str
    gpus: list[int]  # the fewest and the most that worked together
    input_tokens: int
    output_tokens: int
    runs: int
    tokens_per_gpu_s: float | None  # of the fastest
    miss: float | None  # our time over theirs, less 1, with their source left out of the fit
    theirs: list[str]  # what they use, and the design does not
    ours: list[str]  # the reverse


class Evidence(TypedDict):
    level: str
    thin: list[str]  # in sentences
    nearest: list[Nearest]


def lead_words(row: Row) -> str:
    return (
        f"Its plan is {relative(row['lead_over_published'])} faster for each GPU than any published run "
        f"of such a job on {row['accelerator']}"
    )


def _thin(scorer: Scorer, solved: Solved, row: Row) -> Iterator[str]:
    claim, timing = scorer.claims(solved.designs, solved.clusters)
    coverage, part = shipped_coverage(), row["accelerator"]
    found = distances_of(scorer.space.catalog, solved.designs, claim, timing, coverage)
    others = {
        CONTEXT: f"Its context is longer than two sources have measured on {part}.",
        SIZE: f"More GPUs work together in it than the runs on {part} cover.",
        ALTERED: f"No run has {part} altered like this, or at this power.",
        NOVEL: "It uses a method that no run has.",
    }
    for name in (name for name, far in found.items() if np.max(far) >= NEAR / 4):
        if name in others:
            yield others[name]
        else:
            yield _WHO[coverage.distance(claim.family.item(), name, part)].format(USES[name].words, part)
    if (row["lead_over_published"] or 0) >= scorer.space.advice.margin + 0.005:
        yield f"{lead_words(row)}. Its interval allows for some of that to be our error."


def _doublings(first: float, second: float) -> float:
    return abs(float(np.log2((first + 1) / (second + 1))))


def _distance(one: Landmark, row: Row, claim: Claim, uses: set[str]) -> float:
    parameters, active, input_tokens, output_tokens, _ = map(_scalar, claim.subject)
    gpus = _scalar(claim.gpus)
    model = _doublings(one.parameters, parameters) + _doublings(one.active_parameters, active)
    context = _doublings(one.input_tokens, input_tokens) + _doublings(one.output_tokens, output_tokens)
    return float(
        OTHER_PART * (one.accelerator != row["accelerator"])
        + OTHER_FAMILY * (one.family != claim.family.item())
        + sum(OTHER_JOB if USES[use].other_job else OTHER_USE for use in uses ^ {*one.uses})
        + model / 2
        + PER_CONTEXT * context
        + PER_SIZE * _doublings(float(np.clip(gpus, *one.gpus)), gpus)
    )


def _scalar(value: Array) -> float:
    return float(np.ravel(value)[0])


def _nearest(row: Row, claim: Claim) -> list[Nearest]:
    """One for each source, since a source's runs are much alike."""
    uses, work = (
        {name for name, flag in claim.uses.items() if np.any(flag)},
        work_of(claim.family.item()),
    )
    alike = (one for one in shipped_coverage().landmarks if work_of(one.family) == work)
    by_source: dict[str, Landmark] = {}
    for one in sorted(alike, key=lambda one: _distance(one, row, claim, uses)):
        by_source.setdefault(one.source, one)
    return [
        Nearest(
            source=one.source,
            cite=one.cite,
            model=one.model,
            accelerator=one.accelerator,
            gpus=list(one.gpus),
            input_tokens=one.input_tokens,
            output_tokens=one.output_tokens,
            runs=one.runs,
            tokens_per_gpu_s=one.front[-1][1] if one.front else None,
            miss=one.miss,
            theirs=[USES[use].words for use in one.uses if use not in (*uses, one.family)],
            ours=[USES[use].words for use in sorted(uses - {*one.uses}) if USES[use].mechanism != PART],
        )
        for one in list(by_source.values())[:MOST_NEAREST]
    ]


def evidence_of(scorer: Scorer, solved: Solved, row: Row) -> Evidence:
    claim = scorer.job.claim(scorer.space.catalog, solved.designs)
    thin = [] if row["evidence"] == "datasheet" else list(_thin(scorer, solved, row))
    return Evidence(level=row["evidence"], thin=thin, nearest=_nearest(row, claim) if claim.uses else [])
