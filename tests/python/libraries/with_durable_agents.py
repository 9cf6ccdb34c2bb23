"""`stepwell.pydantic_ai`. A flow under `replayed` gives a value, which must be the same live and in a replay."""

import asyncio
import functools
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from harness import KEY, api, equal, flow, raises
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    CallDeferred,
    CancellationToken,
    CustomEvent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    NativeOutput,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturn,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, ModelFallback, RetryOnModelErrors
from pydantic_ai.exceptions import ModelHTTPError, ModelNotFoundError, UsageLimitExceeded, UserError
from pydantic_ai.external_events import wait_for_external_event
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.toolsets import DynamicToolset

from stepwell import Failure, attempt, http
from stepwell.pydantic_ai import Conversation, StepwellDurability, handler_context

QUICK = {"attempts": 2, "delay": 0}


def replayed(function):
    @functools.wraps(function)
    async def compare(ctx, _):
        value = await function(ctx)
        live = await ctx.step("live", lambda: value)
        await ctx.wait_for_event("replay")
        equal(value, live)
        return value

    return flow(compare)


def model(name="gpt-4o", kind=OpenAIChatModel):
    """The mock calls each tool once, with the last message as `city`, and then quotes the last message."""
    return kind(name, provider=OpenAIProvider(api_key=KEY, base_url=api("/openai")))


def durable(*arguments, capabilities=(), stream=False, event_stream_handler=None, **options):
    durability = StepwellDurability(
        stream=stream, model_step_config=QUICK, tool_step_config=QUICK, event_stream_handler=event_stream_handler
    )
    return Agent(*arguments, name="agent", capabilities=[*capabilities, durability], **options)


def said(output):
    return output.partition(" said ")[2]


class Place(BaseModel):
    city: str


def rain(city: str) -> str:
    return f"rain in {city}, attempt {attempt().number}"


plain = durable()
streaming = durable(tools=[rain], stream=True)


@replayed
async def outputs(ctx):
    typed = await durable(model(), output_type=Place, tools=[rain]).run("Oslo")
    native = await durable(model(), output_type=NativeOutput(Place), stream=True).run("Bergen")
    responses = await durable(model(kind=OpenAIResponsesModel), tools=[rain], stream=True).run("Bodø")
    return [typed.output.city, native.output.city, said(responses.output)]


@replayed
async def every_message_and_id(ctx):
    result = await durable(model(), tools=[rain], stream=True).run("Oslo")
    return [result.run_id, result.conversation_id, result.all_messages_json().decode(), repr(result.usage)]


@replayed
async def ways_to_run(ctx):
    async with plain.run_stream("a b", model=model()) as stream:
        streamed = "".join([text async for text in stream.stream_text(delta=True)])
    async with plain.iter("c", model=model()) as run:
        nodes = [type(node).__name__ async for node in run]
    async with plain.run_stream_events("d", model=model()) as events:
        last = [event async for event in events][-1]
    together = await asyncio.gather(*(plain.run(city, model=model()) for city in "ef"))
    late = await Agent(model()).run("g", capabilities=[StepwellDurability(model_step_config={"name": "late"})])
    outputs = [streamed, run.result.output, last.result.output, *(result.output for result in [*together, late])]
    return [nodes, *map(said, outputs)]


@replayed
async def toolsets(ctx):
    def today(city: str) -> dict[str, object]:
        return {"$outcome": Place(city=city), "day": date(2027, 1, 2)}

    def noted(city: str) -> ToolReturn:
        return ToolReturn("seen", metadata={"note": 1})

    agent = durable(
        model(),
        toolsets=[
            FunctionToolset([today], id="static").prefixed("my"),
            DynamicToolset(lambda _: FunctionToolset([noted]), id="dynamic"),
        ],
    )
    result = await agent.run("Oslo")
    returns = [part for message in result.all_messages() for part in message.parts if part.part_kind == "tool-return"]
    return [[part.content, part.metadata] for part in returns]


@replayed
async def model_retry(ctx):
    def picky(run: RunContext, city: str) -> str:
        if run.retry == 0:
            raise ModelRetry("Try again.")
        return "found"

    def hopeless(city: str) -> str:
        raise ModelRetry("Never.")

    mended = await durable(TestModel(), tools=[picky]).run("Go.")
    with raises(Failure) as caught:
        await durable(TestModel(), tools=[hopeless]).run("Go.")
    with raises(UsageLimitExceeded) as limited:
        await durable(TestModel(), tools=[rain]).run("Go.", usage_limits=UsageLimits(request_limit=1))
    return [mended.output, caught.error.code, limited.error.code]


