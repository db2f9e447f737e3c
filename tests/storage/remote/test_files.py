import base64
import gzip
import multiprocessing
import os
import pickle
import random
import traceback

import fsspec
import numpy as np
import pytest

from rowfeed import DataError, DataWarning
from rowfeed.storage import cache
from rowfeed.storage.files import find_files
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.remote import store
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import readable_in_place

CONTENT = np.random.default_rng(0).bytes(100_000)
OFFSETS, LENGTHS = [90_000, 5, 1005, 40_000], [10_000, 1000, 17, 0]
WANTED = CONTENT[90_000:] + CONTENT[5:1022]


def opened(url, options=None):
    (file,) = find_files(url, None, options)
    return file


def some_ranges(file):
    return file.read_ranges(OFFSETS, LENGTHS).tobytes()


def whole_story(error):
    return "".join(traceback.format_exception(error, limit=0)) + repr(error) + repr(error.__context__)


@pytest.fixture
def served(server, write):
    os.utime(write(CONTENT, "a.bin"), (1, 1))
    return opened(server.url("a.bin"))


@pytest.fixture(params=["http", "s3", "memory"])
def remote(request, tmp_path):
    """`put(name, content)` stores an object under `url`, which `options` reach."""
    if request.param == "memory":
        url = f"memory://{tmp_path.name}"
        return url, None, lambda name, content: fsspec.filesystem("memory").pipe(f"{url}/{name}", content)
    if request.param == "http":
        url, options, folder = request.getfixturevalue("server").url()[:-1], None, tmp_path
    else:
        bucket = request.getfixturevalue("bucket")
        url, options, folder = bucket.url, bucket.options, bucket.folder

    def put(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    return url, options, put


def test_ranges_and_fingerprint_equal_the_local_ones(remote, write):
    url, options, put = remote
    put("a.bin", CONTENT)
    file = pickle.loads(pickle.dumps(opened(f"{url}/a.bin", options)))
    assert some_ranges(file) == WANTED
    assert sampled_fingerprint([file]) == sampled_fingerprint(find_files(write(CONTENT, "b.bin")))
    with pytest.raises(DataError, match="ends too soon"):
        file.read(99_999, 2)


def test_folders_globs_and_lists(remote):
    url, options, put = remote
    for name in ("d/b.csv", "d/a/1.csv", "d/.hidden.csv", "d/notes.txt", "d/c.csv"):
        put(name, name.encode())

    def contents(path):
        return [file.read(0, file.size).tobytes().decode() for file in find_files(path, [".csv"], options)]

    assert contents(f"{url}/d/") == ["d/a/1.csv", "d/b.csv", "d/c.csv"]
    assert contents(f"{url}/d/*.csv") == ["d/b.csv", "d/c.csv"]
    assert contents([f"{url}/d/c.csv", f"{url}/d/b.csv"]) == ["d/c.csv", "d/b.csv"]
    for absent in ("d/x.csv", "d/*.tsv"):
        with pytest.raises(FileNotFoundError, match="no "):
            contents(f"{url}/{absent}")


def test_an_empty_object_has_size_zero(remote):
    url, options, put = remote
    put("a.csv", b"")
    assert opened(f"{url}/a.csv", options).size == 0


@pytest.mark.parametrize(
    "new", [CONTENT[::-1], CONTENT[:50], CONTENT + b"+"], ids=["same size", "cut", "grown"]
)
def test_a_changed_object_is_never_read(remote, new):
    url, options, put = remote
    put("a.bin", CONTENT)
    file = opened(f"{url}/a.bin", options)
    put("a.bin", new)
    with pytest.raises(DataError, match="changed since"):
        some_ranges(file)
    assert opened(f"{url}/a.bin", options).identity != file.identity


@pytest.mark.parametrize("fault", ["drop", "cut", "short", "shifted", "whole", 429, 503])
def test_passing_faults_are_retried_and_lasting_ones_end(server, served, fault):
    state = random.getstate()
    server.faults.extend([fault] * 3)
    assert some_ranges(served) == WANTED
    assert not server.faults
    assert random.getstate() == state
    server.faults.extend([fault] * 100)
    with pytest.raises(ConnectionError, match=r"a\.bin: reading failed"):
        served.read(5, 1000)
    assert len(server.faults) >= 100 - 2 * store.ATTEMPTS


def test_a_refusal_is_not_retried(server, served):
    server.faults.extend([403, 403])
    with pytest.raises(PermissionError, match="storage_options="):
        served.read(0, 10)
    assert len(server.faults) == 1


def test_ranges_are_asked_for_at_once(server, served):
    server.delay = 0.3
    assert served.read_ranges(np.arange(20) * 100, [1] * 20).tobytes() == CONTENT[:2000:100]
    assert server.most_in_flight >= 10


@pytest.mark.parametrize("etags", [True, False])
def test_a_server_without_ranges_is_downloaded_and_never_stale(server, write, etags):
    server.ranges, server.etags = False, etags
    for content in (CONTENT[::-1], CONTENT):
        write(content, "a.bin")
        with pytest.warns(DataWarning, match="ignores Range"):
            file = opened(server.url("a.bin"))
        assert file.read(0, file.size).tobytes() == content
        del file  # which holds its copy
    assert some_ranges(opened(server.url("a.bin"))) == WANTED
    assert len(cache.entries()) == 1


def test_a_server_without_versions_is_told_apart_by_content(server, write):
    server.etags = False
    identities = []
    for content in (CONTENT, CONTENT, CONTENT[::-1]):
        write(content, "a.bin")
        identities.append(opened(server.url("a.bin")).identity)
    assert identities[0] == identities[1] != identities[2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.parametrize("remote", ["http", "s3"], indirect=True)
def test_a_forked_child_reads_and_leaves_its_parent_connected(remote):
    url, options, put = remote
    put("a.bin", CONTENT)
    file = opened(f"{url}/a.bin", options)
    assert some_ranges(file) == WANTED
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(some_ranges, [file]).get(60) == WANTED
    assert some_ranges(file) == WANTED


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("how", ["password", "header"])
def test_no_credential_reaches_a_message_or_the_cache(server, write, cache_folder, how):
    write(gzip.compress(CONTENT), "a.gz")
    url, options = server.url("a.gz") + "?signature=hunter2", None
    if how == "password":
        url = url.replace("//", "//me:hunter2@")
        server.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    else:
        server.authorization = "Bearer hunter2"
        options = {"headers": {"Authorization": server.authorization}}
    file = opened(url, options)
    assert some_ranges(readable_in_place(file)) == WANTED
    said = [file.name, file.identity, repr(file)]
    said += [str(path) + path.read_text("latin-1") for path in cache_folder.rglob("*") if path.is_file()]
    for fault in (403, 404, 400, 500, "drop"):
        for action in (lambda: file.read(0, 10), lambda: opened(url, options)):
            server.faults.clear()
            server.faults.extend([fault] * 100)
            with pytest.raises((OSError, DataError), match=r"a\.gz") as caught:
                action()
            said.append(whole_story(caught.value))
    assert not [text for text in said if "hunter2" in text or server.authorization in text]


def test_wrong_s3_keys_are_refused_and_not_shown(bucket):
    (bucket.folder / "a.bin").write_bytes(CONTENT)
    with pytest.raises(PermissionError, match="storage_options=") as caught:
        opened(f"{bucket.url}/a.bin", {**bucket.options, "secret": "hunter2"})
    assert "hunter2" not in whole_story(caught.value)


def test_an_unknown_protocol_is_named():
    with pytest.raises(ValueError, match="no such protocol"):
        find_files("nonesuch://bucket/a.csv")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host:8080/a@2x.png?sig=1#x", "https://host:8080/a@2x.png"),
        ("s3://key:se/cret@bucket/a?.csv", "s3://bucket/a?.csv"),
        ("abfs://box/a.csv?sv=1&sig=a/b", "abfs://box/a.csv"),
        ("zip://a.csv::https://token@host/a.zip?sig=1", "zip://a.csv::https://host/a.zip"),
        ("hf://datasets/me/set@main/a.csv", "hf://datasets/me/set@main/a.csv"),
        ("C://data/me@work?.csv", "C://data/me@work?.csv"),
    ],
)
def test_urls_are_shown_without_secrets(url, shown):
    assert redacted(url) == shown


def test_s3_retries_do_not_multiply(server, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server.faults.extend([503] * 1000)
    with pytest.raises(ConnectionError, match="reading failed"):
        opened("s3://bucket/a.bin", {"key": "dummy", "secret": "dummy", "endpoint_url": server.url()})
    assert server.requests == store.ATTEMPTS
