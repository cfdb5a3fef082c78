"""The pieces of the search."""

from itertools import groupby, product

import numpy as np
import optuna
import pytest

import explorer
from explorer.search import grid
from explorer.search.analogy import score_promising
from explorer.search.elites import Scored, ranked, scored_of
from explorer.search.island import distributions, evolve, seeded_study
from explorer.search.rounds import Rounds
from explorer.search.tasks import Job, key_of, neighbours

NOTHING = np.empty(0, dtype=np.uint64)


def scored(costs, violation=0.0, points=None):
    count = len(costs)
    points = np.zeros((count, 1), dtype=np.int32) if points is None else points
    return Scored(
        points, np.array(costs, dtype=float), np.zeros(count) + violation, np.ones(count, dtype=bool)
    )


def test_elites_are_the_front_then_what_is_behind_it_then_the_nearest_misses():
    designs = scored([[9, 9], [1, 1], [2, 5], [np.inf, np.inf], [5, 2], [1, 1.5]], [0, 0.5, 0, 11, 0, 0.1])
    assert ranked(designs, 9).tolist() == [2, 4, 0, 5, 1, 3]


def test_ties_do_not_crowd_the_elites():
    assert ranked(scored([[1, 2]] * 50 + [[2, 1], [3, 3]]), 3).tolist() == [49, 50, 51]


def test_the_first_elites_span_the_front():
    crowd = [[10 + step / 100, 10 - step / 100] for step in range(50)]
    first = ranked(scored([[1, 100], *crowd, [100, 1]]), 3).tolist()
    assert first[:2] == [0, 51] and 1 <= first[2] <= 50


def test_a_seeded_study_breeds_from_its_elites(space):
    """If Optuna stops honouring the generation that we set, its first trials are random, and this fails."""
    elites = scored(
        [[step, -step] for step in range(16)], points=np.zeros((16, len(space.axes)), dtype=np.int32)
    )
    study = seeded_study(space, elites, optuna.samplers.NSGAIISampler(population_size=16, seed=0))
    children = np.array([list(study.ask(distributions(space)).params.values()) for _ in range(16)])
    assert (children == 0).mean() > 0.8


def test_an_island_scores_only_new_designs_and_repeats_itself(space):
    job = Job(space, 8, 0)
    known = grid.score_scattered(job, NOTHING, steps=range(8))
    seen = np.sort(
        np.array([key_of(design) for design in known.table["design_id"].to_pylist()], dtype=np.uint64)
    )
    options = {"elites": scored_of(known, space.objectives), "generations": 2, "seed": 3, "today": False}
    batch = evolve(job, seen, **options)
    ids = batch.table["design_id"].to_pylist()
    assert len(set(ids)) == 2 * len(seen) and not {key_of(design) for design in ids} & set(seen.tolist())
    assert ids == [space.design(point)["design_id"] for point in batch.points.tolist()]
    assert evolve(job, seen, **options).table.equals(batch.table)


def test_neighbours_step_along_ordered_knobs_and_try_every_other_choice(small_space):
    around = [small_space.choices(point) for point in neighbours(small_space, (0,) * len(small_space.axes))]
    assert {one["gpus"] for one in around} == {8, 32}
    assert {one["scale_out"] for one in around} == {"infiniband", "roce", "none"}


def test_the_grid_meets_each_point_once_and_builds_each_plan_table_once(space_file):
    space = explorer.load_space(space_file, ["plan.zero_stage=[1, 3]", "cluster.cpu_cores=64"])
    slices = [
        task.keywords["positions"]
        for part in grid.grid_parts(space)
        for task, _ in grid.slice_tasks(space, part)
    ]
    points = [point for positions in slices for point in grid.points_at(space, positions)]
    assert sorted(points) == list(product(*(range(len(values)) for values in space.axes.values())))
    tables = [(one["accelerator"], one["gpus"], one["zero_stage"]) for one in map(space.choices, points)]
    assert len(list(groupby(tables))) == len(set(tables))


@pytest.mark.parametrize("hbm_gb", ["native", '["native", 40]'])
def test_some_islands_work_on_todays_front_only_where_it_differs(space_file, hbm_gb):
    sets = [
        f"cluster.hbm_gb={hbm_gb}",
        "cluster.accelerator=h100",
        'objectives.minimize=["hbm_gb", "capex_usd"]',
    ]
    job = Job(explorer.load_space(space_file, sets), 8, 0)
    rounds = Rounds(job, islands=3)
    rounds.record(grid.score_scattered(job, NOTHING, steps=range(40)))
    assert sum(task.keywords["today"] for task in rounds.tasks()) == (hbm_gb != "native")


def test_neighbours_are_scored_in_the_order_of_what_the_same_move_did_elsewhere(small_space):
    axes = list(small_space.axes)

    def point(**moves):
        return [moves.get(knob, 0) for knob in axes]

    for helps, hurts in [("rails", "oversubscription"), ("oversubscription", "rails")]:
        points = [point(), point(gpus=1), point(accelerator=1), point(scale_out=1), point(scale_out=2)]
        points += [point(gpus=1, **{helps: 1}), point(gpus=1, **{hurts: 1})]
        costs = [[1, 1]] + [[4, 4]] * 4 + [[3, 3], [5, 5]]
        known = scored(costs, points=np.array(points, dtype=np.int32))
        options = {"centres": np.array([0]), "turn": 0, "turns": 1, "quota": 9, "seed": 0}
        batch = score_promising(Job(small_space, 8, 0), NOTHING, known=known, **options)
        assert batch.points.tolist() == [point(**{helps: 1}), point(**{hurts: 1})]
