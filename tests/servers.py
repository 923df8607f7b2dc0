"""Real servers on loopback, for tests and benchmarks. Each is skipped where its program is not installed.

Programs are sought on the PATH and in `.servers/bin`, where `.ci/run` installs those that Debian lacks.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from altcg_core.runtime.processes import LOOPBACK, free_port, local_server

PASSWORD = "s3cr@t/p#ss"
"""Every server's password. It has the characters that break a URL."""
BUCKET = "lake"
_GRPC_OFFSET = 10_000


def program(name: str) -> Path:
    folders = [
        os.environ["PATH"],
        Path(__file__).parents[1] / ".servers/bin",
        *Path("/usr/lib/postgresql").glob("*/bin"),
    ]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        pytest.skip(f"{name} is not installed")
    return Path(found).resolve()


@dataclass(frozen=True)
class Postgres:
    port: int
    programs: Path

    def url(self, password: str = PASSWORD, database: str = "postgres") -> str:
        return f"postgresql://altcg{':' if password else ''}{password}@{LOOPBACK}:{self.port}/{database}"

    @property
    def environment(self) -> dict[str, str]:
        """What PostgreSQL's own programs and drivers need to reach it."""
        return {"PGUSER": "altcg", "PGPASSWORD": PASSWORD, "PGHOST": LOOPBACK, "PGPORT": str(self.port)}

    def execute(self, sql: str, *values) -> list[tuple]:
        import psycopg2

        connection = psycopg2.connect(user="altcg", password=PASSWORD, host=LOOPBACK, port=self.port, dbname="postgres")
        try:
            with connection, connection.cursor() as cursor:
                cursor.execute(sql, values or None)
                return cursor.fetchall() if cursor.description else []
        finally:
            connection.close()

    def load(self, name: str, rows) -> None:
        """Makes a table of an Arrow table or stream."""
        from altcg_core.data.reading.connections.databases import open_database

        with open_database(self.url(), writable=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, rows, mode="replace")
            connection.commit()


@contextmanager
def postgres_server() -> Iterator[Postgres]:
    programs, port = program("postgres").parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner := "nobody" if os.getuid() == 0 else None:  # It refuses to run as root.
            shutil.chown(folder, owner)

        def run(name, *arguments):
            command = [programs / name, "-D", f"{folder}/db", *arguments]
            subprocess.run(command, check=True, user=owner, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--username", "altcg", "--auth", "md5", "--pwfile", "password", "--encoding", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h {LOOPBACK} -p {port} -k {folder}")
        try:
            yield Postgres(port, programs)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def valkey_server() -> Iterator[str]:
    """Gives its URL."""
    command, port = program("valkey-server"), free_port()
    options = ["--bind", LOOPBACK, "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_server("Valkey", [str(command), *options, "--dir", folder], port, Path(folder, "log"), os.environ),
    ):
        yield f"valkey://:{PASSWORD}@{LOOPBACK}:{port}/0"


@contextmanager
def s3_server() -> Iterator[dict[str, str]]:
    """SeaweedFS with an empty `BUCKET`. Gives the environment that keeps every S3 client on it, and sets it too."""
    from pyarrow import fs

    command = program("weed")
    master, volume, filer, s3 = _port_pairs(4)
    environment = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{s3}",
        "AWS_ACCESS_KEY_ID": "altcg-tests",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    keys = {"accessKey": environment["AWS_ACCESS_KEY_ID"], "secretKey": PASSWORD}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        users = Path(folder, "users.json")
        users.write_text(json.dumps({"identities": [{"name": "altcg", "credentials": [keys], "actions": ["Admin"]}]}))
        options = {
            "dir": folder, "ip": LOOPBACK, "ip.bind": LOOPBACK, "master.telemetry": "false", "master.port": master,
            "master.peers": "none", "master.volumeSizeLimitMB": 64, "volume.port": volume, "volume.max": 100,
            "volume.preStopSeconds": 0, "volume.minFreeSpace": 0, "filer.port": filer,
            "filer.localSocket": f"{folder}/filer.sock", "s3": "true", "s3.port": s3, "s3.port.iceberg": 0,
            "s3.ip.bind": LOOPBACK, "s3.localSocket": f"{folder}/s3.sock", "s3.config": users,
        }  # fmt: skip
        arguments = [str(command), "server", *(f"-{name}={value}" for name, value in options.items())]
        with local_server("SeaweedFS", arguments, s3, Path(folder, "log"), dict(os.environ)) as process:
            for name, value in environment.items():
                patch.setenv(name, value)
            store = fs.S3FileSystem(
                access_key=keys["accessKey"],
                secret_key=PASSWORD,
                region=environment["AWS_REGION"],
                endpoint_override=environment["AWS_ENDPOINT_URL"],
                allow_bucket_creation=True,
            )
            _patiently(lambda: (store.create_dir(BUCKET), _put(store, f"{BUCKET}/ready")))
            try:
                yield environment
            finally:
                process.kill()  # It takes many seconds to stop by itself, and holds nothing to keep.


def _put(store, path: str) -> None:
    with store.open_output_stream(path) as stream:
        stream.write(b"ready")


def _patiently(attempt) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            return attempt()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _port_pairs(count: int) -> list[int]:
    """Free ports whose gRPC twins, which SeaweedFS also opens, are free too."""
    ports = set()
    while len(ports) < count:
        port = free_port()
        try:
            socket.create_server((LOOPBACK, port + _GRPC_OFFSET)).close()
        except (OSError, OverflowError):
            continue
        ports.add(port)
    return list(ports)


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def valkey() -> Iterator[str]:
    with valkey_server() as url:
        yield url


@pytest.fixture(scope="module")
def s3() -> Iterator[dict[str, str]]:
    with s3_server() as environment:
        yield environment
