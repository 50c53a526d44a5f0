"""SQL through XRT to the RTL, on the simulated card: the CPU's results to the bit, and faults."""
import functools
import json
import math
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import psycopg2.errors
import pytest

from servers import (Card, another_server, call_script, device_detail, same_as_on_cpu,
                     server_with_card)
from support import ROOT, reference, run
from test_engine import build, check
from workloads import is_alive, start, wait_until, workers_of

PORT = 5435
SCORES = "SELECT * FROM bn_local_scores('weather', 'k2')"
CORE = "SELECT rough_core(t) FROM weather t"
BUILT = ROOT / "build/fpga-small"
MANUAL = ROOT / "docs/fpga.md"

# Offsets in an xclbin.
MODE, FIRST_SECTION_SIZE = 332, 488


@pytest.fixture(scope="module")
def installed(server_started):
    with server_with_card(PORT) as card:
        yield card


@pytest.fixture
def card(installed):
    installed.behave("")
    return installed


@pytest.fixture
def open_db(card, connect):
    return lambda: connect(**card.connection())


@pytest.fixture
def db(open_db):
    return open_db()


on_both = functools.partial(same_as_on_cpu, "fpga")


def all_on_card(db, query, *parameters):
    rows = on_both(db, query, *parameters)
    assert re.fullmatch(r"[^0].*simulated cards? in \d+ cycles(; 0 on the CPU)?", device_detail(db))
    return rows


def generated(n_rows, *columns):
    """A number stands for a column with so many states."""
    values = ", ".join(
        (f"abs(hashint8extended(i, {k}) % {column})" if isinstance(column, int) else column)
        + f" c{k}" for k, column in enumerate(columns))
    return f"SELECT {values} FROM generate_series(1, {n_rows}) i"


def local_scores(db, compare, rows, score, n_parents):
    compare(db, "SELECT * FROM bn_local_scores(query => %s, score => %s, max_parents => %s,"
            " discretize => false)", rows, score, n_parents)


@pytest.mark.shared
@pytest.mark.parametrize("dataset", ["paper-table1", "tiny-nulls", "audiology", "house-votes-84"])
def test_cores(db, dataset):
    rows = [row for row in reference("cores.csv")
            if row["dataset"] == dataset and row["definition"] == "discernibility"]
    assert rows
    for row in rows:
        assert all_on_card(
            db, "SELECT rough_core(t, NULL, jsonb_build_object('nulls', %s, 'discretize', false))"
            f" FROM {db.load('rough', dataset)} t", row["nulls"]
        ) == [([name for name in row["core"].split("|") if name],)]


@pytest.mark.shared
@pytest.mark.parametrize("score", ["loglik", "aic", "bic", "k2", "bdeu"])
def test_asia(db, score):
    table = db.load("bayes", "asia")
    ours = {(child, frozenset(parents)): value for child, parents, value in all_on_card(
        db, "SELECT child, parents, score FROM bn_local_scores(%s, %s, max_parents => 7)",
        table, score)}
    rows = [row for row in reference("local_scores.csv")
            if (row["dataset"], row["score"], float(row["ess"] or 1)) == ("asia", score, 1)]
    assert rows
    for row in rows:
        assert ours[row["node"], frozenset(filter(None, row["parents"].split("|")))] == (
            pytest.approx(float(row["value"]), rel=1e-9, abs=1e-9))
    all_on_card(db, "SELECT * FROM bn_structure(%s, %s)", table, score)


@pytest.mark.parametrize("score", ["bds", "qnml", "bic-cg"])
def test_other_scores(db, score):
    on_both(db, "SELECT * FROM bn_local_scores(query => 'TABLE sensors LIMIT 300', score => %s,"
            " max_parents => 2)", score)


def test_default_score_counts_categories_on_the_card(db):
    all_on_card(db, "SELECT * FROM bn_structure(query => 'TABLE sensors LIMIT 2000')")


@pytest.mark.parametrize("score", ["bic", "k2", "bdeu"])
def test_weights_of_every_size(db, score):
    all_on_card(db, "SELECT * FROM bn_local_scores(query => %s, score => %s, weight => 'c3',"
                " discretize => false)", generated(32, 2, "i % 32", 3, "1::int8 << i - 1"), score)


