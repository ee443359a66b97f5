"""A workspace's own model prices, which come before the bundled list for runs that arrive from then on."""

from uuid import UUID

import msgspec
import sqlalchemy as sa

from tiebreak.llm.prices import Prices
from tiebreak.server.access import Principal, record_audit
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import NotFound
from tiebreak.server.traces.tables import model_prices


def set_price(tx: Transaction, who: Principal, model: str, prices: Prices) -> None:
    """`model` is a name, in any case, where `*` stands for any characters."""
    values = msgspec.structs.asdict(prices)
    tx.upsert(model_prices, {"workspace_id": who.workspace_id, "model": model.lower()}, {"prices": values})
    record_audit(tx, who, "price.set", model, **values)


def remove_price(tx: Transaction, who: Principal, model: str) -> None:
    removal = model_prices.delete().filter_by(workspace_id=who.workspace_id, model=model.lower())
    if not tx.conn.execute(removal).rowcount:
        raise NotFound(f"This workspace has set no price for {model!r}. See `tiebreak price list`.")
    record_audit(tx, who, "price.remove", model)


def own_prices(conn: sa.Connection, workspace_id: UUID) -> dict[str, Prices]:
    query = sa.select(model_prices.c.model, model_prices.c.prices).filter_by(workspace_id=workspace_id)
    return {model: Prices(**values) for model, values in conn.execute(query.order_by(model_prices.c.model))}
