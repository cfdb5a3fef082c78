"""Designs bound to their machines, once for each batch, and the share of one that a workload runs on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explorer.cluster.buildable import Rule
from explorer.cluster.figures import Figures
from explorer.cluster.machine import Machine, Names, drawn_machine, machine_of, parts_of
from explorer.cluster.maturity import maturities
from explorer.cluster.plant import Order, Plant, Premises, Rates, order_of, plant_of
from explorer.cluster.records import rows_of, shared
from explorer.model.arrays import Array
from explorer.model.network.rates import Network, network
from explorer.schema.batch import Vector
from explorer.schema.designs import Designs


class Allocation(NamedTuple):
    """All that a workload knows of the cluster: so many of its GPUs, packed into domains, and their cost."""

    machine: Machine
    net: Network
    gpus: Array
    rates: Rates
    lead_s: Array


def allocate(
    machine: Machine, plant: Plant | None = None, gpus: Array | None = None, *, in_step: bool = True
) -> Allocation:
    """By default every GPU. Costs are shared out by GPUs; without a plant there are none."""
    rates, all_gpus = Rates() if plant is None else plant.rates, machine.hw.cluster.gpus
    if gpus is not None:
        rates = Rates(*(rate * gpus / all_gpus for rate in rates))
        # The other GPUs pay their own way with other work, and so have no memory to lend.
        cluster = machine.hw.cluster
        pool_bytes = np.where(cluster.pool_in_peers & (gpus < all_gpus), 0.0, cluster.pool_bytes)
        machine = machine._replace(hw=machine.hw._replace(cluster=cluster._replace(pool_bytes=pool_bytes)))
    lead_s = 0.0 if plant is None else plant.lead_s
    gpus = all_gpus if gpus is None else gpus
    return Allocation(machine, network(*machine, in_step_gpus=in_step * gpus), gpus, rates, lead_s)


class Clusters(NamedTuple):
    """At nominal figures."""

    names: Names
    maturity: Vector
    machine: Machine
    order: Order
    job_gpus: Array | None = None  # of each, if the job does not take it whole
    in_step: bool = True  # whether all of the job's GPUs wait for the slowest

    def take(self, places: Vector | slice) -> "Clusters":
        names, machine, order, job_gpus = shared(
            rows_of((tuple(self.names.values()), self.machine, self.order, self.job_gpus), places)
        )
        parts = dict(zip(self.names, names, strict=True))
        return Clusters(parts, self.maturity[places], machine, order, job_gpus, self.in_step)

    def under(self, figures: Figures) -> tuple[Plant, Allocation]:
        machine = drawn_machine(figures, self.machine, self.names) if figures.drawn else self.machine
        plant = plant_of(machine, self.order)
        return plant, allocate(machine, plant, self.job_gpus, in_step=self.in_step)


def clusters_of(
    nominal: Figures,
    designs: Designs,
    premises: Premises,
    job_gpus: int | None = None,
    *,
    in_step: bool = True,
) -> Clusters:
    names = parts_of(nominal.catalog, designs)
    machine = shared(machine_of(nominal, designs, premises.dataset_bytes, names))
    maturity = maturities(nominal.catalog, designs, names)
    order = order_of(nominal, premises, designs, names, machine, maturity)
    return Clusters(
        names, maturity, machine, order, None if job_gpus is None else np.float64(job_gpus), in_step
    )


def room_rules(designs: Designs, job_gpus: int | None) -> Iterator[Rule]:
    if job_gpus is not None:
        yield Rule(
            "gpus",
            job_gpus / designs.gpus - 1,
            f"the job uses {job_gpus:,} GPUs, and the cluster has {{gpus:,}}; raise cluster.gpus, or lower "
            "workload.gpus",
        )
