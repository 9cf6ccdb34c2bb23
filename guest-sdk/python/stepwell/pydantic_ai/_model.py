"""What the adapter adds to a model's request, in the body that sends it."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, RequestUsage, RunContext
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from . import _host, _saved
from ._failures import cut_off


class BodyModel(WrapperModel):
    """Reads the saved messages, leaves retries to the step, reports usage, and refuses a stream that is cut off."""

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        messages = await _saved.expand(messages, self.wrapped, model_request_parameters)
        response = await super().request(messages, self._without_retries(model_settings), model_request_parameters)
        _report(response.usage)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        messages = await _saved.expand(messages, self.wrapped, model_request_parameters)
        settings = self._without_retries(model_settings)
        async with super().request_stream(messages, settings, model_request_parameters, run_context) as stream:
            try:
                yield stream
            finally:
                # The vendor charges for a reply that breaks off, too.
                _report(stream.usage)
        if _is_cut_off(stream):
            raise cut_off()

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        messages = await _saved.expand(messages, self.wrapped, model_request_parameters)
        return await super().count_tokens(messages, self._without_retries(model_settings), model_request_parameters)

    def _without_retries(self, settings: ModelSettings | None) -> ModelSettings | None:
        model: Model = self
        while isinstance(model, WrapperModel):
            model = model.wrapped
        # Such a model would warn of the setting at each request.
        if "max_retries" in model.unsupported_settings:
            return settings
        return {**(settings or {}), "max_retries": 0}


def _report(usage: RequestUsage) -> None:
    for metric, amount in [("input_tokens", usage.input_tokens), ("output_tokens", usage.output_tokens)]:
        if amount:
            _host.attempt().report_usage(metric, amount)


def _is_cut_off(stream: StreamedResponse) -> bool:
    response = stream.get()
    if response.state != "complete":
        return response.state == "incomplete"
    # For Chat Completions the framework makes up a finish reason if none has come. The details have only a real one.
    is_chat = any(kind.__name__ == "OpenAIStreamedResponse" for kind in type(stream).__mro__)
    return is_chat and not {"finish_reason", "refusal"} & (response.provider_details or {}).keys()
