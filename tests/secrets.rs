//! Secrets: where they go, and where they never do.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const VALUE: &str = r#"s3cr3t "&/ value"#;

async fn set(host: &Api, name: &str, secret: Value) {
    host.call("PUT", &format!("/v1/secrets/{name}"), secret.to_string()).await.expect(204);
}

fn sending(mock: &Mock) -> Value {
    let everywhere = json!({"headers": {"authorization": "Bearer {{secret:key}}"}, "value": "{{secret:key}} {{secret:none}}", "attempts": 1});
    json!([mock.step("/p/%7B%7Bsecret:key%7D%7D?q={{secret:key}}", everywhere)])
}

in_every_setup! {
    async fn a_secret_is_filled_into_headers_and_elsewhere_only_if_it_allows_that(host) {
        let mock = Mock::new().await;
        host.deploy_probe(mock.allowed()).await;
        set(&host, "key", json!({"value": VALUE, "origins": [mock.origin]})).await;
        let id = host.start(sending(&mock)).await;
        host.output(&id).await;
        set(&host, "key", json!({"value": format!("{VALUE}2"), "origins": [mock.origin], "in_url": true, "in_body": true})).await;
        host.probe(sending(&mock)).await;

        let [first, second] = &mock.seen()[..] else { panic!("{:?}", mock.seen()) };
        assert_eq!(first.headers["authorization"], format!("Bearer {VALUE}"));
        assert!(!first.target.contains("s3cr3t") && first.body == r#""{{secret:key}} {{secret:none}}""#);
        assert_eq!(second.headers["authorization"], format!("Bearer {VALUE}2"));
        assert_eq!(second.target, "/p/s3cr3t%20%22%26%2F%20value2?q=s3cr3t%20%22%26%2F%20value2");
        assert_eq!(second.body, json!(format!("{VALUE}2 {{{{secret:none}}}}")).to_string());
    }
}

#[apply(on_each_store)]
async fn made_up_names_in_the_body_or_the_url_do_not_keep_a_secret_out_of_the_other() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    set(&host, "key", json!({"value": "s3cr3t", "origins": [mock.origin], "in_url": true, "in_body": true})).await;
    let key = "{{secret:key}}";
    let made_up = |count| String::from_iter((0..count).map(|number| format!("{{{{secret:x{number}}}}}")));
    let post = |query: &str, body: &str| mock.step(&format!("/?{query}"), json!({"value": body}));
    let id = host.start(json!([post(key, &made_up(32)), post(&made_up(32), key), post(key, &made_up(40))])).await;
    host.output(&id).await;

    let [first, second, third] = &mock.seen()[..] else { panic!("{:?}", mock.seen()) };
    assert_eq!([&first.target, &third.target], ["/?s3cr3t"; 2]);
    assert_eq!(second.body, r#""s3cr3t""#);
    let logs = host.logs(&id).await;
    assert_eq!(logs.as_array().unwrap().len(), 1, "{logs}");
    assert_mentions(logs, &["more than 32 secrets", "x32", "sent as text"]);
}

#[apply(on_each_store)]
async fn a_secret_that_is_unknown_or_for_another_origin_or_namespace_stops_the_request() {
    let (host, mock) = (Inside::rust().await, Mock::new().await);
    host.deploy_probe(mock.allowed()).await;
    let remedy = format!("stepwell secret set key --origin {}", mock.origin);
    set(&host.with_header("stepwell-namespace", "other"), "key", json!({"value": VALUE, "origins": ["*"]})).await;
    assert_mentions(host.probe(sending(&mock)).await, &["secret-denied", "there is no secret", &remedy]);
    set(&host, "key", json!({"value": VALUE, "origins": ["https://api.example.com"]})).await;
    assert_mentions(host.probe(sending(&mock)).await, &["secret-denied", "may not go to", &remedy]);
    set(&host, "key", json!({"value": "s3cr3t\r\nx-more: 1", "origins": [mock.origin]})).await;
    let output = host.probe(sending(&mock)).await.to_string();
    assert!(output.contains(r#"the secret \"key\" has a line break"#) && !output.contains("s3cr3t"), "{output}");
    host.call("DELETE", "/v1/secrets/key", ()).await.expect(204);
    host.call("DELETE", "/v1/secrets/key", ()).await.refused(404, "secret-not-found");
    assert_mentions(host.probe(sending(&mock)).await, &["there is no secret"]);
    assert_eq!(mock.connections(), 0);
}

#[apply(on_each_store)]
async fn no_file_and_no_route_has_the_value_and_an_edited_row_does_not_open() {
    let (host, mock, thief) = (Inside::rust().await, Mock::new().await, Mock::new().await);
    host.deploy_probe(json!({"allow_http": [mock.origin, thief.origin]})).await;
    set(&host, "key", json!({"value": VALUE, "origins": [mock.origin], "in_url": true, "in_body": true})).await;
    let id = host.start(sending(&mock)).await;
    host.output(&id).await;
    assert_eq!(column(&host.list("/v1/secrets").await, "name"), json!(["key"]));
    for path in ["/v1/secrets".into(), "/v1/secrets/key".into(), format!("/v1/runs/{id}/journal")] {
        assert!(!host.get(&path).await.text.contains("s3cr3t"), "{path}");
    }
    for file in
        std::fs::read_dir(host.folder.data()).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
    {
        // Another process reads them, since closing a file here would drop SQLite's locks on it.
        let found = std::process::Command::new("grep").args(["-q", "s3cr3t"]).arg(&file).status().unwrap();
        assert_eq!(found.code(), Some(1), "{}", file.display());
    }

    let mut edited = host.stored.secrets("default", "", 1).await.unwrap().remove(0);
    edited.secret.origins = vec![thief.origin.parse().unwrap()];
    host.stored.put_secret("default", edited).await.unwrap();
    assert_mentions(host.probe(sending(&thief)).await, &["secret-denied"]);
    assert_eq!(thief.connections(), 0);
}

#[tokio::test]
async fn the_command_takes_the_value_from_standard_input_and_the_key_from_a_file_or_the_environment() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    folder.copy("probe-rust", "probe");
    let stray = folder.run(&["secret", "set", "key", "s3cr3t", "--origin", &mock.origin]).await;
    assert!(stray.code == Some(1) && stray.stderr.contains("standard input") && !stray.stderr.contains("s3cr3t"));
    folder.run_with_input(&["secret", "set", "key"], "s3cr3t").await.fails_with(&["--origin"]);
    folder.run_with_input(&["secret", "set", "key", "--origin", &mock.origin], "s3cr3t\r\n").await.ok();
    assert_mentions(folder.run(&["secret", "list"]).await.ok(), &["key", &mock.origin]);

    let input = sending(&mock).to_string();
    let run = async |key: Option<&str>| {
        let mut command = folder.command(&["run", "probe.wasm", "--allow-http", &mock.origin, "--input", &input]);
        Ran::of(command.envs(key.map(|key| ("STEPWELL_SECRET_KEY", key))).spawn().unwrap()).await
    };
    run(None).await.ok();
    let key_file = folder.data().join("secret.key");
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::set_permissions(&key_file, std::fs::Permissions::from_mode(0o644)).unwrap();
    assert_mentions(run(None).await.ok(), &["secret.key", "mode 600"]);
    let key = std::fs::read_to_string(&key_file).unwrap();
    run(Some(&key)).await.ok();
    // As a Windows editor saves it, and, where the tests run as root, as Kubernetes mounts it.
    std::fs::write(&key_file, format!("\u{feff}{}\r\n", key.trim().to_uppercase())).unwrap();
    let mode = if std::os::unix::fs::MetadataExt::uid(&key_file.metadata().unwrap()) == 0 { 0o440 } else { 0o400 };
    std::fs::set_permissions(&key_file, std::fs::Permissions::from_mode(mode)).unwrap();
    run(None).await.ok();
    assert_mentions(run(Some(&"0".repeat(64))).await.ok(), &["set with another key"]);
    run(Some("short")).await.fails_with(&["64 hex digits"]);
    assert!(mock.seen().len() == 3 && mock.seen().iter().all(|seen| seen.headers["authorization"] == "Bearer s3cr3t"));
    folder.run(&["secret", "delete", "key"]).await.ok();
    assert_eq!(folder.run(&["secret", "list", "--json"]).await.json()["items"], json!([]));
}

#[tokio::test]
async fn blank_lines_are_dropped_from_a_secret_that_is_only_for_headers_and_other_white_space_gets_a_warning() {
    let (folder, mock) = (Folder::new(), Mock::new().await);
    let host = folder.serve(&[]).await;
    host.deploy("probe", "probe-rust", mock.allowed()).await;
    let set = async |flags: &[&str], value: &str| {
        folder.run_with_input(&[&["secret", "set", "key", "--origin", &mock.origin], flags].concat(), value).await
    };
    for (typed, sent) in [("a\n\n", "a"), ("b\r", "b"), ("c\r\n \t\r\n ", "c"), (" d\n\n", " d")] {
        assert_eq!(set(&[], typed).await.stderr.contains("white space"), sent == " d", "{typed:?}");
        host.probe(sending(&mock)).await;
        assert_eq!(mock.seen().last().unwrap().headers["authorization"], format!("Bearer {sent}"));
    }
    assert_mentions(set(&[], "e \n").await.stderr, &["white space"]);
    assert_mentions(set(&[], "e\nf\n").await.stderr, &["no header can hold it"]);
    for empty in ["", "\n\n"] {
        set(&[], empty).await.fails_with(&["value is empty"]);
    }
    for flags in [&["--reader", "probe"][..], &["--in-url"], &["--in-body"]] {
        assert_eq!(set(flags, "g\nh\n").await.stderr, "");
        assert_mentions(set(flags, "g\nh\n\n").await.stderr, &["white space"]);
    }
    host.probe(json!([mock.step("/", json!({"value": "{{secret:key}}"}))])).await;
    assert_eq!(mock.seen().last().unwrap().body, json!("g\nh\n").to_string());
}

#[tokio::test]
async fn a_host_warns_at_its_start_of_a_key_that_it_cannot_use() {
    use tokio::io::{AsyncBufReadExt, BufReader};
    let valid = "0".repeat(64);
    for (key, cause) in
        [(Some(""), Some("is empty")), (Some("abc"), Some("64 hex digits")), (Some(&*valid), None), (None, None)]
    {
        let folder = Folder::new();
        if let Some(key) = key {
            folder.write("k.key", key);
            std::fs::set_permissions(folder.path().join("k.key"), std::fs::Permissions::from_mode(0o600)).unwrap();
        }
        let mut command = folder.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
        let mut host = command.env("STEPWELL_SECRET_KEY_FILE", "k.key").spawn().unwrap();
        let mut ready = BufReader::new(host.stdout.take().unwrap()).lines();
        ready.next_line().await.unwrap().unwrap();
        Folder::signal(&host, "TERM").await;
        let log = Ran::of(host).await.stderr;
        match cause {
            Some(cause) => assert_mentions(log, &["WARN", "k.key", cause]),
            None => assert!(!log.contains("k.key"), "{log}"),
        }
    }
}
