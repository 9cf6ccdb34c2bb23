//! Fuzzing of `stepwell.toml`.

use super::parse;

const PASSWORD: &str = "opensesame";

pub const SETTINGS: &[&str] = &[r#"database = "postgres://u:p@db.test/d"
token = "t"
lease = "10s"
blob_quota = "1.5 GiB"
max_connections = 10
log_format = "json"
[[relay]]
name = "r"
kind = "files"
dir = "d"
topics = ["t"]"#];

/// No error quotes a line that has a password, wherever in the file the fault is.
pub fn settings(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    if !text.contains(PASSWORD)
        && let Err(error) = parse(&format!("{text}\nproxy = \"http://u:{PASSWORD}@proxy.test\""))
    {
        assert!(!format!("{error:#}").contains(PASSWORD), "{error:#}");
    }
    parse(&text).is_ok()
}
