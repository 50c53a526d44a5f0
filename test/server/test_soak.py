"""Twenty connections call every function on every backend, while others do them harm.

scripts/soak runs this for ten minutes. The right answers are those of an undisturbed CPU, which
the other tests tie to the definitions.
"""
import collections
import concurrent.futures
import itertools
import json
import math
import os
import random
import threading
import time
from pathlib import Path

import psycopg2.errors
import pytest

from catalog import functions
from servers import server_with_card
from support import Session, crash_reports
from workloads import as_server, linked_table, process_fields, shared_files, wait_until, workers_of

PORT = 5440
N_CONNECTIONS = 20
BACKENDS = ["cpu", "opencl", "fpga"]

# With these, shared memory is files in the server's own folder, and statistics take none of it.
SERVER_OPTIONS = "-c dynamic_shared_memory_type=mmap -c track_counts=off"

TABLES = """
    CREATE TABLE changing (LIKE sample, PRIMARY KEY (id)) PARTITION BY RANGE (id);
    CREATE TABLE changing_low PARTITION OF changing FOR VALUES FROM (0) TO (100);
    CREATE TABLE changing_high PARTITION OF changing DEFAULT;
    INSERT INTO changing TABLE sample;
    CREATE VIEW changing_view AS TABLE changing;
    CREATE TABLE large AS SELECT a, b, x + i % 9 x, c, d FROM sample, generate_series(1, 600) i"""

# None changes the rows that a snapshot sees. TRUNCATE and a change of type would, as for any query.
CHANGES = [
    ["VACUUM FULL changing"],
    ["CLUSTER changing_low USING changing_low_pkey"],
    ["UPDATE changing SET a = a WHERE random() < 0.5"],
    ["CREATE INDEX passing ON changing (a)", "DROP INDEX passing"],
    ["ALTER TABLE changing ADD passing int; ALTER TABLE changing DROP passing"],
    ["ALTER TABLE changing RENAME TO renamed", "ALTER TABLE renamed RENAME TO changing"],
    ["DROP VIEW changing_view", "CREATE VIEW changing_view AS TABLE changing"],
    ["ALTER TABLE changing DETACH PARTITION changing_high;"
     " ALTER TABLE changing ATTACH PARTITION changing_high DEFAULT"],
    ["BEGIN; DROP EXTENSION fpgaml CASCADE; ROLLBACK"]]

# A missing table, and a deadlock.
ERRORS_OF_CHANGES = {"42P01", "40P01"}

# For long phases, parallel workers and the LP library. They would take the simulated card minutes.
LONG_CALLS = ["bn_structure('large')", "rough_attributes('large', nulls => 'any')",
              "bn_structure('twenty')", "bn_structure('thirty', max_parents => 2)",
              "rough_reducts('twenty', columns => '{c0,c1,c2,c3,c4,c5,c6,c7,c8,c9,c10,c11}')"]

Call = collections.namedtuple("Call", "name query backends answer")


@pytest.fixture(scope="module")
def open_db(server_started):
    with server_with_card(PORT, options=SERVER_OPTIONS) as card:
        yield lambda: Session(**card.connection())
        assert not crash_reports(data_folder() / "log")


def data_folder():
    return Path(os.environ["PGHOST"], f"data-{PORT}")


def shared_segments():
    return as_server("ls", data_folder() / "pg_dynshmem").split()


def worker_programs():
    """Those of this server, whoever their parent is by now."""
    def is_worker(process):
        try:
            return (b"fpgaml_worker" in (process / "cmdline").read_bytes()
                    and as_server("readlink", process / "cwd").strip() == str(data_folder()))
        except (OSError, RuntimeError):
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if is_worker(process)]


def in_any_order(rows):
    """A note may be on whichever row comes first, so notes count apart from their rows."""
    items = []
    for row, in rows:
        items += [{**row, "note": None}, row.get("note")] if isinstance(row, dict) else [row]
    return sorted(map(json.dumps, items))


def prepare_calls(db):
    db.set(backend="cpu")
    listed = [function for function in functions(db) if function.is_for_users]
    db.rows(TABLES)
    linked_table(db, "twenty", 20, 2000)
    linked_table(db, "thirty", 32, 300)
    calls = [Call(str(function), query, BACKENDS, None if function.tells_status else db.rows(query))
             for function in listed
             for query in sorted({function.query("changing"), function.query("changing_view")})]
    for call in LONG_CALLS:
        query = f"SELECT to_jsonb(result) FROM {call} result"
        calls.append(Call(call, query, BACKENDS[:2], db.rows(query)))
    return calls


