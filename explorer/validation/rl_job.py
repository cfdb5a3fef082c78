"""The job of a row of RL steps, with what must be assumed where its cells are blank."""

from typing import Any, NamedTuple

import numpy as np

from explorer.catalog.entries import fold
from explorer.cluster.figures import Figures
from explorer.model.rl.lengths import cut_mean_tokens
from explorer.readers.tables import Row
from explorer.validation.rows import amount, count
from explorer.workloads.base import LONGEST_TOKENS
from explorer.workloads.rl.kind import USUAL_LIMIT, Rl

ONLY_SYNC, STREAMING = "weightsynconly", "fullyasync"  # values of rl_mode that only tables have, folded
USUAL_PROMPT_TOKENS = 128  # a question in mathematics, as in the published runs
_COUNTS = ("prompts", "rollouts_per_prompt", "samples_per_step", "train_batch")
_LENGTHS = ("input_tokens", "output_tokens", "max_input_tokens", "max_output_tokens", "max_seq_tokens")
COLUMNS = (*_COUNTS, *_LENGTHS, "algorithm", "recompute_logprobs", "environment_s")
# Any job will do for the weights' trip.
_ANY_JOB = {"steps": 1, "samples_per_step": 512, "input_tokens": USUAL_PROMPT_TOKENS, "output_tokens": 512}


class Job(NamedTuple):
    values: dict[str, Any]  # of the workload's keys
    assumed: list[str]
    has_lengths: bool
    only_sync: bool = False


def _batch(row: Row, assumed: list[str]) -> dict[str, Any]:
    prompts, group, samples, batch = (count(row, name, Rl.keys["samples_per_step"].max) for name in _COUNTS)
    if samples is None:
        if not (prompts and group):
            raise row.error("samples_per_step", "is needed, or both prompts and rollouts_per_prompt")
        samples = prompts * group
    if not (group or prompts):
        assumed.append("no prompt is shared")
    group = group or max(samples // (prompts or samples), 1)
    return {
        "samples_per_step": samples,
        "rollouts_per_prompt": group,
        "train_batch": min(batch or samples, samples),
    }


def _tokens(row: Row, column: str) -> int | None:
    """A mean need not be whole."""
    number = amount(row, column)
    if number is not None and not 1 <= number <= LONGEST_TOKENS:
        raise row.error(column, f"must be from 1 to {LONGEST_TOKENS:,}")
    return None if number is None else round(number)


def _lengths(row: Row, figures: Figures, assumed: list[str]) -> dict[str, Any]:
    prompt, mean, most_prompt, limit, most_sample = (_tokens(row, name) for name in _LENGTHS)
    if prompt is None:
        prompt = min(USUAL_PROMPT_TOKENS, most_prompt or LONGEST_TOKENS, (most_sample or LONGEST_TOKENS) // 2)
        assumed.append(f"prompts of {prompt:,} tokens")
    if limit is None and most_sample:
        if most_sample <= prompt or most_sample < (mean or 0):
            raise row.error("max_seq_tokens", "is too short for the mean prompt or answer")
        limit = max(most_sample - prompt, mean or 0)
    if mean is None:
        if limit is None:
            raise row.error("output_tokens", "is needed, or else max_output_tokens or max_seq_tokens")
        usual = figures.entry("rl", "default")
        mean = round(
            np.asarray(
                cut_mean_tokens(usual["unpublished_answer_tokens"], limit, usual["length_spread"])
            ).item()
        )
        assumed.append(f"answers of {mean:,} tokens on average, which is a guess")
    elif limit is None:
        assumed.append(f"answers are cut off at {USUAL_LIMIT} times their mean")
    return {"input_tokens": prompt, "output_tokens": mean} | ({"max_output_tokens": limit} if limit else {})


def job_of(row: Row, figures: Figures) -> Job:
    if fold(row.text("rl_mode") or "") == ONLY_SYNC:
        return Job(_ANY_JOB, ["only the weights' trip was timed, so there is no step to predict"], True, True)
    assumed: list[str] = []
    values = {"steps": 1} | _batch(row, assumed) | _lengths(row, figures, assumed)
    if (algorithm := fold(row.text("algorithm") or "")) in Rl.keys["algorithm"].choices:
        values["algorithm"] = algorithm
    else:
        assumed.append("the algorithm costs what GRPO does")
    values["recompute_logprobs"] = row.flag("recompute_logprobs")
    if values["recompute_logprobs"] is None and fold(row.text("rl_mode") or "") == STREAMING:
        values["recompute_logprobs"] = False  # an answer spans several versions of the weights
        assumed.append("the engine's own log-probabilities are used")
    values["environment_s"] = amount(row, "environment_s") or 0.0
    if not 0 <= values["environment_s"] <= Rl.keys["environment_s"].max:
        raise row.error("environment_s", f"must be from 0 to {Rl.keys['environment_s'].max:,.0f}")
    for name, fault in Rl.faults(values):
        raise row.error(name, fault)
    return Job(values, assumed, row.text("output_tokens") is not None)
