//! Changes of a run's rules, and the limit on hooks that edition 2 adds.

use super::*;
use crate::model::limits::RUN_HOOKS;

fn create_hook(rig: &mut Rig) {
    rig.begin("hook", Request::CreateHook { event_type: "t".into(), options: None });
}

fn with_hooks(rules: Rules, hooks: u64, journal: &[Stored]) -> Rig {
    Rig::with(Machine::new(&ReplayStart { rules, hooks, ..start() }, LostAttempts::Count), journal)
}

#[test]
fn each_entry_replays_under_the_rules_that_wrote_it() {
    let mut rig = Rig::new(&[]);
    for (edition, steps) in [(2, 1), (1, 2), (2, 3)] {
        for _ in 1..steps {
            rig.begin("sleep", Request::Sleep { duration_ms: 0 });
            rig.result();
        }
        rig.begin("sleep", Request::Sleep { duration_ms: 0 });
        rig.result();
        rig = rig.upgrade(edition);
    }
    let rules = [(); 4].map(|()| {
        rig.begin("sleep", Request::Sleep { duration_ms: 0 });
        rig.result();
        rig.machine.rules
    });
    assert_eq!(rules, [Rules::V1, Rules::V2, Rules::V1, Rules::V2]);
}

#[test]
fn only_edition_2_limits_hooks_and_a_continuation_carries_their_count() {
    let mut rig = with_hooks(Rules::V2, RUN_HOOKS - 1, &[]);
    create_hook(&mut rig);
    create_hook(&mut rig);
    rig.perform();
    assert_eq!(rig.result().outcome, value("/hooks/1"));
    assert_eq!(failure_code(rig.result()), code::RESOURCE_LIMIT);
    let continuation = rig.machine.check_continuation("1", None).unwrap();
    let ending = rig.machine.continue_as_new(&continuation, &start(), &version(2), [0; 32]);
    let Ending::Close(stamped) = ending else { panic!("{ending:?}") };
    assert_eq!(ReplayStart::of(Stored { seq: 9, stamped }).unwrap().hooks, RUN_HOOKS);

    let mut rig = with_hooks(Rules::V1, RUN_HOOKS, &[]);
    create_hook(&mut rig);
    assert_eq!(rig.perform(), [1]);
}

#[test]
fn a_fork_has_none_of_the_hooks_of_its_source() {
    let mut source = Rig::new(&[]);
    source.append(crate::journal::fork::forked("source", None, &version(2), [8; 16], [9; 32]));
    let mut rig = with_hooks(Rules::V1, RUN_HOOKS, &source.journal);
    create_hook(&mut rig);
    assert_eq!((rig.perform(), rig.machine.rules), (vec![1], Rules::V2));
}

#[test]
fn in_edition_1_handler_code_is_refused_a_large_payload_in_the_words_of_release_1() {
    let large = format!("\"{}\"", "x".repeat(crate::model::limits::PAYLOAD_BYTES));
    for (rules, remedy) in [
        (Rules::V1, "store the data elsewhere and pass a reference"),
        (Rules::V2, "store the data as a blob, and pass its handle"),
    ] {
        let mut rig = with_hooks(rules, 0, &[]);
        let publish = rig.machine.begin("news".into(), Request::Publish { payload: large.clone() }).unwrap_err();
        assert_eq!(publish.message, format!("the message is 1048578 bytes, and the limit is 1048576; {remedy}"));
        assert!(rig.machine.check_continuation(&large, None).err().unwrap().message.ends_with(remedy));
    }
}
