//! Tools that run as handler code, and wait for an approval, a worker or a child.

use super::*;

with_each_adapter! {
    async fn approvals_wait_for_days_beside_a_worker_and_a_child(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            let tools = [("approve", "pay"), ("work", "print"), ("delegate", "how"), ("approve", "ship")];
            agent.request(&id).await.answer(&calls(&tools));

            // All four are open at once.
            let of_child = agent.request(&id).await;
            let (waits, task) = (prompts(&host, &id, 2).await, host.task("work").await);
            assert_eq!(of_child.messages(), [SYSTEM, "user: how"]);
            assert_eq!(json!([column(&waits, "prompt"), task["input"]]), json!([["pay", "ship"], "print"]));
            of_child.answer(&says("Like so."));
            host.entry(&id, "child.ended", 1).await;
            host.complete(&task, "printed").await.has(204);

            host.clock.advance(3 * DAY_MS);
            approve(&host, &id, &waits[1], false).await;
            host.entry(&id, "event.consumed", 1).await;
            host.clock.advance(3 * DAY_MS);
            approve(&host, &id, &prompts(&host, &id, 1).await[0], true).await;
            let results = [
                "result of approve_pay: approved", "result of work_print: printed",
                "result of delegate_how: Like so.", "result of approve_ship: refused",
            ];
            agent.request(&id).await.ends_with(&results).answer(&says("Done."));
            let run = agent.settled(&id, "completed").await;
            assert_eq!(json!([run["output"], run["usage"]]), json!(["Done.", usage_of(3)]));
        }
        host.is_consistent().await;
    }

    async fn a_cancel_or_a_bug_in_a_durable_tool_never_reaches_the_model(host) {
        let agent = Agent::on(&host).await;
        for stream in [true, false] {
            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            agent.request(&id).await.answer(&calls(&[("approve", "pay"), ("approve", "ship")]));
            prompts(&host, &id, 2).await;
            host.order(&id, "cancel", json!({})).await;
            let run = agent.settled(&id, "cancelled").await;
            assert_eq!(json!([run["cleaned_up"], run["output"]]), json!([true, null]));

            // The run must not wait for the approval, since the agent has failed whatever the answer is.
            let id = agent.ask(Vendor::OpenAi, stream, json!({})).await;
            agent.request(&id).await.answer(&calls(&[("approve", "pay"), ("broken", "a")]));
            assert_mentions(&agent.settled(&id, "blocked").await["error"]["message"], &["broken: a"]);
        }
    }
}
