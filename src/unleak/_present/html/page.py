"""Fills the page's template, and packs its styles and scripts into it."""

from __future__ import annotations

import base64
import hashlib
import re
import shlex
from importlib.resources import files

import jinja2
from markupsafe import Markup

from ..._report import words
from ..._report.model import Report
from .. import phrases
from ..diff import fix_rows
from ..messages import printable
from .charts import charts
from .icicle import trees
from .listing import Listings, highlight
from .paths import pictures
from .tiles import tiles

_STYLES = ("vendor/uplot/uPlot.min.css", "assets/page.css", "assets/figures.css")
_SCRIPTS = (
    "vendor/uplot/uPlot.iife.min.js",
    "assets/page.js",
    "assets/charts.js",
    "assets/icicle.js",
)


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        size=words.size, plural=words.plural, growth=phrases.describe_growth, prose=_prose
    )
    listings = Listings(report)
    environment.globals.update(
        phrases=phrases, fix_rows=fix_rows, highlight=highlight, listings=listings
    )
    script = f"/*\n{_asset('vendor/uplot/LICENSE')}*/\n" + "\n".join(map(_asset, _SCRIPTS))
    return environment.get_template("page.html").render(
        report=report,
        subject=shlex.join(report.command) or report.record or "",
        tiles=tiles(report),
        charts=charts(report),
        pictures=pictures(report),
        trees=trees(report.peak),
        style=Markup("\n".join(map(_asset, _STYLES))),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _prose(text: str, holder: str | None = None) -> Markup:
    """Sets the holder's name, and anything in backticks, as code."""
    # A holder such as `total` is also a plain word, so it counts only where the sentence starts.
    name = re.escape(printable(holder)) if holder else "(?!)"
    start = "^" if holder and holder.isalpha() else r"(?<![\w.])"
    pieces = re.split(rf"(`[^`]+`|{start}{name}(?!\w))", printable(text))
    return Markup().join(
        Markup("<code>{}</code>").format(piece.strip("`")) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )
