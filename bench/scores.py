"""Local scores: Table 3 of the first paper."""
import math
from typing import Any, Iterator

from measure import (Timing, column_names, growth_cells, peak_megabytes, print_table, ratio,
                     table_bytes, time_baseline, time_bnlearn, time_query)
from support import Session


def listing(table: str, n_parents: int) -> str:
    return (f"SELECT count(*) FROM bn_local_scores('{table}', 'k2', max_parents => {n_parents},"
            " prune => true)")


def algorithm_1(db: Session, table: str, n_parents: int) -> Timing:
    names = column_names(db, table)
    timing = time_baseline("scores", table_bytes(db, table), len(names), n_parents)
    ours = db.value("SELECT score FROM bn_score(%s, %s, 'k2') WHERE child = %s", table,
                    [[parent, names[0]] for parent in names[1:n_parents + 1]], names[0])
    assert math.isclose(timing.result, ours, rel_tol=1e-9), "the baseline disagrees"
    return timing


def sweep(db: Session) -> Iterator[list[Any]]:
    for n_rows in 1000, 10000:
        table = db.load("bayes", "binary30", n_rows)
        for n_parents in range(1, 8):
            n_scores = 30 * math.comb(29, n_parents)
            ours = time_query(db, listing(table, n_parents))
            paper = algorithm_1(db, table, n_parents)
            each = time_bnlearn(db, table, "scores", n_parents)
            bnlearn = Timing(each.seconds * n_scores, extrapolated=True) if each else None
            yield [f"{n_rows:,}", n_parents, f"{n_scores:,}", ours, paper, ratio(paper, ours),
                   bnlearn, ratio(bnlearn, ours)]


def growth(db: Session) -> Iterator[list[Any]]:
    base = db.load("bayes", "binary30", 10000)
    earlier = None
    for copies in 1, 10, 100:
        # One cell in eight is flipped, so that the copies do not merge into weights.
        columns = ", ".join(f"({name}::int # (hashtextextended(t.ctid || '{name}', copy) & 7 = 0)"
                            f"::int)::int2 AS {name}" for name in column_names(db, base))
        db.rows(f"CREATE TABLE grown AS SELECT {columns} FROM {base} t,"
                f" generate_series(1, {copies}) copy")
        db.rows("VACUUM (FREEZE, ANALYZE) grown")
        ours, memory = time_query(db, listing("grown", 5)), peak_megabytes(db)
        yield [f"{copies * 10000:,}", *growth_cells(ours, memory, earlier)]
        earlier = ours, memory
        db.rows("DROP TABLE grown")


def report(db: Session) -> None:
    print_table("K2 scores of 30 binary columns",
                ["Rows", "Parents", "Scores", "fpgaml", "Algorithm 1", "Ratio", "bnlearn", "Ratio"],
                sweep(db))
    print_table("The same with 5 parents, as the rows grow",
                ["Rows", "Time", "Growth", "Memory", "Growth"], growth(db))
