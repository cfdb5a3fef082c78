"""The step model of one replica as tables, since a replay asks for a step's time millions of times."""

from bisect import bisect_right
from typing import Any

import numpy as np

from explorer.model.arrays import Array
from explorer.model.serving.records import Plan, Stack
from explorer.model.serving.step import Batch, Span, step


def _ladder(most: float, ratio: float, least: float = 1.0) -> list[float]:
    rungs = int(np.log(max(most, 2 * least) / least) / np.log(ratio)) + 2
    return list(np.unique(np.geomspace(least, max(most, 2 * least), rungs).round()).tolist())


def _between(rungs: list[float], value: float) -> tuple[int, float]:
    """The rung below, and the way to the next. Past the ends, the line goes on."""
    at = min(max(bisect_right(rungs, value), 1), len(rungs) - 1) - 1
    return at, (value - rungs[at]) / (rungs[at + 1] - rungs[at])


def _mix(cells: list[list[float]], row: int, down: float, column: int, across: float) -> float:
    upper, lower = cells[row], cells[row + 1]
    near = upper[column] + across * (upper[column + 1] - upper[column])
    return near + down * (lower[column] + across * (lower[column + 1] - lower[column]) - near)


class StepTable:
    """Of one design, whose arrays each hold one value."""

    def __init__(self, stack: Stack, plan: Plan, most_running: float, longest_tokens: float) -> None:
        self.lanes = int(np.ravel(plan.attention_dp * plan.pp)[0])
        self.chunk_tokens = float(np.ravel(stack.engine.chunk_tokens)[0])
        self._sequences = sorted({0.0, float(self.lanes), *_ladder(most_running, 1.25)})
        self._contexts, self._tokens = _ladder(longest_tokens, 1.4), _ladder(self.chunk_tokens, 1.5)
        self._fills = _ladder(self.lanes, 1.6)
        sequences, contexts = np.array(self._sequences)[:, None], np.array(self._contexts)[None, :]

        def seconds(batch: Batch, *shape: int) -> Any:
            total: Array = step(stack, plan, batch).total
            return np.broadcast_to(total, shape)

        self._decode = seconds(
            Batch(np.maximum(sequences, 1), contexts), len(sequences), contexts.size
        ).tolist()
        self._decode[0] = [
            self._decode[0][0]
        ] * contexts.size  # with no sequence, there is no context to read
        fills, tokens = np.array(self._fills)[:, None, None], np.array(self._tokens)[None, :]
        mixed = Batch(sequences, 1.0, fills, tokens)
        self._mixed = seconds(mixed, len(fills), len(sequences), tokens.size).tolist()
        whole = Batch(0.0, 1.0, 1.0, self.chunk_tokens)
        deep = seconds(whole._replace(span=Span(contexts + 1, contexts, 1.0)), 1, contexts.size)
        self._attention = ((deep - seconds(whole, 1, 1)) / self.chunk_tokens)[0].tolist()

    def decode_s(self, sequences: float, context: float) -> float:
        return _mix(self._decode, *_between(self._sequences, sequences), *_between(self._contexts, context))

    def attention_s(self, position: float) -> float:
        """What a prompt's token adds by lying so far into its sequence."""
        at, way = _between(self._contexts, position)
        return float(self._attention[at] + way * (self._attention[at + 1] - self._attention[at]))

    def mixed_s(self, sequences: float, context: float, fullest_tokens: float, tokens: float) -> float:
        """With so many tokens of prompts in the fullest lane and in all, at the start of their sequences."""
        row = _between(self._sequences, sequences)
        place = (*row, *_between(self._tokens, fullest_tokens))
        fill, way = _between(self._fills, tokens / fullest_tokens)
        time_s = _mix(self._mixed[fill], *place)
        if way:
            time_s += way * (_mix(self._mixed[fill + 1], *place) - time_s)
        decode = self._decode
        return time_s + _mix(decode, *row, *_between(self._contexts, context)) - _mix(decode, *row, 0, 0.0)
