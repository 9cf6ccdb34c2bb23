//! Segments of a journal, with replay and the rebuild of its indexes, and rows of chunks.

use crate::journal::chunks::{self, Batch, Item};
use crate::journal::entry::{Entry, EntryKind, Stored};
use crate::journal::machine::{LostAttempts, Machine, Next};
use crate::journal::rebuild::Rebuild;
use crate::journal::replay_start::ReplayStart;
use crate::journal::segment::{self, Record, records};
use crate::journal::step_summary::{Position, StepPage};
use crate::model::Seq;
use crate::model::failure::Failure;
use crate::model::stream::{Output, Place};
use crate::model::time::Timestamp;
use crate::model::work::{Completion, Request, Work};

pub const STEPS: &str = r#"[[5,"step.started",1,{"operation":1,"name":"n","attempt":1}],
[6,"step.retrying",1,{"operation":1,"name":"n","attempt":1,"error":{"code":"c","message":"m","retryable":true},"retry_at":"1970-01-01T00:00:00.007Z"}],
[7,"step.started",1,{"operation":1,"name":"n","attempt":2}],[8,"step.completed",1,{"operation":1,"name":"n","attempt":2,"result":1}],
[8,"log",0,{"stream":"stdout","message":"m","position":[1,1]}],[8,"usage.reported",0,{"metric":"m","amount":1,"turn":1}],
[9,"wait.started",1,{"operation":2,"name":"n","type":"t"}],[9,"event.received",0,{"type":"t","payload":1}],
[9,"event.consumed",1,{"operation":2,"name":"n","events":[{"id":"8","type":"t","payload":1,"accepted_at":"1970-01-01T00:00:00.009Z"}]}],
[9,"step.started",1,{"operation":3,"name":"n","attempt":1}]]"#;

/// Each line is an entry's kind and its fields. `#1` stands for the operation 1 with its name.
const RUNS: &[&str] = &[
    r#"run.created "handler":"h","version":1,"input":1,"labels":{"a":"b"},"budget":{"m":9},"rules":2,IDENTITY,SEED
    run.admitted "slot":1
    throttle.awaited #1,"throttle":"t"
    step.started #1,"attempt":1,"throttle":"t"
    call.started #2,"attempt":1,"queue":"default","input":1,"key":"k","heartbeat_ms":9,"timeout_ms":9
    step.failed #1,"attempt":1,ERROR
    call.answered #2,"attempt":1,"result":1,"worker":"w","claimed_at":TIME
    step.completed #2,"attempt":1,"result":1
    label.set "name":"a","value":"c","turn":1
    state.set "key":"k","value":1,"turn":1
    run.completed "output":1"#,
    r#"run.continued "version":1,"input":1,"operations":4,"hooks":1,"state":{"k":1},"once_hooks":{"t":[2]},"rules":2,IDENTITY,SEED
    hook.created #5,"type":"t","url":"u","once":true
    wait.started #6,"type":"t","deadline":TIME,"answers":true
    wait.elapsed #6
    hook.closed "hook":5,"type":"t"
    ask.answered "event":"3","type":"t","reply":1
    take.started #7,"type":"t"
    take.empty #7
    patch.marked "name":"p"
    sleep.started #8,"deadline":TIME
    sleep.elapsed #8
    run.failed ERROR"#,
    r#"run.created "handler":"h","version":1,"input":1,"rules":1,IDENTITY,SEED
    child.started #1,"run":"r","key":7,"handler":"h"
    child.awaited #2,"run":"r"
    child.ended "run":"r","status":"completed","output":1,"usage":{"m":1}
    child.returned #2,"run":"r","output":1
    cancel.sent #3,"run":"r"
    event.sent #4,"run":"r","type":"t"
    ask.sent #5,"run":"r","type":"t","idempotency_key":"k"
    reply.received "operation":5,"reply":1
    ask.returned #5,"reply":1
    state.read #6,"run":"r","state":{}
    link.created #7,"run":"r","url":"u"
    message.published "operation":8,"topic":"n","payload":1
    operation.refused #9,"of":"child",ERROR"#,
    r#"run.created "handler":"h","version":1,"input":1,"rules":2,IDENTITY,SEED
    step.started #1,"attempt":1
    step.exhausted #1,"attempt":1,ERROR
    run.blocked ERROR
    run.upgraded "from":1,"to":2,"rules":2
    run.resumed "budget":{"m":1}
    operation.reopened #1
    control.requested "verb":"pause"
    control.observed "verb":"pause"
    run.paused "reason":"r"
    run.forked "source":"s","version":1,IDENTITY,SEED
    entry.withdrawn "of":"step.failed",#1,ERROR
    run.retried "source":"s","version":1,"rules":2,IDENTITY
    throttle.left "operation":1,"throttle":"t"
    operation.abandoned #1
    status.reported "message":"m","turn":1
    progress.reported "stage":"s","current":1,"total":2,"turn":1
    run.cancelling ERROR,"deadline":TIME
    run.cancelled "cleaned_up":true,ERROR"#,
];