def test_a_weight_beyond_the_counters_goes_to_the_cpu(db):
    on_both(db, "SELECT * FROM bn_local_scores(query => %s, score => 'k2', weight => 'c2')",
            generated(4, "i % 2", "i > 2", "1::int8 << 30"))
    assert device_detail(db).startswith("0 subsets")


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


def distinct_rows(n_rows, *columns):
    return generated(n_rows, *(f"i >> {bit} & 1" for bit in range(n_rows.bit_length())), *columns)


@pytest.mark.parametrize("n_rows", [3, *around(128, 640, 1280, 2560)])
def test_scores_at_chunk_boundaries(db, n_rows):
    """A beat has 128 rows, a slice 640, and a small unit's chunk 1,280."""
    local_scores(db, all_on_card, distinct_rows(n_rows, 3), "k2", 1)


@pytest.mark.parametrize("score", ["bic", "k2"])
def test_counts_at_the_ends_of_the_tables_of_terms(db, score):
    """A prior has 16 terms of its own. A small unit's tables have 256, which K2's sums share."""
    counts = around(16, 32, 64, 128, 256)
    all_on_card(db, "SELECT * FROM bn_local_scores(query => %s, score => %s, weight => 'c4')",
                generated(len(counts), *(f"i >> {bit} & 1" for bit in range(4)),
                          f"(ARRAY{counts})[i]"), score)


@pytest.mark.parametrize("n_states", [*around(4, 8, 16), 36])
def test_heads_at_tile_boundaries(db, n_states):
    """A small unit has 8 lanes, and a head's cells may lie in several tiles and runs."""
    local_scores(db, all_on_card, generated(300, 2, 3, n_states, n_states), "bdeu", 2)


@pytest.mark.parametrize("n_planes", [255, 256])
def test_as_many_planes_as_fit(db, n_planes):
    columns = [*[17] * 15, n_planes - 15 * 16 + 1]
    local_scores(db, on_both, generated(400, *columns), "bic", 1)
    assert device_detail(db).endswith("; 0 on the CPU") == (n_planes == 255)


def test_runs_are_short_however_long_the_table(db, card):
    """At the simulated card's clock, 10 ms are 10,000 cycles. Loading all rows takes 24,000."""
    card.behave("steady traced")
    local_scores(db, all_on_card, distinct_rows(150000), "k2", 2)
    cycles = re.findall(r"^cycles (\d+)", (card.folder / "state/trace").read_text(), re.MULTILINE)
    assert max(map(int, cycles)) < 12000


@pytest.mark.parametrize("n_fillers", [0, 16, 40])
@pytest.mark.parametrize("n_rows", around(7, 56, 112, 224) + [450])
def test_lone_pairs_at_block_boundaries(db, n_rows, n_fillers):
    """A small unit has 7 subCOREs of 32 words, and common blocks of 8 rows.

    Each row is a class. Pairs of rows at the blocks' edges are alike but for an attribute of
    their own, which is then in the core, or for two, which are not.
    """
    chance = random.Random(n_rows * 100 + n_fillers)
    edges = [row for row in around(1, 7, 8, 56, 64, 70, 112, 224, n_rows - 2) if row < n_rows]
    edges = chance.sample(edges, len(edges))
    pairs = list(zip(edges[::2], edges[1::2]))
    key = "CASE i " + " ".join(f"WHEN {copy} THEN {row}" for row, copy in pairs) + " ELSE i END"
    own = [f"i = {copy} AS own{p}" for p, (_, copy) in enumerate(pairs)]
    second = [f"i = {copy} AS second{p}" for p, (_, copy) in enumerate(pairs) if p % 3 == 2]
    fillers = [f"hashint8extended(key, {k}) & 15 AS filler{k}" for k in range(n_fillers)]
    assert all_on_card(
        db, "SELECT rough_core(t, NULL, '{\"discretize\": false}') FROM (SELECT"
        f" {', '.join([*own, *fillers, *second])}, key, key AS twin, i"
        f" FROM generate_series(0, {n_rows - 1}) i, LATERAL (SELECT {key} AS key) k) t"
    ) == [([f"own{p}" for p in range(len(pairs)) if p % 3 != 2],)]


