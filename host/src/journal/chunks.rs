//! How chunks and their marks are stored: a JSON array for each row, in which an attempt's consecutive chunks share one
//! item.

use serde::{Deserialize, Serialize};

use crate::model::Operation;
use crate::model::json::Json;
use crate::model::limits::KIB;
use crate::model::stream::{ChunkRow, Hole, Output, Place, Reset};
use crate::model::work::Chunk;

/// A reader that resumes within a row parses all of it, so only a row of one chunk is much larger than this.
const ROW_BYTES: usize = 16 * KIB;
/// An upper estimate of what an item takes beside its step's name and its chunk.
const ITEM_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    /// The step's operation and name, the attempt, the first chunk's position, and the chunks.
    #[serde(rename = "c")]
    Chunks(Operation, String, u32, u64, Vec<Json>),
    Reset(Reset),
    Hole(Hole),
}

/// What a chunk counts towards its attempt's limit.
pub fn weight(name: &str, chunk: &Json) -> usize {
    ITEM_BYTES + name.len() + chunk.as_str().len()
}

/// The chunks and marks that wait to be written together.
#[derive(Debug, Default)]
pub struct Batch {
    rows: Vec<Row>,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Row {
    items: Vec<Item>,
    count: u64,
    bytes: usize,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, item: Item) {
        let (count, bytes) = match &item {
            Item::Chunks(_, name, .., chunks) => (chunks.len(), chunks.iter().map(|chunk| weight(name, chunk)).sum()),
            Item::Reset(_) | Item::Hole(_) => (1, ITEM_BYTES),
        };
        if self.rows.last().is_none_or(|row| row.bytes + bytes > ROW_BYTES) {
            self.rows.push(Row::default());
        }
        let row = self.rows.last_mut().expect("there is a row by now");
        row.count += count as u64;
        row.bytes += bytes;
        self.bytes += bytes;
        match (row.items.last_mut(), item) {
            (
                Some(Item::Chunks(step, _, attempt, first, chunks)),
                Item::Chunks(next_step, _, next_attempt, next, more),
            ) if (*step, *attempt, *first + chunks.len() as u64) == (next_step, next_attempt, next) => {
                chunks.extend(more);
            }
            (_, item) => row.items.push(item),
        }
    }

    /// Encodes the rows, which follow the entry `after` of their write. `count` is that of the item before them, and
    /// becomes that of their last.
    pub fn into_rows(self, after: u64, count: &mut u64) -> impl Iterator<Item = ChunkRow> {
        self.rows.into_iter().map(move |row| {
            *count += row.count;
            ChunkRow { after, count: *count, bytes: serde_json::to_vec(&row.items).expect("items have no maps") }
        })
    }
}

/// Decodes a row whose last item is at the place `last`.
pub fn decode(last: Place, bytes: &[u8]) -> serde_json::Result<Vec<(Place, Output)>> {
    let mut outputs = Vec::new();
    for item in serde_json::from_slice::<Vec<Item>>(bytes)? {
        match item {
            Item::Chunks(operation, name, attempt, first, chunks) => {
                outputs.extend(chunks.into_iter().zip(0..).map(|(chunk, index)| {
                    let position = first.saturating_add(index);
                    Output::Chunk(Chunk { id: 0, operation, name: name.clone(), attempt, position, chunk })
                }));
            }
            Item::Reset(reset) => outputs.push(Output::Reset(reset)),
            Item::Hole(hole) => outputs.push(Output::Hole(hole)),
        }
    }
    let places = (last.0.saturating_sub(outputs.len() as u64) + 1..).map(Place);
    Ok(places.zip(outputs).collect())
}

#[cfg(test)]
#[test]
fn items_come_back_in_order_each_with_its_own_place() {
    let text = |length| Json::of(&"x".repeat(length));
    let chunk = |step, position, length| Item::Chunks(step, "model".into(), 1, position, vec![text(length)]);
    let mut batch = Batch::default();
    let reset = Item::Reset(Reset { operation: 1, attempt: 1 });
    for item in [chunk(1, 0, 1), chunk(1, 1, 2), chunk(2, 0, 3), reset, chunk(1, 0, ROW_BYTES), chunk(1, 1, 4)] {
        batch.push(item);
    }
    let mut count = 10;
    let rows = Vec::from_iter(batch.into_rows(0, &mut count));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.count)), [14, 15, 16]);
    let read = rows.iter().flat_map(|row| decode(Place::new(5, row.count), &row.bytes).unwrap());
    let read = read.map(|(place, output)| match output {
        Output::Chunk(chunk) => (place.0 - Place::of_entry(5).0, chunk.operation, chunk.position, chunk.chunk),
        other @ (Output::Reset(_) | Output::Hole(_) | Output::Status(_)) => {
            (place.0 - Place::of_entry(5).0, 0, 0, Json::of(&other.kind()))
        }
    });
    let wanted = [
        (11, 1, 0, text(1)),
        (12, 1, 1, text(2)),
        (13, 2, 0, text(3)),
        (14, 0, 0, Json::of(&"reset")),
        (15, 1, 0, text(ROW_BYTES)),
        (16, 1, 1, text(4)),
    ];
    assert_eq!(Vec::from_iter(read), wanted);
}
