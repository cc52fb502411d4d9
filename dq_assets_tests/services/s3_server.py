"""A real S3 server, MinIO, that listens on 127.0.0.1 alone and calls no one."""

import http.client
import os
import secrets
import shutil
from contextlib import closing, suppress
from pathlib import Path

import boto3

from dq_assets_tests.receivers import free_port
from dq_assets_tests.services.processes import ServerProcess

BUCKET = "dq-tests"

_PROGRAMS = Path(__file__).parents[2] / ".venv" / "services" / "bin"
_QUIET = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_CI_CD": "on"}


def find_program(name):
    found = shutil.which(name, path=os.pathsep.join([str(_PROGRAMS), os.environ.get("PATH", "")]))
    assert found, f"{name} is neither in {_PROGRAMS} nor on the PATH"
    return found


class S3Server(ServerProcess):
    """It keeps its objects in `folder`, and has the bucket `BUCKET`. Use it in a `with`."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.key, self.secret = f"KEY{secrets.token_hex(8).upper()}", secrets.token_hex(20)

    def __enter__(self):
        self.start()
        self.client().create_bucket(Bucket=BUCKET)
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self):
        """With these, a client reads no file of settings, and asks no other host for anything."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def use(self, monkeypatch):
        """Makes it the only server that this process and its children know."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    def client(self, service="s3"):
        keys = {"aws_access_key_id": self.key, "aws_secret_access_key": self.secret}
        return boto3.Session(region_name="us-east-1", **keys).client(service, endpoint_url=self.endpoint)

    def start(self):
        (self.folder / "objects").mkdir(parents=True, exist_ok=True)
        command = [find_program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{self.port}"]
        command += ["--certs-dir", self.folder / "certs", self.folder / "objects"]
        own = {"HOME": str(self.folder), "MINIO_ROOT_USER": self.key, "MINIO_ROOT_PASSWORD": self.secret}
        self._launch(command, own | _QUIET, self.folder / "server.log")

    def restart(self):
        self.kill()
        self.start()

    def stop(self):
        """For good."""
        self.kill()
        shutil.rmtree(self.folder / "objects", ignore_errors=True)

    def _is_ready(self):
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False
