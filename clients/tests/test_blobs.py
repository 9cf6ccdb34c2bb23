"""Blobs, through both clients and a worker's tasks."""

import asyncio
import io
import random
import tempfile
import threading
import tracemalloc
import zipfile

import httpx
from hosting import ADMITTED, PATIENCE, HostTest, call, in_a_thread, until
from stepwell_client import AsyncClient, Client, StepwellError

TEXT, BINARY = "text/plain; charset=utf-8", "application/octet-stream"
DATA = random.Random(1).randbytes(700_000)
MIB = 1 << 20


def mebibytes(count):
    """Mebibyte n is all n."""
    return (bytes([number]) * MIB for number in range(count))


class BlobsTest(HostTest):
    def read(self, blob, **options):
        with self.client.get_blob(blob, **options) as file:
            return file.read()

    def test_text_bytes_files_and_iterables_come_back_whole_and_in_ranges(self):
        file = self.enterContext(tempfile.TemporaryFile())
        file.write(b"skipped" + DATA)
        file.seek(7)
        pieces = [DATA[:10], b"", bytearray(DATA[10:400_000]), memoryview(DATA)[400_000:]]
        for data, content, type in [
            ("é\n", "é\n".encode(), TEXT),
            (io.StringIO("é\n"), "é\n".encode(), TEXT),
            (b"", b"", BINARY),
            (DATA, DATA, BINARY),
            (file, DATA, BINARY),
            (iter(pieces), DATA, BINARY),
        ]:
            blob = self.client.put_blob(data)
            self.assertEqual((blob["bytes"], blob["type"], self.read(blob)), (len(content), type, content))
        for start, end in [(0, 1), (5, 300_000), (699_999, None), (0, None), (699_990, 800_000)]:
            self.assertEqual(self.read(blob, range=(start, end)), DATA[start:end])
        with self.client.get_blob(blob, range=(10, 20)) as part:
            copy = self.client.put_blob(part, type="image/png")
        with self.client.get_blob(copy) as part:
            self.assertEqual((part.type, part.size, part.read()), ("image/png", 10, DATA[10:20]))

    def test_a_blob_is_a_file_with_lines_and_seeks(self):
        with self.client.get_blob(self.client.put_blob("a\né\n")) as file:
            self.assertEqual(list(io.TextIOWrapper(file, "utf-8")), ["a\n", "é\n"])
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("first", DATA)
            archive.writestr("second", "text")
        with self.client.get_blob(self.client.put_blob(packed.getvalue())) as file, zipfile.ZipFile(file) as archive:
            self.assertEqual((archive.read("second"), archive.read("first")), (b"text", DATA))

    def test_mistakes_are_refused_and_a_source_s_own_error_is_raised_as_it_was(self):
        client, blob = self.client, self.client.put_blob("abc")
        self.assertEqual(self.refusal(client.get_blob, blob | {"$blob": "blob_" + "0" * 32}), ("blob-not-found", 404))
        for range in [(3, 4), (2, 2), (-1, None)]:
            self.assertEqual(self.refusal(client.get_blob, blob, range=range)[0], "invalid-range")
        self.assertRaisesRegex(TypeError, "handle", client.get_blob, blob["$blob"])
        for data in [7, {"a": 1}, ["text"]]:
            self.assertRaisesRegex(TypeError, "cannot be made of", client.put_blob, data)

        def breaks():
            yield DATA
            raise httpx.ReadError("the source broke")

        self.assertRaisesRegex(httpx.ReadError, "the source broke", client.put_blob, breaks())

    def test_a_large_blob_passes_in_little_memory_and_a_read_outlasts_its_host(self):
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        with self.client.get_blob(self.client.put_blob(mebibytes(48))) as file:
            for number, expected in enumerate(mebibytes(48)):
                if number == 1:
                    self.kill()
                    restarted = in_a_thread(self.serve)
                self.assertTrue(file.read(MIB) == expected, number)
            self.assertEqual(file.read(), b"")
        restarted.result(PATIENCE)
        self.assertLess(tracemalloc.get_traced_memory()[1], 16 * MIB)

    def test_an_upload_that_is_cut_off_is_repeated_only_if_its_data_can_be_read_again(self):
        test, restarts = self, []

        def crash():
            test.kill()
            restarts.append(in_a_thread(test.serve))

        class File(io.BytesIO):
            def read(self, size):
                if self.tell() and not restarts:
                    crash()
                return super().read(size)

        def chunks():
            yield DATA
            crash()
            yield DATA

        self.assertEqual(self.read(self.client.put_blob(File(DATA))), DATA)
        self.assertEqual(self.refusal(self.client.put_blob, chunks()), ("unreachable", None))
        restarts[1].result(PATIENCE)

    def test_the_async_client_streams_both_ways(self):
        async def pieces():
            for start in range(0, len(DATA), 1000):
                yield DATA[start : start + 1000]

        async def main():
            file = self.enterContext(tempfile.TemporaryFile(buffering=0))
            file.write(DATA)
            file.seek(0)
            async with AsyncClient(self.url, **ADMITTED) as client:
                first = await client.put_blob(pieces(), type="a/b")
                for data in [DATA, file, [DATA], await client.get_blob(first)]:
                    reader = await client.get_blob(await client.put_blob(data))
                    self.assertEqual(b"".join([chunk async for chunk in reader]), DATA)
                async with await client.get_blob(first, range=(5, 200_005)) as reader:
                    parts = [
                        await reader.read(100_000),
                        await reader.read(0),
                        await reader.read(),
                        await reader.read(1),
                    ]
                self.assertEqual(parts, [DATA[5:100_005], b"", DATA[100_005:200_005], b""])
                self.assertEqual((reader.type, reader.size), ("a/b", 200_000))

        asyncio.run(main())

    def test_a_worker_s_token_reaches_its_tasks_blobs_and_no_others(self):
        def shout(blob, task):
            return task.put_blob((line.upper() for line in task.get_blob(blob)), type="text/csv")

        async def tail(blob, task):
            return await task.put_blob(await task.get_blob(blob, range=(2, None)))

        token = self.command("token", "create", "worker", "--role", "work")["token"]
        given, other = self.client.put_blob("a\nb\n"), self.client.put_blob("private")
        self.work({"shout": shout, "tail": tail, "peek": lambda _, task: task.get_blob(other).read()}, token=token)
        id = self.start(call("shout", given), call("tail", "$last"), call("peek"))
        loud, short, refused = self.output(id)
        self.assertEqual((loud["type"], self.read(loud), self.read(short)), ("text/csv", b"A\nB\n", b"B\n"))
        self.assertEqual((refused["error"], len(self.errors(id))), ("forbidden", 1))
        with Client(self.url, **(ADMITTED | {"token": token})) as narrow:
            self.assertEqual(self.refusal(narrow.get, id), ("forbidden", 403))

    def test_a_plain_function_that_streams_a_blob_stops_with_its_task(self):
        began, errors = threading.Event(), []

        def reads(blob, task):
            with task.get_blob(blob) as file:
                began.set()
                task.signal.wait(PATIENCE)
                try:
                    file.read()
                except StepwellError as error:
                    errors.append(error.code)

        self.work({"reads": reads})
        id = self.start(call("reads", self.client.put_blob(DATA), heartbeat_ms=900))
        self.happens(began)
        self.client.cancel(id, force=True)
        self.assertEqual(until(lambda: errors), ["interrupted"])
