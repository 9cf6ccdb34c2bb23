// What a model gets of a conversation.

import assert from "node:assert/strict";
import { Conversation, durable } from "@stepwell/sdk/ai";
import { generateText } from "ai";
import { scripted, text, user } from "./scripted.mjs";

const assistant = (content) => ({ role: "assistant", content });
const called = { toolCallId: "1", toolName: "look" };
const toolCall = assistant([{ type: "tool-call", ...called, input: {} }]);
const toolResult = { role: "tool", content: [{ type: "tool-result", ...called, output: { type: "text", value: "" } }] };

const describe = ({ type, text, data }) => text ?? (data ? String(data.data ?? data.url ?? data) : type);
const model = scripted(({ prompt }) => [text(prompt.flatMap(({ content }) => content.map(describe)).join(", "))], {
  supportedUrls: { "application/pdf": [/./] },
});
const promptOf = async (ctx, { messages }) => (await generateText(durable(ctx, { model, messages }))).text;

export const cases = {
  async "the model gets the same turns, wherever the saves were"(ctx) {
    const messages = [user("q1"), assistant("a1"), user("q2"), toolCall, toolResult, assistant("a2"), user("q3")];
    const last = "q2, tool-call, tool-result, a2, q3";
    for (const [keep, wanted] of [[1, last], ...[2, undefined].map((keep) => [keep, `q1, a1, ${last}`])]) {
      for (const saves of [[], [1], [2], [5], [6], [7], [2, 6], [1, 2, 3, 5, 6, 7]]) {
        let conversation = new Conversation(ctx, { keep });
        for (const [index, message] of messages.entries()) {
          conversation.add(message);
          if (saves.includes(index + 1))
            conversation = new Conversation(ctx, { keep, saved: await conversation.save() });
        }
        assert.equal(await promptOf(ctx, conversation), wanted, `with keep ${keep}, and saves after ${saves}`);
      }
    }
  },

  async "a call that has no result is closed when the chat goes on"(ctx) {
    const conversation = new Conversation(ctx);
    conversation.add(user("q1"), toolCall);
    conversation.add(user("q2"));
    assert.equal(await promptOf(ctx, conversation), "q1, tool-call, tool-result, q2");
    assert.equal(conversation.messages[2].content[0].output.type, "error-text");
  },

  async "with keep, a save names only the blobs that are needed"(ctx) {
    const conversation = new Conversation(ctx, { keep: 2 });
    for (const turn of [1, 2, 3, 4]) {
      conversation.add(user(`q${turn}`), assistant(`a${turn}`));
      assert.equal((await conversation.save()).parts.length, Math.min(turn, 2));
    }
    assert.equal(await promptOf(ctx, { messages: [...conversation.messages, user("q5")] }), "q3, a3, q4, a4, q5");
  },

  async "two saves at once store each message once, with its files"(ctx) {
    const conversation = new Conversation(ctx);
    const file = (data) => ({ type: "file", mediaType: "application/pdf", data });
    conversation.add(user([file(Uint8Array.of(0, 255)), file(new URL("http://127.0.0.1/a.pdf"))]));
    const [first, second] = await Promise.all([conversation.save(), conversation.save()]);
    assert.deepEqual(second, first);
    assert.equal(await promptOf(ctx, conversation), "0,255, http://127.0.0.1/a.pdf");
  },

  async "saved messages are not silently left out of a call without durable"(ctx) {
    const conversation = new Conversation(ctx);
    conversation.add(user("q1"));
    await conversation.save();
    const step = ctx.step("bare", () => generateText({ model, messages: conversation.messages }), { attempts: 1 });
    await assert.rejects(step, /stepwell:/);
    assert.throws(() => conversation.add(...conversation.messages), /add only the messages that are new/);
  },

  "it tells when to continue as new"(ctx) {
    const [many, large] = [new Conversation(ctx), new Conversation(ctx)];
    for (let turn = 0; turn < 10; turn++) {
      assert.equal(many.shouldContinueAsNew, false);
      many.add(user("q"), assistant("a"));
    }
    large.add(user("q".repeat(300_000)));
    assert.deepEqual([many.shouldContinueAsNew, large.shouldContinueAsNew], [true, true]);
  },

  async "mistakes are refused by name"(ctx) {
    assert.throws(() => new Conversation(ctx, { keep: 0 }), /`keep` is a whole number/);
    assert.throws(() => new Conversation(ctx, { saved: [user("q")] }), /`saved` must be a result/);
    const conversation = new Conversation(ctx);
    assert.throws(() => conversation.add({ role: "system", content: "Be brief." }), /not system/);
    assert.throws(() => conversation.add([user("q")]), /spread a list/);
    conversation.add(user("q"), toolCall);
    await assert.rejects(conversation.save(), /the call of the tool "look" has no result yet/);
    conversation.add(toolResult);
    assert.equal((await conversation.save()).parts.length, 1);
  },
};
