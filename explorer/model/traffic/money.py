"""What a fleet's cost comes to over a day, and for each kind of token. Uncited forms are our own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explorer.model.arrays import TINY, Array, count_up
from explorer.model.traffic.demand import Demand


def _hours(demand: Demand) -> Array:
    return np.reshape(demand.hours, (-1, 1, 1))


def served_share(demand: Demand, load: Array) -> Array:
    """Of a day's requests, those within the capacity of their hour."""
    share: Array = np.minimum(_hours(demand), 1 / load).sum(axis=0) / sum(demand.hours)
    return np.where(load > 1, share, 1.0)


class Hybrid(NamedTuple):
    """As shares of the fleet."""

    owned: Array
    rented: Array  # a mean over the day


def own_the_base(demand: Demand, units: Array, own_over_rent: Array) -> Hybrid:
    """Each hour runs whole units, none busier than at the peak.

    A unit is owned if it runs for longer than the share of the time at which renting costs as much:
    the newsvendor's rule, as in Arrow, Harris and Marschak (1951), doi:10.2307/1906813.
    """
    needed = np.asarray(count_up(units * _hours(demand)))
    needed = np.concatenate([np.broadcast_to(units, needed[:1].shape), needed[1:]])
    longer = np.arange(1, len(needed) + 1).reshape(-1, 1, 1) / len(needed) > own_over_rent
    owned = (needed * longer).max(axis=0)
    return Hybrid(owned / units, np.maximum(needed - owned, 0).mean(axis=0) / units)


def own_the_bases(demand: Demand, pools: Sequence[tuple[Array, Array]], own_over_rent: Array) -> Hybrid:
    """Each pool has a share of the fleet and its replicas, and follows the day on its own."""
    parts = [(share, own_the_base(demand, replicas, own_over_rent)) for share, replicas in pools]
    return Hybrid(
        sum(share * one.owned for share, one in parts), sum(share * one.rented for share, one in parts)
    )


def cached_work(prefix_share: Array, hit_rate: Array, attention_share: Array) -> Array:
    """The share of the work on prompts that goes to cached tokens, over their share of the tokens.

    All that is left of their work is that new tokens attend to them. A query and a key share a score equally.
    """
    return attention_share * (1 - prefix_share) / np.maximum(1 - hit_rate * prefix_share**2, TINY)
