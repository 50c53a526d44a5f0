"""A call stays within fpgaml.max_memory, and leaves nothing behind."""
import psycopg2.errors
import pytest

from workloads import linked_table, tall_table


def kilobytes(db, field):
    return int(db.process_status(field))


def test_failing_and_unfinished_calls_leak_nothing(db):
    table = linked_table(db, "twenty", 20, 5000)
    db.set(threads=2)

    def use(times):
        for _ in range(times):
            db.rows("SELECT bn_local_scores(%s, max_parents => 2) LIMIT 1", table)
            db.rows("SELECT rough_core(t) FROM weather t GROUP BY windy LIMIT 1")
            with pytest.raises(psycopg2.errors.DivisionByZero):
                db.rows("SELECT * FROM bn_structure(query => 'SELECT i % 9 a, 9 / (i - 5000) b"
                        " FROM generate_series(1, 5000) i')")
        return kilobytes(db, "RssAnon"), kilobytes(db, "FDSize")

    memory, descriptors = use(50)
    later_memory, later_descriptors = use(1000)
    assert later_memory - memory < 3000 and later_descriptors == descriptors


CALLS = {
    "read": lambda db: f"SELECT 1 FROM bn_structure('{tall_table(db)}', discretize => false)",
    "aggregate": lambda db: f"SELECT rough_core(t) FROM {tall_table(db)} t",
    "score": lambda db: f"SELECT 1 FROM bn_structure('{linked_table(db, 'forty', 40, 2000)}',"
                        " 'loglik', time_limit => '3 s')",
    "proof": lambda db: f"SELECT 1 FROM bn_structure('{linked_table(db, 'forty', 40, 2000)}',"
                        " max_parents => 2, method => 'dp')",
}


@pytest.mark.parametrize("phase", CALLS)
def test_process_grows_by_no_more_than_the_limit(db, connect, phase):
    call = CALLS[phase](connect())
    db.set(max_memory="64MB", threads=4, _max_parallel_workers_per_gather=0)
    db.rows("SELECT count(t) FROM %s t" % tall_table(db))
    db.rows("SELECT 1 FROM bn_structure('sensors')")
    before = kilobytes(db, "VmRSS")
    try:
        db.rows(call)
    except psycopg2.errors.ConfigurationLimitExceeded as error:
        assert phase != "score" and "needs at least" in error.diag.message_detail
    assert 20000 < kilobytes(db, "VmHWM") - before < 64 * 1024 * 1.25


def test_identifiers_and_long_values_take_little_room(db):
    db.set(max_memory="24MB")
    assert db.rows(
        "SELECT column_name FROM bn_columns(query => $$SELECT i, md5(i::text), repeat('x', 3000)"
        " || i % 2 AS essay, sin(i) FROM generate_series(1, 1000000) i$$) WHERE used"
    ) == [("essay",), ("sin",)]


@pytest.mark.long
def test_state_beyond_a_gigabyte(db):
    db.set(max_memory="4GB", _max_parallel_workers_per_gather=0)
    assert db.value(
        "SELECT rough_core(ROW(repeat(i::text, 1500), i), NULL, '{\"discretize\": false}')"
        " FROM generate_series(100000, 250000) i") == ["f1"]
    assert int(db.value("SELECT substring(detail, 'memory ([0-9]+)') FROM fpgaml_last_run()"
                        " WHERE phase = 'result'")) > 1024 * 1024