@replayed
async def deferred_tools(ctx):
    def outside(city: str) -> str:
        raise CallDeferred({"ticket": 7})

    guarded = Tool(rain, requires_approval=True)
    agent = durable(TestModel(), tools=[guarded, outside], output_type=[str, DeferredToolRequests])
    conversation = Conversation(keep=0)
    first = await agent.run("Go.")
    conversation.add(*first.new_messages())
    with raises(UserError, "'rain' has no result"):
        await conversation.save()
    (approval,), (call,) = first.output.approvals, first.output.calls
    results = DeferredToolResults(approvals={approval.tool_call_id: True}, calls={call.tool_call_id: "done"})
    second = await agent.run(message_history=conversation.messages, deferred_tool_results=results)

    async def decide(run, requests):
        await handler_context().sleep("think", 0)
        return requests.build_results(approve_all=True)

    inline = await durable(TestModel(), tools=[guarded], capabilities=[HandleDeferredToolCalls(decide)]).run("Go.")
    return [list(first.output.metadata.values()), second.output, inline.output]


@dataclass(kw_only=True)
class Progress(CustomEvent):
    text: str


@replayed
async def event_handlers(ctx):
    async def in_steps(run, events):
        async for event in events:
            attempt().emit([event.event_kind])

    await durable(model(), tools=[rain], event_stream_handler=in_steps).run("Oslo")
    seen = []

    async def in_handler_code(run, events):
        seen.extend([event.event_kind async for event in events])

    await plain.run("Oslo", model=model(), event_stream_handler=in_handler_code)
    return seen


@replayed
async def a_tool_s_event_comes_with_its_result(ctx):
    """Live, `slow` emits while `quick` is open, and ends only after handler code has the result of `quick`."""
    seen, may_end = [], asyncio.Event()

    async def meet():
        await http.get(api("/meet"), params={"key": "emitted", "of": "2"})

    async def slow(run: RunContext) -> None:
        await run.emit(Progress(text="emitted"))
        await meet()
        await may_end.wait()

    async def quick() -> None:
        await meet()

    async def watch(run, events):
        async for event in events:
            if isinstance(event, Progress):
                seen.append(event.text)
            elif event.event_kind == "function_tool_result":
                seen.append(event.part.tool_name)
                may_end.set()

    await durable(TestModel(), tools=[slow, quick]).run("Go.", event_stream_handler=watch)
    return seen


@replayed
async def fallbacks(ctx):
    within = await plain.run("a", model=FallbackModel(model("busy"), model()))
    spare = model()
    durability = StepwellDurability(models={"spare": spare}, model_step_config=QUICK)
    after = await Agent(model("busy"), name="agent", capabilities=[ModelFallback(spare), durability]).run("b")
    with raises(Failure) as none_left:
        await plain.run("c", model=FallbackModel(model("absent"), model("broken")))
    with raises(ModelNotFoundError) as absent:
        await plain.run("d", model=model("absent"))
    assert isinstance(absent.error, Failure) and isinstance(absent.error, ModelHTTPError)
    failures = [none_left.error.code, absent.error.code, absent.error.status_code]
    return [said(within.output), said(after.output), *failures]


@replayed
async def a_retry_keeps_its_model(ctx):
    """Two runs share a model. The first ends, and a run with another model begins, before the second is retried."""
    other_has_begun = asyncio.Event()

    async def shared(messages, info):
        if messages[-1].parts[-1].content == "second" and attempt().number == 1:
            await other_has_begun.wait()
            raise Failure("busy", "try again", retryable=True)
        return ModelResponse([TextPart("shared")])

    def other(messages, info):
        return ModelResponse([TextPart("other")])

    agent, one_model = durable(), FunctionModel(shared)
    first, second = (asyncio.create_task(agent.run(prompt, model=one_model)) for prompt in ("first", "second"))
    results = [await first, await agent.run("third", model=FunctionModel(other))]
    other_has_begun.set()
    return [result.output for result in [*results, await second]]


@flow
async def interrupted_before_a_fallback(ctx, _):
    durability = StepwellDurability(models={"spare": TestModel()}, model_step_config={"interrupt_on": "stop"})
    await ctx.send_event(ctx.info().id, "stop")
    await Agent(model(), name="agent", capabilities=[ModelFallback("spare"), durability]).run("a")


@replayed
async def nested_agents(ctx):
    inner = durable(TestModel(), tools=[rain])

    async def as_one_step(run: RunContext) -> str:
        return (await inner.run("Go.", usage=run.usage)).output

    async def as_its_own_steps(run: RunContext) -> str:
        return (await inner.run("Go.", usage=run.usage, metadata={"stepwell": {"name": "inner"}})).output

    tools = [Tool(as_one_step, sequential=True), Tool(as_its_own_steps, durable=False)]
    usage = (await durable(TestModel(), tools=tools).run("Go.")).usage
    return [usage.requests, usage.input_tokens]


@replayed
async def a_retry_gets_the_model_s_arguments(ctx):
    def pay(ids: list[int]) -> list[int]:
        last = ids.pop()
        if attempt().number == 1:
            raise ConnectionError("down")
        return [*ids, last]

    def pay_once(messages, info):
        part = messages[-1].parts[-1]
        is_paid = part.part_kind == "tool-return"
        return ModelResponse([TextPart(str(part.content)) if is_paid else ToolCallPart("pay", {"ids": [1, 2]})])

    return (await durable(FunctionModel(pay_once), tools=[pay]).run("Go.")).output


