"""A listing is whole, or an error."""

import os
from collections import deque

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from tests.storage.remote.rows import put, rows_at
from tests.storage.remote.servers import s3_error

THREE = ("d/d0/a.csv", "d/d1/a.csv", "d/d2/a.csv")


def links(*targets):
    return "<html>" + "".join(f'<a href="{target}">a name</a>\n' for target in targets) + "</html>"


def spoil(place, is_refusal, count):
    """Have so many listings of the folder "d1" fail."""
    if place.url.startswith("plain"):
        error = PermissionError() if is_refusal else ConnectionResetError()
        place.server.failures["list", f"{place.folder}/d/d1"] = [error] * count
    elif place.url.startswith("ftp"):
        reply = "550 Permission denied." if is_refusal else "450 Busy."
        place.server.faults[("MLSD", "LIST"), "d1"] = [reply] * count
    else:
        fault = s3_error(403, "AccessDenied") if is_refusal else s3_error(503, "SlowDown")
        place.server.faults_at["d/d1"] = deque([fault] * count)


@pytest.mark.long
@pytest.mark.parametrize("path", ["d/*/*.csv", "d/d*/a.csv"])
def test_a_listing_that_fails_is_tried_again_or_raises(place, path):
    wanted = put(place.folder, *THREE)
    spoil(place, False, 1)
    assert rows_at(f"{place.url}/{path}", place.options) == wanted
    for is_refusal, kind in [(True, PermissionError), (False, ConnectionError)]:
        spoil(place, is_refusal, 1000)
        with pytest.raises(kind, match="d/d1/: "):
            rows_at(f"{place.url}/{path}", place.options)


@pytest.mark.parametrize("place", ["web", "ftp", "plain"], indirect=True)
def test_the_same_holds_for_a_folder(place):
    wanted = put(place.folder, *THREE)
    spoil(place, False, 2)
    assert rows_at(f"{place.url}/d/") == wanted
    spoil(place, True, 1000)
    with pytest.raises(PermissionError, match="d/d1/: "):
        rows_at(f"{place.url}/d/")


@pytest.mark.long
@pytest.mark.parametrize("place", ["s3", "gs", "hf"], indirect=True)
def test_a_later_page_that_fails_is_not_left_out(place):
    wanted = put(place.folder, *THREE)
    later = {"s3": "continuation-token=2", "gs": "pageToken=2", "hf": "cursor=2"}[place.url[:2]]
    place.server.faults_at[later] = deque([s3_error(403, "AccessDenied")] * 100)
    with pytest.raises(PermissionError):
        rows_at(f"{place.url}/d/", place.options)
    place.server.faults_at.clear()
    assert rows_at(f"{place.url}/d/", place.options) == wanted


def test_a_folder_that_the_glob_does_not_name_is_not_listed(place):
    put(place.folder, *THREE)
    spoil(place, True, 1000)
    assert rows_at(f"{place.url}/d/*[02]/*.csv", place.options) == [*range(10), *range(20, 30)]


def test_a_link_to_a_folder_is_followed(plain, tmp_path):
    wanted = put(tmp_path, "plain/a.csv", "other/b.csv")
    (plain.folder / "more").symlink_to(tmp_path / "other")
    assert rows_at(plain.url) == wanted


def test_a_subfolder_without_a_page_is_an_error(web):
    put(web.folder, "a.csv")
    web.server.pages["/t/"] = links("a.csv", "gone/")
    for path in ("", "**/*.csv"):
        with pytest.raises(FileNotFoundError, match="gone/"):
            rows_at(f"{web.url}/{path}")


def test_a_subfolder_that_leads_to_a_login_is_an_error(web):
    put(web.folder, *THREE)
    web.server.pages["/login"] = links("help.csv")
    web.server.faults_at["d/d1/"] = deque([(302, {"Location": "/login"}, b"")] * 10)
    with pytest.raises(FileNotFoundError, match="d1/"):
        rows_at(f"{web.url}/d/")


@pytest.mark.parametrize(
    ("names", "targets"),
    [
        (["dns.csv", "http.csv", "https_2.csv"], ["dns.csv", "http.csv", "https_2.csv"]),
        (["it's.csv", "r&d.csv", "50%.csv"], ["it's.csv", "r&amp;d.csv", "50%25.csv"]),
        (["a b.csv"], ["a b.csv", "a%20b.csv", "./a%20b.csv#top", "/t/a%20b.csv", "a%20b.csv?download=1"]),
        (
            ["a.csv"],
            ["?C=N;O=D", "../", "/", "./", "a.csv", "http://example.org/t/b.csv", "mailto:me", "http://["],
        ),
    ],
)
@pytest.mark.parametrize("path", ["", "*", "*.csv"])
def test_each_file_of_an_index_page_comes_once(web, names, targets, path):
    wanted = put(web.folder, *names)
    web.server.pages["/t/"] = links(*targets)
    assert rows_at(f"{web.url}/{path}") == wanted


def test_unusual_index_pages(web):
    wanted = put(web.folder, "a.csv", "b.csv", "c.csv", "sub/d.csv", "e.csv", "README")[:50]
    web.server.pages["/t/"] = f"<A HREF=a.csv>a</A> {web.url}/b.csv " + links("sub", "README", "?page=2")
    web.server.pages["/t/?page=2"] = '<a href="c.csv">c</a> <a rel="next" href="?from=c">more</a>'
    web.server.pages["/t/?from=c"] = links("e.csv", "?page=2")
    assert rows_at(f"{web.url}/") == wanted


def test_an_index_page_that_is_cut_is_fetched_again(web):
    wanted = put(web.folder, "a.csv", "b.csv")
    web.server.pages["/t/"], web.server.lengths = links("a.csv", "b.csv"), False
    web.server.faults.append("cut")
    assert rows_at(f"{web.url}/") == wanted


@pytest.mark.parametrize("path", ["?token=hunter2", "*.csv?token=hunter2"])
def test_a_query_for_many_files_is_given_as_an_option(web, path):
    wanted = put(web.folder, "a.csv")
    with pytest.raises(ValueError, match="params"):
        rows_at(f"{web.url}/{path}")
    assert rows_at(f"{web.url}/{path.partition('?')[0]}", {"params": {"token": "hunter2"}}) == wanted
    assert all(request.endswith("?token=hunter2") for request in web.server.log)


def test_a_delta_log_that_may_not_be_listed_is_an_error(plain):
    (plain.folder / "_delta_log").mkdir()
    pq.write_table(pa.table({"x": [0.5]}), plain.folder / "removed.parquet")
    plain.server.failures["list", f"{plain.folder}/_delta_log"] = [PermissionError()] * 10
    with pytest.raises(PermissionError, match="_delta_log"):
        rf.read_parquet(plain.url)


@pytest.mark.parametrize("pattern", ["d/*/*.csv", "d/**/*.csv", "d/**", "*/d1/*.csv"])
def test_a_local_glob_does_not_pass_over_a_folder_that_it_cannot_read(tmp_path, monkeypatch, pattern):
    put(tmp_path, *THREE, "e/d1/a.csv")
    scandir = os.scandir

    def refusing(path="."):  # permissions would not stop a test that runs as root
        if str(path).rstrip("/").endswith("d/d1"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(PermissionError, match="d1"):
        rows_at(f"{tmp_path}/{pattern}")
    assert len(rows_at(f"{tmp_path}/d/d[02]/*.csv")) == 20
