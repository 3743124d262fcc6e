"""The report in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from dcabench.analysis.page import write_report
from made_up_runs import make_lawful

# Chrome first: on GitHub's Ubuntu runners, Chromium has no usable sandbox.
CHROMIUM = next(filter(None, map(shutil.which, ("google-chrome", "chromium"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
NAME = "<i>mine</i>" + "x" * 60
# The report's policy lets no other script in, so the probe looks from a page around it.
PROBE = """<iframe src="report.html" style="width: 360px; height: 700px"></iframe><pre></pre>
<script>
onload = () => {
  const frame = frames[0], page = frame.document, all = (q) => [...page.querySelectorAll(q)];
  const table = page.getElementById("measurements");
  const heading = [...table.rows[0].cells].find((th) => th.textContent == "ms per document");
  const sort = () => {
    heading.firstChild.click();
    return [...table.tBodies[0].rows].map((r) => parseFloat(r.cells[heading.cellIndex].innerHTML));
  };
  const folded = () => all("details:not([open])").length;
  const found = {rising: sort(), falling: sort(), folded: [folded()]};
  frame.dispatchEvent(new Event("beforeprint"));
  found.folded.push(folded());
  found.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  frame.dispatchEvent(new Event("afterprint"));
  found.folded.push(folded());
  found.images = all("img").map((image) => image.naturalWidth);
  found.italics = all("i").length;
  found.cells = all("td").map((cell) => cell.textContent);
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"""


def chromium(folder, *arguments):
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={folder / 'profile'}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [CHROMIUM, *flags, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    run = make_lawful(methods=("dca", "deep-ed", NAME), backends=["tuned"], name=NAME, batch_size=2)
    write_report([run], folder / "report.html")
    return folder


def test_sorting_figures_names_and_a_phones_width(folder):
    (folder / "probe.html").write_text(PROBE)
    address = (folder / "probe.html").as_uri()
    dump = chromium(folder, "--allow-file-access-from-files", "--dump-dom", address)
    found = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dump)[1]))
    assert len(found["rising"]) == 21
    assert found["rising"] == sorted(found["rising"]) == found["falling"][::-1]
    assert found["overflow"] == 0
    assert found["folded"][0] == found["folded"][2] > found["folded"][1] == 0
    assert found["images"] == [1100, 1100]
    assert found["italics"] == 0
    assert NAME in found["cells"]


def test_printing(folder):
    chromium(folder, f"--print-to-pdf={folder / 'report.pdf'}", (folder / "report.html").as_uri())
    pdf = (folder / "report.pdf").read_bytes()
    assert pdf.count(b"/Subtype /Image") == 2
    assert 3 <= len(re.findall(rb"/Type /Page\b", pdf)) <= 10
