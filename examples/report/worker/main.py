"""The report's worker. It is an ordinary process, so it may use any package.

Install `stepwell-client` and requirements.txt, and run this file. `STEPWELL_URL` and `STEPWELL_TOKEN` name the host.
"""

from typing import Any

import pandas
from stepwell_client import Blob, Task, TaskFailure, worker

COLUMNS = {"region": "str", "product": "str", "quantity": "int64", "unit_cents": "int64"}
# pandas holds only this many rows at once, however large the file is.
ROWS_AT_ONCE = 250_000


def summarise(sales: Blob, task: Task) -> dict[str, Any]:
    with task.get_blob(sales) as file:
        try:
            # By default pandas would take the region "NA" for a missing value.
            parts = pandas.read_csv(file, usecols=list(COLUMNS), dtype=COLUMNS, na_filter=False, chunksize=ROWS_AT_ONCE)
            sums = pandas.concat(sums_of(part) for part in parts)
        except ValueError as error:
            # A blob never changes, so another attempt would fail in the same way.
            raise TaskFailure("invalid-csv", f"the sales cannot be read: {error}") from error
    by_product = sums.groupby("product")[["quantity", "cents"]].sum()
    return {
        "rows": int(sums["rows"].sum()),
        "cents_by_region": sums.groupby("region")["cents"].sum().to_dict(),
        "by_product": task.put_blob(by_product.to_csv(lineterminator="\n"), type="text/csv"),
    }


def sums_of(sales: pandas.DataFrame) -> pandas.DataFrame:
    priced = sales.assign(rows=1, cents=sales["quantity"] * sales["unit_cents"])
    return priced.groupby(["region", "product"])[["rows", "quantity", "cents"]].sum()


if __name__ == "__main__":
    worker(queue="reports", tasks={"summarise": summarise}, concurrency=2).run()
