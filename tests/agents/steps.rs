//! Model calls and tool calls as steps: their chunks, their usage and their place in the journal.

use super::*;

with_each_adapter! {
    async fn each_call_is_a_step_and_each_message_is_in_the_journal_once(host) {
        let agent = Agent::on(&host).await;
        for (vendor, stream) in WAYS {
            let id = agent.ask(vendor, stream, json!({})).await;
            let first = agent.request(&id).await;
            assert_eq!((first.vendor(), first.json()["stream"] == true), (vendor, stream));
            assert_eq!(first.messages(), [SYSTEM, "user: Why?"]);
            first.answer(&says("Let me investigate.").and_calls(&[("lookup", "a")]));
            let [a] = agent.model.lookups(&host, &id, ["a"]).await;
            a.respond("apricot");
            agent.request(&id).await.answer(&calls(&[("lookup", "b")]));
            let [b] = agent.model.lookups(&host, &id, ["b"]).await;
            b.respond("blåbær 🫐");
            let last = agent.request(&id).await;
            let expected = [
                SYSTEM, "user: Why?", "assistant: Let me investigate.",
                "call lookup_a", "result of lookup_a: apricot", "call lookup_b", "result of lookup_b: blåbær 🫐",
            ];
            assert_eq!(last.messages(), expected);
            last.answer(&says("Because of fruit 🍑."));

            let run = agent.settled(&id, "completed").await;
            assert_eq!(json!([run["output"], run["usage"]]), json!(["Because of fruit 🍑.", usage_of(3)]));
            let steps = host.list(&format!("/v1/runs/{id}/steps")).await;
            assert_eq!(column(&steps, "name"), json!(["model", "lookup", "model", "lookup", "model"]));
            assert_eq!(steps[0]["usage"], usage_of(1));
            let shown: &[&str] = if stream { &["Let me investigate.", "Because of fruit 🍑."] } else { &[] };
            assert_eq!(texts_shown(&host, &id).await.0, shown);
            let journal = journal_text(&host, &id).await;
            for (text, times) in [("terse", 0), ("Why?", 0), ("investigate", 1), ("apricot", 1), ("fruit", 1)] {
                assert_eq!(journal.matches(text).count(), times, "{text}");
            }
        }
        host.is_consistent().await;
    }

    async fn tools_that_are_called_together_overlap_and_fail_apart(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            agent.request(&id).await.answer(&calls(&[("lookup", "a"), ("lookup", "b"), ("lookup", "c")]));
            let [a, b, c] = agent.model.lookups(&host, &id, ["a", "b", "c"]).await;
            c.respond("third");
            host.entry(&id, "step.completed", 2).await;
            b.respond(http::StatusCode::SERVICE_UNAVAILABLE);
            agent.retries(&id, 1).await;
            let [b] = agent.model.lookups(&host, &id, ["b"]).await;
            b.respond("second");
            host.entry(&id, "step.completed", 3).await;
            a.respond("first");

            // The wait makes the handler replay results that came in another order than their calls.
            let results = ["result of lookup_a: first", "result of lookup_b: second", "result of lookup_c: third"];
            agent.request(&id).await.ends_with(&results).answer(&calls(&[("approve", "x")]));
            approve(&host, &id, &prompts(&host, &id, 1).await[0], true).await;
            let all = [&results[..], &["call approve_x", "result of approve_x: approved"]].concat();
            agent.request(&id).await.ends_with(&all).answer(&says("Done."));
            assert_eq!(agent.output(&id).await, "Done.");
        }
    }

    async fn a_budget_stops_an_agent_until_it_is_raised(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            let input = json!({"api": agent.model.origin, "question": "Why?", "stream": stream});
            let budget = json!({"output_tokens": replies::OUTPUT_TOKENS});
            let start = json!({"handler": "agent", "input": input, "budget": budget});
            let id = host.post("/v1/runs", start).await.expect(201)["id"].as_str().unwrap().to_owned();
            agent.request(&id).await.answer(&calls(&[("lookup", "a")]));
            agent.request(&id).await.respond("apricot");
            agent.request(&id).await.answer(&calls(&[("lookup", "b")]));
            let run = agent.model.stays_quiet(while_open(&host, &id, host.reaches(&id, "paused"))).await;
            assert_eq!(run["usage"], usage_of(2));
            assert_mentions(&run["pause_reason"], &["output_tokens"]);

            host.order(&id, "resume", json!({"budget": {"output_tokens": 100}})).await;
            let [b] = agent.model.lookups(&host, &id, ["b"]).await;
            b.respond("banana");
            agent.request(&id).await.answer(&says("Done."));
            assert_eq!(agent.settled(&id, "completed").await["usage"], usage_of(3));
        }
    }

    async fn a_cancel_or_an_interrupt_in_mid_reply_ends_the_request_and_the_agent(host) {
        let agent = Agent::on(&host).await;
        for vendor in Vendor::BOTH {
            let id = agent.ask(vendor, true, json!({"interrupt_on": "stop"})).await;
            let reply = agent.request(&id).await.begin(&says("Half of it")).through("Half");
            has_emitted(&host, &id, 0, 1).await;
            host.send(&id, "stop", 0).await;
            assert_eq!(agent.settled(&id, "failed").await["error"]["code"], "interrupted");
            reply.loses_its_reader().await;

            let id = agent.ask(vendor, true, json!({})).await;
            let reply = agent.request(&id).await.begin(&says("Half of it")).through("Half");
            has_emitted(&host, &id, 0, 1).await;
            host.order(&id, "cancel", json!({"force": true})).await;
            agent.settled(&id, "cancelled").await;
            reply.loses_its_reader().await;

            let id = agent.ask(vendor, true, json!({})).await;
            agent.request(&id).await.refuse(429, Some("3600"));
            agent.backs_off(&id, 1).await;
            host.order(&id, "cancel", json!({})).await;
            assert_eq!(agent.settled(&id, "cancelled").await["cleaned_up"], true);

            // Without force, the open attempt ends first. The tool that it asks for must not run.
            let id = agent.ask(vendor, true, json!({})).await;
            let answer = says("Half of it").and_calls(&[("lookup", "a")]);
            let reply = agent.request(&id).await.begin(&answer).through("Half");
            has_emitted(&host, &id, 0, 1).await;
            host.order(&id, "cancel", json!({})).await;
            reply.finish();
            let run = agent.settled(&id, "cancelled").await;
            assert_eq!(json!([run["cleaned_up"], run["output"], run["usage"]]), json!([true, null, usage_of(1)]));
        }
    }
}