/// Returns segments that have every kind of entry between them.
pub fn segments() -> Vec<String> {
    let record = |line: &str| {
        let (kind, fields) = line.trim().split_once(' ').unwrap();
        let fields = fields
            .replace('#', r#""name":"n","operation":"#)
            .replace("ERROR", r#""error":{"code":"c","message":"m","retryable":false}"#)
            .replace("TIME", r#""1970-01-01T00:00:00.009Z""#)
            .replace("IDENTITY", &format!(r#""identity":"{}""#, "a".repeat(32)))
            .replace("SEED", &format!(r#""seed":"{}""#, "b".repeat(64)));
        format!(r#"[9,"{kind}",1,{{{fields}}}]"#)
    };
    let runs = RUNS.iter().map(|run| format!("[{}]", Vec::from_iter(run.lines().map(record)).join(",")));
    let segments = Vec::from_iter(runs.chain([STEPS.into()]));
    for kind in EntryKind::ALL.iter().map(|kind| kind.as_str()) {
        assert!(segments.iter().any(|segment| segment.contains(&format!("{kind:?}"))), "no seed has {kind}");
    }
    segments
}

/// Fails each body, and waits out each back-off.
pub fn drive(machine: &mut Machine) {
    for _ in 0..8 {
        take_turn(machine);
    }
}

fn take_turn(machine: &mut Machine) {
    match machine.next() {
        Next::Work(Work::Execute(attempts)) => {
            for attempt in attempts {
                assert_eq!(machine.complete(attempt.operation, Err(Failure::retryable("c", "m"))), Completion::Failed);
            }
        }
        Next::Idle(until) => {
            machine.advance(until.unwrap_or(Timestamp::MAX));
        }
        _ => {}
    }
}

/// Rebuilds the indexes, and returns the entries if all can be decoded.
fn entries(records: &[Record]) -> Option<Vec<Stored>> {
    let _ = Rebuild::new(1, Default::default()).take_in(records);
    records.iter().filter_map(|record| record.decode().transpose()).collect::<Result<_, _>>().ok()
}

fn machine(start: &ReplayStart, entries: Vec<Stored>) -> Machine {
    let mut machine = Machine::new(start, LostAttempts::Count);
    machine.supply_page(entries, true);
    machine.assume_no_mail();
    machine
}

/// Replays on the handler that wrote [`STEPS`], so most edits diverge.
pub fn replays_fixed_calls(input: &[u8]) -> bool {
    let Some(entries) = records(10, input).ok().and_then(|records| entries(&records)) else { return false };
    let mut machine = machine(&ReplayStart::default(), entries);
    let wait = Request::Wait { event_type: "t".into(), timeout_ms: None, options: None };
    for request in [Request::Step { options: None }, wait, Request::Step { options: None }] {
        let _ = machine.begin("n".into(), request);
        machine.next();
    }
    drive(&mut machine);
    true
}

/// Replays on a handler that begins whatever the journal says that it began.
pub fn replays_its_own_calls(input: &[u8]) -> bool {
    assert!(records(Seq::MAX, input).is_err());
    let Ok(at_the_end) = records(i64::MAX.cast_unsigned(), input) else { return false };
    let records = records(at_the_end.len() as Seq, input).unwrap();
    let Some(mut entries) = entries(&records) else { return false };
    let mut steps = StepPage::new(Position::default(), 4, 1000);
    for (stored, record) in entries.iter().zip(records.iter().filter(|record| record.kind.is_some())) {
        let read = |bytes: &[u8]| segment::records(stored.seq, bytes).unwrap()[0].decode().unwrap().unwrap().stamped;
        assert_eq!(read(&record.encode().bytes), stored.stamped);
        let written = segment::encode(&stored.stamped).bytes;
        assert_eq!(read(&written).entry.kind(), stored.stamped.entry.kind());
        steps.add(stored.clone());
    }
    steps.finish();

    let start = entries.first().and_then(|first| ReplayStart::of(first.clone()).ok());
    let entries = entries.split_off(start.is_some().into());
    let mut machine = machine(&start.unwrap_or_default(), entries.clone());
    for Stored { stamped, .. } in entries {
        if let Entry::PatchMarked(patch) = &stamped.entry {
            let _ = machine.patched(&patch.name);
        } else if let Some(request) = request_behind(&stamped.entry) {
            let _ = machine.begin("n".into(), request);
        } else if let Entry::OperationAbandoned(abandoned) = &stamped.entry {
            machine.abandon(abandoned.operation);
        } else if stamped.entry.needed_by_replay() {
            take_turn(&mut machine);
        }
    }
    drive(&mut machine);
    true
}

fn request_behind(entry: &Entry) -> Option<Request> {
    let (run, event_type, payload, options) = ("r".to_owned(), "t".to_owned(), "1".to_owned(), None);
    Some(match entry {
        Entry::StepStarted(step) if step.attempt == 1 && step.throttle.is_none() => Request::Step { options },
        Entry::ThrottleAwaited(_) => Request::Step { options: Some(r#"{"throttle":"t"}"#.into()) },
        Entry::CallStarted(call) if call.attempt == 1 => Request::Call { input: payload, options },
        Entry::WaitStarted(wait) => Request::Wait { event_type, timeout_ms: wait.deadline.map(|_| 1), options },
        Entry::TakeStarted(_) => Request::Take { event_type, limit: None, options },
        Entry::SleepStarted(_) => Request::Sleep { duration_ms: 1 },
        Entry::MessagePublished(_) => Request::Publish { payload },
        Entry::ChildStarted(_) | Entry::OperationRefused(_) => {
            Request::StartChild { handler: "h".into(), input: payload, options }
        }
        Entry::ChildAwaited(_) => Request::AwaitChild { run },
        Entry::CancelSent(_) => Request::CancelChild { run },
        Entry::EventSent(_) => Request::Send { run, event_type, payload, options },
        Entry::AskSent(_) => Request::Ask { run, event_type, payload, options },
        Entry::StateRead(_) => Request::GetState { run },
        Entry::LinkCreated(_) => Request::CreateLink { run, options },
        Entry::HookCreated(_) => Request::CreateHook { event_type, options },
        _ => return None,
    })
}

pub const CHUNKS: &[&str] = &[
    r#"[{"c":[1,"n",1,0,["a",{"b":2}]]},{"c":[1,"n",1,2,[3]]},{"reset":{"kind":"reset","operation":1,"attempt":2}}]"#,
    r#"[{"hole":{"kind":"hole","operation":1,"attempt":1,"cause":"crash"}},{"c":[2,"m",1,7,[null]]}]"#,
];

/// A row's items have consecutive places, and are the same after a batch has joined and written them.
pub fn chunks(input: &[u8]) -> bool {
    let last = Place::new(7, 100_000);
    let Ok(outputs) = chunks::decode(last, input) else { return false };
    assert!(outputs.iter().rev().zip(0..).all(|((place, _), back)| place.0 == last.0 - back));
    let mut batch = Batch::default();
    for mut item in serde_json::from_slice::<Vec<Item>>(input).unwrap() {
        // A batch gets its items from the machine, which counts positions from 0 and gives a step one name.
        if let Item::Chunks(_, name, _, first, _) = &mut item {
            if *first > u32::MAX.into() {
                return true;
            }
            name.clear();
        }
        batch.push(item);
    }
    let mut count = 0;
    let rows = Vec::from_iter(batch.into_rows(0, &mut count));
    let again = rows.iter().flat_map(|row| chunks::decode(Place::new(7, row.count), &row.bytes).unwrap());
    let unnamed = |(_, mut output)| {
        if let Output::Chunk(chunk) = &mut output {
            chunk.name.clear();
        }
        output
    };
    assert_eq!(Vec::from_iter(again.map(unnamed)), Vec::from_iter(outputs.into_iter().map(unnamed)));
    true
}
