"""How the time divides between a transformer and global inference."""

from dcabench.analysis.formatting import SeriesKey, ordered_series, size_label
from dcabench.analysis.setups import Setup
from dcabench.core.declarations import GLOBAL_INFERENCE, TRANSFORMER
from dcabench.core.records import Manifest, Record


def group_share(manifest: Manifest, record: Record, group: str) -> float | None:
    """Of the time. None where the record marks no stage of the group."""
    names = {stage.name for stage in manifest.stages or () if stage.group == group}
    shares = [share for name, share in record.stage_shares.items() if name in names]
    return sum(shares) if shares and record.status == "ok" else None


def staged_records(setup: Setup) -> list[Record]:
    """Each series at its largest size with stages, if a transformer runs in any of them."""
    series = ordered_series(record.point for record in setup.ranked)
    staged = ([r for r in setup.of(one) if r.status == "ok" and r.stage_shares] for one in series)
    largest = [records[-1] for records in staged if records]
    read = any(group_share(setup.run.manifest, record, TRANSFORMER) for record in largest)
    return largest if read else []


def global_share_sentences(setup: Setup) -> list[str]:
    """One for each size at which a series with both a transformer and global inference ends."""
    by_size: dict[str, list[str]] = {}
    for record in staged_records(setup):
        share = group_share(setup.run.manifest, record, GLOBAL_INFERENCE)
        if share is not None and group_share(setup.run.manifest, record, TRANSFORMER):
            words = f"{share:.1%} for {SeriesKey.of(record.point).label}"
            by_size.setdefault(size_label(record.point), []).append(words)
    return [
        setup.about(
            f"Once a transformer reads the text, global inference's share of the time at {size} "
            f"is {'; '.join(shares)}."
        )
        for size, shares in by_size.items()
    ]
