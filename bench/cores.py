"""The core of poker hands, as in the second paper."""
from typing import Any, Iterator

from measure import (column_names, growth_cells, peak_megabytes, print_table, ratio, table_bytes,
                     time_baseline, time_queries, time_query)
from support import Session


def hands(db: Session, n_rows: int) -> str:
    """With a copy of s1, which keeps both out of the core: no method can stop early."""
    table = f"hands_{n_rows}"
    if not db.has_table(table):
        db.rows(f"CREATE TABLE {table} AS SELECT s1 AS copy, * FROM {db.load_poker(n_rows)}")
        db.rows(f"VACUUM (FREEZE, ANALYZE) {table}")
        db.rows(f"DROP TABLE poker_{n_rows}")
    return table


def plain_sql(table: str, attributes: list[str]) -> str:
    tests = (f"CASE WHEN EXISTS (SELECT FROM {table}"
             f" GROUP BY {', '.join(other for other in attributes if other != name)}"
             f" HAVING min(class) < max(class) AND min({name}) < max({name})) THEN '{name}' END"
             for name in attributes)
    return f"SELECT array_remove(ARRAY[{', '.join(tests)}], NULL)"


def sweep(db: Session) -> Iterator[list[Any]]:
    db.set(_max_parallel_workers_per_gather=0, _work_mem="1GB", _jit="off", _enable_sort="off")
    earlier = None
    for n_rows in (10 ** power for power in range(3, 8)):
        table = hands(db, n_rows)
        attributes = column_names(db, table)[:-1]
        scan, ours = time_queries(db, f"SELECT count(p) FROM {table} p",
                                  f"SELECT rough_core(p) FROM {table} p")
        memory, core = peak_megabytes(db), ours.result[0][0]
        sql = time_query(db, plain_sql(table, attributes)) if n_rows <= 10 ** 6 else None
        paper = time_baseline("core", table_bytes(db, table), len(attributes) + 1)
        found = [name for i, name in enumerate(attributes) if int(paper.result) >> i & 1]
        assert (not sql or sql.result == ours.result) and (paper.extrapolated or found == core)
        yield [f"{n_rows:,}", *growth_cells(ours, memory, earlier), ratio(ours, scan),
               sql, ratio(sql, ours), paper, ratio(paper, ours)]
        earlier = ours, memory


def report(db: Session) -> None:
    print_table("`rough_core` of poker hands with a copy of `s1`, serial plan",
                ["Rows", "fpgaml", "Growth", "Memory", "Growth", "Against `count(p)`",
                 "Plain SQL", "Ratio", "CORE-PHIDM", "Ratio"], sweep(db))
