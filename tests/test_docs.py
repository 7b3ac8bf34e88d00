"""The manual's snippets and commands, run in a folder that has the files they mention."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PIG, ROOT, python, write_class_folders
from PIL import Image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What each page's snippets must print.
OUTCOMES = {
    "defenses.md": r"^2 0\.[6-9]\d*$",
    "extending.md": r"^(0\.[7-9]\d*|1\.0)\n.*'val_accuracy': 0\.[89]",
    "read-along.md": r"^step: 0, loss: [\s\S]*^normal: 0\.9\d*\nadversarial: 0\.[0-4]",
    "your-model.md": r"^(0\.9\d*|1\.0) 0\.[6-9]\d*$",
    "evaluation.md": r"^\[0\.[3-9]\d*, 0\.[0-2]\d*\] \[\]\n0\.[3-9]\d* \(100, 28, 28, 1\)\n0\.0",
    "your-photo.md": r"^True 189 0\.99\d* \d+$",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = (line.split("&&")[-1] for block in blocks(page, "bash") for line in block.splitlines())
    typed = (shlex.split(line, comments=True) for line in lines)
    ours = (words for words in typed if words[:1] == ["python"] and "benchmarks" not in words[1])
    return [[word for word in words[1:] if word != "-m"] for words in ours]


@pytest.fixture
def readers_files(digit_file, digit_model, digits):
    for folder in ("output", "photos", "hardened"):
        Path(folder).mkdir()
    for copy in ("pig.jpg", "photos/pig.jpg"):
        Image.open(PIG).reduce(2).save(copy, quality=95)  # or --keep-size would be slow
    for copy in ("output/pgd.keras", "output/finetune.keras", "output/undefended.keras"):
        shutil.copy(digit_file, copy)
    shutil.copy(digit_file, "hardened/pgd.keras")
    digit_model.save("mine.keras")
    write_class_folders("images", digits[0][:100], digits[1][:100], "0123456789")
    Image.fromarray(np.uint8(digits[0][0, ..., 0] * 255)).save("digit.png")
    Path("digits.txt").write_text(
        "zero one two three four five six seven eight nine".replace(" ", "\n")
    )


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_snippets_as_typed(page, readers_files):
    Path("page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = python("page.py")
    assert done.returncode == 0, done.stderr[-2000:]
    assert re.search(OUTCOMES[page.name], done.stdout, re.M), done.stdout[-2000:]


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands(page, readers_files, run, short_waves, shared_resnets, monkeypatch):
    monkeypatch.setattr("docs.why.DIGITS", 100)
    for script, *arguments in commands(page):
        if "--limit" in arguments:
            place = arguments.index("--limit") + 1
            arguments[place] = str(min(int(arguments[place]), 40))
        module = importlib.import_module(script.removesuffix(".py").replace("/", "."))
        if script.startswith("train"):
            assert module.parse([*arguments, "--output-dir", "unused"]).defense
        else:
            assert run(module.main, *arguments)[0] == 0, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, _, heading in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8"))
    ):
        file = page.parent / target if target else page
        assert file.exists()
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in file.read_text("utf-8").lower()
