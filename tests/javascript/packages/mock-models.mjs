// Plays OpenAI's and Anthropic's APIs. A model answers with the prompt that it got, and its name can ask for an error.

/** The stream is cut every 37 bytes, so that events and characters are split between chunks. */
function stream(events, end = "") {
  const text = events.map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  const bytes = Buffer.from(text.join("") + end);
  const pieces = Array.from({ length: Math.ceil(bytes.length / 37) }, (_, at) => bytes.subarray(37 * at, 37 * at + 37));
  return { status: 200, headers: { "content-type": "text/event-stream" }, pieces };
}

const words = (text) => text.split(/(?<= )/);
const textOf = (content) => (typeof content === "string" ? content : content.map((part) => part.text).join(""));
/** A model calls each tool once, in order. */
const nextTool = (names, messages) => names?.find((name) => !JSON.stringify(messages).includes(`"${name}"`));

export function openai({ path, text, headers }, json) {
  if (path.endsWith("/files"))
    return json({ id: "file-1", filename: /filename="(.*)"\r\n.*\r\n\r\n(.*)/.exec(text).slice(1) });
  const request = JSON.parse(text);
  const { model } = request;
  if (model === "absent") return json({ error: { message: "No such model.", code: "model_not_found" } }, 404);
  if (model === "broken")
    return json({ error: { message: "Oops.", type: "server_error", code: null } }, 500, { "retry-after": "0" });
  if (model === "busy")
    return json({ error: { message: "Slow down.", code: "rate_limit_exceeded" } }, 429, { "retry-after": "0.01" });
  if (path.endsWith("/embeddings")) {
    return json({ data: [{ embedding: Buffer.from(new Float32Array([0.5, -2, 3.25]).buffer).toString("base64") }] });
  }
  if (path.endsWith("/responses")) return responses(request, headers, json);
  const said = textOf(request.messages.at(-1).content);
  const schema = request.response_format?.json_schema.schema;
  const content = schema
    ? JSON.stringify({ city: said, keys: schema.required })
    : `${headers.authorization} said ${said}`;
  const name = nextTool(
    request.tools?.map((tool) => tool.function.name),
    request.messages,
  );
  const call = name && { id: name, type: "function", function: { name, arguments: JSON.stringify({ city: said }) } };
  const finish_reason = call ? "tool_calls" : "stop";
  const base = {
    id: "chat-1",
    object: request.stream ? "chat.completion.chunk" : "chat.completion",
    model,
    created: 1,
  };
  if (!request.stream) {
    const message = { role: "assistant", ...(call ? { tool_calls: [call] } : { content }) };
    return json({ ...base, choices: [{ index: 0, finish_reason, message }] });
  }
  const deltas = call ? [{ tool_calls: [{ index: 0, ...call }] }] : words(content).map((content) => ({ content }));
  const choices = [
    ...deltas.map((delta) => ({ delta: { role: "assistant", ...delta } })),
    { delta: {}, finish_reason },
  ];
  return stream(
    choices.map((choice) => ({ ...base, choices: [{ index: 0, ...choice }] })),
    "data: [DONE]\n\n",
  );
}

function responses({ model, input, tools, text: options, stream: isStream }, headers, json) {
  const last = typeof input === "string" ? { content: input } : input.at(-1);
  const said = last.output ?? textOf(last.content);
  const schema = options?.format?.schema;
  const text = schema ? JSON.stringify({ city: said, keys: schema.required }) : `${headers.authorization} said ${said}`;
  const call = tools && !last.output && { name: tools[0].name, arguments: JSON.stringify({ city: said }) };
  const item = call
    ? { type: "function_call", id: "call-1", call_id: "call-1", status: "completed", ...call }
    : {
        type: "message",
        id: "message-1",
        role: "assistant",
        content: [{ type: "output_text", text, annotations: [] }],
      };
  const usage = { input_tokens: 3, output_tokens: 5 };
  const response = { id: "response-1", object: "response", model, created_at: 1, output: [item], usage };
  if (!isStream) return json(response);
  const deltas = call
    ? []
    : words(text).map((delta) => ({ type: "response.output_text.delta", item_id: item.id, content_index: 0, delta }));
  return stream([
    { type: "response.created", response: { ...response, output: [] } },
    ...[{ type: "response.output_item.added", item }, ...deltas, { type: "response.output_item.done", item }].map(
      (event) => ({ output_index: 0, ...event }),
    ),
    { type: "response.completed", response },
  ]);
}

export function anthropic({ text, headers }, json) {
  const { model, messages, tools, output_config, stream: isStream } = JSON.parse(text);
  if (model === "busy") {
    return json({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } }, 529, {
      "retry-after": "0.01",
    });
  }
  const { content } = messages.at(-1);
  const said = textOf(content[0].type === "tool_result" ? content[0].content : content);
  const schema = output_config?.format?.schema;
  const answer = schema
    ? JSON.stringify({ city: said, keys: schema.required })
    : `${headers["x-api-key"] ?? headers.authorization} said ${said}`;
  const name = nextTool(
    tools?.map((tool) => tool.name),
    messages,
  );
  const message = {
    id: "message-1",
    type: "message",
    role: "assistant",
    model,
    usage: { input_tokens: 3, output_tokens: 1 },
  };
  const block = name ? { type: "tool_use", id: name, name, input: {} } : { type: "text", text: "" };
  if (!isStream) {
    const whole = { ...block, ...(name ? { input: { city: said } } : { text: answer }) };
    return json({ ...message, content: [whole], stop_reason: name ? "tool_use" : "end_turn" });
  }
  const deltas = name
    ? words(JSON.stringify({ city: said })).map((partial_json) => ({ type: "input_json_delta", partial_json }))
    : words(answer).map((text) => ({ type: "text_delta", text }));
  return stream([
    { type: "message_start", message: { ...message, content: [] } },
    { type: "content_block_start", index: 0, content_block: block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index: 0, delta })),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 5 } },
    { type: "message_stop" },
  ]);
}
