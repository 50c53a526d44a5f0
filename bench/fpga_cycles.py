"""The cycle model against the simulated card. Building one of a U50's size takes minutes."""
import math
from collections.abc import Iterator
from typing import Any

from fpga import PORT, class_sizes, decision_table, model_scorer, random_value, scoring_xclbin
from fpga_model import compare_pairs, read_design
from measure import print_table
from servers import Card, device_cycles, same_as_on_cpu, server_with_card
from support import Session

TOLERANCE = 0.05
SIMULATED_HERTZ = 1e6

# Rows, columns, states and parents; rows, attributes and classes.
CHECKS = {"small": ([(100, 8, 2, 2), (1000, 12, 2, 3), (200, 9, 2, 7), (60000, 11, 3, 2),
                     (7000, 14, 3, 4)],
                    [(300, 16, 300), (2000, 16, 3), (500, 40, 50)]),
          "u50": ([(300, 12, 2, 2), (10000, 14, 2, 4), (400000, 16, 2, 4), (70000, 20, 4, 3)],
                  [(1000, 16, 1000), (20000, 16, 10), (3000, 40, 50)])}


def run_on_both(db: Session, query: str) -> int:
    same_as_on_cpu("fpga", db, query)
    return device_cycles(db)


def check_model(card: Card, size: str) -> Iterator[tuple[str, int, int]]:
    """Jobs, with the cycles that the kernels count and those of the model."""
    design, db = read_design(size, SIMULATED_HERTZ), Session(**card.connection())
    with_model = Session(**card.connection())
    for session in db, with_model:
        session.set(xclbin=scoring_xclbin(card, size))
    for n_rows, n_columns, n_states, n_parents in CHECKS[size][0]:
        columns = ", ".join(f"{random_value(k, n_states)} c{k}" for k in range(n_columns))
        query = (f"SELECT * FROM bn_local_scores(score => 'k2', max_parents => {n_parents},"
                 f" query => 'SELECT {columns} FROM generate_series(1, {n_rows}) i')")
        model_scorer(card, size)
        modelled = run_on_both(with_model, query)
        card.behave("steady one_card")
        yield (f"Scores: {n_rows:,} rows, {n_columns} × {n_states} states, parents ≤ {n_parents}",
               run_on_both(db, query), modelled)
    with_model.close()
    db.set(xclbin=card.xclbin)
    for n_rows, n_attributes, n_classes in CHECKS[size][1]:
        yield (f"Core: {n_rows:,} rows, {n_attributes} attributes, {n_classes:,} classes",
               run_on_both(db, "SELECT rough_core(t, NULL, '{\"discretize\": false}') FROM"
                           f" ({decision_table(n_rows, n_attributes, n_classes)}) t"),
               compare_pairs(design, class_sizes(n_rows, n_classes), n_attributes).cycles)
    db.close()


def checks() -> Iterator[list[Any]]:
    for size in CHECKS:
        with server_with_card(PORT, size) as card:
            for job, simulated, modelled in check_model(card, size):
                assert math.isclose(modelled, simulated, rel_tol=TOLERANCE), job
                yield [size, job, f"{simulated:,}", f"{modelled:,}",
                       f"{modelled / simulated - 1:+.1%}"]


def report(db: Session) -> None:
    print_table("The cycle model against the simulated card",
                ["Size", "Job", "Simulated cycles", "Model", "Error"], checks())
