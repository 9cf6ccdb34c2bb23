//! Prints all of the command line's output. Control characters are escaped, so that a guest's text cannot control the
//! terminal.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use crate::api::Problem;

/// Prints text for people on standard output.
pub fn print(text: impl Display) {
    print_exactly(&harmless(&text.to_string()));
}

/// Prints text for people on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(&text.to_string()));
}

pub fn fail(as_json: bool, error: &anyhow::Error) {
    match error.downcast_ref::<Problem>() {
        Some(problem) if as_json => print_json(problem),
        None if as_json => print_json(&serde_json::json!({ "code": "command-failed", "detail": format!("{error:#}") })),
        _ => {}
    }
    note(format_args!("error: {error:#}"));
}

/// Prints JSON, with DEL and the C1 control characters escaped. JSON allows those unescaped, but only in strings, where
/// an escape means the same. A payload keeps its own white space, in which a carriage return becomes a space.
pub fn print_json(value: &impl Serialize) {
    let json = serde_json::to_string(value).expect("the API's values have string keys").replace('\r', " ");
    print_exactly(&replace(&json, |c| c.is_control() && c >= '\x7f', |c| format!("\\u{:04x}", c as u32)));
}

/// A closed pipe means that the reader has seen enough, which is no failure.
fn print_exactly(text: &str) {
    if let Err(error) = writeln!(std::io::stdout(), "{text}")
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        note(format_args!("error: cannot write the output: {error}"));
        std::process::exit(1);
    }
}

/// Escapes every control character except line feeds and tabs.
pub fn harmless(text: &str) -> String {
    replace(text, |c| c.is_control() && c != '\n' && c != '\t', |c| c.escape_default().to_string())
}

fn replace(text: &str, is_unsafe: fn(char) -> bool, escape: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            safe.push_str(&escape(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Returns the start of `text`, on one line.
pub fn brief(text: &str) -> String {
    const CHARACTERS: usize = 160;
    let mut line: String = text.chars().take(CHARACTERS).map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    line.extend(text.chars().nth(CHARACTERS).map(|_| '…'));
    line
}

pub fn shell_words(words: &[&str]) -> String {
    shlex::Quoter::new().allow_nul(true).join(words.iter().copied()).unwrap_or_default()
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
