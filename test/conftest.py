"""scripts/test starts the server that these tests use."""
import os
from pathlib import Path

import pytest

from support import SHARED, Session, crash_reports, psql


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")
    parser.addoption("--soak-seconds", type=float, default=15, help="how long the soak test lasts")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("no reference data; set FPGAML_SHARED")


def count_outcomes(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    failures = ["failed", "error"] + ["skipped"] * config.getoption("--no-skips")
    return len(stats.get("passed", [])), sum(len(stats.get(kind, [])) for kind in failures)


def pytest_sessionfinish(session):
    if count_outcomes(session.config)[1] > 0:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config):
    print("%d passed, %d failed" % count_outcomes(config))


@pytest.fixture(scope="session")
def server_started():
    psql("-c", "DROP DATABASE IF EXISTS tests (FORCE)", "-c", "CREATE DATABASE tests")
    os.environ["PGDATABASE"] = "tests"
    psql("-f", "scripts/demo.sql")
    witness = Session()
    yield
    assert not crash_reports(Path(os.environ["PGHOST"], "log"))
    # A crash of any backend would have ended this connection too.
    assert witness.value("SELECT 1") == 1


@pytest.fixture
def connect(server_started):
    sessions = []

    def open_session(**options):
        sessions.append(Session(**options))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


@pytest.fixture
def db(connect):
    return connect()
