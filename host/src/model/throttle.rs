//! Throttles, and the tickets with which attempts wait at them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::Operation;
use super::error::{Code, Error};
use super::limits::{RATE_PERIOD_MS, THROTTLE_CONCURRENCY};
use super::rows::{HEAD_START_MS, RunKey};
use super::task::QueueGroup;
use super::time::Timestamp;

const GRANT_HEAD_START_MS: u64 = 20;

/// `count` attempts in every `per_ms` milliseconds, evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rate {
    pub count: u32,
    pub per_ms: u64,
}

impl Rate {
    pub fn new(count: u32, per_ms: u64) -> Self {
        Self { count, per_ms }
    }

    /// The time from one attempt to the next, in microseconds.
    pub(crate) fn interval_us(self) -> u64 {
        self.per_ms.saturating_mul(1000).div_ceil(self.count.max(1).into())
    }

    pub(crate) fn check(self) -> Result<(), Error> {
        if self.count == 0 || !(1..=RATE_PERIOD_MS).contains(&self.per_ms) {
            let message = format!("give the rate a `count` of at least 1, and a `per_ms` from 1 to {RATE_PERIOD_MS}");
            return Err(Error::new(Code::InvalidOption, message));
        }
        Ok(())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let period = humantime::format_duration(Duration::from_millis(self.per_ms)).to_string();
        let unit = period.strip_prefix('1').filter(|unit| unit.chars().all(char::is_alphabetic));
        write!(formatter, "{}/{}", self.count, unit.unwrap_or(&period))
    }
}

/// A throttle's limits. It needs at least one, and each applies to every key separately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThrottleLimits {
    /// How often an attempt may start.
    pub rate: Option<Rate>,
    /// How many attempts may be open at once.
    pub concurrency: Option<u32>,
}

impl ThrottleLimits {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let invalid = |message: String| Error::new(Code::InvalidOption, message);
        if *self == Self::default() {
            return Err(invalid("give the throttle a `rate`, a `concurrency` or both".into()));
        }
        if let Some(places) = self.concurrency.filter(|places| !(1..=THROTTLE_CONCURRENCY).contains(places)) {
            let message = format!("`concurrency` is {places}; give it 1 to {THROTTLE_CONCURRENCY}");
            return Err(invalid(message).with_sizes(THROTTLE_CONCURRENCY.into(), places.into()));
        }
        self.rate.map_or(Ok(()), Rate::check)
    }
}

/// A throttle, and the attempts that it has now, of all keys together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Throttle {
    pub name: String,
    #[schema(required)]
    pub rate: Option<Rate>,
    #[schema(required)]
    pub concurrency: Option<u32>,
    /// The attempts that wait for their turn. Those of paused and blocked runs do not count.
    pub waiting: u64,
    /// The attempts that have had their turn, and are still open.
    pub running: u64,
    /// Since when the oldest waiting attempt has waited.
    #[schema(required)]
    pub oldest_at: Option<Timestamp>,
    pub updated_at: Timestamp,
}

/// The throttle at which an attempt waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AwaitedThrottle {
    pub name: String,
    #[schema(required)]
    pub key: Option<String>,
    pub since: Timestamp,
}

/// A throttle and a key, as a step names them.
#[derive(Clone, Debug, PartialEq)]
pub struct Throttling {
    pub throttle: String,
    pub key: Option<String>,
}

/// The attempts that share one limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub namespace: String,
    pub throttle: String,
    /// It is empty for the attempts that give no key.
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TicketKey {
    pub run: RunKey,
    pub operation: Operation,
}

/// The store keeps these numbers, and its statements name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TicketState {
    Waiting = 0,
    /// It is out of its line until its run's owner puts it back: the run was paused or blocked, or missed its turn.
    Aside = 1,
    /// The attempt may start, and holds a place.
    Granted = 2,
    Started = 3,
}

impl TicketState {
    pub const ALL: [Self; 4] = [Self::Waiting, Self::Aside, Self::Granted, Self::Started];
}

/// Who has to act on a grant: the run's owner for a step, or else the workers that take one task from one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taker(pub u64);

