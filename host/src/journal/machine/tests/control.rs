//! Cancel, pause and budgets.

use super::*;
use crate::journal::segment::records;
use crate::model::facts::{CancelRequest, Facts, Usage};
use crate::model::rows::{Due, Status};
use crate::model::work::Report;

fn cancel(grace_ms: Option<u64>) -> Facts {
    Facts { cancel: Some(CancelRequest { reason: Some("too late".into()), grace_ms }), ..Facts::default() }
}

fn pause() -> Facts {
    Facts { pausing: true, pause_reason: Some("lunch".into()), ..Facts::default() }
}

/// Returns the kinds of the entries that pause the run, and the reason that they give.
fn paused(rig: &mut Rig) -> (Vec<EntryKind>, String) {
    let Next::Pause(changes) = rig.next() else { panic!("no pause") };
    assert_eq!(changes.state, Some((Status::Paused, Due::Never)));
    let entries = records(changes.entries(), &changes.segments[0].bytes).unwrap();
    let kinds = entries.iter().map(|record| record.kind.unwrap()).collect();
    (kinds, changes.facts["pause_reason"].as_ref().unwrap().words())
}

fn cancelled(ending: Ending) -> RunCancelled {
    let Ending::Close(Stamped { entry: Entry::RunCancelled(cancelled), .. }) = ending else { panic!("{ending:?}") };
    cancelled
}

#[test]
fn a_cancel_fails_every_pending_operation_once_and_lets_the_handler_clean_up() {
    let begin = |rig: &mut Rig| (rig.wait("go", None), rig.begin("nap", Request::Sleep { duration_ms: 900 }));
    let mut live = Rig::new(&[]);
    begin(&mut live);
    live.next();
    live.at(10).machine.set_controls(cancel(Some(50)));
    assert_eq!([failure_code(live.result()), failure_code(live.result())], [code::CANCELLED; 2]);
    assert_eq!(live.machine.cancel_by(), Some(Timestamp::from_millis(60)));
    live.run_step("undo");
    assert!(cancelled(live.end()).cleaned_up);
    let kinds =
        ["wait.started", "sleep.started", "control.observed", "run.cancelling", "step.started", "step.completed"];
    assert_eq!(live.kinds(), kinds);

    let mut replayed = live.replay();
    replayed.machine.set_controls(cancel(Some(50)));
    begin(&mut replayed);
    assert_eq!([failure_code(replayed.result()), failure_code(replayed.result())], [code::CANCELLED; 2]);
    let undo = replayed.step("undo", "{}");
    assert_eq!(replayed.result().outcome, value(undo));
    assert!(cancelled(replayed.end()).cleaned_up);
    assert_eq!(replayed.kinds(), kinds);
}

#[test]
fn a_result_that_is_in_the_journal_is_delivered_before_a_cancel() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("charge", "{}");
    rig.wait("go", None);
    rig.wave();
    rig.machine.set_controls(cancel(None));
    rig.finish(step);
    assert_eq!(rig.result().outcome, value(step));
    assert_eq!(failure_code(rig.result()), code::CANCELLED);
}

#[test]
fn a_wait_during_clean_up_idles_only_until_the_grace_period_ends() {
    let mut rig = Rig::new(&[]);
    rig.machine.set_controls(cancel(Some(50)));
    rig.wait("go", None);
    rig.result();
    rig.wait("never", None);
    assert_eq!(rig.next(), Next::Idle(Some(Timestamp::from_millis(50))));
}

#[test]
fn a_handler_that_never_saw_the_cancel_or_fails_otherwise_has_not_cleaned_up() {
    let mut unaware = Rig::new(&[]);
    unaware.machine.set_controls(cancel(None));
    let closing = cancelled(unaware.end());
    assert_eq!((closing.cleaned_up, closing.output), (false, Some(Json::default())));

    let mut failing = Rig::new(&[]);
    failing.machine.set_controls(cancel(None));
    failing.wait("go", None);
    failing.result();
    let closing = cancelled(failing.end_by(|machine| machine.end(&Err(Failure::permanent("stuck", "no refund")))));
    assert!(!closing.cleaned_up);
    assert_eq!(closing.error.message, "the run was cancelled: too late; the handler failed with stuck: no refund");
}

#[test]
fn a_pause_takes_effect_after_the_open_body_and_before_the_next_operation() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("first", "{}");
    rig.wave();
    rig.machine.set_controls(pause());
    rig.finish(step);
    assert_eq!(rig.result().outcome, value(step));
    rig.step("second", "{}");
    assert_eq!(paused(&mut rig), (vec![EntryKind::ControlObserved, EntryKind::RunPaused], "lunch".into()));
    assert_eq!(rig.kinds(), ["step.started", "step.completed"]);
}

#[test]
fn a_cancel_overrides_a_pause() {
    let mut rig = Rig::new(&[]);
    rig.machine.set_controls(Facts { pausing: true, ..cancel(None) });
    rig.wait("go", None);
    assert_eq!(failure_code(rig.result()), code::CANCELLED);
    assert_eq!(rig.machine.pause(), None);
}

#[test]
fn usage_past_the_budget_pauses_the_run_until_the_budget_is_raised() {
    let budget = |most| Facts { budget: Usage::from([("calls".into(), most)]), ..Facts::default() };
    let spend = |rig: &mut Rig, amount| {
        rig.machine.report(Report::Usage { metric: "calls".into(), amount, options: None }).unwrap()
    };
    let mut rig = Rig::new(&[]);
    rig.machine.set_controls(budget(10.0));
    spend(&mut rig, 10.0);
    rig.run_step("within");
    spend(&mut rig, 1.0);
    let step = rig.step("beyond", "{}");
    let reason = r#"it has used 11 of "calls", and its budget is 10"#;
    assert_eq!(paused(&mut rig), (vec![EntryKind::RunPaused], reason.into()));
    rig.machine.set_controls(budget(11.0));
    assert_eq!(rig.wave(), [(step, 1)]);
}

#[test]
fn usage_that_others_stored_counts_towards_the_budget() {
    let mut rig = Rig::new(&[]);
    rig.machine.set_controls(Facts { budget: Usage::from([("calls".into(), 1.0)]), ..Facts::default() });
    rig.machine.learn_usage(&Usage::from([("calls".into(), 2.0)]));
    rig.step("step", "{}");
    assert_eq!(paused(&mut rig).0, [EntryKind::RunPaused]);
}
