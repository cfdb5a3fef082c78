"""The recommendation in sentences, for the terminal, the picture and the report."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from explorer.analysis.advice.departures import Departure
from explorer.analysis.advice.flips import REACH
from explorer.analysis.advice.ranges import Edge, RuledOut
from explorer.analysis.advice.recommendation import Recommendation, Rival, recommendation_of
from explorer.analysis.advice.rule import BUDGETS, doubt, is_money
from explorer.analysis.compare import CLEAR_SHARE
from explorer.analysis.drivers import driver_words
from explorer.analysis.evidence import lead_words
from explorer.analysis.subject import (
    NEGLIGIBLE,
    Row,
    cost_sign,
    money_column,
    plain_objectives,
    relative_change,
    runs,
    weighed_columns,
)
from explorer.cluster.maturity import unconfirmed_words
from explorer.cluster.model_error import USUAL_LEAD
from explorer.findings import ID_LENGTH, THIN_EVIDENCE, lower_title, own_or_rent, renting_wins
from explorer.runs.run import Run
from explorer.schema.designs import Designs
from explorer.space.space import Space
from explorer.wording import hours, listed, money, percent, relative, setting
from explorer.words import format as fmt
from explorer.words.describe import headline, value_name

SLOWER = 0.01  # the least loss on other work that is worth a word
LEAST_DRAWS = 16  # for a chance to be worth stating
LARGE_KW = 10_000  # past this, neither the parts nor the hall are to be had from stock
_COUNTED = ("days", "racks", "GPUs")
_RENTED = {"run_cost_usd": "rent_cost_usd", "usd_per_million_tokens": "rent_usd_per_million_tokens"}
_REPLACED = ("accelerator", "scale_out", "nic_gbps", "switch", "local_storage", "cooling")
_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD"}
_CHANGED = (
    "The model has changed since this run was swept. Sweep again to see what each departure earns, and "
    "where the choice would flip."
)


class Verdict(NamedTuple):
    sentence: str
    design: str  # its id and description
    answers: list[str]  # to the question of the file
    reasons: list[str]  # the rule, and whatever should make a buyer pause
    beside: list[str]
    departures: list[str]  # the recommended design's
    other_departures: list[str]  # of the rest of the short list


def vendor_name(vendor: str) -> str:
    return _VENDORS.get(vendor, vendor.capitalize())


def _short(row: Row) -> str:
    return str(row["design_id"][:ID_LENGTH])


def _with_range(column: str, row: Row) -> str:
    if fmt.unit(column) == "days" and row[column] < 1:
        low, hours, high = (24 * row[column + end] for end in ("_p10", "", "_p90"))
        return f"{hours:.3g} hours ({low:.3g}-{high:.3g})"
    spread = fmt.interval(column, row)
    return fmt.value(column, row[column], with_unit=True) + f" ({spread})" * bool(spread)


def _name(row: Row) -> str:
    machine = headline({**row, "option": None})
    return machine if row["option"] is None else f'the option "{row["option"]}" ({machine})'


def _deed(space: Space, row: Row) -> str:
    owned, price = space.existing_gpus, _with_range(money_column(space), row)
    if not owned:
        return f"buy {_name(row)} for {price}"
    machine = f"grow to {_name(row)}" if row["gpus"] > owned else f"keep the {owned:,} GPUs that you own"
    return f"{machine}, with {price} of new money"


def sentence(space: Space, row: Row, draws: int) -> str:
    """What to buy, for how much, what it does, and how surely."""
    deed = _deed(space, row)
    if row["maturity"] != "shipping":
        deed = f"nothing on sale today meets the limits. If it comes to be sold, {deed}"
    elif doubt(space, row):
        deed = f"no design is sure enough to sign. The surest is to {deed}"
    if renting_wins(space, row) and row["maturity"] == "shipping" and not space.existing_gpus:
        deed = f"rent rather than buy. {own_or_rent(dict(row), space)}. If you must own, {deed}"
    figures = {name: _with_range(name, row) for name in re.findall(r"{(\w+)}", space.workload.promise)}
    chance = "over 99%" if row["p_within_limits"] > 0.99 else percent(row["p_within_limits"])
    odds = f", and the chance that it stays within your limits is {chance}" * bool(space.limits)
    if odds and draws < LEAST_DRAWS:
        odds = f", and its odds are not known from {draws} {'draw' if draws == 1 else 'draws'}"
    does, wait = space.workload.promise.format_map(figures), row["delivery_days"]
    if wait and row["maturity"] == "shipping":
        does = f"arrives in about {wait:,.0f} days{', then' if odds else ' and then'} {does}"
    return f"{deed[0].upper()}{deed[1:]}: it {does}{odds}."


def _rule(space: Space, found: Recommendation) -> str:
    confidence, names = percent(space.advice.confidence), listed([*map(lower_title, space.objectives)])
    on_sale = " on sale" * (found["design"]["maturity"] == "shipping")
    if not found["sure"]:
        return (
            f"No design{on_sale} holds the limits in {confidence} of the draws, so this is the surest, and "
            "not one to sign: loosen a limit, or narrow the ranges with firm quotes and a trial run."
        )
    if not space.axes:
        return "It is the only design in the file."
    among = f"designs{on_sale}" + f" that hold the limits in {confidence} of the draws" * bool(space.limits)
    if goal := found["goal"]:
        way = "most" if cost_sign(space, goal) < 0 else "fewest" if fmt.unit(goal) in _COUNTED else "least"
        chosen = f"Of the {among}, it is the one with the {way} {lower_title(goal)}"
    elif found["rule"] == "value":
        chosen = f"Of the {among}, it is the best value, counting 1% alike on {names}"
    else:
        chosen = f"Of the {among}, it is the knee, the best balance of {names}"
    if space.advice.margin and space.axes.keys() - {"gpus", "accelerator", "option"}:
        chosen += f", once any departure that earns under {100 * space.advice.margin:g}% is undone"
    best = found["design"]
    if goal and any(_lost_tie(space, goal, best, rival) for rival in found["rivals"]):
        chosen += f"; of two within {100 * space.advice.margin:g}%, the other objectives decide"
    if any(rival["lost_to_record"] for rival in found["rivals"]):
        chosen += ", with each held to the speed of its fastest published run"
    bounded = any(name.startswith((*BUDGETS, "days_")) for name in space.limits)
    return f"{chosen}." + " A budget or a deadline would settle the size." * (
        found["rule"] == "knee" and not bounded
    )


def _lost_tie(space: Space, goal: str, best: Row, rival: Rival) -> bool:
    return bool(not rival["ahead"] and cost_sign(space, goal) * (rival["design"][goal] - best[goal]) < 0)


def _change(column: str, value: float, base: float) -> str:
    share, less = relative_change(value, base), "fewer" if fmt.unit(column) in _COUNTED else "less"
    size = relative(abs(share))
    if fmt.is_wait(column):
        return f"{hours(abs(value - base))} {'more' if share > 0 else 'less'} {lower_title(column)}"
    if share >= 1 and base > 0:
        return f"{1 + share:,.1f} times the {lower_title(column)}"
    if is_money(column) and abs(value - base) > 100:
        size = money(abs(value - base)) + f" ({size})" * bool(base and value)
    return f"{size} {'more' if share > 0 else less} {lower_title(column)}"


def _against(names: Sequence[str], row: Mapping[str, Any], base: Mapping[str, Any]) -> str:
    columns = [one for one in names if abs(relative_change(row[one], base[one])) >= NEGLIGIBLE]
    return listed([_change(one, row[one], base[one]) for one in columns]) or "the same figures"


def _compared(space: Space, row: Row, best: Row) -> str:
    if not runs(row):
        return f"cannot run: {row['reason']}"
    words = f"has {_against(weighed_columns(space), row, best)}"
    if not row["feasible"]:
        return f"{words}, and breaks the limit on {lower_title(row['violated'])}"
    if row["maturity"] != "shipping":
        return f"{words}, but is not on sale"
    if row["p_within_limits"] < space.advice.confidence:
        return f"{words}, and holds the limits in only {percent(row['p_within_limits'])} of the draws"
    return words


def _flip(rival: Rival) -> str:
    if (found := rival["flip"]) is None:
        return ""

    def grown(gpus: int | None) -> str:
        return f" at a size of {gpus:,} GPUs" * (gpus != rival["design"]["gpus"]) if gpus else ""

    most_off, priced = percent(1 - 1 / REACH), rival["priced"]
    ways = (
        [f"ran {relative(found['faster'])} faster than modelled{grown(found['faster_gpus'])}"]
        if found["faster"]
        else []
    )
    if found["cheaper"] and found["price_usd"]:
        unit = f" for {found['system_gpus']} GPUs" if found["system_gpus"] else ""
        price = f"({money(found['price_usd'])}{unit})"
        ways.insert(0, f"cost {relative(found['cheaper'])} less {price}{grown(found['cheaper_gpus'])}")
    if not ways:
        return f" No speed within its reach would make it win{f', nor a discount up to {most_off}' * priced}."
    no_price = f"; no discount up to {most_off} would do" * (priced and not found["cheaper"])
    return f" It would win if it {listed(ways, 'or')}{no_price}."


def _odds(space: Space, found: Recommendation, rival: Rival) -> str:
    """How near a rival comes, and what would make it win."""
    share, words = rival["p_better"] or 0, ""
    if rival["alike"]:
        words = " The two cannot be told apart" + (
            f" on {lower_title(found['goal'])}" if found["goal"] else ""
        )
        even = 1 - CLEAR_SHARE < share < CLEAR_SHARE
        words += f": it is ahead in {percent(share)} of the draws." if even else "."
    if rival["lost_to_margin"]:
        words += (
            f" A change must earn {100 * space.advice.margin:g}% to be worth leaving the reference design."
        )
    if rival["lost_to_record"]:
        words += f" {lead_words(rival['design'])}, and without that lead it loses."
    return words + _flip(rival)


def _beside(space: Space, found: Recommendation) -> Iterator[str]:
    best, vendors = found["design"], {found["design"]["vendor"]}
    for rival in found["rivals"]:
        row = rival["design"]
        vendor = vendor_name(row["vendor"])
        lead = "A runner-up" if row["vendor"] in vendors else f"The best from {vendor}"
        vendors.add(row["vendor"])
        yield (
            f"{lead}, {_name(row)}, design {_short(row)}, {_compared(space, row, best)}."
            f"{_odds(space, found, rival)}"
        )
    told = {_short(rival["design"]) for rival in found["rivals"]}
    for knob, rivals in found["answers"].items():
        for rival, row in ((rival, rival["design"]) for rival in rivals):
            if _short(row) in told:
                yield f"The best with {_setting(knob, row[knob])} is design {_short(row)}, above."
                continue
            told.add(_short(row))
            yield (
                f"The best with {_setting(knob, row[knob])}, design {_short(row)}, "
                f"{_compared(space, row, best)}.{_odds(space, found, rival)}"
            )
    if reference := found["reference"]:
        yield f"The plain reference design of the same size {_compared(space, reference, best)}."
    elif not found["model_changed"]:
        given = "The search changed nothing in it beyond what the file fixes"
        yield f"{given}." if found["given"] else "It is itself the vendor's reference design."


def _setting(knob: str, value: Any) -> str:
    return f"{knob} = {setting(value)}"


def _answer(knob: str, best: Row, rivals: Sequence[Rival]) -> str:
    def names(some: Iterable[Rival]) -> str:
        return listed([value_name(knob, one["design"][knob]) for one in some], "or")

    unsold = [one for one in rivals if one["design"]["maturity"] != "shipping"]
    sold = names(one for one in rivals if one not in unsold)
    pays, does_not = (names(one for one in unsold if one["ahead"] == ahead) for ahead in (True, False))
    return (
        f"{fmt.label(knob)}: take {value_name(knob, best[knob])}{f', rather than {sold}' * bool(sold)}."
        + f" The best with {pays} would win, but cannot be bought today." * bool(pays)
        + f" The best with {does_not} cannot be bought today, and would not win." * bool(does_not)
    )


def _edge(edge: Edge) -> str:
    value, way = value_name(edge["knob"], edge["value"]), "higher" if edge["side"] == "most" else "lower"
    return (
        f"It lies at the edge of your range: {value} is the {edge['side']} that the file allows for "
        f"{edge['knob']}, and a {way} value may be better."
    )


def _ruled_out(one: RuledOut) -> str:
    knob, value = one["knob"], one["value"]
    name = value_name(knob, value) if knob in ("option", "accelerator") else _setting(knob, value)
    if one["why"] == "not scored":
        return f"No design with {name} was scored; add --resume with more --trials."
    why = "it cannot be bought today" if one["why"] == "not on sale" else "even its nearest design fails"
    reason = f": {one['reason'].rstrip('.')}" if one["reason"] else ""
    return f"{name} is ruled out, as {why}{reason}."


def _renting(space: Space, found: Recommendation) -> Iterator[str]:
    """Where what the work costs is an objective, and the sentence does not already say to rent."""
    best = found["design"]
    if renting_wins(space, best):
        return
    for own in _RENTED.keys() & {*plain_objectives(space)}:
        rows = [row for row in (best, *(one["design"] for one in found["rivals"])) if row[_RENTED[own]]]
        row = min(rows, key=itemgetter(_RENTED[own]), default=None)
        if row and row[_RENTED[own]] < (1 - space.advice.margin) * best[own]:
            rent, owned = (fmt.value(own, usd, with_unit=True) for usd in (row[_RENTED[own]], best[own]))
            name = headline({**row, "option": None})
            yield f"Renting {name} would give a lower {lower_title(own)}: {rent}, against {owned}."


def _owning(space: Space, existing: Designs, best: Row) -> Iterator[str]:
    owned = existing.row(0)
    if replaced := [_setting(knob, owned[knob]) for knob in _REPLACED if owned[knob] != best[knob]]:
        yield f"What you own has {listed(replaced)}; those parts are replaced, and the new money covers that."
    if _RENTED.keys() & {*plain_objectives(space)}:
        yield "What the work costs counts your parts at today's prices, but leaving one out saves no cash."


def _pauses(space: Space, found: Recommendation) -> Iterator[str]:
    best = found["design"]
    if space.quoted(best)["price_usd"] is None:  # what is quoted is sold
        yield from filter(None, [unconfirmed_words(space.catalog, best)])
    if best["delivery_days"] and best["power_kw"] > LARGE_KW:
        power = fmt.value("power_kw", best["power_kw"], with_unit=True)
        yield f"The delivery time is that of a mid-size order, with {power} of hall to hand: ask for dates."
    if best["evidence"] in THIN_EVIDENCE:
        yield f"Its speed {THIN_EVIDENCE[best['evidence']]}: run your job on it before you sign."
    if (best["lead_over_published"] or 0) > USUAL_LEAD:
        yield f"{lead_words(best)}: do not count on that lead."
    yield from space.workload.software_cautions(space.catalog, best)
    if row := found["overtaken"]:
        theirs, own = (
            fmt.value("days_to_result", one["days_to_result"], with_unit=True) for one in (row, best)
        )
        way = (
            "slower, but has its result sooner"
            if row["days_to_result"] < best["days_to_result"]
            else "faster, but has its result later"
        )
        yield (
            f"Delivery reverses a ranking: {_name(row)}, design {_short(row)}, trains {way}, "
            f"{theirs} from the order against {own}."
        )
    existing = space.premises().existing
    yield from _owning(space, existing, best) if existing is not None else _renting(space, found)
    told = {(knob, one["design"][knob]) for knob, rivals in found["answers"].items() for one in rivals}
    yield from map(_edge, found["edges"])
    yield from map(_ruled_out, (one for one in found["ruled_out"] if (one["knob"], one["value"]) not in told))
    yield from [_CHANGED] * found["model_changed"]


def departure(one: Departure) -> str:
    """What it saves, what it risks, and what it loses on other work."""
    own, undone = one["values"], one["undone"]
    columns = [name for name in own if name != "p_within_limits"]
    gains = f"gives {_against(columns, own, undone)}" if undone else "is needed for the work to run at all"
    if undone and one["violated"]:
        gains += f", without which the limit on {lower_title(one['violated'])} breaks"
    elif one["keeps_odds"]:
        gains += f", without which the odds fall to {percent(undone['p_within_limits'])}"
    absent = ", which the file does not offer" * (not one["offered"])
    lost = [
        f"cannot run {loss['work']}"
        if loss["slower"] is None
        else f"takes {_longer(loss['slower'])} for {loss['work']}"
        for loss in one["other_work"]
        if loss["slower"] is None or loss["slower"] >= SLOWER
    ]
    tried = listed([loss["work"] for loss in one["other_work"]], "or")
    elsewhere = (
        f" On other work, it {listed(lost)}." if lost else f" It loses under 1% for {tried}." * bool(tried)
    )
    risk = f" Risk: {'; '.join(one['risks'])}." * bool(one["risks"])
    step = f"{_setting(one['knob'], one['value'])}, against {setting(one['reference'])}{absent}"
    if name := one["driver"]:
        more = one["more_gpu_hours"][name]
        change = f"{relative(abs(more))} {'more' if more > 0 else 'fewer'}"
        gains += f". It matters most to {name}, which takes {change} GPU-hours"
    return f"{step}, {gains}.{risk}{elsewhere}"


def _given(found: Recommendation) -> Iterator[str]:
    for knob, risks in found["given"].items():
        risk = f" Risk: {'; '.join(risks)}." * bool(risks)
        yield f"{_setting(knob, found['design'][knob])}, which the file fixes.{risk}"


def _longer(share: float) -> str:
    return f"{1 + share:,.1f} times as long" if share >= 1 else f"{relative(share)} longer"


def verdict_of(run: Run) -> Verdict | None:
    if (found := recommendation_of(run)) is None:
        return None
    space, best = run.space, found["design"]
    own = [one for one in found["departures"] if one["design_id"] == best["design_id"]]
    return Verdict(
        sentence=sentence(space, best, run.draws),
        design=f"Design {_short(best)}: {best['description']}.",
        answers=[_answer(knob, best, rivals) for knob, rivals in found["answers"].items() if rivals],
        reasons=[
            _rule(space, found),
            *driver_words(found["shares"], found["drivers"]),
            *_pauses(space, found),
        ],
        beside=list(_beside(space, found)),
        departures=[*map(departure, own), *_given(found)],
        other_departures=[
            f"On {_short(one)}, {departure(one)}" for one in found["departures"] if one not in own
        ],
    )


def verdict_json(run: Run) -> dict[str, Any] | None:
    found, said = recommendation_of(run), verdict_of(run)
    return {"sentence": said.sentence, **found, "words": said._asdict()} if found and said else None
