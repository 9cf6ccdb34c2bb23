//! Tells a bad entry from a destination that refuses everything, as one does when its secret is wrong.
//!
//! One refusal cannot show which it is. So the entry is set aside as *doubtful*, and the next deliveries decide. If one
//! is accepted, the entry was bad. If several are refused in a row, there is an outage: the doubtful entries, and all
//! that are refused from then on, are *held* in the relay's retries.
//!
//! The relay still offers each new entry once during an outage, because the held ones may simply all be bad. The first
//! acceptance ends the outage, and each held entry is then sent again. One that is refused again is set aside.

use super::breaker::Breaker;
use crate::model::Seq;
use crate::model::relay::{SetAside, Undelivered, Verdict};
use crate::model::rows::RunKey;

const REFUSALS_FOR_OUTAGE: usize = 3;

pub enum Refusals {
    /// There is no outage, and this many entries are doubtful.
    Doubtful(usize),
    Outage(Outage),
}

impl Default for Refusals {
    fn default() -> Self {
        Self::Doubtful(0)
    }
}

#[derive(Default)]
pub struct Outage {
    /// Paces the probes, each of which sends a held entry again.
    pub probes: Breaker,
    /// The probes take the held entries in turn, and this one was the last.
    pub probed: (RunKey, Seq),
}

impl Refusals {
    pub fn outage(&mut self) -> Option<&mut Outage> {
        if let Self::Outage(outage) = self { Some(outage) } else { None }
    }

    /// Records that the destination has accepted an entry.
    pub fn accept(&mut self) -> Option<Verdict> {
        let before = std::mem::replace(self, Self::Doubtful(0));
        (!matches!(before, Self::Doubtful(0))).then_some(Verdict::BadEntries)
    }

    /// Records the refusal of an entry that was offered for the first time.
    pub fn refuse_new(&mut self, entry: SetAside) -> (Undelivered, Option<Verdict>) {
        match self {
            Self::Doubtful(count) if *count + 1 < REFUSALS_FOR_OUTAGE => {
                *count += 1;
                (Undelivered::Doubtful(entry), None)
            }
            Self::Doubtful(_) => {
                let mut outage = Outage::default();
                outage.probes.fail(entry.at);
                *self = Self::Outage(outage);
                (Undelivered::Held(entry.seq), Some(Verdict::Outage))
            }
            Self::Outage(_) => (Undelivered::Held(entry.seq), None),
        }
    }
}
