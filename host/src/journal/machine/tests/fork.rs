//! A fork, which replays its source's entries and then goes on as a run of its own.

use super::*;
use crate::model::facts::{CancelRequest, Facts};

fn fork(source: &mut Rig) -> Rig {
    source.append(crate::journal::fork::forked("source", None, &version(1), [8; 16], [9; 32]));
    source.replay()
}

#[test]
fn a_fork_gets_its_own_seed_once_the_copied_operations_are_replayed() {
    let mut source = Rig::new(&[]);
    source.run_step("first");
    source.run_step("last");

    let mut rig = fork(&mut source);
    rig.step("first", "{}");
    assert_eq!(rig.result().seed, None);
    rig.step("last", "{}");
    assert_eq!(rig.result().seed, Some([9; 32]));
    rig.begin("own", Request::Sleep { duration_ms: 0 });
    assert_eq!(rig.result().seed, None);
}

#[test]
fn a_fork_makes_an_open_attempt_afresh_under_its_own_key() {
    let first_attempt = |rig: &mut Rig| {
        rig.step("step", r#"{"attempts":1}"#);
        let Next::Work(Work::Execute(mut attempts)) = rig.next() else { panic!("no wave") };
        attempts.remove(0)
    };
    let mut source = Rig::new(&[]);
    let original = first_attempt(&mut source);
    let again = first_attempt(&mut fork(&mut source));
    assert_eq!((original.number, original.key), (1, format!("{}-1", "07".repeat(16))));
    assert_eq!((again.number, again.key), (1, format!("{}-1", "08".repeat(16))));
}

#[test]
fn a_fork_replays_the_failures_of_a_cancel_but_is_not_cancelled() {
    let mut source = Rig::new(&[]);
    let cancel = Some(CancelRequest { reason: None, grace_ms: None });
    source.machine.set_controls(Facts { cancel, ..Facts::default() });
    source.wait("go", None);
    source.result();

    let mut rig = fork(&mut source);
    rig.wait("go", None);
    assert_eq!(failure_code(rig.result()), code::CANCELLED);
    assert!(matches!(rig.end(), Ending::Close(Stamped { entry: Entry::RunCompleted(_), .. })));
}
