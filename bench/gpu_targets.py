"""Tables from the results.csv of GPU runs: what was measured, and whether it meets the targets."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

THROUGHPUT, ENERGY = 20, 10  # times better than the reference, at least
METHODS, CANDIDATES = {"dca", "deep-ed", "ment-norm"}, 35
_POINT = ["run", "method", "variant", "device", "candidates", "mentions", "batch_size"]
_MEASURED = ["seconds_per_doc", "gpu_peak_bytes", "joules_per_doc"]


def read_rows(folders: Sequence[Path]) -> pd.DataFrame:
    """The rows of those folders that have a results.csv, with the folder's name as `run`."""
    files = [file for folder in folders if (file := folder / "results.csv").exists()]
    tables = [pd.read_csv(file).assign(run=file.parent.name) for file in files]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def measurements(rows: pd.DataFrame) -> str:
    order = ["run", "backend", "method", "candidates"]
    table = rows.sort_values(order)[[*order, "status", "implementation", *_MEASURED]]
    return table.to_string(index=False, na_rep="-", float_format="{:.4g}".format)


def ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """Reference over tuned, for each point that both finished. Energy may be NaN."""
    rows = rows[rows.status == "ok"]
    reference, tuned = (rows[rows.backend == backend] for backend in ("reference", "tuned"))
    pairs = reference.merge(tuned, on=_POINT, suffixes=("_reference", ""))
    pairs["throughput"] = pairs.seconds_per_doc_reference / pairs.seconds_per_doc
    # Figures from different sensors are not comparable.
    alike = pairs.energy_source_reference == pairs.energy_source
    pairs["energy"] = (pairs.joules_per_doc_reference / pairs.joules_per_doc).where(alike)
    return pairs


def judge(rows: pd.DataFrame) -> tuple[str, bool]:
    """A table, and whether every target was measured and met.

    They apply on a GPU, to batches of documents with AIDA-B's lengths at 35 candidates.
    """
    pairs = ratios(rows)
    targeted = pairs.device.str.startswith("cuda") & pairs.mentions.isna() & (pairs.batch_size > 1)
    targeted &= (pairs.candidates == CANDIDATES) & pairs.method.isin(METHODS)
    table = pairs[["method", "device", "candidates", "batch_size", "implementation"]].assign(
        mentions=pairs.mean_mentions.round(1),
        throughput=[
            _cell(*one, THROUGHPUT) for one in zip(pairs.throughput, targeted, strict=True)
        ],
        energy=[_cell(*one, ENERGY) for one in zip(pairs.energy, targeted, strict=True)],
    )
    lines = ["Times better than the reference:", table.to_string(index=False)] if len(table) else []
    if missing := sorted(METHODS - set(pairs.method[targeted])):
        lines.append(f"Targets not measured on a GPU: {', '.join(missing)}")
    met = (pairs.throughput >= THROUGHPUT) & (pairs.energy >= ENERGY)
    return "\n".join(lines), not missing and bool(met[targeted].all())


def _cell(ratio: float, targeted: bool, target: int) -> str:
    if pd.isna(ratio):
        return "not measured"
    verdict = f" ({'meets' if ratio >= target else 'MISSES'} {target})" if targeted else ""
    return f"{ratio:.1f}{verdict}"


if __name__ == "__main__":
    found = read_rows([Path(folder) for folder in sys.argv[1:]])
    text, all_met = judge(found) if len(found) else ("No folder has a results.csv.", False)
    print(text)
    sys.exit(not all_met)
