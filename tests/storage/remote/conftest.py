import logging
import os
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from tests.storage.http_server import FaultyServer
from tests.storage.remote import servers
from tests.storage.remote.plain_store import PlainStore


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A library that looks for any other host is stopped, and fails the test."""
    others, look_up, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host not in ("127.0.0.1", None):
            others.append(host)
            raise OSError("only loopback may be reached")

    def checked_connect(own, address):
        check(address[0] if isinstance(address, tuple) else None)
        return connect(own, address)

    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: check(host) or look_up(host, *a, **k))
    monkeypatch.setattr(socket.socket, "connect", checked_connect)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    assert not others


def _served(tmp_path, handler, name):
    (tmp_path / "served" / name).mkdir(parents=True)
    return FaultyServer(tmp_path / "served", handler=handler), tmp_path / "served" / name


# Each of these is a `folder` on the disk, the `url` and `options` that reach it, and its `server`.


@pytest.fixture
def web(tmp_path):
    server, folder = _served(tmp_path, None, "t")
    with server:
        yield SimpleNamespace(folder=folder, url=server.url("t"), options=None, server=server)


@pytest.fixture
def s3(tmp_path):
    server, folder = _served(tmp_path, servers.S3, "bucket")
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": server.url()}
    with server:
        yield SimpleNamespace(folder=folder, url="s3://bucket", options=options, server=server)


@pytest.fixture
def gs(tmp_path, monkeypatch):
    # Otherwise gcsfs may ask for the bucket's layout over gRPC, which `only_loopback` cannot see.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    pytest.importorskip("gcsfs")
    server, folder = _served(tmp_path, servers.Gcs, "bucket")
    options = {"token": "anon", "project": "none", "endpoint_url": server.url()[:-1]}
    with server:
        yield SimpleNamespace(folder=folder, url="gs://bucket", options=options, server=server)


@pytest.fixture
def hf(tmp_path, monkeypatch):
    settings = pytest.importorskip("huggingface_hub.constants")
    server, folder = _served(tmp_path, servers.Hub, "set")
    # Its telemetry goes to the default endpoint, whichever one a file system has.
    for name, value in {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_OFFLINE": False}.items():
        monkeypatch.setattr(settings, name, value)
    template = settings.HUGGINGFACE_CO_URL_TEMPLATE.replace(settings.ENDPOINT, server.url()[:-1])
    monkeypatch.setattr(settings, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(settings, "ENDPOINT", server.url()[:-1])
    no_waits = SimpleNamespace(**{**vars(time), "sleep": lambda seconds: None})
    monkeypatch.setattr("huggingface_hub.utils._http.time", no_waits)
    options = {"token": "hf_dummy", "endpoint": server.url()[:-1]}
    server.authorization = "Bearer hf_dummy"
    with server:
        yield SimpleNamespace(folder=folder, url="hf://datasets/me/set", options=options, server=server)


@pytest.fixture
def ftp(tmp_path):
    """Its `server` has `faults`: for a command and the end of its path, the replies to give first."""
    pytest.importorskip("pyftpdlib")
    from pyftpdlib import authorizers, handlers, ioloop, servers

    (folder := tmp_path / "served" / "t").mkdir(parents=True)
    faults, stopped = {}, threading.Event()

    class Handler(handlers.FTPHandler):
        authorizer, auth_failed_timeout = authorizers.DummyAuthorizer(), 0

        def process_command(self, command, *arguments, **options):
            for (commands, end), replies in faults.items():
                if replies and command in commands and arguments[0].endswith(end):
                    return self.respond(replies.pop())
            return super().process_command(command, *arguments, **options)

    def serve():
        while not stopped.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    logging.getLogger("pyftpdlib").setLevel(logging.ERROR)
    Handler.authorizer.add_user("me", "hunter2", str(folder.parent))
    server = servers.FTPServer(("127.0.0.1", 0), Handler, ioloop.IOLoop())
    url, thread = f"ftp://me:hunter2@127.0.0.1:{server.address[1]}/t", threading.Thread(target=serve)
    thread.start()
    yield SimpleNamespace(folder=folder, url=url, options=None, server=SimpleNamespace(faults=faults))
    stopped.set()
    thread.join()


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.setattr(PlainStore, "failures", {})
    monkeypatch.setattr(PlainStore, "fetched", 0)
    (folder := tmp_path / "plain").mkdir()
    return SimpleNamespace(folder=folder, url=f"plain://{folder}", options=None, server=PlainStore)


@pytest.fixture(params=["web", "s3", "gs", "hf", "ftp", "plain"])
def place(request):
    return request.getfixturevalue(request.param)
