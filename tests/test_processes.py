"""What only a fresh process shows: imports, start-up noise and the network."""

import os
import subprocess
import sys

import pytest
from helpers import PIG, ROOT

COMMANDS = [
    "predict_normal",
    "generate_targeted_adversary",
    "train_adversarial_defense",
    "pyimagesearch.evaluate",
]


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("module", COMMANDS)
def test_help_does_not_wait_for_tensorflow(module):
    done = python("-X", "importtime", "-m", module, "--help")
    assert "usage:" in done.stdout
    assert "tensorflow" not in done.stderr


def test_cached_weights_need_no_network_and_stderr_stays_empty(resnet):
    done = python("-m", "predict_normal", "-i", PIG, HF_HUB_OFFLINE="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "hog => 341" in done.stdout


def test_no_weights_and_no_network(tmp_path):
    done = python("-m", "predict_normal", "-i", PIG, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "--model FILE" in done.stderr
