//! Language tags. Each function returns `None` for a tag that is not well-formed.

use glue::Text;
use icu_locale::{Locale, LocaleCanonicalizer, LocaleExpander};

fn rewrite<T>(tag: &str, change: impl FnOnce(&mut Locale) -> T) -> Option<String> {
    let mut locale = tag.parse().ok()?;
    change(&mut locale);
    Some(locale.to_string())
}

pub fn canonicalize(tag: Text<'_>) -> Option<String> {
    rewrite(&tag, |locale| LocaleCanonicalizer::new_extended().canonicalize(locale))
}

pub fn maximize(tag: Text<'_>) -> Option<String> {
    rewrite(&tag, |locale| LocaleExpander::new_extended().maximize(&mut locale.id))
}

pub fn minimize(tag: Text<'_>) -> Option<String> {
    rewrite(&tag, |locale| LocaleExpander::new_extended().minimize(&mut locale.id))
}
