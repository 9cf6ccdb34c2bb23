//! JSON that guests and other releases write: options, payloads, a webhook's reply and a schedule's row.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::journal::drive;
use crate::journal::machine::{LostAttempts, Machine};
use crate::journal::replay_start::ReplayStart;
use crate::model::blob;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::limits::PAYLOAD_DEPTH;
use crate::model::schedule::ScheduleRow;
use crate::model::web_reply::WebReply;
use crate::model::work::{Report, Request};

pub const OPTIONS: &[&str] = &[
    r#"{"attempts":3,"delay_ms":10,"backoff":2.5,"timeout_ms":100,"on_exhausted":"block"}"#,
    r#"{"fingerprint":{"a":[1,2]},"interrupt_on":"stop","attempts":9}"#,
    r#"{"prompt":{"question":1}}"#,
    r#"{"id":"c1","detached":true,"labels":{"a":"1"},"budget":{"t":1},"concurrency_key":"k","concurrency_limit":2}"#,
    r#"{"key_header":"x-id-1"}"#,
    r#"{"latest_version":true}"#,
    r#"{"operation":1}"#,
    r#"{"queue":"default","heartbeat_ms":5000,"throttle":"t","throttle_key":"k"}"#,
    r#"{"idempotency_key":"k","timeout_ms":10}"#,
    r#"{"ttl_ms":1000}"#,
];

/// Options are refused as such, or can be acted on.
pub fn options(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut machine = Machine::new(&ReplayStart::default(), LostAttempts::Count);
    let options = || Some(text.to_string());
    let (word, one) = (|| "w".to_owned(), || "1".to_owned());
    machine.supply_page(Vec::new(), true);
    machine.assume_no_mail();
    let requests = [
        Request::Step { options: options() },
        Request::Call { input: one(), options: options() },
        Request::Wait { event_type: word(), timeout_ms: None, options: options() },
        Request::Take { event_type: word(), limit: None, options: options() },
        Request::StartChild { handler: word(), input: one(), options: options() },
        Request::CreateHook { event_type: word(), options: options() },
        Request::Send { run: word(), event_type: word(), payload: one(), options: options() },
        Request::Ask { run: word(), event_type: word(), payload: one(), options: options() },
        Request::CreateLink { run: word(), options: options() },
    ];
    let outcomes = requests.map(|request| machine.begin(word(), request).map(drop));
    let usage =
        machine.report(Report::Usage { metric: word(), amount: 1.0, options: options() }).map_err(Failure::from);
    let mut is_accepted = false;
    for outcome in outcomes.into_iter().chain([usage, machine.check_continuation("1", options()).map(drop)]) {
        // An option that holds a payload has a payload's limits.
        let is_named = |code: &str| code.starts_with("invalid-") || (code == "too-deep" && text.len() > PAYLOAD_DEPTH);
        is_accepted |= outcome.inspect_err(|refusal| assert!(is_named(&refusal.code), "{refusal:?}")).is_ok();
    }
    drive(&mut machine);
    is_accepted
}

pub const PAYLOADS: &[&str] =
    &[r#"{"a":[1,"\"[",{"b":2}],"c":"\\"}"#, r#"[{"$blob":"blob_000102030405060708090a0b0c0d0e0f"},"blob_0"]"#];

/// The limit on depth is exact, and every blob's id is found.
pub fn payload(input: &[u8]) -> bool {
    static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?s-u)"(?:\\.|[^"\\])*""#).unwrap());
    let text = String::from_utf8_lossy(input);
    let Ok(json) = Json::parse(&text) else { return false };
    let (mut depth, mut deepest) = (0, 0);
    for byte in STRING.replace_all(text.as_bytes(), b"").iter() {
        depth = depth + usize::from(b"[{".contains(byte)) - usize::from(b"]}".contains(byte));
        deepest = deepest.max(depth);
    }
    let nest = |open: &str, depth: usize| Json::parse(&format!("{}{text}{}", open.repeat(depth), "]".repeat(depth)));
    let room = PAYLOAD_DEPTH - deepest;
    assert!(nest("[", room).is_ok() && nest("[", room + 1).is_err());
    assert!(json.same_content(&json));
    if let (Ok(tight), Ok(loose)) = (nest("[", 1), nest("[ ", 1)) {
        assert!(tight.same_content(&loose) && !json.same_content(&tight));
    }

    let is_id = |id: &&[u8]| id.starts_with(b"blob_") && id[5..].iter().all(|byte| b"0123456789abcdef".contains(byte));
    let ids = std::collections::BTreeSet::from_iter(input.windows(37).filter(is_id));
    assert!(blob::ids_in(input).iter().map(String::as_bytes).eq(ids));
    true
}

pub const WEB_REPLIES: &[&str] = &[
    r#"{"status":200,"headers":{"X-Id":"1","Set-Cookie":"a=1","x-accel-redirect":"/"},"body":{"a":1}}"#,
    r#"{"status":302,"headers":{"location":"/a","Content-Length":"1"},"body":"text"}"#,
    r#"{"status":404,"body_base64":"AAEC"}"#,
];

/// A reply has a final status, and no header that reaches beyond the reply.
pub fn web_reply(input: &[u8]) -> bool {
    let Ok(output) = Json::parse(&String::from_utf8_lossy(input)) else { return false };
    let Ok(WebReply { response, dropped }) = WebReply::parse(&output) else { return false };
    assert!((200..600).contains(&response.status().as_u16()));
    let headers = response.headers();
    assert!(headers.contains_key("content-type") && !dropped.iter().any(|name| headers.contains_key(name)));
    for name in ["set-cookie", "content-length", "transfer-encoding", "x-accel-redirect", "x-content-type-options"] {
        assert!(!headers.contains_key(name));
    }
    assert!(headers.values().all(|value| !value.as_bytes().iter().any(|byte| b"\r\n\0".contains(byte))));
    true
}

pub const SCHEDULE_ROWS: &[&str] = &[r#"{"namespace":"n","name":"s","revision":1,"set_at":"2030-01-01T00:00:00Z",
"paused":false,"newer":1,"terms":{"handler":"h","every_ms":1000,"catch_up":"all","labels":{"a":"b"},"newer":[2]}}"#];

/// A row keeps even the fields that this release does not know.
pub fn schedule_row(input: &[u8]) -> bool {
    let Ok(row) = ScheduleRow::decode(input) else { return false };
    assert_eq!(ScheduleRow::decode(row.encode().as_str().as_bytes()).unwrap(), row);
    if let Ok(timetable) = row.timetable() {
        timetable.after(row.set_at);
    }
    true
}
