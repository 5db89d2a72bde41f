"""A team's servers, on loopback: PostgreSQL, SeaweedFS as S3, and MLflow on both."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psycopg

from tests.services.processes import HOST, Program, free_ports, is_listening
from widedeep.tracking.ui import QUIET_SERVER, WITHOUT_PROGRAMS

DATABASE_PASSWORD, S3_SECRET = "pg-hunter2", "s3-hunter2"


@contextmanager
def postgresql():
    """Yields the address of a server with the databases mlflow and optuna, and the user team."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert initdb, "These tests need PostgreSQL."
    programs, (port,) = Path(initdb).resolve().parent, free_ports(1)
    # PostgreSQL refuses to run as root, and its own user can't enter pytest's folders.
    with tempfile.TemporaryDirectory() as scratch:
        folder, options = Path(scratch), {"cwd": scratch}
        (folder / "password").write_text(DATABASE_PASSWORD)
        if os.geteuid() == 0:
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        setup = ["-D", "data", "-U", "team", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8"]
        subprocess.run([programs / "initdb", *setup, "--locale=C"], check=True, stdout=subprocess.DEVNULL, **options)
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", "", "-F"]
        server = Program(command, folder / "log", **options)
        try:
            server.wait_until(lambda: "ready to accept connections" in server.output)
            url = f"postgresql://team:{DATABASE_PASSWORD}@{HOST}:{port}/postgres"
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("CREATE DATABASE mlflow")
                connection.execute("CREATE DATABASE optuna")
            yield f"{HOST}:{port}"
        finally:
            server.stop(signal.SIGQUIT)


@contextmanager
def seaweedfs(folder):
    """Yields the environment of a client, and a client. The bucket team exists."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import ClientError

    assert shutil.which("weed"), "These tests need SeaweedFS's weed on the PATH."
    keys = {"accessKey": "team", "secretKey": S3_SECRET}
    identity = {"name": "team", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-dir=.", "-s3.config=s3.json", "-master.volumeSizeLimitMB=32", "-volume.max=30"]
    command += ["-volume.minFreeSpace=100MiB", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with Program([*command, *(f"-{name}={port}" for name, port in ports.items())], folder / "log", cwd=folder) as weed:
        endpoint = f"http://{HOST}:{ports['s3.port']}"
        environment = {"AWS_ACCESS_KEY_ID": "team", "AWS_SECRET_ACCESS_KEY": S3_SECRET, "AWS_ENDPOINT_URL": endpoint}
        session = boto3.Session("team", S3_SECRET, region_name="us-east-1")
        client = session.client("s3", endpoint_url=endpoint, config=Config(retries={"max_attempts": 0}))

        def takes_a_file():
            with suppress(ClientError):
                client.create_bucket(Bucket="team")
            with suppress(ClientError):
                return client.put_object(Bucket="team", Key="ready", Body=b"yes")

        weed.wait_until(lambda: is_listening(ports["s3.port"]) and takes_a_file())
        yield environment | {"AWS_DEFAULT_REGION": "us-east-1"}, client


class MlflowServer(Program):
    def __init__(self, folder, database, s3_environment):
        (self.port,) = free_ports(1)
        command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", self.port, "--workers", 1]
        command += ["--backend-store-uri", f"postgresql://team@{database}/mlflow"]
        command += ["--artifacts-destination", "s3://team/mlflow"]
        environment = QUIET_SERVER | WITHOUT_PROGRAMS | s3_environment | {"PGPASSWORD": DATABASE_PASSWORD}
        super().__init__(command, folder / "log", environment, cwd=folder)

    def start(self):
        super().start()
        try:
            self.wait_until(self._answers)
        except BaseException:
            self.stop()
            raise

    def _answers(self):
        connection = HTTPConnection(HOST, self.port, timeout=2)
        try:
            connection.request("GET", "/api/2.0/mlflow/experiments/search?max_results=1")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()
