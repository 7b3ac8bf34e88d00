"""`--report`: one self-contained HTML page. `report.html` is its template."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..files import PathLike, atomic
from ..images import Photo, encode
from ..robustness.gallery import Example
from ..robustness.report import Report
from . import wording
from .figures import curve_as_svg


def write_page(path: PathLike, report: Report, notes: Sequence[str] = ()) -> None:
    """`notes` say what was left out of the data."""
    environment = jinja2.Environment(
        autoescape=True,  # class and file names stay text
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["amount"] = lambda distance: wording.amount(report, distance)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    bounds = report.proved_distances
    page = template.render(
        report=report,
        run=report.run,
        notes=notes,
        in_levels=wording.in_levels(report),
        proved_median=None if bounds is None else np.median(bounds),
        comparisons=[wording.comparison(report, change) for change in report.comparisons],
        curve=_address("svg+xml", curve_as_svg(report)),
        classes=wording.class_table(report),
        gallery=[_card(report, example) for example in report.weakest],
    )
    with atomic(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")


def _card(report: Report, example: Example) -> dict[str, Any]:
    change = example.adversary - example.clean
    stretched = 0.5 + change / (2 * np.abs(change).max() + 1e-30)
    pictures = {"original": example.clean, "change": stretched, "result": example.adversary}
    files = {
        title: _address("png", encode(Photo(np.rint(x * 255).astype(np.uint8)), ".png"))
        for title, x in pictures.items()
    }
    return {"image": report.per_image[example.position], "pictures": files}


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
