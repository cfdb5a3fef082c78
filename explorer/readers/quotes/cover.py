"""What a quote's lines cover: the years of support, and the gaps that they fill on thin evidence."""

from collections.abc import Iterator, Sequence

from explorer.model.plant.scope import KINDS
from explorer.readers.quotes.hints import by
from explorer.readers.quotes.kinds import MOST_YEARS, supports_servers, year_named, years_in
from explorer.readers.quotes.placing import NAMED, Place
from explorer.readers.quotes.tables import Entry
from explorer.readers.quotes.words import names, says

Placed = Sequence[tuple[Entry, Place]]

_NO_SERVERS = {"switches", "storage", "racks", "management_servers", "management_network", "software"}
# Of a quote's price: several times less than any cluster spends on these.
_LEAST_SHARES = {"storage": 5e-3, "switches": 2e-3, "links": 5e-4, "racks": 2e-4, "installation": 1e-3}


def _term(line: Entry, servers: float, others: Sequence[float | None]) -> tuple[float | None, str]:
    """And a doubt. The quantity of a yearly or monthly line counts periods, unless it counts hardware."""
    years = years_in(line.text, line.quantity, line.unit) or years_in(line.part)
    count = line.quantity or 1
    if not years or years > 1 or count == 1 or count in others or names("terms", line.unit):
        return years, ""
    if year_named(line.text):
        return years, ""
    whole = round(count * years, 6)
    # A multiple of the servers may count their years or their GPUs; the shorter term does not flatter.
    if not whole % 1 and whole <= MOST_YEARS and (years < 1 or servers == 1 or count % servers):
        years = whole
    return years, (
        f"Line {line.where} has a quantity of {count:g}, and its support is taken to last "
        f"{years * 12:g} months; if not, name its years {by('support_years')}."
    )


def _of_servers(placed: Placed) -> Iterator[Entry]:
    """The lines with support for the servers. A configurator lists that of a switch under it, at no price."""
    other = None
    for one, place in placed:
        if one.amount:
            other = one if {*place.kinds[:1]} & _NO_SERVERS else None
        its_own = other and not one.amount and not one.included and one.quantity == other.quantity
        if "support" in place.kinds and (
            place.kinds[0] == "servers" or (supports_servers(one.text) and not its_own)
        ):
            yield one


def support_years(placed: Placed, noted: str | None, given: float | None) -> tuple[float | None, list[str]]:
    """The term of the servers' dearest support, or the last of the years that are priced one by one."""
    if given is not None:
        return given, []
    hosts = [one for one, place in placed if place.kinds[:1] == ["servers"]]
    own = list(_of_servers(placed))
    own.sort(key=lambda one: -(one.amount or 0) * (one not in hosts))
    servers = max(hosts, key=lambda one: one.amount or 0).quantity if hosts else None
    told = [_term(one, servers or 1, [host.quantity for host in hosts]) for one in own]
    terms = [float(years) for years in (*(years for years, _ in told), years_in(noted or "")) if years]
    if not terms:
        return None, [
            f"Line {one.where} gives no term for the support, so ours is charged too; "
            f"name its years {by('support_years')}."
            for one in own[:1]
        ]
    if not noted and (first := min(year_named(one.text) or 1 for one in own)) > 1:
        return max(terms), [
            f"Line {own[0].where} has support from year {first:g}; the years before are taken as included. "
            f"If not, name its years {by('support_years')}."
        ]
    if any(year_named(one.text) == max(terms) for one in own):
        return max(terms), []
    doubts = [doubt for _, doubt in told[:1] if doubt]
    if len(set(terms)) > 1:
        doubts.append(
            f"It has support for several terms; that of the dearest line, {terms[0]:g} years, is taken."
        )
    return terms[0], doubts


def _is_software(text: str) -> bool:
    found = names("kinds", text)
    return "software" in found and not {"server", "drives"} & {*found}


def thin(placed: Placed) -> Iterator[str]:
    """A word on a small part, or on a line with no price, must not fill a whole gap unremarked."""
    whole = sum(one.amount or 0 for one, _ in placed)
    in_a_bundle = any(says("cues", "bundle", one.text) for one, _ in placed if (one.amount or 0) > whole / 2)
    for kind, least in _LEAST_SHARES.items():
        own = [(one, place) for one, place in placed if kind in place.kinds]
        paid = sum(one.amount or 0 for one, _ in own)
        sure = any(
            place.how == NAMED or (not one.amount and (one.included or in_a_bundle)) for one, place in own
        )
        soft = kind == "storage" and all(_is_software(one.text) for one, _ in own)
        rented = all(says("cues", "rental", one.text) for one, _ in own)
        if own and not sure and (soft or rented or paid < least * whole):
            price = f"only {paid / whole:.2%} of the price" if paid else "no price"
            price = "no hardware" if soft else "what seems a rent" if rented else price
            yield (
                f"Line {own[0][0].where} is taken for the cluster's {KINDS[kind].title}, with {price}, so we "
                f"add none. If it is something else, name its group {by('groups')}."
            )
