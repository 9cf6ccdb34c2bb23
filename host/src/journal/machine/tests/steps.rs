//! Waves, attempts and retries.

use super::*;

#[test]
fn a_crash_in_a_wave_keeps_its_results_in_order_and_counts_the_open_attempts() {
    let begin = |rig: &mut Rig| ["{}", "{}", "{}", r#"{"attempts":1}"#].map(|options| rig.step("step", options));
    let mut rig = Rig::new(&[]);
    begin(&mut rig);
    assert_eq!(rig.wave().len(), 4);
    rig.finish(3);
    rig.finish(1);

    let mut rig = rig.replay();
    begin(&mut rig);
    assert_eq!([rig.result().operation, rig.result().operation], [3, 1]);
    let Outcome::Failed(failure) = rig.result().outcome else { panic!("the only attempt ran again") };
    assert_eq!(failure.code, code::INTERRUPTED);
    assert_eq!(rig.at(1200).wave(), [(2, 2)]);
}

#[test]
fn a_fault_among_several_bodies_counts_only_if_a_request_had_left() {
    for (any_request_left, attempt) in [(false, 1), (true, 2)] {
        let mut rig = Rig::new(&[]);
        let steps = [(); 2].map(|()| rig.step("step", r#"{"delay_ms":0}"#));
        rig.wave();
        assert!(!any_request_left || rig.machine.let_request_leave(1) == Gate::Open);
        rig.machine.break_attempts(Some(Failure::permanent(code::TRAP, "")));
        assert_eq!(rig.machine.let_request_leave(1), Gate::StepOver);
        for step in steps {
            assert_eq!(rig.wave(), [(step, attempt)]);
            rig.finish(step);
            rig.result();
        }
    }
}

#[test]
fn back_off_doubles_from_a_second_with_jitter_up_to_a_day() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("step", r#"{"attempts":30}"#);
    let mut now = 0;
    let mut jittered = 0;
    for attempt in 1..30 {
        assert_eq!(rig.at(now).wave(), [(step, attempt)]);
        rig.machine.complete(step, Err(Failure::retryable("down", "")));
        let Next::Idle(Some(due)) = rig.next() else { panic!("no retry") };
        let delay = due.millis() - now;
        let plain = 1000u64 << (attempt - 1);
        let day = 86_400_000;
        assert!((plain.min(day)..=(plain * 6 / 5).min(day)).contains(&delay), "attempt {attempt}: {delay}");
        jittered += u32::from(delay > plain);
        now = due.millis();
    }
    assert!(jittered > 10);
}

#[test]
fn a_lost_attempt_counts_and_backs_off_unless_it_is_to_be_repeated() {
    let mut crashed = Rig::new(&[]);
    let step = crashed.step("step", "{}");
    crashed.wave();
    let restart = |lost_attempts| {
        let mut rig = Rig::with(Machine::new(&start(), lost_attempts), &crashed.journal);
        rig.step("step", "{}");
        rig
    };

    let mut counting = restart(LostAttempts::Count);
    let Next::Idle(Some(due)) = counting.next() else { panic!("no back-off") };
    assert_eq!(counting.at(due.millis()).wave(), [(step, 2)]);
    assert!(!counting.machine.has_advanced());

    assert_eq!(restart(LostAttempts::Repeat).wave(), [(step, 1)]);
}

#[test]
fn only_an_open_body_can_be_completed() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("step", "{}");
    assert_eq!(rig.machine.complete(step, Ok("1".into())), Completion::NotOpen);
    rig.wave();
    rig.finish(step);
    assert_eq!(rig.machine.complete(step, Ok("2".into())), Completion::NotOpen);
    assert_eq!(rig.kinds(), ["step.started", "step.completed"]);
    assert!(rig.machine.has_advanced());
}

#[test]
fn a_warning_about_a_request_is_logged_only_while_its_wave_is_open() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("step", "{}");
    rig.wave();
    rig.machine.warn_about_request("in time".into());
    rig.finish(step);
    rig.machine.warn_about_request("too late".into());
    assert_eq!(rig.kinds(), ["step.started", "log", "step.completed"]);
}

#[test]
fn retry_after_replaces_the_back_off_unless_it_is_zero() {
    for (delay_ms, asked_ms, wanted_ms) in
        [(1000, 0, 1000), (60_000, 0, 1000), (60_000, 5, 5), (60_000, 1500, 1500), (0, 0, 0)]
    {
        let mut rig = Rig::new(&[]);
        let step = rig.step("step", &format!(r#"{{"delay_ms":{delay_ms}}}"#));
        rig.wave();
        rig.machine.complete(step, Err(Failure { retry_after_ms: Some(asked_ms), ..Failure::retryable("busy", "") }));
        assert_eq!(rig.machine.step(step).due, Timestamp::from_millis(wanted_ms), "{delay_ms} {asked_ms}");
    }
}

/// Replay compares this text, so open runs would diverge if a release or a feature of serde_json changed it.
#[test]
fn a_fingerprint_is_stored_as_exactly_this_text() {
    let quoted = |length| format!(r#""{}""#, "x".repeat(length));
    let cases = [
        (
            r#"{"b":1e21,"a":[0.1,1.0,1e-7,18446744073709551616,"\u00e9"]}"#,
            r#"{"a":[0.1,1.0,1e-7,1.8446744073709552e+19,"é"],"b":1e+21}"#,
        ),
        // The feature `float_roundtrip` would keep this number as it is.
        ("0.9740865532228085", "0.9740865532228083"),
        (&quoted(254), &quoted(254)),
        (&quoted(255), "sha256:781303d81b3cab76cf8328e39b2759da9aba7651d6b44fc6bc5b7cf756043bde"),
    ];
    for (given, stored) in cases {
        let mut rig = Rig::new(&[]);
        rig.step("step", &format!(r#"{{"fingerprint":{given}}}"#));
        rig.wave();
        let Entry::StepStarted(started) = &rig.journal[0].stamped.entry else { panic!("no start") };
        assert_eq!(started.fingerprint.as_deref(), Some(stored));
    }
}
