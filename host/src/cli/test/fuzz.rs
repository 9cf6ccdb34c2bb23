//! Fuzzing of scenarios.

use std::path::Path;

use super::blobs::{references, with_handles};
use super::scenario::Scenario;

pub const SCENARIOS: &[&str] = &[
    r#"{"input":{"a":[{"$blob":"b"}]},"blobs":{"b":{"text":"1","type":"text/csv"}},"for":"7d",
"events":[{"after":"1h","type":"t","payload":1}],"throttles":{"t":{"rate":"10/s"}},
"tasks":{"c":[{"error":"busy"},{"result":1}]},"steps":{"s":{"result":{"$blob":"b"}}},"expect":{"output":[{"$blob":"b"}]}}"#,
    r#"{"replies":[{"url":"https://api.test/a","status":200,"headers":{"a":"1"},"json":{"a":1}},{"url":"https://api.test/b","stream":["a",1]}],
"asks":[{"type":"t","reply":1}],"run":"r","webhooks":[{"headers":{"a":"1"},"body":"b","response":{"status":200}}],"expect":{"output":1}}"#,
];

/// Each blob that an accepted scenario's input refers to has a handle to put in its place.
pub fn scenario(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let reads_no_file = |scenario: Scenario| scenario.blobs.values().all(|blob| blob.file.is_none());
    if !serde_json::from_str(&text).is_ok_and(reads_no_file) {
        return false;
    }
    let Ok(scenario) = Scenario::parse(&text, Path::new("")) else { return false };
    let resolved = with_handles(&scenario.input, |name| scenario.blobs[name].handle_by_digest());
    assert_eq!(references(&resolved), Default::default());
    assert!(!scenario.has_run() || scenario.expect.is_some());
    true
}
