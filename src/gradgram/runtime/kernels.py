"""The decorators that compile loops with Numba, and the few machine operations that Numba has no name for."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, typeof_impl

from gradgram.runtime import progress
from gradgram.runtime.arrays import Array

_NEWEST_CHECKED = (0, 68)  # Numba's version
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
Function = TypeVar("Function", bound=Callable[..., Any])


class _Compiling(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        while progress.on_compile:
            progress.on_compile.pop()()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Compiling())


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba sets up its whole compiler before it loads from its cache, which is a quarter of a small job's time.

    A kernel that allocates nothing needs none of that. This leans on Numba's insides, so it serves only the versions
    that the tests have been run with; a newer one loads in the usual way.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _contents(value: Any, scope: dict[str, Any]) -> bytes:
    """All that is compiled in for a value: its code, and in turn the steps and constants that it names in `scope`."""
    if isinstance(value, CodeType):
        scopes = [scope, *(vars(module) for name in value.co_names if _is_ours(module := scope.get(name)))]
        named = [found[name] for found in scopes for name in value.co_names if name in found and name != value.co_name]
        parts = [_contents(part, scope) for part in (*value.co_consts, *value.co_names, *named)]
        return b"\0".join([value.co_code, *parts])
    if isinstance(function := getattr(value, "py_func", None) or getattr(value, "__wrapped__", value), FunctionType):
        return _fingerprint(function).encode() if function.__module__.startswith("gradgram") else b""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    constant = getattr(value, "_fields", value) if isinstance(value, type) else value
    return repr(constant).encode() if isinstance(constant, int | float | str | bytes | tuple | np.generic) else b""


def _is_ours(value: Any) -> bool:
    return isinstance(value, ModuleType) and value.__name__.startswith("gradgram")


def _named_tuples(kind: Any) -> list[str]:
    """Those in an annotation, with their fields. The cache refers to them by name, and reads fields by position."""
    if hasattr(kind, "_fields"):
        inner = [found for field in kind.__annotations__.values() for found in _named_tuples(field)]
        return [f"{kind.__module__}.{kind.__name__}{kind._fields}", *inner]
    return [found for part in get_args(kind) for found in _named_tuples(part)] if get_origin(kind) is tuple else []


@cache
def _fingerprint(function: FunctionType) -> str:
    tuples = [found for kind in function.__annotations__.values() for found in _named_tuples(kind)]
    return xxhash.xxh3_64_hexdigest(_contents(function.__code__, function.__globals__) + repr(tuples).encode())


def _compiled(function: Function, **options: Any) -> Function:
    # Numba's cache watches only a kernel's own file, but it is kept under the kernel's name. With the fingerprint in
    # that name, an upgrade that changes only a step from another file cannot run the old machine code.
    function.__qualname__ += "_" + _fingerprint(function)
    options |= {"nogil": True, **_OPTIONS}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function, **options: Any) -> Function:
    """A loop over arrays that its caller allocates. Without reference counts it compiles and runs faster."""
    compiled = _compiled(function, _nrt=False, **options)
    if numba.version_info.short <= _NEWEST_CHECKED and type(getattr(compiled, "_cache", None)) is FunctionCache:
        compiled._cache.__class__ = _QuickCache  # type: ignore[attr-defined]
    return compiled


def summing_kernel(function: Function) -> Function:
    """A kernel that may add floats in any order, and divide by multiplying. Only so do its sums use vectors."""
    return kernel(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def allocating_kernel(function: Function) -> Function:
    """A kernel that makes arrays of its own."""
    return _compiled(function)


def specialised(kernel: Function, *arguments: Any) -> Function:
    """A kernel that must be called with just the types of these `arguments`. Not to check them saves a microsecond."""
    return cast(Function, kernel.compile(tuple(map(numba.typeof, arguments))))  # type: ignore[attr-defined]


class _Step:
    """Numba's `register_jitable` does the same, but compiles a step again for each kind of caller: a tenth more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    @cached_property
    def compiled(self) -> Any:
        return numba.njit(self.py_func, _nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


typeof_impl.register(_Step, lambda step, _: numba.typeof(step.compiled))


def inline(function: Function) -> Function:
    """A step that kernels share. It is compiled into each of them, and stays a plain function in Python."""
    return cast(Function, _Step(function))


def frozen(array: Array) -> Array:
    """Make an array read-only, as a mapped file is, so that one compiled kernel serves both."""
    array.flags.writeable = False
    return array


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(width).as_pointer())


