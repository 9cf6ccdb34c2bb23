"""Gives each test a host, and repeats the test with crashes."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

from ._driver import Driver
from ._host import Host
from ._session import Session

__tracebackhide__ = True

Path = str | os.PathLike[str]
Test = Callable[..., None]


class Limits(TypedDict, total=False):
    rate: str
    concurrency: int


class HostOptions(TypedDict, total=False):
    project: Path
    """A project's folder or a component. By default, the project around the test's file or the current folder."""
    manifest: Path
    """For a component: the `handler.toml` to take its name and settings from."""
    handlers: Sequence[Path]
    """Other projects or components, for children and other runs."""
    env: str
    """One of the manifest's environments."""
    config: Mapping[str, str]
    """Settings that override the manifest's."""
    throttles: Mapping[str, Limits]
    """A throttle that is not listed has no limit."""
    crashes: bool
    """Once the test has passed, repeats it for each entry that it wrote, with a crash after that entry."""


@overload
def with_host(test: Test, /, **options: Unpack[HostOptions]) -> Test: ...
@overload
def with_host(**options: Unpack[HostOptions]) -> Callable[[Test], Test]: ...
def with_host(test: Test | None = None, /, **options: Unpack[HostOptions]) -> Test | Callable[[Test], Test]:
    """Builds the handler if it has changed, and passes a fresh host as the test's parameter `host`."""
    for name in options.keys() - HostOptions.__optional_keys__:
        raise TypeError(f"with_host has no option `{name}`; correct it, or leave it out")
    for name, value in options.get("config", {}).items():
        if not isinstance(value, str):
            raise TypeError(f"`config[{name!r}]` is no string; quote it")
    if test is None:
        return lambda test: with_host(test, **options)
    signature = inspect.signature(test)
    if "host" not in signature.parameters or _is_lazy(test) or _is_lazy(inspect.unwrap(test)):
        raise TypeError(
            f"{test.__name__} must be a plain `def` with a parameter `host`, and no `yield`; "
            "a host's calls need no await"
        )
    place = list(signature.parameters).index("host")
    # A runner then fills in only the other parameters, such as its fixtures.
    others = signature.replace(parameters=[each for each in signature.parameters.values() if each.name != "host"])

    @functools.wraps(test)
    def wrapper(*positional: Any, **named: Any) -> None:
        # Arguments stay as they came, since a decorator such as `mock.patch` may add its own after them.
        def call(host: Host) -> None:
            if place < len(positional):
                test(*positional[:place], host, *positional[place:], **named)
            else:
                test(*positional, **named, host=host)

        _run(call, inspect.getfile(inspect.unwrap(test)), options)

    wrapper.__dict__["__signature__"] = others
    return wrapper


def _is_lazy(test: Test) -> bool:
    """Whether a call would leave the function's body unrun, so that the test could not fail."""
    return inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test) or inspect.isasyncgenfunction(test)


def _run(test: Callable[[Host], None], file: str, options: HostOptions) -> None:
    settings = {
        "near": [os.path.abspath(file), os.getcwd()],
        "project": os.path.abspath(options["project"]) if "project" in options else None,
        "manifest": os.path.abspath(options["manifest"]) if "manifest" in options else None,
        "handlers": [os.path.abspath(path) for path in options.get("handlers", ())],
        "env": options.get("env"),
        "config": dict(options.get("config", {})),
        "throttles": dict(options.get("throttles", {})),
    }
    with Driver.borrow() as driver:
        closed = _execute(test, driver, settings)
        if not options.get("crashes"):
            return
        if closed["too_large"]:
            raise AssertionError(closed["too_large"])
        for place in closed["crashes"]:
            _execute(test, driver, {**settings, "crash_at": place})


def _execute(test: Callable[[Host], None], driver: Driver, settings: Mapping[str, Any]) -> Any:
    session = Session(driver)
    session.command({"open": settings})
    try:
        test(Host(session))
    except KeyboardInterrupt:
        raise
    # pytest's own failures are no `Exception`s.
    except BaseException as error:
        session.failures.append(error)
    closed = session.close()
    for failure in session.failures:
        for note in closed["notes"] + session.stubs.notes():
            if note not in str(failure):
                failure.add_note(note)
        raise failure
    return closed
