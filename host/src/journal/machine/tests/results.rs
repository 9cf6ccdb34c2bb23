//! Results that wait for the end of their wave.

use super::*;
use crate::model::limits::PAYLOAD_BYTES;

fn large(operation: Operation) -> String {
    operation.to_string().repeat(PAYLOAD_BYTES - 2)
}

#[test]
fn results_past_the_budget_are_read_back_in_order_both_live_and_on_replay() {
    let order = [3, 1, 6, 2, 5, 4];
    let failure = Failure::permanent("no", "x".repeat(10_000));
    let outcome = |step| if step == 5 { Outcome::Failed(failure.clone()) } else { value(large(step)) };
    let mut rig = Rig::new(&[]);
    for is_live in [true, false] {
        for _ in order {
            rig.step("step", "{}");
        }
        if is_live {
            rig.wave();
            for step in order {
                let result = if step == 5 { Err(failure.clone()) } else { Ok(Json::of(&large(step)).as_str().into()) };
                rig.machine.complete(step, result);
            }
        }
        for step in order {
            let delivery = rig.result();
            assert!(delivery.operation == step && delivery.outcome == outcome(step), "step {step}");
        }
        assert_eq!(rig.read_back, 4);
        rig = rig.replay();
    }
}

#[test]
fn steps_that_run_one_after_another_are_never_read_back() {
    let mut rig = Rig::new(&[]);
    for _ in 0..4 {
        let step = rig.step("step", "{}");
        rig.wave();
        rig.machine.complete(step, Ok(Json::of(&large(step)).as_str().into()));
        rig.result();
    }
    assert_eq!(rig.read_back, 0);
}

#[test]
fn reads_of_state_past_the_budget_are_read_back_both_live_and_on_replay() {
    let mut rig = Rig::new(&[]);
    for is_live in [true, false] {
        let reads = [(); 5].map(|()| rig.begin("read", Request::GetState { run: "other".into() }));
        for operation in reads.into_iter().filter(|_| is_live) {
            let name = rig.actions().remove(0).name;
            let read = StateRead { operation, name, run: "other".into(), state: Json::of(&large(operation)) };
            rig.machine.record(Entry::StateRead(read));
        }
        for operation in reads {
            let delivery = rig.result();
            assert!(delivery.operation == operation && delivery.outcome == value(large(operation)), "{operation}");
        }
        assert_eq!(rig.read_back, 3);
        rig = rig.replay();
    }
}
