//! Decides which tickets of a throttle's line are granted, and which grants are taken back.
//!
//! A grant is not a start: the run has to be woken first, or a worker has to claim the task. So a rate has two rules.
//! *Pacing* spaces the grants evenly. The *bound* counts each start from when a decision notices it, and each unused grant
//! as if it were about to be used. So however late grants are used, any span of time has at most one start more than the
//! rate allows for that span and [`TOLERANCE_US`].

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::throttle::{LineRow, Pace, Taker, ThrottleLimits, Ticket, TicketMove, TicketState};
use crate::model::time::Timestamp;

/// A grant may take this long to become a start without costing any of the rate.
const TOLERANCE_US: u64 = 50_000;
/// A decision that is late by up to this much makes up for the lost time. A longer delay, such as a restart, is lost.
const CATCH_UP_US: u64 = 20_000;
/// An unused grant is taken back after this long, if another ticket needs it. For a step, each miss doubles the time, since
/// its run may need a long replay. For a call, each miss doubles the time for which it yields instead.
const PATIENCE_MS: u64 = 1000;
const MOST_DOUBLINGS: u32 = 5;
/// The most tickets that one decision grants or dismisses.
const BATCH: usize = 128;

/// A line, read in the order of these fields. A ticket that starts meanwhile then counts twice, which is safe.
pub struct LineState {
    pub row: LineRow,
    pub granted: Vec<Ticket>,
    pub started: u64,
    /// The first [`wanted`] tickets of each taker, in order.
    pub waiting: Vec<Ticket>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    pub moves: Vec<(Ticket, TicketMove)>,
    /// What the line remembers, and when it needs the next decision. It is `None` if the line can be forgotten.
    pub next: Option<(Pace, Option<Timestamp>)>,
}

/// How many waiting tickets a decision needs to see: as many as it could grant, and one to show that more wait.
pub fn wanted(limits: Option<ThrottleLimits>, places_held: u64) -> usize {
    let ThrottleLimits { rate, concurrency } = limits.unwrap_or_default();
    let by_rate = rate.map(|rate| CATCH_UP_US / rate.interval_us() + 1);
    let by_places = concurrency.map(|places| u64::from(places).saturating_sub(places_held));
    by_rate.into_iter().chain(by_places).fold(BATCH as u64, u64::min) as usize + 1
}

/// `now` must be later than the reads of `state`.
pub fn decide(LineState { row, mut granted, started, waiting }: LineState, now: Timestamp) -> Decision {
    let Some(limits) = row.limits else {
        if !granted.is_empty() {
            let moves = granted.into_iter().take(BATCH).map(|ticket| take_back(ticket, now)).collect();
            return Decision { moves, next: Some((Pace::default(), Some(now))) };
        }
        // Each owner then finds that the throttle is missing, and blocks its run.
        let next = (!waiting.is_empty()).then_some((Pace::default(), Some(now)));
        let moves = waiting.into_iter().map(|ticket| (ticket, TicketMove::Dismiss(TicketState::Waiting))).collect();
        return Decision { moves, next };
    };
    let most = wanted(row.limits, granted.len() as u64 + started) - 1;
    let mut meter = Meter::new(limits, row.pace, granted.len() as u64, started, now);
    // A grant may stay unused for hours, as while the workers are down, and must not outlast the limits that gave it.
    let outdated = granted.iter().filter(|ticket| ticket.granted_at < row.changed_at && row.changed_at <= now);
    let mut moves = Vec::from_iter(outdated.take(BATCH).map(|ticket| take_back(ticket.clone(), now)));
    if !moves.is_empty() {
        moves.iter().for_each(|_| meter.take_back());
        return Decision { moves, next: Some((meter.pace, Some(now))) };
    }
    let mut waiting = in_turn(waiting, now).into_iter().peekable();
    let mut due = None;
    while let Some((_, ticket)) = waiting.peek() {
        due = meter.next_turn(ticket);
        if due.is_none_or(|time| time > now) || moves.len() == most {
            break;
        }
        let (_, ticket) = waiting.next().expect("it was just seen");
        meter.grant(&ticket);
        let grant = TicketMove::Grant { taker: ticket.taker, queued_at: ticket.queued_at };
        moves.push((ticket, grant));
    }
    // The first ticket of each taker that is left, and whether that taker yields.
    let (mut left, mut needed) = (BTreeMap::new(), waiting.len().min(BATCH));
    for (yields, ticket) in waiting {
        left.entry(ticket.taker).or_insert(yields);
    }
    if left.is_empty() {
        return Decision { moves, next: meter.at_rest(started, now) };
    }
    let new = Vec::from_iter(moves.iter().map(|(ticket, _)| Ticket { granted_at: now, ..ticket.clone() }));
    granted.sort_by_key(|ticket| (ticket.priority, Reverse((ticket.queued_at, ticket.key))));
    for (ticket, is_new) in granted.into_iter().map(|old| (old, false)).chain(new.into_iter().map(|new| (new, true))) {
        let Some(time) = revocable_at(&ticket, &left, now) else { continue };
        due = Some(due.map_or(time, |due| due.min(time)).max(now));
        if time <= now && !is_new && needed > 0 {
            needed -= 1;
            meter.take_back();
            let until = now.plus_millis(doubled(ticket.misses));
            moves.push(take_back(ticket, until));
        }
    }
    Decision { moves, next: Some((meter.pace, due.map(|time| time.max(now)))) }
}

