"""The manual's blocks that need more than files, each in the setting that its comment names."""

import ast
import inspect
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch import distributed

import rowfeed as rf
from tests.manual.pages import FENCED, PAGES, python_blocks
from tests.storage.http_server import FaultyServer
from tests.storage.remote import servers

ROWS = "a,y\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(1024))


def blocks(mark):
    found = [block for page in PAGES for block in python_blocks(page, mark)]
    assert found
    return found


def test_every_mark_has_its_test():
    marks = {block["mark"] for page in PAGES for block in FENCED.finditer(page.read_text("utf-8"))}
    assert marks == {None, "needs servers", "needs a pipe", "needs a process group", "signatures"}


def test_remote_files_are_read_from_servers_on_loopback(write, tmp_path, monkeypatch):
    write(ROWS, "bucket/train/0.csv")
    pq.write_table(pa.table({"a": [1.5, 2.5]}), tmp_path / "test.parquet")
    profile = write("[research]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n", "credentials")
    (block,), names = blocks("needs servers"), {}
    with FaultyServer(tmp_path, handler=servers.S3) as s3, FaultyServer(tmp_path) as web:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profile))
        block = block.replace('"research"', f'"research", "endpoint_url": "{s3.url()}"')
        block = block.replace("https://example.org/", web.url())
        assert s3.url() in block and "https:" not in block
        exec(block, names)
        assert (sum(len(y) for _, y in names["loader"]), len(names["test"])) == (1024, 2)


def test_a_pipe_is_read(write, monkeypatch):
    names = {"rf": rf, "schema": rf.read_csv(write(ROWS), label="y").schema}
    output, entry = os.pipe()
    with open(entry, "w") as pipe:
        pipe.write(ROWS)
    with open(output) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        exec(*blocks("needs a pipe"), names)
        assert len(list(names["stream"])) == 1024


def test_a_loader_goes_through_a_distributed_checkpoint(write, tmp_path, monkeypatch):
    """On a mesh of one rank. `tests/loader/test_replicas.py` has four."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    names = {"rf": rf, "data": rf.read_csv(write(ROWS), label="y"), "model": torch.nn.Linear(1, 1)}
    (block,) = blocks("needs a process group")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        exec(block.replace('"cuda", (4, 2)', '"cpu", (1, 1)'), names)
        assert len(list(names["loader"])) == 2
    finally:
        distributed.destroy_process_group()


def shown_calls():
    # A bare star is no argument of a call.
    trees = (ast.parse(block.replace(" *,", "")) for block in blocks("signatures"))
    calls = [statement.value for tree in trees for statement in tree.body]
    return [call for call in calls if call.func.attr != "Trainer"]  # its arguments are transformers' own


@pytest.mark.parametrize("call", shown_calls(), ids=lambda call: ast.unparse(call.func))
def test_a_signature_is_the_real_one(call):
    real = inspect.signature(eval(ast.unparse(call.func))).parameters
    assert [*(one.id for one in call.args), *(one.arg for one in call.keywords)] == list(real)
