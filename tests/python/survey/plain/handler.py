import os
import socket
import tempfile
import threading
import traceback
from pathlib import Path

from shop import reading

from stepwell import handler

LOOSE = Path(__file__).with_name("loose")
DURING_THE_BUILD = reading.look()
NOTES = [path.read_text() for path in LOOSE.glob("*.txt")]
MODIFIED = os.path.getmtime(reading.NAMES)
(reading.HERE / "cache.dat").write_text("new")
REWRITTEN = (reading.HERE / "cache.dat").read_text()
LEFT_OPEN = Path(reading.NAMES).open()  # noqa: SIM115


def complaint(call):
    try:
        call()
    except Exception as error:
        return "".join(traceback.format_exception_only(error))


@handler
async def main(ctx, port):
    mistakes = {
        "write": lambda: Path(reading.NAMES).write_text(""),
        "update": lambda: Path(reading.NAMES).open("r+"),  # noqa: SIM115
        "loose": (LOOSE / "note.txt").read_text,
        "temporary": tempfile.TemporaryFile,
        "connect": lambda: socket.create_connection(("127.0.0.1", port)),
        "socket": socket.socket,
        "thread": threading.Thread(name="sender").start,
    }
    return {
        "build": DURING_THE_BUILD,
        "run": reading.look(),
        "kept": [NOTES, os.path.getmtime(reading.NAMES) == MODIFIED, LEFT_OPEN.read(), REWRITTEN],
        "complaints": {name: complaint(call) for name, call in mistakes.items()},
    }
