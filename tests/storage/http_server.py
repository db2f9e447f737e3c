"""A loopback HTTP server for a folder, which can delay, drop, cut and otherwise spoil its replies.

    with FaultyServer(folder, delay=0.03) as server:
        rf.read_csv(server.url("train.csv"))

Run as `python -m tests.storage.http_server FOLDER [DELAY]`, it prints its address and serves until killed,
so that a benchmark does not share a GIL with it.
"""

import re
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit


class FaultyServer(ThreadingHTTPServer):
    """Each request takes the next of `faults`, if there is one.

    | fault | the reply |
    | --- | --- |
    | "drop" | never comes: the connection closes |
    | "cut" | stops halfway through the body |
    | "short" | is half the range, and says so |
    | "shifted" | is another range, and says so |
    | "whole" | ignores `Range` |
    | a number | has that status, and a notice for a body |
    | (status, headers, body) | is just that |

    `faults_at` has more of them for requests whose path holds some text. `pages` replace the index pages
    at some paths. Without `lengths`, a reply ends where its connection does.
    """

    request_queue_size = 512

    def __init__(self, folder, *, delay=0.0, ranges=True, etags=True, authorization=None, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.folder, self.delay, self.ranges, self.etags = Path(folder), delay, ranges, etags
        self.authorization = authorization
        self.faults, self.faults_at, self.pages, self.log = deque(), {}, {}, deque(maxlen=10_000)
        self.lengths, self.most_bytes = True, sys.maxsize
        self.requests = self.bytes_sent = self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def url(self, name=""):
        return f"http://127.0.0.1:{self.server_port}/{quote(name, '/*')}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            own = (faults for text, faults in server.faults_at.items() if text in unquote(self.path))
            faults = next(filter(None, own), server.faults)
            fault = faults.popleft() if faults else None
            server.log.append(f"{self.command} {self.path}")
            server.requests += 1
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.delay)
        with server.lock:
            server.in_flight -= 1
        if fault == "drop":
            self.close_connection = True
        elif isinstance(fault, int):
            self.reply(fault, b"" if fault in (204, 304) else b"not now\n")
        elif isinstance(fault, tuple):
            self.reply(fault[0], fault[2], fault[1])
        elif server.authorization not in (None, self.headers["Authorization"]):
            self.reply(401)
        else:
            self.answer(unquote(urlsplit(self.path).path).lstrip("/"), fault)

    def answer(self, name, fault):
        path = self.server.folder / name
        if self.path in self.server.pages:
            self.reply(200, self.server.pages[self.path].encode(), {"Content-Type": "text/html"}, fault)
        elif path.is_dir() and not f"/{name}".endswith("/"):
            self.reply(404)
        elif path.is_dir():
            names = [child.name + "/" * child.is_dir() for child in path.iterdir()]
            page = "".join(f'<a href="{quote(name)}">{name}</a>\n' for name in names)
            self.reply(200, page.encode(), {"Content-Type": "text/html"})
        elif path.is_file():
            self.send_file(path, fault)
        else:
            self.reply(404)

    do_HEAD = do_GET

    def send_file(self, path, fault):
        status = path.stat()
        headers = {"ETag": f'"{status.st_mtime_ns}-{status.st_size}"'} if self.server.etags else {}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if not asked or not self.server.ranges or fault == "whole":
            return self.reply(200, path.read_bytes(), headers, fault)
        start, stop = int(asked[1]), min(int(asked[2] or status.st_size) + 1, status.st_size)
        stop = min(stop, start + self.server.most_bytes)
        if start >= status.st_size:
            return self.reply(416, b"", headers)
        if fault == "short":
            stop = (start + stop + 1) // 2
        if fault == "shifted":
            start, stop = start + 1, stop + 1
        with open(path, "rb") as file:
            file.seek(start)
            body = file.read(stop - start)
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{status.st_size}"
        return self.reply(206, body, headers, fault)

    def reply(self, status, body=b"", headers=None, fault=None):
        self.send_response_only(status)
        end = {"Content-Length": len(body)} if self.server.lengths else {"Connection": "close"}
        for name, value in {**end, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command == "GET":
            with self.server.lock:
                self.server.bytes_sent += len(body)
            self.wfile.write(body)


if __name__ == "__main__":
    lone = FaultyServer(sys.argv[1], delay=float(sys.argv[2]) if sys.argv[2:] else 0.0)
    print(lone.url(), flush=True)
    lone.serve_forever()
