"""Whole networks: Table 4 of the first paper, and bnlearn's heuristics."""
from typing import Any, Iterator

from measure import peak_megabytes, print_table, ratio, rounded, time_bnlearn, time_query
from scores import algorithm_1
from support import Session


def structure(table: str, arguments: str = "") -> str:
    return (f"SELECT network_score, optimal FROM bn_structure('{table}', discretize => false"
            f"{arguments and ', '}{arguments}) LIMIT 1")


def proofs(db: Session) -> Iterator[list[Any]]:
    table = db.load("bayes", "binary30", 10000)
    for method, memory in ("dp", "4GB"), ("auto", "1GB"):
        db.set(max_memory=memory)
        ours = time_query(
            db, structure(table, f"score => 'k2', max_parents => 5, method => '{method}'"))
        used = peak_megabytes(db)
        paper = algorithm_1(db, table, 5)
        yield [f"`{method}`, {memory}", ours, "yes" if ours.result[0][1] else "no",
               f"{rounded(used)} MB", paper, ratio(paper, ours)]


def heuristics(db: Session) -> Iterator[list[Any]]:
    for name in "insurance", "alarm", "hailfinder":
        table = db.load("bayes", name)
        ours = time_query(db, structure(table))
        score, optimal = ours.result[0]
        row = [name, ours, "yes" if optimal else "no"]
        for method in "hc", "tabu":
            peer = time_bnlearn(db, table, method)
            row += [peer, peer and f"{score - peer.result:,.0f}"]
        yield row


def report(db: Session) -> None:
    print_table("The best network of 30 binary columns: K2, 5 parents, 10,000 rows",
                ["Method, memory limit", "fpgaml", "Proved", "Memory",
                 "Algorithm 1, scores alone", "Ratio"], proofs(db))
    print_table("Default settings on 20,000 rows, beside bnlearn",
                ["Table", "fpgaml", "Proved", "`hc`", "BIC below ours", "`tabu`", "BIC below ours"],
                heuristics(db))
