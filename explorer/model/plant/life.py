"""What is paid for a cluster over its life, undiscounted and at today's prices. The forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import YEAR_S, Array, some
from explorer.model.hardware import Hardware, Site
from explorer.model.plant.cost import Ownership


class Capital(NamedTuple):
    """USD."""

    purchase: Array  # all the new money
    supported: Array  # the hardware, old and new, without the labour
    sold: Array  # the new part of that
    building: Array  # a part of `purchase`
    prepaid: Array = 0.0  # the part of `supported` that comes under a quote's own support
    prepaid_s: Array = 0.0  # and for how long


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


def _support_s(site: Site, time_s: Array) -> Array:
    under_warranty_s = np.minimum(time_s, site.warranty_s)
    return site.maintenance * under_warranty_s + site.maintenance_after_warranty * (time_s - under_warranty_s)


def support_share(site: Site, time_s: Array) -> Array:
    """Of the hardware's price, what its support costs from the purchase until so long after it."""
    return _support_s(site, time_s) / YEAR_S


def paid_by(hw: Hardware, capital: Capital, costs: Ownership, *, time_s: Array, life_s: Array) -> Paid:
    """From the purchase until so long after it. The cluster is sold as its life ends."""
    site, time_s = hw.site, np.minimum(time_s, life_s)
    support = capital.supported * _support_s(site, time_s)
    if some(capital.prepaid_s):
        support = support - capital.prepaid * _support_s(site, np.minimum(time_s, capital.prepaid_s))
    return Paid(
        purchase=capital.purchase,
        support=support / YEAR_S,
        energy=time_s * (costs.idle_energy + site.utilization * (costs.busy_energy - costs.idle_energy)),
        hall=time_s * (costs.rent + costs.hall_upkeep),
        staff=time_s * (costs.staff + costs.licences),
        resale=-resale_usd(hw, capital, life_s) * (time_s >= life_s),
    )
