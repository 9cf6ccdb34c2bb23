//! How entries are stored: a JSON array of `[MILLISECONDS, KIND, NEEDED_BY_REPLAY, FIELDS]`.
//!
//! Entries that commit together share a row, because rows cost far more than bytes.

use serde_json::value::RawValue;

use super::entry::{Entry, EntryKind, Stamped, Stored};
use super::rules::Rules;
use crate::model::Seq;
use crate::model::limits::KIB;
use crate::model::time::Timestamp;
use crate::model::writes::Segment;

/// Reading one entry parses its whole segment, so only a segment of one entry is larger than this.
const SEGMENT_BYTES: usize = 8 * KIB;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the journal cannot be read at entry {seq}: {cause}")]
pub struct Unreadable {
    pub seq: Seq,
    pub cause: Cause,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Damage(String),
    /// A newer release wrote the entry. The text names the part that this release does not know.
    #[error("{0} needs a newer release")]
    TooNew(String),
}

impl From<&str> for Cause {
    fn from(damage: &str) -> Self {
        Self::Damage(damage.into())
    }
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        Self::Damage(error.to_string())
    }
}

impl Unreadable {
    /// Whether a newer release could read the journal. If not, the journal is damaged.
    pub fn is_too_new(&self) -> bool {
        matches!(self.cause, Cause::TooNew(_))
    }
}

/// An entry whose fields are not decoded, so that its kind need not be known.
#[derive(Debug)]
pub struct Record<'a> {
    pub seq: Seq,
    pub at: Timestamp,
    /// `None` if this release does not know the kind.
    pub kind: Option<EntryKind>,
    pub kind_name: &'a str,
    pub needed_by_replay: bool,
    pub fields: &'a RawValue,
}

pub fn encode(stamped: &Stamped) -> Segment {
    let Stamped { at, entry } = stamped;
    one(*at, entry.kind().as_str(), entry.needed_by_replay(), entry)
}

fn one(at: Timestamp, kind: &str, needed_by_replay: bool, fields: impl serde::Serialize) -> Segment {
    let record = [(at.millis(), kind, u8::from(needed_by_replay), fields)];
    Segment { entries: 1, bytes: serde_json::to_vec(&record).expect("entries have string keys") }
}

/// Adds `next` to the last segment if it fits.
pub fn append(segments: &mut Vec<Segment>, next: Segment) {
    match segments.last_mut() {
        Some(last) if last.bytes.len() + next.bytes.len() <= SEGMENT_BYTES => {
            last.bytes.pop();
            last.bytes.push(b',');
            last.bytes.extend_from_slice(&next.bytes[1..]);
            last.entries += next.entries;
        }
        _ => segments.push(next),
    }
}

pub fn records(last_seq: Seq, bytes: &[u8]) -> Result<Vec<Record<'_>>, Unreadable> {
    let unreadable = |cause: Cause| Unreadable { seq: last_seq, cause };
    // An export may give a segment any number. A store's numbers are signed, and so leave readers room to count on.
    if i64::try_from(last_seq).is_err() {
        return Err(unreadable("no run can reach that number".into()));
    }
    let parsed: Vec<(u64, &str, u8, &RawValue)> =
        serde_json::from_slice(bytes).map_err(|error| unreadable(error.into()))?;
    let before = last_seq.checked_sub(parsed.len() as u64).ok_or_else(|| unreadable("too many entries".into()))?;
    let records = (before + 1..).zip(parsed).map(|(seq, (at, kind_name, needed, fields))| Record {
        seq,
        at: Timestamp::from_millis(at),
        kind: EntryKind::parse(kind_name),
        kind_name,
        needed_by_replay: needed != 0,
        fields,
    });
    Ok(records.collect())
}

/// Returns the rules with that number, which the entry `seq` records.
pub fn known_rules(seq: Seq, number: u32) -> Result<Rules, Unreadable> {
    Rules::from_number(number).ok_or_else(|| Unreadable { seq, cause: Cause::TooNew(format!("edition {number}")) })
}

