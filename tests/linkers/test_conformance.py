import numpy as np
import pytest

from dcabench import verify
from dcabench.linking.conformance.case import BUNDLED

CASES = sorted(path.stem for path in BUNDLED.glob("*.npz"))


def altered(tmp_path, case="dca_2hop", **changes):
    """A copy of a case; a change is a function of the old array, or None to drop it."""
    arrays = dict(np.load(BUNDLED / f"{case}.npz"))
    for name, change in changes.items():
        old = arrays.pop(name)
        if change is not None:
            arrays[name] = change(old)
    np.savez(tmp_path / "case.npz", **arrays)
    return str(tmp_path / "case.npz")


@pytest.mark.parametrize("case", CASES)
def test_case_passes_on_both_backends(case):
    verdicts = verify.verify_methods(BUNDLED / f"{case}.npz")
    outcomes = [(one.backend, one.status, one.detail) for one in verdicts]
    assert outcomes == [("reference", "pass", ""), ("tuned", "pass", "")]


def test_without_files_every_method_is_also_checked_on_generated_documents(capsys):
    assert verify.main([]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    generated = {line[2] for line in lines if line[:2] == ["pass", "generated_ragged"]}
    assert generated >= {"dca", "local", "prior", "deep-ed", "ment-norm", "rel-norm"}


@pytest.mark.parametrize(
    "name", ["expected_scores", "expected_features", "expected_local_scores", "expected_choices"]
)
def test_a_wrong_value_fails(tmp_path, capsys, name):
    step = 1 if name == "expected_choices" else 3e-4
    assert verify.main([altered(tmp_path, **{name: lambda old: old + step})]) == 1
    assert "0 passed, 2 failed" in capsys.readouterr().out


@pytest.mark.parametrize("case", ["dca_teacher_forced", "dca_episode"])
def test_a_wrong_loss_fails(tmp_path, case):
    assert verify.main([altered(tmp_path, case, expected_loss=lambda old: old + 1e-3)]) == 1


def test_dump_needs_no_expected_values(tmp_path):
    original = np.load(BUNDLED / "dca_ragged.npz")
    bare = altered(tmp_path, "dca_ragged", **{k: None for k in original if "expected" in k})
    assert verify.main([bare, "--backend", "tuned", "--dump", str(tmp_path / "out")]) == 0
    dumped = np.load(tmp_path / "out" / "case.npz")
    np.testing.assert_allclose(dumped["scores"], original["expected_scores"], atol=1e-4)
    np.testing.assert_array_equal(dumped["choices"], original["expected_choices"])


def test_dump_never_overwrites_its_case(tmp_path):
    assert verify.main([altered(tmp_path), "--dump", str(tmp_path)]) == 2
    assert "settings" in np.load(tmp_path / "case.npz")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidate_ids": lambda old: old + 1000}, "`candidate_ids` holds a value outside"),
        ({"neighbour_ids": lambda old: -old - 1}, "`neighbour_ids` holds a value outside"),
        ({"w_local_score": lambda old: old[1:]}, "`w_local_score` has shape"),
        ({"word_vectors": lambda old: old * np.nan}, "NaN"),
        ({"priors": None}, "`priors` is missing"),
        ({"settings": None}, "no `settings`"),
        ({"priors": lambda old: np.array([print], object)}, "not a valid .npz case"),
    ],
)
def test_a_malformed_case_gets_one_line(tmp_path, capsys, changes, message):
    assert verify.main([altered(tmp_path, **changes)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "case.npz" in line
    assert message in line
