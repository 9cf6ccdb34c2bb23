//! Runs a line in steps of a millisecond, with takers that use their grants early, late or never.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::model::throttle::{Rate, Throttling, TicketKey};

const START: u64 = 1_800_000_000_000;

struct Bench {
    row: LineRow,
    due: Option<Timestamp>,
    has_news: bool,
    now: u64,
    tickets: Vec<Ticket>,
    /// The time and the run of each start.
    starts: Vec<(u64, u64)>,
    decisions: usize,
}

impl Bench {
    fn new(rate: Option<(u32, u64)>, concurrency: Option<u32>) -> Self {
        let limits = ThrottleLimits { rate: rate.map(|(count, per_ms)| Rate { count, per_ms }), concurrency };
        let row = LineRow { limits: Some(limits), ..LineRow::default() };
        Self { row, due: None, has_news: false, now: START, tickets: Vec::new(), starts: Vec::new(), decisions: 0 }
    }

    fn join(&mut self, runs: impl IntoIterator<Item = u64>, taker: Taker, priority: i32) {
        self.has_news = true;
        self.tickets.extend(runs.into_iter().map(|run| Ticket {
            key: TicketKey { run, operation: 1 },
            throttling: Throttling { throttle: "t".into(), key: None },
            state: TicketState::Waiting,
            taker,
            priority,
            queued_at: Timestamp::from_millis(self.now),
            granted_at: Timestamp::default(),
            misses: 0,
            yields_until: Timestamp::default(),
        }));
    }

    fn with_state(&self, state: TicketState) -> Vec<Ticket> {
        self.tickets.iter().filter(|ticket| ticket.state == state).cloned().collect()
    }

    fn decide(&mut self) {
        let (granted, started) =
            (self.with_state(TicketState::Granted), self.with_state(TicketState::Started).len() as u64);
        let mut waiting = self.with_state(TicketState::Waiting);
        waiting.sort_by_key(|ticket| (ticket.taker, Reverse(ticket.priority), ticket.queued_at, ticket.key));
        let most = wanted(self.row.limits, granted.len() as u64 + started);
        let heads = waiting.chunk_by(|left, right| left.taker == right.taker).flat_map(|own| own.iter().take(most));
        let now = Timestamp::from_millis(self.now);
        let Decision { moves, next } =
            decide(LineState { row: self.row, granted, started, waiting: heads.cloned().collect() }, now);
        (self.row.pace, self.due) = next.unwrap_or_default();
        self.decisions += 1;
        for (moved, change) in moves {
            let ticket = self.tickets.iter_mut().find(|ticket| ticket.key == moved.key).unwrap();
            match change {
                TicketMove::Grant { .. } => (ticket.state, ticket.granted_at) = (TicketState::Granted, now),
                TicketMove::Dismiss(_) => ticket.state = TicketState::Aside,
                TicketMove::Yield { until } => {
                    (ticket.state, ticket.yields_until, ticket.misses) =
                        (TicketState::Waiting, until, ticket.misses + 1);
                }
                TicketMove::Start => unreachable!("a decision starts nothing"),
            }
        }
    }

    /// `starts` says whether a grant of that age is used now. An attempt ends in the millisecond after its start.
    fn run(&mut self, millis: u64, mut starts: impl FnMut(&Ticket, u64) -> bool) {
        for _ in 0..millis {
            while std::mem::take(&mut self.has_news) || self.due.is_some_and(|due| due.millis() <= self.now) {
                self.decide();
            }
            self.now += 1;
            self.has_news |= self.tickets.extract_if(.., |ticket| ticket.state == TicketState::Started).count() > 0;
            for ticket in self.tickets.iter_mut().filter(|ticket| ticket.state == TicketState::Granted) {
                if starts(ticket, self.now - ticket.granted_at.millis()) {
                    ticket.state = TicketState::Started;
                    self.starts.push((self.now, ticket.key.run));
                    self.has_news = true;
                }
            }
        }
    }

    fn gaps(&self) -> Vec<u64> {
        self.starts.windows(2).map(|pair| pair[1].0 - pair[0].0).collect()
    }
}

