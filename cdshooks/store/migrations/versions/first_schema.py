"""Audit, feedback, dismissals, used tokens and key sets."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


def _optional(*names: str) -> list[Column[str]]:
    return [Column(name, Text) for name in names]


def upgrade() -> None:
    op.create_table(
        "calls",
        Column("id", Text, primary_key=True),
        Column("time", Double, nullable=False, index=True),
        Column("status", Integer, nullable=False),
        Column("shadow", Boolean, nullable=False),
        *_required("ehr", "hook", "hook_instance", "user_id", "patient_id", "version", "cards"),
        *_optional("encounter_id", "severity", "assessment"),
    )
    op.create_table(
        "feedback",
        Column("id", Text, primary_key=True),
        Column("received", Double, nullable=False, index=True),
        Column("time", Double, nullable=False),
        *_required("ehr", "card", "outcome", "suggestions"),
        *_optional("reason_system", "reason_code", "reason_display", "comment"),
    )
    op.create_table(
        "dismissals",
        Column("card", Text, primary_key=True),
        Column("viewer", Text, nullable=False, index=True),
        Column("expires", Double, nullable=False),
        *_required("subject", "indicator"),
        *_optional("severity"),
    )
    op.create_table(
        "used_tokens",
        Column("id", Text, primary_key=True),
        Column("expires", Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "key_sets",
        Column("url", Text, primary_key=True),
        Column("fetched", Double, nullable=False),
        *_required("document"),
    )
