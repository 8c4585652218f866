"""What the kernels need from the compiler beyond `kernel`. All of it works on every CPU that Numba supports."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def subroutine(function: _Function) -> _Function:
    """Compile `function` into the kernels that call it, without reference counts. It cannot allocate arrays.

    Numba otherwise counts references to every array at every call, with atomic instructions that threads fight over.
    """
    return register_jitable(**_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """A `subroutine` for inner loops, where passing the many arrays of a tuple would cost more than the work."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the cache, without waiting. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        declaration = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        for_reading, every_level, data_cache = flag(0), flag(3), flag(1)
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=declaration)
        builder.call(function, [address, for_reading, every_level, data_cache])

    return types.void(array, index), generate


def _fence(_: Any) -> Any:
    """Keep the reads and writes on either side of this point in order, as other threads see them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
fence = cast(Callable[[], None], intrinsic(_fence))
