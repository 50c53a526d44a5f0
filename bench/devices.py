"""OpenCL beside the CPU path, through SQL. bench/device measures it without a server."""
from typing import Any, Iterator

from cores import hands
from measure import print_table, ratio, time_queries
from scores import listing
from support import Session


def races(db: Session) -> Iterator[list[Any]]:
    gaps = f"SELECT copy, nullif(c1, 13) c1, s1, s2, c2, s3, c3, class FROM {hands(db, 100000)}"
    jobs = {
        "K2 scores: 30 binary columns, 10,000 rows, 4 parents":
            listing(db.load("bayes", "binary30", 10000), 4),
        "Core of 100,000 hands with NULLs that match anything":
            f"SELECT rough_core(t, NULL, '{{\"nulls\": \"any\"}}') FROM ({gaps}) t",
    }
    for name, query in jobs.items():
        queries = [f"SET fpgaml.backend = {backend}; {query}" for backend in ("cpu", "opencl")]
        db.rows(queries[1])
        cpu, device = time_queries(db, *queries)
        assert cpu.result == device.result
        yield [name, cpu, device, ratio(cpu, device)]


def report(db: Session) -> None:
    names = db.value("SELECT string_agg(name, ', ') FROM fpgaml_devices() WHERE backend = 'opencl'")
    print_table(f"OpenCL through SQL, on {names}", ["Job", "CPU path", "OpenCL", "Speed-up"],
                races(db))
