//! Blobs: large values that never change, and that a payload names by a handle.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::error::{Code, Error};
use super::limits::{KIB, NAME_CHARACTERS};

/// An id is this prefix and [`ID_DIGITS`] random hex digits in lower case.
const ID_PREFIX: &str = "blob_";
const ID_DIGITS: usize = 32;
pub const DEFAULT_TYPE: &str = "application/octet-stream";
/// The size of every piece of a blob but its last. It is part of the stored format, since a read finds its pieces by
/// dividing by it. A transfer holds about one piece in memory, and on SQLite a commit may wait for one piece's write.
pub const PIECE_BYTES: usize = 512 * KIB;

/// A blob's handle. A run keeps each blob whose id is anywhere in its journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Blob {
    #[serde(rename = "$blob")]
    pub id: String,
    pub bytes: u64,
    /// The media type that the blob was uploaded with.
    #[serde(rename = "type")]
    pub media_type: String,
}

/// A whole blob, as a store describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct BlobRow {
    pub namespace: String,
    pub handle: Blob,
    /// The name of the API token that uploaded it.
    pub uploaded_by: Option<String>,
}

/// How many blobs a namespace with that quota of bytes may have. Even an empty blob takes room.
pub fn most_blobs(quota: u64) -> u64 {
    (quota / 4096).max(100)
}

/// What the blobs of one namespace add up to, including those that are being uploaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlobUsage {
    pub namespace: String,
    pub blobs: u64,
    pub bytes: u64,
}

pub fn id_from(random: [u8; ID_DIGITS / 2]) -> String {
    format!("{ID_PREFIX}{}", hex::encode(random))
}

pub fn is_id(text: &str) -> bool {
    id_at_start(text.as_bytes()) == Some(text)
}

fn id_at_start(text: &[u8]) -> Option<&str> {
    let id = text.get(..ID_PREFIX.len() + ID_DIGITS)?;
    let digits = id.strip_prefix(ID_PREFIX.as_bytes())?;
    digits.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')).then(|| str::from_utf8(id).ok())?
}

/// Returns the ids in `text`, sorted and without repeats. The search ignores the structure of JSON, so it is quick, and
/// also finds a handle inside a string.
pub fn ids_in(text: &[u8]) -> Vec<String> {
    static PREFIX: LazyLock<Finder> = LazyLock::new(|| Finder::new(ID_PREFIX));
    let mut ids = Vec::from_iter(PREFIX.find_iter(text).filter_map(|start| id_at_start(&text[start..])));
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().map(String::from).collect()
}

/// Checks that a blob's type is a media type, and so can go into a header as it is.
pub fn check_type(text: &str) -> Result<(), Error> {
    let is_printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    let is_media_type = || text.parse::<mime::Mime>().is_ok_and(|parsed| !parsed.subtype().as_str().is_empty());
    if is_printable && text.len() <= NAME_CHARACTERS && is_media_type() {
        return Ok(());
    }
    let message = format!(
        "the blob's type is not a media type; give one such as text/csv, of at most {NAME_CHARACTERS} ASCII characters"
    );
    Err(Error::new(Code::InvalidRequest, message))
}

/// A part of a blob. Offsets count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteRange {
    /// From `start` up to, but not including, `end`. An end past the blob's, or none, means the blob's end.
    Span { start: u64, end: Option<u64> },
    /// The last so many bytes.
    Last(u64),
}

impl ByteRange {
    /// Parses a `Range` header, which must name one range of bytes.
    pub(crate) fn parse(header: &[u8]) -> Result<Self, Error> {
        let message = "the range is malformed, or is several; give one, such as `bytes=0-1023`";
        str::from_utf8(header).ok().and_then(Self::parse_text).ok_or_else(|| Error::new(Code::InvalidRange, message))
    }

    fn parse_text(header: &str) -> Option<Self> {
        let number = |digits: &str| {
            let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
            is_number.then(|| digits.parse().unwrap_or(u64::MAX))
        };
        let (_, range) = header.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
        Some(match range.trim().split_once('-')? {
            ("", count) => Self::Last(number(count)?),
            (start, "") => Self::Span { start: number(start)?, end: None },
            (start, last) => Self::Span { start: number(start)?, end: Some(number(last)?.saturating_add(1)) },
        })
    }

    /// Returns the offsets that the range covers in a blob of this size. It must cover at least one.
    pub(crate) fn within(self, size: u64) -> Result<Range<u64>, Error> {
        let range = match self {
            Self::Span { start, end } => start..end.unwrap_or(size).min(size),
            Self::Last(count) => size.saturating_sub(count)..size,
        };
        if !range.is_empty() {
            return Ok(range);
        }
        let message = format!("the range has none of the blob's {size} bytes; start it before its end and the blob's");
        Err(Error { limit: Some(size), ..Error::new(Code::InvalidRange, message) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_found_anywhere_and_only_in_their_exact_form() {
        let [first, second] = [[0x0a; 16], [0xb1; 16]].map(id_from);
        let text = format!(r#"{{"$blob":"{second}","note":"see blob_{first}, \"{second}\""}} blob_{}"#, "A".repeat(32));
        assert_eq!(ids_in(text.as_bytes()), [&*first, &*second]);
        assert!(ids_in(&first.as_bytes()[..36]).is_empty());
        assert!(is_id(&first) && !is_id(&format!("{first}0")) && !is_id(""));
    }

    #[test]
    fn a_range_is_cut_to_the_blob_and_must_cover_a_byte() {
        let offsets = |header: &str| ByteRange::parse(header.as_bytes()).and_then(|range| range.within(10)).ok();
        for (header, range) in [
            ("bytes=0-0", 0..1),
            ("Bytes=2-5", 2..6),
            ("bytes=9-", 9..10),
            ("bytes=4-99999999999999999999", 4..10),
            ("bytes=-3", 7..10),
            ("bytes=-30", 0..10),
        ] {
            assert_eq!(offsets(header), Some(range), "{header}");
        }
        for header in ["bytes=10-", "bytes=5-4", "bytes=-0", "bytes=-", "bytes=0-1,3-4", "bytes=+1-2", "lines=1-2", ""]
        {
            assert_eq!(offsets(header), None, "{header}");
        }
    }

    #[test]
    fn a_type_must_be_a_media_type_in_ascii() {
        assert!(check_type("text/plain; charset=utf-8").is_ok());
        for bad in ["csv", "text/", "text/csv\r\nx: y", "text/csv; name=\"é\"", &format!("a/{}", "b".repeat(255))] {
            assert!(check_type(bad).is_err(), "{bad}");
        }
    }
}
