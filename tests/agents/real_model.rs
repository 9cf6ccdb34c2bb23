//! Both adapters against llama.cpp's server, which speaks both vendors' APIs. Its model cannot call tools.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::*;

/// Starts `scripts/model-server`, which lasts until the child is awaited or dropped, and returns its origin.
async fn model_server() -> (Child, String) {
    let mut command = Command::new(root().join("scripts/model-server"));
    let mut script = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(script.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (script, line.expect("the model server starts"))
}

async fn answers_with_usage(host: &Api, input: &Value) {
    let mut runs = Vec::new();
    for stream in [true, false] {
        let more = json!({"question": "What is the capital of France?", "stream": stream});
        let id = host.start_handler("agent", with(input.clone(), more)).await;
        let run = host.settled(&id, "completed").await;
        println!("stream: {stream}, answer: {}, usage: {}", run["output"], run["usage"]);
        assert_mentions(&run["output"], &["Paris"]);
        assert!(
            ["input_tokens", "output_tokens"].iter().all(|metric| run["usage"][metric].as_f64() > Some(1.0)),
            "{run}"
        );
        assert_eq!(json!(texts_shown(host, &id).await.0), if stream { json!([run["output"]]) } else { json!([]) });
        runs.push(json!([run["output"], run["usage"]]));
    }
    assert_eq!(runs[0], runs[1]);
}

async fn fails_for_good_when_the_context_overflows(host: &Api, input: &Value) {
    for stream in [true, false] {
        let more = json!({"question": "Say no more. ".repeat(1000), "stream": stream});
        let id = host.start_handler("agent", with(input.clone(), more)).await;
        let error = host.settled(&id, "failed").await["error"].take();
        println!("stream: {stream}, overflow: {} {}", error["code"], error["message"]);
        assert_eq!(error["details"]["status"], 400, "{error}");
        assert_mentions(&error["message"], &["context"]);
        assert_eq!(host.entries(&id, "step.started").await.len(), 1);
    }
}

/// Relays connections to the server. The first one gets only the start of its reply, so a kill cannot come too late.
async fn stalling_relay(origin: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (own_origin, server) = (format!("http://{}", listener.local_addr().unwrap()), origin.replace("http://", ""));
    tokio::spawn(async move {
        // That is the head and a few tokens.
        for limit in [1500].into_iter().chain(std::iter::repeat(u64::MAX)) {
            let (mut client, _) = listener.accept().await.unwrap();
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move {
                let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
                let replies = async {
                    if copy(&mut from_server.take(limit), &mut to_client).await.is_ok_and(|bytes| bytes == limit) {
                        std::future::pending::<()>().await;
                    }
                };
                tokio::select! { _ = copy(&mut from_client, &mut to_server) => {}, () = replies => {} }
            });
        }
    });
    own_origin
}

async fn survives_a_kill_in_mid_reply(folder: &Folder, mut host: Serving, input: &Value, relay: &str) {
    let input = with(input.clone(), json!({"question": "Tell me a long story about a fox."}));
    let calm = host.output(&host.start_handler("agent", input.clone()).await).await;

    let id = host.start_handler("agent", with(input, json!({"api": relay}))).await;
    has_emitted(&host, &id, 0, 1).await;
    host.sigkill().await;
    host = folder.serve(&[]).await;
    assert_eq!(host.output(&id).await, calm);
    assert_eq!(texts_shown(&host, &id).await, (vec![calm.as_str().unwrap().into()], 1));
    assert_eq!(column(&host.entries(&id, "step.completed").await, "attempt"), json!([2]));
    println!("after a kill: {calm}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it installs and runs a real model"]
async fn both_adapters_stream_count_overflow_and_survive_a_kill() {
    let (mut server, origin) = model_server().await;
    for language in ["typescript", "python"] {
        for vendor in Vendor::BOTH {
            println!("{language}, {vendor:?}");
            let (folder, relay) = (Folder::new(), stalling_relay(&origin).await);
            let host = folder.serve(&[]).await;
            deploy_agent(&host, language, &[&origin, &relay]).await;
            let input = json!({"api": origin, "vendor": vendor, "tools": false, "max_tokens": 32});
            answers_with_usage(&host, &input).await;
            fails_for_good_when_the_context_overflows(&host, &input).await;
            survives_a_kill_in_mid_reply(&folder, host, &input, &relay).await;
        }
    }
    assert!(server.wait().await.unwrap().success());
}
