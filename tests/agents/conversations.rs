//! Chats, which keep their messages across turns and continuations.

use std::time::Duration;

use super::*;

/// The host checks for expired entries ten times in this period, in real time.
const RETENTION_MS: u64 = 1000;

struct Chat<'a> {
    agent: &'a Agent<'a>,
    id: String,
    keep: usize,
    /// The messages of each turn so far.
    turns: Vec<Vec<String>>,
}

impl<'a> Chat<'a> {
    async fn start(agent: &'a Agent<'a>, input: Value) -> Self {
        let keep = input["keep"].as_u64().map_or(usize::MAX, |keep| keep as usize);
        Self { agent, id: agent.start(input).await, keep, turns: Vec::new() }
    }

    /// Returns the next model call, having checked that it has the kept turns, and then the current one.
    async fn model_call(&self, current: &[String]) -> Request {
        let request = self.agent.request(&self.id).await;
        let kept = self.turns[self.turns.len().saturating_sub(self.keep)..].concat();
        let (seen, expected) = (request.messages(), [&[SYSTEM.into()], &kept[..], current].concat());
        let briefly = |lines: &[String]| Vec::from_iter(lines.iter().map(|line| format!("{line:.40}")));
        assert!(seen == expected, "the model saw {:#?}, and not {:#?}", briefly(&seen), briefly(&expected));
        request
    }

    /// Plays a turn with one tool call. The question, the tool's result and the reply each end with `padding`.
    async fn turn(&mut self, padding: &str) {
        let number = self.turns.len() + 1;
        let [question, result, reply] =
            ["question", "result", "reply"].map(|kind| format!("{kind}-{number}.{padding}"));
        self.agent.host.send(&self.id, "message", &*question).await;
        let mut messages = vec![format!("user: {question}")];
        self.model_call(&messages).await.answer(&calls(&[("lookup", &number.to_string())]));
        self.agent.request(&self.id).await.respond(result.clone());
        messages.extend([format!("call lookup_{number}"), format!("result of lookup_{number}: {result}")]);
        self.model_call(&messages).await.answer(&says(&reply));
        messages.push(format!("assistant: {reply}"));
        self.turns.push(messages);
        self.waits().await;
    }

    /// Waits until the run is parked for the next message, so that a host without parked instances replays it.
    async fn waits(&self) {
        let (host, id) = (self.agent.host, &self.id);
        let is_waiting = async || {
            let has_answered = host.state(id).await["turns"] == self.turns.len();
            (has_answered && host.run(id).await["status"] == "waiting").then_some(())
        };
        self.agent.model.stays_quiet(while_open(host, id, until("the turn ends", is_waiting))).await;
    }

    async fn end(&self) {
        self.agent.host.send(&self.id, "message", Value::Null).await;
        assert_eq!(self.agent.output(&self.id).await, self.turns.len());
    }

    async fn has_each_message_once(&self) {
        let journal = journal_text(self.agent.host, &self.id).await;
        for number in 1..=self.turns.len() {
            for kind in ["question", "result", "reply"] {
                assert_eq!(journal.matches(&format!("{kind}-{number}.")).count(), 1, "{kind} {number}");
            }
        }
    }

    /// Returns the size of each continuation's input.
    async fn saved_sizes(&self) -> Vec<usize> {
        let entries = self.agent.host.entries(&self.id, "run.continued").await;
        entries.iter().map(|entry| entry["input"].to_string().len()).collect()
    }
}

with_each_adapter! {
    async fn a_conversation_outgrows_a_payload_and_the_model_sees_all_of_it(host) {
        let agent = Agent::on(&host).await;
        let mut chat = Chat::start(&agent, json!({"continue_every": 4})).await;
        // Each save has over 1 MiB. A reply is one delta, which is larger than a chunk may be.
        let padding = "xé".repeat(33_000);
        for _ in 0..9 {
            chat.turn(&padding).await;
        }
        chat.end().await;
        assert!(chat.turns.concat().concat().len() > 2 * MIB);
        let sizes = chat.saved_sizes().await;
        assert!(sizes.len() == 2 && sizes[1] < 1000, "{sizes:?}");
        chat.has_each_message_once().await;
        let replies = (1..=9).map(|number| format!("reply-{number}.{padding}"));
        assert!(texts_shown(&host, &chat.id).await.0.into_iter().eq(replies));
        host.is_consistent().await;
    }

    async fn a_bounded_context_has_the_last_whole_turns_and_its_saved_form_stays_small(host) {
        let agent = Agent::on(&host).await;
        for (vendor, stream, every) in [(Vendor::OpenAi, true, 1), (Vendor::Anthropic, false, 4)] {
            let input = json!({"vendor": vendor, "stream": stream, "keep": 3, "continue_every": every});
            let mut chat = Chat::start(&agent, input).await;
            for _ in 0..9 {
                chat.turn("").await;
            }
            chat.end().await;
            chat.has_each_message_once().await;
            let sizes = chat.saved_sizes().await;
            // Counts and sizes may gain a digit.
            assert!(sizes[sizes.len() - 1] <= sizes[sizes.len() / 2 - 1] + 10, "{sizes:?}");
        }
    }

    async fn a_signed_thought_goes_back_to_the_model_and_is_no_chunk(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            let input = json!({"vendor": "anthropic", "stream": stream, "continue_every": 2});
            let mut chat = Chat::start(&agent, input).await;
            host.send(&chat.id, "message", "Why?").await;
            chat.model_call(&["user: Why?".into()]).await.answer(&says("Because.").after_thinking("hmm"));
            chat.turns.push(["user: Why?", "thought hmm, signed hmm", "assistant: Because."].map(String::from).into());
            chat.waits().await;
            // The first of these has the thought from a replay, and the second from a blob.
            chat.turn("").await;
            chat.turn("").await;
            chat.end().await;
            assert!(!texts_shown(&host, &chat.id).await.0.concat().contains("hmm"));
        }
    }

    async fn a_conversation_says_when_to_continue_and_outlasts_retention(host) {
        let retention = Some(Duration::from_millis(RETENTION_MS));
        let setup = Setup { retention, poll_period: Some(Duration::from_millis(10)), ..host.setup.clone() };
        let host = Inside::new(setup).await;
        let agent = Agent::on(&host).await;
        let mut chat = Chat::start(&agent, json!({})).await;
        while chat.saved_sizes().await.len() < 2 {
            assert!(chat.turns.len() < 100, "the conversation has not asked to continue twice");
            chat.turn("").await;
        }

        // This blob has no holder, so its removal shows that the host has swept since the trim.
        let first_save = host.entry(&chat.id, "run.continued", 1).await["seq"].as_u64().unwrap();
        host.clock.advance(RETENTION_MS);
        until("the run is trimmed", async || (host.row(&chat.id).await.kept_from > first_save).then_some(())).await;
        let unheld = host.call("POST", "/v1/blobs", "unheld").await.expect(201)["$blob"].take();
        host.clock.advance(2 * DAY_MS);
        let path = format!("/v1/blobs/{}", unheld.as_str().unwrap());
        until("the host sweeps", async || (host.get(&path).await.status == 404).then_some(())).await;
        chat.turn("").await;
        chat.end().await;
    }
}