def own_cards(card, folder):
    """For another user than the server's, which must still be able to write its cards' files."""
    (folder / "state").mkdir(parents=True)
    (folder / "lib").symlink_to(card.folder / "lib")
    return Card(folder, PORT)


@pytest.mark.parametrize("name, percent", [
    ("backend_scores_whole", 35), ("backend_scores_small", 100), ("backend_scores_wide", 25),
    ("backend_finds_the_core", 100), ("backend_finds_a_lone", 50), ("listing_", 5),
    ("learned_", 3), pytest.param("backend_", 100, marks=pytest.mark.long)])
def test_engine_against_brute_force(card, tmp_path, name, percent):
    cards = own_cards(card, tmp_path)
    check(build("plain"), name, percent=percent, FPGAML_DEVICE="", XILINX_XRT=str(tmp_path),
          FPGAML_XCLBIN=str(card.xclbin))
    assert cards.runs()


def test_engine_on_the_model_of_a_wider_kernel(card, tmp_path):
    """The model is quick enough for all rounds, which try the host's plans on many more shapes."""
    cards = own_cards(card, tmp_path)
    (tmp_path / "state/sizes").write_text("1 16 2 1024")
    cards.behave("modelled")
    check(build("plain"), "listing_", percent=100, FPGAML_DEVICE="", XILINX_XRT=str(tmp_path),
          FPGAML_XCLBIN=str(card.xclbin))
    assert cards.runs()


@pytest.mark.parametrize("score", ["k2", "bdeu"])
def test_many_priors(db, score):
    """K2 has one for each number of states, and BDeu for each size of count table."""
    local_scores(db, all_on_card, generated(400, 2, 3, 4, 5, 6, 7, 2, 3), score, 3)


def test_what_exceeds_the_kernels_goes_to_the_cpu(db):
    local_scores(db, on_both, generated(1000, 2, 37, 36), "bic", 1)
    assert re.fullmatch("1 subsets .*; 2 on the CPU", device_detail(db))
    on_both(db, f"SELECT rough_core(t) FROM ({generated(30, *[2] * 300)}) t")
    assert device_detail(db).startswith("all pairs of 30 rows on the CPU: they do not fit")
    db.set(device_memory="1kB")
    local_scores(db, on_both, generated(1000, 16, 16), "bic", 1)
    assert device_detail(db).startswith("0 subsets")


def test_devices_say_that_they_are_simulated(db):
    rows = db.rows("SELECT name, available, note FROM fpgaml_devices() WHERE backend = 'fpga'")
    assert [row[:2] for row in rows] == [("0: simulated card", True), ("1: simulated card", True)]
    assert all(row[2].startswith("simulated, not hardware; 2 scoring and 2 core") for row in rows)


@pytest.mark.parametrize("device, cards", [("", [0, 1]), ("1", [1])])
def test_work_spreads_over_all_units_and_cards(db, card, device, cards):
    db.set(device=device)
    local_scores(db, all_on_card, generated(200, *[2] * 16), "k2", 3)
    all_on_card(db, f"SELECT rough_core(t) FROM ({generated(2000, 'i % 9', 'i % 9', *[9] * 5)}) t")
    runs = card.runs()
    assert {number for number, _ in runs} == set(cards)
    # Each unit is first asked for its receipt.
    assert all(runs.count((number, unit)) > 1 for number in cards for unit in range(4))


def variant(card, name, contents):
    (card.folder / name).write_bytes(contents)
    return card.folder / name


def with_units(card, n_scoring, n_core, megahertz=1):
    return variant(card, f"{n_scoring}-{n_core}.xclbin", subprocess.check_output(
        [BUILT / "make_xclbin", str(n_scoring), str(n_core), str(megahertz)]))


@pytest.mark.parametrize("score, columns, n_parents", [
    ("k2", [2] * 10, 6), ("bdeu", [2, 2, 2, 2, 2, 3, 3], 6), ("loglik", [3] * 6, 5)])
