//! What is particular to the adapter for Pydantic AI. `tests/agents` has what it shares with TypeScript's.

use super::libraries::Project;
use super::tools::{run, tools};
use crate::support::*;

impl Project {
    /// Checks a flow's output and its steps. The flow itself checks that a replay gives it the same values.
    async fn replays(&self, flow: &str, output: Value, steps: &str) -> String {
        let id = self.start(flow, ()).await;
        self.awaits_replay(&id).await;
        assert_eq!(self.host.output(&id).await, output, "{flow}");
        let completed = column(&self.host.entries(&id, "step.completed").await, "name");
        assert_eq!(completed, json!(Vec::from_iter(steps.split(' ').chain(["live"]))), "{flow}");
        assert_eq!(self.host.logs(&id).await, json!([]), "{flow}");
        id
    }

    async fn awaits_replay(&self, id: &str) {
        until("the flow waits for its replay", async || {
            let run = self.host.get(&format!("/v1/runs/{id}")).await.expect(200);
            assert!(run["error"].is_null(), "{}", run["error"]);
            (run["status"] == "waiting" && run["waiting_on"][0]["name"] == "replay").then_some(())
        })
        .await;
        self.host.send(id, "replay", ()).await;
    }

    async fn the_framework_s_features_work(&self) {
        let rain = |city: &str| format!("rain in {city}, attempt 1");
        let outputs = json!([rain("Oslo"), "Bergen", rain("Bodø")]);
        self.replays("outputs", outputs, "model rain model model model rain model").await;
        let nodes = ["UserPromptNode", "ModelRequestNode", "CallToolsNode", "End"];
        let outputs = json!([nodes, "a b", "c", "d", "e", "f", "g"]);
        self.replays("ways_to_run", outputs, "model model model model model late").await;

        let returns = json!([[{"$outcome": {"city": "Oslo"}, "day": "2027-01-02"}, null], ["seen", {"note": 1}]]);
        let steps = "dynamic.get_tools model today dynamic.get_tools model noted dynamic.get_tools model";
        self.replays("toolsets", returns, steps).await;

        let outputs = json!([r#"{"picky":"found"}"#, "tool-retries-exceeded", "usage-limit-exceeded"]);
        let steps = "model picky model picky model model hopeless model hopeless model rain";
        self.replays("model_retry", outputs, steps).await;

        let (resumed, inline) = (r#"{"rain":"rain in a, attempt 1","outside":"done"}"#, json!({"rain": rain("a")}));
        let outputs = json!([[{"ticket": 7}], resumed, inline.to_string()]);
        self.replays("deferred_tools", outputs, "model outside rain model model rain model").await;

        let steps = "model event_stream_handler rain event_stream_handler model model";
        let id = self.replays("event_handlers", json!(["part_start", "final_result", "part_end"]), steps).await;
        let seen = self.host.stream(&id).await.until("run.completed").await;
        let chunks = |name: &str| {
            json!(Vec::from_iter(seen.iter().filter(|one| one["name"] == name).filter_map(|one| one.get("chunk"))))
        };
        assert_eq!(chunks("event_stream_handler"), json!([["function_tool_call"], ["function_tool_result"]]));
        assert_mentions(chunks("model"), &[r#""Bearer ",["part_start"]"#, r#"["part_delta"]"#]);
    }

    async fn only_a_model_s_own_failure_changes_the_model(&self) {
        self.replays("fallbacks", json!(["a", "b", "http-500", "model_not_found", 404]), "model model").await;
        self.replays("a_retry_keeps_its_model", json!(["shared", "other", "shared"]), "model model model").await;
        let id = self.start("interrupted_before_a_fallback", ()).await;
        assert_eq!(self.host.settled(&id, "failed").await["error"]["code"], "interrupted");
        assert_eq!(self.host.entries(&id, "step.failed").await.len(), 1);
    }

    async fn a_body_shares_nothing_with_the_agent_s_loop(&self) {
        let id = self.start("every_message_and_id", ()).await;
        self.awaits_replay(&id).await;
        assert_mentions(self.host.output(&id).await, &["rain in Oslo"]);

        let order = json!(["quick", "emitted", "slow"]);
        self.replays("a_tool_s_event_comes_with_its_result", order, "model quick slow model").await;

        let id = self.replays("a_retry_gets_the_model_s_arguments", json!("[1, 2]"), "model pay model").await;
        assert_eq!(self.host.entries(&id, "step.completed").await[1]["result"], json!([1, 2]));

        let id = self.replays("nested_agents", json!([6, 338]), "model as_one_step inner rain inner model").await;
        assert_eq!(self.host.settled(&id, "completed").await["usage"]["input_tokens"], 338.0);
    }

    /// The model repeats each prompt that it gets.
    async fn a_conversation_gives_the_model_each_prompt_once(&self) {
        // `S` is the system prompt, and the conversation keeps two turns.
        let outputs = json!([["S a", "S a b", "S a b c", "S b c d", "S c d e"], [2, 1]]);
        let steps = "model save-conversation model model save-conversation model save-conversation model";
        self.replays("saved_conversations", outputs, steps).await;
        let outputs = json!(["a", "a B C d", "a B C d E f"]);
        self.replays("turns_that_are_cut_short", outputs, "model model save-conversation model").await;
        let output = json!("a The tool call was interrupted before a result was produced. b");
        self.replays("a_turn_whose_tool_has_failed", output, "model save-conversation model").await;
        self.replays("messages_of_one_s_own_beside_a_save", json!("a b c"), "save-conversation model").await;
    }

    async fn each_tool_cleans_up_after_a_cancel(&self) {
        let id = self.start("cancelled_tools", ()).await;
        self.host.parked(&id, 3).await;
        self.host.order(&id, "cancel", json!({})).await;
        assert_eq!(self.host.settled(&id, "cancelled").await["cleaned_up"], true);
        assert_eq!(column(&self.host.entries(&id, "step.completed").await, "name"), json!(["model", "undo", "undo"]));
    }

    async fn mistakes_are_named(&self) {
        self.replays("refusals", json!(["user-error", "invalid-json"]), "model model model model").await;
        let error = self.host.settled(&self.start("a_bug_in_a_tool", ()).await, "blocked").await["error"].take();
        assert_mentions(&error["stack"], &["with_durable_agents.py", "in broken"]);
        assert!(!error["stack"].to_string().contains("pydantic_ai/"), "{error}");

        self.deploy("1").await;
        let error = self.host.settled(&self.start("late_imports", ()).await, "blocked").await["error"].take();
        assert_mentions(&error["message"], &["needs edition 2"]);
    }
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, whose project takes a minute to build"]
async fn a_durable_agent_keeps_the_features_of_pydantic_ai() {
    let project = Project::new(&["pydantic-ai-slim==2.85.0", "openai==3.76.1"], &["with_durable_agents"]).await;
    assert_eq!(project.flow("mishaps", ()).await, json!([]));
    assert_eq!(project.flow("late_imports", ()).await, json!([]));
    project.the_framework_s_features_work().await;
    project.only_a_model_s_own_failure_changes_the_model().await;
    project.a_body_shares_nothing_with_the_agent_s_loop().await;

    project.a_conversation_gives_the_model_each_prompt_once().await;
    project.each_tool_cleans_up_after_a_cancel().await;
    project.mistakes_are_named().await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, whose project takes a minute to build"]
async fn the_adapter_passes_the_conformance_suite_of_pydantic_ai() {
    let folder = Folder::new();
    for name in ["handler.py", "handler.toml", "pyproject.toml", "test_suite.py"] {
        folder.write(name, std::fs::read(root().join("tests/python/conformance").join(name)).unwrap());
    }
    let host = folder.serve(&["--max-parked", "0"]).await;
    folder.run(&["deploy", ".", "--url", &host.url]).await.ok();
    folder.write("url.txt", &host.url);
    let report = run(tools().await.join("uv"), &["run", "pytest", "-rs"], folder.path()).await;
    assert_mentions(report.ok(), &["13 passed, 1 skipped", "MCP needs `fastmcp`"]);
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, whose project takes a minute to build"]
async fn a_new_agent_passes_its_scenario_its_tests_and_mypy() {
    let folder = Folder::new();
    folder.run(&["new", "travel", "--template", "agent", "--lang", "python"]).await.ok();
    assert_eq!(folder.run(&["run", "travel"]).await.json(), "It is sunny in Oslo.");
    assert_mentions(folder.run(&["run", "travel", "--input", "{}"]).await.stderr, &["the input is a question"]);
    assert_mentions(folder.run(&["test", "travel"]).await.ok(), &["ok ", "forecast.json", "nobody-approves.json"]);
    let (uv, project) = (tools().await.join("uv"), folder.path().join("travel"));
    assert_mentions(run(&uv, &["run", "pytest"], &project).await.ok(), &[" passed"]);
    assert_mentions(run(&uv, &["run", "mypy", "--strict"], &project).await.ok(), &["no issues found"]);
}
