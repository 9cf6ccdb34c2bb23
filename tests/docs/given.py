"""What the manual's snippets take as given."""

from dataclasses import dataclass

URL = "https://api.example.com/charges"


@dataclass
class Order:
    cents: int


@dataclass
class Receipt:
    id: str


@dataclass
class Approval:
    approved: bool


async def ship(order: Order) -> str:
    return f"shipped for {order.cents}"


async def refund(paid: Receipt) -> str:
    return f"refunded {paid.id}"
