//! What `releases::` leaves out of release 1's promise: pydantic 1, and the corners of reading and writing values.
//!
//! The scenario holds the output of release 1's build. It shows each value's JSON and what that is read as, so a new
//! build that passes also replays the open runs of the old one with the same values.

use crate::support::*;

#[tokio::test]
async fn a_source_with_pydantic_1_writes_and_reads_the_same_values() {
    let folder = Folder::new();
    for name in ["handler.py", "handler.toml", "pyproject.toml", "scenarios/values.json"] {
        let content = std::fs::read(root().join("tests/python/release_1").join(name)).unwrap();
        folder.write(&format!("project/{name}"), content);
    }
    assert_mentions(folder.run(&["test", "project"]).await.ok(), &["ok ", "values.json"]);
}
