"""Empty databases of both kinds."""

import uuid
from contextlib import contextmanager

import psycopg
from sqlalchemy import make_url


@contextmanager
def empty_postgres(server_url):
    server = make_url(server_url).set(drivername="postgresql")
    name = f"wardlight_test_{uuid.uuid4().hex}"
    with psycopg.connect(server.render_as_string(False), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield server.set(database=name).render_as_string(False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
