//! HTTP clients and the models' SDKs, with their default settings, against a mock. `libraries/` has the cases.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use crate::support::*;

/// A host on which every wake-up is a replay, with a project that has the cases of some libraries.
pub(super) struct Project {
    pub(super) host: Serving,
    folder: Folder,
    api: String,
    secure: Mock,
    /// A socket that is bound but not listening refuses, and keeps its port from others.
    refusing: TcpSocket,
    _mock: Child,
}

impl Project {
    pub(super) async fn new(packages: &[&str], modules: &[&str]) -> Self {
        let (folder, cases) = (Folder::new(), root().join("tests/python/libraries"));
        for name in [modules, &["handler", "harness"]].concat() {
            folder.write(&format!("{name}.py"), std::fs::read(cases.join(format!("{name}.py"))).unwrap());
        }
        folder.write("libraries.py", format!("import {}\n", modules.join(", ")));
        folder
            .write("pyproject.toml", format!("[project]\nname = 'cases'\nversion = '1'\ndependencies = {packages:?}"));
        let scenario_origin = "allow_http = ['http://127.0.0.1:7232']";
        folder.write("handler.toml", format!("name = 'cases'\nlanguage = 'python'\nedition = 2\n{scenario_origin}"));

        let mut node = Command::new("node");
        let mut mock = node.arg(cases.join("mock.mjs")).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let api = BufReader::new(mock.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let refusing = TcpSocket::new_v4().unwrap();
        refusing.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (secure, authority) = Mock::with_tls().await;
        folder.write("authority.pem", authority);

        let host = folder.serve(&["--max-parked", "0", "--ca-file", "authority.pem"]).await;
        let key = json!({"value": "s3cr3t", "origins": [api]});
        host.call("PUT", "/v1/secrets/model-key", key.to_string()).await.expect(204);
        let project = Self { host, folder, api, secure, refusing, _mock: mock };
        project.deploy("2").await;
        project
    }

    pub(super) async fn deploy(&self, edition: &str) {
        let refusing = format!("http://{}", self.refusing.local_addr().unwrap());
        let mut deploy = self.folder.command(&["deploy", ".", "--url", &self.host.url, "--edition", edition]);
        for origin in [&self.api, &refusing, &self.secure.origin] {
            deploy.args(["--allow-http", origin]);
        }
        deploy.args(["--config", &format!("api={}", self.api), "--config", &format!("refusing={refusing}")]);
        Ran::of(deploy.spawn().unwrap()).await.ok();
    }

    pub(super) async fn start(&self, flow: &str, argument: impl Into<Value>) -> String {
        self.host.start_handler("cases", json!([flow, argument.into()])).await
    }

    pub(super) async fn flow(&self, flow: &str, argument: impl Into<Value>) -> Value {
        self.host.output(&self.start(flow, argument).await).await
    }

    /// Also checks that the build has imported all that the cases need, and that they log nothing.
    async fn passes(&self, module: &str) {
        let id = self.start("run_cases", module).await;
        let found = self.host.output(&id).await;
        let wrong = Vec::from_iter(found["wrong"].as_array().unwrap().iter().map(|case| case.as_str().unwrap()));
        assert!(found["cases"].as_u64() > Some(0) && wrong.is_empty(), "{}", wrong.join("\n"));
        assert_eq!((&found["imported"], self.host.logs(&id).await), (&json!([]), json!([])), "{module}");
    }

    async fn refuses_handler_code(&self, flow: &str, argument: impl Into<Value>) {
        let id = self.start(flow, argument).await;
        let error = self.host.settled(&id, "blocked").await["error"].take();
        assert_mentions(&error["message"], &["handler code cannot make a request"]);
        assert!(!self.host.kinds(&id).await.to_string().contains("sleep"), "the client has retried");
    }

    async fn http_clients_work(&self) {
        assert_eq!(self.flow("mishaps", ()).await, json!([]));
        for (module, flow) in [("with_httpx", "httpx_over_tls"), ("with_requests", "requests_over_tls")] {
            self.passes(module).await;
            assert_eq!(self.flow(flow, self.secure.url("/")).await, json!([200, 200]));
        }
        let not_found = json!(["http-404", {"status": 404}, false]);
        assert_eq!(self.flow("httpx_status", 404).await, not_found);
        assert_eq!(self.flow("requests_status", 404).await, json!([not_found, not_found]));
    }

    async fn blocking_calls_let_other_bodies_run(&self) {
        self.passes("blocking").await;
        assert_eq!(self.flow("blocking_bodies_run_side_by_side", ()).await, json!(vec!["met"; 5]));
        assert_eq!(self.flow("the_most_blocking_bodies_fit_the_stack", ()).await, true);
        assert_eq!(self.flow("a_lock_that_is_held_across_a_request_excludes", ()).await, json!([1, 1, 1]));
        assert_eq!(self.flow("a_sleeping_body_lets_the_others_run", ()).await, json!(["woken", null]));
        let id = self.start("a_step_s_timeout_ends_a_blocking_call", ()).await;
        assert_eq!(self.host.settled(&id, "failed").await["error"]["code"], "timeout");
    }

    async fn openai_works(&self) {
        self.passes("with_openai").await;
        assert_eq!(self.flow("many_blocking_calls", 20).await, json!(vec!["Tromsø"; 20]));
        let failures = json!([
            ["model_not_found", {"status": 404, "code": "model_not_found"}, false],
            ["rate_limit_exceeded", {"status": 429, "code": "rate_limit_exceeded"}, true],
            ["http-500", {"status": 500}, true],
            ["http-failed", {"cause": "connect"}, true],
        ]);
        assert_eq!(self.flow("openai_failures", ()).await, failures);
        assert_eq!(self.flow("openai_loses_a_race", ()).await, json!([2, [false, true], 2]));
        for is_sync in [false, true] {
            self.refuses_handler_code("openai_in_handler_code", is_sync).await;
        }
        let id = self.start("openai_replayed", ()).await;
        self.host.parked(&id, 3).await;
        self.host.send(&id, "go", ()).await;
        assert_eq!(self.host.output(&id).await, json!(vec!["Bearer s3cr3t said Tromsø"; 2]));
    }

    async fn anthropic_works(&self) {
        self.passes("with_anthropic").await;
        let overloaded = json!(["overloaded_error", {"status": 529, "code": "overloaded_error"}, true]);
        assert_eq!(self.flow("anthropic_failure", ()).await, overloaded);
    }

    async fn a_vendor_s_code_never_passes_for_one_of_stepwell_s(&self) {
        let page = std::fs::read_to_string(root().join("docs/errors.md")).unwrap();
        let first_cells = page.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
        let codes = first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|code| !code.is_empty());
        let mut cases = Vec::from_iter(codes.filter(|&code| code != "http-STATUS").map(|code| {
            (json!({"status": 409, "code": code}), json!(["http-409", {"status": 409, "code": code}, false]))
        }));
        assert!(cases.len() > 50);
        let (in_use, plain) = ("idempotency_key_in_use", json!(["error", null, true]));
        let conflict = |retryable: bool| json!(["http-409", {"status": 409}, retryable]);
        let from_aws = json!({"Error": {"Code": "SlowDown"}, "ResponseMetadata": {"HTTPStatusCode": 503}});
        cases.extend([
            (json!({"status": 409, "code": "http-503"}), conflict(false)),
            (json!({"status": 408, "code": "a b"}), json!(["http-408", {"status": 408, "code": "a b"}, true])),
            (json!({"cause": {"status_code": 410, "code": 7}}), json!(["7", {"status": 410, "code": "7"}, false])),
            (json!({"reply": {"status_code": 409}, "grouped": true}), conflict(false)),
            (json!({"status": 409, "headers": {"X-Should-Retry": "true"}}), conflict(true)),
            (json!({"status": 409, "headers": {"x-should-retry": "false"}}), conflict(false)),
            (json!({"status": 409, "cause": {"headers": {"x-should-retry": "true"}}}), conflict(true)),
            (json!({"http_status": 409, "code": in_use}), json!([in_use, {"status": 409, "code": in_use}, true])),
            (json!({"response": from_aws}), json!(["SlowDown", {"status": 503, "code": "SlowDown"}, true])),
            (json!({"reset": true, "reply": {"status": 404}}), plain.clone()),
            (json!({"status": 404, "raises": true}), plain.clone()),
            (json!({"status": 200, "code": "odd"}), plain.clone()),
            (json!({"status": "failed", "code": "odd"}), plain),
        ]);
        let (errors, failures): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        assert_eq!(self.flow("vendor_errors", errors).await, json!(failures));
    }

