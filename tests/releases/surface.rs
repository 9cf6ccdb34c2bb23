//! The WIT, the routes and the flags may grow, and may not change.

use std::collections::BTreeSet;

use regex::Regex;

use super::*;

pub async fn document() -> Value {
    // The document is the same on every store.
    Inside::on_sqlite(Setup::default()).await.get("/openapi.json").await.expect(200)
}

/// Each command, and each with each of its flags and variables.
pub async fn flags() -> Vec<String> {
    let (flag, mut all) = (Regex::new(r"(?m-u)(?:^ +(?:-\w, )?|\[env: )(--[\w-]+|STEPWELL_\w+)").unwrap(), Vec::new());
    let helps = Folder::bare().helps().await;
    let names = |help: &str| BTreeSet::from_iter(flag.captures_iter(help).map(|hit| hit[1].to_owned()));
    let common = names(&helps[0].1);
    for (command, help) in &helps {
        let own = names(help).into_iter().filter(|name| command.is_empty() || !common.contains(name));
        all.extend([String::new()].into_iter().chain(own).map(|name| format!("{command} {name}").trim().to_owned()));
    }
    all.split_off(1)
}

/// Each declaration, after the head of its interface or world.
fn declarations(wit: &str) -> BTreeSet<String> {
    let words = wit.lines().flat_map(|line| line.split("//").next().unwrap().split_whitespace());
    let (mut all, mut head, mut item, mut depth) = (BTreeSet::new(), String::new(), String::new(), 0);
    for character in words.flat_map(str::chars) {
        item.push(character);
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (character, depth) {
            ('{', 1) => head = std::mem::take(&mut item),
            (';' | '}', 1) => drop(all.insert(format!("{head}{}", std::mem::take(&mut item)))),
            (';' | '}', 0) => item.clear(),
            _ => {}
        }
    }
    all
}

fn breaks_wit(then: &str, now: &str) -> Vec<String> {
    let (old, new) = (declarations(then), declarations(now));
    let mut breaks: Vec<_> = old.difference(&new).cloned().collect();
    breaks.extend(new.difference(&old).filter(|item| item.starts_with("worldhandler{export")).cloned());
    breaks.extend((!now.contains("package stepwell:task@1.")).then(|| "the package".into()));
    breaks
}

/// Where `now` lacks something of `then`, or asks a caller for more.
fn breaks_api(then: &Value, now: &Value, place: &str) -> Vec<String> {
    let required = |value: &Value| value["required"].as_array().map_or(0, Vec::len);
    // Only what callers send refuses unknown fields.
    if then["additionalProperties"] == false && required(now) > required(then) {
        return vec![format!("{place}/required")];
    }
    match then {
        Value::Object(then) => {
            let is_prose = |key: &str, value: &Value| ["description", "summary"].contains(&key) && value.is_string();
            let kept = then.iter().filter(|(key, value)| !is_prose(key, value) && *key != "info");
            kept.flat_map(|(key, then)| breaks_api(then, &now[key], &format!("{place}/{key}"))).collect()
        }
        Value::Array(then) => {
            let now = now.as_array().cloned().unwrap_or_default();
            let fits = |then, now| breaks_api(then, now, place).is_empty();
            let lost = then.iter().filter(|then| !now.iter().any(|now| fits(then, now)));
            let demanded = now.iter().filter(|now| now["required"] == true && !then.iter().any(|then| fits(then, now)));
            lost.chain(demanded).map(|item| format!("{place}: {item}")).collect()
        }
        _ => Vec::from_iter((then != now).then(|| place.into())),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_was_released_has_changed() {
    let (document, flags) = (document().await, flags().await);
    for release in releases() {
        let mut breaks = breaks_wit(&read(&release, "task.wit"), &read(root(), "wit/task.wit"));
        breaks.extend(breaks_api(&serde_json::from_str(&read(&release, "openapi.json")).unwrap(), &document, ""));
        breaks.extend(read(&release, "flags.txt").lines().map(String::from).filter(|flag| !flags.contains(flag)));
        assert!(breaks.is_empty(), "{}: {breaks:#?}", release.display());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_break_is_told_from_an_addition() {
    let wit = read(root(), "wit/task.wit");
    for (old, new, breaks) in [
        ("retryable: bool,", "retryable: bool, more: u8,", true),
        ("failed(failure) }", "failed(failure), lost }", true),
        ("duration: millis", "duration: u32", true),
        ("import context;", "import context; export more: func();", true),
        ("task@1.0.0", "task@2.0.0", true),
        ("    abandon: func", "    more: func();\n    abandon: func", false),
    ] {
        assert_eq!(!breaks_wit(&wit, &wit.replace(old, new)).is_empty(), breaks, "{new}");
    }
    let then = document().await;
    for (place, value, breaks) in [
        ("/paths/~1v1~1inbox", json!({}), true),
        ("/components/schemas/Run/properties/id/type", json!("integer"), true),
        ("/components/schemas/NewRun/required", json!(["handler", "id"]), true),
        ("/paths/~1v1~1inbox/get/parameters/0/required", json!(true), true),
        ("/components/schemas/OnBusy/enum", json!(["reject", "queue", "replace"]), false),
        ("/paths/~1v1~1inbox/get/summary", json!("Other words"), false),
    ] {
        let mut now = then.clone();
        *now.pointer_mut(place).expect(place) = value;
        assert_eq!(!breaks_api(&then, &now, "").is_empty(), breaks, "{place}");
    }
}

/// The types of the clients and the console are generated from that file.
#[tokio::test(flavor = "multi_thread")]
async fn the_committed_openapi_document_is_the_host_s() {
    let (path, served) = (root().join("docs/openapi.json"), format!("{:#}\n", document().await));
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, &served).unwrap();
    }
    let remedy = "run `UPDATE_OPENAPI=1 scripts/test committed_openapi`, and then scripts/generate-types";
    assert!(std::fs::read_to_string(path).unwrap() == served, "docs/openapi.json is out of date; {remedy}");
}
