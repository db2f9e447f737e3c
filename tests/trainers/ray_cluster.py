"""A Ray cluster of this machine alone, which talks to no other host and listens only on loopback."""

import os
import socket
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.torchrun import ROOT

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, the node's address is then 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",  # or Ray Data asks a Prometheus server for figures
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@contextmanager
def local_cluster(workers_cache, store_bytes=100 << 20):
    """Its workers have `workers_cache` as their cache folder, as if they were on another host."""
    before = set(psutil.Process().children(recursive=True))
    # Not in pytest's folder, which is too long a path for a socket.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as folder:
        for name, value in SETTINGS.items():
            patch.setenv(name, value)
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings"
        with pytest.MonkeyPatch.context() as starting:
            # Without a cluster's file, Ray asks the clouds' metadata servers even with statistics off.
            Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
            starting.setenv("HOME", folder)
            starting.setenv("TMPDIR", folder)  # for what killed workers leave
            starting.setenv("ROWFEED_CACHE", str(workers_cache))
            starting.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
            ray.init(
                "local",
                num_cpus=2,
                num_gpus=0,
                resources={"TPU": 0},  # a TPU's kind is asked of a metadata server too
                object_store_memory=store_bytes,
                include_dashboard=False,
                _temp_dir=folder,
            )
        try:
            yield
        finally:
            started = set(psutil.Process().children(recursive=True)) - before
            ray.shutdown()
            _, left = psutil.wait_procs(started, timeout=5)
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(left, timeout=5)


def on_loopback():
    """A `TorchConfig` whose ranks meet at a loopback port. Left alone, torch listens on all interfaces."""
    from ray.train.torch import TorchConfig

    class Backend(TorchConfig().backend_cls):
        def on_start(self, worker_group, backend_config):
            worker_group.execute_single(0, _listen_on_loopback)
            super().on_start(worker_group, backend_config)

    class Config(TorchConfig):
        backend_cls = Backend

    return Config()


def _listen_on_loopback():
    import torch.distributed  # noqa: F401

    rendezvous = sys.modules["torch.distributed.rendezvous"]
    rendezvous.TCPStore = partial(_loopback_store, rendezvous.TCPStore)


def _loopback_store(store, *, port, **options):
    return store(port=port, master_listen_fd=socket.create_server(("127.0.0.1", port)).detach(), **options)
