"""Release 1 builds this file too. Its output there is the scenario's `expect`."""

import random
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

from pydantic import BaseModel, Field

from stepwell import Context, Failure, handler

if TYPE_CHECKING:
    from io import StringIO


class Order(BaseModel):
    order_id: int = Field(alias="orderId", gt=0)
    wait: timedelta = timedelta(minutes=1)
    tags: set[int] = set()


class Size(Enum):
    SMALL = 1


@dataclass
class Line:
    price: Decimal
    size: Size = Size.SMALL
    total: int = field(default=0, init=False)


@dataclass
class Unresolved:
    file: "StringIO"


class Point(NamedTuple):
    x: float
    day: date


class Row(TypedDict):
    id: uuid.UUID


CASES = [
    (Order, Order(orderId=1, tags={2})),
    (dict[int, Order], {1: {"orderId": "7"}}),
    (Any, [Order(orderId=1), Line(Decimal("1.10")), (1, 2), {1: "é", None: 1.0}]),
    (Sequence[Line], [{"price": 1.1, "unknown": 1}]),
    (Mapping[str, Point], {"a": Point(1, date(2027, 1, 2))}),
    (Row, {"id": uuid.UUID(int=1), "unknown": 1}),
    (Annotated[int, Field(gt=5)], 1),
    (list[Unresolved], []),
    (set[int] | list[int], [2, 1]),
    (list[bytes] | list[str], ["YQ=="]),
    (timedelta | float, 1),
    (date | str, date(2027, 1, 2)),
    (Line | Order, Order(orderId=1)),
]


def body_for(shape, value):
    def body():
        return value

    body.__annotations__ = {"return": shape}
    return body


@handler
async def main(ctx: Context, order: Order):
    results = []
    for shape, value in CASES:
        back = await ctx.step("typed", body_for(shape, value))
        written = await ctx.step("untyped", body_for(Any, value))
        results.append(f"{back!r} from {written!r}")
    try:
        await ctx.wait_for_event("lines", dict[str, list[Line]])
    except Failure as failure:
        results.append(failure.message.partition(": ")[2])
    await ctx.sleep("pause", 60)
    return [order, results, str([random.random(), uuid.uuid4(), time.time(), datetime.now(UTC)])]
