//! Feeds mutated input to the parsers that need no guest. No parser may panic, and whatever one accepts must be usable.

#[path = "../../tests/support/mutate.rs"]
mod mutate;

use sha2::{Digest, Sha256};

use self::mutate::mutations;
use crate::engine::replay::Export;
use crate::journal::machine::{LostAttempts, Machine, Next};
use crate::journal::rebuild::Rebuild;
use crate::journal::replay_start::ReplayStart;
use crate::journal::segment::records;
use crate::model::failure::Failure;
use crate::model::json::Json;
use crate::model::origin::OriginPattern;
use crate::model::time::Timestamp;
use crate::model::trace::SpanId;
use crate::model::work::{Completion, Report, Request, Work};

const JOURNAL: &str = r#"[[5,"step.started",1,{"operation":1,"name":"n","attempt":1}],
[6,"step.retrying",1,{"operation":1,"name":"n","attempt":1,"error":{"code":"c","message":"m","retryable":true},"retry_at":"1970-01-01T00:00:00.007Z"}],
[7,"step.started",1,{"operation":1,"name":"n","attempt":2}],[8,"step.completed",1,{"operation":1,"name":"n","attempt":2,"result":1}],
[8,"log",0,{"stream":"stdout","message":"m","position":[1,1]}],[8,"usage.reported",0,{"metric":"m","amount":1,"turn":1}],
[9,"wait.started",1,{"operation":2,"name":"n","type":"t"}],[9,"event.received",0,{"type":"t","payload":1}],
[9,"event.consumed",1,{"operation":2,"name":"n","events":[{"id":"8","type":"t","payload":1,"accepted_at":"1970-01-01T00:00:00.009Z"}]}],
[9,"step.started",1,{"operation":3,"name":"n","attempt":1}]]"#;

