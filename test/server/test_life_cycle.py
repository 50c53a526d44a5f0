"""Standbys, preloading, dumps, upgrades, foreign tables and concurrent changes."""
import os
import shutil
from pathlib import Path

import pytest

from servers import another_server
from support import psql, run
from workloads import as_server, start, wait_until

pytestmark = pytest.mark.sql

NETWORK = "SELECT * FROM bn_structure('sensors')"


def test_hot_standby_that_preloads_the_library(db, connect):
    data = os.environ["PGHOST"] + "/standby"
    db.rows("CREATE TABLE on_standby AS SELECT bn_learn('sensors') AS model")
    predictions = "SELECT bn_predict(model, 'alarm', t) FROM on_standby, sensors t ORDER BY id"
    as_server("pg_basebackup", "-D", data, "-R", "-c", "fast", "-N")
    as_server("pg_ctl", "start", "-D", data, "-p", os.environ["FPGAML_POSTGRES"],
              "-l", data + "/log", "-o", "-p 5433 -c shared_preload_libraries=fpgaml")
    try:
        standby = connect(port=5433)
        assert standby.value("SELECT pg_is_in_recovery()")
        assert standby.process_status("Threads") == "1"
        assert standby.rows(NETWORK) == db.rows(NETWORK)
        assert standby.rows(predictions) == db.rows(predictions)
    finally:
        as_server("pg_ctl", "stop", "-D", data, "-m", "immediate")
        as_server("rm", "-r", data)


def test_view_and_model_survive_dump_and_restore(server_started, connect):
    psql("-c", "CREATE DATABASE original", "-c", "CREATE DATABASE restored")
    psql("-d", "original", "-c", """
        CREATE SCHEMA tools; CREATE EXTENSION fpgaml SCHEMA tools;
        CREATE TYPE level AS ENUM ('low', 'high');
        CREATE TABLE t AS SELECT (enum_range(NULL::level))[i % 2 + 1] a, i % 4 b
                          FROM generate_series(1, 99) i;
        CREATE TABLE m AS SELECT tools.bn_learn('t') AS model;
        CREATE VIEW v AS SELECT states FROM tools.bn_columns('t')
                         UNION ALL SELECT tools.rough_core(t, 'a') FROM t""")
    psql("-d", "restored", input=run("pg_dump", "original"))
    restored = connect(dbname="restored")
    assert restored.rows("TABLE v") == [(["low", "high"],), (["0", "1", "2", "3"],), (["b"],)]
    query = "SELECT model::text FROM m, t, tools.bn_predict(model, 'a', t) WHERE a::text = state"
    assert len(restored.rows(query)) == 99
    assert restored.rows(query) == connect(dbname="original").rows(query)
    restored.rows("DROP VIEW v; DROP TABLE m; DROP EXTENSION fpgaml; DROP SCHEMA tools")


def test_model_survives_pg_upgrade_and_life_as_text(server_started, connect):
    host, programs = os.environ["PGHOST"], Path(os.environ["FPGAML_POSTGRES"]).parent
    old, new = f"{host}/data-5435", f"{host}/upgraded"
    query = "SELECT bn_query(model, 'alarm') FROM kept"

    # Each of these starts the server that lies beside it.
    for name in ("pg_ctl", "initdb", "pg_controldata", "pg_resetwal", "pg_dump", "pg_dumpall",
                 "pg_restore", "psql", "vacuumdb", "pg_upgrade"):
        shutil.copy(shutil.which(name), programs)
    with another_server(5435):
        db = connect(port=5435, dbname="postgres")
        db.rows("CREATE TABLE kept AS SELECT bn_learn('sensors') AS model")
        expected = db.rows(query)
        as_server("pg_ctl", "stop", "-D", old)
        as_server("initdb", "-D", new, "-U", "postgres", "-A", "trust", "-N")
        as_server("env", "-C", host, programs / "pg_upgrade", "-b", programs, "-d", old, "-D", new,
                  "-N")
        as_server("sh", "-c", f"rm -r {old} && mv {new} {old}")
        as_server("pg_ctl", "start", "-D", old, "-p", os.environ["FPGAML_POSTGRES"],
                  "-l", old + "/log", "-o", f"-p 5435 -h '' -k {host}")
        db = connect(port=5435, dbname="postgres")
        assert db.rows(query) == expected
        db.rows("ALTER TABLE kept ALTER model TYPE text; DROP EXTENSION fpgaml;"
                " CREATE EXTENSION fpgaml;"
                " ALTER TABLE kept ALTER model TYPE bayesnet USING model::bayesnet")
        assert db.rows(query) == expected


def test_foreign_table(db):
    db.rows("CREATE EXTENSION IF NOT EXISTS postgres_fdw; CREATE SCHEMA remote;"
            " CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw"
            " OPTIONS (host %s, port '5432', dbname 'tests');"
            " CREATE USER MAPPING FOR postgres SERVER itself;"
            " IMPORT FOREIGN SCHEMA public LIMIT TO (sensors) FROM SERVER itself INTO remote",
            os.environ["PGHOST"])
    assert db.rows("SELECT * FROM bn_structure('remote.sensors')") == db.rows(NETWORK)


def test_call_sees_one_snapshot_and_holds_off_changes(db, connect):
    """The call stops at a lock in its first row, and later reads the table a second time."""
    db.rows("CREATE TABLE growing AS SELECT md5((i % 70000)::text) AS label, i % 2 AS d"
            " FROM generate_series(1, 140000) i; SELECT pg_advisory_lock(1)")
    reader, dropper = connect(), connect()

    def is_waiting(session):
        return db.value("SELECT pg_blocking_pids(%s) <> '{}'", session.pid)

    reading = start(reader, "SELECT n_rows FROM rough_summary(query => 'SELECT * FROM growing"
                    " WHERE (SELECT pg_advisory_lock_shared(1) IS NOT NULL)')")
    wait_until(lambda: is_waiting(reader))
    db.rows("INSERT INTO growing VALUES ('late', 0)")
    dropping = start(dropper, "ALTER TABLE growing DROP label; DROP TABLE growing")
    wait_until(lambda: is_waiting(dropper))
    db.rows("SELECT pg_advisory_unlock(1)")
    assert reading.result() == [(140000,)]
    assert dropping.result() == []