#[test]
fn a_rate_is_even_from_the_first_start_and_after_a_quiet_time() {
    let mut bench = Bench::new(Some((100, 1000)), None);
    bench.join(0..20, Taker::OWNER, 0);
    bench.run(5000, |_, age| age >= 30);
    assert_eq!((bench.gaps(), bench.row.pace, bench.due), (vec![10; 19], Pace::default(), None));
    bench.starts.clear();
    bench.join(20..25, Taker::OWNER, 0);
    bench.run(100, |_, _| true);
    assert_eq!(bench.gaps(), [10; 4]);
}

#[test]
fn a_rate_that_does_not_divide_a_millisecond_loses_nothing() {
    for (count, per_ms) in [(3, 1000), (7, 10), (2500, 1000)] {
        let mut bench = Bench::new(Some((count, per_ms)), None);
        bench.join(0..u64::from(count) * 1000 / per_ms + 20, Taker::OWNER, 0);
        bench.run(1000, |_, _| true);
        let wanted = u64::from(count) * 1000 / per_ms;
        assert!(
            (wanted * 99 / 100..=wanted).contains(&(bench.starts.len() as u64)),
            "{count}/{per_ms}: {}",
            bench.starts.len()
        );
    }
}

#[test]
fn no_span_exceeds_the_bound_however_late_grants_are_used() {
    for seed in 0..30 {
        let mut random = SmallRng::seed_from_u64(seed);
        let interval = [2, 10, 40, 300][random.random_range(0..4)];
        let mut bench = Bench::new(Some((1, interval)), random.random_bool(0.3).then_some(3));
        bench.join(0..150, Taker::OWNER, 0);
        // The takers stall, and then use all their grants at once.
        for _ in 0..20 {
            bench.run(random.random_range(0..200), |_, _| false);
            bench.run(random.random_range(1..100), |_, _| random.random_bool(0.7));
        }
        assert!(bench.starts.len() > 3);
        for (first, &(from, _)) in bench.starts.iter().enumerate() {
            for (more, &(to, _)) in bench.starts[first..].iter().enumerate() {
                assert!(more as u64 * interval <= to - from + TOLERANCE_US / 1000, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_line_that_waits_costs_no_decisions() {
    let mut bench = Bench::new(Some((1, 3_600_000)), None);
    bench.join(0..100, Taker::OWNER, 0);
    bench.run(10_000, |_, _| true);
    assert_eq!((bench.starts.len(), bench.decisions), (1, 3));
}

#[test]
fn a_step_that_leaves_its_grant_unused_loses_it_only_to_another() {
    let mut bench = Bench::new(None, Some(1));
    bench.join([1], Taker::OWNER, 0);
    bench.run(5000, |_, _| false);
    assert_eq!(bench.tickets[0].state, TicketState::Granted);
    bench.join([2], Taker::OWNER, 0);
    bench.run(1, |ticket, _| ticket.key.run == 2);
    assert_eq!((bench.tickets[0].state, &bench.starts[..]), (TicketState::Aside, &[(START + 5001, 2)][..]));
}

#[test]
fn calls_that_no_worker_takes_hold_the_others_up_only_briefly() {
    let absent = Taker::of_task("default", "absent");
    let mut bench = Bench::new(Some((10, 1000)), Some(1));
    bench.join(0..100, absent, 5);
    bench.join(100..400, Taker::OWNER, 0);
    bench.run(30_000, |ticket, _| ticket.taker != absent);
    assert!(bench.starts.len() >= 240, "{}", bench.starts.len());
    // Once nothing else waits, a worker that turns up finds a task at once.
    bench.run(10_000, |ticket, _| ticket.taker != absent);
    bench.run(1, |_, _| true);
    assert_eq!(bench.starts.last(), Some(&(bench.now, 0)));
}

#[test]
fn a_changed_rate_counts_from_the_last_start() {
    let mut bench = Bench::new(Some((1, 3_600_000)), None);
    bench.join(0..3, Taker::OWNER, 0);
    bench.run(300, |_, _| true);
    (bench.row.limits, bench.has_news) =
        (Some(ThrottleLimits { rate: Some(Rate::new(1, 500)), concurrency: None }), true);
    bench.run(1000, |_, _| true);
    assert_eq!(bench.gaps(), [500, 500]);
}
