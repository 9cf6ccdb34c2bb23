//! `patched`.

use super::*;

#[test]
fn a_new_run_takes_the_new_path_and_marks_it_once() {
    let mut live = Rig::new(&[]);
    assert!(live.patched("v2") && live.patched("v2"));
    live.run_step("new");

    let mut replayed = live.replay();
    assert!(replayed.patched("v2"));
    assert_eq!(replayed.kinds(), ["patch.marked", "step.started", "step.completed"]);
}

#[test]
fn a_run_that_has_passed_the_point_keeps_the_old_path_even_when_it_is_live_again() {
    let mut old = Rig::new(&[]);
    old.run_step("old");

    let mut rig = old.replay();
    assert!(!rig.patched("v2"));
    rig.step("old", "{}");
    rig.result();
    assert!(!rig.patched("v2"));
    assert!(rig.patched("v3"));
    assert_eq!(rig.kinds(), ["step.started", "step.completed", "patch.marked"]);
}

#[test]
fn an_entry_that_replay_does_not_need_is_no_sign_of_older_code() {
    let mut old = Rig::new(&[]);
    old.send("early");
    assert!(old.replay().patched("v2"));
}

#[test]
fn a_body_cannot_ask() {
    let mut rig = Rig::new(&[]);
    rig.step("step", "{}");
    rig.wave();
    assert_eq!(rig.machine.patched("v2").unwrap_err().code, code::IN_BODY);
}