fn texts(corpus: &[&str], count: usize) -> impl Iterator<Item = String> {
    mutations(corpus, count).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Fails each body, and waits out each back-off.
fn drive(machine: &mut Machine) {
    for _ in 0..8 {
        match machine.next() {
            Next::Work(Work::Execute(attempts)) => {
                for attempt in attempts {
                    assert_eq!(
                        machine.complete(attempt.operation, Err(Failure::retryable("c", "m"))),
                        Completion::Failed
                    );
                }
            }
            Next::Idle(until) => {
                machine.advance(until.unwrap_or(Timestamp::MAX));
            }
            Next::Work(Work::Finished(_) | Work::Bodies { .. })
            | Next::Refuse(_)
            | Next::NeedPage
            | Next::NeedReplies(_)
            | Next::AskAgain
            | Next::NeedTickets
            | Next::StartThrottled(_)
            | Next::NeedResult(_)
            | Next::NeedMail(_)
            | Next::NeedCallAnswers(_)
            | Next::NeedCallAnswer(_)
            | Next::Propose(_)
            | Next::Perform(_)
            | Next::Pause(_)
            | Next::Block(_) => {}
        }
    }
}

#[test]
fn options_are_refused_as_such_or_can_be_acted_on() {
    let corpus = [
        r#"{"attempts":3,"delay_ms":10,"backoff":2.5,"timeout_ms":100,"on_exhausted":"block"}"#,
        r#"{"fingerprint":{"a":[1,2]},"interrupt_on":"stop","attempts":9}"#,
        r#"{"prompt":{"question":1}}"#,
        r#"{"id":"c1","detached":true,"labels":{"a":"1"},"budget":{"t":1},"concurrency_key":"k","concurrency_limit":2}"#,
        r#"{"key_header":"x-id-1"}"#,
        r#"{"latest_version":true}"#,
        r#"{"operation":1}"#,
    ];
    let mut accepted = 0;
    for text in texts(&corpus, 20_000) {
        let mut machine = Machine::new(&ReplayStart::default(), LostAttempts::Count);
        let options = || Some(text.clone());
        let word = || "w".to_owned();
        machine.supply_page(Vec::new(), true);
        machine.assume_no_mail();
        let requests = [
            Request::Step { options: options() },
            Request::Call { input: "1".into(), options: options() },
            Request::Wait { event_type: word(), timeout_ms: None, options: options() },
            Request::Take { event_type: word(), limit: None, options: options() },
            Request::StartChild { handler: word(), input: "1".into(), options: options() },
            Request::CreateHook { event_type: word(), options: options() },
        ];
        let outcomes = requests.map(|request| machine.begin(word(), request).map(drop));
        let usage =
            machine.report(Report::Usage { metric: word(), amount: 1.0, options: options() }).map_err(Failure::from);
        for outcome in outcomes.into_iter().chain([usage, machine.check_continuation("1", options()).map(drop)]) {
            accepted += usize::from(
                outcome.inspect_err(|refusal| assert!(refusal.code.starts_with("invalid-"), "{text}")).is_ok(),
            );
        }
        drive(&mut machine);
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn an_edited_journal_is_refused_or_replays_and_verifies_without_a_panic() {
    let mut replayed = 0;
    for bytes in mutations(&[JOURNAL], 20_000) {
        let Ok(records) = records(10, &bytes) else { continue };
        let _ = Rebuild::new(1, Default::default()).take_in(&records);
        let Ok(entries) = records.iter().filter_map(|record| record.decode().transpose()).collect() else { continue };
        let mut machine = Machine::new(&ReplayStart::default(), LostAttempts::Count);
        machine.supply_page(entries, true);
        machine.assume_no_mail();
        let wait = Request::Wait { event_type: "t".into(), timeout_ms: None, options: None };
        for request in [Request::Step { options: None }, wait, Request::Step { options: None }] {
            let _ = machine.begin("n".into(), request);
            machine.next();
        }
        drive(&mut machine);
        replayed += 1;
    }
    assert!(replayed > 500, "{replayed}");
}

#[test]
fn an_export_is_refused_or_is_what_was_written() {
    let run = r#"{"format":1,"namespace":"n","id":"i","exported_at":"2030-01-01T00:00:00Z","replay_from":1,
        "version":{"handler":"h","version":1,"previous":null,"created_at":"2030-01-01T00:00:00Z","deployment":{"component":"c"}}}"#;
    let mut archive = tar::Builder::new(Vec::new());
    let mut checksum = Sha256::new();
    for (name, text) in [("run.json", run), ("component.wasm", "wasm"), ("journal/10", JOURNAL), ("sha256", "")] {
        let text = if text.is_empty() { hex::encode(checksum.clone().finalize()) } else { text.into() };
        checksum.update([name.as_bytes(), &(text.len() as u64).to_be_bytes(), text.as_bytes()].concat());
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    let pack = |tar: &[u8]| {
        let mut packed = Vec::new();
        std::io::copy(&mut flate2::read::GzEncoder::new(tar, flate2::Compression::none()), &mut packed).unwrap();
        packed
    };
    let tar = [archive.into_inner().unwrap()];
    let packed = [pack(&tar[0])];
    let files = mutations(&tar, 3000).map(|tar| pack(&tar)).chain(mutations(&packed, 3000)).chain(packed.clone());
    let accepted = files.filter_map(|file| Export::read(&file[..]).ok());
    let check = |export: &Export| {
        assert_eq!((&*export.run.id, &export.component[..], export.entries()), ("i", &b"wasm"[..], 10))
    };
    assert!(accepted.inspect(check).count() > 0);
}

#[test]
fn origins_trace_headers_and_payloads_mean_the_same_when_written_again() {
    let corpus = [
        "https://*.example.com:8443",
        "http://[::1]:80",
        "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        r#"{"a":[1,"\"[",{"b":2}],"c":"\\"}"#,
    ];
    let mut accepted = [0; 3];
    for text in texts(&corpus, 20_000) {
        if let Ok(pattern) = text.parse::<OriginPattern>() {
            assert_eq!(String::from(pattern.clone()).parse::<OriginPattern>().ok(), Some(pattern), "{text}");
            accepted[0] += 1;
        }
        if let Some(span) = SpanId::parse(&text) {
            assert_eq!(SpanId::parse(&span.to_string()), Some(span), "{text}");
            accepted[1] += 1;
        }
        if let Ok(json) = Json::parse(&text) {
            let nest = |depth: usize| Json::parse(&format!("{}{text}{}", "[".repeat(depth), "]".repeat(depth)));
            assert!(nest(100).is_ok() && nest(129).is_err(), "{text}");
            assert!(json.same_content(&json) && !json.same_content(&nest(1).unwrap()), "{text}");
            accepted[2] += 1;
        }
    }
    assert!(accepted.iter().all(|&count| count > 10), "{accepted:?}");
}
