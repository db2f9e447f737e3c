"""Servers that are within their rights, and unusual."""

import asyncio
import time
from email.utils import formatdate

import numpy as np
import pytest

import rowfeed as rf
from rowfeed.storage.files import find_files
from tests.storage.remote.rows import csv_text, put, rows_at

pytestmark = pytest.mark.filterwarnings("ignore:The server ignores Range")


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which are noted and not made."""
    noted, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: noted.append(seconds) or sleep(0))
    return noted


@pytest.mark.parametrize("etags", [True, False])
@pytest.mark.parametrize("cut", range(1, 4))
def test_a_download_that_is_cut_without_a_sign_is_never_kept(web, etags, cut):
    (web.folder / "a.csv").write_text(csv_text(range(1000)))
    web.server.ranges, web.server.etags, web.server.lengths = False, etags, False
    web.server.faults.extend([None] * cut + ["cut"])
    assert rows_at(f"{web.url}/a.csv") == rows_at(f"{web.url}/a.csv") == list(range(1000))


def test_a_file_that_is_not_ready_is_waited_for(web):
    wanted = put(web.folder, "a.csv")
    web.server.faults.extend([202] * 3)
    assert rows_at(f"{web.url}/a.csv") == wanted


@pytest.mark.parametrize("status", [202, 204, 300, 304])
def test_a_notice_is_not_the_file(web, status):
    web.server.faults.extend([status] * 100)
    with pytest.raises(OSError, match=f"HTTP status {status}"):
        rf.read_text(f"{web.url}/a.txt")


@pytest.mark.long
@pytest.mark.parametrize("place", ["web", "s3", "hf"], indirect=True)
@pytest.mark.parametrize("form", ["seconds", "date", "limit"])
def test_a_server_is_left_alone_for_as_long_as_it_asks(place, waits, form):
    put(place.folder, "a.csv")
    (file,) = find_files(f"{place.url}/a.csv", None, place.options)
    headers = {
        "seconds": {"Retry-After": "100"},
        "date": {"Retry-After": formatdate(time.time() + 100, usegmt=True)},
        "limit": {"RateLimit": '"reads";r=0;t=100'},
    }
    place.server.faults.append((429, headers[form], b""))
    assert file.head(2) == b"x\n"
    assert 50 < max(waits) <= 100


def test_a_wait_of_hours_is_named_and_not_made(web, waits):
    web.server.faults.append((503, {"Retry-After": "7200"}, b""))
    with pytest.raises(ConnectionError, match="a wait of 7,200 s"):
        rows_at(f"{web.url}/a.csv")
    assert not any(waits)


def test_a_url_is_sent_as_it_is_given(web):
    wanted, target = put(web.folder, "k=(1).csv"), "/t/k%3D%281).csv?sig=a%2Fb%7e+c"
    assert rows_at(web.server.url()[:-1] + target) == wanted
    assert set(web.server.log) == {f"GET {target}"}


@pytest.mark.parametrize("name", ["é 1.csv", "50%.csv", "./50%.csv", "a[1].csv"])
def test_what_may_not_stand_in_a_url_is_escaped(web, name):
    wanted = put(web.folder, name)
    assert rows_at(f"{web.url}/{name}") == wanted


@pytest.mark.parametrize(
    ("given", "sent"), [("/t/a%20b.csv?sig=a%2Fb", "/t/a%20b.csv?sig=a%2Fb"), ("/t/a b.csv", "/t/a%20b.csv")]
)
def test_so_is_the_target_of_a_redirect(web, given, sent):
    put(web.folder, "a b.csv")
    web.server.faults.append((302, {"Location": given}, b""))
    find_files(f"{web.url}/other.csv")
    assert web.server.log[1] == f"GET {sent}"


@pytest.mark.long
@pytest.mark.parametrize("place", ["web", "s3", "gs"], indirect=True)
@pytest.mark.parametrize("most", [1000, 30_000])
def test_the_rest_of_a_range_is_asked_for(place, most):
    content = np.random.default_rng(0).bytes(most * 12)
    (place.folder / "a.bin").write_bytes(content)
    place.server.most_bytes = most
    (file,) = find_files(f"{place.url}/a.bin", None, place.options)
    assert file.read(7, len(content) - 7).tobytes() == content[7:]


def test_two_etags_are_named(web):
    put(web.folder, "a.csv")
    (file,) = find_files(f"{web.url}/a.csv")
    web.server.faults.append(
        (206, {"ETag": '"replica-2"', "Content-Range": f"bytes 0-1/{file.size}"}, b"x\n")
    )
    with pytest.raises(rf.DataError, match=rf'was "\d+-{file.size}", and is "replica-2".*several servers'):
        file.head(2)
