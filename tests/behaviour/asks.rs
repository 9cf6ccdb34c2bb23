//! Answering asks: `onAsk` and `finishAsks`.

use crate::support::*;

pub fn on_ask(event_type: &str, more: Value) -> Value {
    with(json!({"op": "on_ask", "type": event_type}), more)
}

fn woken() -> Value {
    json!({"op": "woken"})
}

fn finish_asks() -> Value {
    json!({"op": "finish_asks"})
}

fn then(ops: Value) -> Value {
    json!({"op": "continue", "ops": ops})
}

/// A payload whose answer waits for the event `go`.
fn held() -> Value {
    json!({"ops": [wait("go")]})
}

/// An ask whose outcome can be fetched later, since its key makes each repeat the same ask.
struct OpenAsk<'a> {
    run: &'a str,
    request: Value,
}

impl<'a> OpenAsk<'a> {
    /// Returns once the ask is in the run's mailbox. Its answer must be unable to end yet.
    async fn new(host: &Api, run: &'a str, event_type: &str, payload: impl Into<Value>) -> Self {
        let payload = payload.into();
        let request = json!({"type": event_type, "idempotency_key": payload.to_string(), "payload": payload});
        host.ask_with(run, &request, "0s").await.has(202);
        Self { run, request }
    }

    async fn outcome(&self, host: &Api) -> Reply {
        host.ask_with(self.run, &self.request, "60s").await
    }

    async fn reply(&self, host: &Api) -> Value {
        self.outcome(host).await.expect(200)["reply"].take()
    }
}

