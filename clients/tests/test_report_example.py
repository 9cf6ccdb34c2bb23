"""`examples/report`, with its real worker and pandas."""

import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from hosting import PATIENCE, HostTest
from stepwell_client import Client

HANDLER, WORKER = (Path(path).absolute() for path in ["target/handlers/report.wasm", "examples/report/worker/main.py"])
HEADER = "day,region,product,quantity,unit_cents\n"


def write_sales(path, size):
    """Writes at least that many bytes. Returns the number of rows, and the sums, which owe nothing to pandas."""
    draw = random.Random(1)
    rows, by_region, quantities, by_product = 0, Counter(), Counter(), Counter()
    with open(path, "w") as file:
        file.write(HEADER)
        while file.tell() < size:
            # Python would take too long over millions of different rows, so each block is repeated.
            block, times = [], draw.randrange(50, 150)
            for _ in range(1000):
                region, product = draw.choice(["EU", "NA", "APAC"]), f"product {draw.randrange(500):03}"
                quantity, unit_cents = draw.randrange(1, 20), draw.randrange(1, 100_000)
                block.append(f"2027-01-{draw.randrange(1, 32):02},{region},{product},{quantity},{unit_cents}\n")
                rows += times
                quantities[product] += times * quantity
                by_region[region] += times * quantity * unit_cents
                by_product[product] += times * quantity * unit_cents
            file.write("".join(block) * times)
    lines = [f"{product},{quantities[product]},{cents}" for product, cents in sorted(by_product.items())]
    return rows, dict(by_region), ["product,quantity,cents", *lines]


class ReportTest(HostTest):
    def test_100_mb_of_sales_are_summed_up_and_a_bad_file_fails_at_once(self):
        self.command(
            "deploy", HANDLER, "--name", "report", "--edition", "2", "--allow-queue", "reports", namespace="default"
        )
        token = self.command("token", "create", "reports", "--role", "work", namespace="default")["token"]
        variables = os.environ | {"STEPWELL_URL": self.url, "STEPWELL_TOKEN": token}
        worker = self.enterContext(subprocess.Popen([sys.executable, WORKER], env=variables))
        self.addCleanup(worker.kill)
        client = self.enterContext(Client(self.url, token="sesame"))

        def report(data):
            started = client.start("report", client.put_blob(data, type="text/csv"))
            return client.wait(started["id"], timeout_ms=2 * PATIENCE * 1000)

        path = Path(self.folder, "sales.csv")
        rows, by_region, by_product = write_sales(path, 100_000_000)
        with open(path, "rb") as file:
            run = report(file)
        self.assertEqual((run["error"], run["input"]["bytes"]), (None, path.stat().st_size))
        self.assertEqual((run["output"]["rows"], run["output"]["cents_by_region"]), (rows, by_region))
        with client.get_blob(run["output"]["by_product"]) as file:
            self.assertEqual((file.type, file.read().decode().splitlines()), ("text/csv", by_product))

        self.assertEqual(report(HEADER)["output"]["rows"], 0)
        self.assertEqual(report(f"{HEADER}2027-01-01,EU,lamp,many,5\n")["error"]["code"], "invalid-csv")
