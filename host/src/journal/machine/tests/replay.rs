//! Replay, and divergence.

use super::*;

fn after_two_steps() -> Rig {
    let mut rig = Rig::new(&[]);
    rig.run_step("charge");
    rig.run_step("ship");
    rig
}

#[test]
fn a_full_journal_replays_without_a_wave_or_an_entry() {
    let mut rig = after_two_steps().replay();
    for name in ["charge", "ship"] {
        let step = rig.step(name, "{}");
        assert_eq!(rig.result().outcome, Outcome::Value(Json::of(&step)));
    }
    assert!(matches!(rig.end(), Ending::Close(_)));
    assert_eq!(rig.kinds(), ["step.started", "step.completed", "step.started", "step.completed"]);
}

#[test]
fn another_name_kind_or_type_is_a_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("bill", "{}");
    assert!(
        rig.divergence()
            .contains(r#"(entry 1): the journal has the step "charge", but the handler began the step "bill""#)
    );

    let mut rig = after_two_steps().replay();
    rig.machine.begin("charge".into(), Request::Sleep { duration_ms: 1 }).unwrap();
    assert!(rig.divergence().contains(r#"began the sleep "charge""#));

    let mut rig = Rig::new(&[]);
    rig.wait("a", None);
    assert_eq!(rig.next(), Next::Idle(None));
    let mut rig = rig.replay();
    rig.wait("b", None);
    assert!(rig.divergence().contains(r#"for "a", but the handler began the wait "wait" for "b""#));
}

#[test]
fn an_operation_that_is_never_begun_is_a_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("charge", "{}");
    rig.result();
    let Ending::Block(failure) = rig.end() else { panic!("no divergence") };
    assert!(failure.message.contains(r#"the journal has the step "ship", but the handler returned"#));
}

#[test]
fn an_undelivered_result_is_no_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("charge", "{}");
    rig.result();
    rig.step("ship", "{}");
    assert!(matches!(rig.end(), Ending::Close(_)));
}

#[test]
fn an_event_that_came_during_a_body_is_delivered_before_its_result() {
    let begin = |rig: &mut Rig| (rig.step("step", "{}"), rig.wait("stop", None));
    let mut live = Rig::new(&[]);
    let (step, wait) = begin(&mut live);
    live.wave();
    live.at(5).send("stop");
    live.at(9).finish(step);
    assert_eq!([live.result().operation, live.result().operation], [wait, step]);

    let mut replayed = live.replay();
    begin(&mut replayed);
    assert_eq!([replayed.result().operation, replayed.result().operation], [wait, step]);
}

/// Returns a request of that kind. A new kind breaks this match, and must also be added to `KINDS`.
fn request(kind: OperationKind) -> Request {
    let word = || "w".to_owned();
    match kind {
        OperationKind::Step => Request::Step { options: None },
        OperationKind::Call => Request::Call { input: "1".into(), options: None },
        OperationKind::Wait => Request::Wait { event_type: word(), timeout_ms: None, options: None },
        OperationKind::Take => Request::Take { event_type: word(), limit: None, options: None },
        OperationKind::Sleep => Request::Sleep { duration_ms: 1 },
        OperationKind::Publish => Request::Publish { payload: "1".into() },
        OperationKind::Child => Request::StartChild { handler: word(), input: "1".into(), options: None },
        OperationKind::Await => Request::AwaitChild { run: word() },
        OperationKind::Cancel => Request::CancelChild { run: word() },
        OperationKind::Send => Request::Send { run: word(), event_type: word(), payload: "1".into(), options: None },
        OperationKind::Ask => Request::Ask { run: word(), event_type: word(), payload: "1".into(), options: None },
        OperationKind::State => Request::GetState { run: word() },
        OperationKind::Link => Request::CreateLink { run: word(), options: None },
        OperationKind::Hook => Request::CreateHook { event_type: word(), options: None },
    }
}

/// Each kind, with its stored name.
const KINDS: [(OperationKind, &str); 14] = [
    (OperationKind::Step, "step"),
    (OperationKind::Call, "call"),
    (OperationKind::Wait, "wait"),
    (OperationKind::Take, "take"),
    (OperationKind::Sleep, "sleep"),
    (OperationKind::Publish, "publish"),
    (OperationKind::Child, "child"),
    (OperationKind::Await, "await"),
    (OperationKind::Cancel, "cancel"),
    (OperationKind::Send, "send"),
    (OperationKind::Hook, "hook"),
    (OperationKind::Ask, "ask"),
    (OperationKind::State, "state"),
    (OperationKind::Link, "link"),
];

/// Returns a rig whose journal has the start of one operation, named "old".
fn after_the_start_of(kind: OperationKind) -> Rig {
    let mut rig = Rig::new(&[]);
    rig.begin("old", request(kind));
    if matches!(rig.next(), Next::Perform(_)) {
        rig.perform();
    }
    rig
}

#[test]
fn another_name_is_a_divergence_for_every_kind() {
    for (kind, word) in KINDS {
        let mut live = after_the_start_of(kind);
        let mut same = live.replay();
        same.begin("old", request(kind));
        assert!(!matches!(same.next(), Next::Block(_)), "{word}");

        let mut renamed = live.replay();
        renamed.begin("new", request(kind));
        let message = renamed.divergence();
        assert!(message.contains(&format!(r#"the journal has the {word} "old""#)), "{message}");
        assert!(message.contains(&format!(r#"the handler began the {word} "new""#)), "{message}");
    }
}

#[test]
fn any_other_kind_of_the_same_name_is_a_divergence() {
    for (stored, stored_word) in KINDS {
        for (begun, begun_word) in KINDS.into_iter().filter(|&(begun, _)| begun != stored) {
            let mut rig = after_the_start_of(stored).replay();
            rig.begin("old", request(begun));
            let Next::Block(failure) = rig.next() else { panic!("{begun_word} passed for {stored_word}") };
            let details: serde_json::Value = failure.details.unwrap().decode().unwrap();
            assert_eq!([&details["journal"]["kind"], &details["handler"]["kind"]], [stored_word, begun_word]);
        }
    }
}
