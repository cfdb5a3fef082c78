"""The lengths of answers, and a batch that drains."""

import numpy as np
import pytest

from explorer.model.rl.lengths import answer_tokens, attended_tokens, cut_mean_tokens, stretches
from explorer.model.rl.rollout import rollout
from explorer.model.serving.records import Plan, Traffic
from explorer.model.serving.replica import most_running
from explorer.model.serving.step import Batch, step
from explorer.workloads.rl.inputs import problem_of, with_profile
from tests.rl.jobs import JOB
from tests.support import bound, space_of


@pytest.mark.parametrize(("mean", "most"), [(1, 1), (700, 1408), (3200, 4000), (4096, 4096), (500, 10**6)])
@pytest.mark.parametrize("spread", [0.0, 0.8, 2.0])
def test_lengths_keep_their_mean_and_their_limit(mean, most, spread):
    lengths = answer_tokens(mean, most, spread)
    _, tokens, share = stretches(lengths)
    assert (tokens * share).sum() == pytest.approx(mean)
    assert lengths.max() <= most and tokens.min() >= 0
    assert mean + 99.999 <= attended_tokens(100, lengths) <= most + 100.001


def test_a_limit_shortens_the_mean():
    means = [cut_mean_tokens(2000, most, 0.8).item() for most in (100, 2000, 10**7)]
    assert means[0] == pytest.approx(100) and 1200 < means[1] < 1700 and means[2] == pytest.approx(2000)


@pytest.fixture(scope="module")
def setting():
    space = space_of(JOB, gpus=8)
    scorer, designs, allocation = bound(space)
    work = space.workload
    shape, designs = work.task.update.job.shape, with_profile(space.catalog, designs)
    problem = problem_of(scorer.nominal, shape, designs, allocation)
    return problem.stack, work.loop, problem.framework


def replayed_s(stack, plan, loop, framework, replicas, random):
    """Random answers, 64 tokens at a time, on replicas that hold them all."""
    free = random.lognormal(0, framework.length_spread, 100_000)
    scales = np.geomspace(100, 1e5, 400)
    means = [np.minimum(one * free[:20_000], loop.max_output_tokens).mean() for one in scales]
    scale = np.interp(loop.output_tokens, means, scales)
    lengths = np.minimum(scale * random.choice(free, (8, replicas, int(loop.samples) // replicas)), 8192)
    at = np.arange(32, 8192, 64.0)
    running = (lengths[..., None] > at).sum(axis=2)
    step_s = step(stack, plan, Batch(np.maximum(running, 1), loop.input_tokens + at)).total
    return (64 * (running > 0) * (step_s + framework.rollout_step_s)).sum(axis=2).max(axis=1).mean()


@pytest.mark.parametrize(("samples", "replicas"), [(8, 1), (64, 1), (512, 8), (512, 64)])
def test_the_drain_agrees_with_a_replay_of_random_answers(setting, samples, replicas):
    stack, loop, framework = setting
    loop, plan = loop._replace(samples=samples), Plan(1.0, 1.0, 1.0, 1.0)
    found = rollout(stack, plan, loop, framework, replicas=replicas, batches=1.0)
    expected_s = replayed_s(stack, plan, loop, framework, replicas, np.random.default_rng(0))
    assert (found.decode + found.tail).item() == pytest.approx(expected_s, rel=0.15)


def test_what_the_cache_cannot_hold_takes_turns(setting):
    stack, loop, framework = setting
    plan, small = Plan(1.0, 1.0, 1.0, 1.0), stack._replace(hbm_bytes=30e9)
    assert most_running(small, plan, Traffic(loop.output_tokens, 0.0)) < 30
    roomy_s, tight_s = (
        rollout(one, plan, loop, framework, replicas=8.0, batches=1.0).total for one in (stack, small)
    )
    assert tight_s > 1.5 * roomy_s
