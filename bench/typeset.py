"""Set LaTeX tables and PDF figures in a two-column A4 article, to see that they fit.

Figures keep their own size. Exits with 1 on an error or an overfull box, and with 2 if there is
nothing to set or no pdflatex.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dcabench.analysis.latex_text import breakable, settable

# Columns of 3.03 inches, in Computer Modern, which is wider than the Times of most conferences.
PREAMBLE = r"""\documentclass[11pt,a4paper,twocolumn]{article}
\usepackage[textwidth=6.3in,textheight=9.7in,columnsep=0.24in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{500}\maxdeadcycles=1000 % for page after page of floats
\begin{document}
"""
FAULT = re.compile(r"! |Overfull \\[hv]box|LaTeX Warning: Float too large|Missing character")
MARK = "typeset file "


def typeset(files: Sequence[Path], out: Path | None = None) -> list[str]:
    """Return the faults, each with its file. `out` gets the article."""
    with tempfile.TemporaryDirectory() as name:
        folder, body = Path(name), []
        for index, file in enumerate(files):
            # Under a name that TeX cannot misread.
            copy = shutil.copyfile(file, folder / f"part{index}{file.suffix}").name
            body.append(rf"\typeout{{{MARK}{index}}}")
            if file.suffix == ".pdf":
                caption = breakable(settable(file.stem), 8)
                body += [
                    rf"\begin{{figure}}[tp]\centering\includegraphics{{{copy}}}",
                    rf"\caption{{{caption}}}\end{{figure}}",
                ]
            else:
                body.append(rf"\input{{{copy}}}")
        (folder / "article.tex").write_text(PREAMBLE + "\n".join([*body, r"\end{document}"]))
        flags = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
        done = subprocess.run(
            ["pdflatex", *flags, "article.tex"], cwd=folder, capture_output=True, check=False
        )
        log = folder / "article.log"
        faults = _faults(log.read_text(errors="replace"), files) if log.exists() else []
        if done.returncode or not (folder / "article.pdf").exists():
            return faults or [f"pdflatex made no article, and exited with {done.returncode}"]
        if out is not None:
            out.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / "article.pdf", out)
        return faults


def _faults(log: str, files: Sequence[Path]) -> list[str]:
    found, current = [], "preamble"
    for line in log.splitlines():
        if line.startswith(MARK):
            current = str(files[int(line.removeprefix(MARK))])
        elif FAULT.match(line):
            found.append(f"{current}: {line}")
    return found


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="searched in depth")
    parser.add_argument("--out", type=Path, metavar="FILE.pdf", help="keep the article")
    arguments = parser.parse_args(argv)
    if not shutil.which("pdflatex"):
        parser.error("no pdflatex; install texlive-latex-base and texlive-latex-recommended")
    files = []
    for folder in arguments.folders:
        found = [file for suffix in ("pdf", "tex") for file in sorted(folder.rglob(f"*.{suffix}"))]
        if not found:
            parser.error(f"no .tex or .pdf file in {folder}")
        files += [f for f in found if not arguments.out or f.resolve() != arguments.out.resolve()]
    faults = typeset(files, arguments.out)
    print(*faults, f"Files: {len(files)}. Faults: {len(faults)}.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
