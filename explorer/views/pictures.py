"""Charts as files, drawn with no browser and no network."""

import os
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from explorer.errors import InputError
from explorer.runs.run import Run
from explorer.views.axes import VEGA_LITE, Spec
from explorer.views.pareto import pareto_spec

if TYPE_CHECKING:
    from altair import VConcatChart

PLOT_FORMATS = (".png", ".svg", ".html")

_END_OF_SCRIPT = "\n/* end of bundle */"  # a file that was cut short lacks it


@cache
def vega_script() -> Markup:
    """Vega, Vega-Lite and Vega-Embed. Bundling them takes seconds, so the result is kept where it can be."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111, never raises
    path = Path(home, "explorer", f"vega-{VEGA_LITE}-{version('vl-convert-python')}.js")
    with suppress(OSError, ValueError):
        if (kept := path.read_text(encoding="utf-8")).endswith(_END_OF_SCRIPT):
            return Markup(kept)
    script = vl_convert.javascript_bundle(vl_version=VEGA_LITE) + _END_OF_SCRIPT
    if path.is_absolute():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(script, encoding="utf-8")
    return Markup(script)


@cache
def templates() -> Environment:
    """Everything that a template is given is escaped."""
    return Environment(
        loader=PackageLoader("explorer.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def page(template: str, charts: dict[str, Spec], **values: Any) -> bytes:
    """A page that draws each chart in the element of that id."""
    text = templates().get_template(template).render(charts=charts, vega=vega_script(), **values)
    return text.encode(errors="xmlcharrefreplace")


def checked_path(out: Path, suffixes: tuple[str, ...]) -> Path:
    """A file that can be written in one of these formats."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name a file, such as {out / ('front' + suffixes[0])}")
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out {out} has no known format; end its name with {' or '.join(suffixes)}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"--out {out}: its folder cannot be made ({error.strerror}); choose another"
        ) from None
    return out


def write_plot(
    run: Run, out: Path, x: str | None = None, y: str | None = None, color: str | None = None
) -> Spec:
    """Write the Pareto plot in the format that the name ends with, and return its specification."""
    suffix = checked_path(out, PLOT_FORMATS).suffix.lower()
    spec = pareto_spec(run, x, y, color)
    if suffix == ".html":
        content = page("plot.html", {"front": spec}, title=run.space.name)
    elif suffix == ".svg":
        content = vl_convert.vegalite_to_svg(spec, vl_version=VEGA_LITE, allowed_base_urls=[]).encode()
    else:
        content = vl_convert.vegalite_to_png(spec, vl_version=VEGA_LITE, scale=1.5, allowed_base_urls=[])
    out.write_bytes(content)
    return spec


def as_altair(spec: Spec) -> "VConcatChart":
    import altair

    return altair.VConcatChart(**spec)
