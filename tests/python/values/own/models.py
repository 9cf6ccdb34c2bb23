"""Cases for pydantic 2."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pydantic.v1
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, Json, RootModel, Secret, SecretStr

from standard import DAY, LINE, PLAIN, Line, Page


class Order(BaseModel):
    order_id: int = Field(alias="orderId", gt=0)
    wait: timedelta = timedelta(hours=1)

    @pydantic.computed_field
    def double(self) -> int:
        return self.order_id * 2


class Closed(Order, extra="forbid"):
    pass


class Open(Order, extra="allow"):
    pass


class Renamed(BaseModel):
    user_name: str = Field("nobody", serialization_alias="userName")


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    at: datetime
    pair: tuple[Decimal, set[int]]
    line: Line


class Custom(BaseModel):
    number: Annotated[int, pydantic.PlainSerializer(hex), pydantic.BeforeValidator(lambda text: int(text, 16))]
    inner: Json[list[int]]


class Days(RootModel[list[date]]):
    pass


class Box[V](BaseModel):
    item: V


@dataclass
class Shelf[V]:
    box: Box[V]
    link: HttpUrl
    count: Annotated[int, Field(ge=0)] = 0


@pydantic.dataclasses.dataclass
class Checked:
    day: date = Field(alias="Day")


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Puppy(Dog):
    age: int = 1


class Old(pydantic.v1.BaseModel):
    day: date = pydantic.v1.Field(alias="Day")


class Login(BaseModel):
    key: SecretStr


class Pin(Secret[int]):
    def _display(self):
        return "hidden"


class Card(BaseModel):
    pin: Pin


class Hidden(BaseModel):
    note: str = Field("", exclude=True)


class Rounded(BaseModel):
    amount: Annotated[float, pydantic.PlainSerializer(round)]


ORDER, WRITTEN = Order(orderId=2), {"orderId": 2, "wait": "PT1H", "double": 4}
LINK = "https://shop.example/"

KEPT = [
    (Order, ORDER, WRITTEN),
    (Closed, Closed(orderId=2), {"orderId": 2, "wait": "PT1H"}),
    (Open, Open(orderId=2, more=1), {"orderId": 2, "wait": "PT1H", "more": 1}),
    (Renamed, Renamed(user_name="Ada"), {"user_name": "Ada"}),
    (
        Strict,
        Strict(at=datetime(2027, 1, 2, tzinfo=UTC), pair=(Decimal("1.0"), {1}), line=LINE),
        {"at": "2027-01-02T00:00:00Z", "pair": ["1.0", [1]], "line": PLAIN},
    ),
    (Custom, Custom(number="ff", inner="[1]"), {"number": "0xff", "inner": "[1]"}),
    (Days, Days([DAY]), ["2027-01-02"]),
    (Box[Line], Box(item=LINE), {"item": PLAIN}),
    (Page[Order], Page([ORDER]), {"items": [WRITTEN], "best": None}),
    (Shelf[Line], Shelf(Box(item=LINE), HttpUrl(LINK)), {"box": {"item": PLAIN}, "link": LINK, "count": 0}),
    (Checked, Checked(Day=DAY), {"Day": "2027-01-02"}),
    (dict[str, Order | None], {"a": ORDER, "b": None}, {"a": WRITTEN, "b": None}),
    (list[Line | Cat | Dog | str], [Dog(), LINE, "a"], [{"kind": "dog"}, PLAIN, "a"]),
    (Dog | Puppy, Puppy(), {"kind": "dog", "age": 1}),
    (Annotated[Cat | Dog, Field(discriminator="kind")], Dog(), {"kind": "dog"}),
    (Annotated[bytes, Field(max_length=2)], b"\xff\xfe", "//4="),
    (pydantic.Base64Bytes, b"abcd", "YWJjZA=="),
    (tuple[Old, Cat], (Old(Day=DAY), Cat()), [{"Day": "2027-01-02"}, {"kind": "cat"}]),
    (Box[str], Box(item="**********"), {"item": "**********"}),
]

REFUSED = [
    (dict, ORDER, "the value has the type Order, but would come back as dict; annotate"),
    (Dog, Puppy(), "the value has the type Puppy, but would come back as Dog"),
    (Box, Box(item=DAY), "the value.item has the type date, but would come back as str"),
    (list[Login], [Login(key="swordfish")], "it holds a SecretStr, which pydantic writes as a mask"),
    (Card, Card(pin=1234), "it holds a Pin, which pydantic writes as a mask"),
    (SecretStr, SecretStr("swordfish"), "it holds a SecretStr"),
    (Hidden, Hidden(note="a"), "the value.note would come back with another value"),
    (Rounded, Rounded(amount=1.5), "the value.amount would come back with another value"),
    (Box[bytes], Box[bytes](item=b"\xff"), "pydantic cannot write its Box[bytes]"),
    (Box[float], Box[float](item=float("nan")), "nan"),
    (Order, Order.model_construct(order_id=-1), "should be greater than 0"),
]
