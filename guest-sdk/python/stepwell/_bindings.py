"""The host's interfaces, which exist only in a component. The SDK takes them all from here.

In any other Python they are placeholders, so that a handler can be imported there, and only a call to the host fails.
"""

from typing import TYPE_CHECKING, Any, NoReturn

__all__ = ["Err", "Ok", "context", "native", "operations", "wire"]

NO_HOST = (
    "this call needs a Stepwell host, but the code is running in plain Python; "
    "run the handler with `stepwell test` or `stepwell run`, or mock the call in a unit test"
)


class _Placeholder(type):
    """Each member of an interface is a class, because annotations name some of them."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Placeholder(name, (), {})

    def __call__(cls, *arguments: Any, **options: Any) -> NoReturn:
        raise RuntimeError(NO_HOST)


try:
    import _stepwell as native
    from componentize_py_types import Err, Ok
    from wit_world.imports import context, operations, wire

    HAS_HOST = True
except ModuleNotFoundError:
    HAS_HOST = False
    if not TYPE_CHECKING:
        globals().update({name: _Placeholder(name, (), {}) for name in __all__}, Err=type("Err", (Exception,), {}))
