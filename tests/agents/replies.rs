//! What a model answers, and how each vendor's API writes that.

use super::*;

pub const INPUT_TOKENS: u64 = 10;
pub const OUTPUT_TOKENS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    OpenAi,
    Anthropic,
}

pub struct Answer {
    /// Only Anthropic's API has this. Its signature is `signed THOUGHT`.
    thought: Option<String>,
    text: String,
    calls: Vec<Call>,
}

struct Call {
    id: String,
    tool: String,
    arguments: Value,
}

/// A stream has one delta for each word of the text.
pub fn says(text: &str) -> Answer {
    Answer { thought: None, text: text.into(), calls: Vec::new() }
}

pub fn calls(calls: &[(&str, &str)]) -> Answer {
    says("").and_calls(calls)
}

impl Answer {
    /// Each call is a tool's name and its argument `text`. The call's id is `TOOL_TEXT`.
    pub fn and_calls(self, calls: &[(&str, &str)]) -> Self {
        calls
            .iter()
            .fold(self, |answer, (tool, text)| answer.and_call(&format!("{tool}_{text}"), tool, json!({"text": text})))
    }

    pub fn and_call(mut self, id: &str, tool: &str, arguments: Value) -> Self {
        self.calls.push(Call { id: id.into(), tool: tool.into(), arguments });
        self
    }

    pub fn after_thinking(self, thought: &str) -> Self {
        Self { thought: Some(thought.into()), ..self }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }

    fn stop_reason(&self, vendor: Vendor) -> &str {
        match (vendor, self.calls.is_empty()) {
            (Vendor::OpenAi, true) => "stop",
            (Vendor::OpenAi, false) => "tool_calls",
            (Vendor::Anthropic, true) => "end_turn",
            (Vendor::Anthropic, false) => "tool_use",
        }
    }
}

impl Call {
    fn halves(&self) -> [String; 2] {
        let mut first = self.arguments.to_string();
        let second = first.split_off(4);
        [first, second]
    }

    fn for_openai(&self, arguments: &str) -> Value {
        json!({"id": self.id, "type": "function", "function": {"name": self.tool, "arguments": arguments}})
    }

    fn for_anthropic(&self, input: &Value) -> Value {
        json!({"type": "tool_use", "id": self.id, "name": self.tool, "input": input})
    }
}

impl Vendor {
    pub const BOTH: [Self; 2] = [Self::OpenAi, Self::Anthropic];

    /// The body of a reply that does not stream.
    pub fn whole(self, answer: &Answer) -> Value {
        let reason = answer.stop_reason(self);
        let text = Some(&answer.text).filter(|text| !text.is_empty());
        match self {
            Self::OpenAi => {
                let mut message = json!({"role": "assistant", "content": text});
                if !answer.calls.is_empty() {
                    let calls = answer.calls.iter().map(|call| call.for_openai(&call.arguments.to_string()));
                    message["tool_calls"] = calls.collect();
                }
                let choice = json!({"index": 0, "message": message, "finish_reason": reason});
                with(openai_head("chat.completion"), json!({"choices": [choice], "usage": openai_usage()}))
            }
            Self::Anthropic => {
                let thought = answer.thought.as_ref().map(|thought| thinking(thought, &format!("signed {thought}")));
                let text = text.map(|text| json!({"type": "text", "text": text}));
                let calls = answer.calls.iter().map(|call| call.for_anthropic(&call.arguments));
                anthropic_message(thought.into_iter().chain(text).chain(calls).collect(), Some(reason), OUTPUT_TOKENS)
            }
        }
    }

    /// The events of a reply that streams. OpenAI's has usage only if the request has asked for it.
    pub fn events(self, answer: &Answer, request: &Value) -> Vec<String> {
        match self {
            Self::OpenAi => {
                let chunks = openai_chunks(answer, request["stream_options"]["include_usage"] == true);
                chunks.iter().map(|chunk| self.event(chunk)).chain(["data: [DONE]\n\n".into()]).collect()
            }
            Self::Anthropic => anthropic_events(answer).iter().map(|event| self.event(event)).collect(),
        }
    }

    pub fn event(self, data: &Value) -> String {
        match self {
            Self::OpenAi => format!("data: {data}\n\n"),
            Self::Anthropic => format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap()),
        }
    }

    /// The body of a reply with that status, which is also the data of an error within a stream.
    pub fn error(self, status: u16) -> Value {
        let (openai, anthropic) = match status {
            400 => ("invalid_request_error", "invalid_request_error"),
            401 => ("invalid_request_error", "authentication_error"),
            429 => ("rate_limit_error", "rate_limit_error"),
            _ => ("server_error", "overloaded_error"),
        };
        let message = "The mock says no.";
        match self {
            Self::OpenAi => json!({"error": {"message": message, "type": openai, "param": null, "code": null}}),
            Self::Anthropic => json!({"type": "error", "error": {"type": anthropic, "message": message}}),
        }
    }
}

fn openai_head(object: &str) -> Value {
    json!({"id": "chatcmpl-1", "object": object, "created": 1_800_000_000, "model": "test-model"})
}

fn openai_usage() -> Value {
    let total = INPUT_TOKENS + OUTPUT_TOKENS;
    json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total})
}

fn openai_chunks(answer: &Answer, has_usage: bool) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(answer.words().map(|word| json!({"content": word})));
    for (index, call) in answer.calls.iter().enumerate() {
        let halves = call.halves().map(|half| json!({"function": {"arguments": half}}));
        let pieces = [call.for_openai("")].into_iter().chain(halves);
        deltas.extend(pieces.map(|piece| json!({"tool_calls": [with(piece, json!({"index": index}))]})));
    }
    let choice = |delta, reason| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let mut chunks = Vec::from_iter(deltas.into_iter().map(|delta| choice(delta, None)));
    chunks.push(choice(json!({}), Some(answer.stop_reason(Vendor::OpenAi))));
    if has_usage {
        chunks.push(json!({"choices": [], "usage": openai_usage()}));
    }
    chunks.into_iter().map(|chunk| with(openai_head("chat.completion.chunk"), chunk)).collect()
}

fn thinking(thought: &str, signature: &str) -> Value {
    json!({"type": "thinking", "thinking": thought, "signature": signature})
}

fn anthropic_message(content: Value, stop_reason: Option<&str>, output_tokens: u64) -> Value {
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "test-model", "content": content,
        "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": output_tokens},
    })
}

fn anthropic_events(answer: &Answer) -> Vec<Value> {
    let mut blocks = Vec::new();
    if let Some(thought) = &answer.thought {
        let signature = json!({"type": "signature_delta", "signature": format!("signed {thought}")});
        let deltas = vec![json!({"type": "thinking_delta", "thinking": thought}), signature];
        blocks.push((thinking("", ""), deltas));
    }
    if !answer.text.is_empty() {
        let deltas = answer.words().map(|word| json!({"type": "text_delta", "text": word}));
        blocks.push((json!({"type": "text", "text": ""}), Vec::from_iter(deltas)));
    }
    for call in &answer.calls {
        let deltas = call.halves().map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        blocks.push((call.for_anthropic(&json!({})), deltas.into()));
    }
    let mut events = vec![json!({"type": "message_start", "message": anthropic_message(json!([]), None, 1)})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop = json!({"stop_reason": answer.stop_reason(Vendor::Anthropic), "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}));
    events.push(json!({"type": "message_stop"}));
    events
}
