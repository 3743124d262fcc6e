"""The manual's examples run, its commands take their flags, and its links lead somewhere."""

import importlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dcabench
from dcabench.cli import Parser

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
}
# A word after the language is "no-test", for what needs real data, hardware or many minutes, or
# the name under which the reader saves the block.
BLOCK = re.compile(r"^```(sh|python) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:dcabench |-m dcabench\.)(\w+) (.*)")


def examples(page):
    return [block for block in BLOCK.findall(PAGES[page]) if block[1] != "no-test"]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path):
    (tmp_path / "results").symlink_to(ROOT / "results")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, name, code in examples(page):
        if name:
            (tmp_path / name).write_text(code)
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


def test_commands_that_are_not_run_at_least_parse(monkeypatch):
    monkeypatch.setattr(Parser, "run", lambda parser, _, argv: parser.parse_args(argv))
    blocks = [code for text in PAGES.values() for _, _, code in BLOCK.findall(text)]
    commands = COMMAND.findall("\n".join(blocks).replace("\\\n", " "))
    commands = [(name, flags) for name, flags in commands if name != "import"]
    assert len(commands) > 15
    for name, flags in commands:
        words = shlex.split(flags.partition("||")[0], comments=True)
        importlib.import_module(f"dcabench.{name}").main(words)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", PAGES[page])):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text(encoding="utf-8")), link


def test_the_public_api_is_documented():
    for name in dcabench.__all__:
        assert getattr(dcabench, name).__name__ == name
        assert f"`{name}" in PAGES["docs/commands.md"]
