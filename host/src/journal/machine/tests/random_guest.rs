//! A guest that acts at random, replayed from every prefix of its journal, in waves and in turns.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::model::throttle::TicketChange;
use crate::model::work::{Attempt, Side, Stopped, Stream};

const RESULTS: usize = 25;
const STEP_OPTIONS: [&str; 5] = [
    r#"{"throttle":"t","delay_ms":3}"#,
    r#"{"throttle":"t","interrupt_on":"1","timeout_ms":9}"#,
    r#"{"attempts":2,"delay_ms":5}"#,
    r#"{"attempts":2,"delay_ms":0,"timeout_ms":8}"#,
    r#"{"attempts":2,"delay_ms":5,"interrupt_on":"0"}"#,
];

/// Acts on its seed and on the results so far, so any difference on replay shows in all that follows.
struct Guest {
    random: SmallRng,
    open: Vec<Operation>,
    /// The steps whose bodies it has started, and has neither completed nor been told to stop.
    running: Vec<Operation>,
    results: Vec<Delivery>,
    /// The code of each stop that came while another body ran.
    stops_beside_a_body: BTreeSet<String>,
}

/// Decides the times, the events and the outcomes of bodies and tasks.
struct World(SmallRng);

impl World {
    fn pass_time(&mut self, rig: &mut Rig) {
        rig.at(rig.machine.now.millis() + self.0.random_range(0..6));
        rig.machine.expect_tickets();
        if self.0.random_ratio(1, 4) {
            let event = EventReceived { ask: self.0.random(), ..EventReceived::default() };
            rig.send_as(&self.0.random_range(0..2).to_string(), event);
        }
        // A reply or a call of a hook may also come late, or twice.
        let earlier = rig.journal.iter().rev().nth(self.0.random_range(0..12));
        let earlier = earlier.map(|stored| stored.stamped.entry.clone());
        if let Some(Entry::AskSent(ask)) = earlier {
            rig.reply(ask.operation);
        } else if let Some(Entry::HookCreated(hook)) = earlier {
            rig.send_as(&hook.event_type, EventReceived { hook: Some(hook.operation), ..EventReceived::default() });
        }
        for task in rig.open_tasks() {
            match self.0.random_range(0..9) {
                0 => rig.answer(task, Err(Failure::retryable("down", ""))),
                1 | 2 => rig.answer(task, Ok(Json::of(&self.0.random::<u32>()))),
                _ => {}
            }
        }
    }
}

impl Guest {
    fn new(seed: u64) -> Self {
        Self {
            random: SmallRng::seed_from_u64(seed),
            open: Vec::new(),
            running: Vec::new(),
            results: Vec::new(),
            stops_beside_a_body: BTreeSet::new(),
        }
    }

