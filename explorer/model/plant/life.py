"""What is paid for a cluster over its life, undiscounted and at today's prices. The forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import YEAR_S, Array
from explorer.model.hardware import Hardware
from explorer.model.plant.cost import Ownership


class Capital(NamedTuple):
    """USD."""

    purchase: Array  # all the new money
    supported: Array  # the hardware, old and new, without the labour
    sold: Array  # the new part of that
    building: Array  # a part of `purchase`


class Paid(NamedTuple):
    """USD; what comes back is negative."""

    purchase: Array
    support: Array
    energy: Array
    hall: Array
    staff: Array  # with the licences
    resale: Array


def resale_usd(hw: Hardware, capital: Capital, life_s: Array) -> Array:
    """Hardware loses a steady share of its value each year; a building is written down in a straight line."""
    hardware_usd = capital.sold * (1 - hw.site.depreciation) ** (life_s / YEAR_S)
    return hardware_usd + capital.building * np.maximum(1 - life_s / hw.facility.life_s, 0)


def paid_by(hw: Hardware, capital: Capital, costs: Ownership, *, time_s: Array, life_s: Array) -> Paid:
    """From the purchase until so long after it. The cluster is sold as its life ends."""
    site, time_s = hw.site, np.minimum(time_s, life_s)
    under_warranty_s = np.minimum(time_s, site.warranty_s)
    support_s = site.maintenance * under_warranty_s + site.maintenance_after_warranty * (
        time_s - under_warranty_s
    )
    return Paid(
        purchase=capital.purchase,
        support=capital.supported * support_s / YEAR_S,
        energy=time_s * (costs.idle_energy + site.utilization * (costs.busy_energy - costs.idle_energy)),
        hall=time_s * (costs.rent + costs.hall_upkeep),
        staff=time_s * (costs.staff + costs.licences),
        resale=-resale_usd(hw, capital, life_s) * (time_s >= life_s),
    )
