"""Runs pg_regress on sql/ and expected/."""
import pytest

from support import ROOT, run

pytestmark = pytest.mark.sql


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("expected/*.out")))
def test_regress(server_started, name):
    try:
        run("make", "installcheck", f"REGRESS={name}")
    except RuntimeError as error:
        differences = ROOT / "regression.diffs"
        pytest.fail(differences.read_text() if differences.exists() else str(error))
