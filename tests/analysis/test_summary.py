from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.analysis.summary import closing_table
from made_up_runs import make_failure, make_point, make_record, make_run, make_sweep


def timed(method, backend, seconds, spread=(0.99, 1, 1.01), **changes):
    point = make_point(method=method, backend=backend, **changes)
    return make_record(point, [seconds * factor for factor in spread])


def row(table, start):
    (line,) = [line for line in table.splitlines() if line.strip().startswith(start)]
    return " ".join(line.split())


def test_ratios_describe_the_row_and_ties_are_marked():
    run = make_run(
        [
            timed("dca", "reference", 0.04),
            timed("dca", "tuned", 0.01),
            timed("deep-ed", "reference", 0.0401),
            timed("deep-ed", "tuned", 0.02),
        ]
    )
    table = closing_table(run)
    assert row(table, "ms/doc") == "ms/doc 95% interval peak MiB vs reference vs dca vs dca tuned"
    assert row(table, "dca tuned") == "dca tuned 10.0 9.75-10.3 3.0 4.00x faster"
    assert row(table, "deep-ed tuned").endswith("x faster 2.00x slower 2.00x slower")
    assert row(table, "deep-ed reference").endswith("tie (0.998x) 4.01x slower")
    assert table.count("no RAPL sensor") == 1


def test_one_process_claims_neither_a_tie_nor_certainty():
    run = make_run([timed("dca", "tuned", 0.02, [1]), timed("local", "tuned", 0.01, [1])])
    assert row(closing_table(run), "local").endswith("2.00x faster?")


def test_no_ratio_across_devices_or_against_a_failure():
    failure = make_failure(make_point(backend="reference"), "error", "bad\nshape")
    records = [failure, timed("dca", "tuned", 1), timed("local", "tuned", 2, device="cuda:0")]
    table = closing_table(make_run(records))
    assert row(table, "dca reference") == "dca reference error: bad shape"
    assert "faster" not in table
    assert "slower" not in table


def test_measured_energy_and_unfinished_points():
    run = make_sweep(energy=True)
    table = closing_table(replace(run, records=run.records[:6]))
    assert "J/doc" in table
    assert "not measured" not in table
    assert "36 of 42 points" in table
    assert closing_table(replace(run, records=[])) == "No point has finished."


@settings(max_examples=40)
@given(
    st.lists(st.text(min_size=1, max_size=150), min_size=1, max_size=3, unique=True),
    st.text(max_size=120),
    st.sampled_from([None, "oom", "error"]),
)
def test_the_table_stays_under_100_columns(methods, variant, status):
    run = make_sweep(
        methods,
        candidates=(5, 900),
        variants=[variant],
        device="cuda:0",
        energy=True,
        fails=lambda point: status if point.candidates == 5 else None,
    )
    assert max(map(len, closing_table(run).splitlines())) < 100


def test_the_limit_accuracy_and_warnings():
    extra = {"flops_per_doc": 2e8, "matrix_flops_per_s": 8e10, "accuracy": 0.9}
    record = replace(timed("dca", "tuned", 0.01), warnings=["busy machine: 50%"], **extra)
    table = closing_table(make_run([record]))
    assert row(table, "dca tuned").endswith("25.0% 0.900")
    assert "80.0 GFLOP/s on cpu" in table
    assert "Warning: busy machine at 1 point" in table
