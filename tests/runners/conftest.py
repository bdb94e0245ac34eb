import contextlib
import os
import urllib.request
import uuid

import pytest

from tests.runners.faulty_store import FaultyStore
from tests.runners.servers import FlakyProxy, free_port, running, tool, wait_until

SECRET = "not-a-real-secret-0123456789"

for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_")) or name.lower().endswith("_proxy")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="not-a-real-key",
    AWS_SECRET_ACCESS_KEY=SECRET,
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    NO_GCE_CHECK="true",
    # The client would look up each bucket in the background, and meet faults that are meant for other requests.
    DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA="true",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    weed = tool("seaweedfs") / "env/bin/weed"
    folder = tmp_path_factory.mktemp("s3")
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        weed,
        "server",
        "-s3",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]
    command += [
        "-volume.max=100",
        "-master.volumeSizeLimitMB=256",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with running(command, folder / "log", cwd=folder), contextlib.closing(FlakyProxy(ports["s3.port"])) as proxy:
        import boto3

        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}")
        wait_until(lambda: client.create_bucket(Bucket="bucket"))
        wait_until(lambda: client.put_object(Bucket="bucket", Key="ready", Body=b"x" * 10_000))
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        yield proxy


@pytest.fixture(scope="session")
def gs(tmp_path_factory):
    server = tool("gcs") / "fake-gcs-server"
    port = free_port()
    with contextlib.closing(FlakyProxy(port)) as proxy:
        command = [
            server,
            "-scheme=http",
            "-host=127.0.0.1",
            f"-port={port}",
            "-backend=memory",
            f"-external-url={proxy.url}",
        ]
        with running([*command, "-log-level=error"], tmp_path_factory.mktemp("gcs") / "log"):
            request = urllib.request.Request(f"http://127.0.0.1:{port}/storage/v1/b", b'{"name": "bucket"}')
            wait_until(lambda: urllib.request.urlopen(request))
            os.environ["STORAGE_EMULATOR_HOST"] = proxy.url
            yield proxy


@pytest.fixture(params=["s3", "gs"])
def scheme(request):
    return request.param


@pytest.fixture
def proxy(request, scheme):
    server = request.getfixturevalue(scheme)
    server.dropped = 0
    yield server
    server.should_drop = lambda data: False


@pytest.fixture
def faulty(scheme, proxy, monkeypatch):
    """The store, behind a server that answers the requests of a test's choosing with errors."""
    with contextlib.closing(FaultyStore(proxy.url)) as server:
        monkeypatch.setenv({"s3": "AWS_ENDPOINT_URL", "gs": "STORAGE_EMULATOR_HOST"}[scheme], server.url)
        yield server


@pytest.fixture
def remote(scheme, proxy):
    """An empty folder on each kind of object store."""
    return f"{scheme}://bucket/{uuid.uuid4().hex}"
