//! The machine alone: a made-up guest, a journal in a `Vec`, and a clock that the test sets.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::journal::entry::{EventReceived, Stored};
use crate::model::json::Json;
use crate::model::rows::EventRow;
use crate::model::work::{Completion, Gate, Outcome, Stream};

struct Rig {
    machine: Machine,
    journal: Vec<Stored>,
    /// How much of the journal was there at the start, and how much of that is supplied.
    stored: usize,
    supplied: usize,
}

impl Rig {
    fn new(journal: &[Stored]) -> Self {
        let machine = Machine::new(&ReplayStart { identity: [7; 16], ..ReplayStart::default() }, LostAttempts::Count);
        Self { machine, journal: journal.into(), stored: journal.len(), supplied: 0 }
    }

    fn replay(&mut self) -> Self {
        self.record(None);
        Self::new(&self.journal)
    }

    fn at(&mut self, millis: u64) -> &mut Self {
        self.machine.advance(Timestamp::from_millis(millis));
        self
    }

    fn record(&mut self, last: Option<Stamped>) {
        for stamped in self.machine.drain().chain(last) {
            self.journal.push(Stored { seq: self.journal.len() as u64 + 1, stamped });
        }
    }

    fn send(&mut self, event_type: &str) {
        let payload = Json::of(&self.journal.len());
        let event = EventReceived { event_type: event_type.into(), payload, ..EventReceived::default() };
        self.record(Some(Stamped { at: self.machine.now, entry: Entry::EventReceived(event) }));
        self.machine.notice_mail(event_type);
    }

    fn unread(&self, wanted: &str) -> Vec<(EventRow, Json)> {
        let is_consumed = |seq: Seq| {
            self.journal.iter().any(|stored| {
                matches!(&stored.stamped.entry, Entry::EventConsumed(by) if by.events.iter().any(|e| e.id == seq.to_string()))
            })
        };
        let unread = self.journal.iter().filter_map(|&Stored { seq, ref stamped }| match &stamped.entry {
            Entry::EventReceived(event) if event.event_type == wanted && !is_consumed(seq) => {
                let (event_type, accepted_at) = (wanted.into(), stamped.at);
                let row = EventRow { seq, event_type, bytes: 1, accepted_at, key: None, wait: None, consumed: false };
                Some((row, event.payload.clone()))
            }
            _ => None,
        });
        unread.collect()
    }

    /// Pages hold one entry, the hardest case for replay.
    fn supply_page(&mut self) {
        let end = self.stored.min(self.supplied + 1);
        self.machine.supply_page(self.journal[self.supplied..end].into(), end == self.stored);
        self.supplied = end;
    }

    fn next(&mut self) -> Next {
        loop {
            let next = self.machine.next();
            self.record(None);
            match next {
                Next::NeedPage => self.supply_page(),
                Next::NeedMail(MailRead { event_type, after, limit }) => {
                    let rows = self.unread(&event_type).into_iter().map(|(row, _)| row).filter(|row| row.seq > after);
                    let rows: Vec<_> = rows.take(limit).collect();
                    self.machine.supply_mail(&event_type, rows.clone(), rows.len() < limit);
                }
                Next::Propose(proposal) => {
                    let payload =
                        |row: &EventRow| self.unread(&row.event_type).into_iter().find(|(r, _)| r == row).unwrap().1;
                    let payloads = proposal.events.iter().map(payload).collect();
                    let entry = proposal.into_entry(payloads);
                    self.record(Some(entry.clone()));
                    return Next::Cue(Cue::Finished(self.machine.deliver(entry).unwrap()));
                }
                other => return other,
            }
        }
    }

    fn end(&mut self) -> Ending {
        loop {
            match self.machine.end(&Ok("null".into())) {
                Ending::NeedPage => self.supply_page(),
                ending => return ending,
            }
        }
    }

    fn step(&mut self, name: &str, options: &str) -> Operation {
        self.machine.begin(name.into(), Request::Step { options: Some(options.into()) }).unwrap()
    }

    fn wait(&mut self, event_type: &str, timeout_ms: Option<u64>) -> Operation {
        self.machine
            .begin("wait".into(), Request::Wait { event_type: event_type.into(), timeout_ms, options: None })
            .unwrap()
    }

