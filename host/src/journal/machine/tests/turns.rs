//! Edition 2, in which handler code and bodies take turns.

use super::*;
use crate::model::facts::{CancelRequest, Facts};
use crate::model::limits::OPEN_ATTEMPTS;
use crate::model::work::{AttemptId, Report, Side, Stream};

/// Returns the attempts that the next turn stops, each with its reason's code, and those that it starts.
fn turn(rig: &mut Rig) -> (Vec<(Operation, String)>, Vec<AttemptId>) {
    let next = rig.next();
    let Next::Work(Work::Bodies { stop, start }) = next else { panic!("no turn for the bodies: {next:?}") };
    let stop = stop.into_iter().map(|stopped| (stopped.operation, stopped.reason.code));
    (stop.collect(), start.iter().map(|attempt| (attempt.operation, attempt.number)).collect())
}

fn started(rig: &mut Rig) -> Vec<AttemptId> {
    let (stop, start) = turn(rig);
    assert_eq!(stop, []);
    start
}

fn assert_stops(rig: &mut Rig, operation: Operation, code: &str) {
    assert_eq!(turn(rig), (vec![(operation, code.into())], Vec::new()));
}

fn open(rig: &Rig) -> Vec<AttemptId> {
    rig.machine.open_attempts().collect()
}

fn replay(rig: &mut Rig) -> Rig {
    rig.record(None);
    Rig::in_turns(&rig.journal)
}

fn millis(time: u64) -> Timestamp {
    Timestamp::from_millis(time)
}

/// Starts a step with those options beside one that has none.
fn beside_a_long_step(options: &str) -> (Rig, Operation, Operation) {
    let mut rig = Rig::in_turns(&[]);
    let (step, long) = (rig.step("step", options), rig.step("long", "{}"));
    assert_eq!(started(&mut rig), [(step, 1), (long, 1)]);
    (rig, step, long)
}

#[test]
fn results_arrive_and_steps_start_while_a_body_runs_and_replay_keeps_their_order() {
    let (mut live, first, long) = beside_a_long_step("{}");
    live.at(5).finish(first);
    let mut results = vec![live.result()];
    let (second, wait) = (live.step("second", "{}"), live.wait("go", None));
    assert_eq!(started(&mut live), [(second, 1)]);
    live.at(7).send("go");
    live.at(8).finish(second);
    results.extend([live.result(), live.result()]);
    live.at(9).finish(long);
    results.push(live.result());
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.operation)), [first, wait, second, long]);

    let mut replayed = replay(&mut live);
    replayed.step("step", "{}");
    replayed.step("long", "{}");
    assert_eq!(replayed.result(), results[0]);
    replayed.step("second", "{}");
    replayed.wait("go", None);
    assert_eq!([replayed.result(), replayed.result(), replayed.result()], results[1..]);
}

#[test]
fn bodies_run_in_waves_in_edition_1_and_for_a_guest_that_does_not_ask_for_turns() {
    for (mut rig, asks_for_turns) in [(Rig::new(&[]), true), (Rig::in_turns(&[]), false)] {
        rig.asks_for_turns = asks_for_turns;
        let first = rig.step("first", "{}");
        rig.step("second", "{}");
        rig.wave();
        rig.finish(first);
        assert!(matches!(rig.next(), Next::Refuse(refusal) if refusal.code == code::IN_BODY));
    }
}

