"""Results do not depend on threads, vector instructions, or the order of rows and columns."""
import itertools

import pytest

from workloads import linked_table

CALLS = [
    "SELECT * FROM bn_structure(query => %s, score => 'bdeu')",
    "SELECT * FROM bn_structure(query => %s, method => 'heuristic', forbid => '{{c1,c2}}')",
    "SELECT child, ARRAY(SELECT unnest(parents) ORDER BY 1)::text, score"
    " FROM bn_local_scores(query => %s, score => 'k2', max_parents => 2)",
    "SELECT attribute, in_core, significance FROM rough_attributes(query => %s, decision => 'c3',"
    " nulls => 'any')",
]


@pytest.mark.parametrize("call", CALLS)
def test_same_rows_everywhere(db, call):
    table = linked_table(db, "twenty", 20, 5000)
    columns = [f"c{k}" for k in range(17)] + ["nullif(c17, 0) AS c17", "c0 AS twin",
                                              "c18 + hashtext(t::text) / 2e9 AS x"]
    results = set()
    for turn, (threads, simd) in enumerate(itertools.product([1, 3], ["scalar", "avx2", "auto"])):
        db.set(threads=threads, simd=simd)
        query = (f"SELECT {', '.join(columns[turn * 3:] + columns[:turn * 3])} FROM {table} t"
                 f" ORDER BY hashtextextended(t::text, {turn})")
        # Notes and arrays follow the order of the columns.
        results.add(frozenset(row[:7] for row in db.rows(call, query)))
    assert len(results) == 1 and len(results.pop()) > 15


@pytest.mark.parametrize("level", ["scalar", "avx2"])
def test_simd_setting_caps_the_instructions(db, level):
    db.set(simd=level)
    db.rows("SELECT 1 FROM bn_structure('weather')")
    detail = db.value("SELECT detail FROM fpgaml_last_run() WHERE phase = 'result'")
    assert detail.endswith((level, "scalar"))


def test_evaluation_does_not_depend_on_the_order_of_rows(db):
    model = db.value("SELECT bn_learn('sensors')::text")
    results = {db.rows("SELECT * FROM bn_evaluate(%s, 'alarm', query => %s)", model,
                       f"SELECT * FROM sensors ORDER BY {order}")[0]
               for order in ("id", "id DESC", "temperature", "hashint8(id)")}
    assert len(results) == 1
