//! The command line, as a user types it.

mod environments;
mod front_door;
mod notices;
mod proxy;
mod redeploy;
mod serving;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::*;

const WAITS: &str = r#"[{"op": "step", "value": 1}, {"op": "wait", "type": "it's go"}]"#;

fn with_probe() -> Folder {
    let folder = Folder::new();
    folder.copy("probe-rust", "probe");
    folder
}

/// Reads standard error up to the first suggested command with this verb, and gives its words.
async fn suggestion(child: &mut Child, verb: &str) -> Vec<String> {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    loop {
        if let Some(words) = suggested(&lines.next_line().await.unwrap().expect("a suggestion"), verb) {
            return words;
        }
    }
}

fn suggested(text: &str, verb: &str) -> Option<Vec<String>> {
    let line = text.lines().find(|line| line.starts_with(&format!("  stepwell {verb} ")))?;
    Some(shlex::split(line).unwrap().split_off(1))
}

async fn obey(folder: &Folder, words: Vec<String>) -> Ran {
    folder.run(&Vec::from_iter(words.iter().map(String::as_str))).await
}

#[tokio::test]
async fn run_prints_the_output_alone_and_exits_0_only_if_the_run_completed() {
    let folder = with_probe();
    let ran = folder.run(&["run", "probe.wasm", "--input", r#"[{"op":"step","name":"charge","value":1.0}]"#]).await;
    assert_mentions(&ran.stderr, &["Deployed probe, version 1", "step.completed    charge"]);
    assert_eq!(ran.ok(), "[1.0]\n");
    for (op, words) in [("fail", "has failed"), ("trap", "is blocked")] {
        let ran = folder.run_with_input(&["run", "probe", "--input", "-"], &json!([{"op": op}]).to_string()).await;
        ran.fails_with(&[words, "was told to"]);
        assert_eq!(ran.stdout, "");
    }
}

#[tokio::test]
async fn send_reaches_the_host_inside_another_terminal_s_run() {
    let folder = with_probe();
    let mut running = folder.command(&["run", "probe.wasm", "--id", "-odd $id", "--input", WAITS]).spawn().unwrap();
    obey(&folder, suggestion(&mut running, "send").await).await.ok();
    assert_eq!(Ran::of(running).await.json(), json!([1, {"payload": {}}]));
}

#[tokio::test]
async fn after_ctrl_c_the_printed_commands_finish_the_run_with_no_server() {
    let folder = with_probe();
    let mut running =
        folder.command(&["run", "probe.wasm", "--id", "r", "--input", WAITS, "--data", "else where"]).spawn().unwrap();
    suggestion(&mut running, "send").await;
    Folder::signal(&running, "INT").await;
    let pick_up = suggestion(&mut running, "run").await;
    assert_eq!(Ran::of(running).await.code, Some(130));

    let shown = folder.run(&["show", "r", "--data", "else where"]).await.ok();
    assert_mentions(&shown, &["waiting", r#"event of type "it's go""#]);
    let sent = obey(&folder, suggested(&shown, "send").unwrap()).await;
    assert_mentions(&sent.stderr, &["No host is running"]);
    assert_eq!(folder.run(&["show", "r", "--json", "--data", "else where"]).await.json()["status"], "waiting");
    assert_eq!(obey(&folder, pick_up).await.json(), json!([1, {"payload": {}}]));
}

#[tokio::test]
async fn run_takes_over_when_the_host_that_it_follows_dies() {
    let folder = with_probe();
    let host = folder.serve(&[]).await;
    let mut running = folder.command(&["run", "probe.wasm", "--input", WAITS]).spawn().unwrap();
    let send = suggestion(&mut running, "send").await;
    host.sigkill().await;
    obey(&folder, send).await.ok();
    assert_eq!(Ran::of(running).await.json()[0], 1);
}

#[tokio::test]
async fn commands_work_through_the_folder_s_host_or_a_url() {
    let (folder, elsewhere) = (with_probe(), Folder::bare());
    let host = folder.serve(&["--token", "sesame"]).await;
    assert_eq!(
        folder.run(&["deploy", "probe.wasm", "--name", "p", "--config", "ops=[]", "--json"]).await.json()["version"],
        1
    );
    assert_mentions(folder.run(&["handlers"]).await.ok(), &["HANDLER", "p  "]);
    assert_eq!(folder.run(&["run", "p", "--id", "r", "--detach", "--label", "a=b"]).await.ok(), "r\n");

    elsewhere.run(&["runs", "--url", &host.url]).await.fails_with(&["STEPWELL_TOKEN"]);
    let remote =
        async |words: &[&str]| elsewhere.run(&[words, &["--url", &host.url, "--token", "sesame"]].concat()).await;
    assert_eq!(remote(&["run", "p", "--id", "r"]).await.ok(), "[]\n");
    assert_eq!(remote(&["runs", "--label", "a=b", "--json"]).await.json()["items"][0]["id"], "r");
    remote(&["delete", "r"]).await.ok();
    let missing = remote(&["show", "r", "--json"]).await;
    missing.fails_with(&["there is no run"]);
    assert_mentions(missing.stdout, &[r#""code":"run-not-found""#]);
    assert!(!elsewhere.data().exists());
}

#[tokio::test]
async fn commands_at_the_same_moment_take_turns_at_the_folder() {
    let folder = with_probe();
    folder.run(&["run", "probe.wasm", "--id", "r", "--input", WAITS, "--detach"]).await.ok();
    for sent in futures::future::join_all((0..8).map(|_| folder.run(&["send", "r", "n", "-1"]))).await {
        sent.ok();
    }
    assert_eq!(folder.run(&["show", "r", "--json"]).await.json()["last_seq"], 9);
}

#[tokio::test]
async fn a_flag_beats_the_environment_which_beats_the_file() {
    let folder = Folder::bare();
    folder.write("stepwell.toml", "\u{feff}data = \"from-file\"\r\n");
    for (flags, variable, used) in [
        (&[][..], None, "from-file"),
        (&[], Some("from-env"), "from-env"),
        (&["--data", "from-flag"], Some("unused"), "from-flag"),
    ] {
        let mut command = folder.command(&[&["runs"], flags].concat());
        Ran::of(command.envs(variable.map(|value| ("STEPWELL_DATA", value))).spawn().unwrap()).await.ok();
        assert!(folder.path().join(used).exists(), "{used}");
    }
    folder.write("stepwell.toml", "max_parked = 1\nlisen = \"x\"\n");
    folder.run(&["runs"]).await.fails_with(&["stepwell.toml", "line 2", "unknown field `lisen`", "`listen`"]);
}

#[tokio::test]
async fn bad_input_is_named_before_anything_is_written() {
    let folder = Folder::bare();
    folder.write("input.json", "{\n  \"a\": 1,\n}");
    folder.write("wide.json", [0xff, 0xfe, b'1', 0]);
    folder.run(&["run", "p", "--input", "@input.json"]).await.fails_with(&["input.json", "line 3 column 1"]);
    folder.run(&["send", "r", "t", "@wide.json"]).await.fails_with(&["wide.json", "save it as UTF-8"]);
    folder.run(&["send", "r", "t", "yes"]).await.fails_with(&["the payload is not JSON", "column 1"]);
    folder.run(&["deploy", "missing.wasm"]).await.fails_with(&["cannot read missing.wasm"]);
    assert!(!folder.data().exists());
    folder.run(&["deploy", "input.json"]).await.fails_with(&["not a WebAssembly component"]);
    folder.run(&["run", "nobody"]).await.fails_with(&["no handler \"nobody\"", "stepwell deploy"]);
}

#[tokio::test]
async fn a_guest_s_escape_codes_do_not_reach_the_terminal() {
    let (folder, hostile) = (with_probe(), "\u{1b}[2J\u{9b}31m\r");
    let ops = json!([{"op": "print", "text": hostile}, step(hostile)]).to_string();
    let ran = folder.run(&["run", "probe.wasm", "--id", "r", "--input", &ops]).await;
    let all = format!("{}{}{}", ran.stdout, ran.stderr, folder.run(&["show", "r"]).await.ok());
    assert!(all.contains("[2J") && !all.contains(['\u{1b}', '\u{9b}', '\r']), "{all:?}");
    assert_eq!(ran.json(), json!([null, hostile]));
}

#[tokio::test]
async fn a_pipe_is_written_to_and_never_replaced() {
    let folder = with_probe();
    folder.run(&["run", "probe.wasm", "--id", "r", "--input", "[]"]).await.ok();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    folder.run(&["backup", "pipe", "--force"]).await.fails_with(&["a device or a pipe"]);

    let mut reader = tokio::process::Command::new("sh");
    let mut reader =
        reader.args(["-c", "exec cat pipe > copy"]).current_dir(folder.path()).kill_on_drop(true).spawn().unwrap();
    assert_eq!(folder.run(&["export", "r", "pipe"]).await.ok(), "");
    assert!(!pipe.is_file() && reader.wait().await.unwrap().success());
    folder.run(&["replay", "copy"]).await.ok();
}

#[tokio::test]
async fn a_mistake_in_the_settings_file_shows_no_credential() {
    let folder = Folder::bare();
    for (text, named) in [
        ("secret_key = '73313'", "unknown field `secret_key`"),
        ("[[relay]]\nname = 'r'\nkind = 'webhook'\nsecret = 'whsec_73313'", "line 4"),
        ("token = 73313", "line 1, in `token`: invalid type, expected a string"),
        ("c2Vj73313==", "line 1"),
    ] {
        folder.write("stepwell.toml", text);
        let ran = folder.run(&["runs"]).await;
        ran.fails_with(&[named]);
        assert!(!ran.stderr.contains("73313"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_password_in_the_url_is_ignored_and_never_shown() {
    let (folder, elsewhere) = (Folder::new(), Folder::bare());
    let host = folder.serve_probe(&[]).await;
    host.start_with(json!([wait("go")]), json!({"id": "r"})).await;
    host.parked("r", 1).await;
    let url = host.url.replace("://", "://me:sesame@");
    let by_flag = elsewhere.run(&["show", "r", "--url", &url]).await;
    let mistyped = elsewhere.run(&["show", "r", "--url", &url.replace("http", "htp")]).await;
    let schemeless = elsewhere.run(&["show", "r", "--url", &url.replace("http://", "")]).await;
    let help = Ran::of(elsewhere.command(&["--help"]).env("STEPWELL_URL", &url).spawn().unwrap()).await;
    elsewhere.write("stepwell.toml", format!("url = {url:?}"));
    let by_file = elsewhere.run(&["show", "r"]).await;
    for ran in [&by_flag, &mistyped, &schemeless, &help, &by_file] {
        assert!(!format!("{ran:?}").contains("sesame"), "{ran:?}");
    }
    schemeless.fails_with(&["must start with http://"]);
    for ran in [by_flag, by_file] {
        assert_mentions(&ran.stderr, &["password are not used", "STEPWELL_TOKEN"]);
        assert_mentions(ran.ok(), &["stepwell send r go"]);
    }
}

/// macOS allows no such name for a file.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_s_name_need_not_be_utf_8() {
    let folder = Folder::new();
    let name: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"caf\xe9.csv");
    std::fs::write(folder.path().join(name), "a,b").unwrap();
    assert_eq!(Ran::of(folder.command(&["blob", "put"]).arg(name).spawn().unwrap()).await.json()["bytes"], 3);
}

#[tokio::test]
async fn a_carriage_return_between_a_payload_s_values_does_not_reach_the_terminal() {
    let folder = with_probe();
    folder.run(&["run", "probe.wasm", "--id", "r", "--input", "[\r{\"op\": \"id\"}]"]).await.ok();
    let shown = folder.run(&["show", "r", "--json"]).await;
    assert!(!shown.stdout.contains('\r'), "{shown:?}");
    assert_eq!(shown.json()["input"], json!([{"op": "id"}]));
}

#[tokio::test(flavor = "multi_thread")]
async fn show_says_that_a_pause_or_a_cancel_is_requested() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let status = async |id: &str| {
        let shown = folder.run(&["show", id]).await.ok();
        shown.lines().find_map(|line| line.strip_prefix("Status   ")).unwrap().to_owned()
    };
    // An open attempt holds a pause off.
    let busy = host.start(json!([mock.step("/held", json!({}))])).await;
    mock.has_seen(1).await;
    assert_eq!(status(&busy).await, "running");
    host.order(&busy, "pause", json!({})).await;
    assert_eq!(status(&busy).await, "running, with a pause requested");

    // The probe catches the cancel, and waits again.
    let waiting = host.start(json!([wait("go"), wait("more")])).await;
    host.parked(&waiting, 1).await;
    host.order(&waiting, "cancel", json!({})).await;
    host.parked(&waiting, 2).await;
    assert_eq!(status(&waiting).await, "waiting, with a cancel requested");
}

#[tokio::test(flavor = "multi_thread")]
async fn schedule_list_marks_a_schedule_that_is_skipping_ticks() {
    let folder = Folder::new();
    let host = folder.serve_probe(&[]).await;
    for (name, every) in [("busy", "1s"), ("idle", "1000d")] {
        folder.run(&["schedule", "add", name, "probe", "--every", every, "--input", WAITS]).await.ok();
    }
    until("it has started a run", async || host.list("/v1/runs").await.pop()).await;
    let listed = folder.run(&["schedule", "list"]).await.ok();
    let marked = listed.lines().filter(|line| line.contains(" UTC (skipping)"));
    assert_eq!(Vec::from_iter(marked.filter_map(|line| line.split(' ').next())), ["busy"], "{listed}");
}

#[tokio::test]
async fn an_empty_name_or_data_folder_is_blamed_on_its_file() {
    let folder = with_probe();
    folder.write("handler.toml", "name = ''\nlanguage = 'rust'");
    folder.write("s.json", r#"{"input": [], "expect": {}}"#);
    let deploy = ["deploy", "probe.wasm", "--manifest", "handler.toml"];
    for words in [&deploy[..], &["test", "probe.wasm", "--manifest", "handler.toml", "--scenario", "s.json"]] {
        let ran = folder.run(words).await;
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_mentions(ran.stdout + &ran.stderr, &["`name` in handler.toml has 0 characters"]);
    }
    folder.run(&[&deploy[..], &["--name", "probe"]].concat()).await.ok();

    folder.write("stepwell.toml", "data = ''");
    for words in [&["runs"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        folder.run(words).await.fails_with(&["`data` in stepwell.toml is empty"]);
    }
    folder.run(&["runs", "--data", ".stepwell"]).await.ok();
}
