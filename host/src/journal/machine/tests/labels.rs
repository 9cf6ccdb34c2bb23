//! The labels that handler code sets.

use super::*;
use crate::model::work::Stream;

fn set(rig: &mut Rig, name: &str, value: Option<&str>) {
    rig.machine.set_label(name.into(), value.map(String::from)).unwrap();
}

fn written(rig: &mut Rig) -> Vec<String> {
    rig.record(None);
    let labels = rig.journal.iter().filter_map(|stored| {
        let Entry::LabelSet(label) = &stored.stamped.entry else { return None };
        Some(format!("{}={}", label.name, label.value.as_deref().unwrap_or_default()))
    });
    labels.collect()
}

#[test]
fn a_handler_that_is_behind_the_journal_does_not_undo_a_later_label() {
    let mut live = Rig::new(&[]);
    set(&mut live, "stage", Some("new"));
    live.run_step("pay");
    set(&mut live, "stage", Some("paid"));
    live.machine.wind_up_before_a_block();

    let mut again = live.replay();
    set(&mut again, "stage", Some("new"));
    again.step("pay", "{}");
    again.result();
    set(&mut again, "stage", Some("paid"));
    // Mended code gets further in the turn whose labels are written already.
    set(&mut again, "mended", Some("yes"));
    again.end();
    assert_eq!(written(&mut again), ["stage=new", "stage=paid", "mended=yes"]);
}

#[test]
fn a_label_is_written_although_the_log_is_full() {
    let mut rig = Rig::new(&[]);
    rig.machine.logs.charge(&"x".repeat(64 << 20));
    rig.machine.log(Stream::Stdout, "dropped".into());
    set(&mut rig, "a", Some("1"));
    rig.end();
    assert_eq!(written(&mut rig), ["a=1"]);
}

#[test]
fn labels_that_release_1_left_out_of_a_continuation_stay_until_the_handler_removes_them() {
    let mut rig = Rig::new(&[]);
    rig.machine.learn_labels(&[("kept".into(), "1".into()), ("gone".into(), "1".into())].into());
    set(&mut rig, "gone", None);
    set(&mut rig, "never", None);
    let continuation = rig.machine.check_continuation("0", None).unwrap();
    let ending = rig.end_by(|machine| machine.continue_as_new(&continuation, &start(), &version(2), [9; 32]));
    let Ending::Close(Stamped { entry: Entry::RunContinued(continued), .. }) = ending else { panic!("{ending:?}") };
    assert_eq!(continued.labels, [("kept".into(), "1".into())].into());
    assert_eq!(written(&mut rig), ["gone="]);
}