#[test]
fn a_timeout_stops_one_attempt_before_its_next_starts() {
    let (mut rig, step, long) = beside_a_long_step(r#"{"timeout_ms":10,"delay_ms":0}"#);
    assert_eq!(rig.machine.news_at(), Some(millis(10)));
    assert_stops(rig.at(10), step, code::TIMEOUT);
    assert_eq!(started(&mut rig), [(step, 2)]);
    assert_eq!(open(&rig), [(step, 2), (long, 1)]);
}

#[test]
fn a_result_that_comes_after_the_deadline_is_a_timeout() {
    let (mut rig, step, _) = beside_a_long_step(r#"{"timeout_ms":10,"attempts":1}"#);
    assert_eq!(rig.at(10).machine.complete(step, Ok("1".into())), Completion::Failed);
    assert_eq!(failure_code(rig.result()), code::TIMEOUT);
}

#[test]
fn an_event_stops_one_attempt() {
    let (mut rig, step, long) = beside_a_long_step(r#"{"interrupt_on":"stop"}"#);
    rig.send("stop");
    assert_stops(&mut rig, step, code::INTERRUPTED);
    assert_eq!(failure_code(rig.result()), code::INTERRUPTED);
    assert_eq!(open(&rig), [(long, 1)]);
}

#[test]
fn the_loser_of_a_race_is_stopped_and_replay_does_not_count_it_as_lost() {
    let race = |rig: &mut Rig, loser| {
        rig.result();
        rig.machine.abandon(loser);
        rig.wait("go", None);
    };
    let (mut live, winner, loser) = beside_a_long_step("{}");
    live.finish(winner);
    race(&mut live, loser);
    assert_stops(&mut live, loser, code::ABANDONED);
    assert_eq!(live.machine.complete(loser, Ok("1".into())), Completion::NotOpen);
    assert_eq!(live.next(), Next::Idle(None));
    let kinds = ["step.started", "step.started", "step.completed", "operation.abandoned", "wait.started"];
    assert_eq!(live.kinds(), kinds);

    let mut replayed = replay(&mut live);
    replayed.step("step", "{}");
    replayed.step("long", "{}");
    race(&mut replayed, loser);
    assert_eq!(replayed.next(), Next::Idle(None));
    assert_eq!(replayed.kinds(), kinds);
}

#[test]
fn an_event_that_is_waiting_wins_before_the_step_starts() {
    let mut rig = Rig::in_turns(&[]);
    rig.send("go");
    let (step, wait) = (rig.step("step", "{}"), rig.wait("go", None));
    assert_eq!(rig.result().operation, wait);
    rig.machine.abandon(step);
    rig.end();
    assert_eq!(rig.kinds(), ["event.received", "wait.started", "event.consumed"]);
}

#[test]
fn handler_code_that_always_has_a_result_starves_no_step() {
    let mut rig = Rig::in_turns(&[]);
    let publish = |rig: &mut Rig| rig.begin("topic", Request::Publish { payload: "1".into() });
    let step = rig.step("step", "{}");
    publish(&mut rig);
    rig.result();
    publish(&mut rig);
    assert_eq!(started(&mut rig), [(step, 1)]);
    let is_result = |_: &u32| {
        let is_result = matches!(rig.next(), Next::Work(Work::Finished(_)));
        is_result && publish(&mut rig) > 0
    };
    assert_eq!((0..100).take_while(is_result).count(), 8);
}

#[test]
fn a_backlog_of_steps_starves_no_other_operation() {
    let mut rig = Rig::in_turns(&[]);
    let steps = Vec::from_iter((0..2 * OPEN_ATTEMPTS).map(|_| rig.step("step", "{}")));
    started(&mut rig);
    rig.finish(steps[0]);
    rig.result();
    rig.wait("go", None);
    assert_eq!(started(&mut rig).len(), 1);
    rig.finish(steps[1]);
    rig.result();
    assert_eq!(rig.kinds().last(), Some(&"wait.started"));
}

#[test]
fn payloads_that_wait_for_a_hold_to_end_refuse_nothing_that_replay_would_accept() {
    let mut rig = Rig::in_turns(&[]);
    let steps = Vec::from_iter((0..3).map(|_| rig.step("step", "{}")));
    started(&mut rig);
    rig.machine.hold_back(Some(millis(50)));
    let payload = Json::of(&"x".repeat(1_000_000)).as_str().to_owned();
    for (step, messages) in steps.into_iter().zip([4, 33]) {
        rig.finish(step);
        assert_eq!(rig.result().operation, step);
        for _ in 0..messages {
            rig.begin("topic", Request::Publish { payload: payload.clone() });
        }
    }
    assert_eq!(
        rig.machine.begin("topic".into(), Request::Publish { payload }).unwrap_err().code,
        code::TOO_MANY_PENDING
    );
    // So much is written although the run is held, but no step starts.
    rig.step("next", "{}");
    while let Next::Work(work) = rig.next()
        && rig.machine.news_at() != Some(millis(50))
    {
        assert!(!matches!(work, Work::Bodies { start, .. } if !start.is_empty()));
    }
    assert_eq!(rig.kinds().last(), Some(&"message.published"));
}

#[test]
fn nothing_is_stopped_between_two_slices_of_arming_without_the_guest_being_told_first() {
    for (options, code) in
        [(r#"{"timeout_ms":5,"attempts":1}"#, code::TIMEOUT), (r#"{"interrupt_on":"stop"}"#, code::INTERRUPTED)]
    {
        let (mut rig, step, other) = beside_a_long_step(options);
        rig.finish(other);
        rig.result();
        for _ in 0..5000 {
            rig.begin("nap", Request::Sleep { duration_ms: 1000 });
        }
        assert_eq!(rig.machine.next_turn(), Next::AskAgain);
        rig.at(5).send("stop");
        let stops = std::iter::repeat_with(|| turn(&mut rig).0).take(2).find(|stops| !stops.is_empty());
        assert_eq!(stops, Some(vec![(step, code.into())]));
    }
}

#[test]
fn a_block_does_not_cost_an_attempt_that_was_just_abandoned_and_had_sent_nothing() {
    let (mut rig, once, mistaken) = beside_a_long_step(r#"{"attempts":1}"#);
    let bug = Failure::permanent(code::BUG, "");
    rig.machine.complete(mistaken, Err(bug.clone()));
    rig.result();
    rig.machine.abandon(once);
    assert_eq!(rig.machine.end(&Err(bug.clone())), Ending::Block(bug));
    assert_eq!(retries(&mut rig), [(code::INTERRUPTED.into(), false, false)]);
}

#[test]
fn bodies_are_suspected_of_a_memory_limit_that_handler_code_reaches() {
    let (mut rig, step, long) = beside_a_long_step("{}");
    let suspects = |rig: &Rig, code| rig.machine.suspects_bodies_of(&Failure::permanent(code, ""));
    rig.finish(step);
    rig.result();
    assert!(suspects(&rig, code::MEMORY_LIMIT) && !suspects(&rig, code::TRAP));
    rig.machine.abandon(long);
    assert!(!suspects(&rig, code::MEMORY_LIMIT));
}

#[test]
fn a_step_past_the_limit_starts_when_another_ends() {
    let mut rig = Rig::in_turns(&[]);
    let steps = Vec::from_iter((0..=OPEN_ATTEMPTS).map(|_| rig.step("step", r#"{"timeout_ms":99}"#)));
    assert_eq!(started(&mut rig).len(), OPEN_ATTEMPTS);
    assert_eq!((started(&mut rig), rig.machine.news_at()), (Vec::new(), Some(millis(99))));
    rig.finish(steps[0]);
    rig.result();
    assert_eq!(started(&mut rig), [(steps[OPEN_ATTEMPTS], 1)]);
}

#[test]
fn a_pause_a_cancel_and_a_hold_start_nothing_and_deliver_the_running_steps() {
    let drain = |ask: fn(&mut Machine)| {
        let (mut rig, step, long) = beside_a_long_step("{}");
        ask(&mut rig.machine);
        rig.finish(step);
        assert_eq!(rig.result().outcome, value(step));
        rig.step("next", "{}");
        assert_eq!(started(&mut rig), []);
        rig.finish(long);
        assert_eq!(rig.result().outcome, value(long));
        rig
    };
    let mut paused = drain(|machine| machine.set_controls(Facts { pausing: true, ..Facts::default() }));
    assert!(matches!(paused.next(), Next::Pause(_)));
    let mut cancelled = drain(|machine| {
        machine.set_controls(Facts { cancel: Some(CancelRequest { reason: None, grace_ms: None }), ..Facts::default() })
    });
    assert_eq!(failure_code(cancelled.result()), code::CANCELLED);
    let mut held = drain(|machine| machine.hold_back(Some(millis(50))));
    assert_eq!(held.next(), Next::Idle(Some(millis(50))));
    assert_eq!(started(held.at(50)).len(), 1);
}

#[test]
fn a_timer_still_wins_its_race_while_a_pause_waits_for_the_step() {
    let mut rig = Rig::in_turns(&[]);
    let (step, nap) = (rig.step("step", "{}"), rig.begin("nap", Request::Sleep { duration_ms: 30 }));
    started(&mut rig);
    rig.machine.set_controls(Facts { pausing: true, ..Facts::default() });
    assert_eq!((started(&mut rig), rig.machine.news_at()), (Vec::new(), Some(millis(30))));
    assert_eq!(rig.at(30).result().operation, nap);
    rig.machine.abandon(step);
    rig.step("next", "{}");
    assert_stops(&mut rig, step, code::ABANDONED);
    assert!(matches!(rig.next(), Next::Pause(_)));
}

#[test]
fn a_step_that_is_out_of_attempts_blocks_the_run_once_its_neighbour_has_ended() {
    let (mut rig, step, long) = beside_a_long_step(r#"{"attempts":1,"on_exhausted":"block"}"#);
    rig.machine.complete(step, Err(Failure::retryable("down", "")));
    assert_eq!(started(&mut rig), []);
    rig.finish(long);
    assert_eq!(rig.result().outcome, value(long));
    assert!(matches!(rig.next(), Next::Block(failure) if failure.code == code::EXHAUSTED));
}

/// Returns each retry in the journal: its code, whether it counted, and whether the step runs alone from then on.
fn retries(rig: &mut Rig) -> Vec<(String, bool, bool)> {
    rig.record(None);
    let retries = rig.journal.iter().filter_map(|stored| {
        let Entry::StepRetrying(retry) = &stored.stamped.entry else { return None };
        Some((retry.error.code.clone(), retry.retry_at.is_some(), retry.alone))
    });
    retries.collect()
}

#[test]
fn a_fault_costs_the_body_that_ran_and_its_neighbours_only_if_a_request_has_left() {
    for (fault, is_entered, has_left, expected) in [
        (code::TRAP, true, false, [(code::TRAP, true, true), (code::INTERRUPTED, false, false)]),
        (code::TRAP, true, true, [(code::TRAP, true, true), (code::INTERRUPTED, true, false)]),
        (code::TRAP, false, false, [(code::INTERRUPTED, false, true); 2]),
        (code::MEMORY_LIMIT, true, false, [(code::INTERRUPTED, false, true); 2]),
        (code::CPU_LIMIT, true, true, [(code::INTERRUPTED, true, true); 2]),
    ] {
        let (mut rig, step, _) = beside_a_long_step("{}");
        rig.machine.enter(if is_entered { Side::Body(step) } else { Side::NOBODY });
        if has_left {
            assert_eq!(rig.machine.let_request_leave(rig.machine.starts()), Gate::Open);
        }
        rig.machine.break_attempts(Some(Failure::permanent(fault, "")));
        assert_eq!(retries(&mut rig), expected.map(|(code, counts, alone)| (code.into(), counts, alone)));
    }
}

#[test]
fn the_loser_of_a_race_is_not_left_open_when_its_instance_goes_right_after() {
    fn trap_in_a_body(rig: &mut Rig) {
        turn(rig);
        rig.machine.break_attempts(Some(Failure::permanent(code::TRAP, "")));
    }
    let ends: [(fn(&mut Rig), _); 4] = [
        (trap_in_a_body, "operation.abandoned"),
        (|rig| rig.machine.break_attempts(None), "operation.abandoned"),
        (|rig| rig.machine.break_attempts(Some(Failure::permanent(code::MEMORY_LIMIT, ""))), "step.retrying"),
        (|rig| rig.machine.give_up_turn("the host is short of memory"), "step.retrying"),
    ];
    for (end_instance, kind) in ends {
        let mut rig = Rig::in_turns(&[]);
        let [winner, loser, _] = ["winner", "loser", "bystander"].map(|name| rig.step(name, "{}"));
        started(&mut rig);
        rig.finish(winner);
        rig.result();
        rig.machine.abandon(loser);
        end_instance(&mut rig);
        assert_eq!(rig.kinds()[4..], [kind, "step.retrying"]);
    }
}

#[test]
fn a_step_that_must_run_alone_has_nothing_beside_it() {
    let (mut live, step, long) = beside_a_long_step(r#"{"delay_ms":5}"#);
    live.machine.enter(Side::Body(step));
    live.machine.break_attempts(Some(Failure::permanent(code::TRAP, "")));
    let mut rig = replay(&mut live);
    rig.step("step", "{}");
    rig.step("long", "{}");
    let nap = rig.begin("nap", Request::Sleep { duration_ms: 20 });
    assert_eq!(started(&mut rig), [(long, 1)]);
    assert_eq!(rig.at(20).result().operation, nap);
    let later = rig.step("later", "{}");
    assert_eq!(started(&mut rig), []);
    rig.finish(long);
    rig.result();
    assert_eq!(started(&mut rig), [(step, 2)]);
    assert_eq!(started(&mut rig), []);
    rig.finish(step);
    rig.result();
    assert_eq!(started(&mut rig), [(later, 1)]);
}

#[test]
fn a_deadline_moves_by_the_attempts_own_waits_and_by_long_waits_of_all() {
    let mut rig = Rig::in_turns(&[]);
    let (waiter, other) = (rig.step("waiter", r#"{"timeout_ms":1000}"#), rig.step("other", r#"{"timeout_ms":1000}"#));
    started(&mut rig);
    for (attempt, from, to) in [(Some((waiter, 1)), 0, 30), (None, 100, 140), (None, 200, 450)] {
        rig.machine.begin_wait(attempt, millis(from));
        rig.machine.end_wait(attempt, millis(to));
    }
    assert_eq!(started(rig.at(1199)), []);
    assert_stops(rig.at(1200), other, code::TIMEOUT);
    assert_eq!(started(rig.at(1229)), []);
    assert_stops(rig.at(1230), waiter, code::TIMEOUT);
}

#[test]
fn lines_and_reports_belong_to_the_side_and_the_step_that_made_them() {
    let (mut rig, step, long) = beside_a_long_step("{}");
    let speak = |machine: &mut Machine| {
        machine.log(Stream::Stdout, "line".into());
        machine.report(Report::Usage { metric: "tokens".into(), amount: 1.0, options: None }).unwrap();
    };
    rig.finish(step);
    rig.result();
    speak(&mut rig.machine);
    for side in [Side::Body(long), Side::NOBODY] {
        rig.machine.enter(side);
        speak(&mut rig.machine);
        assert_eq!(
            rig.machine.begin("in a body".into(), Request::Sleep { duration_ms: 1 }).unwrap_err().code,
            code::IN_BODY
        );
    }
    started(&mut rig);
    let owners = rig.journal.iter().filter_map(|stored| {
        if let Entry::Log(line) = &stored.stamped.entry {
            return Some((line.operation, line.position.map(|(turn, _)| turn)));
        }
        let Entry::UsageReported(usage) = &stored.stamped.entry else { return None };
        Some((usage.operation, usage.turn))
    });
    let (handler, body, nobody) = ((None, Some(1)), (Some(long), None), (None, None));
    assert_eq!(Vec::from_iter(owners), [handler, body, body, nobody, nobody, handler]);
}

#[test]
fn a_patch_is_new_if_only_the_ends_of_attempts_follow_in_the_journal() {
    let begin = |rig: &mut Rig| (rig.step("step", "{}"), rig.wait("go", None));
    let mut live = Rig::in_turns(&[]);
    let (step, _) = begin(&mut live);
    started(&mut live);
    live.send("go");
    live.result();
    live.finish(step);

    let mut replayed = replay(&mut live);
    begin(&mut replayed);
    replayed.result();
    assert!(replayed.patched("fix"));
    assert_eq!(replayed.result().outcome, value(step));
}

#[test]
fn an_event_that_the_owner_had_not_heard_of_does_not_overtake_a_delivered_result_after_a_crash() {
    let begin = |rig: &mut Rig| (rig.step("step", "{}"), rig.wait("go", None));
    let mut live = Rig::in_turns(&[]);
    let (step, wait) = begin(&mut live);
    started(&mut live);
    live.at(1).append(Entry::EventReceived(EventReceived { event_type: "go".into(), ..EventReceived::default() }));
    live.at(2).finish(step);
    assert_eq!(live.result().operation, step);

    let mut replayed = replay(&mut live);
    begin(&mut replayed);
    assert_eq!([replayed.result().operation, replayed.result().operation], [step, wait]);
}
