"""Sums up a CSV file of sales, of any size up to a blob's 1 GiB. `worker/main.py` does the sums with pandas.

The file never enters the journal or this handler's memory. Only its handle does.
"""

from dataclasses import dataclass
from datetime import timedelta

from stepwell import Blob, Context, handler


@dataclass
class Report:
    rows: int
    cents_by_region: dict[str, int]
    by_product: Blob
    """A CSV file with a row for each product, which may be too large for a result."""


@handler
async def report(ctx: Context, sales: Blob) -> Report:
    ctx.report_status(f"summing up {sales['bytes']} bytes")
    summary = await ctx.call("summarise", sales, Report, queue="reports", timeout=timedelta(minutes=30))
    await ctx.publish("report", summary.cents_by_region)
    return summary
