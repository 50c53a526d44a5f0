"""Tables that are spread over further servers through postgres_fdw."""
import contextlib
import os
from collections.abc import Iterator, Sequence

from servers import another_server
from support import Session


@contextlib.contextmanager
def shard_servers(ports: Sequence[int]) -> Iterator[list[Session]]:
    """The first server knows them as shard_0, shard_1 and so on."""
    db = Session()
    db.rows("CREATE EXTENSION IF NOT EXISTS postgres_fdw")
    with contextlib.ExitStack() as stack:
        for number, port in enumerate(ports):
            stack.enter_context(another_server(port))
            db.rows(f"CREATE SERVER shard_{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS"
                    f" (host %s, port '{port}', dbname 'postgres', extensions 'fpgaml',"
                    " async_capable 'true', fetch_size '10000', batch_size '1000');"
                    f" CREATE USER MAPPING FOR postgres SERVER shard_{number}",
                    os.environ["PGHOST"])
            stack.callback(db.rows, f"DROP SERVER shard_{number} CASCADE")
        yield [Session(port=port, dbname="postgres") for port in ports]


def attach_shards(db: Session, shards: list[Session], table: str, columns: str, rows: str) -> None:
    """The column `part` numbers a row's shard."""
    schema, _, name = table.rpartition(".")
    db.rows(f"CREATE TABLE {table} ({columns}) PARTITION BY LIST (part)")
    for number, shard in enumerate(shards):
        shard.rows(f"CREATE TABLE {schema or 'public'}.{name} ({columns})")
        db.rows(f"CREATE FOREIGN TABLE {table}_{number} PARTITION OF {table} FOR VALUES IN"
                f" ({number}) SERVER shard_{number} OPTIONS (table_name '{name}')")
    db.rows(f"INSERT INTO {table} {rows}")
