"""The further designs that a fair comparison of a knob's values needs.

A search leaves the values that lose thinly sampled, which makes them seem worse than they are. So a few
anchors along the front are polished, and each value is then tried at those same places.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

from explorer.analysis.choices import Choices, axis_steps, choices_of, design_from
from explorer.analysis.gaps import relative_gaps
from explorer.analysis.pool import Pool
from explorer.analysis.subject import Row
from explorer.space.schema import given_text
from explorer.space.space import Design

ANCHORS = 3
POLISH_STEPS = 4
ROUNDS = 2
NEW_PLANS_EFFORT = 25  # a design whose plans must be laid out afresh takes as long as this many others


def _plans_key(design: Design) -> tuple[Any, ...]:
    """Designs that agree on this share their candidate plans."""
    return (
        *(design[knob] for knob in ("accelerator", "gpus", "scale_up_domain", "hbm_gb")),
        given_text(design),
    )


def _in_turn(queues: Sequence[Sequence[Design]]) -> Iterator[Design]:
    return (design for turn in zip_longest(*queues) for design in turn if design is not None)


class Filler:
    """Adds designs to a pool. Effort is counted in designs, not in seconds, so the result is repeatable."""

    def __init__(self, pool: Pool, effort: int) -> None:
        self._pool, self._space, self._effort = pool, pool.space, effort
        self._knobs = [knob for knob in pool.knobs if knob != "gpus"]
        self._laid_out: set[tuple[Any, ...]] = set()

    def fill_in(self) -> list[Row]:
        """Returns the anchors."""
        front = self._pool.front_of(self._pool.best_rows())
        places = {len(front) * (2 * place + 1) // (2 * ANCHORS) for place in range(ANCHORS) if front}
        anchors = [front[place] for place in sorted(places)]
        for _ in range(POLISH_STEPS):
            anchors = self._polished(anchors)
        for rounds_left in range(ROUNDS, 0, -1):
            self._score(
                [queue for knob in self._knobs for queue in self._switched(knob, anchors)], self._effort
            )
            queues = [queue for knob in self._knobs for queue in self._neighbours(knob, anchors)]
            self._score(queues, self._effort // rounds_left)
        return anchors

    def _polished(self, anchors: Sequence[Row]) -> list[Row]:
        """Each anchor, or its best neighbour with the same plans, or all its gainful changes at once."""
        starts = [choices_of(self._space, row) for row in anchors]
        steps = [self._cheap_steps(start) for start in starts]
        self._score([list(some.values()) for some in steps], self._effort // 2)
        singles, merged = [], []
        for anchor, start, some in zip(anchors, starts, steps, strict=True):
            losses = self._losses(anchor, list(some.values()))
            gainful = [step for step in some if losses.get(some[step]["design_id"], 0) < 0]
            gainful.sort(
                key=lambda step: -losses[some[step]["design_id"]]
            )  # the best comes last, and prevails
            singles.append([some[step] for step in gainful[-1:]])
            merged.append([design_from(self._space, start | dict(gainful))])
        self._score(merged, self._effort // 2)
        best: list[Row] = []
        for anchor, single, whole in zip(anchors, singles, merged, strict=True):
            losses = {anchor["design_id"]: 0.0} | self._losses(anchor, [*single, *whole])
            best += self._pool.look_up([min(losses, key=losses.__getitem__)]).values()
        return best

    def _cheap_steps(self, start: Choices) -> dict[tuple[str, Any], Design]:
        plans = _plans_key(design_from(self._space, start))
        designs = {
            step: design_from(self._space, start | dict([step])) for step in axis_steps(self._space, start)
        }
        return {step: design for step, design in designs.items() if _plans_key(design) == plans}

    def _losses(self, anchor: Row, designs: Sequence[Design]) -> dict[str, float]:
        """For each design that is scored and feasible, the sum of its relative changes of cost."""
        found = self._pool.look_up(design["design_id"] for design in designs)
        rows = [anchor, *(row for row in found.values() if row["feasible"])]
        costs = self._pool.costs(rows)
        sums = relative_gaps(costs, costs[:1]).sum(axis=1).tolist()
        return {row["design_id"]: loss for row, loss in zip(rows, sums, strict=True)}

    def _switched(self, knob: str, anchors: Sequence[Row]) -> Iterator[list[Design]]:
        """For each value, the references with it: at their own size first, and then at the next ones."""
        space = self._space
        starts = [choices_of(space, row) for row in self._pool.references(self._pool.fronts(knob), anchors)]
        resized = [
            start | dict([step]) for start in starts for step in axis_steps(space, start) if step[0] == "gpus"
        ]
        # The run's own sizes serve for another accelerator, whose equal is rarely of the next size.
        places = starts if knob == "accelerator" else [*starts, *resized]
        for value in space.axes[knob]:
            yield [design_from(space, place | {knob: value}) for place in places]

    def _neighbours(self, knob: str, anchors: Sequence[Row]) -> Iterator[list[Design]]:
        """For each value, changes of the other knobs, as it may do best in other company."""
        for front in self._pool.fronts(knob).values():
            starts = [choices_of(self._space, row) for row in self._pool.closest(front, anchors)]
            around = [
                [one for step, one in self._cheap_steps(start).items() if step[0] != knob] for start in starts
            ]
            yield list(_in_turn(around))

    def _score(self, queues: Sequence[Sequence[Design]], effort: int) -> None:
        """New designs from each queue in turn, within this much of the effort that is left."""
        known = self._pool.look_up({design["design_id"] for design in chain(*queues)})
        chosen: dict[str, Design] = {}
        for design in _in_turn([[one for one in queue if one["design_id"] not in known] for queue in queues]):
            cost = 1 if _plans_key(design) in self._laid_out else NEW_PLANS_EFFORT
            if design["design_id"] not in chosen and cost <= effort:
                chosen[design["design_id"]] = design
                self._laid_out.add(_plans_key(design))
                effort, self._effort = effort - cost, self._effort - cost
        if chosen:
            self._pool.add(list(chosen.values()))
