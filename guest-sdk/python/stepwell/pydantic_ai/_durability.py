"""The capability, which is the framework's extension point for an engine."""

import itertools
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic_ai import AgentRunResult, AgentStreamEvent, ModelResponse, RunContext
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability, RetryOnModelErrors, WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    conversation_id_from_run_id,
)
from pydantic_ai.exceptions import UnexpectedModelBehavior, UsageLimitExceeded, UserError
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import AgentDepsT

from .._failure import Failure
from .._step import StepOptions
from . import _host, _saved
from ._backend import METADATA_KEY, Backend, ModelStepOptions, variables_for_bodies
from ._chunks import emitting
from ._failures import make_failure
from ._model import BodyModel


def _unstorable(error: Exception) -> Failure:
    return Failure("invalid-json", f"the step's result cannot be JSON: {error}")


class StepwellDurability(BaseDurabilityCapability[AgentDepsT]):
    """In handler code, makes each call of the model and of a tool a step.

    A tool's `metadata={"stepwell": {...}}` has the options of its step, and a run's has those of the model's. A tool
    with `durable=False` is no step: it runs as handler code, where it may begin operations through `handler_context()`.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Stepwell",
        durable_unit_noun="step",
        durable_container_noun="handler",
        codec=JSON_CODEC,
        serialization_failure=_unstorable,
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        tool_config_key=METADATA_KEY,
        thread_wakeable_loop=False,
    )

    def __init__(
        self,
        *,
        stream: bool = False,
        model_step_config: ModelStepOptions | StepOptions | None = None,
        tool_step_config: StepOptions | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
    ) -> None:
        """
        - `stream`: `agent.run` streams too, so that the model's step emits its text as chunks.
        - `model_step_config`: the options of the model's step, and its `name`. A run's own options come on top.
        - `tool_step_config`: the options of every step but the model's. A tool's own options come on top.
        - `models`: instances that a run or a capability such as `ModelFallback` may choose, by these names.
        - `event_stream_handler`: gets the model's events live in its step, and each other event in a step of its own.
        """
        # The framework wants a name for the engines that put the agent's in those of their steps.
        super().__init__(models=models, event_stream_handler=self._handle_events, name="agent")
        self._always_streams, self._user_handler = stream, event_stream_handler
        self._backend = Backend(model_options=model_step_config or {}, tool_options=tool_step_config or {})
        self._in_use: list[tuple[int, Model]] = []

    @property
    def in_durable_context(self) -> bool:
        return _host.is_handler_code()

    def get_durable_operation_backend(self) -> Backend:
        return self._backend

    def get_model(self) -> None:
        """Its mere presence lets an agent do without a model until the run, which is when the config can be read."""

    def get_default_run_id(self) -> str | None:
        """The framework's own generator has a state, which an agent in a body would change and a replay would not."""
        return str(uuid.uuid4()) if self.in_durable_context else None

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return conversation_id_from_run_id(run_id) if self.in_durable_context else None

    def get_wrapper_model(self, model: Model) -> Model | None:
        return BodyModel(model) if _host.is_body() else None

    async def wrap_run(self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await super().wrap_run(ctx, handler=handler)
        if ctx.root_capability is not None:
            ctx.root_capability.apply(_refuse_retries)
        try:
            with self._registered(ctx.model), variables_for_bodies():
                result = await super().wrap_run(ctx, handler=handler)
        except (UnexpectedModelBehavior, UsageLimitExceeded) as error:
            make_failure(error)
            raise
        if _saved.is_in(result.all_messages()[-1:]):
            raise UserError("a run cannot resume a turn that has been saved; give it a prompt")
        return result

    async def wrap_model_request(
        self, ctx: RunContext[AgentDepsT], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        with self._registered(request_context.model):
            return await super().wrap_model_request(ctx, request_context=request_context, handler=handler)

    async def wrap_tool_execute(self, ctx: RunContext[AgentDepsT], **call: Any) -> Any:
        with variables_for_bodies():
            return await super().wrap_tool_execute(ctx, **call)

    @contextmanager
    def _registered(self, model: object) -> Iterator[None]:
        """The framework refuses an instance that another process could not find, but bodies share this one.

        A registration cannot be removed, so an id is used again. A body looks its model up at each attempt, by the
        lowest id that has it. So all users of one model share an id, and the lowest free one is taken first.
        """
        if not (self.in_durable_context and isinstance(model, Model)):
            yield
            return
        taken = {number for number, _ in self._in_use}
        shared = (number for number, other in self._in_use if other is model)
        number = next(itertools.chain(shared, (number for number in itertools.count() if number not in taken)))
        self.register_model(f"stepwell:{number}", model)
        self._in_use.append((number, model))
        try:
            yield
        finally:
            self._in_use.remove((number, model))

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """The framework streams every run for which this is true."""
        return self._always_streams or self._user_handler is not None

    def wrap_run_event_stream(
        self, ctx: RunContext[AgentDepsT], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        """The base class makes a step of each event, which only a handler of the user's is worth."""
        return super().wrap_run_event_stream(ctx, stream=stream) if self._user_handler else stream

    async def _handle_events(self, ctx: RunContext[AgentDepsT], events: AsyncIterable[AgentStreamEvent]) -> None:
        stream: AsyncIterator[AgentStreamEvent] = emitting(events) if _host.is_body() else aiter(events)
        if self._user_handler:
            await self._user_handler(ctx, stream)
        async for _ in stream:
            pass


def _refuse_retries(capability: AbstractCapability[Any]) -> None:
    if isinstance(capability, RetryOnModelErrors):
        raise UserError(
            "`RetryOnModelErrors` would repeat a step that has made all of its own attempts; "
            'remove it, and give `StepwellDurability` a `model_step_config` such as {"attempts": 10}'
        )
