"""Names are resolved by a stub, and the only connections are to the loopback server started here."""

import asyncio
import gzip
import socket
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest
import trustme

from tiebreak.errors import TiebreakError
from tiebreak.server.outbound.guard import Outbound, UrlRefused
from tiebreak.server.settings import Settings


def guard(names, *allowed):
    outbound = Outbound(SimpleNamespace(settings=Settings("", "", allowed)))
    outbound.asked = []

    def resolve(host, port):
        outbound.asked.append(host)
        if host not in names:
            raise socket.gaierror
        return names[host]

    outbound.resolve = resolve
    return outbound


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["host"], self.path))
        with suppress(OSError):
            if self.path == "/away":
                self.wfile.write(b"HTTP/1.0 302 Found\r\nlocation: http://inner.test:%d/\r\n\r\n" % self.server.port)
            elif self.path == "/packed":
                self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-encoding: gzip\r\n\r\n" + gzip.compress(b"a" * 100_000))
            elif self.path.startswith("/drip"):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n" + (b"\r\n" if self.path == "/drip-body" else b"x: "))
                for _ in range(500):
                    self.wfile.write(b"a")
                    time.sleep(0.02)
            else:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")


class Site(ThreadingHTTPServer):
    tls = None

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address


@pytest.fixture
def site():
    with Site(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port = [], server.server_address[1]
        server.url = f"http://site.test:{server.port}"
        server.guard = guard({"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"]}, f"site.test:{server.port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["sync", "async"])
def get(request, site):
    def sync(url, **limits):
        with site.guard.client(**limits) as http:
            return http.get(url, follow_redirects=True)

    async def awaited(url, **limits):
        async with site.guard.async_client(**limits) as http:
            return await http.get(url, follow_redirects=True)

    return sync if request.param == "sync" else lambda url, **limits: asyncio.run(awaited(url, **limits))


NOT_PUBLIC = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 240.0.0.1 :: ::1
fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_one_address_that_is_not_public_refuses_the_name(address):
    with pytest.raises(UrlRefused, match=r"--allow-host a\.test:443.*TIEBREAK_ALLOW_HOSTS"):
        guard({"a.test": ["93.184.216.34", address]}).check("https://a.test/hook")


def test_public_addresses_and_listed_hosts_pass():
    public = ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]
    outbound = guard({"a.test": public, "b.test": ["10.0.0.1"], "c.test": ["10.0.0.2"]}, "B.test", "c.test:81")
    assert outbound.addresses("a.test", 443) == public
    assert outbound.addresses("b.test", 5) == ["10.0.0.1"]
    assert outbound.addresses("c.test", 81) == ["10.0.0.2"]
    with pytest.raises(UrlRefused):
        outbound.addresses("c.test", 82)


@pytest.mark.parametrize("url", ["ftp://a.test", "a.test", "http://", "http://a.test:99999", "http://a\n.test"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(UrlRefused, match="must start with"):
        guard({}).check(url)


@pytest.mark.parametrize("entry", ["http://a.test", "a.test/v1", "a.test:port", "*.test", ""])
def test_a_mistyped_setting_is_named(entry):
    with pytest.raises(TiebreakError, match="HOST or HOST:PORT"):
        guard({}, entry)


def test_it_connects_to_the_address_it_checked_and_ignores_proxies(site, get, monkeypatch, closed_url):
    monkeypatch.setenv("HTTP_PROXY", closed_url)
    assert get(site.url).text == "hello"
    assert site.guard.asked == ["site.test"]
    assert site.seen == [(f"site.test:{site.port}", "/")]


@pytest.mark.parametrize("transport", [httpx2.HTTPTransport, httpx2.AsyncHTTPTransport])
def test_httpx2_still_keeps_nothing_but_the_pool_that_the_guard_replaces(transport):
    assert list(vars(transport(trust_env=False))) == ["_pool"], "httpx2 has changed: rewrite the outbound transports"


def test_a_redirect_is_checked_again(site, get):
    with pytest.raises(UrlRefused, match=r"inner\.test"):
        get(f"{site.url}/away")
    assert [path for _, path in site.seen] == ["/away"]


def test_an_unknown_name_is_a_connection_error(get):
    with pytest.raises(httpx2.ConnectError, match="does not resolve"):
        get("http://nowhere.test")


def test_size_is_bounded_after_decompression(site, get):
    assert get(f"{site.url}/packed").text == "a" * 100_000
    with pytest.raises(httpx2.ReadError, match="larger than 10,000 bytes"):
        get(f"{site.url}/packed", max_bytes=10_000)


@pytest.mark.parametrize("path", ["/drip-headers", "/drip-body"])
def test_a_reply_that_drips_runs_out_of_time(site, get, path):
    with pytest.raises(httpx2.ReadTimeout):
        get(site.url + path, seconds=0.3)


@pytest.fixture
def authority(site, tmp_path, monkeypatch):
    """Serves `site` over TLS, with a certificate for site.test from a throwaway authority."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test").configure_cert(context)
    site.tls, site.url = context, site.url.replace("http:", "https:")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))


@pytest.mark.slow
@pytest.mark.usefixtures("authority")
def test_tls_checks_the_name_in_the_url_and_keeps_the_limits(site, get):
    assert get(site.url).text == "hello"
    with pytest.raises(httpx2.ReadTimeout):
        get(f"{site.url}/drip-body", seconds=0.5)
    site.guard.allowed.add(("inner.test", site.port))
    with pytest.raises(httpx2.ConnectError, match=r"not valid for 'inner\.test'"):
        get(site.url.replace("site.", "inner."))
    assert [path for _, path in site.seen] == ["/", "/drip-body"]


@pytest.mark.usefixtures("authority")
def test_tls_refuses_an_unknown_authority(site, get, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        get(site.url)
    assert site.seen == []
