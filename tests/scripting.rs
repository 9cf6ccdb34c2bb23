//! The traps that TypeScript and Python have in common.

use crate::support::*;

/// Gives what handler code saw, having checked that a replay sees the same.
async fn seen(host: &Inside, id: &str) -> Value {
    until("the run waits", async || (host.run(id).await["waiting_on"][0]["type"] == "go").then_some(())).await;
    host.send(id, "go", 0).await;
    let mut output = host.output(id).await;
    assert_eq!(output["seen"], output["recorded"]);
    output["seen"].take()
}

/// The file and line of the quirks' one `out of range`, as a stack has them.
fn place(host: &Inside) -> String {
    let language = host.setup.language;
    let file = if language == "python" { "handler.py" } else { "handler.ts" };
    let source = std::fs::read_to_string(root().join(format!("tests/handlers/{language}/quirks/{file}"))).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("out of range")).unwrap();
    if language == "python" { format!("\"{file}\", line {line},") } else { format!("({file}:{line})") }
}

macro_rules! in_both {
    ($($tests:tt)*) => {
        mod typescript {
            use super::*;
            parked_and_evicted!(in typescript; $($tests)*);
        }
        mod python {
            use super::*;
            parked_and_evicted!(in python; $($tests)*);
        }
    };
}

in_both! {
    async fn promises_and_tasks_go_on_in_the_same_order_after_a_replay(host) {
        assert!(seen(&host, &host.quirk("order", json!({})).await).await.as_array().unwrap().len() > 18);
    }

    async fn a_body_s_draws_do_not_shift_those_of_handler_code_and_runs_draw_differently(host) {
        let ids = [host.quirk("draws", json!({})).await, host.start_handler("quirks", json!("draws")).await];
        let mut draws = std::collections::BTreeSet::new();
        for id in ids {
            draws.extend(seen(&host, &id).await.as_array().unwrap().iter().map(Value::to_string));
        }
        assert_eq!(draws.len(), 8);
    }

    async fn a_body_s_exception_looks_the_same_live_and_replayed(host) {
        let error = seen(&host, &host.quirk("body-error", json!({})).await).await;
        assert_eq!(json!([error[0], error[1]]), json!([true, "error"]));
        assert_mentions(&error[2], &["Error: out of range"]);
        assert_mentions(error[3].as_str().unwrap(), &[&place(&host)]);
    }

    async fn an_exception_blocks_the_run_and_shows_its_file_and_line(host) {
        let error = host.settled(&host.quirk("exception", json!({})).await, "blocked").await["error"].take();
        assert_mentions(&error, &["\"bug\"", "Error: out of range"]);
        assert_mentions(error["stack"].as_str().unwrap(), &[&place(&host)]);
    }

    async fn an_output_that_is_not_json_gets_a_plain_message(host) {
        let error = host.settled(&host.quirk("not-json", json!({})).await, "failed").await["error"].take();
        assert_mentions(&error, &["invalid-json", "the handler's output cannot be JSON: it holds a ", "; use a "]);
    }

    async fn the_language_s_own_timer_is_durable_and_a_body_s_ends_with_it(host) {
        let id = host.quirk("timers", json!({})).await;
        assert_eq!(column(host.parked(&id, 2).await["waiting_on"].as_array().unwrap(), "name"), json!(["timer"]));
        host.clock.advance(604_800_000);
        host.parked(&id, 4).await;
        host.send(&id, "go", 0).await;
        assert_eq!(host.output(&id).await, 604_800_000);
    }
}
