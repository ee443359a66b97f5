"""Routes for a workspace's own model prices."""

from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from tiebreak.llm.prices import Prices
from tiebreak.server.access import Owner, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import JsonReply, Name, api_router
from tiebreak.server.traces import prices

router = api_router("prices")

DollarsPerMillion = Annotated[float, Field(ge=0, le=1e9)]


class NewPrice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Name
    input: DollarsPerMillion
    output: DollarsPerMillion
    cached: DollarsPerMillion | None = None
    cache_write: DollarsPerMillion | None = None


@router.get("/prices")
def list_prices(server: CurrentServer, who: Reader) -> Response:
    with server.db.read() as conn:
        return JsonReply(prices.own_prices(conn, who.workspace_id))


@router.put("/prices")
def set_price(server: CurrentServer, who: Owner, new: NewPrice) -> Response:
    with server.db.write() as tx:
        prices.set_price(tx, who, new.model, Prices(**new.model_dump(exclude={"model"})))
    return JsonReply(new.model_dump())


@router.delete("/prices")
def remove_price(server: CurrentServer, who: Owner, model: str) -> Response:
    with server.db.write() as tx:
        prices.remove_price(tx, who, model)
    return JsonReply({})
