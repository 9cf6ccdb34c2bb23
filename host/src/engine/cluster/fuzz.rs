//! Fuzzing of the notices that arrive from other hosts.

use super::Notice;
use crate::model::json::Json;

pub const NOTICES: &[&str] =
    &[r#"{"wrote":[1,2]}"changes"{"newer":1}{"due":"2030-01-01T00:00:00Z"}"#, r#"{"tasks":3} {"contended":[1,50]}"#];

pub fn notices(input: &[u8]) -> bool {
    let notices = Notice::parse_all(&String::from_utf8_lossy(input));
    let written = String::from_iter(notices.iter().map(|notice| Json::of(notice).as_str().to_owned()));
    assert_eq!(Notice::parse_all(&written), notices);
    !notices.is_empty()
}
