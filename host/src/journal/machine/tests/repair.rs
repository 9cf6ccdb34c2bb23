//! Which failures block a run, and when a resume tries their operation again.

use super::*;

fn mistake() -> Failure {
    Failure::permanent("invalid-option", "progress is 5 of 3")
}

fn fail_with(rig: &mut Rig, failure: &Failure) -> Ending {
    rig.end_by(|machine| machine.end(&Err(failure.clone())))
}

fn blocks(rig: &mut Rig, failure: &Failure) -> bool {
    matches!(fail_with(rig, failure), Ending::Block(blocking) if blocking == *failure)
}

fn resume(rig: &mut Rig) -> Rig {
    rig.append(Entry::RunResumed(RunResumed { budget: None }));
    rig.replay()
}

/// Begins two steps. The first fails with a mistake, and the second completes.
fn failed_wave() -> Rig {
    let mut rig = Rig::new(&[]);
    begin_wave(&mut rig);
    rig.wave();
    rig.machine.complete(1, Err(mistake()));
    rig.finish(2);
    rig
}

fn begin_wave(rig: &mut Rig) {
    rig.step("bad", r#"{"attempts":1}"#);
    rig.step("good", "{}");
}

fn return_first_failure(rig: &mut Rig) -> Ending {
    begin_wave(rig);
    assert_eq!(failure_code(rig.result()), mistake().code);
    fail_with(rig, &mistake())
}

#[test]
fn a_mistake_in_the_journal_is_tried_again_once_for_each_resume() {
    let mut rig = failed_wave().replay();
    assert_eq!(return_first_failure(&mut rig), Ending::Block(mistake()));
    assert!(rig.machine.resume_would_reopen(&mistake()));

    for attempt in [2, 3] {
        rig = resume(&mut rig);
        begin_wave(&mut rig);
        while rig.result().operation != 1 {}
        assert_eq!(fail_with(&mut rig, &mistake()), Ending::Reopened);

        rig = rig.replay();
        begin_wave(&mut rig);
        assert_eq!(rig.result().outcome, value(2));
        assert_eq!(rig.wave(), [(1, attempt)]);
        rig.machine.complete(1, Err(mistake()));
        rig.result();
        assert!(blocks(&mut rig, &mistake()));
    }
}

#[test]
fn code_that_catches_the_failure_after_a_resume_still_gets_it() {
    let mut rig = resume(&mut failed_wave());
    for _ in 0..2 {
        begin_wave(&mut rig);
        assert_eq!((failure_code(rig.result()), rig.result().outcome), (mistake().code, value(2)));
        assert!(matches!(rig.end(), Ending::Close(_)));
        rig = rig.replay();
    }
}

#[test]
fn a_failure_that_the_handler_has_acted_on_is_never_withdrawn() {
    let mut rig = resume(&mut failed_wave());
    for is_live in [true, false] {
        begin_wave(&mut rig);
        rig.result();
        rig.result();
        rig.step("clean up", "{}");
        if is_live {
            rig.wave();
            rig.finish(3);
        }
        rig.result();
        assert!(blocks(&mut rig, &mistake()) && !rig.machine.resume_would_reopen(&mistake()));
        rig = resume(&mut rig);
    }
}

#[test]
fn a_caught_mistake_is_not_tried_again_for_the_sake_of_another() {
    let mut rig = resume(&mut failed_wave());
    begin_wave(&mut rig);
    rig.result();
    assert!(blocks(&mut rig, &Failure::permanent(code::BUG, "something else")));
}

#[test]
fn code_that_drops_a_reopened_operation_diverges() {
    let mut rig = resume(&mut failed_wave());
    assert_eq!(return_first_failure(&mut rig), Ending::Reopened);
    let mut rig = rig.replay();
    begin_wave(&mut rig);
    rig.machine.abandon(1);
    assert!(rig.divergence().contains(r#"tries "bad" again"#));
}

#[test]
fn a_denied_request_blocks_only_if_handler_code_made_it() {
    let from_a_body = Failure::permanent(code::HTTP_DENIED, Failure::request_outside_a_body().message);
    let mut rig = Rig::new(&[]);
    let reworded = Failure { message: "other words".into(), ..rig.machine.refuse_request() };
    rig.run_step("clean up");
    assert!(blocks(&mut rig, &reworded));

    let step = rig.step("call", "{}");
    rig.wave();
    rig.machine.complete(step, Err(from_a_body.clone()));
    rig.result();
    assert!(!blocks(&mut rig, &from_a_body));
}

#[test]
fn a_refused_argument_blocks_from_edition_2_on_and_a_handler_s_own_failure_never_does() {
    for (edition, wanted) in [(1, false), (2, true)] {
        let mut rig = Rig::new(&[]).upgrade(edition);
        assert!(!blocks(&mut rig, &Failure::permanent("invalid-name", "the customer has no name")));
        let mut rig = rig.replay();
        let refusal = rig.machine.begin(String::new(), Request::Sleep { duration_ms: 0 }).unwrap_err();
        assert_eq!((&*refusal.code, blocks(&mut rig, &refusal)), ("invalid-name", wanted));
    }
}
