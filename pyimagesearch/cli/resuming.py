"""`--resume` in the attack script: files that are there already are judged again, and kept."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2

from ..adversary import Settings
from ..classifier import Classifier
from ..errors import InputError
from ..images import JPEG_QUALITY, JPEG_SUFFIXES, read_photo
from ..photo.results import Adversary, goals_for, judge
from ..photo.views import Canvas, View, canvas_for
from . import info
from .attack_log import AttackLog


def keep_earlier_results(
    log: AttackLog,
    models: Mapping[str, Classifier],
    classes: tuple[int | None, ...],
    settings: Settings,
) -> None:
    """A file that is no result of these settings is that photo's error, and is left alone."""
    inputs, outputs = log.inputs, log.outputs
    inputs.earlier = _read_records(inputs.json)
    for path, output in outputs.items():
        if not output.exists(follow_symlinks=False):
            continue
        record, used = inputs.earlier.get(str(path), {}), settings
        with inputs.going_on(path):
            canvas = canvas_for(read_photo(path), [*models.values()], settings)
            if read_photo(output).pixels.shape[:2] != canvas.base.shape[:2]:
                raise _not_ours(output, "has another size")
            if settings.smallest:  # which the file itself cannot show
                if "levels" not in record:
                    raise InputError(f"the smallest budget for {output} is in no --json; move it")
                used = replace(settings, eps=min(record["levels"] / 255, settings.eps or 1))
            goals = goals_for(models, canvas, *classes)
            result = judge(models, canvas, output.read_bytes(), goals, used)
            if not _is_in_budget(result, canvas):
                raise _not_ours(output, f"is not within {result.levels}/255 of this photo")
            if settings.transfer and result.largest_change < result.levels:
                raise _not_ours(output, "does not spend the whole budget, as --transfer does")
            if not result.success:
                raise _not_ours(output, "does not reach this goal")
        if path not in inputs.records:
            info(f"keeping {output}; to attack {path} again, move it")
            result = replace(result, losses=record.get("losses", []))
            log.record(path, result)
            log.print(path, result)


def _is_in_budget(result: Adversary, canvas: Canvas) -> bool:
    """A JPEG is judged by its mean change, beside what compression does to the photo alone."""
    if result.suffix not in JPEG_SUFFIXES:
        return result.largest_change <= result.levels
    compressed = View(canvas.base).as_jpeg(canvas.qualities[0] or JPEG_QUALITY).pixels
    change, error = (cv2.absdiff(canvas.base, x).mean() for x in (result.image, compressed))
    return bool(change <= error + result.levels + 1)


def _not_ours(output: Path, reason: str) -> InputError:
    return InputError(f"{output} {reason}; move it, or resume with the flags that made it")


def _read_records(file: Path | None) -> dict[str, dict]:
    """By input. A file that holds none is about to be replaced, as the user asked."""
    with suppress(ValueError, TypeError, KeyError):
        if file and file.is_file():
            return {record["input"]: record for record in json.loads(file.read_bytes())}
    return {}
