"""What differs between servers."""
import pytest

pytestmark = pytest.mark.sql


def test_case_insensitive_collation(db):
    if not db.value("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'"
                    " AND collname = 'und-x-icu'"):
        pytest.skip("this server was built without ICU")
    db.rows("""CREATE COLLATION pg_temp.caseless
                   (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
               CREATE TEMP TABLE words (word text COLLATE pg_temp.caseless);
               INSERT INTO words VALUES ('a'), ('A'), ('b'), (NULL)""")
    assert db.value("SELECT states FROM bn_columns('words')") == ["A", "b", None]


def test_generated_column_of_the_default_kind(db):
    """From PostgreSQL 18 on it is virtual, and not in the stored row."""
    kind = "VIRTUAL" if db.connection.server_version >= 180000 else "STORED"
    db.rows(f"""CREATE TEMP TABLE derived (a int, b int, d int GENERATED ALWAYS AS (a % 2) {kind});
                INSERT INTO derived SELECT i % 4, i / 4 FROM generate_series(0, 7) i""")
    assert db.value("SELECT core FROM rough_summary('derived')") == ["a"]
    assert db.value("SELECT rough_core(t) FROM derived t") == ["a"]


def test_temporary_table_under_forced_parallelism(db):
    """A parallel worker cannot read it, so the call must not be sent to one."""
    is_old = db.connection.server_version < 160000
    name = "force_parallel_mode" if is_old else "debug_parallel_query"
    db.rows(f"CREATE TEMP TABLE own AS TABLE weather; SET {name} = on")
    for call in "bn_structure", "rough_summary", "rough_reducts":
        query = f"SELECT * FROM {call}(%s)"
        assert db.rows(query, "own") == db.rows(query, "weather")
