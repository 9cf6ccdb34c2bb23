//! Continuing as new, and the rules that a run carries along.

use super::*;
use crate::model::facts::{CancelRequest, Facts};

fn continue_as_new(rig: &mut Rig) -> Ending {
    let continuation = rig.machine.check_continuation("42", None).unwrap();
    rig.end_by(|machine| machine.continue_as_new(&continuation, &start(), &version(2), [9; 32]))
}

fn continued(rig: &mut Rig) -> RunContinued {
    let ending = continue_as_new(rig);
    let Ending::Close(Stamped { entry: Entry::RunContinued(continued), .. }) = ending else { panic!("{ending:?}") };
    continued
}

fn start_at(entry: Entry) -> Result<ReplayStart, String> {
    let stamped = Stamped { at: Timestamp::default(), entry };
    ReplayStart::of(Stored { seq: 5, stamped }).map_err(|unreadable| unreadable.cause.to_string())
}

#[test]
fn a_continuation_keeps_the_identity_and_goes_on_numbering_operations() {
    let mut before = Rig::new(&[]);
    before.run_step("first");
    let next = start_at(Entry::RunContinued(continued(&mut before))).unwrap();
    assert_eq!((&next.input, next.identity, next.seed), (&Json::of(&42), start().identity, [9; 32]));

    let mut after = Rig::with(Machine::new(&next, LostAttempts::Count), &[]);
    assert_eq!(after.step("second", "{}"), 2);
}

#[test]
fn continuing_abandons_pending_operations_with_a_warning() {
    let mut rig = Rig::new(&[]);
    rig.wait("go", None);
    rig.next();
    assert_eq!(continued(&mut rig).operations, 1);
    assert_eq!(rig.kinds(), ["wait.started", "log", "operation.abandoned"]);
}

#[test]
fn continuing_before_the_journal_is_used_up_is_a_divergence() {
    let mut live = Rig::new(&[]);
    live.run_step("first");
    let Ending::Block(failure) = continue_as_new(&mut live.replay()) else { panic!("no divergence") };
    assert!(failure.message.contains("but the handler continued as new"), "{}", failure.message);
}

#[test]
fn bad_input_and_a_cancel_that_the_handler_has_seen_refuse_a_continuation() {
    let mut rig = Rig::new(&[]);
    assert_eq!(rig.machine.check_continuation("{", None).unwrap_err().code, "invalid-json");
    let cancel = Some(CancelRequest { reason: None, grace_ms: None });
    rig.machine.set_controls(Facts { cancel, ..Facts::default() });
    rig.wait("go", None);
    rig.result();
    assert_eq!(rig.machine.check_continuation("1", None).unwrap_err().code, code::CANCELLED);
}

#[test]
fn a_continuation_records_the_rules_of_its_version_and_newer_rules_are_refused() {
    let continued = continued(&mut Rig::new(&[]));
    assert_eq!(continued.rules, 2);
    assert_eq!(start_at(Entry::RunContinued(continued.clone())).unwrap().rules, Rules::V2);

    let newer = RunContinued { rules: 9, ..continued };
    assert_eq!(start_at(Entry::RunContinued(newer)).unwrap_err(), "edition 9 needs a newer release");
}
