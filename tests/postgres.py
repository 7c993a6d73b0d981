"""A real PostgreSQL in a scratch folder, reached by a socket there, with no port open."""

import itertools
import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from sqlalchemy import URL


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._names = (f"test{number}" for number in itertools.count())
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--pgdata=data", "--username=dopline", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-k {self._folder} -c listen_addresses= -c fsync=off"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "--options", options)

    def stop(self):
        """With no warning to its clients, as in a crash."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def new_database(self):
        name = next(self._names)
        self._run("createdb", f"--host={self._folder}", "--username=dopline", name)
        return URL.create("postgresql+psycopg", "dopline", database=name, query={"host": self._folder})

    @contextmanager
    def behind_pgbouncer(self, url):
        """The same database, through a pool of two connections in transaction mode."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("needs PgBouncer")
        settings = Path(self._folder, "pgbouncer.ini")
        Path(self._folder, "users").write_text('"dopline" ""\n')
        settings.write_text(
            f"[databases]\n* = host={self._folder}\n[pgbouncer]\nunix_socket_dir = {self._folder}\nlisten_port = 6432\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        with subprocess.Popen(
            [program, settings], cwd=self._folder, user=self._user, stderr=subprocess.DEVNULL
        ) as pooler:
            try:
                while pooler.poll() is None and not Path(self._folder, ".s.PGSQL.6432").exists():
                    time.sleep(0.02)
                yield url.set(port=6432)
            finally:
                pooler.terminate()

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres():
    pytest.importorskip("psycopg", reason="needs the postgres extra")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("needs PostgreSQL's server programs")
    with TemporaryDirectory(prefix="pg") as folder:
        postgres = Postgres(Path(initdb).resolve().parent, folder)
        postgres.start()
        try:
            yield postgres
        finally:
            with suppress(subprocess.CalledProcessError):  # a test left it stopped
                postgres.stop()