impl Record<'_> {
    pub fn encode(&self) -> Segment {
        one(self.at, self.kind_name, self.needed_by_replay, self.fields)
    }

    /// Returns `None` for an unknown kind that replay does not need.
    pub fn decode(&self) -> Result<Option<Stored>, Unreadable> {
        let unreadable = |cause: Cause| Unreadable { seq: self.seq, cause };
        match self.kind {
            Some(kind) => {
                let entry = Entry::decode(kind, self.fields.get()).map_err(|error| unreadable(error.into()))?;
                if !entry.has_room_to_count() {
                    return Err(unreadable("it has a count that no run can reach".into()));
                }
                // A start of replay stays readable whatever its rules, since it also holds the run's input.
                if matches!(kind, EntryKind::RunUpgraded | EntryKind::RunForked | EntryKind::RunRetried)
                    && let Some(number) = entry.rules()
                {
                    known_rules(self.seq, number)?;
                }
                Ok(Some(Stored { seq: self.seq, stamped: Stamped { at: self.at, entry } }))
            }
            None if self.needed_by_replay => Err(unreadable(Cause::TooNew(format!("`{}`", self.kind_name)))),
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::entry::RunCompleted;
    use crate::model::json::Json;

    #[test]
    fn payloads_keep_their_text_and_large_ones_get_their_own_segment() {
        let large = format!("\"{}\"", "x".repeat(SEGMENT_BYTES));
        let entries = ["9007199254740993", "{ \"a\":\n1.0 }", &large, r#""\u0000""#].map(|text| Stamped {
            at: Timestamp::from_millis(7),
            entry: Entry::RunCompleted(RunCompleted { output: Json::parse(text).unwrap() }),
        });
        let mut segments = Vec::new();
        for entry in &entries {
            append(&mut segments, encode(entry));
        }
        assert_eq!(segments.iter().map(|segment| segment.entries).collect::<Vec<_>>(), [2, 1, 1]);
        let read = segments.iter().zip([2, 3, 4]).flat_map(|(segment, last)| records(last, &segment.bytes).unwrap());
        let read: Vec<_> = read.map(|record| record.decode().unwrap().unwrap()).collect();
        assert_eq!(read, (1..).zip(entries).map(|(seq, stamped)| Stored { seq, stamped }).collect::<Vec<_>>());
    }

    #[test]
    fn an_unknown_kind_is_skipped_unless_replay_needs_it() {
        let records = records(2, br#"[[1,"note.added",0,{}],[1,"lock.taken",1,{}]]"#).unwrap();
        assert_eq!(records[0].decode().unwrap(), None);
        assert!(records[1].decode().unwrap_err().to_string().contains("entry 2: `lock.taken` needs a newer release"));
    }

    #[test]
    fn an_attempt_that_no_run_can_reach_is_damage() {
        let decode = |attempt: u32| {
            let bytes = format!(r#"[[1,"step.started",1,{{"operation":1,"name":"n","attempt":{attempt}}}]]"#);
            records(1, bytes.as_bytes()).unwrap()[0].decode().map(drop).map_err(|error| error.cause)
        };
        assert_eq!(decode((1 << 31) - 1), Ok(()));
        assert_eq!(decode(1 << 31), Err("it has a count that no run can reach".into()));
    }

    #[test]
    fn an_entry_of_a_newer_release_is_told_from_a_damaged_one() {
        let bytes = br#"[[1,"lock.taken",1,{}],[1,"run.upgraded",1,{"from":1,"to":2,"rules":9}],[1,"log",0,{}]]"#;
        let errors = records(3, bytes).unwrap().into_iter().map(|record| record.decode().unwrap_err());
        assert_eq!(errors.map(|error| error.is_too_new()).collect::<Vec<_>>(), [true, true, false]);
    }
}
