//! Fuzzing of the linker, and of the writing of a snapshot, on small components in the shape of componentize-py's.

use wasmparser::{DataKind, Operator, Parser, Payload};

use super::snapshot::with_memory;
use super::{PAGE_BITS, link};
use crate::sandbox::fuzz::{binary, in_both_formats, validate};
use crate::sandbox::split::split;

const COMPONENTS: &[&str] = &[
    r#"(component
(core module (table 1 funcref) (memory (export "memory") 1)
 (global (export "__stack_pointer") (mut i32) (i32.const 64)) (func (export "__wasilibc_reset_preopens"))
 (func (export "a") (param i32 i32 i32 i32) (result i32) i32.const 0) (func (export "r") (param i32 i32))
 (data (i32.const 8) "d"))
(core instance (instantiate 0))
(func (export "run") (param "s" string)
 (canon lift (core func 0 "r") (memory (core memory 0 "memory")) (realloc (core func 0 "a")))))"#,
    r#"(component (import "h" (instance (export "r" (type (sub resource))) (export "f" (func (param "s" string)))))
(alias export 0 "f" (func)) (alias export 0 "r" (type $r))
(core module (type (func (param i32 i32))) (table (export "t") 2 2 funcref)
 (func (export "f") (type 0) local.get 0 local.get 1 i32.const 0 call_indirect (type 0)))
(core module (import "s" "f" (func $f (param i32 i32))) (import "s" "d" (func (param i32)))
 (table (export "t") 4 funcref) (memory (export "memory") 1)
 (global (export "__stack_pointer") (mut i32) (i32.const 64)) (global (export "b") i32 (i32.const 1))
 (func $p (export "__wasilibc_reset_preopens") i32.const 0 call 1)
 (func $a (export "a") (param i32 i32 i32 i32) (result i32) i32.const 9 global.set 0 global.get 0)
 (export "f" (func $f)) (elem (i32.const 0) func $p) (data (i32.const 8) "d"))
(core module (type (func (param i32) (result i32))) (import "m" "f" (func (param i32 i32)))
 (import "m" "t" (table 1 funcref)) (import "m" "b" (global i32)) (import "m" "memory" (memory 1))
 (func $g (type 0) local.get 0 block (type 0) loop (type 0) i32.load end end)
 (func $r (export "r") (param i32 i32) (result i32) (local f64) local.get 0 local.get 1 call 0
  global.get 0 i32.const 1 if (type 0) i32.const 2 call_indirect (type 0) end)
 (func (export "p") (param i32)) (elem (offset global.get 0 i32.const 1 i32.add) func $g))
(core module (import "" "f" (func (param i32 i32))) (import "" "t" (table 2 2 funcref)) (elem (i32.const 0) func 0))
(core instance (instantiate 0)) (core func $d (canon resource.drop $r))
(core instance (export "f" (func 0 "f")) (export "d" (func $d)))
(core instance (instantiate 1 (with "s" (instance 1))))
(core instance (instantiate 2 (with "m" (instance 2))))
(alias core export 2 "memory" (core memory)) (alias core export 2 "b" (core global))
(core func $f (canon lower (func 0) (memory 0) string-encoding=utf8))
(core instance (export "f" (func $f)) (export "t" (table 0 "t")) (export "b" (global 0)) (export "m" (memory 0)))
(core instance (instantiate 3 (with "" (instance 4))))
(func (export "run") (param "s" string) (result string)
 (canon lift (core func 3 "r") (memory 0) (realloc (core func 2 "a")) (post-return (core func 3 "p")))))"#,
];

pub fn components() -> Vec<Vec<u8>> {
    in_both_formats(COMPONENTS)
}

/// What links is a valid engine, and is the same engine with any snapshot.
pub fn links(input: &[u8]) -> bool {
    let Some(linked) = binary(input).and_then(|wasm| link(&wasm).ok()) else { return false };
    validate(&linked).unwrap();
    let engine = split(&linked).expect("an engine splits").engine;
    validate(&engine).unwrap();

    // Where the input lands depends on its length, so it may straddle pieces and pages, or end the memory.
    let mut memory = vec![0; 2 << PAGE_BITS];
    let start = (input.len() * 509).min(memory.len() - input.len().min(memory.len()));
    memory[start..].iter_mut().zip(input).for_each(|(to, from)| *to = *from);
    let saved = with_memory(&linked, &memory).unwrap();
    validate(&saved).unwrap();
    let parts = split(&saved).expect("a snapshot splits");
    assert!(parts.engine == engine && memory_of(&parts.snapshot) == memory);
    true
}

fn memory_of(module: &[u8]) -> Vec<u8> {
    let mut memory = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        match payload.unwrap() {
            Payload::MemorySection(memories) => {
                memory = vec![0; (memories.into_iter().next().unwrap().unwrap().initial as usize) << PAGE_BITS];
            }
            Payload::DataSection(segments) => {
                for segment in segments.into_iter().map(Result::unwrap) {
                    let DataKind::Active { offset_expr, .. } = segment.kind else { panic!("a segment is passive") };
                    let Ok(Operator::I32Const { value }) = offset_expr.get_operators_reader().read() else {
                        panic!("an offset is no constant")
                    };
                    memory[value as usize..][..segment.data.len()].copy_from_slice(segment.data);
                }
            }
            _ => {}
        }
    }
    memory
}
