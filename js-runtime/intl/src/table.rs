//! The locale data: rows of `LOCALE KEY\tJSON\n`, sorted by their bytes. A run inflates and parses only the few that it uses.
//!
//! The rows come in blocks. A block is its first key, a tab, a 32-bit length, and that many bytes of raw deflate.

use std::cell::OnceCell;
use std::cmp::Ordering;

use glue::Text;

struct Block {
    first_key: &'static [u8],
    deflated: &'static [u8],
    rows: OnceCell<Vec<u8>>,
}

thread_local! {
    static BLOCKS: OnceCell<Vec<Block>> = const { OnceCell::new() };
}

/// Takes the table that the builder has handed over.
pub fn load() {
    let read = || {
        let mut rest: &[u8] = glue::files::take("locales").unwrap_or_default().leak();
        std::iter::from_fn(|| {
            let (first_key, after_key) = split_once(rest, b'\t')?;
            let (length, after_length) = after_key.split_first_chunk()?;
            let deflated;
            (deflated, rest) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some(Block { first_key, deflated, rows: OnceCell::new() })
        })
        .collect()
    };
    BLOCKS.with(|blocks| {
        blocks.get_or_init(read);
    });
}

/// Returns the JSON of a row that the locale has or inherits.
pub fn find(locale: Text<'_>, key: Text<'_>) -> Option<String> {
    BLOCKS.with(|blocks| {
        let blocks = blocks.get()?;
        let mut owner = locale.as_bytes();
        loop {
            if let Some(json) = own_row(blocks, owner, key.as_bytes()) {
                return str::from_utf8(json).ok().map(str::to_owned);
            }
            // The row `^` has the name of the parent, in quotes.
            owner = own_row(blocks, owner, b"^")?.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        }
    })
}

fn own_row<'a>(blocks: &'a [Block], locale: &[u8], key: &[u8]) -> Option<&'a [u8]> {
    let key = [locale, key].join(&b' ');
    let block = &blocks[blocks.partition_point(|block| *block.first_key <= *key).checked_sub(1)?];
    search(block.rows(), &key)
}

impl Block {
    fn rows(&self) -> &[u8] {
        match self.deflated {
            // This is the header of a last piece that is stored as it is, so the rows can be read where they lie.
            [1, _, _, _, _, stored @ ..] => stored,
            _ => self.rows.get_or_init(|| miniz_oxide::inflate::decompress_to_vec(self.deflated).unwrap_or_default()),
        }
    }
}

fn search<'a>(mut rows: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    loop {
        let start = rows[..rows.len() / 2].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (before, rest) = rows.split_at(start);
        let (row, after) = split_once(rest, b'\n')?;
        let (found, value) = split_once(row, b'\t')?;
        match key.cmp(found) {
            Ordering::Less => rows = before,
            Ordering::Equal => return Some(value),
            Ordering::Greater => rows = after,
        }
    }
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}
