"""Traffic from a few figures: gaps from a gamma distribution, lognormal lengths, and one peak a day."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from explorer.model.traffic.demand import LEVELS, LOADS, WINDOWS, Arrivals, Demand, Requests, Table
from explorer.model.traffic.summary import HOURS, Values, lengths_of, table

STRATA = 4000
LONGEST_SHARE = 1e-3  # of the lengths; these are cut to the next, as a context window would cut them
LEAST_BURSTINESS = 0.01


class Pattern(NamedTuple):
    """The figures of `[workload.traffic]`."""

    requests_per_s: float
    burstiness: float = 1.0
    peak_to_mean: float = 1.0
    input_cv: float = 0.0
    output_cv: float = 0.0


@cache
def _normal_scores() -> Values:
    from scipy.special import ndtri

    scores: Values = ndtri(np.minimum((np.arange(STRATA) + 0.5) / STRATA, 1 - LONGEST_SHARE))
    return scores


@lru_cache(maxsize=64)
def _lengths(mean: float, cv: float) -> Values:
    """Equally likely lengths of at least a token, whose mean and spread are the given ones after the cut."""
    low, high = 0.0, 4.0 * (cv > 0)
    for _ in range(40):
        tokens = np.exp((low + high) / 2 * _normal_scores())
        tokens = 1 + (mean - 1) * tokens / tokens.mean()
        low, high = ((low + high) / 2, high) if tokens.std() < cv * mean else (low, (low + high) / 2)
    return tokens


@lru_cache(maxsize=64)
def _arrivals(burstiness: float) -> Arrivals:
    """The backlog's tail is exponential, at the rate of Kingman (1964), doi:10.1017/S0305004100037890."""
    from scipy.special import gdtrib, lambertw

    variance = max(burstiness, LEAST_BURSTINESS) ** 2
    # The root of u = ln(1 + u / load). Whole requests find a third of one less than a fluid would.
    scale, short = variance / (-LOADS - lambertw(-LOADS * np.exp(-LOADS), -1).real), 1 / 3
    backlogs, crowds = {}, {}
    for level, share in LEVELS.items():
        if share is None:
            backlog = scale * np.exp(-short / scale)
            some = (np.arange(16)[:, None] + 0.5) / 16
        else:
            backlog, some = np.maximum(-scale * np.log(share) - short, 0), np.array([[share]])
        # k gaps together have a gamma distribution; so many fit in a window, for this share of the requests.
        gaps = variance * gdtrib(1.0, some, np.minimum(WINDOWS / variance, 1e8))
        gaps = gaps * np.maximum(WINDOWS / variance / 1e8, 1)
        backlogs[level], crowds[level] = table(backlog), table(np.maximum(gaps - 0.5, 0).mean(axis=0))
    return Arrivals(backlogs, crowds)


def _hours(peak_to_mean: float) -> Table:
    """A day whose rate follows the exponential of a cosine."""
    dip, low, high = 1 - np.cos(2 * np.pi * np.arange(HOURS) / HOURS), 0.0, 1e3
    for _ in range(60):
        hours = np.exp(-(low + high) / 2 * dip)
        low, high = ((low + high) / 2, high) if hours.mean() * peak_to_mean > 1 else (low, (low + high) / 2)
    return table(np.sort(hours)[::-1])


def with_prefixes(demand: Demand, fraction: float, working_set_tokens: float) -> Demand:
    """With this share of every prompt reusable."""
    kept, whole = max(1 - fraction, 1 / demand.prompts.mean), demand.prompts
    fresh = replace(
        whole,
        moments=tuple(moment * kept**power for power, moment in enumerate(whole.moments, 1)),
        above=tuple(kept * tokens for tokens in whole.above),
        left=tuple(kept * tokens for tokens in whole.left),
        left_squared=tuple(kept * tokens for tokens in whole.left_squared),
    )
    return replace(demand, fresh=fresh, working_set_tokens=working_set_tokens, hits=())


def demand_from(pattern: Pattern, input_tokens: float, output_tokens: float) -> Demand:
    """The two lengths of a request are independent."""
    ins, outs = _lengths(input_tokens, pattern.input_cv), _lengths(output_tokens, pattern.output_cv)
    prompts, outputs = lengths_of(ins), lengths_of(outs)
    (in1, in2, *_), (out1, out2, out3, out4) = prompts.moments, outputs.moments
    return Demand(
        requests_per_s=pattern.requests_per_s,
        peak_to_mean=pattern.peak_to_mean,
        hours=_hours(pattern.peak_to_mean),
        burstiness=pattern.burstiness,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        prompt_arrivals=_arrivals(pattern.burstiness),
        answer_arrivals=_arrivals(pattern.burstiness),
        prompts=prompts,
        fresh=prompts,
        outputs=outputs,
        held_input_tokens=input_tokens,
        held_cv2=max((in2 * out2 + 2 * in1 * out3 + out4) / (in1 * out1 + out2) ** 2 - 1, 0.0),
        longest_tokens=float(max(ins[-1] + output_tokens, input_tokens + outs[-1])),
    )


def drawn_requests(
    pattern: Pattern, input_tokens: float, output_tokens: float, count: int, seed: int
) -> Requests:
    """Requests of the busiest hour, at exactly its rate."""
    rng = np.random.default_rng(seed)
    gaps = rng.gamma(max(pattern.burstiness, LEAST_BURSTINESS) ** -2.0, size=count)
    gaps = gaps / (gaps.mean() * pattern.requests_per_s * pattern.peak_to_mean)
    strata = (np.arange(count) * STRATA + STRATA // 2) // count
    lengths = (_lengths(input_tokens, pattern.input_cv), _lengths(output_tokens, pattern.output_cv))
    prompts, outputs = (rng.permutation(one[strata]).round() for one in lengths)
    return Requests(np.cumsum(gaps) - gaps[0], prompts, outputs)
