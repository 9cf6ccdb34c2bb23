//! Versions of the replay rules. There is one for each edition, with the same number.
//!
//! `run.created` and `run.continued` record a run's rules, and `run.upgraded`, `run.forked` and `run.retried` may replace
//! them from that entry on. The machine switches when it applies such an entry, so earlier entries replay under the rules
//! that wrote them. A change that a working handler could notice needs a branch on the machine's `rules`.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rules {
    #[default]
    V1,
    V2,
}

impl Rules {
    /// Returns `None` if the number belongs to a newer release.
    pub fn from_number(number: u32) -> Option<Self> {
        match number {
            ..=1 => Some(Self::V1),
            2 => Some(Self::V2),
            3.. => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::version::LATEST_EDITION;

    #[test]
    fn exactly_the_known_editions_have_rules() {
        assert!(Rules::from_number(LATEST_EDITION).is_some() && Rules::from_number(LATEST_EDITION + 1).is_none());
    }
}