def test_long_tails(db, card, score, columns, n_parents):
    """They pay on one unit whose runs may be long, and where weights make many chunks."""
    db.set(xclbin=with_units(card, 1, 0, megahertz=300), device="0")
    all_on_card(db, "SELECT * FROM bn_local_scores(query => %s, score => %s, weight => 'c0',"
                " max_parents => %s)", generated(2000, "i", *columns), score, n_parents)


SKEWED, WEIGHT = "least(i % 7, 2)", "1 + (i % 11 = 0)::int * 6"
WAYS = {
    "sorted rows": ("k2", 5000, [4] * 13, 3, "1", {"rounds"}),
    "sorted, split": ("k2", 6000, [5] * 15, 3, "1", {"rounds", "split_tails"}),
    "sorted, many priors": ("bdeu", 6000, [4] * 3 + [5] * 8, 3, "1", {"rounds"}),
    "sorted, weighted": ("bic", 9000, [SKEWED] + [5] * 11, 3, WEIGHT, {"rounds"}),
    "split tails": ("bdeu", 1000, [2] * 22, 4, "1", {"split_tails"}),
    "apart, ahead": ("k2", 60000, [2] * 16, 5, "1", {"counts_ahead", "later_rows"}),
    "apart, split": ("bic", 30000, [2] * 19, 4, WEIGHT, {"sent_counts", "split_tails"})}


