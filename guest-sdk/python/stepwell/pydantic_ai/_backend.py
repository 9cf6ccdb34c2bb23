"""Runs each of the framework's durable operations as a step."""

import asyncio
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from pydantic_ai import RunContext, RunUsage, ToolsetTool
from pydantic_ai import durable_exec as durable
from pydantic_ai.exceptions import UserError

from .._failure import Failure
from .._step import StepOptions
from . import _host, _saved
from ._failures import as_model_error, step_failure

METADATA_KEY = "stepwell"
"""The metadata of a tool or of a run has a step's options under this key."""
_OUTCOME_KEY = "$outcome"
# Without its empty list of digests, the framework would take any value that looks like a file for one.
_PLAIN_RETURN = {"kind": "tool_return", "content_file_digests": []}

_variables: ContextVar[Context | None] = ContextVar("the variables of a tool's body", default=None)


@contextmanager
def variables_for_bodies() -> Iterator[None]:
    """The steps of tools and capabilities that begin within get today's context variables, and no later ones.

    The framework sets one around each such step, through which a body in its own process would send events straight to
    the agent's loop. A replay would deliver them later, with the result, and might then begin steps in another order.
    """
    outer = _variables.get()
    _variables.set(copy_context())
    try:
        yield
    finally:
        # Not `reset`, because the collector may close a dropped run's coroutine in another context.
        _variables.set(outer)


class ModelStepOptions(StepOptions, total=False):
    name: str
    """By default "model"."""


@dataclass(frozen=True, kw_only=True)
class Backend(durable.DurableOperationBackend[StepOptions]):
    model_options: ModelStepOptions | StepOptions
    tool_options: StepOptions

    def bind(self, operation: durable.DurableOperation[Any, Any, Any]) -> durable.BoundDurableOperation[Any, Any, Any]:
        return _Step(self, operation)

    def config_for_tool(
        self, operation: durable.DurableOperation[Any, Any, Any], *, tool: object | None, tool_name: str
    ) -> StepOptions | Literal[False]:
        metadata = tool.tool_def.metadata if isinstance(tool, ToolsetTool) else None
        if (metadata or {}).get(METADATA_KEY) is False:
            return False
        return self.tool_options | _options_in(metadata, f"the tool {tool_name!r}")

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()

    def execution_attempt(self) -> int:
        return _host.attempt().number


class _Step(durable.BoundDurableOperation[Any, Any, Any]):
    def __init__(self, backend: Backend, operation: durable.DurableOperation[Any, Any, Any]) -> None:
        self._backend, self._operation = backend, operation

    @property
    def operation(self) -> durable.DurableOperation[Any, Any, Any]:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        if self._operation.config_role == "model":
            stored = await self._call_model(params)
        else:
            options = self._backend.tool_options if config is None else cast(StepOptions, config)
            is_tool_call = isinstance(self._operation.operation_id, durable.ToolsetCallToolId)
            call = self._call_tool(params, options) if is_tool_call else self._call_other(params, options)
            stored = await asyncio.create_task(call, context=(_variables.get() or Context()).copy())
        return self._operation.result_codec.load(stored)

    async def _call_model(self, params: Any) -> Any:
        if isinstance(params, durable.ModelCompactMessagesParams) and _saved.is_in(params.request_context.messages):
            raise UserError("a model cannot compact a `Conversation` that has been saved; bound it with `keep` instead")
        own = _options_in(params.run_context and params.run_context.metadata, "the run")
        options = cast(ModelStepOptions, {**self._backend.model_options, **own})
        name = self._name(params, options.pop("name", "model"))
        try:
            return await _host.step(name, lambda: self._perform(_isolated(params)), options)
        except Failure as failure:
            raise as_model_error(failure, getattr(self._operation.operation_id, "model_name", "")) from None

    async def _call_tool(self, params: Any, options: StepOptions) -> Any:
        """Stores a plain return as its bare value, which is what the console shows and what a test's stub gives."""

        async def body() -> Any:
            own = _isolated(params)
            before = copy.copy(own.ctx.usage)
            outcome = await self._perform(own)
            # An agent that the tool runs may add to the usage.
            if (used := own.ctx.usage - before).has_values():
                return {_OUTCOME_KEY: outcome, "usage": durable.JSON_CODEC.dump(RunUsage, used)}
            is_plain = {**_PLAIN_RETURN, **outcome} == {**_PLAIN_RETURN, "result": outcome.get("result")}
            return outcome["result"] if is_plain and not _is_outcome(outcome["result"]) else {_OUTCOME_KEY: outcome}

        stored = await _host.step(self._name(params), body, options)
        if not _is_outcome(stored):
            return {**_PLAIN_RETURN, "result": stored}
        if "usage" in stored:
            params.ctx.usage.incr(durable.JSON_CODEC.load(RunUsage, stored["usage"]))
        return stored[_OUTCOME_KEY]

    async def _call_other(self, params: Any, options: StepOptions) -> Any:
        return await _host.step(self._name(params), lambda: self._perform(_isolated(params)), options)

    async def _perform(self, params: Any) -> Any:
        try:
            with durable.durable_unit_scope():
                return self._operation.result_codec.dump(await self._operation.handler(params))
        except Exception as error:
            if failure := step_failure(error):
                raise failure from error
            raise

    def _name(self, params: Any, model: str = "model") -> str:
        """Runs that are under way replay by these names, so they must never change."""
        match self._operation.operation_id:
            case durable.ModelRequestId():
                return model
            case durable.ModelCountTokensId():
                return f"{model}.count_tokens"
            case durable.ModelCompactMessagesId():
                return f"{model}.compact_messages"
            case durable.ModelCancelSuspendedResponseId():
                return f"{model}.cancel_suspended_response"
            case durable.ToolsetCallToolId():
                return str(params.name)
            case durable.ToolsetValidateToolArgumentsId():
                return f"{params.name}.validate_args"
            case durable.ToolsetGetToolsId(toolset_id=toolset):
                return f"{toolset}.get_tools"
            case durable.ToolsetGetInstructionsId(toolset_id=toolset):
                return f"{toolset}.get_instructions"
            case durable.CapabilityOperationId(capability_id=capability, operation=operation):
                return f"{capability}.{operation}"
            case durable.EventStreamHandlerId():
                return "event_stream_handler"
        raise UserError(f"Stepwell does not know the operation {self._operation.operation_id}; use Pydantic AI 2.85")


def _options_in(metadata: dict[str, Any] | None, owner: str) -> StepOptions:
    options = (metadata or {}).get(METADATA_KEY, {})
    if not isinstance(options, dict):
        raise UserError(
            f"the metadata {METADATA_KEY!r} of {owner} is {options!r}; "
            'give a dictionary of step options, such as {"attempts": 2}'
        )
    return cast(StepOptions, options)


def _is_outcome(value: object) -> bool:
    return isinstance(value, dict) and _OUTCOME_KEY in value


def _isolated(params: Any) -> Any:
    """Copies what a body may change. Handler code must not see that, because a replay would not, nor may a retry."""
    changes: dict[str, Any] = {}
    for field in ("ctx", "run_context"):
        if isinstance(run := getattr(params, field, None), RunContext):
            changes[field] = replace(run, usage=copy.copy(run.usage))
    if isinstance(params, durable.ToolsetCallToolParams | durable.DynamicToolsetCallToolParams):
        changes["tool_args"] = copy.deepcopy(params.tool_args)
    if isinstance(params, durable.ModelRequestParams):
        changes["messages"] = list(map(copy.copy, params.messages))
    return replace(params, **changes)
