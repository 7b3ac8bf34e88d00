"""A run's state after its latest epoch, in one file: an .npz archive under any name."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, first_line
from ..files import atomic

FORMAT = 2


@dataclass
class History:
    """What a training run did. Epochs count from 1."""

    epochs: list[dict[str, float]] = field(default_factory=list)  # the logs of each
    best_epoch: int | None = None  # the one whose weights the model has, if one was kept
    collapsed: list[int] = field(default_factory=list)

    @property
    def kept(self) -> dict[str, float]:
        """The logs of the best epoch, or else of the last."""
        return self.epochs[self.best_epoch - 1 if self.best_epoch else -1]


@dataclass
class Checkpoint:
    run: dict[str, Any]  # its settings and data. Format 1 did not store them.
    start: str | None  # a digest of the weights that it started from; likewise
    history: History
    arrays: list[np.ndarray]  # the model's variables, the optimiser's, then the best weights

    def write(self, path: Path) -> None:
        facts = {"format": FORMAT, "run": self.run, "start": self.start, **asdict(self.history)}
        with atomic(path) as draft, draft.open("wb") as stream:
            np.savez(stream, *self.arrays, facts=json.dumps(facts))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            facts = dict(json.loads(stored["facts"].item()))
            if facts.pop("format") not in (1, FORMAT):
                raise InputError(f"{path} was written by a newer release; upgrade this one")
            arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
        return Checkpoint(facts.pop("run", {}), facts.pop("start", None), History(**facts), arrays)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or is no checkpoint ({first_line(error)}); "
            "move it away to train this model afresh"
        ) from error
