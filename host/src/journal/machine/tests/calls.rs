//! Calls, whose attempts are tasks.

use super::*;
use crate::model::facts::{CancelRequest, Facts};
use crate::model::limits::{MIB, PENDING_BYTES};

fn down() -> Result<Json, Failure> {
    Err(Failure::retryable("down", ""))
}

fn parks(rig: &mut Rig) -> Option<u64> {
    let next = rig.next();
    let Next::Idle(until) = next else { panic!("the run does not park: {next:?}") };
    until.map(Timestamp::millis)
}

#[test]
fn a_call_parks_its_run_and_a_crash_costs_no_attempt() {
    let mut live = Rig::new(&[]);
    let call = live.call("{}");
    assert_eq!(parks(&mut live), None);

    let mut replayed = live.replay();
    replayed.call("{}");
    assert_eq!(parks(&mut replayed), None);
    replayed.answer((call, 1), Ok(Json::of(&7)));

    let mut again = replayed.replay();
    again.call("{}");
    assert_eq!(again.result().outcome, value(7));
    assert_eq!(again.kinds(), ["call.started", "call.answered", "step.completed"]);
}

#[test]
fn a_call_backs_off_and_runs_out_of_attempts_as_a_step_does() {
    let mut rig = Rig::new(&[]);
    let call = rig.call(r#"{"attempts":2,"delay_ms":100}"#);
    parks(&mut rig);
    rig.answer((call, 1), down());
    let retry_at = parks(&mut rig).unwrap();
    assert!((100..=120).contains(&retry_at));
    assert_eq!(parks(rig.at(retry_at)), None);
    assert_eq!(rig.open_tasks(), [(call, 2)]);
    rig.answer((call, 2), down());
    assert_eq!(failure_code(rig.result()), "down");
}

#[test]
fn an_answer_races_by_the_time_at_which_it_was_accepted() {
    let begin =
        |rig: &mut Rig| [rig.call("{}"), rig.begin("sleep", Request::Sleep { duration_ms: 7 }), rig.step("step", "{}")];
    let mut live = Rig::new(&[]);
    let [call, sleep, step] = begin(&mut live);
    live.wave();
    live.at(5).answer((call, 1), Ok(Json::default()));
    live.at(9).finish(step);
    assert_eq!([(); 3].map(|()| live.result().operation), [call, sleep, step]);

    let mut replayed = live.replay();
    begin(&mut replayed);
    assert_eq!([(); 3].map(|()| replayed.result().operation), [call, sleep, step]);
}

#[test]
fn after_a_crash_an_answer_does_not_overtake_a_timer_while_a_retry_or_a_pause_is_due() {
    for (options, pausing) in [(r#"{"delay_ms":0}"#, false), (r#"{"attempts":1}"#, true)] {
        let begin = |rig: &mut Rig| {
            rig.step("lost", options);
            [rig.begin("sleep", Request::Sleep { duration_ms: 7 }), rig.call("{}")]
        };
        let mut live = Rig::in_turns(&[]);
        let [sleep, call] = begin(&mut live);
        live.next();
        live.at(9).answer((call, 1), Ok(Json::default()));

        let mut replayed = Rig::in_turns(&live.journal);
        replayed.machine.set_controls(Facts { pausing, ..Facts::default() });
        begin(replayed.at(10));
        assert_eq!([(); 2].map(|()| replayed.result().operation), [sleep, call], "{options}");
    }
}

#[test]
fn clean_up_learns_of_an_answer_that_came_before_the_cancel_was_observed() {
    let mut rig = Rig::in_turns(&[]);
    let (answered, open) = (rig.call("{}"), rig.call("{}"));
    parks(&mut rig);
    rig.answer((answered, 1), Ok(Json::of(&1)));
    rig.machine
        .set_controls(Facts { cancel: Some(CancelRequest { reason: None, grace_ms: None }), ..Facts::default() });
    assert_eq!(rig.result().outcome, value(1));
    let cancelled = rig.result();
    assert_eq!((cancelled.operation, failure_code(cancelled)), (open, code::CANCELLED.into()));
}

#[test]
fn a_fork_keeps_a_copied_answer_and_makes_the_other_attempt_afresh() {
    let mut source = Rig::new(&[]);
    let (answered, open) = (source.call("{}"), source.call("{}"));
    parks(&mut source);
    source.answer((answered, 1), Ok(Json::of(&1)));
    source.append(crate::journal::fork::forked("source", None, &version(1), [9; 16], [9; 32]));
    let mut fork = source.replay();
    fork.call("{}");
    fork.call("{}");
    assert_eq!(fork.result().outcome, value(1));
    parks(&mut fork);
    assert_eq!(fork.kinds()[4..], ["call.started", "step.completed"]);
    assert_eq!(fork.open_tasks(), [(open, 1)]);
}

#[test]
fn a_queue_that_is_not_allowed_is_a_mistake_in_every_edition() {
    for mut rig in [Rig::new(&[]), Rig::in_turns(&[])] {
        rig.call(r#"{"queue":"other"}"#);
        let Outcome::Failed(failure) = rig.result().outcome else { panic!("the call was made") };
        assert_eq!(failure.code, code::QUEUE_DENIED);
        assert_eq!(rig.end_by(|machine| machine.end(&Err(failure.clone()))), Ending::Block(failure));
        assert_eq!(rig.kinds(), ["operation.refused"]);
    }
}

#[test]
fn an_input_counts_until_the_handler_has_its_result_also_on_replay() {
    let large = || Request::Call { input: Json::of(&"x".repeat(MIB - 2)).as_str().into(), options: None };
    let fill = |rig: &mut Rig| {
        let first = rig.begin("task", large());
        for _ in 1..PENDING_BYTES / MIB {
            rig.begin("task", large());
        }
        assert_eq!(rig.machine.begin("task".into(), large()).unwrap_err().code, code::TOO_MANY_PENDING);
        first
    };
    let finish = |rig: &mut Rig| {
        rig.result();
        rig.begin("task", large());
        assert_eq!(rig.machine.begin("task".into(), large()).unwrap_err().code, code::TOO_MANY_PENDING);
        rig.result();
    };
    let mut live = Rig::new(&[]);
    let first = fill(&mut live);
    parks(&mut live);
    live.answer((first, 1), Ok(Json::default()));
    live.answer((first + 1, 1), Ok(Json::default()));
    finish(&mut live);

    let mut replayed = live.replay();
    fill(&mut replayed);
    finish(&mut replayed);
}
