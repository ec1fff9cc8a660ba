"""The schema as it is now. A change here needs a migration and a new `REVISION`.

Times are seconds since 1970 in UTC. Columns marked JSON hold JSON text.
"""

from sqlalchemy import Boolean, Column, Double, Integer, MetaData, Table, Text

REVISION = "0001"

metadata = MetaData()

calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("ehr", Text, nullable=False),
    Column("hook", Text, nullable=False),
    Column("hook_instance", Text, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("patient_id", Text, nullable=False),
    Column("encounter_id", Text),
    Column("status", Integer, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("version", Text, nullable=False),
    Column("cards", Text, nullable=False),  # JSON
    Column("severity", Text),  # JSON
    Column("assessment", Text),  # JSON
)

feedback = Table(
    "feedback",
    metadata,
    Column("id", Text, primary_key=True),  # a digest of the content, so that a repeat is one row
    Column("received", Double, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("ehr", Text, nullable=False),
    Column("card", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("suggestions", Text, nullable=False),  # JSON
    Column("reason_system", Text),
    Column("reason_code", Text),
    Column("reason_display", Text),
    Column("comment", Text),
)

dismissals = Table(
    "dismissals",
    metadata,
    Column("card", Text, primary_key=True),
    Column("viewer", Text, nullable=False, index=True),  # a digest of EHR, user and patient
    Column("subject", Text, nullable=False),
    Column("indicator", Text, nullable=False),
    Column("severity", Text),  # JSON
    Column("expires", Double, nullable=False),
)

used_tokens = Table(
    "used_tokens",
    metadata,
    Column("id", Text, primary_key=True),  # a digest of issuer and jti
    Column("expires", Double, nullable=False),
    sqlite_with_rowid=False,
)

key_sets = Table(
    "key_sets",
    metadata,
    Column("url", Text, primary_key=True),
    Column("document", Text, nullable=False),  # JSON
    Column("fetched", Double, nullable=False),
)