    async fn a_scenario_plays_the_vendor(&self) {
        let url = "http://127.0.0.1:7232/openai/chat/completions";
        let completion = json!({"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hei."}}]});
        let scenario = json!({
            "input": ["openai_in_a_scenario", null],
            "config": {"api": "http://127.0.0.1:7232"},
            "replies": [{"url": url, "status": 503, "json": {}}, {"url": url, "json": completion}],
            "expect": {"output": ["Hei.", "Hei."]},
        });
        self.folder.write("scenarios/greets.json", scenario.to_string());
        assert_mentions(self.folder.run(&["test", "."]).await.ok(), &["ok ", "reruns with a crash"]);
    }
}

const ANYIO: &str = "anyio==4.17.0";

#[tokio::test]
async fn openai_httpx_and_requests_work_with_their_default_clients() {
    let packages = ["openai==3.76.1", "httpx==0.29.0", "httpx2==2.18.4", "requests==2.34.2", "urllib3==2.8.1"];
    let modules = ["with_openai", "with_requests", "blocking", "vendor_errors", "with_httpx"];
    let project = Project::new(&[&packages[..], &[ANYIO]].concat(), &modules).await;
    project.http_clients_work().await;
    project.blocking_calls_let_other_bodies_run().await;
    project.openai_works().await;
    project.a_vendor_s_code_never_passes_for_one_of_stepwell_s().await;
    project.a_scenario_plays_the_vendor().await;

    project.deploy("1").await;
    for module in ["with_httpx", "with_requests", "with_openai"] {
        project.passes(module).await;
    }
    assert_eq!(project.flow("openai_failures", ()).await[0], json!(["error", null, true]));
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, whose project takes a minute to build"]
async fn anthropic_and_pydantic_ai_work_with_their_default_clients() {
    let packages = ["pydantic-ai==2.85.0", "openai==3.76.1", "anthropic==2.25.0", "httpx==0.29.0", ANYIO];
    let project = Project::new(&packages, &["with_anthropic", "with_pydantic_ai"]).await;
    assert_eq!(project.flow("mishaps", ()).await, json!([]));
    project.anthropic_works().await;
    project.passes("with_pydantic_ai").await;
    assert_eq!(project.flow("many_blocking_agents", 40).await, json!(vec!["rain in Oslo"; 40]));
    let absent = json!(["model_not_found", {"status": 404, "code": "model_not_found"}, false]);
    assert_eq!(project.flow("agent_failure", ()).await, absent);
    project.refuses_handler_code("agent_in_handler_code", ()).await;

    let id = project.start("conversation", ()).await;
    project.host.parked(&id, 2).await;
    project.host.send(&id, "go", "Bergen").await;
    let history = json!(["Oslo", "Bearer s3cr3t said Oslo", "Bergen", "Bearer s3cr3t said Bergen"]);
    assert_eq!(project.host.output(&id).await, history);
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, whose project takes a minute to build"]
async fn older_versions_work_too() {
    let packages =
        ["openai==1.109.1", "anthropic==0.125.0", "httpx==0.27.2", "requests==2.32.3", "urllib3==1.26.20", ANYIO];
    let project = Project::new(&packages, &["with_openai", "with_anthropic", "with_requests", "with_httpx"]).await;
    project.http_clients_work().await;
    project.openai_works().await;
    project.anthropic_works().await;
}

#[tokio::test]
#[ignore = "scripts/test-long runs this test, which builds a project"]
async fn an_agent_may_name_its_model_in_a_string() {
    let packages = ["pydantic-ai-slim==2.85.0", "openai==3.76.1", ANYIO];
    Project::new(&packages, &["with_a_model_s_name"]).await.passes("with_a_model_s_name").await;
}

#[tokio::test]
async fn a_module_that_only_has_a_library_s_name_still_builds() {
    let folder = Folder::new();
    folder.write("handler.toml", "name = 'own'\nlanguage = 'python'\n");
    folder.write("openai.py", "NAME = 'a'\n");
    folder.write("httpx.py", "NAME = 'b'\n");
    let source = "import httpx, openai, stepwell\n\
        @stepwell.handler\nasync def main(ctx):\n    return openai.NAME + httpx.NAME\n";
    folder.write("handler.py", source);
    assert_eq!(folder.run(&["run", "."]).await.json(), "ab");
}
