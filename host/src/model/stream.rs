//! A run's stored chunks, the marks between them, and their place among the journal's entries.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::facts::Progress;
use super::rows::Status;
use super::work::Chunk;
use super::{Operation, Seq};

/// The limits on open attempts and on each one's chunks keep the count between two entries within this many bits.
const COUNT_BITS: u32 = 28;
/// The id of an entry is its `seq`, and every other id is at least this. Ids stay exact in JavaScript's numbers for a
/// journal's first 16 million entries.
const FIRST_CHUNK_ID: u64 = 1 << 52;
const LAST_PLACE: u64 = i64::MAX as u64;

/// A position in a run's stream: an entry, and how many chunks and marks have followed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub u64);

impl Place {
    pub fn new(entry: Seq, count: u64) -> Self {
        Self(entry.saturating_mul(1 << COUNT_BITS).saturating_add(count).min(LAST_PLACE))
    }

    pub fn of_entry(entry: Seq) -> Self {
        Self::new(entry, 0)
    }

    /// Reads the id of an event in a stream, which is an entry's `seq` or comes from [`Self::id`].
    pub fn from_id(id: u64) -> Self {
        id.checked_sub(FIRST_CHUNK_ID).map_or_else(|| Self::of_entry(id), |place| Self(place.min(LAST_PLACE)))
    }

    pub fn id(self) -> u64 {
        FIRST_CHUNK_ID + self.0
    }

    /// The entry that this place follows.
    pub fn entry(self) -> Seq {
        self.0 >> COUNT_BITS
    }
}

/// Consecutive chunks and marks, on their way to one row.
#[derive(Clone, Debug, PartialEq)]
pub struct ChunkRow {
    /// The entry that they follow, counted from the start of their write. 0 is the entry before that write.
    pub after: Seq,
    /// The count of the last of them, as in [`Place`].
    pub count: u64,
    pub bytes: Vec<u8>,
}

/// Rows of chunks as the store has them, each with the place of its last item.
#[derive(Debug, Default)]
pub struct ChunkPage {
    pub rows: Vec<(Place, Vec<u8>)>,
    /// Whether no further row was stored when these were read.
    pub is_last: bool,
}

/// One event of a link's stream.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Output {
    Chunk(Chunk),
    Reset(Reset),
    Hole(Hole),
    Status(StatusUpdate),
}

impl Output {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Chunk(_) => "chunk",
            Self::Reset(_) => "reset",
            Self::Hole(_) => "hole",
            Self::Status(_) => "status",
        }
    }
}

/// An attempt has started that replaces all earlier chunks of its step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "reset")]
pub struct Reset {
    #[schema(value_type = u64)]
    pub operation: Operation,
    pub attempt: u32,
}

/// Chunks may be missing at this point of the stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "hole")]
pub struct Hole {
    /// The step whose attempt lacks its last chunks. It is absent if the cause is `expired`, as is `attempt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    pub operation: Option<Operation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    pub cause: HoleCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum HoleCause {
    /// The host died during the attempt.
    Crash,
    /// The attempt has emitted more than is stored.
    Limit,
    /// Retention has removed this part of the run.
    Expired,
}

/// What a link shows of its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "status")]
pub struct StatusUpdate {
    pub status: Status,
    #[schema(required)]
    pub message: Option<String>,
    #[schema(required)]
    pub progress: Option<Progress>,
}

#[cfg(test)]
#[test]
fn an_id_names_one_place_and_no_id_overflows() {
    let place = Place::new(7, 3);
    assert_eq!((Place::from_id(place.id()), place.entry()), (place, 7));
    assert!(Place::from_id(7) < place && place < Place::from_id(8));
    assert_eq!([FIRST_CHUNK_ID - 1, u64::MAX].map(Place::from_id), [Place(LAST_PLACE); 2]);
}
