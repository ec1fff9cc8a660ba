"""One database for the audit trail, feedback, dismissals and used tokens."""

from cdshooks.store.database import StoreError
from cdshooks.store.store import Store

__all__ = ["Store", "StoreError"]
