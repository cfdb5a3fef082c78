"""The lengths of answers: log-normal, and cut off at the limit. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import Array

# Classes of length, on a leading axis. The last holds about one answer in 30,000.
_SCORES = np.linspace(-1.8, 4.2, 11).reshape(-1, 1, 1)
_SHARES = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_AT_LEAST = np.minimum(np.cumsum(_SHARES[::-1], axis=0)[::-1], 1)


class Stretches(NamedTuple):
    """The tokens between the ends of two classes, with a leading axis for the classes."""

    start_tokens: Array
    tokens: Array
    running_share: Array  # of the answers: those that have not ended


def _relative(spread: Array) -> Array:
    """Each class's length over the mean, with no limit."""
    lengths = np.exp(spread * _SCORES)
    relative: Array = lengths / (_SHARES * lengths).sum(axis=0)
    return relative


def answer_tokens(mean_tokens: Array, most_tokens: Array, spread: Array) -> Array:
    """Each class's length, such that the mean holds after the cut. `spread` is that of the logarithm.

    The mean is the least of some lines in the scale, one for each first class that is cut, so it inverts.
    """
    relative = _relative(spread)
    scales = (mean_tokens - most_tokens * (_AT_LEAST - _SHARES)) / np.cumsum(_SHARES * relative, axis=0)
    lengths: Array = np.minimum(scales.max(axis=0) * relative, most_tokens)
    return lengths


def cut_mean_tokens(free_mean_tokens: Array, most_tokens: Array, spread: Array) -> Array:
    """The mean that a limit leaves of answers which would otherwise have this one."""
    mean: Array = (_SHARES * np.minimum(free_mean_tokens * _relative(spread), most_tokens)).sum(axis=0)
    return mean


def stretches(lengths: Array) -> Stretches:
    tokens = np.diff(lengths, axis=0, prepend=0.0)
    return Stretches(lengths - tokens, tokens, _AT_LEAST)


def attended_tokens(input_tokens: Array, lengths: Array) -> Array:
    """The length of the sample that a token lies in, on average: long ones hold more tokens."""
    whole = input_tokens + lengths
    mean: Array = (_SHARES * whole**2).sum(axis=0) / (_SHARES * whole).sum(axis=0)
    return mean
