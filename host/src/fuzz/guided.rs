//! Hands the target that `FUZZ_TARGET` names to libFuzzer, which supplies `main`. Without a target, it lists them all.

use std::path::PathBuf;
use std::sync::OnceLock;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Check, TARGETS};

static CHECKS: OnceLock<Vec<Check>> = OnceLock::new();

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    for check in CHECKS.get().expect("`start` has run") {
        check(input);
    }
});

const NUMBERS: [&str; 12] = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "1e308",
    "9999",
    "2147483647",
    "4294967295",
    "9223372036854775807",
    "18446744073709551614",
    "18446744073709551615",
];

// Edits of single bytes hardly ever spell a number at the end of its range, so some mutations replace a whole number.
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = SmallRng::seed_from_u64(seed.into());
    let from = random.random_range(0..=size);
    let number = NUMBERS[random.random_range(0..NUMBERS.len())].as_bytes();
    match buffer[from..size].iter().position(u8::is_ascii_digit) {
        Some(skipped) if random.random_ratio(1, 8) && size + number.len() <= max_size => {
            let start = from + skipped;
            let end = start + buffer[start..size].iter().take_while(|byte| byte.is_ascii_digit()).count();
            buffer.copy_within(end..size, start + number.len());
            buffer[start..][..number.len()].copy_from_slice(number);
            size - (end - start) + number.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(buffer, size, max_size),
    }
});

/// Writes the target's seeds into the folder `FUZZ_SEEDS`.
fn start() {
    let Ok(name) = std::env::var("FUZZ_TARGET") else {
        println!("{}", TARGETS.map(|target| target.name).join("\n"));
        std::process::exit(0);
    };
    let parsers = (TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target").parsers)();
    if let Some(folder) = std::env::var_os("FUZZ_SEEDS").map(PathBuf::from) {
        for (number, seed) in parsers.iter().flat_map(|parser| &parser.seeds).enumerate() {
            std::fs::write(folder.join(number.to_string()), seed).expect("FUZZ_SEEDS names a folder");
        }
    }
    CHECKS.get_or_init(|| parsers.iter().map(|parser| parser.check).collect());
    add_signal_stack();
}

/// libFuzzer can save the input that overflows the stack only if its signal handler has another stack to run on.
fn add_signal_stack() {
    let stack = vec![0u8; 1 << 20].leak();
    let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
    // SAFETY: the memory is never freed, and nothing else uses it.
    assert_eq!(unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) }, 0);
    // libFuzzer keeps this flag when it installs its handlers.
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: all zeros is the default action, with no signal masked.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        action.sa_flags = libc::SA_ONSTACK;
        // SAFETY: the action has no handler.
        assert_eq!(unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) }, 0);
    }
}
