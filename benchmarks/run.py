"""Install the peers apart from the project, then run each comparison side by side.

python benchmarks/run.py [SUITE[:PART] ...] [--cifar FOLDER]
"""

import argparse
import subprocess
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUITES = ("photos", "resnet", "elsewhere", "training", "evaluation", "smallest", "models", "digits")
SUITES += ("sizes", "tricks")
ON_CIFAR = ("hardening", "loops", "records")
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
    suites = args.suites or [*SUITES, *ON_CIFAR * bool(args.cifar)]
    for suite in (each.partition(":")[0] for each in suites):
        if suite not in SUITES + ON_CIFAR:
            parser.error(f"there is no suite {suite}")
        if suite in ON_CIFAR and not args.cifar:
            parser.error(f"the suite {suite} needs --cifar FOLDER")

    environment = HERE / "work" / "venv"
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "-e", HERE.parent, "-r", HERE / "requirements.txt"], check=True)
    subprocess.run([*install, "--no-deps", *WITHOUT_DEPENDENCIES], check=True)
    for suite, *parts in (each.split(":") for each in suites):
        data = [args.cifar] if suite in ON_CIFAR else []
        subprocess.run([python, HERE / f"{suite}.py", *data, *parts], check=True)


if __name__ == "__main__":
    main()
