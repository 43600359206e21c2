"""Zarr is read over TLS. Each test starts its own server on loopback."""

import os
import shutil
import ssl
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import zarr
from storage.reading import noise, read

from clstream.errors import InputError
from clstream.storage.sources import open_source

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")

VALUES = noise((4, 6))
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test "
    "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE "
    "-keyout key.pem -out certificate.pem"
)


@pytest.fixture
def url(tmp_path, in_empty_folder, monkeypatch):
    """The URL of a store, on a server whose certificate this process trusts."""
    zarr.create_array("served/a.zarr", data=VALUES, chunks=(2, 6))
    subprocess.run(CERTIFY.split(), check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}/a.zarr"
        server.shutdown()


def test_an_array_is_read(url):
    np.testing.assert_array_equal(read(open_source(url)), VALUES)


def test_without_the_extra_the_message_names_it(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(InputError, match=r"This needs obstore.*cloud"):
        open_source(url)
