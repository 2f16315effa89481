"""The system's PostgreSQL, as a server of its own on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.redis import free_port

PASSWORD = "p@ss:word"


def _programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    assert found, "this needs PostgreSQL: apt install postgresql"
    return Path(found).resolve().parent


class PostgreSQL:
    """It has a folder of its own, since it will not run as root and must be able to reach that."""

    def __enter__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="lastword-postgresql-"))
        (self.folder / "password").write_text(PASSWORD)
        self._as_owner = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        for path in (self.folder, self.folder / "password") if self._as_owner else ():
            shutil.chown(path, "postgres")
        login = "--username=lastword", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", "data", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        with suppress(subprocess.CalledProcessError):
            self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c timezone=Asia/Tokyo"
        (self.folder / "data/postmaster.pid").unlink(missing_ok=True)  # A kill leaves it.
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "-o", options)

    def kill(self):
        """With SIGKILL, for the server and each of its processes."""
        server = int((self.folder / "data/postmaster.pid").read_text().split()[0])
        os.kill(server, signal.SIGSTOP)  # So that it starts no more.
        children = subprocess.run(["pgrep", "-P", str(server)], capture_output=True).stdout.split()
        for process in (*map(int, children), server):
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)

    def new_database(self, *options):
        """Returns its URL as people paste it, with a password that is not percent-encoded."""
        name = f"archive_{secrets.token_hex(4)}"
        place = "--host=127.0.0.1", f"--port={self.port}", "--username=lastword"
        self._run("createdb", *place, *options, name)
        return f"postgres://lastword:{PASSWORD}@127.0.0.1:{self.port}/{name}?sslmode=prefer"

    def _run(self, program, *arguments):
        subprocess.run(
            [*self._as_owner, _programs() / program, *arguments],
            cwd=self.folder,
            env=os.environ | {"PGPASSWORD": PASSWORD},
            stdout=subprocess.DEVNULL,
            check=True,
        )
