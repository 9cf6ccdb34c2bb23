//! Seeded mutations of valid input. The host's own tests use this file too.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const PIECES: &str = "0 -1 1e999 0.5 4294967295 18446744073709551615 18446744073709551616 null true [] {} \" \\ \\u0000 \
                      \\ud800 é 🙂 , : { } [ ] % %7B {{ }} * . / - e \0 \r\n";

/// Returns `count` mutations of the corpus, multiplied by the variable `FUZZ_ROUNDS` if that is set.
pub fn mutations(corpus: &[impl AsRef<[u8]>], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let count = count * std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (mut random, pieces) = (SmallRng::seed_from_u64(0), Vec::from_iter(PIECES.split(' ')));
    (0..count).map(move |case| {
        let mut bytes = corpus[case % corpus.len()].as_ref().to_vec();
        for _ in 0..random.random_range(1..4) {
            let mut from = random.random_range(0..=bytes.len());
            let mut to = (from + random.random_range(0..4)).min(bytes.len());
            // Replacing a whole number keeps the syntax, and so gets further.
            if let Some(skipped) = bytes[from..].iter().position(u8::is_ascii_digit).filter(|_| random.random()) {
                from += skipped;
                to = from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            }
            let other = corpus[random.random_range(0..corpus.len())].as_ref();
            let piece = match random.random_range(0..8) {
                0 => Vec::new(),
                1 => vec![random.random()],
                2 => other[random.random_range(0..other.len())..].iter().take(24).copied().collect(),
                3 | 4 => pieces[random.random_range(0..7)].into(),
                _ => pieces[random.random_range(0..pieces.len())].into(),
            };
            bytes.splice(from..to, piece);
        }
        bytes
    })
}
