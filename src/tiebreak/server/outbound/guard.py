"""HTTP clients for URLs that users configure, which must not become a way into the server's own network.

`server.service(Outbound)` gives the guard. Every connection, a redirect's too, goes to an address just checked.
"""

import asyncio
import socket
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from ssl import SSLContext
from urllib.parse import urlsplit

import httpx2

from tiebreak.errors import TiebreakError
from tiebreak.server.context import Server
from tiebreak.server.errors import Invalid

DEFAULT_SECONDS = 30.0
DEFAULT_REPLY_BYTES = 16 * 2**20

_NAT64 = IPv6Network("64:ff9b::/96")


class UrlRefused(Invalid):
    """The URL leads where users may not send requests. Unlike `httpx2.RequestError`, trying again will not help."""


class Outbound:
    def __init__(self, server: Server) -> None:
        self.allowed = {parse_host(entry) for entry in server.settings.allow_hosts}

    def client(self, seconds: float = DEFAULT_SECONDS, max_bytes: int = DEFAULT_REPLY_BYTES) -> httpx2.Client:
        """Each request gets `seconds` in all, and `max_bytes` of reply; past either, an `httpx2.RequestError`."""
        from tiebreak.server.outbound.transports import Transport

        transport = Transport(self.addresses, self._certificates, seconds, max_bytes)
        return httpx2.Client(transport=transport, timeout=seconds, trust_env=False)

    def async_client(
        self, seconds: float = DEFAULT_SECONDS, max_bytes: int = DEFAULT_REPLY_BYTES
    ) -> httpx2.AsyncClient:
        from tiebreak.server.outbound.transports import AsyncTransport

        async def addresses(host: str, port: int) -> list[str]:
            return await asyncio.to_thread(self.addresses, host, port)

        transport = AsyncTransport(addresses, self._certificates, seconds, max_bytes)
        return httpx2.AsyncClient(transport=transport, timeout=seconds, trust_env=False)

    def check(self, url: str) -> None:
        """Refuse a URL when it is saved, rather than at its first use. A name that does not resolve yet is let be."""
        try:
            parts = httpx2.URL(url)
            usable = parts.scheme in ("http", "https") and parts.host and 0 < (parts.port or 1) < 2**16
        except (httpx2.InvalidURL, UnicodeError):
            usable = False
        if not usable:
            raise UrlRefused("The URL must start with http:// or https:// and name a host.")
        try:
            self.addresses(parts.raw_host.decode(), parts.port or (443 if parts.scheme == "https" else 80))
        except httpx2.ConnectError:
            return

    def addresses(self, host: str, port: int) -> list[str]:
        """Return the addresses to connect to, or raise `Refused` if any of them is out of bounds."""
        try:
            found = self.resolve(host, port)
        except (OSError, UnicodeError, OverflowError):
            raise httpx2.ConnectError(f"The name {host} does not resolve") from None
        name = host.lower().rstrip(".")
        if self.allowed.isdisjoint({(name, port), (name, None)}) and not all(map(is_public, found)):
            entry = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
            raise UrlRefused(
                f"{host} is on a private or local network, which this server does not call. To allow it, start the "
                f"server with --allow-host {entry}, or add that to TIEBREAK_ALLOW_HOSTS."
            )
        return found

    def resolve(self, host: str, port: int) -> list[str]:
        return list(dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))

    @cached_property
    def _certificates(self) -> SSLContext:
        return httpx2.create_ssl_context()  # slow to load, so shared; SSL_CERT_FILE replaces the system's authorities


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved


def parse_host(entry: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{entry}")
        if parts.hostname and parts.netloc == entry and not {"@", "*"} & set(entry):
            return parts.hostname.rstrip("."), parts.port
    except ValueError:
        pass
    raise TiebreakError(f"--allow-host takes HOST or HOST:PORT, such as localhost:11434 or [::1]:8080, not {entry!r}.")