    fn wave(&mut self) -> Vec<(Operation, u32)> {
        let Next::Cue(Cue::Execute(attempts)) = self.next() else { panic!("no wave") };
        attempts.iter().map(|attempt| (attempt.operation, attempt.number)).collect()
    }

    fn result(&mut self) -> Delivery {
        match self.next() {
            Next::Cue(Cue::Finished(delivery)) => delivery,
            other => panic!("no result: {other:?}"),
        }
    }

    fn finish(&mut self, operation: Operation) {
        assert_eq!(self.machine.complete(operation, Ok(operation.to_string())), Completion::Recorded);
    }

    fn kinds(&mut self) -> Vec<&'static str> {
        self.record(None);
        self.journal.iter().map(|stored| stored.stamped.entry.kind().as_str()).collect()
    }

    fn divergence(&mut self) -> String {
        let Next::Block(failure) = self.next() else { panic!("no divergence") };
        assert_eq!(failure.code, code::DIVERGED);
        failure.message
    }
}

fn after_two_steps() -> Rig {
    let mut rig = Rig::new(&[]);
    for name in ["charge", "ship"] {
        let step = rig.step(name, "{}");
        assert_eq!(rig.wave(), [(step, 1)]);
        rig.finish(step);
        assert_eq!(rig.result().outcome, Outcome::Value(Json::of(&step)));
    }
    rig
}

#[test]
fn a_full_journal_replays_without_a_wave_or_an_entry() {
    let mut rig = after_two_steps().replay();
    for name in ["charge", "ship"] {
        let step = rig.step(name, "{}");
        assert_eq!(rig.result().outcome, Outcome::Value(Json::of(&step)));
    }
    assert!(matches!(rig.end(), Ending::Close(_)));
    assert_eq!(rig.kinds(), ["step.started", "step.completed", "step.started", "step.completed"]);
}