@pytest.mark.parametrize("name", WAYS)
def test_each_way_to_lay_out_a_layer(open_db, card, monkeypatch, name):
    """The model says that the job reaches these features, and the RTL then gets the same job."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    from fpga import model_scorer

    score, n_rows, columns, n_parents, weight, features = WAYS[name]
    used = card.folder / "state/used"
    used.unlink(missing_ok=True)
    model_scorer(card, "small")
    for db in open_db(), open_db():
        db.set(xclbin=with_units(card, 2, 0, megahertz=10), device="0")
        all_on_card(db, "SELECT * FROM bn_local_scores(query => %s, score => %s, weight => 'c0',"
                    " max_parents => %s, prune => %s)", generated(n_rows, weight, *columns),
                    score, n_parents, len(columns) > 16)
        assert features <= set(used.read_text().split())
        card.behave("one_card")


def test_xclbin_with_one_kernel(db, card):
    all_on_card(db, CORE)
    db.set(xclbin=with_units(card, 3, 0))
    all_on_card(db, SCORES)
    on_both(db, CORE)
    assert "on the CPU" in device_detail(db)


def test_an_xclbin_for_each_kernel(db, card):
    db.set(xclbin=f"{with_units(card, 0, 4)}:{with_units(card, 3, 0)}")
    assert "3 scoring and 4 core" in db.value("SELECT note FROM fpgaml_devices()"
                                              " WHERE backend = 'fpga'")
    for call in SCORES, CORE, CORE, SCORES:
        all_on_card(db, call)


def test_switching_between_xclbins(db, card):
    for n_scoring, n_core in [(1, 3), (3, 1), (2, 2), (1, 1)] * 3:
        db.set(xclbin=with_units(card, n_scoring, n_core))
        all_on_card(db, SCORES)
        all_on_card(db, CORE)


def passing_for_hardware(card):
    good = card.xclbin.read_bytes()
    return variant(card, "hardware.xclbin", good[:MODE] + bytes(2) + good[MODE + 2:])


def test_auto_tries_hardware_but_never_the_simulated_card(db, card):
    """A card counts long tables of few states far faster than a CPU."""
    call = ("SELECT * FROM bn_local_scores(score => 'k2', max_parents => 3,"
            f" prune => true, query => '{generated(100000, *[3] * 40)}')")
    db.set(backend="auto", threads=1, simd="scalar")
    expected = db.rows(call)
    assert not (card.folder / "state/runs").exists()

    # The same call does reach a card that passes for hardware. It fails, to cut the race short.
    db.set(xclbin=passing_for_hardware(card), device="0")
    card.behave("bus_error")
    assert db.rows(call) == expected
    assert "on 0: XRT card" in device_detail(db)
    assert "went on on the CPU: the card's memory" in db.connection.notices[-1]


def test_auto_leaves_a_shape_on_which_the_card_loses_to_the_cpu(db, card):
    """A card drains every cell of a count table, and the CPU only the few that have rows."""
    db.set(backend="auto", xclbin=passing_for_hardware(card), threads=1)
    card.behave("bus_error")
    db.rows("SELECT count(*) FROM bn_local_scores(query => %s, score => 'k2', max_parents => 4,"
            " prune => true)", generated(100, *[5] * 48))
    assert db.value("SELECT seconds FROM fpgaml_last_run() WHERE phase = 'score'") > 0.3
    assert not (card.folder / "state/starts").exists()


def test_only_a_superuser_names_the_xclbin(db):
    all_on_card(db, CORE)
    db.rows("SET ROLE pg_read_all_data")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        db.set(xclbin="other.xclbin")


def assert_fails_and_recovers(db, card, sqlstate, message):
    for call in SCORES, CORE:
        with pytest.raises(psycopg2.Error, match=f'backend "fpga".*{message}') as error:
            db.rows(call)
        assert error.value.pgcode == sqlstate and workers_of(db) == []
    card.behave("")
    db.rows("RESET ALL")
    all_on_card(db, SCORES)


BAD_FILES = {
    "empty": (lambda good: b"", "55000", "is empty"),
    "header cut": (lambda good: good[:100], "55000", "is truncated"),
    "last byte cut": (lambda good: good[:-1], "55000", "is truncated"),
    "text": (lambda good: b"Not a bitstream.\n" * 100, "55000", "is not an xclbin"),
    "long section": (lambda good: good[:FIRST_SECTION_SIZE] + struct.pack("<Q", 2 ** 64 - 1)
                     + good[FIRST_SECTION_SIZE + 8:], "55000", "is damaged"),
    "other kernels": (lambda good: good.replace(b"fpgaml_", b"vector_"), "55000",
                      "has none of fpgaml's kernels"),
    "other platform": (lambda good: good.replace(b"fpgaml_simulated", b"xilinx_u250_gen3"), "38000",
                       "no card took the xclbin, which is for xilinx_u250_gen3"),
    "other registers": (lambda good: good.replace(b"offset='44'", b"offset='80'"), "38000",
                        "has other registers"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_xclbin(db, card, name):
    spoil, sqlstate, message = BAD_FILES[name]
    db.set(xclbin=variant(card, "bad.xclbin", spoil(card.xclbin.read_bytes())))
    assert_fails_and_recovers(db, card, sqlstate, message)


@pytest.mark.parametrize("name, message", [
    (None, "fpgaml.xclbin is not set"), ("absent", "No such file"), ("lib", "not a file")])
def test_missing_xclbin(db, card, name, message):
    db.set(xclbin=card.folder / name if name else "")
    assert_fails_and_recovers(db, card, "55000", message)


@pytest.mark.parametrize("word, sqlstate, message", [
    ("no_card", "55000", "XRT finds no card"),
    ("hang", "38000", "no progress for 1 s"),
    ("timed_out", "38000", "XRT gave up on a run of fpgaml_score"),
    ("bus_error", "38000", "memory gave fpgaml_.* an error"),
    ("other_version", "38000", "has version 4, and this fpgaml needs 3"),
    ("other_sizes", "38000", "has SLICES = 258"),
    ("other_kernel", "38000", "does not answer as fpgaml's does")])
def test_faulty_card(db, card, word, sqlstate, message):
    card.behave(word)
    db.set(device_timeout="1s" if word == "hang" else "1min")
    assert_fails_and_recovers(db, card, sqlstate, message)


def test_card_without_memory(db, card):
    card.behave("no_memory")
    with pytest.raises(psycopg2.errors.ExternalRoutineException, match="card ran out of memory"):
        local_scores(db, on_both, distinct_rows(40000), "bic", 1)
    card.behave("")
    all_on_card(db, SCORES)


def test_without_xilinx_xrt(card, connect):
    with another_server(PORT + 1, "-u", "XILINX_XRT"):
        db = connect(**{**card.connection(), "port": PORT + 1})
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState,
                           match="XILINX_XRT is not set"):
            db.rows(CORE)
        assert db.value("SELECT available FROM fpgaml_devices() WHERE backend = 'fpga'") is False


def test_debians_own_driver_without_a_card(card, connect):
    home = card.folder / "debian"
    home.mkdir()
    (home / "lib").symlink_to(Path(run("gcc", "-print-file-name=libxrt_core.so.2").strip()).parent)
    with another_server(PORT + 1, f"XILINX_XRT={home}"):
        with pytest.raises(psycopg2.Error, match="no card"):
            connect(**{**card.connection(), "port": PORT + 1}).rows(CORE)


@pytest.mark.parametrize("libraries", ["lib64", "lib/x86_64-linux-gnu"])
def test_xrt_in_a_distributions_folder(card, tmp_path, libraries):
    """The XRT here knows only lib/, so a stand-in for a later one points it at the card."""
    folder = tmp_path / libraries
    folder.mkdir(parents=True)
    (folder / "libxrt_core.so.2").touch()
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-Wl,--no-as-needed", "-lxrt_coreutil",
        "-o", folder / "libxrt_coreutil.so.2",
        input="#include <stdlib.h>\n__attribute__((constructor)) static void redirect(void)"
              f' {{ setenv("XILINX_XRT", "{own_cards(card, tmp_path / "cards").folder}", 1); }}')
    check(build("plain"), "backend_finds_a_lone", percent=2, FPGAML_DEVICE="",
          XILINX_XRT=str(tmp_path), FPGAML_XCLBIN=str(card.xclbin))
    assert Card(tmp_path / "cards", PORT).runs()


def test_xilinx_xrt_without_its_driver(db, card):
    shutil.move(card.folder / "lib", card.folder / "away")
    try:
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="has no lib/"):
            db.rows(CORE)
    finally:
        shutil.move(card.folder / "away", card.folder / "lib")
    all_on_card(db, CORE)


LONG_CALLS = {
    "scores": f"SELECT count(*) FROM bn_local_scores(query => '{generated(3000, *[2] * 24)}',"
              " score => 'bic', max_parents => 5)",
    "pairs": f"SELECT rough_core(t) FROM ({generated(90000, 'i % 9', 'i % 9', *[9] * 8)}) t"}


def start_on_card(db, card, call):
    """Returns once the units have been checked, and some work is done."""
    card.behave("")
    running = start(db, call)
    wait_until(lambda: (card.folder / "state/runs").exists() and len(card.runs()) > 9)
    return running


def cancel(db, running):
    assert not running.done()
    started = time.monotonic()
    db.connection.cancel()
    assert isinstance(running.exception(), psycopg2.errors.QueryCanceled)
    assert time.monotonic() - started < 0.25


@pytest.mark.parametrize("word", ["", "hang"])
@pytest.mark.parametrize("kernel", LONG_CALLS)
def test_cancel_in_mid_run(db, card, kernel, word):
    running = start_on_card(db, card, LONG_CALLS[kernel])
    card.behave(word)
    time.sleep(0.3)
    cancel(db, running)
    card.behave("")
    all_on_card(db, SCORES)
    all_on_card(db, CORE)


@pytest.mark.parametrize("ending", ["cancel", "terminate", "device_timeout", "failure", "crash"])
def test_worker_ends_only_after_its_runs(db, open_db, card, ending):
    """A run that outlived it would write into memory that another connection may own by then."""
    if ending == "device_timeout":
        all_on_card(db, CORE)
        db.set(device_timeout="250ms")
    running = start_on_card(db, card, LONG_CALLS["scores"])
    (worker,) = workers_of(db)
    (card.folder / "state/words").write_text("slow bus_error" if ending == "failure" else "slow")
    time.sleep(0.1)
    if ending == "cancel":
        cancel(db, running)
    elif ending == "terminate":
        open_db().rows("SELECT pg_terminate_backend(%s)", db.pid)
    elif ending == "crash":
        os.kill(db.pid, signal.SIGKILL)
    assert running.exception()
    wait_until(lambda: not is_alive(worker))
    assert sorted(card.runs()) == sorted(card.runs("starts"))
    wait_until(lambda: subprocess.call(["pg_isready", "-q", "-p", str(PORT)]) == 0)


def test_two_connections_on_one_card(db, open_db, card):
    other = open_db()
    for session in db, other:
        session.set(device="0")
    running = start_on_card(db, card, LONG_CALLS["pairs"])
    all_on_card(other, SCORES)
    all_on_card(other, CORE)

    # Another xclbin must wait until the card is free, and then makes the first load again.
    other.set(xclbin=with_units(card, 1, 1))
    with pytest.raises(psycopg2.errors.ExternalRoutineException, match="in use with another"):
        other.rows(CORE)
    cancel(db, running)
    lock = card.folder / "state/card0"
    for session in db, other, db:
        wait_until(lambda: subprocess.call(["flock", "-n", lock, "true"]) == 0)
        all_on_card(session, CORE)


def test_cycle_model_is_within_5_percent(card, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from fpga_cycles import check_model

    for job, simulated, modelled in check_model(card, "small"):
        assert math.isclose(modelled, simulated, rel_tol=0.05), job


def test_auto_reckons_with_the_sizes_that_are_built(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from fpga_model import kernel_sizes, units_on_u50

    n_slices, n_lanes, _, n_terms = kernel_sizes("u50", "score")
    costs = (ROOT / "src/device/costs.c").read_text()
    for name, size in [("UNITS", units_on_u50("score")), ("SLICES", n_slices), ("LANES", n_lanes),
                       ("TERMS", n_terms)]:
        assert f"#define CARD_{name} {size}\n" in costs


def test_manual_has_the_register_map(installed):
    assert run(BUILT / "describe", "manual") in MANUAL.read_text(encoding="utf-8")


@pytest.mark.long
def test_manual_has_what_synthesis_reports():
    call_script("install_packages", "yosys")
    assert run("make", "-s", "synth") in MANUAL.read_text(encoding="utf-8")


def test_packaging_tells_the_linker_of_the_bursts_that_are_simulated(installed):
    """Vivado's commands are stood in for by one that prints what is set."""
    run("make", "-f", "kernels/fpga/Makefile", "SIZE=small",
        "build/fpga-small/fpgaml_core.registers")
    settings = run("tclsh", input=f"""
        proc unknown args {{ return $args }}
        proc set_property {{name value object}} {{ puts "$name $value $object" }}
        set argv {{{BUILT} fpgaml_core}}
        source kernels/fpga/package.tcl""")
    for name, value in ("NUM_READ_OUTSTANDING", 8), ("MAX_BURST_LENGTH", 64):
        assert re.search(rf"^value {value} .* {name} .*m_axi_gmem", settings, re.MULTILINE)


