//! `interrupt_on`.

use super::*;

const ON_STOP: &str = r#"{"interrupt_on":"stop"}"#;

fn interrupt(rig: &mut Rig) -> Interruption {
    loop {
        match rig.machine.interruption() {
            Interruption::NeedMail(read) => rig.supply_mail(read),
            Interruption::NotYet => return Interruption::NotYet,
            Interruption::Due => {
                rig.machine.interrupt_instance();
                return Interruption::Due;
            }
        }
    }
}

#[test]
fn an_event_interrupts_an_open_body_and_stays_in_the_mailbox() {
    let mut live = Rig::new(&[]);
    live.step("step", ON_STOP);
    live.wave();
    assert!(live.machine.interruptible_instance().is_some());
    live.send("other");
    assert_eq!(interrupt(&mut live), Interruption::NotYet);
    live.send("stop");
    assert_eq!(interrupt(&mut live), Interruption::Due);

    let mut replayed = live.replay();
    replayed.step("step", ON_STOP);
    assert_eq!(failure_code(replayed.result()), code::INTERRUPTED);
    replayed.wait("stop", None);
    assert!(matches!(replayed.result().outcome, Outcome::Events(events) if events.len() == 1));
}

#[test]
fn a_wave_is_interrupted_only_once_every_open_body_can_be() {
    let mut rig = Rig::new(&[]);
    rig.step("interruptible", ON_STOP);
    let plain = rig.step("plain", "{}");
    rig.wave();
    rig.send("stop");
    assert_eq!((rig.machine.interruptible_instance(), interrupt(&mut rig)), (None, Interruption::NotYet));
    rig.finish(plain);
    assert_eq!(interrupt(&mut rig), Interruption::Due);
}

#[test]
fn an_unread_event_fails_a_step_before_its_body_runs() {
    let mut rig = Rig::new(&[]);
    rig.send("stop");
    rig.step("step", ON_STOP);
    assert_eq!(failure_code(rig.result()), code::INTERRUPTED);
    assert_eq!(rig.kinds(), ["event.received", "step.started", "step.failed"]);
}

#[test]
fn an_event_ends_a_back_off() {
    let mut rig = Rig::new(&[]);
    let step = rig.step("step", ON_STOP);
    rig.wave();
    rig.machine.complete(step, Err(Failure::retryable("down", "")));
    assert!(matches!(rig.next(), Next::Idle(Some(_))));
    rig.send("stop");
    assert_eq!(failure_code(rig.result()), code::INTERRUPTED);
}
