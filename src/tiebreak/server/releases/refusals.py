"""Saying no: the unmet rule, the command that meets it, and a line in the audit log."""

import shlex

from tiebreak.server.access import audit
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Conflict


class Refused(Conflict):
    pass


def refuse(tx: Transaction, who: Principal, subject: str, why: str, kind: type[Exception] = Refused) -> Exception:
    """Return the error to raise. The refusal is audited once the transaction has rolled back."""

    def write_down() -> None:
        with tx.db.write() as later:
            audit.record(later, who, "gate.refuse", subject, why=why)

    tx.on_rollback(write_down)
    return kind(why)


def command(*words: str) -> str:
    return shlex.join(("tiebreak", *words))
