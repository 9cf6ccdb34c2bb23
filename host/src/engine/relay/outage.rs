//! Tells a bad entry from a destination that refuses everything, as one does when its secret is wrong.
//!
//! One refusal cannot show which it is. So the entry is set aside as *doubtful*, and the next deliveries decide. If one
//! is accepted, the entry was bad. If several are refused in a row, there is an outage: the doubtful entries, and all
//! that are refused from then on, are *held* in the relay's retries.
//!
//! The relay still offers each new entry once during an outage, because the held ones may simply all be bad. The first
//! acceptance ends the outage, and each held entry is then sent again. One that is refused again is set aside.
//!
//! Deliveries overlap, so an acceptance may answer a request that was sent before the refusals began. Such a late
//! acceptance confirms nothing: the entries that are set aside after it stay doubtful.

use super::breaker::Breaker;
use crate::model::Seq;
use crate::model::relay::{SetAside, Undelivered, Verdict};
use crate::model::rows::RunKey;

const REFUSALS_FOR_OUTAGE: usize = 3;

#[derive(Default)]
pub struct Refusals {
    /// How many new entries have been refused since the last acceptance, if there is no outage.
    in_a_row: usize,
    outage: Option<Outage>,
    /// Whether a late acceptance ended the last outage, and no other has followed.
    is_unproven: bool,
    era: Era,
}

/// Changes whenever a row of refusals begins.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Era(u64);

#[derive(Default)]
pub struct Outage {
    /// Paces the probes, each of which sends a held entry again.
    pub probes: Breaker,
    /// The probes take the held entries in turn, and this one was the last.
    pub probed: (RunKey, Seq),
}

impl Refusals {
    pub fn new(doubtful: usize, may_be_outage: bool) -> Self {
        Self { in_a_row: doubtful, outage: may_be_outage.then(Outage::default), ..Self::default() }
    }

    pub fn outage(&mut self) -> Option<&mut Outage> {
        self.outage.as_mut()
    }

    pub fn era(&self) -> Era {
        self.era
    }

    /// Records that the destination has accepted an entry, which was sent in the era `sent_in`.
    pub fn accept(&mut self, sent_in: Era) -> Option<Verdict> {
        let was_outage = self.outage.take().is_some();
        if sent_in != self.era {
            self.is_unproven |= was_outage;
            return None;
        }
        let had_doubts = was_outage || self.in_a_row > 0 || self.is_unproven;
        self.in_a_row = 0;
        self.is_unproven = false;
        had_doubts.then_some(Verdict::BadEntries)
    }

    /// Records the refusal of an entry that was offered for the first time.
    pub fn refuse_new(&mut self, entry: SetAside) -> (Undelivered, Option<Verdict>) {
        if self.outage.is_some() {
            return (Undelivered::Held(entry.seq), None);
        }
        if self.in_a_row == 0 {
            self.era.0 += 1;
        }
        self.in_a_row += 1;
        if self.in_a_row < REFUSALS_FOR_OUTAGE {
            return (Undelivered::Doubtful(entry), None);
        }
        self.in_a_row = 0;
        self.outage.insert(Outage::default()).probes.fail(entry.at);
        (Undelivered::Held(entry.seq), Some(Verdict::Outage))
    }

    /// Says what becomes of an entry that was refused again, while there is no outage.
    pub fn refuse_again(&self, entry: SetAside) -> Undelivered {
        if self.is_unproven { Undelivered::Doubtful(entry) } else { Undelivered::SetAside(entry) }
    }
}
