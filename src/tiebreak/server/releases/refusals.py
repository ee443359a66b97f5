"""Saying no: the unmet rule, the command that meets it, and a line in the audit log."""

from collections.abc import Sequence

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Conflict


class GateRefused(Conflict):
    pass


def refuse(
    tx: Transaction,
    who: Principal,
    subject: str,
    why: str,
    kind: type[Exception] = GateRefused,
    quoting: Sequence[str] = (),
) -> Exception:
    """Return the error to raise. The refusal is audited once the transaction has rolled back.

    The log can never be erased, so it leaves out the parts of `why` that may be `quoting` an example.
    """
    logged = why
    for part in quoting:
        logged = logged.replace(part, "…")

    def write_down() -> None:
        with tx.db.write() as later:
            audit.record(later, who, "gate.refuse", subject, why=logged)

    tx.on_rollback(write_down)
    return kind(why)
