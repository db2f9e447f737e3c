"""What holds on every kind of store."""

import io
import multiprocessing
import os
import pickle
import random
import threading
import traceback
from collections import deque
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

import rowfeed as rf
from rowfeed.storage.files import find_files
from rowfeed.storage.remote import store
from tests.storage.remote.rows import csv_text, numbers, put, rows_at
from tests.storage.remote.servers import s3_error

WITH_STATUSES = pytest.mark.parametrize("place", ["web", "s3", "gs", "hf"], indirect=True)


def array_at(place, rows=40_000):
    np.save(place.folder / "x.npy", np.arange(rows, dtype="f4").repeat(8).reshape(-1, 8))
    return rf.read_npy(f"{place.url}/x.npy", storage_options=place.options)


def picture(shade):
    Image.new("L", (4, 4), shade).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.long
def test_a_shuffled_epoch_has_each_row_once(place):
    assert numbers(pickle.loads(pickle.dumps(array_at(place)))) == list(range(40_000))


@pytest.mark.long
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_forked_children_read_beside_their_parent(place):
    data, wanted = array_at(place), list(range(40_000))
    (file,) = find_files(f"{place.url}/x.npy", None, place.options)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        heads = pool.map_async(file.head, [200_000] * 4)
        assert numbers(data) == wanted
        assert heads.get(60) == [(place.folder / "x.npy").read_bytes()[:200_000]] * 4


@pytest.mark.long
def test_folders_globs_and_lists(place):
    put(
        place.folder,
        "d/a/1.csv",
        "d/a/2 b.csv",
        "d/b/1.csv",
        "d/c.csv",
        "d/_old/1.csv",
        "d/.e.csv",
        "d2/1.csv",
    )

    def files(path):
        return [row // 10 for row in rows_at(path, place.options)[::10]]

    assert files(f"{place.url}/d/") == files(f"{place.url}/d/**/*.csv") == [0, 1, 2, 3]
    assert files(f"{place.url}/d/*/1.csv") == [0, 2]
    assert files(f"{place.url}/d*/*.csv") == [3, 6]
    assert files(f"{place.url}/d/a/2 *.csv") == [1]
    assert files([f"{place.url}/d/c.csv", f"{place.url}/d/_o*/*.csv"]) == [3, 4]
    for absent, said in [
        ("d/x.csv", "no such file"),
        ("d/*.tsv", "no file matches"),
        ("e/*", "no file matches"),
    ]:
        with pytest.raises(FileNotFoundError, match=said):
            files(f"{place.url}/{absent}")


@pytest.mark.long
def test_opening_again_shows_new_files_and_new_rows(place):
    put(place.folder, "d/a.csv")
    old = rf.read_csv(f"{place.url}/d/", storage_options=place.options)
    wanted = put(place.folder, "d/a.csv", "d/b.csv")
    assert rows_at(f"{place.url}/d/b.csv", place.options) == wanted[10:]
    assert rows_at(f"{place.url}/d/", place.options) == wanted
    (place.folder / "d/a.csv").write_text(csv_text(range(30)))
    assert rows_at(f"{place.url}/d/a.csv", place.options) == list(range(30))
    with pytest.raises(rf.DataError, match="changed since"):
        numbers(old)


def test_images(place):
    for shade in range(6):
        (place.folder / f"p/c{shade % 2}").mkdir(parents=True, exist_ok=True)
        (place.folder / f"p/c{shade % 2}/{shade}.png").write_bytes(picture(shade))
    far = rf.read_images(f"{place.url}/p/", size=4, storage_options=place.options)
    near = rf.read_images(place.folder / "p", size=4)
    assert [part.tolist() for part in far[:]] == [part.tolist() for part in near[:]]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("cache", ["simplecache", "filecache", "blockcache"])
def test_a_cache_link_gives_the_files_as_they_are_now(place, cache):
    options = {place.url.partition(":")[0]: place.options or {}}
    wanted = put(place.folder, "d/a.csv", "d/b c.csv")
    for path in ("d/", "d/*.csv"):
        assert rows_at(f"{cache}::{place.url}/{path}", options) == wanted
    (place.folder / "d/a.csv").write_text(csv_text(range(5)))
    assert rows_at(f"{cache}::{place.url}/d/a.csv", options) == wanted[:5]


def test_a_cached_file_is_fetched_once(web):
    put(web.folder, "a.csv")
    with pytest.warns(rf.DataWarning, match="ROWFEED_CACHE"):
        data = rf.read_csv(f"simplecache::{web.url}/a.csv", storage_options={"cache_storage": "elsewhere"})
    web.server.faults.extend([500] * 100)
    assert len(numbers(data)) == 10


@WITH_STATUSES
@pytest.mark.parametrize(
    ("status", "kind", "tries"),
    [(403, PermissionError, 1), (503, ConnectionError, store.ATTEMPTS), (405, OSError, 1)],
)
def test_a_failed_read_keeps_its_status_and_is_tried_by_us_alone(place, status, kind, tries):
    put(place.folder, "a.csv")
    (file,) = find_files(f"{place.url}/a.csv", None, place.options)
    path = "alt=media" if place.url.startswith("gs") else "a.csv"
    faults = place.server.faults_at[path] = deque([status] * 100)
    state = random.getstate()
    with pytest.raises(kind, match=rf"a\.csv: .*HTTP status {status}") as caught:
        file.read(0, 10)
    assert (100 - len(faults), random.getstate()) == (tries, state)
    assert caught.value.errno and type(pickle.loads(pickle.dumps(caught.value))) is not OSError


@WITH_STATUSES
def test_a_refusal_on_opening_is_no_missing_file(place):
    put(place.folder, "a.csv")
    place.server.faults.extend([(403, {"X-Error-Code": "GatedRepo"}, b"")] * 100)
    with pytest.raises(PermissionError, match="storage_options="):
        rows_at(f"{place.url}/a.csv", place.options)
    assert len(place.server.faults) > 100 - store.ATTEMPTS


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (400, "InvalidToken", "credentials"),
        (400, "ExpiredToken", "credentials"),
        (403, "InvalidObjectState", "Restore"),
    ],
)
def test_the_word_that_s3_gives_for_a_refusal_is_named(s3, status, code, advice):
    put(s3.folder, "a.csv")
    s3.server.faults.extend([None] * 2 * (status == 403) + [s3_error(status, code)] * 100)
    with pytest.raises(PermissionError, match=f"{code}.*{advice}"):
        rows_at(f"{s3.url}/a.csv", s3.options)
    assert len(s3.server.faults) > 100 - store.ATTEMPTS


