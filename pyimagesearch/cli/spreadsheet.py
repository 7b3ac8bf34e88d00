"""`--csv`: a row for each image."""

import csv
import io

from ..files import PathLike, atomic
from ..robustness.report import Report

_COLUMNS = ("file", "label", "prediction", "became", "attack", "distance", "proved_distance", "row")


def write_csv(path: PathLike, report: Report) -> None:
    writer = csv.writer(content := io.StringIO())
    writer.writerow(_COLUMNS)
    for image in report.per_image:
        classes = map(report.name_of, (image.label, image.prediction, image.became))
        texts = map(_as_text, (image.file or "", *classes))
        writer.writerow([*texts, image.attack, image.distance, image.proved_distance, image.row])
    text = content.getvalue()
    encoding = "ascii" if text.isascii() else "utf-8-sig"  # Excel needs the mark to read UTF-8
    with atomic(path) as draft:
        draft.write_bytes(text.encode(encoding, "backslashreplace"))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
