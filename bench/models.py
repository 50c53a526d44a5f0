"""Exact prediction on the alarm network, beside pyAgrum."""
import math
from typing import Any, Iterator

from measure import print_table, ratio, time_peer, time_query
from support import SHARED, Session

NETWORK = SHARED / "data/networks/alarm.bif"
TARGET = "HYPOVOLEMIA"


def predictions(db: Session) -> Iterator[list[Any]]:
    db.rows("CREATE TABLE alarm AS SELECT bn_import(%s) AS model", NETWORK.read_text())
    nodes = [node for node, in db.rows("SELECT node FROM alarm, bn_nodes(model)") if node != TARGET]
    parents = {parent for parent, in db.rows("SELECT parent FROM alarm, bn_arcs(model)")}
    db.set(_max_parallel_workers_per_gather=0, _jit="off")
    for name, known in ("All other columns", nodes), ("The leaves", sorted(set(nodes) - parents)):
        columns = ", ".join(f'"{node}" text' for node in known)
        db.rows("CREATE TABLE few AS SELECT r.* FROM alarm, bn_sample(model, 10000) s,"
                f" jsonb_to_record(s) r ({columns})")
        db.rows("CREATE TABLE many AS SELECT few.* FROM generate_series(1, 100), few")
        db.rows("VACUUM (FREEZE, ANALYZE) few, many")
        few, many = (time_query(db, f"SELECT avg((bn_predict(model, '{TARGET}', t)).probability)"
                                f" FROM alarm, {table} t") for table in ("few", "many"))
        peer = time_peer(db, "few", "PYAGRUM_PYTHON", "bench/pyagrum_predict.py", NETWORK, TARGET)
        assert not peer or math.isclose(peer.result, few.result[0][0], rel_tol=1e-6)
        yield [name, few, peer, ratio(peer, few), many, ratio(many, few)]
        db.rows("DROP TABLE few, many")
    db.rows("DROP TABLE alarm")


def report(db: Session) -> None:
    print_table(f"`bn_predict` of {TARGET} on the alarm network, serial plan",
                ["Known", "10,000 rows", "pyAgrum", "Ratio", "1M rows", "Growth"], predictions(db))
