"""Training's side of scoring: solve each design's plan, then give its columns."""

from collections.abc import Sequence

from explorer.model.arrays import Array
from explorer.scoring.buildable import Refusal
from explorer.scoring.figures import Figures
from explorer.scoring.machine import Machine, machine_of
from explorer.scoring.plant import Plant
from explorer.scoring.training import outcomes, refusals
from explorer.scoring.training.inputs import family_of, with_profile
from explorer.scoring.training.solver import Solver
from explorer.scoring.training.tables import PlanTable, Tables
from explorer.space.space import Design, Space


class TrainingScorer:
    def __init__(self, space: Space, figures: Figures) -> None:
        self.family = family_of(space.workload)
        self.tables = Tables(figures, space.workload)
        self._space, self._figures = space, figures

    def solver(self, designs: Sequence[Design], tables: Sequence[PlanTable]) -> Solver:
        return Solver(self._space.workload, designs, machine_of(self._figures, designs), tables)

    def solve(self, designs: Sequence[Design]) -> list[Design | Refusal]:
        catalog, workload = self._space.catalog, self._space.workload
        results: dict[int, Design | Refusal] = {}
        open_ones: dict[int, tuple[Design, PlanTable]] = {}
        for index, given in enumerate(designs):
            design = with_profile(catalog, given)
            if refusal := refusals.before_solving(catalog, workload, design):
                results[index] = refusal
            elif len((table := self.tables.of(design)).bound_s):
                open_ones[index] = design, table
            else:
                results[index] = refusals.no_candidate(workload, design, table)
        if open_ones:
            solver = self.solver(*zip(*open_ones.values(), strict=True))
            for at, (index, place) in enumerate(zip(open_ones, solver.best(), strict=True)):
                results[index] = refusals.none_runs(solver, at) if place is None else solver.row(at, place)
        return [results[index] for index in range(len(designs))]

    def outcomes(
        self, figures: Figures, rows: Sequence[Design], machine: Machine, plant: Plant, *, parts: bool
    ) -> dict[str, Array]:
        return outcomes.outcomes(figures, self._space.workload, rows, machine, plant, parts=parts)

    def bottlenecks(self, rows: Sequence[Design], machine: Machine, columns: dict[str, Array]) -> list[str]:
        return outcomes.bottlenecks(self._space.workload, rows, machine, columns)
