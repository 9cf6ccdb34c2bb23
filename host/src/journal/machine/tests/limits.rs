//! Bad options, and the limits on a run.

use super::*;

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
        assert!(matches!(rig.next(), Next::Block(failure) if failure.code == code::RUN_LIMIT));
    }
}
