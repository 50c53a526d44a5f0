"""The FPGA kernels, projected for a U50 by the cycle model that fpga_cycles.py checks."""
import math
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Optional

from fpga_model import (Call, Design, compare_pairs, kernel_sizes, read_design, read_trace, replay,
                        units_on_u50)
from measure import Timing, print_table, ratio, rounded
from scores import listing
from servers import Card, device_detail, server_with_card
from support import ROOT, Session

PORT = 5437
CPU_RUNS, CARD_RUNS = 5, 5
ASSUMED_HERTZ = 300e6, 200e6
PAPER_SCORING_SECONDS, PAPER_PAIR_SECONDS, PAPER_PAIR_HERTZ = 5.01, 654.631, 50e6

# Columns, states, rows and parents. The first is the paper's job.
SCORE_SHAPES = [(30, 2, 10000, 5), (30, 2, 10 ** 6, 5), (40, 3, 100000, 4), (30, 2, 100000, 5),
                (100, 2, 100000, 3), (20, 5, 100000, 3), (20, 10, 100000, 2), (30, 2, 1000, 3)]


def random_value(k: int, n_states: int) -> str:
    return f"((hashint8extended(i, {k}) & 65535) % {n_states})::int2"


def decision_table(n_rows: int, n_attributes: int, n_classes: int, null: int = -1) -> str:
    """Two attributes are alike, which keeps them out of the core: no method can stop early."""
    columns = ", ".join(f"nullif({random_value(max(k, 1), 16)}, {null}) c{k}"
                        for k in range(n_attributes))
    return f"SELECT {columns}, i % {n_classes} d FROM generate_series(0, {n_rows - 1}) i"


def class_sizes(n_rows: int, n_classes: int) -> list[int]:
    return [len(range(decision, n_rows, n_classes)) for decision in range(n_classes)]


def seconds_on_host(db: Session, phase: str) -> float:
    """Of the last call. Any backend must also read the table, so that is left out."""
    return float(db.value(
        "SELECT sum(CASE phase WHEN %s THEN seconds WHEN 'device' THEN -seconds END)"
        " FROM fpgaml_last_run()", phase))


def time_on_cpu(db: Session, phase: str, query: str) -> Timing:
    """The best run, as for the host's share of a projection."""
    db.set(backend="cpu")
    runs = [(db.rows(query), seconds_on_host(db, phase)) for _ in range(CPU_RUNS)]
    return Timing(min(seconds for _, seconds in runs), runs[0][0])


def model_scorer(card: Card, size: str, words: str = "") -> None:
    """From a connection's next worker on, software stands in for the scoring kernel's RTL."""
    (card.folder / "state/sizes").write_text(" ".join(map(str, kernel_sizes(size, "score"))))
    card.behave(f"modelled one_card {words}")


def scoring_xclbin(card: Card, size: str) -> Path:
    """With a U50's units and clock, by which the host lays out its runs."""
    xclbin = card.folder / "scoring.xclbin"
    xclbin.write_bytes(subprocess.check_output([
        ROOT / f"build/fpga-{size}/make_xclbin", str(units_on_u50("score")), "0",
        f"{ASSUMED_HERTZ[0] / 1e6:.0f}"]))
    return xclbin


def trace_on_card(db: Session, card: Card, query: str, expected: Any) -> tuple[float, list[Call]]:
    """The connection's own seconds, and the worker's calls. Each is the least of some runs."""
    seconds, traces = [], []
    db.set(backend="fpga")
    for _ in range(CARD_RUNS):
        # Nothing waits for a worker to unload its table, but its next request.
        db.rows("SELECT FROM fpgaml_devices()")
        (card.folder / "state/trace").unlink(missing_ok=True)
        assert db.rows(query) == expected and device_detail(db).endswith("; 0 on the CPU")
        seconds.append(seconds_on_host(db, "score"))
        db.rows("SELECT FROM fpgaml_devices()")
        traces.append(read_trace((card.folder / "state/trace").read_text().splitlines()))
    return min(seconds), min(traces, key=lambda trace: replay(trace, ASSUMED_HERTZ[0]).seconds)


def score_projections(db: Session, card: Card) -> Iterator[list[Any]]:
    n_units = units_on_u50("score")
    db.set(xclbin=scoring_xclbin(card, "small"))
    model_scorer(card, "u50", "traced")
    for number, (n_columns, n_states, n_rows, n_parents) in enumerate(SCORE_SHAPES):
        table = f"shape_{number}" if number > 0 else db.load("bayes", "binary30", n_rows)
        columns = ", ".join(f"{random_value(k, n_states)} c{k}" for k in range(n_columns))
        db.rows(f"CREATE TABLE IF NOT EXISTS {table} AS SELECT {columns}"
                f" FROM generate_series(1, {n_rows}) i")
        cpu = time_on_cpu(db, "score", listing(table, n_parents))
        in_connection, trace = trace_on_card(db, card, listing(table, n_parents), cpu.result)
        cycles = [call.amount for call in trace if call.what == "cycles"]
        fast, slow = (Timing(in_connection + replay(trace, hertz).seconds)
                      for hertz in ASSUMED_HERTZ)
        yield [f"{n_columns} × {n_states}, {n_rows:,}, {n_parents}", cpu,
               Timing(sum(cycles) / n_units / ASSUMED_HERTZ[0]),
               Timing(max(cycles) / ASSUMED_HERTZ[0]), Timing(in_connection),
               Timing(sum(call.host_seconds for call in trace)),
               *beside_others(Timing(PAPER_SCORING_SECONDS) if number == 0 else None, cpu, fast),
               *beside_others(Timing(PAPER_SCORING_SECONDS) if number == 0 else None, cpu, slow)]


def beside_others(paper: Optional[Timing], cpu: Timing, card: Timing) -> list[Any]:
    return [card, ratio(cpu, card) + (f"; the paper {ratio(paper, card)}" if paper else "")]


def core_projections(db: Session, designs: list[Design]) -> Iterator[list[Any]]:
    fast, slow = (Timing(compare_pairs(design, class_sizes(10 ** 6, 10), 16).seconds)
                  for design in designs)
    for job, null in ("1M rows of 64 bits, 10 classes", -1), (
            "The same with 1 value in 16 a NULL that matches anything", 0):
        db.rows(f"CREATE TABLE compared AS {decision_table(10 ** 6, 16, 10, null)}")
        cpu = time_on_cpu(db, "core", "SELECT rough_core(t, NULL, '{\"nulls\": \"any\","
                          " \"discretize\": false}') FROM compared t")
        yield [job, cpu, *beside_others(Timing(PAPER_PAIR_SECONDS), cpu, fast),
               *beside_others(Timing(PAPER_PAIR_SECONDS), cpu, slow)]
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
    designs = [read_design("u50", hertz) for hertz in ASSUMED_HERTZ]
    projected = ["Projected at 300 MHz", "Gain", "At 200 MHz", "Gain"]
    with server_with_card(PORT, options="-c shared_buffers=1GB -c fsync=off") as card:
        print_table("K2 scores, projected for a U50 beside the CPU path",
                    ["Columns × states, rows, parents", "CPU path", "Kernels", "Longest run",
                     "Connection", "Worker", *projected],
                    score_projections(Session(**card.connection()), card))
    print_table("Cores, projected likewise", ["Table", "CPU path", *projected],
                core_projections(db, designs))
    print_table("All pairs of 1M rows of 64 bits", ["", "Time", "Pairs a cycle"],
                pair_rates(designs[0]))