class Soak:
    def __init__(self, open_db, calls):
        self.open_db = open_db
        self.turns = itertools.cycle(random.Random(0).sample(calls, len(calls)))
        self.sessions = [open_db() for _ in range(N_CONNECTIONS)]
        self.is_over = threading.Event()
        self.events = []
        self.cancelled, self.terminated = set(), set()

    def keep_calling(self, number):
        chance = random.Random(number)
        while not self.is_over.is_set():
            db = self.sessions[number]
            try:
                self.events += self.call(db, next(self.turns), chance)
                wait_until(lambda: db.value("SELECT 1") and thread_count(db) <= 1, seconds=60)
            except psycopg2.Error as error:
                if db.connection.closed:
                    assert db.pid in self.terminated, f"lost a connection: {error}"
                    self.sessions[number] = self.open_db()
                    self.events.append("terminated")
                else:
                    assert error.pgcode == "57014" and db.pid in self.cancelled, error
                    self.events.append("cancelled")

    def call(self, db, call, chance):
        """Returns what came of it."""
        backend = chance.choice(call.backends)
        is_capped, is_timed = chance.random() < 0.25, chance.random() < 0.15
        settings = {
            "fpgaml.backend": backend, "fpgaml.threads": chance.randint(1, 4),
            "fpgaml.max_memory": round(2 ** chance.uniform(10, 13)) if is_capped else "'1GB'",
            "parallel_setup_cost": chance.choice([0, 1000]), "min_parallel_table_scan_size": 0,
            "statement_timeout": round(2 ** chance.uniform(0, 10)) if is_timed else 0}
        script = "".join(f"SET LOCAL {name} = {value}; " for name, value in settings.items())
        if is_timed:
            # The server passes a timeout at the very end of a statement on to the next one.
            self.cancelled.add(db.pid)
        try:
            rows = db.rows(script + call.query)
        except psycopg2.Error as error:
            if is_timed and error.pgcode == "57014":
                return ["timed out"]
            if is_capped and "fpgaml.max_memory" in str(error):
                return ["refused for memory"]
            if error.pgcode in ERRORS_OF_CHANGES:
                return ["met a change"]
            error.add_note(script + call.query)
            raise
        if call.answer is not None and in_any_order(rows) != in_any_order(call.answer):
            assert is_capped and is_sound(rows, call.answer), f"wrong: {script}{call.query}"
            return ["sound within its memory"]
        used = db.rows("SELECT backend FROM fpgaml_last_run()")
        return ["right", f"right: {call.name}", *{f"ran on {row[0]}" for row in used}]

    def keep_interrupting(self):
        db, chance = self.open_db(), random.Random(-1)
        while not self.is_over.wait(chance.expovariate(4)):
            victim = chance.choice(self.sessions).pid
            is_fatal = chance.random() < 0.25
            (self.terminated if is_fatal else self.cancelled).add(victim)
            db.rows(f"SELECT pg_{'terminate' if is_fatal else 'cancel'}_backend({victim})")
        db.close()

    def keep_changing(self):
        db, changes = self.open_db(), itertools.cycle(CHANGES)
        while not self.is_over.wait(0.2):
            for statement in next(changes):
                wait_until(lambda: succeeds(db, statement), seconds=300)
            self.events.append("changed")
        db.close()

    def run(self, seconds, wanted):
        """Goes on past its time until each wanted event has come, but not for ever."""
        started = time.monotonic()
        executor = concurrent.futures.ThreadPoolExecutor(N_CONNECTIONS + 2)
        tasks = [executor.submit(self.keep_interrupting), executor.submit(self.keep_changing),
                 *(executor.submit(self.keep_calling, n) for n in range(N_CONNECTIONS))]
        while not concurrent.futures.wait(tasks, 1, "FIRST_EXCEPTION").done:
            overtime = time.monotonic() - started - seconds
            if overtime > 180 or overtime > 0 and wanted <= set(self.events):
                break
        self.is_over.set()
        executor.shutdown(wait=False)
        for task in concurrent.futures.as_completed(tasks, timeout=180):
            task.result()
        assert not wanted - set(self.events)