@pytest.mark.long
@pytest.mark.parametrize("aware", [True, False])
def test_an_s3_version_is_read(s3, aware):
    wanted = put(s3.folder, "a.csv.1", "a.csv")
    assert rows_at(f"{s3.url}/a.csv?versionId=1", {**s3.options, "version_aware": aware}) == wanted[:10]


def test_an_image_on_s3_takes_one_request(s3):
    for shade in range(20):
        (s3.folder / f"{shade}.png").write_bytes(picture(shade))
    data = rf.read_images(f"{s3.url}/*.png", size=4, storage_options=s3.options)
    s3.server.log.clear()
    assert len(data[:]) == len(s3.server.log) == 20


@pytest.mark.long
def test_a_folder_on_the_hub_is_not_listed_for_each_file(hf, monkeypatch):
    monkeypatch.setattr("tests.storage.remote.servers.PAGE", 1000)
    names = [f"d/{number}.csv" for number in range(64)]
    wanted = put(hf.folder, *names)
    for path in (f"{hf.url}/d", [f"{hf.url}/{name}" for name in names]):
        hf.server.log.clear()
        assert rows_at(path, hf.options) == wanted
        assert sum("/api/" in request for request in hf.server.log) <= 8


def test_a_list_of_images_may_name_several_stores(ftp, plain, tmp_path):
    paths = [f"{ftp.url}/a.png", f"{plain.url}/a.png", tmp_path / "a.png"]
    folders = [ftp.folder, plain.folder, tmp_path]
    for shade, folder in enumerate(folders):
        (folder / "a.png").write_bytes(picture(100 * shade))
    near = rf.read_images([folder / "a.png" for folder in folders], size=4)
    assert rf.read_images(paths, size=4)[:].tolist() == near[:].tolist()


def test_a_store_of_ones_own_is_quoted_without_secrets(plain):
    put(plain.folder, "a.csv")
    said = "quota used up for hunter2 at https://me:pw0rd@example.org/a?sig=s1gn"
    plain.server.failures["read", f"{plain.folder}/a.csv"] = [RuntimeError(said)] * 100
    with pytest.raises(ConnectionError, match="RuntimeError: quota used up") as caught:
        rows_at(f"{plain.url}/a.csv", {"login": "hunter2"})
    story = "".join(traceback.format_exception(caught.value, limit=0))
    assert not [secret for secret in ("hunter2", "pw0rd", "s1gn") if secret in story]


def test_a_wrong_ftp_password_is_a_refusal(ftp):
    with pytest.raises(PermissionError, match="530") as caught:
        rows_at(ftp.url.replace("hunter2", "hunter3") + "/a.csv")
    assert "hunter" not in str(caught.value)


def test_an_ftp_session_that_has_ended_is_begun_again(ftp):
    wanted = put(ftp.folder, "a.csv")
    data = rf.read_csv(f"{ftp.url}/a.csv", standardize=False)
    ftp.server.faults[("RETR",), "a.csv"] = ["421 Timed out."] * 2
    assert numbers(data) == wanted


def test_the_retries_of_a_listing_on_the_hub_do_not_multiply(hf):
    put(hf.folder, "d/a.csv")
    faults = hf.server.faults_at["/tree/"] = deque([503] * 100)
    with pytest.raises(ConnectionError, match="HTTP status 503"):
        rows_at(f"{hf.url}/d/*.csv", hf.options)
    assert 100 - len(faults) <= store.ATTEMPTS


@pytest.mark.parametrize("is_safe", [False, True])
def test_a_store_of_ones_own_has_threads_only_if_it_says_that_it_is_safe(plain, monkeypatch, is_safe):
    (plain.folder / "a.bin").write_bytes(bytes(100))
    both = threading.Barrier(2, timeout=30 if is_safe else 0.2)

    def meet(store, action, path):
        with suppress(threading.BrokenBarrierError):
            both.wait()

    monkeypatch.setattr(plain.server, "thread_safe", is_safe, raising=False)
    (file,) = find_files(f"{plain.url}/a.bin")
    monkeypatch.setattr(plain.server, "fail", meet)
    file.read_ranges([0, 50], [1, 1])
    assert both.broken != is_safe
