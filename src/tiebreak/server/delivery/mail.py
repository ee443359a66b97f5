"""Email, through the one SMTP server that the operator names."""

import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit
from uuid import UUID

from tiebreak.errors import TiebreakError
from tiebreak.server import clock
from tiebreak.server.errors import Invalid

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*", re.ASCII)


def check_address(address: str) -> str:
    if len(address) > 254 or not _ADDRESS.fullmatch(address) or "=?" in address:
        raise Invalid(f"{address[:100]!r} is not an email address such as name@example.com.")
    return address


@dataclass(frozen=True)
class Mailer:
    url: str = field(repr=False)
    sender: str

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in _PORTS and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise TiebreakError(
                "TIEBREAK_SMTP_URL must be smtp://USER:PASSWORD@HOST:PORT, smtps://… or smtp+plain://…."
            )
        if not _ADDRESS.fullmatch(self.sender):
            raise TiebreakError(
                "With TIEBREAK_SMTP_URL, set TIEBREAK_MAIL_FROM to an address such as name@example.com."
            )

    def send(self, recipients: Sequence[str], subject: str, body: str, message_id: UUID, seconds: float) -> list[str]:
        """Return the recipients that were refused, if only some were. Raises `OSError`."""
        import smtplib
        from email.headerregistry import Address
        from email.message import EmailMessage

        message = EmailMessage()
        message["From"] = Address("Tiebreak", addr_spec=self.sender)
        message["To"] = [Address(addr_spec=check_address(each)) for each in recipients]
        # The library would decode an encoded word in the subject, line breaks and all.
        message["Subject"] = " ".join(subject.split()).replace("=?", "= ?")
        message["Date"] = clock.now()
        message["Message-ID"] = f"<{message_id}@{self.sender.partition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(body, cte="quoted-printable")

        parts = urlsplit(self.url)
        host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
        with (
            smtplib.SMTP_SSL(host, port, timeout=seconds, context=ssl.create_default_context())
            if parts.scheme == "smtps"
            else smtplib.SMTP(host, port, timeout=seconds)
        ) as smtp:
            if parts.scheme == "smtp":
                smtp.starttls(context=ssl.create_default_context())
            if parts.username:
                smtp.login(unquote(parts.username), unquote(parts.password or ""))
            return list(smtp.send_message(message, self.sender, recipients))