impl Taker {
    pub const OWNER: Self = Self(0);

    pub fn of_task(queue: &str, task: &str) -> Self {
        let digest = Sha256::digest(format!("{queue}\n{task}"));
        let hash = u64::from_be_bytes(*digest.first_chunk().expect("a digest is longer"));
        Self((hash >> 10 | 1) << u8::BITS | u64::from(QueueGroup::of(queue).0))
    }

    /// The group of a call's queue.
    pub fn queue_group(self) -> Option<QueueGroup> {
        (self != Self::OWNER).then_some(QueueGroup(self.0 as u8))
    }
}

/// An attempt's place in a line, from when it is due until it ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    pub key: TicketKey,
    pub throttling: Throttling,
    pub state: TicketState,
    pub taker: Taker,
    pub priority: i32,
    pub queued_at: Timestamp,
    pub granted_at: Timestamp,
    /// How many grants it has left unused.
    pub misses: u32,
    /// Until when the tickets of other takers go first, because no worker claimed this one's task.
    pub yields_until: Timestamp,
}

/// What an owner's or an outsider's write does to the run's tickets.
#[derive(Clone, Debug, PartialEq)]
pub enum TicketChange {
    Join {
        operation: Operation,
        throttling: Throttling,
        taker: Taker,
        at: Timestamp,
    },
    Leave(Operation),
    LeaveAll,
    /// Sets every ticket aside, except those of the tasks that workers have.
    SetAside,
    /// Puts those back, in their old places.
    Rejoin,
}

/// A change of one ticket's state, which commits only if the ticket is in the state that the change starts from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TicketMove {
    /// Wakes the run of a waiting step, or offers a waiting call's task. The time tells the ticket from a later one.
    Grant {
        taker: Taker,
        queued_at: Timestamp,
    },
    Start,
    /// Sets a ticket in that state aside, and wakes its run.
    Dismiss(TicketState),
    /// Takes back the grant of a task that no worker has claimed.
    Yield {
        until: Timestamp,
    },
}

impl TicketMove {
    /// The due time for a run whose step is granted at that time. An unused grant holds its line up, and the run's host
    /// may be dead, so most of that host's head start counts as used.
    pub fn due_for_grant(at: Timestamp) -> Timestamp {
        Timestamp::from_millis(at.millis().saturating_sub(HEAD_START_MS - GRANT_HEAD_START_MS))
    }

    pub fn wakes_run(self) -> bool {
        matches!(self, Self::Grant { taker: Taker::OWNER, .. } | Self::Dismiss(_))
    }
}

/// What a line remembers between two decisions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    /// How many grants were unused after the last decision.
    pub granted: u64,
    /// The time for which the last grant was due, in microseconds.
    pub last_slot_us: u64,
    /// When the last start was noticed, in microseconds. Starts that were noticed close together count as evenly spaced.
    pub last_start_us: u64,
}

/// A line as the store has it, without its tickets.
#[derive(Clone, Copy, Debug, Default)]
pub struct LineRow {
    /// `None` if there is no such throttle.
    pub limits: Option<ThrottleLimits>,
    /// When those limits were set.
    pub changed_at: Timestamp,
    pub pace: Pace,
    /// Marks the last decision. It is `None` if the line has been forgotten, or is new.
    pub token: Option<u64>,
}

/// A note that a line needs a decision, which the commit that changed the line has left.
#[derive(Clone, Debug)]
pub struct News {
    pub id: u64,
    pub namespace: String,
    pub throttle: String,
    /// `None` if the throttle itself has changed.
    pub key: Option<String>,
    pub added_at: Timestamp,
}

/// The writes of a decision that concern no ticket.
#[derive(Clone, Debug, PartialEq)]
pub enum LineWrite {
    /// Commits only if the line's token is still `expected`. With no `next`, the line is forgotten.
    Decided {
        line: Line,
        expected: Option<u64>,
        next: Option<NextDecision>,
    },
    ForgetNews(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NextDecision {
    pub token: u64,
    pub pace: Pace,
    /// `None` if only news can let another attempt start.
    pub due: Option<Timestamp>,
}
