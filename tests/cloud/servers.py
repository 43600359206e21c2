"""A real S3 server on loopback, and a proxy in front of it that misbehaves when asked to."""

import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

KEY, SECRET = "TESTKEYIDENTIFIER", "test0secret0of0the0loopback0server"
PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


class S3:
    """Its bucket "public" can be read by anyone, and "private" only with the keys."""

    def __init__(self, port):
        self.port = port

    def bucket(self, name):
        return S3Store(
            name,
            endpoint=f"http://127.0.0.1:{self.port}",
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True, "timeout": timedelta(seconds=40)},
            retry_config={"max_retries": 0},
        )

    def upload(self, folder, bucket, prefix):
        store = self.bucket(bucket)
        for file in filter(Path.is_file, Path(folder).rglob("*")):
            store.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())


@contextmanager
def seaweed(folder):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        ports = {name: s.getsockname()[1] for name, s in zip(PORTS, sockets, strict=True)}
    owner = {"name": "owner", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    identities = [
        owner | {"actions": ["Admin", "Read", "List", "Write"]},
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-master.telemetry=false"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=40", "-volume.minFreeSpace=0"]
    command += ["-master.peers=none"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            s3 = S3(ports["s3.port"])
            deadline = time.monotonic() + 60
            while not _makes_buckets(s3):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"SeaweedFS did not start:\n{(folder / 'log').read_text()}")
                time.sleep(0.1)
            yield s3
        finally:
            process.kill()
            # No option moves these sockets, and a killed server leaves them behind.
            for name, port in ports.items():
                part = name.partition(".")[0]
                Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


def _makes_buckets(s3):
    try:
        for name in ("public", "private"):
            s3.bucket(name).put("ready", b"yes")
    except (BaseError, OSError):
        return False
    return True


class Proxy(ThreadingHTTPServer):
    """`fault` gets a request's path, and returns None or what to do to the reply.

    That is a status, seconds of delay as a float, "cut" to close the connection halfway through
    the body, "short" to send half the body as if it were all, or "whole" to ignore a range.
    """

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.fault = lambda path: None
        self.paths, self.waiting, self.most_waiting = [], 0, 0
        self.lock = threading.Lock()

    def handle_error(self, request, address):
        """A client that has given up closes its connection, which is no error here."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        with proxy.lock:
            proxy.paths.append(self.path)
            fault = proxy.fault(self.path)
        if isinstance(fault, int):
            # Real servers quote the request's credentials in their errors too.
            body = f"<Error>{self.headers}</Error>".encode()
            self._send(fault, {"content-length": len(body)}, body)
            return
        if isinstance(fault, float):
            self._wait(fault)
        if fault == "whole":
            del self.headers["Range"]
        upstream = HTTPConnection("127.0.0.1", proxy.upstream)
        upstream.request(self.command, self.path, headers=self.headers)
        reply = upstream.getresponse()
        body = reply.read()
        upstream.close()
        headers = {name.lower(): value for name, value in reply.getheaders()}
        headers.pop("transfer-encoding", None)
        if fault in ("cut", "short"):
            body = body[: len(body) // 2]
        if fault == "short":
            headers["content-length"] = len(body)
        self._send(reply.status, headers, body)

    do_HEAD = do_GET

    def _wait(self, seconds):
        proxy = self.server
        with proxy.lock:
            proxy.waiting += 1
            proxy.most_waiting = max(proxy.most_waiting, proxy.waiting)
        time.sleep(seconds)
        with proxy.lock:
            proxy.waiting -= 1

    def _send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def proxy_to(port):
    with Proxy(port) as proxy:
        thread = threading.Thread(target=proxy.serve_forever, args=[0.01])
        thread.start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            thread.join()
