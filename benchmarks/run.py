"""Install the peers apart from the project, then run each comparison side by side.

python benchmarks/run.py [SUITE ...] [--cifar FOLDER]
"""

import argparse
import subprocess
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUITES = (
    "photos",
    "resnet",
    "elsewhere",
    "training",
    "evaluation",
    "smallest",
    "models",
    "digits",
    "tricks",
)
# These ask for torchvision, which nothing measured here uses.
WITHOUT_DEPENDENCIES = (
    "pyautoattack==0.2.0",
    "torchattacks==3.5.1",
    "timm==1.1.0",
    "adv-lib==0.2.8",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--cifar", help="CIFAR-10, as train/ and test/ class folders")
    args = parser.parse_args()
    suites = args.suites or [*SUITES, *["hardening"] * bool(args.cifar)]
    if unknown := set(suites) - {*SUITES, "hardening"}:
        parser.error(f"there is no suite {unknown.pop()}")
    if "hardening" in suites and not args.cifar:
        parser.error("the suite hardening needs --cifar FOLDER")

    environment = HERE / "work" / "venv"
    venv.create(environment, with_pip=True)
    python = environment / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "-e", HERE.parent, "-r", HERE / "requirements.txt"], check=True)
    subprocess.run([*install, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)
    for suite in suites:
        data = [args.cifar] if suite == "hardening" else []
        subprocess.run([python, HERE / f"{suite}.py", *data], check=True)


if __name__ == "__main__":
    main()