/// A call then yields to other takers until that time.
fn take_back(ticket: Ticket, until: Timestamp) -> (Ticket, TicketMove) {
    let is_step = ticket.taker == Taker::OWNER;
    (ticket, if is_step { TicketMove::Dismiss(TicketState::Granted) } else { TicketMove::Yield { until } })
}

/// Orders tickets by priority and then by age, each with whether its taker yields. Those that do come last.
fn in_turn(waiting: Vec<Ticket>, now: Timestamp) -> Vec<(bool, Ticket)> {
    let mut yields_until = BTreeMap::new();
    for ticket in &waiting {
        yields_until.entry(ticket.taker).or_insert(Some(ticket.yields_until).filter(|&until| until > now));
    }
    let mut waiting = Vec::from_iter(waiting.into_iter().map(|ticket| (yields_until[&ticket.taker].is_some(), ticket)));
    waiting.sort_by_key(|(_, ticket)| {
        (yields_until[&ticket.taker], Reverse(ticket.priority), ticket.queued_at, ticket.key)
    });
    waiting
}

/// When an unused grant may be taken back for one of the takers that are `left` waiting. The workers that have left one
/// task unclaimed would claim no other of its kind, so a call gives way only to other takers.
fn revocable_at(ticket: &Ticket, left: &BTreeMap<Taker, bool>, now: Timestamp) -> Option<Timestamp> {
    if ticket.taker == Taker::OWNER {
        return Some(ticket.granted_at.plus_millis(doubled(ticket.misses)));
    }
    let all_others_yield = left.iter().filter(|&(&taker, _)| taker != ticket.taker).map(|(_, &yields)| yields).min()?;
    let has_only_filled_a_gap = ticket.yields_until > now && !all_others_yield;
    Some(if has_only_filled_a_gap { now } else { ticket.granted_at.plus_millis(PATIENCE_MS) })
}

fn doubled(misses: u32) -> u64 {
    PATIENCE_MS << misses.min(MOST_DOUBLINGS)
}

/// Applies a line's limits. Its times are in microseconds.
struct Meter {
    pace: Pace,
    /// It is 0 without a rate.
    interval: u64,
    /// How many grants may be unused, given the attempts that are open.
    places: u64,
    now: u64,
}

impl Meter {
    fn new(limits: ThrottleLimits, before: Pace, granted: u64, started: u64, now: Timestamp) -> Self {
        let now = now.millis() * 1000;
        let interval = limits.rate.map_or(0, |rate| rate.interval_us());
        // A grant that was given up also counts as a start.
        let last_start = match before.granted.saturating_sub(granted) {
            0 => before.last_start_us,
            starts => (before.last_start_us + interval).max(now) + (starts - 1) * interval,
        };
        // Only a change of the rate, or of the clock, can put these times so far ahead.
        let last_start_us = last_start.min(now + TOLERANCE_US);
        let pace = Pace { granted, last_slot_us: before.last_slot_us.min(now + 999), last_start_us };
        let places = limits.concurrency.map_or(u64::MAX, |places| u64::from(places).saturating_sub(started));
        Self { pace, interval, places, now }
    }

    fn slot(&self, ticket: &Ticket) -> u64 {
        let not_before = (ticket.queued_at.millis() * 1000).clamp(self.now.saturating_sub(CATCH_UP_US), self.now);
        (self.pace.last_slot_us + self.interval).max(not_before)
    }

    /// When the ticket may be granted, or `None` if some attempt has to start or end first.
    fn next_turn(&self, ticket: &Ticket) -> Option<Timestamp> {
        let unused = self.pace.granted.saturating_mul(self.interval);
        if self.pace.granted >= self.places || unused > TOLERANCE_US {
            return None;
        }
        let by_bound = (self.pace.last_start_us + self.interval + unused).saturating_sub(TOLERANCE_US);
        Some(Timestamp::from_millis(self.slot(ticket).max(by_bound).div_ceil(1000)))
    }

    fn grant(&mut self, ticket: &Ticket) {
        self.pace.last_slot_us = self.slot(ticket);
        self.pace.granted += 1;
    }

    fn take_back(&mut self) {
        self.pace.last_slot_us = self.pace.last_slot_us.saturating_sub(self.interval);
        self.pace.granted -= 1;
    }

    /// What a line at which nothing waits has to remember, and until when. It stays while an attempt holds a place, so
    /// that a decision which was drafted before the line existed cannot commit.
    fn at_rest(&self, started: u64, now: Timestamp) -> Option<(Pace, Option<Timestamp>)> {
        let Pace { granted, last_slot_us, last_start_us } = self.pace;
        let until = Timestamp::from_millis((last_slot_us.max(last_start_us) + self.interval).div_ceil(1000));
        if granted + started > 0 { Some((self.pace, None)) } else { (until > now).then_some((self.pace, Some(until))) }
    }
}
