"""What only a fresh process shows: imports, start-up noise and the network."""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import keras
import numpy as np
import pytest
from helpers import PIG, environment, python, read_json

COMMANDS = [
    "predict_normal",
    "generate_targeted_adversary",
    "train_adversarial_defense",
    "pyimagesearch.evaluate",
]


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


def test_an_endless_timeout_still_reaches_the_hub(tmp_path):
    asked = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
        settings |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": str(10**9)}
        python("-c", "from pyimagesearch.zoo import hub; hub.read_weights()", **settings)
        hub.shutdown()
    assert asked[0].endswith("/model.safetensors")


def test_a_cache_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = python("-m", "predict_normal", "-i", PIG, HF_HUB_CACHE=str(tmp_path / "file" / "hub"))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "HF_HUB_CACHE" in done.stderr


def test_a_reader_that_leaves_costs_no_results(digit_file):
    flags = ["--model", digit_file, "--limit", "20", "--attacks", "fgsm", "--json", "r.json"]
    command = [sys.executable, "-m", "pyimagesearch.evaluate", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), **pipes) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)
    assert read_json("r.json")["images"] == 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_proofs_for_a_thousand_classes_fit_in_2_gb():
    stack = [keras.layers.Flatten(), keras.layers.Dense(3000, "relu"), keras.layers.Dense(1000)]
    model = keras.Sequential([keras.Input((16, 16, 1)), *stack])
    model.save("wide.keras")
    images = np.random.random((200, 16, 16, 1))
    np.savez("data.npz", x=images, y=model(images).numpy().argmax(axis=1))
    flags = "--model wide.keras --input-range 0 1 --data data.npz --eps 1e-7 --attacks fgsm"
    call = f"from pyimagesearch.evaluate import main; main({flags.split()})"
    out = python("-c", f"{call}; print(open('/proc/self/status').read())").stdout
    assert "proved accuracy" in out
    assert int(out.split("VmHWM:")[1].split()[0]) < 2 * 2**20
