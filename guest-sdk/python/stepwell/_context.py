import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, NoReturn, TypeVar, TypeVarTuple, Unpack, overload

from . import _listeners
from ._bindings import context, native, operations
from ._errors import ask, from_host, text, unfit_event
from ._failure import Duration, Failure, millis, optional_millis
from ._json import Unfit, decode, encode, encode_for_handler
from ._loop import loop
from ._options import CallOptions, ChildOptions, Start, call_options, encode_options, id_text, new_run, step_options
from ._step import StepOptions, body_of
from ._values.annotations import result_type

T = TypeVar("T")
Item = TypeVar("Item")
Arguments = TypeVarTuple("Arguments")

_EPOCH = datetime.fromtimestamp(0, UTC)
_ANY: Any = Any


@dataclass(frozen=True, kw_only=True)
class Info:
    """Which run this is."""

    id: str
    handler: str
    namespace: str
    parent: str | None
    """The id of the run that started it."""


@dataclass(frozen=True, kw_only=True)
class Event(Generic[T]):
    id: str
    """Unique within the run."""
    payload: T
    accepted_at: datetime


class Context:
    """A handler's way to the host. An operation begins when it is awaited, and cancelling that abandons it."""

    @overload
    async def step(
        self,
        name: str,
        body: Callable[[*Arguments], Awaitable[T]],
        *arguments: *Arguments,
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    async def step(
        self, name: str, body: Callable[[*Arguments], T], *arguments: *Arguments, **options: Unpack[StepOptions]
    ) -> T: ...

    async def step(self, name: str, body: Callable[..., Any], *arguments: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Calls `body(*arguments)` until it succeeds or is out of attempts, and records the result.

        The result comes back from its JSON, as the type that the body's annotation names.
        """
        encoded = step_options(name, options) if options else None
        shape = result_type(body)
        call = body_of(name, body, arguments, shape)
        stored = await loop.begin_step(text(name), encoded, call)
        try:
            return decode(stored, shape)
        except Unfit as unfit:
            remedy = "That result is recorded, so widen the annotation, or fork the run from before the step"
            raise TypeError(f"the result of the step {name!r} does not fit its annotation: {unfit}. {remedy}") from None

    async def call(self, task: str, input: Any = None, shape: type[T] = _ANY, **options: Unpack[CallOptions]) -> T:
        """Has a worker perform the task, with a step's retries, and gives its result as a `shape`.

        The `timeout` counts from when a worker claims the attempt. A result that is no `shape` raises the failure
        `invalid-payload`, whose details are that result.
        """
        given, encoded = encode("the call's input", input), call_options(task, dict(options))
        stored = await loop.begin(operations.call, text(task), given, encoded)
        try:
            result: T = decode(stored, shape)
        except Unfit as unfit:
            message = f"the result of the task {task!r} does not fit the handler's type: {unfit}"
            raise Failure("invalid-payload", message, details=decode(stored)) from None
        return result

    @overload
    async def wait_for_event(
        self, type: str, shape: type[T] = _ANY, *, name: str | None = None, prompt: Any = None, timeout: None = None
    ) -> Event[T]: ...

    @overload
    async def wait_for_event(
        self, type: str, shape: type[T] = _ANY, *, name: str | None = None, prompt: Any = None, timeout: Duration
    ) -> Event[T] | None: ...

    async def wait_for_event(
        self, type: str, shape: Any = Any, *, name: str | None = None, prompt: Any = None, timeout: Any = None
    ) -> Event[Any] | None:
        """Consumes the oldest event of that type, waiting for one if need be. On a timeout it gives `None`.

        A payload that is no `shape` is consumed too, and raises the failure `invalid-payload`.

        - `name`: the operation's name in the journal, by default the type.
        - `prompt`: any JSON that tells people what is being asked.
        - `timeout`: an event that is accepted within this time wins, however late the run wakes.
        """
        name = text(type if name is None else name)
        wait = loop.begin(
            operations.wait_for_event, name, text(type), optional_millis(timeout), encode_options(prompt=prompt)
        )
        return next(iter(_events(await wait, shape)), None)

    async def take_events(
        self, type: str, shape: type[T] = _ANY, *, name: str | None = None, limit: int | None = None
    ) -> list[Event[T]]:
        """Consumes the events of that type that have arrived, oldest first, and waits for no more.

        The `limit` is 1 to 1,000, by default 100. A batch also stops short of 1 MiB. If one payload is no
        `shape`, the whole batch raises the failure `invalid-payload`.
        """
        if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**32):
            raise Failure("invalid-option", f"a take's limit is a whole number from 1 to 1000, not {limit!r}")
        name = text(type if name is None else name)
        return _events(await loop.begin(operations.take_events, name, text(type), limit, None), shape)

    async def sleep(self, name: str, duration: Duration) -> None:
        """Sleeps durably: the run needs no memory meanwhile, and a restart does not prolong it."""
        await loop.begin(operations.sleep, text(name), millis(duration), None)

    async def sleep_until(self, name: str, time: datetime) -> None:
        """A time without a zone is in UTC."""
        await loop.begin(operations.sleep_until, text(name), millis(time.astimezone(UTC) - _EPOCH), None)

    async def publish(self, topic: str, payload: Any) -> None:
        """Hands a message to the relays, once however often the handler replays."""
        await loop.begin(operations.publish, text(topic), encode("the message", payload), None)

    async def child(self, handler: str, input: Any = None, shape: type[T] = _ANY, **options: Unpack[ChildOptions]) -> T:
        """Starts a run of another handler, exactly once, and gives its output as a `shape`.

        It fails as the child does, or with `child-cancelled`. This run's end or cancel cancels it.
        """
        return await _output(options.get("name") or handler, await self.start_child(handler, input, **options), shape)

    async def start_child(self, handler: str, input: Any = None, **options: Unpack[ChildOptions]) -> str:
        """Like `child`, but gives its id, and does not wait for its end."""
        name, given = text(options.pop("name", None) or handler), encode_for_handler("the child's input", input)
        return str(
            decode(await loop.begin(operations.start_child, name, text(handler), given, encode_options(**options)))
        )

    async def await_child(self, id: str, shape: type[T] = _ANY, *, name: str = "child") -> T:
        return await _output(name, id, shape)

    async def cancel_child(self, id: str, *, name: str = "child") -> None:
        """Does not wait for the child to clean up."""
        await loop.begin(operations.cancel_child, text(name), text(id), None)

    async def map(self, items: Iterable[Item], limit: int, work: Callable[[Item], Awaitable[T]]) -> list[T]:
        """Calls `work` for each item, at most `limit` at a time, and gives the values in the order of the items.

        The first failure is raised, and cancels the rest.
        """
        if limit < 1:
            raise Failure("invalid-option", "the limit of `map` must be at least 1")
        numbered, values = list(enumerate(items)), dict[int, T]()
        left = iter(numbered)

        async def worker() -> None:
            for index, item in left:
                values[index] = await work(item)

        workers = [asyncio.ensure_future(worker()) for _ in numbered[:limit]]
        try:
            await asyncio.gather(*workers)
        finally:
            for task in workers:
                task.cancel()
        return [values[index] for index, _ in numbered]

    async def race(self, *racers: Awaitable[T]) -> tuple[int, T]:
        """Gives the index and result of the first to end, and cancels the others, which consume no event."""
        tasks = [asyncio.ensure_future(racer) for racer in racers]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next((index, task.result()) for index, task in enumerate(tasks) if task.done())
        finally:
            for task in tasks:
                task.cancel()

    async def send_event(
        self,
        run: str,
        type: str,
        payload: Any = None,
        *,
        name: str | None = None,
        start: Start | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Puts an event in a run's mailbox, exactly once.

        - `start`: creates the run if there is none with that id.
        - `idempotency_key`: the event is dropped if the run has accepted one with this key and the same content.
        """
        name = text(type if name is None else name)
        given = encode_for_handler("the payload", payload)
        options = encode_options(start=new_run(start), idempotency_key=idempotency_key)
        await loop.begin(operations.send_event, name, text(run), text(type), given, options)

    async def ask(
        self,
        run: str,
        type: str,
        payload: Any = None,
        shape: type[T] = _ANY,
        *,
        name: str | None = None,
        start: Start | None = None,
        idempotency_key: str | None = None,
        timeout: Duration | None = None,
    ) -> T:
        """Sends an event as `send_event` does, and gives the other run's reply as a `shape`, or raises its refusal.

        It also fails with `run-ended` or `not-answered`, and after the `timeout` with `timeout`. An ask that repeats an
        earlier one's `idempotency_key` and content gets that one's outcome.
        """
        name = text(type if name is None else name)
        given = encode_for_handler("the payload", payload)
        options = encode_options(
            start=new_run(start), idempotency_key=idempotency_key, timeout_ms=optional_millis(timeout)
        )
        return _value("the reply", await loop.begin(operations.ask, name, text(run), text(type), given, options), shape)

    def on_ask(self, type: str, answer: Callable[[Any], Any] | Callable[[], Any]) -> None:
        """Answers the asks of that type in the background, one at a time, until the handler ends or finishes its asks.

        `answer` is handler code, so it may await operations. Its value is the reply, and a `Failure` is a refusal. Any
        other exception blocks the run. A payload that does not fit its annotation is refused with `invalid-payload`.
        """
        _listeners.add(text(type), answer)

    async def finish_asks(self) -> None:
        """Stops taking asks, and waits for the answers under way. Call it before returning or continuing as new."""
        await _listeners.finish()

    def set_state(self, key: str, value: Any) -> None:
        """Publishes a value that others can read without waking the run. `None` removes it. Fails in a body."""
        ask(context.set_state, text(key), encode("the state's value", value), None)

    async def get_state(self, run: str, shape: type[T] = _ANY, *, name: str = "state") -> T:
        """Gives a run's state as a `shape`, by default a dictionary of its keys."""
        return _value("the run's state", await loop.begin(operations.get_state, text(name), text(run), None), shape)

    async def create_link(self, run: str, *, name: str = "link", ttl: Duration | None = None) -> str:
        """Gives a URL at which a browser can read a run's chunks and status, with no token.

        It works for the `ttl`, which is by default an hour and at most a day.
        """
        options = encode_options(ttl_ms=optional_millis(ttl))
        return str(decode(await loop.begin(operations.create_link, text(name), text(run), options)))

    async def create_hook(
        self, type: str, *, name: str | None = None, key_header: str | None = None, once: bool = False
    ) -> str:
        """Gives an unguessable URL. A POST to it becomes an event of that type.

        - `key_header`: a header that is the same on a redelivery, which is then dropped.
        - `once`: the hook answers 410 after its first use, or once the next wait for its type has ended.
        """
        name = text(type if name is None else name)
        options = encode_options(key_header=key_header, once=once or None)
        return str(decode(await loop.begin(operations.create_hook, name, text(type), options)))

    def continue_as_new(self, input: Any = None, *, latest_version: bool = False) -> NoReturn:
        """Starts the handler again from the top, with nothing to replay. Not even a `finally` runs after it."""
        given = encode_for_handler("the input", input)
        raise from_host(operations.continue_as_new(given, encode_options(latest_version=latest_version)))

    def report_status(self, message: str) -> None:
        """Says what the run is doing. It shows at once, also from a body."""
        context.report_status(text(str(message)), None)

    def report_progress(self, stage: str, current: int | None = None, total: int | None = None) -> None:
        """Says how far the run has come. Raises a failure if `current` is above `total`."""
        for count in (current, total):
            if count is not None and not (isinstance(count, int) and 0 <= count < 2**64):
                raise Failure("invalid-option", f"progress counts in whole numbers from 0, not {count!r}")
        ask(context.report_progress, text(stage), current, total, None)

    def report_usage(self, metric: str, amount: float) -> None:
        """Adds to the run's sum of a metric. In a body, `attempt().report_usage` also charges the step."""
        ask(context.report_usage, text(metric), float(amount), None)

    def set_label(self, name: str, value: str | int | None) -> None:
        """Sets a label to find the run by, or with `None` removes it. An integer becomes text. Fails in a body."""
        ask(context.set_label, text(name), id_text(f"the value of the label {name!r}", value), None)

    def patched(self, name: str) -> bool:
        """False if the run passed this point before the call was added. Put changed operations under it."""
        return bool(ask(operations.patched, text(name)))

    def info(self) -> Info:
        known = json.loads(context.info())
        return Info(**{field.name: known[field.name] for field in fields(Info)})

    def config(self, key: str) -> str | None:
        """A setting that the run's version was deployed with."""
        value: str | None = context.config(text(key))
        return value


async def _output(name: str, id: str, shape: type[T]) -> T:
    return _value("the child's output", await loop.begin(operations.await_child, text(name), text(id), None), shape)


def _value(what: str, stored: str, shape: type[T]) -> T:
    try:
        value: T = decode(stored, shape)
    except Unfit as unfit:
        raise Failure("invalid-payload", f"{what} does not fit the handler's type: {unfit}") from None
    return value


def _events(events: list[native.Event], shape: Any) -> list[Event[Any]]:
    """The events are consumed by now, so a failure's details carry all of their payloads."""

    def one(event: native.Event) -> Event[Any]:
        try:
            accepted_at = _EPOCH + timedelta(milliseconds=event.accepted_at)
            return Event(id=event.id, payload=decode(event.payload, shape), accepted_at=accepted_at)
        except Unfit as unfit:
            message = unfit_event(event, unfit)
            raise Failure("invalid-payload", message, details=[decode(event.payload) for event in events]) from None

    return [one(event) for event in events]
