//! Sorting text by a locale's rules.

use std::cell::RefCell;

use glue::Text;
use icu_collator::CollatorBorrowed;
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_locale::Locale;

thread_local! {
    /// The caller makes one collator for each set of options, so this list stays short.
    static COLLATORS: RefCell<Vec<CollatorBorrowed<'static>>> = const { RefCell::new(Vec::new()) };
}

/// Returns the number of a new collator. The tag carries the keys `co`, `kf` and `kn`.
pub fn create(tag: Text<'_>, sensitivity: Text<'_>, ignore_punctuation: bool) -> Option<usize> {
    let mut options = CollatorOptions::default();
    options.strength = Some(match &*sensitivity {
        "base" | "case" => Strength::Primary,
        "accent" => Strength::Secondary,
        _ => Strength::Tertiary,
    });
    options.case_level = (&*sensitivity == "case").then_some(CaseLevel::On);
    options.alternate_handling =
        Some(if ignore_punctuation { AlternateHandling::Shifted } else { AlternateHandling::NonIgnorable });
    let collator = CollatorBorrowed::try_new(tag.parse::<Locale>().ok()?.into(), options).ok()?;
    COLLATORS.with_borrow_mut(|collators| {
        collators.push(collator);
        Some(collators.len() - 1)
    })
}

pub fn compare(collator: usize, left: Text<'_>, right: Text<'_>) -> Option<i32> {
    COLLATORS.with_borrow(|collators| Some(collators.get(collator)?.compare(&left, &right) as i32))
}
