//! Children, sends, hooks, refusals and messages.

use super::*;

fn start_child(rig: &mut Rig, options: &str) -> Operation {
    rig.begin("start", Request::StartChild { handler: "h".into(), input: "1".into(), options: Some(options.into()) })
}

fn await_child(rig: &mut Rig, id: &str) -> Operation {
    rig.begin("await", Request::AwaitChild { run: id.into() })
}

fn send(rig: &mut Rig) -> Operation {
    rig.begin(
        "send",
        Request::Send { run: "other".into(), event_type: "ping".into(), payload: "[1]".into(), options: None },
    )
}

#[test]
fn a_child_is_started_once_and_its_outcome_replays() {
    let mut live = Rig::new(&[]);
    start_child(&mut live, r#"{"id":"kid"}"#);
    live.perform();
    assert_eq!(live.result().outcome, value("kid"));
    await_child(&mut live, "kid");
    live.perform();
    assert_eq!(live.next(), Next::Idle(None));
    assert!(live.machine.awaits_a_child());
    live.end_child("kid", Ok(Json::of(&5)));
    assert_eq!(live.result().outcome, value(5));

    let mut replayed = live.replay();
    start_child(&mut replayed, r#"{"id":"kid"}"#);
    assert_eq!(replayed.result().outcome, value("kid"));
    await_child(&mut replayed, "kid");
    assert_eq!(replayed.result().outcome, value(5));
    assert_eq!(replayed.kinds(), ["child.started", "child.awaited", "child.ended", "child.returned"]);
}

#[test]
fn an_open_await_looks_for_its_child_again_after_a_replay_and_is_not_written_twice() {
    let mut live = Rig::new(&[]);
    await_child(&mut live, "kid");
    live.perform();
    live.end_child("kid", Err(Failure::permanent("broke", "")));

    let mut replayed = live.replay();
    await_child(&mut replayed, "kid");
    replayed.perform();
    assert_eq!(failure_code(replayed.result()), "broke");
    assert_eq!(replayed.kinds(), ["child.awaited", "child.ended", "child.returned"]);
}

#[test]
fn children_are_returned_in_the_order_in_which_they_ended() {
    let mut rig = Rig::new(&[]);
    let [first, second] = ["first", "second"].map(|id| await_child(&mut rig, id));
    rig.perform();
    rig.perform();
    rig.end_child("second", Ok(Json::default()));
    rig.end_child("first", Ok(Json::default()));
    assert_eq!([rig.result().operation, rig.result().operation], [second, first]);
}

#[test]
fn consecutive_starts_share_a_commit_and_other_actions_keep_their_order() {
    let mut rig = Rig::new(&[]);
    start_child(&mut rig, "{}");
    start_child(&mut rig, "{}");
    send(&mut rig);
    send(&mut rig);
    start_child(&mut rig, "{}");
    assert_eq!([(); 4].map(|()| rig.perform()), [vec![1, 2], vec![3], vec![4], vec![5]]);
    assert_ne!(rig.result().outcome, rig.result().outcome, "two children got the same id");
}

#[test]
fn a_send_is_asked_for_until_it_is_committed_and_never_on_replay() {
    let mut live = Rig::new(&[]);
    let operation = send(&mut live);
    let action = Action::Send(Outgoing::of_send("other".into(), "ping".into(), "[1]", None).unwrap());
    let wanted = [PendingAction { operation, name: "send".into(), action }];
    assert_eq!(live.actions(), wanted);
    assert_eq!(live.actions(), wanted);
    live.perform();
    assert_eq!(live.result().outcome, value(()));

    let mut replayed = live.replay();
    send(&mut replayed);
    assert_eq!(replayed.result().outcome, value(()));
    assert_eq!(replayed.kinds(), ["event.sent"]);
}

#[test]
fn a_hook_returns_the_same_url_on_replay() {
    let hook = || Request::CreateHook { event_type: "paid".into(), options: None };
    let mut live = Rig::new(&[]);
    live.begin("hook", hook());
    live.perform();
    assert_eq!(live.result().outcome, value("/hooks/1"));

    let mut replayed = live.replay();
    replayed.begin("hook", hook());
    assert_eq!(replayed.result().outcome, value("/hooks/1"));
}

#[test]
fn a_refusal_is_journaled_with_its_kind_and_replays_as_the_same_failure() {
    let mut live = Rig::new(&[]);
    let operation = send(&mut live);
    live.actions();
    live.machine.refuse(operation, Failure::permanent("run-not-found", ""));
    assert_eq!(failure_code(live.result()), "run-not-found");
    assert!(Json::of(&live.journal[0].stamped.entry).as_str().contains(r#""of":"send""#));

    let mut replayed = live.replay();
    send(&mut replayed);
    assert_eq!(failure_code(replayed.result()), "run-not-found");

    let mut changed = live.replay();
    changed.begin("send", Request::CancelChild { run: "other".into() });
    assert!(changed.divergence().contains(r#"has the send "send", but the handler began the cancel "send""#));
}

#[test]
#[should_panic = "not waiting for an action"]
fn an_action_that_is_done_cannot_be_refused() {
    let mut rig = Rig::new(&[]);
    let operation = send(&mut rig);
    rig.perform();
    rig.machine.refuse(operation, Failure::permanent("late", ""));
}

#[test]
fn a_message_is_published_once_and_replay_ignores_its_payload() {
    let mut live = Rig::new(&[]);
    let operation = live.begin("topic", Request::Publish { payload: "1".into() });
    assert_eq!(live.result().outcome, value(()));

    let mut replayed = live.replay();
    replayed.begin("topic", Request::Publish { payload: "2".into() });
    assert_eq!(replayed.result().outcome, value(()));
    let message = Entry::MessagePublished(MessagePublished { operation, topic: "topic".into(), payload: Json::of(&1) });
    assert_eq!(Vec::from_iter(replayed.journal.iter().map(|stored| &stored.stamped.entry)), [&message]);
}
