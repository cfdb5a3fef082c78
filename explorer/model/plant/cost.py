"""The cost of owning a cluster. Uncited forms are our own."""

from typing import NamedTuple

import numpy as np

from explorer.model.arrays import YEAR_S, Array, some
from explorer.model.hardware import Hardware, Site


class Ownership(NamedTuple):
    """USD a second."""

    capital: Array
    support: Array
    hall_upkeep: Array
    staff: Array
    licences: Array
    rent: Array
    busy_energy: Array
    idle_energy: Array

    @property
    def upkeep(self) -> Array:
        return self.support + self.hall_upkeep + self.staff

    @property
    def standing(self) -> Array:
        """Paid whether or not there is work."""
        return self.capital + self.upkeep + self.licences + self.rent + self.idle_energy

    def per_busy_s(self, utilization: Array) -> Array:
        """With the cost of idle time spread over the time with work."""
        return self.standing / utilization + self.busy_energy - self.idle_energy


def annuity_per_s(*, rate_per_year: Array, life_s: Array) -> Array:
    """The steady payment that repays one dollar over its life: r / (1 - (1 + r)^-n), as PyPSA's `annuity`."""
    rate = np.maximum(rate_per_year, 1e-12)
    return rate / -np.expm1(-life_s / YEAR_S * np.log1p(rate)) / YEAR_S


def meter_w(hw: Hardware, it_w: Array) -> Array:
    """Power at the meter: IT power times PUE."""
    return it_w * hw.cooling.pue


def support_per_year(site: Site) -> Array:
    """The steady share of the price that is worth as much as the rates under the warranty and after it."""
    whole_life, warranty = (
        annuity_per_s(rate_per_year=site.cost_of_capital, life_s=life_s)
        for life_s in (site.lifetime_s, np.minimum(site.warranty_s, site.lifetime_s))
    )
    return site.maintenance + (1 - whole_life / warranty) * (
        site.maintenance_after_warranty - site.maintenance
    )


def prepaid_share(site: Site, prepaid_s: Array) -> Array:
    """Of the present value of the support over the life, the share that falls in its first `prepaid_s`."""
    decay = np.log1p(np.maximum(site.cost_of_capital, 1e-12)) / YEAR_S

    def worth(time_s: Array) -> Array:
        whole, warranty = (-np.expm1(-decay * one) for one in (time_s, np.minimum(time_s, site.warranty_s)))
        value: Array = site.maintenance * warranty + site.maintenance_after_warranty * (whole - warranty)
        return value

    return worth(np.minimum(prepaid_s, site.lifetime_s)) / np.maximum(worth(site.lifetime_s), 1e-300)


def ownership(
    hw: Hardware,
    *,
    equipment_usd: Array,
    labour_usd: Array,
    building_usd: Array,
    it_w: Array,
    shed_w: Array,
    managed_nics: Array,
    prepaid_usd: Array = 0.0,
    prepaid_s: Array = 0.0,
) -> Ownership:
    """What owning costs each second, with no resale value. `labour_usd` is a part of `equipment_usd`.

    A power limit has taken `shed_w` off `it_w`. That saves neither staff nor any of the idle draw.
    The support of `prepaid_usd` of the hardware is paid for until `prepaid_s`.
    """
    site, facility, rated_w = hw.site, hw.facility, it_w + shed_w
    usd_per_j = meter_w(hw, 1.0) * site.electricity_usd_per_j
    busy_w = it_w * site.busy_power_share
    # A hall needs the same upkeep whether it is built now or was there before.
    hall_usd_per_j = hw.cooling.building_usd_per_w * facility.upkeep / YEAR_S
    supported_usd = equipment_usd - labour_usd
    if some(prepaid_s):
        supported_usd = np.maximum(supported_usd - prepaid_usd * prepaid_share(site, prepaid_s), 0)
    return Ownership(
        capital=equipment_usd * annuity_per_s(rate_per_year=site.cost_of_capital, life_s=site.lifetime_s)
        + building_usd * annuity_per_s(rate_per_year=site.cost_of_capital, life_s=facility.life_s),
        support=supported_usd * (support_per_year(site) / YEAR_S),
        hall_upkeep=it_w * hall_usd_per_j,
        staff=rated_w * site.staff_usd_per_j,
        licences=hw.cluster.gpus * site.licence_usd_per_gpu_s + managed_nics * hw.scale_out.licence_usd_per_s,
        rent=it_w * facility.rent_usd_per_j * hw.cooling.rent_ratio,
        busy_energy=usd_per_j * busy_w,
        idle_energy=usd_per_j * np.minimum(rated_w * site.idle_power_share, busy_w),
    )


def breakeven_utilization(costs: Ownership, rental_usd_per_s: Array) -> Array:
    """The share of time with work above which owning is cheaper. Above 1, renting always wins."""
    saved = rental_usd_per_s - (costs.busy_energy - costs.idle_energy)
    return costs.standing / np.maximum(saved, 1e-3 * costs.standing)
