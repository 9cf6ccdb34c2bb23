//! The two policies by which handler code and bodies share an instance.
//!
//! In waves, handler code waits until every open attempt has ended. In turns, it gets each result as soon as that is
//! ready, and the machine can end one attempt by telling the guest to stop it. Both write the same entries under the same
//! rules of order, so replay need not know which was in use.

use super::{Machine, Next};
use crate::journal::rules::Rules;
use crate::model::Operation;
use crate::model::failure::{Failure, code};
use crate::model::time::Timestamp;
use crate::model::work::{Attempt, Side, Stopped, Work};

/// Bodies get a turn after this many results in a row, so that handler code which is never idle cannot starve them.
const RESULTS_IN_A_ROW: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct Turns {
    /// Whether the guest asks with `next-turn`. One that was built without it has waves in every edition.
    is_asked_for: bool,
    side: Side,
    /// Set from a call of [`Machine::next_turn`] until the guest has its answer.
    is_deciding: bool,
    /// How often the guest has asked.
    times_asked: u64,
    results_in_a_row: u32,
    /// The attempts that have ended, and that the guest has not been told to stop.
    stopped: Vec<Stopped>,
    /// When the machine will next have something for the guest, if nothing happens first.
    news_at: Option<Timestamp>,
}

impl Turns {
    /// Says that the next answer may differ from the last.
    pub fn note_news(&mut self) {
        self.news_at = Some(Timestamp::default());
    }

    fn note_call(&mut self) {
        self.side = Side::Handler;
        self.is_deciding = true;
        self.times_asked += 1;
        self.note_news();
    }

    pub fn note_result(&mut self) {
        self.results_in_a_row = self.results_in_a_row.saturating_add(1);
        self.resume(Side::Handler);
    }

    pub fn resume(&mut self, side: Side) {
        self.side = side;
        self.is_deciding = false;
    }

    pub fn stop(&mut self, operation: Operation, reason: Failure) {
        self.stopped.push(Stopped { operation, reason });
        self.note_news();
    }
}

impl Machine {
    /// Answers the guest's `next`.
    pub fn next(&mut self) -> Next {
        self.serve_next(false)
    }

    /// Answers the guest's `next-turn`. Call [`Self::stop_overdue`] first.
    pub fn next_turn(&mut self) -> Next {
        self.serve_next(true)
    }

    /// Says that the guest has called `next-turn`, for a caller that may have to wait before it asks the machine.
    pub fn expect_next_turn(&mut self) {
        if self.takes_turns() {
            self.turns.note_call();
        }
    }

    fn serve_next(&mut self, asks_for_turns: bool) -> Next {
        if self.has_open_attempts() && !(asks_for_turns && self.takes_turns()) {
            return Next::Refuse(Failure::permanent(code::IN_BODY, "complete every open body before calling `next`"));
        }
        self.turns.is_asked_for = asks_for_turns;
        self.turns.note_call();
        let next = self.decide();
        if let Next::Refuse(_) = next {
            self.turns.resume(Side::Handler);
        }
        next
    }

    /// Whether bodies take turns with handler code. If not, they run in waves.
    pub fn takes_turns(&self) -> bool {
        self.turns.is_asked_for && self.rules >= Rules::V2
    }

    /// Tells the machine whose code the guest runs from now on.
    pub fn enter(&mut self, side: Side) {
        if self.takes_turns() {
            self.turns.side = side;
        }
    }

    /// Whether the guest is on the bodies' side. Replay does not repeat what happens there.
    pub fn in_body(&self) -> bool {
        self.turns.side != Side::Handler
    }

    /// Whether the guest is waiting for the machine's answer. The caller may then be between a proposal and its delivery,
    /// or in a conditional commit, so nobody else may make the machine write.
    pub fn is_deciding(&self) -> bool {
        self.turns.is_deciding
    }

    /// The step whose open attempt is running, if that is known.
    pub(super) fn running_step(&self) -> Option<Operation> {
        match self.turns.side {
            Side::Handler => None,
            Side::Body(entered) if self.takes_turns() => Some(entered).filter(|&step| self.open.contains(step)),
            Side::Body(_) => self.open.steps().next().filter(|_| self.open.len() == 1),
        }
    }

    /// Changes whenever the guest asks for work.
    pub(super) fn times_asked(&self) -> u64 {
        self.turns.times_asked
    }

    /// When the guest should ask again, unless a body ends or the run's row changes first.
    pub fn news_at(&self) -> Option<Timestamp> {
        if self.has_open_attempts() { self.turns.news_at } else { Some(Timestamp::default()) }
    }

    /// Gives the bodies a turn before anything else is decided, if some must stop or they have waited long enough.
    pub(super) fn urgent_turn(&mut self) -> Option<Next> {
        if !self.takes_turns() {
            self.turns.stopped.clear();
            return None;
        }
        self.write_request_warnings();
        // A stopped attempt's requests are cut when the guest is told, so no read may come in between.
        if self.turns.stopped.is_empty()
            && let Err(read) = self.stop_interrupted()
        {
            return Some(Next::NeedMail(read));
        }
        let is_starved = self.has_open_attempts() && self.turns.results_in_a_row >= RESULTS_IN_A_ROW;
        (is_starved || !self.turns.stopped.is_empty()).then(|| Next::Work(self.bodies_turn(Vec::new())))
    }

    /// Hands over attempts that have just been opened.
    pub(super) fn run_bodies(&mut self, start: Vec<Attempt>) -> Work {
        if !self.takes_turns() {
            self.turns.resume(Side::NOBODY);
            return Work::Execute(start);
        }
        if self.armed == self.begun {
            self.expect_news(self.wake_time());
        }
        self.bodies_turn(start)
    }

    /// Says that nothing can happen before a body ends, an event arrives or that time comes.
    pub(super) fn idle(&mut self, until: Option<Timestamp>) -> Next {
        if !self.has_open_attempts() {
            return Next::Idle(until);
        }
        self.expect_news(until);
        Next::Work(self.bodies_turn(Vec::new()))
    }

    /// Lets the open attempts end while nothing new starts, and delivers results until then. Returns `None` when no
    /// attempt is open and every result in the journal is delivered.
    pub(super) fn drain_attempts(&mut self) -> Option<Next> {
        if self.ended.is_empty() && !self.has_open_attempts() {
            return None;
        }
        // An event or a timer may win a race against an open attempt, and so end it sooner.
        self.settle().or_else(|| {
            let timer = self.first_timer().map(|timer| timer.fires_at);
            Some(self.idle(timer.into_iter().chain(self.held_until()).min()))
        })
    }

    fn expect_news(&mut self, time: Option<Timestamp>) {
        self.turns.news_at = self.open.deadlines().chain(time).min();
    }

    fn bodies_turn(&mut self, start: Vec<Attempt>) -> Work {
        self.turns.results_in_a_row = 0;
        self.turns.resume(Side::NOBODY);
        Work::Bodies { stop: std::mem::take(&mut self.turns.stopped), start }
    }
}