#[test]
fn another_name_kind_or_type_is_a_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("bill", "{}");
    assert!(
        rig.divergence()
            .contains(r#"(entry 1): the journal has the step "charge", but the handler began the step "bill""#)
    );

    let mut rig = after_two_steps().replay();
    rig.machine.begin("charge".into(), Request::Sleep { duration_ms: 1 }).unwrap();
    assert!(rig.divergence().contains(r#"began the sleep "charge""#));

    let mut rig = Rig::new(&[]);
    rig.wait("a", None);
    assert_eq!(rig.next(), Next::Idle(None));
    let mut rig = rig.replay();
    rig.wait("b", None);
    assert!(rig.divergence().contains(r#"for "a", but the handler began the wait "wait" for "b""#));
}

#[test]
fn an_operation_that_is_never_begun_is_a_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("charge", "{}");
    rig.result();
    let Ending::Block(failure) = rig.end() else { panic!("no divergence") };
    assert!(failure.message.contains(r#"the journal has the step "ship", but the handler returned"#));
}

#[test]
fn an_undelivered_result_is_no_divergence() {
    let mut rig = after_two_steps().replay();
    rig.step("charge", "{}");
    rig.result();
    rig.step("ship", "{}");
    assert!(matches!(rig.end(), Ending::Close(_)));
}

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
        rig.machine.break_wave(Some(Failure::permanent(code::TRAP, "")));
        assert_eq!(rig.machine.let_request_leave(1), Gate::WaveOver);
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
    let (step, mut now, mut jittered) = (rig.step("step", r#"{"attempts":30}"#), 0, 0);
    for attempt in 1..30 {
        assert_eq!(rig.at(now).wave(), [(step, attempt)]);
        rig.machine.complete(step, Err(Failure::retryable("down", "")));
        let Next::Idle(Some(due)) = rig.next() else { panic!("no retry") };
        let (delay, plain, day) = (due.millis() - now, 1000u64 << (attempt - 1), 86_400_000);
        assert!((plain.min(day)..=(plain * 6 / 5).min(day)).contains(&delay), "attempt {attempt}: {delay}");
        jittered += u32::from(delay > plain);
        now = due.millis();
    }
    assert!(jittered > 10);
}

#[test]
fn an_event_that_came_during_a_body_is_delivered_before_its_result() {
    let begin = |rig: &mut Rig| (rig.step("step", "{}"), rig.wait("stop", None));
    let mut live = Rig::new(&[]);
    let (step, wait) = begin(&mut live);
    live.wave();
    live.at(5).send("stop");
    live.at(9).finish(step);
    assert_eq!([live.result().operation, live.result().operation], [wait, step]);

    let mut replayed = live.replay();
    begin(&mut replayed);
    assert_eq!([replayed.result().operation, replayed.result().operation], [wait, step]);
}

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

/// Acts on its seed and on the results so far, so any difference on replay shows in all that follows.
struct Guest {
    random: SmallRng,
    open: Vec<Operation>,
    results: Vec<Delivery>,
}

impl Guest {
    fn new(seed: u64) -> Self {
        Self { random: SmallRng::seed_from_u64(seed), open: Vec::new(), results: Vec::new() }
    }

    fn act(&mut self, rig: &mut Rig) {
        let random = &mut self.random;
        rig.machine.log(Stream::Stdout, format!("after {} results", self.results.len()));
        if !self.open.is_empty() && random.random_ratio(1, 4) {
            rig.machine.abandon(self.open.swap_remove(random.random_range(..self.open.len())));
        }
        for _ in 0..random.random_range(usize::from(self.open.is_empty())..3) {
            let event_type = random.random_range(0..2).to_string();
            let request = match random.random_range(0..6) {
                0 | 1 => Request::Wait { event_type, timeout_ms: Some(random.random_range(0..40)), options: None },
                2 => Request::Take { event_type, limit: Some(2), options: None },
                3 => Request::Sleep { duration_ms: random.random_range(0..40) },
                _ => Request::Step { options: Some(r#"{"attempts":2,"delay_ms":5}"#.into()) },
            };
            self.open.push(rig.machine.begin(random.random::<u16>().to_string(), request).unwrap());
        }
    }

    /// Runs to 25 results in a world that `seed` makes. Gives the journal's length at each result.
    fn run(&mut self, rig: &mut Rig, seed: u64) -> Vec<usize> {
        let (mut world, mut lengths) = (SmallRng::seed_from_u64(seed), Vec::new());
        let mut pass_time = |rig: &mut Rig| {
            rig.at(rig.machine.now.millis() + world.random_range(0..6));
            if world.random_ratio(1, 4) {
                rig.send(&world.random_range(0..2).to_string());
            }
            world.random::<u32>()
        };
        self.act(rig);
        while self.results.len() < 25 {
            match rig.next() {
                Next::Cue(Cue::Finished(result)) => {
                    self.open.retain(|&open| open != result.operation);
                    self.random =
                        SmallRng::seed_from_u64(self.random.random::<u64>() ^ result.operation ^ result.at.millis());
                    self.results.push(result);
                    lengths.push(rig.journal.len());
                    self.act(rig);
                }
                Next::Cue(Cue::Execute(mut attempts)) => {
                    while !attempts.is_empty() {
                        let draw = pass_time(rig);
                        let outcome =
                            if draw % 3 == 0 { Err(Failure::retryable("down", "")) } else { Ok(draw.to_string()) };
                        rig.machine
                            .complete(attempts.swap_remove(draw as usize / 3 % attempts.len()).operation, outcome);
                    }
                }
                Next::Idle(_) => drop(pass_time(rig)),
                other => panic!("{other:?}"),
            }
        }
        lengths
    }
}

#[test]
fn replay_from_every_prefix_equals_the_live_run() {
    for seed in 0..60 {
        let (mut live, mut rig) = (Guest::new(seed), Rig::new(&[]));
        let lengths = live.run(&mut rig, seed);
        for prefix in 0..=rig.journal.len() {
            let (mut again, mut resumed) = (Guest::new(seed), Rig::new(&rig.journal[..prefix]));
            again.run(&mut resumed, !seed);
            let known = lengths.partition_point(|&length| length <= prefix);
            assert_eq!(again.results[..known], live.results[..known], "seed {seed}, prefix {prefix}");

            let lines = resumed.journal.iter().filter_map(|stored| match &stored.stamped.entry {
                Entry::Log(line) if line.stream == Stream::Stdout => Some(line.message.clone()),
                _ => None,
            });
            let wanted: Vec<_> = (0..25).map(|results| format!("after {results} results")).collect();
            assert_eq!(lines.take(25).collect::<Vec<_>>(), wanted, "seed {seed}, prefix {prefix}");
        }
    }
}
