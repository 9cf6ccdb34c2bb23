//! The SDKs, the clients and the library may export more names, and may not lose one.

use std::collections::BTreeSet;

use regex::Regex;

use super::*;

/// Each package, and a file that lists its names.
const LISTS: [(&str, &str); 14] = [
    ("@stepwell/client", "clients/typescript/src/index.ts"),
    ("@stepwell/client", "clients/typescript/src/types.ts"),
    ("@stepwell/sdk", "guest-sdk/typescript/src/index.ts"),
    ("@stepwell/sdk/ai", "guest-sdk/typescript/src/ai/index.ts"),
    ("@stepwell/testing", "guest-sdk/typescript/testing/api.d.ts"),
    ("python:stepwell", "guest-sdk/python/stepwell/__init__.py"),
    ("python:stepwell.http", "guest-sdk/python/stepwell/http.py"),
    ("python:stepwell.httpx", "guest-sdk/python/stepwell/httpx.py"),
    ("python:stepwell.pydantic_ai", "guest-sdk/python/stepwell/pydantic_ai/__init__.py"),
    ("python:stepwell.testing", "guest-sdk/python/stepwell/testing/__init__.py"),
    ("python:stepwell_client", "clients/python/stepwell_client/__init__.py"),
    ("rust:stepwell", "host/src/lib.rs"),
    ("rust:stepwell_sdk", "guest-sdk/rust/src/lib.rs"),
    ("stepwell.h", "guest-sdk/c/src/stepwell.h"),
];

/// Each group of a pattern captures names, with commas between them.
fn names(file: &str, text: &str) -> Vec<String> {
    let pattern = match file.rsplit('.').next().unwrap() {
        "ts" => r"^export (?:type )?\{([^}]*)\}|^export (?:async )?(?:class|const|function|interface|type) (\w+)",
        "py" => r"^__all__ = \[([^\]]*)\]",
        "rs" => r"^pub use [\w:]+::(?:\{([^}]*)\}|(\w+);)",
        _ => r"\b(stepwell_\w+|STEPWELL_\w\w+)",
    };
    let pattern = regex::bytes::Regex::new(&format!("(?m-u){pattern}")).unwrap();
    let lists = pattern.captures_iter(text.as_bytes()).map(|hit| hit.iter().skip(1).flatten().next().unwrap());
    let items = lists.flat_map(|list| text[list.range()].split(','));
    let word = Regex::new(r"(?-u)\w+").unwrap();
    // The last word is the name, as in `type A` and `A as B`.
    items.filter_map(|item| Some(word.find_iter(item).last()?.as_str().into())).collect()
}

/// Returns a line for each name, with its package.
pub fn exports() -> BTreeSet<String> {
    let lines = LISTS.iter().flat_map(|(package, file)| {
        let names = names(file, &read(root(), file));
        assert!(!names.is_empty(), "{file} lists no name");
        names.into_iter().map(move |name| format!("{package} {name}"))
    });
    lines.collect()
}

#[test]
fn every_name_that_was_exported_still_is() {
    let exports = exports();
    for release in releases() {
        let then = read(&release, "exports.txt");
        let lost = Vec::from_iter(then.lines().filter(|name| !exports.contains(*name)));
        assert!(lost.is_empty(), "{}: {lost:#?}", release.display());
    }
}
