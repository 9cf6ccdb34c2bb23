"""The guest's Python, as markers see it.

uv knows no WASI platform, and takes its markers from an interpreter. So it is given this script as its interpreter.
The script passes uv's query to the builder's Python, and puts the guest's markers in the answer. The platform's wheel
tags stay the builder's: if only pure wheels fitted, uv would silently pick a native package's last pure release.
"""

import json
import subprocess
import sys

MARKERS = {
    "implementation_name": "cpython",
    "implementation_version": "3.14.0",
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_release": "0.0.0",
    "platform_system": "wasi",
    "platform_version": "0.0.0",
    "python_full_version": "3.14.0",
    "python_version": "3.14",
    "sys_platform": "wasi",
}

if __name__ == "__main__":
    answer = json.loads(subprocess.check_output([sys.executable, *sys.argv[1:]]))
    print(json.dumps(answer | {"markers": MARKERS, "gil_disabled": False, "debug_enabled": False}))