    fn act(&mut self, rig: &mut Rig) {
        let random = &mut self.random;
        rig.machine.log(Stream::Stdout, format!("after {} results", self.results.len()));
        let value = Some(self.results.len().to_string()).filter(|_| random.random_ratio(2, 3));
        rig.machine.set_state(random.random_range(0..3).to_string(), value.as_deref()).unwrap();
        if !self.open.is_empty() && random.random_ratio(1, 4) {
            rig.machine.abandon(self.open.swap_remove(random.random_range(..self.open.len())));
        }
        for _ in 0..random.random_range(usize::from(self.open.is_empty())..4) {
            let event_type = random.random_range(0..2).to_string();
            let options = Some(STEP_OPTIONS[random.random_range(..STEP_OPTIONS.len())].into());
            let request = match random.random_range(0..16) {
                kind @ (0 | 1 | 12) => Request::Wait {
                    event_type,
                    timeout_ms: Some(random.random_range(0..40)),
                    options: Some(format!(r#"{{"answers":{}}}"#, kind > 0)),
                },
                13 => Request::CreateHook { event_type, options: Some(r#"{"once":true}"#.into()) },
                14 => Request::Ask {
                    run: "other".into(),
                    event_type,
                    payload: "1".into(),
                    options: Some(r#"{"timeout_ms":30}"#.into()),
                },
                2 => Request::Take { event_type, limit: Some(2), options: None },
                3 => Request::Sleep { duration_ms: random.random_range(0..40) },
                15 => Request::SleepUntil { time: Timestamp::from_millis(random.random_range(0..100)) },
                4 => Request::Publish { payload: event_type },
                5..8 => Request::Call { input: event_type, options },
                _ => Request::Step { options },
            };
            self.open.push(rig.machine.begin(random.random::<u16>().to_string(), request).unwrap());
        }
    }

    fn receive(&mut self, rig: &mut Rig, result: Delivery) {
        assert!(self.open.contains(&result.operation), "{result:?} was abandoned or has been delivered before");
        assert!(!self.running.contains(&result.operation), "{result:?} came before its body was stopped");
        self.open.retain(|&open| open != result.operation);
        self.random = SmallRng::seed_from_u64(self.random.random::<u64>() ^ result.operation ^ result.at.millis());
        if let Outcome::Events(events) = &result.outcome {
            events.iter().for_each(|event| rig.machine.answer_ask(&event.id, Ok(event.id.clone())).unwrap());
        }
        self.results.push(result);
        self.act(rig);
    }

    fn stop_and_start(&mut self, rig: &Rig, stop: Vec<Stopped>, start: Vec<Attempt>) {
        for Attempt { operation, .. } in start {
            assert!(!self.running.contains(&operation), "step {operation} started again before it was stopped");
            self.running.push(operation);
        }
        for Stopped { operation, reason } in stop {
            let place = self.running.iter().position(|&step| step == operation);
            self.running.remove(place.expect("only a body that runs can be stopped"));
            if !self.running.is_empty() {
                self.stops_beside_a_body.insert(reason.code);
            }
        }
        let open = BTreeSet::from_iter(rig.machine.open_attempts().map(|(operation, _)| operation));
        assert_eq!(BTreeSet::from_iter(self.running.iter().copied()), open);
    }

    /// Lets some time pass, and ends one body. What that body does must not show in handler code.
    fn end_a_body(&mut self, rig: &mut Rig, world: &mut World) {
        world.pass_time(rig);
        let step = self.running.swap_remove(world.0.random_range(..self.running.len()));
        rig.machine.enter(Side::Body(step));
        rig.machine.log(Stream::Stderr, "in a body".into());
        rig.machine.begin("in a body".into(), Request::Sleep { duration_ms: 1 }).unwrap_err();
        rig.machine.abandon(self.open[0]);
        let draw = world.0.random::<u32>();
        let outcome = if draw.is_multiple_of(3) { Err(Failure::retryable("down", "")) } else { Ok(draw.to_string()) };
        assert_ne!(rig.machine.complete(step, outcome), Completion::NotOpen);
    }

    /// Runs until it has all its results, in a world that `seed` decides. Returns the journal's length at each result.
    fn run(&mut self, rig: &mut Rig, seed: u64) -> Vec<usize> {
        let mut world = World(SmallRng::seed_from_u64(seed));
        let mut lengths = Vec::new();
        self.act(rig);
        while self.results.len() < RESULTS {
            match rig.next() {
                Next::Work(Work::Finished(result)) => {
                    lengths.push(rig.journal.len());
                    self.receive(rig, result);
                }
                Next::Work(Work::Execute(start)) => {
                    self.stop_and_start(rig, Vec::new(), start);
                    while !self.running.is_empty() {
                        self.end_a_body(rig, &mut world);
                    }
                }
                Next::Work(Work::Bodies { stop, start }) => {
                    self.stop_and_start(rig, stop, start);
                    world.pass_time(rig);
                    while !self.running.is_empty() && world.0.random_ratio(2, 5) {
                        self.end_a_body(rig, &mut world);
                    }
                }
                Next::Perform(actions) => drop(rig.perform_these(actions)),
                Next::AskAgain => world.pass_time(rig),
                Next::Idle(_) => {
                    assert!(self.running.is_empty(), "the run parks while a body runs");
                    world.pass_time(rig);
                }
                other @ (Next::Refuse(_)
                | Next::NeedPage
                | Next::NeedReplies(_)
                | Next::NeedTickets
                | Next::StartThrottled(_)
                | Next::NeedResult(_)
                | Next::NeedMail(_)
                | Next::NeedCallAnswers(_)
                | Next::NeedCallAnswer(_)
                | Next::Propose(_)
                | Next::Pause(_)
                | Next::Block(_)) => panic!("{other:?}"),
            }
        }
        lengths
    }
}

fn overtakes(entry: &Entry) -> bool {
    matches!(
        entry,
        Entry::StepCompleted(StepCompleted { ahead_of: Some(_), .. })
            | Entry::StepFailed(StepFailed { ahead_of: Some(_), .. })
    )
}

fn assert_steps_end_in_the_journals_order(guest: &Guest, rig: &Rig, case: &str) {
    let places = guest.results.iter().filter_map(|result| {
        let read = ResultRead { operation: result.operation, after: 0 };
        rig.journal
            .iter()
            .position(|stored| read.is_answered_by(&stored.stamped.entry) && !overtakes(&stored.stamped.entry))
    });
    assert!(places.is_sorted(), "{case}");
}

fn assert_each_line_is_written_once(rig: &Rig, case: &str) {
    let lines = rig.journal.iter().filter_map(|stored| {
        let Entry::Log(line) = &stored.stamped.entry else { return None };
        (line.stream == Stream::Stdout).then(|| line.message.clone())
    });
    let wanted: Vec<_> = (0..RESULTS).map(|results| format!("after {results} results")).collect();
    assert_eq!(lines.take(RESULTS).collect::<Vec<_>>(), wanted, "{case}");
}

fn assert_no_ask_is_answered_twice(rig: &Rig, case: &str) {
    let mut answered = BTreeSet::new();
    for Stored { stamped, .. } in &rig.journal {
        assert!(Changes::of(stamped).answers.into_iter().all(|(event, _)| answered.insert(event)), "{case}");
    }
}

/// Only the first wait to end after a hook's creation may get that hook's event.
fn assert_no_later_wait_gets_a_hooks_event(rig: &Rig, case: &str) {
    let (mut waits, mut open_hooks) = (BTreeMap::new(), BTreeMap::new());
    for Stored { stamped: Stamped { entry, .. }, .. } in &rig.journal {
        if let Entry::WaitStarted(wait) = entry {
            waits.insert(wait.operation, &wait.event_type);
        } else if let Entry::HookCreated(hook) = entry {
            open_hooks.insert(hook.operation, &hook.event_type);
        } else if let Entry::EventConsumed(settled) = entry {
            for event in &settled.events {
                let received = &rig.journal[event.id.parse::<usize>().unwrap() - 1].stamped.entry;
                let Entry::EventReceived(received) = received else { panic!("{case}") };
                assert!(received.hook.is_none_or(|hook| open_hooks.contains_key(&hook)), "{case}");
            }
        }
        for (closed, _) in Changes::of(&Stamped { at: Timestamp::default(), entry: entry.clone() }).waits {
            if !matches!(entry, Entry::WaitStarted(_))
                && let Some(ended) = waits.remove(&closed)
            {
                open_hooks.retain(|_, event_type| *event_type != ended);
            }
        }
    }
}

/// The store would refuse a second ticket for one operation, and would keep for ever one that outlasts its step.
fn assert_each_ticket_is_left_once(rig: &Rig, case: &str) {
    let mut held = BTreeSet::new();
    for Stored { stamped, .. } in &rig.journal {
        for change in Changes::of(stamped).tickets {
            match change {
                TicketChange::Join { operation, .. } => assert!(held.insert(operation), "{case}"),
                TicketChange::Leave(operation) => drop(held.remove(&operation)),
                TicketChange::LeaveAll | TicketChange::SetAside | TicketChange::Rejoin => panic!("{case}"),
            }
        }
        let ended = crate::journal::machine::throttle::attempt_ended_by(&stamped.entry);
        assert!(ended.is_none_or(|operation| !held.contains(&operation)), "{case}");
    }
}

/// Returns each prefix of the journal. One that ends in an attempt's start also comes with an upgrade to that edition.
fn prefixes(journal: &[Stored], edition: u32) -> impl Iterator<Item = (usize, Vec<Stored>)> {
    (0..=journal.len()).flat_map(move |length| {
        let prefix = &journal[..length];
        let upgraded = prefix.last().filter(|last| matches!(last.stamped.entry, Entry::StepStarted(_))).map(|last| {
            let entry = Entry::RunUpgraded(RunUpgraded { from: 1, to: 2, rules: Some(edition), by: None });
            [prefix, &[Stored { seq: last.seq + 1, stamped: Stamped { at: last.stamped.at, entry } }]].concat()
        });
        [prefix.to_vec()].into_iter().chain(upgraded).map(move |journal| (length, journal))
    })
}

/// Runs guests on the rigs that `open` makes. Returns the codes of the stops that came beside another body.
fn replay_from_every_prefix(open: fn(&[Stored]) -> Rig, other_edition: u32) -> BTreeSet<String> {
    let mut stops = BTreeSet::new();
    for seed in 0..40 {
        // Time passes and outsiders write between the slices of a large turn. Small slices make every turn such a one.
        let open = |journal: &[Stored]| if seed % 2 == 0 { open(journal) } else { open(journal).in_small_slices() };
        let mut live = Guest::new(seed);
        let mut rig = open(&[]);
        let lengths = live.run(&mut rig, seed);
        for (prefix, journal) in prefixes(&rig.journal, other_edition) {
            let mut again = Guest::new(seed);
            let mut resumed = open(&journal);
            resumed.asks_for_turns = true;
            again.run(&mut resumed, !seed);
            let case = format!("seed {seed}, prefix {prefix}");
            let known = lengths.partition_point(|&length| length <= prefix);
            assert_eq!(again.results[..known], live.results[..known], "{case}");
            assert_steps_end_in_the_journals_order(&again, &resumed, &case);
            assert_each_line_is_written_once(&resumed, &case);
            assert_each_ticket_is_left_once(&resumed, &case);
            assert_no_ask_is_answered_twice(&resumed, &case);
            assert_no_later_wait_gets_a_hooks_event(&resumed, &case);
        }
        stops.extend(live.stops_beside_a_body);
    }
    stops
}

#[test]
fn replay_from_every_prefix_equals_the_live_run_in_waves() {
    assert_eq!(replay_from_every_prefix(Rig::new, 2), BTreeSet::new());
}

#[test]
fn replay_from_every_prefix_equals_the_live_run_in_turns() {
    let stops = replay_from_every_prefix(Rig::in_turns, 1);
    assert_eq!(Vec::from_iter(stops), [code::ABANDONED, code::INTERRUPTED, code::TIMEOUT]);
}
