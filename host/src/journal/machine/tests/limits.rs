//! Bad options, and the limits on a run.

use super::*;
use crate::model::limits::OPTIONS_BYTES;

#[test]
fn bad_options_are_refused_and_take_no_number() {
    let mut rig = Rig::new(&[]);
    for options in [r#"{"tries":3}"#, r#"{"attempts":0}"#, r#"{"backoff":0.5}"#, "[1]", "{"] {
        let refused = rig.machine.begin("step".into(), Request::Step { options: Some(options.into()) });
        assert_eq!(refused.unwrap_err().code, "invalid-option", "{options}");
    }
    assert_eq!(rig.step("step", "{}"), 1);
}

#[test]
fn a_run_is_warned_at_half_its_limits_and_blocked_past_them() {
    type Grow = fn(&mut Machine, u64);
    let cases: [(Grow, u64); 2] =
        [(|machine, to| machine.begun = to, RUN_OPERATIONS), (|machine, to| machine.weight = to, RUN_BYTES)];
    for (grow, limit) in cases {
        let mut rig = Rig::new(&[]);
        rig.wait("go", None);
        for (size, entries) in [(limit / 2, 1), (limit / 2 + 1, 2), (limit, 2)] {
            grow(&mut rig.machine, size);
            assert_eq!((rig.next(), rig.kinds().len()), (Next::Idle(None), entries));
        }
        grow(&mut rig.machine, limit + 1);
        rig.wait("more", None);
        assert!(matches!(rig.next(), Next::Block(failure) if failure.code == code::RUN_LIMIT));
    }
}

#[test]
fn a_run_past_its_limit_still_gets_the_results_of_what_it_has_started() {
    let mut rig = Rig::new(&[]);
    let wait = rig.wait("go", None);
    let step = rig.step("last", "{}");
    rig.wave();
    rig.machine.weight = RUN_BYTES;
    rig.finish(step);
    assert_eq!((rig.result().operation, rig.next()), (step, Next::Idle(None)));
    rig.send("go");
    assert_eq!(rig.result().operation, wait);
}

fn options_of_size(key: &str, bytes: usize) -> String {
    format!(r#"{{"{key}":"{}"}}"#, "x".repeat(bytes - key.len() - 7))
}

#[test]
fn options_past_the_limit_fail_their_operation_also_on_replay() {
    let mut rig = Rig::new(&[]);
    let fits = rig.step("step", &options_of_size("fingerprint", OPTIONS_BYTES));
    assert_eq!(rig.wave(), [(fits, 1)]);

    let too_large = |key| Some(options_of_size(key, OPTIONS_BYTES + 1));
    let child = Request::StartChild { handler: "h".into(), input: "1".into(), options: too_large("id") };
    for request in [Request::Step { options: too_large("fingerprint") }, child] {
        let mut rig = Rig::new(&[]);
        for _ in 0..2 {
            rig.begin("large", request.clone());
            assert_eq!(failure_code(rig.result()), "invalid-option");
            assert_eq!(rig.kinds(), ["operation.refused"]);
            rig = rig.replay();
        }
    }
    let wait = Request::Wait { event_type: "t".into(), timeout_ms: None, options: too_large("prompt") };
    let hook = Request::CreateHook { event_type: "t".into(), options: too_large("key_header") };
    let codes = [wait, hook].map(|request| Rig::new(&[]).machine.begin("large".into(), request).unwrap_err().code);
    assert_eq!(codes, ["too-large", "invalid-option"]);
}

#[test]
fn a_step_that_release_1_started_with_larger_options_goes_on() {
    let mut old = Rig::new(&[]);
    let fingerprint = Some("sha256:00".into());
    old.append(Entry::StepStarted(StepStarted {
        operation: 1,
        name: "large".into(),
        attempt: 1,
        fingerprint,
        throttle: None,
    }));
    let options = options_of_size("fingerprint", 2 * OPTIONS_BYTES);
    let mut rig = old.replay();
    rig.step("large", &options);
    rig.next();
    assert_eq!(rig.at(2000).wave(), [(1, 2)]);
    rig.finish(1);

    let mut rig = rig.replay();
    rig.step("large", &options);
    assert_eq!(rig.result().outcome, value(1));
}

#[test]
fn the_starts_of_one_turn_are_written_in_slices_and_their_deadlines_count_from_one_time() {
    let options = Some(options_of_size("prompt", 600_000));
    let ask = Request::Wait { event_type: "t".into(), timeout_ms: Some(100), options };
    let mut rig = Rig::new(&[]);
    rig.machine.supply_page(Vec::new(), true);
    for _ in 0..5 {
        rig.begin("ask", ask.clone());
    }
    for (now, written) in [(1, 2), (2, 4)] {
        assert_eq!((rig.at(now).machine.next(), rig.kinds().len()), (Next::AskAgain, written));
    }
    let mut after_a_crash = rig.replay();
    rig.next();
    assert_eq!(rig.kinds(), ["wait.started"; 5]);
    assert!(rig.machine.timers.iter().all(|(deadline, _)| deadline.millis() == 101));

    for _ in 0..5 {
        after_a_crash.begin("ask", ask.clone());
    }
    assert!(matches!(after_a_crash.next(), Next::Idle(Some(_))));
    assert_eq!(after_a_crash.kinds().iter().filter(|&&kind| kind == "wait.started").count(), 5);
}

#[test]
fn a_sleep_whose_deadline_is_before_the_slice_that_started_it_ends_once_after_a_replay() {
    let begin = |rig: &mut Rig| {
        rig.wait("go", None);
        rig.begin("nap", Request::Sleep { duration_ms: 0 })
    };
    let mut rig = Rig::new(&[]).in_small_slices();
    begin(&mut rig);
    assert_eq!(rig.at(1).next(), Next::AskAgain);
    rig.at(9).result();

    let start = rig.kinds().iter().position(|&kind| kind == "sleep.started").unwrap();
    let mut after_a_crash = Rig::new(&rig.journal[..=start]);
    let sleep = begin(&mut after_a_crash);
    assert_eq!(after_a_crash.result().operation, sleep);
    assert_eq!(after_a_crash.next(), Next::Idle(None));
}
