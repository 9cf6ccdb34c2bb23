"""Cases that need only the standard library."""

from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address, IPv4Interface, IPv6Network
from pathlib import Path
from typing import Any, Final, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID

T = TypeVar("T")


@dataclass(frozen=True)
class Line:
    price: Decimal


@dataclass
class Page(Generic[T]):
    items: list[T]
    best: T | None = None


@dataclass
class Lines(Page[Line]):
    pass


@dataclass
class Tagged(Page[Line], Generic[T]):
    tag: T | None = None


@dataclass
class Tree[V]:
    value: V
    below: list[Tree[V]]


class Entry[V](TypedDict):
    value: V
    note: NotRequired[date]


class Memo(TypedDict):
    day: "NotRequired[date]"  # noqa: UP037


class Dated[V](Entry[list[V]]):
    also: V


class Pair[V](NamedTuple):
    left: V
    right: int


@dataclass
class Fixed:
    line: Final[Line]


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    HIGH = 3


class Sku(str):
    pass


type Many[V] = list[V] | None
type Nested = list[Nested] | Line
Wait = NewType("Wait", timedelta)

LINE, PLAIN, DAY, ID = Line(Decimal("1.10")), {"price": "1.10"}, date(2027, 1, 2), UUID(int=7)

# Each annotation, a value, and the JSON that the journal must hold.
KEPT = [
    (Page[Line], Page([LINE], LINE), {"items": [PLAIN], "best": PLAIN}),
    (Page[Page[date]], Page([Page([DAY])]), {"items": [{"items": ["2027-01-02"], "best": None}], "best": None}),
    (Lines, Lines([LINE]), {"items": [PLAIN], "best": None}),
    (Tagged[date], Tagged([LINE], None, DAY), {"items": [PLAIN], "best": None, "tag": "2027-01-02"}),
    (Tree[Line], Tree(LINE, [Tree(LINE, [])]), {"value": PLAIN, "below": [{"value": PLAIN, "below": []}]}),
    (Entry[Line], {"value": LINE, "note": DAY}, {"value": PLAIN, "note": "2027-01-02"}),
    (Memo, {}, {}),
    (Dated[Line], {"value": [LINE], "also": LINE}, {"value": [PLAIN], "also": PLAIN}),
    (Pair[Line], Pair(LINE, 1), [PLAIN, 1]),
    (Fixed, Fixed(LINE), {"line": PLAIN}),
    (Many[Line], [LINE], [PLAIN]),
    (Nested, [[LINE], LINE], [[PLAIN], PLAIN]),
    (list["Line"], [LINE], [PLAIN]),
    ("Page[Line] | None", Page([LINE]), {"items": [PLAIN], "best": None}),
    (Wait, timedelta(days=1, minutes=90, microseconds=50), "P1DT1H30M0.00005S"),
    (list[timedelta], [timedelta(), timedelta(seconds=-10), timedelta(2)], ["PT0S", "-PT10S", "P2D"]),
    (list[timedelta], [timedelta.max, timedelta.min], ["P999999999DT23H59M59.999999S", "-P999999999D"]),
    (tuple[bytes, bytearray], (b"\xff\xfe", bytearray(b"a")), ["//4=", "YQ=="]),
    (set[int], {10, 9}, [9, 10]),
    (frozenset[Line], frozenset([LINE]), [PLAIN]),
    (deque[date], deque([DAY]), ["2027-01-02"]),
    (Sequence[Path], [Path("a/é")], ["a/é"]),
    (tuple[IPv4Address, IPv6Network], (IPv4Address("192.0.2.1"), IPv6Network("::/0")), ["192.0.2.1", "::/0"]),
    (IPv4Interface, IPv4Interface("192.0.2.1/24"), "192.0.2.1/24"),
    (dict[UUID, int], {ID: 1}, {str(ID): 1}),
    (dict[date, Colour], {DAY: Colour.RED}, {"2027-01-02": "red"}),
    (dict[Level, int], {Level.HIGH: 1}, {"3": 1}),
    (dict[float, dict[bool, int]], {0.5: {True: 1}}, {"0.5": {"true": 1}}),
    (dict[tuple[int, str], int], {(1, "a"): 2}, {'[1,"a"]': 2}),
    (Counter[str], Counter("aa"), {"a": 2}),
    (OrderedDict[str, Line], OrderedDict(a=LINE), {"a": PLAIN}),
    (Literal[Colour.RED], Colour.RED, "red"),
    (Sku, Sku("a"), "a"),
    (int | set[str], {"a"}, ["a"]),
    # Unions that are equal, and are read differently.
    (list[date | Decimal], [date(2027, 1, 2)], ["2027-01-02"]),
    (list[Decimal | date], [Decimal("20270102")], ["20270102"]),
]

# Each annotation, a value, and a part of the failure's message.
REFUSED = [
    (Any, b"a", "the value has the type bytes, but would come back as str"),
    (dict[str, Any], {"a": [{1}]}, "the value['a'][0] has the type set, but would come back as list"),
    (str | timedelta, timedelta(1), "the value has the type timedelta, but would come back as str"),
    (dict, {ID: 1}, "the value would come back with other keys"),
    (dict[UUID | str, int], {ID: 1, str(ID): 2}, "two keys"),
    (set[int], {"a"}, "the value[0] is no int"),
    (Any, range(3), "it holds a range"),
]
