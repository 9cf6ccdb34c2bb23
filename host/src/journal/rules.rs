//! Versions of the replay rules.
//!
//! A run keeps the rules that it was created with. A change that would make an existing journal replay differently
//! needs a new variant here, and a branch on the machine's `rules`.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rules {
    #[default]
    V1,
}

impl Rules {
    /// The rules that new runs follow.
    pub const CURRENT: Self = Self::V1;

    /// The number that `run.created` and `run.continued` store.
    pub fn number(self) -> u32 {
        match self {
            Self::V1 => 1,
        }
    }

    /// Returns `None` if the number belongs to a newer release.
    pub fn from_number(number: u32) -> Option<Self> {
        match number {
            ..=1 => Some(Self::V1),
            2.. => None,
        }
    }
}
