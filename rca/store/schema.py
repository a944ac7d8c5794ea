"""The store's format. `migrations/NNN-topic.sql` takes a store from format NNN - 1 to NNN."""

from functools import cache
from pathlib import Path

from duckdb import CatalogException, DuckDBPyConnection

from rca.model.errors import StoreError


@cache
def migrations() -> tuple[tuple[int, str], ...]:
    files = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
    return tuple((int(file.name[:3]), file.read_text(encoding="utf-8")) for file in files)


def is_current(connection: DuckDBPyConnection, path: Path) -> bool:
    found, known = _version(connection, path), migrations()[-1][0]
    if found > known:
        raise StoreError(
            f"{path} was written by a newer release (store format {found}; this one reads up to {known}). "
            "Upgrade shopfloor-rca, or name another `store` in the config."
        )
    return found == known


def migrate(connection: DuckDBPyConnection, path: Path) -> None:
    found = _version(connection, path)
    connection.begin()
    for number, script in migrations():
        if number > found:
            connection.execute(script)
    connection.execute(f"CREATE OR REPLACE TABLE schema_version AS SELECT {migrations()[-1][0]} AS version")
    connection.commit()


def _version(connection: DuckDBPyConnection, path: Path) -> int:
    try:
        return int(connection.execute("SELECT version FROM schema_version").fetchall()[0][0])
    except CatalogException:
        if connection.execute("SHOW TABLES").fetchall():
            raise StoreError(f"{path} is another program's database. Name another `store` in the config.") from None
        return 0