def _load8(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, 64), align=1)

    return types.int64(array, types.intp), emit


def _store8(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, 64), align=1)

    return types.void(array, types.intp, types.int64), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, int32 = _address(context, builder, signature, arguments, 8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # to read, into every cache, as data

    return types.void(array, types.intp), emit


def _trailing_zeros(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


def _lanes(context: Any, builder: Any, signature: Any, arguments: Any, width: int, count: int) -> tuple[Any, Any]:
    """Two vectors: of an array's elements from an index on, and of the third argument."""
    kind = ir.VectorType(ir.IntType(width), count)
    address = builder.bitcast(_address(context, builder, signature, arguments, width), kind.as_pointer())
    first = builder.insert_element(kind(None), arguments[2], ir.IntType(32)(0))
    copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))
    return builder.load(address, align=width // 8), copies


def _first_at_least(_: Any, array: Any, index: Any, key: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes(context, builder, signature, arguments, 64, 8)
        hits = builder.bitcast(builder.icmp_signed(">=", *lanes), ir.IntType(8))
        return builder.zext(builder.cttz(hits, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(array, types.intp, types.int64), emit


def _bytes_at_most(_: Any, array: Any, index: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes(context, builder, signature, arguments, 8, 64)
        return builder.bitcast(builder.icmp_unsigned("<=", *lanes), ir.IntType(64))

    return types.int64(array, types.intp, types.uint8), emit


def _choose(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.select(*arguments)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), emit


# `a if condition else b` for a condition that cannot be guessed. LLVM makes the plain form a branch inside a loop.
choose: Callable[[Any, Any, Any], int] = intrinsic(_choose)
load8: Callable[[Any, int], int] = intrinsic(_load8)  # the eight bytes from an index on, as one int64
store8: Callable[[Array, int, int], None] = intrinsic(_store8)
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)  # start to fetch an element that is needed soon
trailing_zeros: Callable[[int], int] = intrinsic(_trailing_zeros)  # 64 for 0
first_at_least: Callable[[Array, int, int], int] = intrinsic(_first_at_least)  # among eight int64s; 8 if none is
bytes_at_most: Callable[[Array, int, int], int] = intrinsic(_bytes_at_most)  # a bit for each of 64 bytes


@inline
def scramble(value: int) -> int:
    """A 32-bit hash of a 64-bit number: the top half of its product with an odd constant."""
    return ((value * 0x2545F4914F6CDD1D) >> 32) & 0xFFFFFFFF


@inline
def exp(x: float) -> Any:
    """e to the x, to within two units of the last place, for x up to 709. Unlike the C library's, it vectorises."""
    bounded = -708.0 if x < -708 else 709.0 if x > 709 else x
    shifted = bounded * 1.4426950408889634 + 6755399441055744.0  # its low bits are now x / ln 2, rounded
    twos = shifted - 6755399441055744.0
    rest = bounded - twos * 0.6931471803691238 - twos * 1.9082149292705877e-10  # ln 2, in two parts
    series = 0.0
    for term in _TAYLOR:
        series = series * rest + term
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64) * (x >= -708)


@inline
def copy_bytes(source: Any, start: int, length: int, target: Array, at: int) -> int:
    """Copy eight bytes at a time, so both arrays need eight to spare. Returns where the copy ends."""
    for offset in range(0, length, 8):
        store8(target, at + offset, load8(source, start + offset))
    return at + length
