//! The bounds on what callers and guests may hand to the host. `docs/limits.md` lists them.

use super::error::{Code, Error};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

pub const PAYLOAD_BYTES: usize = MIB;
pub const PAYLOAD_DEPTH: usize = 128;
/// Room for a payload, such as a prompt or a fingerprint, and for the other options beside it.
pub const OPTIONS_BYTES: usize = PAYLOAD_BYTES + 64 * KIB;
pub const BLOB_BYTES: u64 = 1024 * MIB as u64;
pub const NAME_CHARACTERS: usize = 256;
pub const TEXT_BYTES: usize = 16 * KIB;
pub const COMPONENT_BYTES: usize = 256 * MIB;
/// The highest `memory_mib`: all that 32-bit WebAssembly can address.
pub const MEMORY_MIB: u32 = 4096;
pub const SECRET_BYTES: usize = 64 * KIB;
pub const LABELS: usize = 32;
/// The error codes that one count of runs tells apart. A handler may make up a new code for each run.
pub const COUNTED_ERRORS: usize = 1_000;
/// The periods in one history of runs, each of which has a histogram in memory.
pub const HISTORY_PERIODS: u64 = 1_000;
pub const CHILD_DEPTH: u32 = 32;
pub const CONCURRENCY: u32 = 1_000;
pub const THROTTLE_CONCURRENCY: u32 = 10_000;
pub const RATE_PERIOD_MS: u64 = 366 * 24 * 60 * 60 * 1000;
/// Priorities reach this far to either side of 0. The dispatcher looks at each one that is in use.
pub const PRIORITY: i32 = 1_000;
pub const METRICS: usize = 100;
pub const CHUNK_BYTES: usize = 64 * KIB;
/// How much of one attempt's chunks is stored.
pub const STREAM_BYTES: usize = 16 * MIB;
pub const STATE_KEYS: usize = 1_000;
pub const STATE_VALUE_BYTES: usize = 256 * KIB;

pub const UNREAD_EVENTS: u64 = 100_000;
pub const UNREAD_BYTES: u64 = 256 * MIB as u64;
pub const TAKE_EVENTS: u32 = 1_000;

pub const RUN_OPERATIONS: u64 = 1_000_000;
pub const RUN_BYTES: u64 = 1024 * MIB as u64;
pub const RUN_PATCHES: usize = 1_000;
/// From edition 2. A hook lasts as long as its run, also across continue-as-new.
pub const RUN_HOOKS: u64 = 10_000;
pub const PENDING_OPERATIONS: usize = 50_000;
pub const PENDING_BYTES: usize = 32 * MIB;
/// The most tasks in one claim, and answers in one request.
pub const CLAIM_TASKS: usize = 1_000;
/// The most names of tasks that a claim may ask for.
pub const CLAIM_NAMES: usize = 256;
pub const OPEN_ATTEMPTS: usize = 256;
/// How long a guest whose bodies take turns gets to stop one of them. After that, the host drops its instance.
pub const STOP_GRACE: std::time::Duration = std::time::Duration::from_millis(500);

/// Checks an id, name, event type or key. `what` says which, for the message.
pub fn check_name(what: &str, name: &str) -> Result<(), Error> {
    let length = name.chars().count();
    if length == 0 || length > NAME_CHARACTERS {
        let message = format!("{what} has {length} characters; give it 1 to {NAME_CHARACTERS}");
        return Err(Error::new(Code::InvalidName, message).with_sizes(NAME_CHARACTERS as u64, length as u64));
    }
    match name.chars().find(|character| character.is_control()) {
        Some(control) => Err(Error::new(
            Code::InvalidName,
            format!("{what} has the control character {}; remove it", control.escape_unicode()),
        )),
        None => Ok(()),
    }
}

/// A filter is `NAME=VALUE`, so a name with `=` could not be searched for.
pub fn check_label_name(name: &str) -> Result<(), Error> {
    check_name("a label's name", name)?;
    if name.contains('=') {
        return Err(Error::new(Code::InvalidName, format!("the label {name:?} has `=` in its name; remove it")));
    }
    Ok(())
}

pub fn check_queue_name(name: &str) -> Result<(), Error> {
    check_short_name("the queue's name", name)
}

pub fn check_throttle_name(name: &str) -> Result<(), Error> {
    check_short_name("the throttle's name", name)
}

/// An index holds such a name beside two other names, and PostgreSQL limits the size of its rows.
fn check_short_name(what: &str, name: &str) -> Result<(), Error> {
    check_name(what, name)?;
    if name.len() > NAME_CHARACTERS {
        let message = format!("{what} has {} bytes in UTF-8; give it at most {NAME_CHARACTERS}", name.len());
        return Err(Error::new(Code::InvalidName, message).with_sizes(NAME_CHARACTERS as u64, name.len() as u64));
    }
    Ok(())
}

/// Cuts `text` to [`TEXT_BYTES`], with a mark that states its full size.
pub fn cut(mut text: String) -> String {
    if text.len() > TEXT_BYTES {
        let full_bytes = text.len();
        text = cut_from(&text, full_bytes);
    }
    text
}

/// Like [`cut`], for a text of `full_bytes` of which only the `start` was kept.
pub fn cut_from(start: &str, full_bytes: usize) -> String {
    let mark = format!("… [cut from {full_bytes} bytes]");
    format!("{}{mark}", &start[..start.floor_char_boundary(TEXT_BYTES - mark.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_measured_in_characters() {
        assert!(check_name("the id", &"é".repeat(256)).is_ok());
        for bad in ["".to_string(), "a".repeat(257), "a\nb".into(), "\u{85}".into()] {
            assert_eq!(check_name("the id", &bad).unwrap_err().code, Code::InvalidName);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters_and_marked() {
        let text = cut("é".repeat(TEXT_BYTES));
        assert!(text.len() <= TEXT_BYTES && text.ends_with("é… [cut from 32768 bytes]"));
        assert_eq!(cut("a".repeat(TEXT_BYTES)), "a".repeat(TEXT_BYTES));
    }
}
