"""The manual's examples run, its flags and settings exist, and its links lead somewhere."""

import dataclasses
import importlib
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pandas as pd
import pytest

import dcabench
from dcabench.cli import Parser

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
}
TUTORIAL = "docs/tutorial.md"
# A word after the language is "no-test", for what needs real data, hardware or many minutes, or
# the name under which the reader saves the block.
BLOCK = re.compile(r"^```(sh|python|json) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(?:dcabench |-m dcabench\.)(\w+) (.*)")
# From the table of commands.
COMMANDS = re.findall(r"^\| \[`(\w+)`\]", PAGES["docs/commands.md"], re.MULTILINE)
FLAG = re.compile(r"--[a-z][a-z-]*(?![\w-]|\.\w)")  # not spaCy's --dotted.names


def examples(page):
    """The blocks that a reader runs or saves."""
    return [
        (language, name, code)
        for language, name, code in BLOCK.findall(PAGES[page])
        if name != "no-test" and (name or language != "json")
    ]


def follow(page, folder):
    """Do in `folder` what the page says."""
    (folder / "results").symlink_to(ROOT / "results")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, name, code in examples(page):
        if name:
            (folder / name).write_text(code, encoding="utf-8")
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != TUTORIAL])
def test_examples_run(page, tmp_path):
    follow(page, tmp_path)


@pytest.mark.slow
def test_the_tutorial_ends_as_it_says(tmp_path):
    follow(TUTORIAL, tmp_path)
    rows = pd.read_csv(tmp_path / "run" / "results.csv").query("candidates == 3")
    assert sorted(rows["accuracy"]) == pytest.approx([1 / 3, 1 / 3, 1])  # prior has two backends
    for output in re.findall(r"`((?:run|figures)/[\w.]+)`", PAGES[TUTORIAL]):
        assert (tmp_path / output).is_file(), output


def test_commands_that_are_not_run_at_least_parse(monkeypatch):
    monkeypatch.setattr(Parser, "run", lambda parser, _, argv: parser.parse_args(argv))
    blocks = [code for text in PAGES.values() for _, _, code in BLOCK.findall(text)]
    commands = COMMAND.findall("\n".join(blocks).replace("\\\n", " "))
    commands = [(name, flags) for name, flags in commands if name != "import"]
    assert len(commands) > 15
    for name, flags in commands:
        words = shlex.split(flags.partition("||")[0], comments=True)
        importlib.import_module(f"dcabench.{name}").main(words)


def quoted(text):
    """What a page puts between backticks, outside its blocks."""
    return re.findall(r"`([^`]+)`", re.sub(r"(?sm)^```.*?^```", "", text))


def test_flags_in_the_text_exist(monkeypatch):
    monkeypatch.setattr(Parser, "run", lambda parser, *_: parser.format_usage())
    texts = [importlib.import_module(f"dcabench.{name}").main([]) for name in COMMANDS]
    scripts = filter(Path.is_file, ROOT.glob("bench/*"))
    texts += [path.read_text(encoding="utf-8") for path in scripts]
    known = {"--help", *FLAG.findall(" ".join(texts))}
    for page in ROOT.glob("docs/*.md"):
        # Single quotes hold another program's command line.
        spans = [re.sub("'.*'", "", span) for span in quoted(PAGES[f"docs/{page.name}"])]
        assert not set(FLAG.findall(" ".join(spans))) - known, page.name


def test_every_setting_is_documented():
    words = set(re.findall(r"\w+", " ".join(quoted("\n".join(PAGES.values())))))
    methods = entry_points(group="dcabench.methods")
    assert "dca" in methods.names
    for entry in methods:
        for kind in (entry.load().settings, entry.load().training):
            names = {field.name for field in dataclasses.fields(kind)} if kind else set()
            assert names <= words, entry.name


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
        assert getattr(dcabench, name).__name__ in (name, "Annotated")
        assert f"`{name}" in PAGES["docs/commands.md"]
