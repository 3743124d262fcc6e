"""Takes dcabench's dependencies to a machine with no network. Installing needs only pip."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / ".wheels"
MOST_BYTES = 40 * 2**20
# Large, so the GPU's machine must have them, with all that they need.
USUAL = ("torch", "triton", "numba", "numpy", "scipy", "pandas", "matplotlib", "scikit-learn")
_FOR_TESTS = ["pytest", "pytest-xdist", "hypothesis"]
_PLATFORMS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]


def fetch(python: str, machine: str, also: list[str]) -> None:
    """Bundle what pyproject.toml names, and what that needs, apart from the usual packages."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    with tempfile.TemporaryDirectory() as folder:
        _download([*wanted, *_FOR_TESTS], set(USUAL) - set(also), python, machine, Path(folder))
        sizes = {wheel.name: wheel.stat().st_size for wheel in Path(folder).glob("*.whl")}
        total, largest = sum(sizes.values()), max(sizes, key=sizes.__getitem__)
        summary = f"{len(sizes)} wheels, {total / 2**20:.1f} MiB; the largest is {largest}"
        if total > MOST_BYTES and not also:
            _fail(f"the bundle is over {MOST_BYTES / 2**20:g} MiB: {summary}")
        WHEELS.mkdir(exist_ok=True)
        for wheel in WHEELS.glob("*.whl"):
            wheel.unlink()
        for name in sizes:
            shutil.move(Path(folder, name), WHEELS)
    print(f"{WHEELS}: {summary}")


def _download(wanted: Iterable[str], skip: set[str], python: str, machine: str, to: Path) -> None:
    """Follow requirements level by level. pip would also fetch those of the skipped packages."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    target = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    target |= {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": machine}
    options = ["--no-deps", "--prefer-binary", "--python-version", python, "--dest", str(to)]
    options += [f"--platform={platform}_{machine}" for platform in _PLATFORMS]
    seen = set(skip)
    while fresh := [
        one
        for one in map(Requirement, wanted)
        if canonicalize_name(one.name) not in seen
        and (one.marker is None or one.marker.evaluate(target))
    ]:
        seen |= {canonicalize_name(one.name) for one in fresh}
        _pip("download", *options, *(f"{one.name}{one.specifier}" for one in fresh))
        for source in to.glob("*.tar.gz"):  # some pure-Python packages publish no wheel
            _pip("wheel", "--no-deps", "--wheel-dir", str(to), str(source))
            source.unlink()
        found = distributions(path=[str(wheel) for wheel in to.glob("*.whl")])
        wanted = [requirement for package in found for requirement in package.requires or []]


def install(site: Path) -> None:
    """Put dcabench and whatever the interpreter lacks into `site`. Its own packages stay."""
    offline = ["install", "--no-index", "--find-links", str(WHEELS)]
    if not WHEELS.is_dir():  # then everything, dcabench included, must be installed
        _pip(*offline[:2], "--dry-run", "dcabench", *_FOR_TESTS)
        return
    report = _pip(*offline, "--dry-run", "--report", "-", str(ROOT), *_FOR_TESTS)
    missing = [one["download_info"]["url"] for one in json.loads(report)["install"]]
    _pip(*offline, "--no-deps", "--no-compile", "--target", str(site), *missing)


def _pip(*arguments: str) -> str:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        hint = "; run `bench/gpu.sh wheels [--also NAME]` with a network, and bring .wheels"
        _fail("pip failed" + hint * ("--no-index" in arguments))
    return done.stdout


def _fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    fetching = commands.add_parser("fetch", prog="bench/gpu.sh wheels")
    add = fetching.add_argument
    add("--python", default="3.12", help="the GPU machine's (default: 3.12)")
    add("--machine", default="x86_64", help="its processor (default: x86_64)")
    add("--also", nargs="+", default=[], choices=USUAL[2:], help="usual packages that it lacks")
    fetching.set_defaults(run=fetch)
    installing = commands.add_parser("install")
    installing.add_argument("site", type=Path)
    installing.set_defaults(run=install)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
