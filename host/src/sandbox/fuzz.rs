//! Fuzzing of what reads an uploaded component before wasmtime does.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use wasm_encoder::{ComponentSectionId, SectionId};
use wasmparser::Validator;

use super::compile::check_header;
use super::sections::{contents, sections};
use super::split::{Split, is_mark, split};

const COMPONENTS: &[&str] = &[
    r#"(component (core module (memory 1) (@custom "stepwell-engine" "")) (core instance (instantiate 0)))"#,
    r#"(component
(core module (func (export "f") (result i32) i32.const 0) (global (export "g") i32 (i32.const 4)))
(core module (import "a" "f" (func (result i32))) (import "a" "g" (global i32))
 (memory (export "m") 1 9) (table (export "t") 1 funcref) (func (export "r") (result i32) call 0 i32.load)
 (data (i32.const 4) "ab") (data "c") (@custom "stepwell-engine" ""))
(core module (import "b" "r" (func (result i32))) (import "b" "m" (memory 0)) (export "r" (func 0)))
(core instance (instantiate 0))
(core instance (instantiate 1 (with "a" (instance 0))))
(alias core export 1 "r" (core func)) (alias core export 1 "m" (core memory)) (alias core export 1 "t" (core table))
(core instance (export "r" (func 0)) (export "m" (memory 0)) (export "t" (table 0)))
(core instance (instantiate 2 (with "b" (instance 2))))
(func (export "run") (result u32) (canon lift (core func 3 "r"))))"#,
    r#"(component (import "i" (instance (export "f" (func)))) (alias export 0 "f" (func))
(core module (tag (export "e")) (memory i64 1) (func (export "r")) (start 0) (@custom "stepwell-engine" ""))
(core func (canon lower (func 0))) (core instance (instantiate 0))
(func (canon lift (core func 0 "r")))
(component (import "f" (func)) (export "g" (func 0)))
(instance (instantiate 0 (with "f" (func 1)))) (export "o" (instance 1)))"#,
];

pub fn components() -> Vec<Vec<u8>> {
    in_both_formats(COMPONENTS)
}

/// An edit of the binary format reaches malformed input, and an edit of the text keeps the sections' lengths right.
pub(super) fn in_both_formats(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().flat_map(|text| [text.as_bytes().into(), wat::parse_str(text).unwrap()]).collect()
}

pub(super) fn binary(input: &[u8]) -> Option<Cow<'_, [u8]>> {
    if input.starts_with(b"(") { wat::parse_bytes(input).ok() } else { Some(input.into()) }
}

pub(super) fn validate(wasm: &[u8]) -> Result<(), String> {
    Validator::new().validate_all(wasm).map(drop).map_err(|error| error.message().into())
}

/// The parts are valid exactly if the whole is. The snapshot has the data, and names its engine.
pub fn splits(input: &[u8]) -> bool {
    let Some(wasm) = binary(input) else { return false };
    let header = check_header(&wasm);
    let Some(Split { engine, snapshot }) = split(&wasm) else { return false };
    header.unwrap();
    match (validate(&wasm), validate(&engine), validate(&snapshot)) {
        (Err(whole), engine, snapshot) => assert!(engine.and(snapshot).is_err(), "the parts hide that {whole}"),
        // `split` leaves it to the compiler to find code that names a segment, and a segment that names a global.
        (Ok(()), engine, snapshot) => {
            assert!(engine.as_ref().err().is_none_or(|fault| fault.contains("data count section")), "{engine:?}");
            assert!(snapshot.as_ref().err().is_none_or(|fault| fault.contains("unknown global")), "{snapshot:?}");
        }
    }

    let component = sections(&wasm).unwrap();
    let mut modules = contents(&component, ComponentSectionId::CoreModule).map(|module| sections(module).unwrap());
    let marked = modules.find(|module| contents(module, SectionId::Custom).any(is_mark)).unwrap();
    let snapshot = sections(&snapshot).unwrap();
    for id in [SectionId::Memory, SectionId::Data] {
        assert!(contents(&snapshot, id).eq(contents(&marked, id)));
    }
    let digest = hex::encode(Sha256::digest(&engine));
    assert!(contents(&snapshot, SectionId::Custom).any(|names| names.ends_with(digest.as_bytes())));
    true
}
