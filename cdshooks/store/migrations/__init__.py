"""Bringing a database to the current schema."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, func, inspect, select

from cdshooks.store.tables import REVISION, metadata
from fhir_mapping.errors import InputError

_LOCK = 0x7761_7264  # any number, the same on every host

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_version.name):
        return None
    return connection.scalar(select(_version))


def upgrade(connection: Connection) -> None:
    """Create or migrate the schema in one transaction, one server at a time."""
    if revision(connection) == REVISION:
        return
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("BEGIN; SET LOCAL lock_timeout=0; SET LOCAL statement_timeout=0")
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    try:
        if revision(connection) is None:
            # Alembic takes a third of a second to import, and a new store has no need of it.
            metadata.create_all(connection, checkfirst=False)
            _version.create(connection, checkfirst=True)
            connection.execute(_version.insert().values(version_num=REVISION))
        else:
            migrate(connection)
    except BaseException:
        connection.invalidate()  # closing it rolls back
        raise
    connection.exec_driver_sql("COMMIT")


def migrate(connection: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        raise InputError(
            f"The store has schema {revision(connection)}, which this Wardlight does not know. "
            "Upgrade Wardlight, or point store.url at another database."
        ) from None