in_every_setup! {
    async fn an_answer_runs_steps_and_replies_or_refuses_and_its_memory_survives_replay(host) {
        for edition in [1, 2] {
            if edition > 1 {
                host.deploy_probe(json!({"edition": edition})).await;
            }
            let id = host.start(json!([on_ask("q", json!({"ops": [named("look up")]})), wait("end")])).await;
            let reply = host.ask(&id, "q", "first").await.expect(200)["reply"].take();
            assert_eq!(reply, json!({"payload": "first", "count": 1, "results": ["look up"]}));
            host.parked(&id, 4).await;
            let refusal = host.ask(&id, "q", json!({"refuse": "sold-out", "ops": []})).await.refused(422, "sold-out");
            assert_eq!(refusal["detail"], "refused");
            host.parked(&id, 5).await;
            assert_eq!(host.ask(&id, "q", Value::Null).await.expect(200)["reply"]["count"], 3);

            host.send(&id, "end", 0).await;
            assert_eq!(host.output(&id).await, json!([null, {"payload": 0}]));
            assert_eq!(host.entries(&id, "ask.answered").await.len(), 3);
            assert_eq!(host.entries(&id, "step.completed").await.len(), 2);
            assert_eq!(host.logs(&id).await, json!([]));
        }
    }

    async fn asks_of_one_type_go_in_order_and_those_of_another_go_beside_them(host) {
        let id = host.start(json!([on_ask("slow", json!({})), on_ask("quick", json!({})), wait("end")])).await;
        let first = OpenAsk::new(&host, &id, "slow", held()).await;
        let second = OpenAsk::new(&host, &id, "slow", 2).await;
        let third = OpenAsk::new(&host, &id, "slow", 3).await;
        host.parked(&id, 4).await;
        assert_eq!(host.ask(&id, "quick", 0).await.expect(200)["reply"]["count"], 1);
        host.send(&id, "go", "on").await;
        assert_eq!(third.reply(&host).await, json!({"payload": 3, "count": 3, "results": []}));
        assert_eq!(second.reply(&host).await["count"], 2);
        assert_eq!(first.reply(&host).await["results"], json!([{"payload": "on"}]));
        assert_eq!(column(&host.entries(&id, "ask.answered").await, "type"), json!(["quick", "slow", "slow", "slow"]));
    }

    async fn a_plain_event_runs_the_answer_and_a_plain_wait_gives_none(host) {
        let id = host.start(json!([on_ask("q", json!({})), wait("plain"), wait("end")])).await;
        host.send(&id, "q", json!({"ops": [named("for the event")], "refuse": "unheard"})).await;
        assert_eq!(host.ask(&id, "q", 0).await.expect(200)["reply"]["count"], 2);
        assert_eq!(column(&host.entries(&id, "step.completed").await, "name"), json!(["for the event"]));
        host.ask(&id, "plain", 0).await.refused(409, "not-answered");
    }

    async fn a_type_has_one_answer_until_the_asks_are_finished_and_a_body_can_change_neither(host) {
        let in_body = |op| json!({"op": "step", "do": op, "attempts": 1});
        let listen = on_ask("q", json!({}));
        let ops = json!([
            listen, listen, on_ask("", json!({})), in_body(on_ask("other", json!({}))), in_body(finish_asks()),
            finish_asks(), on_ask("q", json!({"wake": true, "ops": [step("new")]})), woken(),
        ]);
        let id = host.start(ops).await;
        host.parked(&id, 4).await;
        assert_eq!(host.ask(&id, "q", 0).await.expect(200)["reply"]["results"], json!(["new"]));
        let expected = json!([null, "invalid-option", "invalid-name", "in-body", "in-body", null, null, null]);
        assert_eq!(errors(&host.output(&id).await), expected);
    }

    async fn a_bug_in_an_answer_blocks_the_run_and_fixed_code_answers_the_same_ask(host) {
        let ops = |more| json!([on_ask("q", with(json!({"ops": [named("kept")]}), more)), wait("end")]);
        let id = host.parked_on(ops(json!({"bug": true})), 2).await;
        let ask = OpenAsk::new(&host, &id, "q", 1).await;
        assert_eq!(host.settled(&id, "blocked").await["error"]["code"], "bug");
        host.change_to(ops(json!({}))).await;
        assert_eq!(host.upgrade(json!({})).await["moved"], json!([id]));
        host.order(&id, "resume", json!({})).await;
        assert_eq!(ask.reply(&host).await, json!({"payload": 1, "count": 1, "results": ["kept"]}));
        host.send(&id, "end", 0).await;
        assert_eq!(host.output(&id).await, json!([null, {"payload": 0}]));
        assert_eq!(host.entries(&id, "step.started").await.len(), 1);
    }

    async fn a_mistake_in_an_answer_blocks_the_run_before_the_code_that_it_woke_goes_on(host) {
        let denied = json!({"ops": [{"op": "call", "task": "t", "queue": "closed", "on_failure": []}]});
        let refusing = json!({"refuse": "invalid-option"});
        for (more, code) in [(json!({"bug": true}), "bug"), (refusing, "invalid-option"), (denied, "queue-denied")] {
            let id = host.start(json!([on_ask("q", with(more, json!({"wake": true}))), woken(), then(json!([]))])).await;
            OpenAsk::new(&host, &id, "q", 1).await;
            assert_eq!(host.settled(&id, "blocked").await["error"]["code"], code);
            assert_eq!(host.entries(&id, "ask.answered").await.len(), 0);
        }
    }

    async fn the_end_of_the_run_closes_its_open_asks_unless_it_finishes_them(host) {
        let id = host.start(json!([on_ask("q", json!({})), wait("end")])).await;
        let (under_way, unread) = (OpenAsk::new(&host, &id, "q", held()).await, OpenAsk::new(&host, &id, "q", 2).await);
        host.parked(&id, 3).await;
        host.send(&id, "end", 0).await;
        host.output(&id).await;
        under_way.outcome(&host).await.refused(409, "run-ended");
        unread.outcome(&host).await.refused(409, "run-ended");

        let id = host.start(json!([on_ask("q", json!({})), on_ask("idle", json!({})), wait("end"), finish_asks()])).await;
        let (under_way, unread) = (OpenAsk::new(&host, &id, "q", held()).await, OpenAsk::new(&host, &id, "q", 2).await);
        host.parked(&id, 4).await;
        host.send(&id, "end", 0).await;
        until("only the answer waits", async || (host.parked(&id, 4).await["waiting_on"][1].is_null()).then_some(())).await;
        let late = OpenAsk::new(&host, &id, "idle", 3).await;
        host.send(&id, "go", 0).await;
        assert_eq!(under_way.reply(&host).await["count"], 1);
        assert_eq!(host.output(&id).await, json!([null, null, {"payload": 0}, null]));
        unread.outcome(&host).await.refused(409, "run-ended");
        late.outcome(&host).await.refused(409, "run-ended");
        assert_eq!(host.logs(&id).await, json!([]));
    }

    async fn a_race_that_finishing_the_asks_loses_spares_the_answer(host) {
        let id = host.start(json!([on_ask("q", json!({})), wait("stop"), race(json!([finish_asks(), wait("enough")])), wait("end")])).await;
        let ask = OpenAsk::new(&host, &id, "q", held()).await;
        host.parked(&id, 3).await;
        host.send(&id, "stop", 0).await;
        host.send(&id, "enough", 0).await;
        host.parked(&id, 5).await;
        host.send(&id, "go", 1).await;
        assert_eq!(ask.reply(&host).await["results"], json!([{"payload": 1}]));
    }

    async fn an_unread_ask_carries_over_continuing_and_one_under_way_needs_finishing(host) {
        for finishes in [false, true] {
            let next = then(json!([on_ask("q", json!({"ops": [step("next")]})), wait("end")]));
            let last = if finishes { in_order(json!([finish_asks(), next])) } else { next };
            let id = host.start(json!([on_ask("q", json!({})), wait("continue"), last])).await;
            let (under_way, unread) = (OpenAsk::new(&host, &id, "q", held()).await, OpenAsk::new(&host, &id, "q", 2).await);
            host.parked(&id, 3).await;
            host.send(&id, "continue", 0).await;
            if finishes {
                host.entry(&id, "event.consumed", 2).await;
                host.send(&id, "go", 0).await;
                assert_eq!(under_way.reply(&host).await["count"], 1);
            } else {
                under_way.outcome(&host).await.refused(409, "not-answered");
            }
            assert_eq!(unread.reply(&host).await, json!({"payload": 2, "count": 1, "results": ["next"]}));
        }
    }

    async fn an_answer_is_given_though_the_code_that_it_wakes_ends_or_continues_at_once(host) {
        for edition in [1, 2] {
            if edition > 1 {
                host.deploy_probe(json!({"edition": edition})).await;
            }
            for ops in [json!([]), json!([step(1)])] {
                let listen = on_ask("q", json!({"wake": true, "ops": ops}));
                let id = host.start(json!([listen, woken()])).await;
                assert_eq!(host.ask(&id, "q", 1).await.expect(200)["reply"]["payload"], 1);
                assert_eq!(host.output(&id).await, json!([null, null]));

                let id = host.start(json!([listen, woken(), then(json!([step("next")]))])).await;
                host.ask(&id, "q", json!({"refuse": "no"})).await.refused(422, "no");
                assert_eq!(host.output(&id).await, json!(["next"]));
                assert_eq!(host.logs(&id).await, json!([]));
            }
        }
    }

    async fn a_cancel_ends_the_listeners_and_a_handler_that_waits_only_for_them(host) {
        let passes_it_on = json!({"ops": [with(wait("go"), json!({"on_failure": []}))]});
        let id = host.start(json!([on_ask("idle", json!({})), on_ask("q", passes_it_on), woken()])).await;
        let ask = OpenAsk::new(&host, &id, "q", 1).await;
        host.parked(&id, 3).await;
        host.order(&id, "cancel", json!({"reason": "sold out"})).await;
        let run = host.settled(&id, "cancelled").await;
        assert_eq!(json!([run["cleaned_up"], run["error"]["message"]]), json!([true, "the run was cancelled: sold out"]));
        ask.outcome(&host).await.refused(409, "not-answered");
    }

    async fn another_failure_with_the_cancel_s_code_ends_no_listener(host) {
        let id = host.start(json!([on_ask("q", json!({})), wait("end")])).await;
        host.ask(&id, "q", json!({"refuse": "cancelled"})).await.refused(422, "cancelled");
        assert_eq!(host.ask(&id, "q", 0).await.expect(200)["reply"]["count"], 2);
    }

    async fn clean_up_goes_on_after_a_cancel_has_ended_the_listeners_and_may_add_another(host) {
        let ops = json!([on_ask("q", json!({})), wait("end"), finish_asks(), named("undo"), on_ask("q", json!({"wake": true})), woken()]);
        let id = host.start(ops).await;
        host.parked(&id, 2).await;
        host.order(&id, "cancel", json!({})).await;
        host.parked(&id, 4).await;
        assert_eq!(host.ask(&id, "q", 1).await.expect(200)["reply"]["count"], 1);
        let run = host.settled(&id, "cancelled").await;
        assert_eq!(errors(&run["output"]), json!([null, "cancelled", null, null, null, null]));
        assert_eq!(run["cleaned_up"], true);
    }

    async fn an_answer_and_the_handler_go_on_while_the_other_s_body_is_open(host) {
        let mock = Mock::new().await;
        host.deploy_probe(with(mock.allowed(), json!({"edition": 2}))).await;
        let ops = json!([on_ask("q", json!({})), mock.held("main", json!({})), named("after"), finish_asks()]);
        let id = host.start(ops).await;
        mock.is_holding(&["main"]).await;
        assert_eq!(host.ask(&id, "q", json!({"ops": [step(1)]})).await.expect(200)["reply"]["results"], json!([1]));
        let ask = OpenAsk::new(&host, &id, "q", json!({"ops": [mock.held("answer", json!({}))]})).await;
        mock.is_holding(&["answer"]).await;
        mock.let_through("main");
        host.entry(&id, "step.completed", 3).await;
        mock.let_through("answer");
        assert_eq!(ask.reply(&host).await["results"], json!(["answer"]));
        assert_eq!(host.output(&id).await, json!([null, "main", "after", null]));
    }
}

async fn after_a_sigkill_an_answer_keeps_its_reply_and_one_under_way_goes_on(language: &str) {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", &format!("probe-{language}"), with(mock.allowed(), json!({"edition": 2}))).await;
    let id = host.start(json!([on_ask("q", json!({})), wait("end")])).await;
    let drawing = json!({"type": "q", "payload": {"ops": [{"op": "step", "do": "entropy"}]}, "idempotency_key": "k"});
    let answered = host.ask_with(&id, &drawing, "60s").await.expect(200);
    let under_way = OpenAsk::new(&host, &id, "q", json!({"ops": [mock.held("slow", json!({"delay_ms": 0}))]})).await;
    mock.is_holding(&["slow"]).await;
    host.sigkill().await;

    let host = folder.serve(&[]).await;
    mock.let_through("slow");
    let reply = under_way.reply(&host).await;
    assert_eq!(json!([reply["count"], reply["results"]]), json!([2, ["slow"]]));
    assert_eq!(host.ask_with(&id, &drawing, "60s").await.expect(200), answered);
    assert_eq!(host.entries(&id, "ask.answered").await.len(), 2);
}

in_each_language!(after_a_sigkill_an_answer_keeps_its_reply_and_one_under_way_goes_on: rust, typescript, python);
