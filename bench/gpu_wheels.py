"""Takes dcabench's dependencies to a machine with no network. Needs only Python and pip."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / ".wheels"
_FOR_TESTS = ["pytest", "hypothesis"]
# Large, and tied to each other or to CUDA, so they must be on the GPU's machine already.
_THERE = ["torch", "triton", "numba", "numpy"]
_PLATFORMS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]


def fetch(python: str, machine: str, without: list[str]) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    skipped = {_name(one) for one in [*_THERE, *without]}
    with tempfile.TemporaryDirectory() as folder:
        _pip(
            *("download", "--only-binary=:all:", "--python-version", python, "--dest", folder),
            *(f"--platform={platform}_{machine}" for platform in _PLATFORMS),
            *(one for one in [*wanted, *_FOR_TESTS] if _name(one) not in skipped),
        )
        shutil.rmtree(WHEELS, ignore_errors=True)
        WHEELS.mkdir()
        for wheel in Path(folder).iterdir():
            if _name(wheel.name.partition("-")[0]) not in skipped:
                shutil.move(wheel, WHEELS)
    sizes = {wheel.name.partition("-")[0]: wheel.stat().st_size for wheel in WHEELS.iterdir()}
    largest = sorted(sizes, key=lambda name: -sizes[name])[:4]
    listing = ", ".join(f"{name} {sizes[name] / 2**20:.0f}" for name in largest)
    print(f"{WHEELS}: {len(sizes)} wheels, {sum(sizes.values()) / 2**20:.0f} MiB ({listing})")


def install(site: Path) -> None:
    """Put dcabench and whatever the interpreter lacks into `site`. Its own packages stay."""
    offline = ["install", "--no-index", "--find-links", str(WHEELS)]
    if not WHEELS.is_dir():  # then everything, dcabench included, must be installed
        _pip(*offline[:2], "--dry-run", "dcabench", *_FOR_TESTS)
        return
    report = _pip(*offline, "--dry-run", "--report", "-", str(ROOT), *_FOR_TESTS)
    missing = [one["download_info"]["url"] for one in json.loads(report)["install"]]
    _pip(*offline, "--no-deps", "--no-compile", "--target", str(site), *missing)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _pip(*arguments: str) -> str:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        offline = "--no-index" in arguments
        hint = "; run `bench/gpu.sh wheels` where there is a network, and bring .wheels" * offline
        print(f"error: pip failed{hint}", file=sys.stderr)
        sys.exit(2)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    fetching = commands.add_parser("fetch", prog="bench/gpu.sh wheels")
    fetching.add_argument("--python", default="3.12", help="the GPU machine's (default: 3.12)")
    fetching.add_argument("--machine", default="x86_64", help="its processor (default: x86_64)")
    fetching.add_argument("--without", nargs="+", default=[], metavar="NAME", help="it has these")
    fetching.set_defaults(run=fetch)
    installing = commands.add_parser("install")
    installing.add_argument("site", type=Path)
    installing.set_defaults(run=install)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
