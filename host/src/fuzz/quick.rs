//! Runs each target on its seeds, on blind mutations of them, and on every input that has ever found a fault.

#[path = "../../../tests/support/mutate.rs"]
mod mutate;

use std::path::Path;

use rayon::prelude::*;

use self::mutate::mutations;
use super::{Parser, TARGETS};

fn accepts(parser: &Parser, input: &[u8]) -> bool {
    let outcome = std::panic::catch_unwind(|| (parser.check)(input));
    outcome.unwrap_or_else(|_| panic!("the check {:?} fails on b\"{}\"", parser.name, input.escape_ascii()))
}

fn parsers() -> Vec<Parser> {
    TARGETS.iter().flat_map(|target| (target.parsers)()).collect()
}

#[test]
fn every_seed_is_accepted() {
    let mut refused = Vec::new();
    for parser in parsers() {
        let seeds = parser.seeds.iter().filter(|seed| !accepts(&parser, seed));
        refused.extend(seeds.map(|seed| format!("{}: {}", parser.name, seed.escape_ascii())));
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn blind_mutations_are_refused_or_usable() {
    let too_few = |parser: &Parser| {
        let accepted = mutations(&parser.seeds, parser.mutations).filter(|input| accepts(parser, input)).count();
        (accepted <= parser.accepted).then(|| format!("{} accepted only {accepted}", parser.name))
    };
    let shallow: Vec<String> = parsers().par_iter().filter_map(too_few).collect();
    assert!(shallow.is_empty(), "{shallow:#?}");
}

#[test]
fn no_input_that_once_found_a_fault_finds_one_now() {
    let list = |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut inputs = 0;
    for folder in list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/findings")) {
        let target = TARGETS.iter().find(|target| folder.ends_with(target.name));
        let parsers = (target.unwrap_or_else(|| panic!("{} is named for no target", folder.display())).parsers)();
        for file in list(&folder) {
            let input = std::fs::read(file).unwrap();
            for parser in &parsers {
                accepts(parser, &input);
            }
            inputs += 1;
        }
    }
    assert!(inputs > 0);
}