def succeeds(db, statement):
    """A change that waited long would hold up all the calls behind it."""
    try:
        db.rows("SET lock_timeout = '2s'")
        db.rows(statement)
    except (psycopg2.errors.LockNotAvailable, psycopg2.errors.DeadlockDetected):
        db.rows("ROLLBACK")
        return False
    return True


def is_sound(rows, right_rows):
    """Short of memory, a search may end early, if it says so, or at another of equal networks."""
    found, right = rows[0][0], right_rows[0][0]
    if "network_score" in found:
        shortfall = right["network_score"] - found["network_score"]
        return -1e-6 < shortfall < 1e-6 + (math.inf if found["gap"] is None else found["gap"])
    reducts = [row["reduct"] for row, in right_rows]
    return all(not row["complete"] and row["reduct"] in reducts for row, in rows)


def thread_count(db):
    return int((process_fields(db.pid) or [0] * 18)[17])


def test_soak(open_db, request, capsys):
    db = open_db()
    calls = prepare_calls(db)
    db.close()
    db = open_db()
    n_segments = len(shared_segments())
    soak = Soak(open_db, calls)
    soak.run(request.config.getoption("--soak-seconds"),
             {"cancelled", "terminated", "timed out", "refused for memory", "changed",
              *(f"ran on {backend}" for backend in BACKENDS),
              *(f"right: {call.name}" for call in calls if call.name not in LONG_CALLS)})
    with capsys.disabled():
        counts = collections.Counter(event for event in soak.events if ":" not in event)
        print("\nsoak:", ", ".join(f"{count} {event}" for event, count in counts.most_common()))

    assert db.rows("TABLE fpgaml_progress") == []
    for session in soak.sessions:
        if session.pid not in soak.terminated:
            # A worker that was slow to die is reaped by the next call.
            session.rows("SET fpgaml.backend = cpu; SELECT FROM bn_columns('sample')")
            assert thread_count(session) == 1
            assert len(shared_files(session)) == len(workers_of(session)) <= 1
        session.close()
    wait_until(lambda: worker_programs() == [] and len(shared_segments()) == n_segments)


FAILING_CALLS = [
    ("22012", "SELECT * FROM bn_structure(query => 'SELECT i % 9 a, 9 / (i - 500) b"
              " FROM generate_series(1, 500) i')"),
    ("22012", "SELECT 1 / (count(*) - count(*)) FROM bn_local_scores('weather', max_parents => 1)"),
    ("22012", "SELECT 1 / (cardinality(rough_core(t)) - 4) FROM weather t"),
    ("53400", "SET LOCAL fpgaml.max_memory = '1MB'; SELECT rough_core(ROW(i, i))"
              " FROM generate_series(1, 30000) i"),
    ("57014", "SET LOCAL statement_timeout = 10; SELECT FROM bn_bootstrap('weather', 1000000)")]


# With XRT and the simulated card, the worker wanders between 7 and 10 MB.
@pytest.mark.parametrize("backend, leeway", [
    ("cpu", 500), ("opencl", 500), pytest.param("fpga", 3000, marks=pytest.mark.long)])
def test_memory_is_flat_over_1000_failing_calls(open_db, backend, leeway, capsys):
    db = open_db()
    db.set(backend=backend, threads=2)

    def fail(times):
        """Returns the kilobytes and the open files of the connection with its worker."""
        for sqlstate, call in itertools.islice(itertools.cycle(FAILING_CALLS), times):
            with pytest.raises(psycopg2.Error) as error:
                db.rows(call)
            assert error.value.pgcode == sqlstate
        db.rows("SELECT FROM bn_structure('weather')")
        processes = [db.pid, *workers_of(db)]
        assert len(processes) == (1 if backend == "cpu" else 2)
        return (sum(map(resident_kilobytes, processes)),
                sum(len(as_server("ls", f"/proc/{pid}/fd").split()) for pid in processes))

    memory, n_files = fail(100)
    later_memory, later_n_files = fail(1000)
    db.close()
    with capsys.disabled():
        print(f"\n{backend}: {memory} kB, and {later_memory} kB after 1,000 failing calls")
    assert later_memory - memory < leeway and later_n_files == n_files


def resident_kilobytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])
