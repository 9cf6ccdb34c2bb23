"""The agent of tests/agents. It answers its input's question, or else holds a chat."""

from dataclasses import dataclass, replace
from functools import partial

from pydantic_ai import Agent, FunctionToolset, ModelSettings, RunContext
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from stepwell import handler, http
from stepwell.pydantic_ai import Conversation, SavedConversation, StepwellDurability, handler_context


@dataclass
class Input:
    api: str
    vendor: str = "openai"
    stream: bool = True
    tools: bool = True
    max_tokens: int = 256
    attempts: int = 3
    interrupt_on: str | None = None
    question: str | None = None
    keep: int | None = None
    continue_every: int | None = None
    saved: SavedConversation | None = None
    turns: int = 0


tools = FunctionToolset(id="tools")


@tools.tool(metadata={"stepwell": {"attempts": 2, "delay": 0.01}})
async def lookup(run: RunContext[Input], text: str) -> str:
    return await (await http.post(f"{run.deps.api}/tool", body=text)).text()


@tools.tool_plain(durable=False)
async def approve(text: str) -> str:
    answer = await handler_context().wait_for_event("approval", prompt=text)
    return "approved" if answer.payload is True else "refused"


@tools.tool_plain(durable=False)
async def work(text: str) -> str:
    return await handler_context().call("work", text)


@tools.tool(durable=False)
async def delegate(run: RunContext[Input], text: str) -> str:
    ctx, input = handler_context(), run.deps
    return await ctx.child(ctx.info().handler, Input(input.api, input.vendor, input.stream, question=text))


@tools.tool_plain(durable=False)
async def broken(text: str) -> str:
    raise TypeError(f"broken: {text}")


def agent_with(stream, has_tools):
    durability = StepwellDurability(stream=stream, model_step_config={"delay": 0.01})
    toolsets = [tools] if has_tools else []
    return Agent(name="agent", instructions="You are terse.", toolsets=toolsets, capabilities=[durability])


AGENTS = {(stream, has_tools): agent_with(stream, has_tools) for stream in (False, True) for has_tools in (False, True)}


def model_for(input):
    if input.vendor == "anthropic":
        return AnthropicModel("test-model", provider=AnthropicProvider(base_url=input.api, api_key="test-key"))
    return OpenAIChatModel("test-model", provider=OpenAIProvider(base_url=f"{input.api}/v1", api_key="test-key"))


@handler
async def main(ctx, input: Input):
    answer = partial(
        AGENTS[input.stream, input.tools].run,
        model=model_for(input),
        deps=input,
        model_settings=ModelSettings(max_tokens=input.max_tokens, temperature=0),
        metadata={"stepwell": {"attempts": input.attempts, "interrupt_on": input.interrupt_on}},
    )
    if input.question is not None:
        return (await answer(input.question)).output
    conversation, turns = Conversation(saved=input.saved, keep=input.keep), input.turns
    while (text := (await ctx.wait_for_event("message")).payload) is not None:
        result = await answer(text, message_history=conversation.messages)
        conversation.add(*result.new_messages())
        turns += 1
        ctx.set_state("turns", turns)
        if turns % input.continue_every == 0 if input.continue_every else conversation.should_continue_as_new:
            ctx.continue_as_new(replace(input, saved=await conversation.save(), turns=turns))
    return turns