@pytest.mark.parametrize("second_die, fits", [("SLR1", True), ("SLR0", False)])
def test_budget_is_that_of_each_die(tmp_path, second_die, fits):
    """Two units of 1,000 DSPs fit the chip, but not one die."""
    cell = {"type": "DSP48E2", "connections": {"A": [1], "P": [2]},
            "port_directions": {"A": "input", "P": "output"}}
    (tmp_path / "unit.json").write_text(json.dumps({"modules": {"unit": {
        "attributes": {}, "cells": {str(number): cell for number in range(1000)}}}}))
    (tmp_path / "link.cfg").write_text(f"slr=unit_1:SLR0\nslr=unit_2:{second_die}\n")
    done = subprocess.run([sys.executable, "-B", ROOT / "kernels/fpga/resources.py", "link.cfg",
                           "unit.json"], cwd=tmp_path, capture_output=True, text=True)
    assert f"SLR0 under `link.cfg` | 0% | 0% | 0% | 0% | {39 if fits else 78}% |" in done.stdout
    assert (done.returncode == 0) == fits


def test_demo_on_the_simulated_card():
    assert re.fullmatch(
        r"\{outlook,temp,humidity,windy\}\nall pairs of \d+ rows on 0, 1: simulated cards .*\n",
        run("bash", "-c", f"scripts/demo --backend fpga -- -At -c '{CORE}' -c \"SELECT detail FROM"
            " fpgaml_last_run() WHERE phase = 'device'\" 2>/dev/null"))
