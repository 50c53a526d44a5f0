"""SQL on an OpenCL device: the CPU's results to the bit, and a server that is none the worse."""
import functools
import time

import psycopg2.errors
import pytest

from servers import same_as_on_cpu
from support import reference, run
from workloads import endless_call, linked_table, start, tall_table, workers_of

SMALL = "SELECT * FROM bn_structure('sensors', 'bic', nulls => 'value')"

on_both = functools.partial(same_as_on_cpu, "opencl")


def device_phase(db):
    return db.value("SELECT detail FROM fpgaml_last_run() WHERE phase = 'device'"
                    " AND backend = 'opencl'")


@pytest.mark.shared
@pytest.mark.parametrize("dataset", ["asia", "zoo", "mushroom", "insurance"])
def test_local_scores(db, dataset):
    table = db.load("bayes", dataset)
    rows = [row for row in reference("local_scores.csv") if row["dataset"] == dataset
            and row["score"] in ("bic", "aic", "loglik", "k2", "bdeu")]
    for row in rows[::7]:
        arcs = [[parent, row["node"]] for parent in row["parents"].split("|") if parent]
        scores = dict(on_both(db, "SELECT child, score FROM bn_score(%s, %s, %s, %s,"
                              " discretize => false)", table, arcs, row["score"], row["ess"] or 1))
        assert scores[row["node"]] == pytest.approx(float(row["value"]), rel=1e-9, abs=1e-9)
    assert not device_phase(db).startswith("0 ")


@pytest.mark.shared
@pytest.mark.parametrize("dataset", ["asia", "zoo", "nltcs", "insurance"])
def test_optima(db, dataset):
    rows = [row for row in reference("optima.csv")
            if row["dataset"] == dataset and row["max_parents"] == "3" and int(row["rows"]) < 6000]
    assert rows
    for row in rows:
        network = on_both(db, "SELECT network_score, optimal, * FROM bn_structure(%s, %s,"
                          " max_parents => 3, discretize => false)",
                          db.load("bayes", dataset, int(row["rows"])), row["score"])
        assert network[0][:2] == (pytest.approx(float(row["optimal_score"]), rel=1e-8), True)


@pytest.mark.shared
@pytest.mark.parametrize("dataset", ["paper-table1", "tiny-nulls", "audiology", "soybean", "splice",
                                     "house-votes-84", "poker-train"])
def test_cores(db, dataset):
    table = db.load("rough", dataset)
    for row in reference("cores.csv"):
        if row["dataset"] == dataset and row["definition"] == "discernibility":
            assert on_both(
                db, f"SELECT rough_core(t, NULL, jsonb_build_object('nulls', %s, 'discretize',"
                f" false)) FROM {table} t", row["nulls"]
            ) == [([name for name in row["core"].split("|") if name],)]
            assert device_phase(db).startswith("all pairs")
            on_both(db, "SELECT * FROM rough_attributes(%s, nulls => %s)", table, row["nulls"])
    assert device_phase(db).startswith("all pairs")


def test_table_larger_than_the_device(db):
    table = linked_table(db, "hundred_thousand", 12, 100000, 7)
    db.set(device_memory="256kB")
    on_both(db, "SELECT * FROM bn_local_scores(%s, 'bdeu', max_parents => 2)", table)
    assert device_phase(db).endswith("; 0 on the CPU")
    on_both(db, f"SELECT rough_core(t) FROM {table} t")


def test_layer_larger_than_the_exchange(db):
    on_both(db, "SELECT * FROM bn_local_scores(%s, 'bic', max_parents => 1, prune => true)",
            linked_table(db, "thousand_columns", 1030, 30))
    assert device_phase(db).startswith(f"{1030 * 1029 // 2} subsets")


def test_filter_that_fills_the_exchange(db):
    on_both(db, "SELECT * FROM bn_local_scores(%s, 'bic', max_parents => 3, prune => true)",
            linked_table(db, "ninety_five_columns", 95, 500, 2))
    assert device_phase(db).endswith("; 0 on the CPU")


def test_sparse_count_tables_go_to_the_cpu(db):
    on_both(db, "SELECT * FROM bn_local_scores(score => 'bic', discretize => false,"
            " max_parents => 2, query =>"
            " 'SELECT i % 2 a, i % 3 b, i % 500 c, i % 499 d FROM generate_series(1, 1000) i')")
    # Of the 6 + 4 subsets of two columns or more, three have c and d.
    assert device_phase(db).startswith("7 subsets") and device_phase(db).endswith("3 on the CPU")


def test_default_score_counts_categories_on_the_device(db):
    on_both(db, "SELECT * FROM bn_structure('sensors')")
    assert not device_phase(db).startswith("0 ")


def test_missing_backend_is_an_error(db):
    db.set(backend="fpga")
    for call in SMALL, "SELECT rough_core(t) FROM weather t":
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match='"fpga"'):
            db.rows(call)


@pytest.mark.parametrize("kernel", ["scores", "pairs"])
def test_cancel_takes_under_250_ms(db, kernel):
    call = endless_call(db) if kernel == "scores" else (
        "SELECT rough_core(t, NULL, '{\"discretize\": false}')"
        f" FROM (SELECT e, f, b, b AS copy, d FROM {tall_table(db)}) t")
    db.set(backend="opencl")
    db.rows(SMALL)
    for seconds in 0.05, 0.2, 0.5, 0.9, 1.5:
        running = start(db, call)
        time.sleep(seconds)
        started = time.monotonic()
        db.connection.cancel()
        assert isinstance(running.exception(), psycopg2.errors.QueryCanceled)
        assert time.monotonic() - started < 0.25
    on_both(db, SMALL)


def test_time_limit_on_a_device(db):
    db.set(backend="opencl")
    rows = db.rows("SELECT parent, child, network_score FROM bn_structure(%s, time_limit => '2 s')",
                   linked_table(db, "sixty", 60, 20000, 3))
    assert rows[0][2] == pytest.approx(on_both(
        db, "SELECT sum(score) FROM bn_score('sixty', %s)",
        [list(row[:2]) for row in rows if row[0]])[0][0], rel=1e-12)


def test_server_is_none_the_worse_for_a_device_call(db, connect):
    def with_jit():
        db.set(_jit="on", _jit_above_cost=0, _jit_optimize_above_cost=0)
        assert db.value("SELECT count(*) FROM sensors WHERE load_pct + 1 > 0") == 20160
        db.set(_jit="off")

    with_jit()
    on_both(db, SMALL)
    worker = workers_of(db)
    with_jit()
    db.set(_statement_timeout="20s", _parallel_setup_cost=0, _min_parallel_table_scan_size=0)
    plan = db.value("EXPLAIN (ANALYZE, FORMAT json) SELECT rough_core(ROW(shift, alarm))"
                    " FROM sensors")
    assert plan[0]["Plan"]["Plans"][0]["Workers Launched"] > 0
    db.rows("LISTEN news")
    other = connect(options="-c statement_timeout=20s")
    for statement in "NOTIFY news", "CREATE DATABASE brief", "DROP DATABASE brief":
        other.rows(statement)
    on_both(db, SMALL)
    assert [notice.channel for notice in db.connection.notifies] == ["news"]
    assert workers_of(db) == worker and len(worker) == 1
    assert db.process_status("Threads") == "1"


def test_demo_on_opencl():
    assert run("bash", "-c", "scripts/demo --backend opencl -- -At -c \"SELECT count(*) FROM"
               " bn_structure('weather')\" -c \"SELECT backend FROM fpgaml_last_run()"
               " WHERE phase = 'score'\" 2>/dev/null").split()[1] == "opencl"
