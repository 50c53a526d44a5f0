"""The FPGA kernels: a cycle model checked on the simulated card, and its projections for a U50."""
import math
from collections.abc import Iterator
from typing import Any

from fpga_model import Design, compare_pairs, read_design, score_binary_columns
from measure import Timing, print_table, ratio, rounded
from scores import listing
from servers import Card, device_cycles, same_as_on_cpu, server_with_card
from support import Session

PORT = 5437
TOLERANCE = 0.05
CPU_RUNS = 7
SIMULATED_HERTZ, ASSUMED_HERTZ = 1e6, 300e6
PAPER_SCORING_SECONDS, PAPER_PAIR_SECONDS, PAPER_PAIR_HERTZ = 5.01, 654.631, 50e6

# Rows, binary columns and parents; rows, attributes and classes.
CHECKS = {"small": ([(100, 8, 2), (1000, 12, 3), (200, 9, 7)],
                    [(300, 16, 300), (2000, 16, 3), (500, 40, 50)]),
          "u50": ([(300, 12, 2), (2000, 12, 4), (10000, 30, 1)],
                  [(1000, 16, 1000), (20000, 16, 10), (3000, 40, 50)])}


def random_value(k: int, n_states: int) -> str:
    return f"((hashint8extended(i, {k}) & 65535) % {n_states})::int2"


def decision_table(n_rows: int, n_attributes: int, n_classes: int, null: int = -1) -> str:
    """Two attributes are alike, which keeps them out of the core: no method can stop early."""
    columns = ", ".join(f"nullif({random_value(max(k, 1), 16)}, {null}) c{k}"
                        for k in range(n_attributes))
    return f"SELECT {columns}, i % {n_classes} d FROM generate_series(0, {n_rows - 1}) i"


def class_sizes(n_rows: int, n_classes: int) -> list[int]:
    return [len(range(decision, n_rows, n_classes)) for decision in range(n_classes)]


def run_on_both(db: Session, query: str) -> int:
    same_as_on_cpu("fpga", db, query)
    return device_cycles(db)


def check_model(card: Card, size: str) -> Iterator[tuple[str, int, int]]:
    """Jobs, with the cycles that the kernels count and those of the model."""
    design, db = read_design(size, SIMULATED_HERTZ), Session(**card.connection())
    card.behave("steady one_card")
    for n_rows, n_columns, n_parents in CHECKS[size][0]:
        columns = ", ".join(f"{random_value(k, 2)} c{k}" for k in range(n_columns))
        rows = f"SELECT {columns} FROM generate_series(1, {n_rows}) i"
        n_distinct = db.value(f"SELECT count(DISTINCT t) FROM ({rows}) t")
        yield (f"Scores: {n_rows:,} rows, {n_columns} columns, parents ≤ {n_parents}",
               run_on_both(db, f"SELECT * FROM bn_local_scores(query => '{rows}', score => 'k2',"
                           f" max_parents => {n_parents})"),
               score_binary_columns(design, n_distinct, n_columns, n_parents).cycles)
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


def time_on_host(db: Session, phase: str, query: str) -> Timing:
    """The best run, as the projection has no noise. Any backend must also read the table."""
    seconds = []
    for _ in range(CPU_RUNS):
        db.rows(query)
        seconds.append(db.value(
            "SELECT sum(CASE phase WHEN %s THEN seconds WHEN 'device' THEN -seconds END)"
            " FROM fpgaml_last_run()", phase))
    return Timing(min(seconds))


def projections(db: Session, design: Design) -> Iterator[list[Any]]:
    def row(job: str, paper: Timing, card: Timing, cpu: Timing) -> list[Any]:
        return [job, paper, card, ratio(paper, card), cpu, ratio(cpu, card)]

    # Behind any device, the host lists the subsets and makes families' scores of their sums.
    scores = listing(db.load("bayes", "binary30", 10000), 5)
    db.set(backend="opencl")
    host = time_on_host(db, "score", scores)
    db.set(backend="cpu")
    yield row("K2 scores of 30 binary columns, 10,000 rows, up to 5 parents",
              Timing(PAPER_SCORING_SECONDS),
              Timing(score_binary_columns(design, 10000, 30, 5).seconds + host.seconds),
              time_on_host(db, "score", scores))
    card = Timing(compare_pairs(design, class_sizes(10 ** 6, 10), 16).seconds)
    for job, null in ("Core of 1M rows of 64 bits, 10 classes", -1), (
            "The same with 1 value in 16 a NULL that matches anything", 0):
        db.rows(f"CREATE TABLE compared AS {decision_table(10 ** 6, 16, 10, null)}")
        yield row(job, Timing(PAPER_PAIR_SECONDS), card, time_on_host(
            db, "core", "SELECT rough_core(t, NULL, '{\"nulls\": \"any\", \"discretize\": false}')"
            " FROM compared t"))
        db.rows("DROP TABLE compared")


def pair_rates(design: Design) -> Iterator[list[Any]]:
    """Each row has a decision of its own, so that no pair is passed over."""
    n_pairs, timeline = math.comb(10 ** 6, 2), compare_pairs(design, [1] * 10 ** 6, 16)
    for name, seconds, hertz in [
            ("The paper, 4 subCOREs at 50 MHz", PAPER_PAIR_SECONDS, PAPER_PAIR_HERTZ),
            ("Projected, the kernels alone", timeline.cycles / design.n_units / design.hertz,
             design.hertz),
            ("Projected, with the host and its transfers", timeline.seconds, design.hertz)]:
        yield [name, Timing(seconds), rounded(n_pairs / (seconds * hertz))]


def report(db: Session) -> None:
    design = read_design("u50", ASSUMED_HERTZ)
    print_table("Projected for a U50 at 300 MHz, beside the papers and the CPU path",
                ["Job", "Paper", "Card, projected", "Paper ÷ card", "CPU path, measured",
                 "CPU ÷ card"], projections(db, design))
    print_table("All pairs of 1M rows of 64 bits", ["", "Time", "Pairs a cycle"],
                pair_rates(design))
    print_table("The cycle model against the simulated card",
                ["Size", "Job", "Simulated cycles", "Model", "Error"], checks())
