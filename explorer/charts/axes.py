"""What the charts, which are Vega-Lite specifications, share: look, colours and axes with units."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from explorer.wording import currency
from explorer.words import format as fmt

Spec = dict[str, Any]

VEGA_LITE = "6.4"
INK, SOFT_INK, RULE, LIMIT = "#1c2430", "#5b6675", "#e4e8ee", "#8a2b2b"
OTHER = "#8b95a3"
# Okabe and Ito's colours, which stay apart under every common colour blindness. Yellow is last: it is faint.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442")

CONFIG: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "axis": {
        "gridColor": RULE, "domainColor": OTHER, "tickColor": OTHER, "labelColor": SOFT_INK,
        "titleColor": INK, "labelFontSize": 12, "titleFontSize": 13, "titlePadding": 10, "labelFlush": False,
    },
    "legend": {"labelFontSize": 12, "titleFontSize": 12, "labelColor": INK, "titleColor": INK},
    "title": {
        "anchor": "start", "color": INK, "fontSize": 17, "subtitleFontSize": 12, "subtitleColor": SOFT_INK,
        "subtitlePadding": 6, "subtitleLineHeight": 17, "offset": 14,
    },
    "text": {"color": INK, "fontSize": 12},
}  # fmt: skip


class Axis(NamedTuple):
    column: str
    low: float
    high: float
    log: bool
    title: str = ""  # where the column's own would not do

    def share(self, value: float) -> float:
        """How far along the axis a value lies."""
        along = math.log if self.log else float
        return (along(value) - along(self.low)) / (along(self.high) - along(self.low))

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    @property
    def _money(self) -> tuple[str, float]:
        """Its sign, and the dollars in one unit that is shown."""
        return (currency().sign, currency().usd) if fmt.unit(self.column).startswith("USD") else ("", 1)

    def _axis(self, value: str) -> Spec:
        title, (sign, usd) = (self.title or fmt.label(self.column)) + " · log scale" * self.log, self._money
        if fmt.is_share(self.column):
            return {"title": title, "format": "~%"}
        return {"title": title, "labelExpr": _tick_label(value, sign, self.high / usd)}

    def encoding(self, field: str, ticks: int = 8, zoom: str = "") -> Spec:
        """`zoom` names the selection that the scale is bound to, if any."""
        usd = self._money[1]
        axis, shown = (
            self._axis(f"(datum.value / {usd!r})"),
            self._replace(low=self.low / usd, high=self.high / usd),
        )
        if self.log or usd != 1:  # round in the currency that is shown
            values = [
                usd * one for one in (shown._log_ticks(ticks) if self.log else shown._even_ticks(ticks))
            ]
            zoomed = self._zoomed_ticks(f"{zoom}.{field}", ticks)
            axis["values"] = {"expr": f"{zoom}.{field} ? {zoomed} : {values}"} if zoom else values
            axis["labelOverlap"] = "greedy"
        else:
            axis["tickCount"] = ticks
        scale = {"type": "log" if self.log else "linear", "domain": [self.low, self.high], "nice": False}
        return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}

    def free_encoding(self, field: str) -> Spec:
        """For values that change, and that come in the currency that is shown."""
        axis = self._axis("datum.value") | {"tickCount": 5, "labelOverlap": "greedy", "labelSeparation": 10}
        scale = ({"type": "log"} if self.log else {"zero": False}) | {"nice": False, "padding": 16}
        return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}

    def _zoomed_ticks(self, ends: str, most: int) -> str:
        """A Vega expression: even ticks, but on a log axis over a wide range 1, 2 and 5 times each power."""
        usd = self._money[1]
        least = f"(span({ends}) / {usd * most!r})"
        power = f"pow(10, floor(log({least}) / LN10))"
        step = f"({usd!r} * {power} * ({least} > 5 * {power} ? 10 : {least} > 2 * {power} ? 5 : 2))"
        even = f"sequence(ceil({ends}[0] / {step}) * {step}, {ends}[1], {step})"
        if not self.log:
            return even
        wide = self._replace(low=self.low / usd / 1e4, high=self.high / usd * 1e4)._log_ticks(99)
        return f"({ends}[1] > 10 * {ends}[0] ? {[usd * one for one in wide]} : {even})"

    def _even_ticks(self, most: int) -> list[float]:
        least = (self.high - self.low) / (most + 1)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(times * power for times in (1, 2, 5, 10) if times * power >= least)
        return [step * at for at in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def _log_ticks(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = [step * 10.0**power for power in powers for step in steps]
            if len(ticks := [tick for tick in ticks if self.holds(tick)]) <= most + 1:
                break
        return ticks


def _tick_label(value: str, sign: str, high: float) -> str:
    """A Vega expression."""
    large, plain = f"replace(format({value}, '$.6~s'), 'G', 'B')", f"format({value}, '$,.6~r')"
    if sign and high < 20:
        whole_cents = f"abs(100 * {value} - round(100 * {value})) < 1e-6"
        plain = f"({whole_cents} ? format({value}, '$.2f') : {plain})"
    text = f"abs({value}) > 999.999 ? {large} : {plain}" if sign or high > 1e6 else plain
    return f"replace({text}, '$', '{sign}')"


def axis_for(
    column: str, needed: Sequence[float], wanted: Iterable[float] = (), *, log_from: float = 18
) -> Axis:
    """An axis over all that is needed, and as much of what is wanted as leaves that well in view.

    It is logarithmic once what is needed spans the factor `log_from`.

    >>> axis_for("gpus", [100, 200], [210, 9000]).high < 400
    True
    """
    low, high = min(needed, default=0.0), max(needed, default=1.0)
    log = low > 0 and high / low > log_from
    if log:
        low, high = math.log(low), math.log(high)
        wanted = [math.log(value) for value in wanted if value > 0]
    reach = 0.25 * (high - low) if log else max(0.4 * (high - low), abs(high) - (high - low))
    near = [value for value in wanted if low - reach <= value <= high + reach]
    low, high = min([low, *near]), max([high, *near])
    margin = 0.07 * (high - low) or 0.1 * abs(high) or 1.0
    if log:
        return Axis(column, math.exp(low - margin), math.exp(high + margin), log)
    from_zero = 0 <= low < 0.2 * high
    return Axis(column, 0.0 if from_zero else low - margin, high + margin, log)


def clipped(text: str, length: int) -> str:
    """Printable, and no longer than this."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[: length + 1])
    return text if len(text) <= length else text[: length - 1] + "…"
