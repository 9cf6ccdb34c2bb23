//! Failures of the vendor and of tools. The mock fails a test at any request that the test does not expect, so these
//! tests also show that only the step retries.

use super::*;

const HOUR_MS: u64 = 60 * 60 * 1000;
const STEP_TIMEOUT_MS: u64 = 300_000;

with_each_adapter! {
    async fn a_refusal_fails_the_run_after_one_request(host) {
        let agent = Agent::on(&host).await;
        for (vendor, stream) in WAYS {
            for status in [400, 401] {
                let id = agent.ask(vendor, stream, json!({})).await;
                agent.request(&id).await.refuse(status, None);
                let error = agent.settled(&id, "failed").await["error"].take();
                assert_eq!(error["details"]["status"], status, "{error}");
                assert_mentions(&error["message"], &["The mock says no."]);
            }
        }
    }

    async fn a_passing_error_is_retried_by_the_step_alone_and_after_retry_after(host) {
        let agent = Agent::on(&host).await;
        for (vendor, stream) in WAYS {
            let id = agent.ask(vendor, stream, json!({})).await;
            agent.request(&id).await.refuse(429, Some("3600"));
            let entry = agent.retries(&id, 1).await;
            let delay_ms = millis(&entry["retry_at"]) - millis(&entry["at"]);
            assert!((HOUR_MS..=HOUR_MS * 6 / 5).contains(&delay_ms), "{entry}");
            agent.request(&id).await.answer(&says("Done."));
            let run = agent.settled(&id, "completed").await;
            assert_eq!(json!([run["output"], run["usage"]]), json!(["Done.", usage_of(1)]));

            let id = agent.ask(vendor, stream, json!({"attempts": 3})).await;
            for failures in 1..=2 {
                agent.request(&id).await.refuse(500, None);
                agent.retries(&id, failures).await;
            }
            agent.request(&id).await.refuse(500, None);
            let error = agent.settled(&id, "failed").await["error"].take();
            assert_eq!(error["details"]["status"], 500, "{error}");
        }
    }

    async fn a_proxy_s_page_half_a_body_and_a_silent_model_are_retried(host) {
        let agent = Agent::on(&host).await;
        for (vendor, stream) in WAYS {
            let id = agent.ask(vendor, stream, json!({"attempts": 5})).await;
            let page = axum::response::Html("<h1>Bad gateway</h1>");
            agent.request(&id).await.respond((http::StatusCode::BAD_GATEWAY, page));
            assert_eq!(agent.retries(&id, 1).await["error"]["code"], "http-502");
            agent.request(&id).await.respond(page);
            agent.retries(&id, 2).await;

            let request = agent.request(&id).await;
            if stream {
                drop(request.begin(&says("Half of it")).through("Half").and_a_half());
            } else {
                request.respond(([("content-type", "application/json")], r#"{"id": "ha"#));
            }
            agent.retries(&id, 3).await;

            let _unanswered = agent.request(&id).await;
            host.clock.advance(STEP_TIMEOUT_MS);
            let entry = host.as_time_passes(host.entry(&id, "step.retrying", 4)).await;
            assert_eq!(entry["error"]["code"], "timeout");
            host.clock.advance(1000);
            agent.request(&id).await.answer(&says("Done."));
            assert_eq!(agent.output(&id).await, "Done.");
        }
    }

    async fn a_stream_that_stops_short_is_retried_and_its_text_is_replaced(host) {
        let agent = Agent::on(&host).await;
        let endings: [fn(model::Streaming); 3] = [drop, |reply| reply.break_connection(), |reply| reply.fail(529)];
        for vendor in Vendor::BOTH {
            let id = agent.ask(vendor, true, json!({"attempts": 5})).await;
            for (end, attempt) in endings.into_iter().zip(1..) {
                let reply = agent.request(&id).await.begin(&says("Half of it")).through("Half");
                has_emitted(&host, &id, 0, attempt).await;
                end(reply);
                agent.retries(&id, attempt as usize).await;
            }
            // The call is whole, but the reply has not said that it is over. So the tool must not run.
            drop(agent.request(&id).await.begin(&calls(&[("lookup", "unfinished")])).through(r#"unfinished\"}"#));
            agent.retries(&id, 4).await;
            agent.request(&id).await.ends_with(&[SYSTEM, "user: Why?"]).answer(&says("All of it"));
            assert_eq!(agent.output(&id).await, "All of it");
            assert_eq!(texts_shown(&host, &id).await, (vec!["All of it".into()], 4));

            let id = agent.ask(vendor, true, json!({"attempts": 1})).await;
            drop(agent.request(&id).await.begin(&says("Half of it")).through("Half"));
            agent.settled(&id, "failed").await;

            let id = agent.ask(vendor, true, json!({})).await;
            agent.request(&id).await.begin(&says("Half of it")).through("Half").fail(400);
            assert_mentions(&agent.settled(&id, "failed").await["error"]["message"], &["The mock says no."]);
        }
    }

    async fn a_tool_s_failure_goes_where_its_framework_sends_it(host) {
        let agent = Agent::on(&host).await;
        // The AI SDK tells the model, and Pydantic AI raises the error.
        let tells_model = host.setup.language == "typescript";
        for stream in [true, false] {
            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            agent.request(&id).await.answer(&calls(&[("lookup", "a")]));
            agent.request(&id).await.respond(http::StatusCode::SERVICE_UNAVAILABLE);
            agent.retries(&id, 1).await;
            agent.request(&id).await.respond(http::StatusCode::SERVICE_UNAVAILABLE);
            if tells_model {
                let live = agent.request(&id).await;
                let messages = live.messages();
                assert_mentions(messages.last().unwrap(), &["result of lookup_a: ", "503"]);
                live.answer(&calls(&[("approve", "x")]));
                approve(&host, &id, &prompts(&host, &id, 1).await[0], true).await;
                let replayed = agent.request(&id).await;
                assert_eq!(replayed.messages()[..messages.len()], messages);
                replayed.answer(&says("Sorry."));
                assert_eq!(agent.output(&id).await, "Sorry.");
            } else {
                assert_eq!(agent.settled(&id, "failed").await["error"]["code"], "http-503");
            }

            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            agent.request(&id).await.answer(&calls(&[("approve", "pay"), ("delegate", "how")]));
            agent.request(&id).await.refuse(401, None);
            if tells_model {
                host.entry(&id, "child.returned", 1).await;
                approve(&host, &id, &prompts(&host, &id, 1).await[0], true).await;
                let request = agent.request(&id).await;
                assert_mentions(request.messages().pop().unwrap(), &["result of delegate_how: ", "The mock says no."]);
                request.answer(&says("Sorry."));
                assert_eq!(agent.output(&id).await, "Sorry.");
            } else {
                assert_eq!(agent.settled(&id, "failed").await["error"]["details"]["status"], 401);
            }
        }
    }

    async fn the_model_hears_of_its_own_mistake_in_a_tool_call(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            // The second has no tool's name, and no name that a step may have.
            for (tool, hint) in [("lookup", "text"), ("look\nup", "lookup")] {
                let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
                agent.request(&id).await.answer(&says("").and_call("bad", tool, json!({"wrong": 1})));
                let again = agent.request(&id).await;
                assert_mentions(again.messages().pop().unwrap(), &["result of bad: ", hint]);
                again.answer(&says("Sorry."));
                assert_eq!(agent.output(&id).await, "Sorry.");
            }
        }
    }
}
