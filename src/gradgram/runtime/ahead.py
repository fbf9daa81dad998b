"""Compile kernels before they are called, in several processes at once.

Numba compiles one kernel at a time, when it is first called. `kernels.json` lists the kernels that each command calls,
in order, with the types of their arguments; `benchmarks/kernels.py` writes it. The list only saves time: a kernel that
it lacks is compiled when it is called.
"""

import json
import pkgutil
import subprocess
import sys
from importlib.resources import files
from typing import Any

_SCALARS = {"bytes": b"", "bool": False}


def calls(command: str | None = None) -> list[str]:
    """The calls of one command, or of them all, each as a kernel's name and then its arguments' types in JSON."""
    listed: dict[str, list[str]] = json.loads(files("gradgram.runtime").joinpath("kernels.json").read_text("utf-8"))
    every = [call for some in listed.values() for call in some]
    return listed.get(command, []) if command else list(dict.fromkeys(every))


def _example(kind: Any) -> Any:
    """A value of a type. That is a list for a tuple, {class: list} for a named one, or "DTYPE [AXES [frozen]]"."""
    import numpy as np

    if isinstance(kind, list):
        return tuple(map(_example, kind))
    if isinstance(kind, dict):
        ((name, fields),) = kind.items()
        return pkgutil.resolve_name(name)(*_example(fields))
    dtype, *shape = kind.split()
    if not shape:
        return _SCALARS[dtype] if dtype in _SCALARS else np.dtype(dtype).type(0)
    fields = [tuple(field.split(":")) for field in dtype.split(",") if ":" in field]  # of a record
    array = np.zeros((2,) * int(shape[0]), fields or dtype)
    array.flags.writeable = "frozen" not in shape
    return array


def compile_call(call: str) -> None:
    import numba

    name, _, kinds = call.partition(" ")
    pkgutil.resolve_name(name).compile(tuple(map(numba.typeof, _example(json.loads(kinds)))))


def start(wanted: list[str], processes: int, quiet: bool) -> list[subprocess.Popen[bytes]]:
    """Processes that share the calls among them. What they compile reaches other processes through the cache."""
    output = subprocess.DEVNULL if quiet else None
    commands = ([sys.executable, "-P", "-m", __name__, *wanted[first::processes]] for first in range(processes))
    return [subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) for command in commands]


if __name__ == "__main__":
    import gc

    gc.disable()  # the compiler makes millions of objects, and this process is short-lived
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    for wanted in sys.argv[1:]:
        compile_call(wanted)
