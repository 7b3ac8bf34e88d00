import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pyimagesearch.cli.figures import draw_training
from pyimagesearch.defenses.checkpoints import History
from pyimagesearch.errors import InputError
from pyimagesearch.files import check_output, write_json

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's devices")


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_is_written_through_and_the_file_stays_private(link):
    Path("real.json").touch(0o600)
    link(Path("link.json"), "real.json")
    write_json("link.json", 1)
    assert Path("link.json").samefile("real.json")
    assert Path("real.json").read_text() == "1\n"
    assert stat.S_IMODE(Path("real.json").stat().st_mode) == 0o600


def test_a_pipe_is_written_through():
    os.mkfifo("pipe")
    check_output(Path("pipe"))
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_text)
        write_json("pipe", 1)
    assert (received.result(), Path("pipe").is_fifo()) == ("1\n", True)


@pytest.mark.parametrize("name", ["f.pdf", "f.png", "f.svg"])
def test_a_full_disk_is_named(name):
    Path(name).symlink_to("/dev/full")
    with pytest.raises(InputError, match=f"{name}: No space left"):
        draw_training(name, {"model": History([{"loss": 1, "accuracy": 1}], best_epoch=1)})
    assert Path(name).is_char_device()


def test_a_folder_that_refuses_files_is_asked_once(monkeypatch):
    """On Windows, `tempfile` takes this refusal for a clash of names, and tries the next."""
    attempts = []

    def deny(path, *_, **__):
        attempts.append(path)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Permission denied"):
        patch.setattr(os, "open", deny)
        check_output(Path("out.png"))
    assert [Path(path).name[:6] for path in attempts] == [".draft"]
