//! Upper and lower case, and the boundaries of graphemes, words and sentences.

use glue::Text;
use icu_casemap::CaseMapper;
use icu_segmenter::{GraphemeClusterSegmenter, SentenceSegmenter, WordSegmenter};

pub fn change_case(text: Text<'_>, language: Text<'_>, upper: bool) -> Option<String> {
    let language = language.parse().ok()?;
    let mapper = CaseMapper::new();
    let changed =
        if upper { mapper.uppercase_to_string(&text, &language) } else { mapper.lowercase_to_string(&text, &language) };
    Some(changed.into_owned())
}

/// Returns the offset of each boundary in UTF-16 code units, the start and the end included.
pub fn boundaries(text: Text<'_>, granularity: Text<'_>) -> Vec<usize> {
    let units: Vec<u16> = text.encode_utf16().collect();
    match &*granularity {
        "word" => WordSegmenter::new_for_non_complex_scripts(Default::default()).segment_utf16(&units).collect(),
        "sentence" => SentenceSegmenter::new(Default::default()).segment_utf16(&units).collect(),
        _ => GraphemeClusterSegmenter::new().segment_utf16(&units).collect(),
    }
}