def quote(messages, info):
    heard = [part.content for one in messages if isinstance(one, ModelRequest) for part in one.parts]
    return ModelResponse([TextPart(" ".join(heard))])


@replayed
async def turns_that_are_cut_short(ctx):
    agent, conversation, answers = durable(FunctionModel(quote)), Conversation(), []
    for prompt in "aBCdEf":
        if prompt.isupper():
            await ctx.send_event(ctx.info().id, "stop")
        options = {"message_history": conversation.messages, "metadata": {"stepwell": {"interrupt_on": "stop"}}}
        with suppress(Failure):
            async with agent.iter(prompt, **options) as run:
                try:
                    [node async for node in run]
                finally:
                    conversation.add(*run.new_messages())
            answers.append(run.result.output)
        await ctx.take_events("stop")
        if prompt == "E":
            conversation = Conversation(saved=await conversation.save())
    return answers


@replayed
async def a_turn_whose_tool_has_failed(ctx):
    def declined() -> None:
        raise Failure("declined", "no")

    conversation = Conversation()
    with raises(Failure, "declined"):
        async with durable(TestModel(), tools=[declined]).iter("a") as run:
            [node async for node in run]
    conversation.add(*run.new_messages())
    await conversation.save()
    return (await durable(FunctionModel(quote)).run("b", message_history=conversation.messages)).output


@flow
async def cancelled_tools(ctx, _):
    async def wait() -> None:
        try:
            await ctx.wait_for_event("never")
        finally:
            await ctx.step("undo", lambda: None)

    await durable(TestModel(), tools=[Tool(wait, name=name, durable=False) for name in "ab"]).run("Go.")


@replayed
async def saved_conversations(ctx):
    agent = durable(FunctionModel(quote), system_prompt="S")
    conversation, answers = Conversation(keep=2), []
    for prompt in "abcde":
        result = await agent.run(prompt, message_history=conversation.messages)
        conversation.add(*result.new_messages())
        answers.append(result.output)
        if prompt in "acd":
            saved = await conversation.save()
            conversation = Conversation(saved=saved, keep=2)
    with raises(UserError, "new_messages"):
        conversation.add(*result.all_messages())
    return [answers, [part["turns"] for part in saved["parts"]]]


@replayed
async def messages_of_one_s_own_beside_a_save(ctx):
    def quote_all(messages, info):
        return ModelResponse([TextPart(" ".join(part.content for one in messages for part in one.parts))])

    agent, conversation = durable(FunctionModel(quote_all)), Conversation()
    conversation.add(ModelRequest([UserPromptPart("a")]))
    conversation = Conversation(saved=await conversation.save())
    with raises(UserError, "give it a prompt"):
        await agent.run(message_history=conversation.messages)
    conversation.add(ModelResponse([TextPart("b")]))
    return (await agent.run("c", message_history=conversation.messages)).output


@replayed
async def refusals(ctx):
    def needs_context() -> None:
        handler_context()

    async def ask_outside() -> str:
        return await wait_for_external_event("answer", ask=lambda token: None)

    def unstorable() -> object:
        return object()

    with raises(UserError, "cannot be added at runtime"):
        await plain.run("a", model=TestModel(), toolsets=[FunctionToolset([rain])])
    with raises(UserError, "RetryOnModelErrors", "model_step_config"):
        await durable(TestModel(), capabilities=[RetryOnModelErrors()]).run("a")
    with raises(UserError, "only async tools"):
        await durable(TestModel(), tools=[Tool(rain, durable=False)]).run("a")
    with raises(UserError, "'rain'", "dictionary of step options"):
        await durable(TestModel(), tools=[Tool(rain, metadata={"stepwell": 2})]).run("a")
    with raises(Failure, "`atempts` is not an option"):
        await plain.run("a", model=TestModel(), metadata={"stepwell": {"atempts": 2}})
    with raises(RuntimeError, "handler code cannot block"):
        plain.run_sync("a", model=TestModel())
    with raises(UserError, "cancellation_token"):
        await plain.run("a", model=TestModel(), cancellation_token=CancellationToken())
    with raises(UserError, "Stepwell does not support waiting for external events"):
        await durable(TestModel(), instructions=ask_outside).run("a")
    with raises(ImportError, "`MCPToolset` does not work", "worker"):
        __import__("pydantic_ai.mcp")
    with raises(Failure, "durable=False") as in_body:
        await durable(TestModel(), tools=[needs_context]).run("a")
    with raises(Failure) as not_json:
        await durable(TestModel(), tools=[unstorable]).run("a")
    return [in_body.error.code, not_json.error.code]


@flow
async def a_bug_in_a_tool(ctx, _):
    async def broken() -> None:
        raise TypeError("broken")

    await durable(TestModel(), tools=[Tool(broken, durable=False)]).run("a")


@flow
async def late_imports(ctx, _):
    before = set(sys.modules)
    conversation = Conversation()
    for city in ("Oslo", "Bergen"):
        result = await streaming.run(city, model=model(), message_history=conversation.messages)
        conversation.add(*result.new_messages())
        await conversation.save()
    return sorted(sys.modules.keys() - before)
