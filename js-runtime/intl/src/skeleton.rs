//! Finds a locale's pattern, such as `EEE, MMM d`, for a skeleton of fields, such as `MMMEd`. The method is that of
//! "Matching Skeletons" in Unicode's TS #35, with the weights that make it choose as ICU does.

use std::cmp::Reverse;

use glue::Text;

/// The letters of each field. js-runtime/intl-data/skeletons.mjs numbers the fields alike.
const FIELDS: [&str; 11] = ["G", "y", "ML", "Ec", "d", "abB", "hHkK", "m", "s", "S", "vzZO"];
const MONTH: usize = 2;
const WEEKDAY: usize = 3;
const PERIOD: usize = 5;
const HOUR: usize = 6;
const MINUTE: usize = 7;
const SECOND: usize = 8;
const FRACTION: usize = 9;
const DATE_FIELDS: u32 = (1 << PERIOD) - 1;

/// A run of one letter, such as `MMM`.
#[derive(Clone, Copy)]
struct Run {
    letter: char,
    width: usize,
}

impl Run {
    /// Reads a piece of a pattern, and gives the number of its field.
    fn parse(piece: &str) -> Option<(usize, Self)> {
        let letter = piece.chars().next().filter(char::is_ascii_alphabetic)?;
        let field = FIELDS.iter().position(|letters| letters.bytes().any(|byte| byte == letter as u8))?;
        Some((field, Self { letter, width: piece.len() }))
    }

    fn is_numeric(self) -> bool {
        "ydhHkKmsS".contains(self.letter) || ("ML".contains(self.letter) && self.width < 3)
    }

    /// Places the run on a line, on which numbers are positive and names are negative.
    fn position(self) -> i32 {
        let from_usual_letter = match self.letter {
            'Z' => 14,
            'L' | 'b' | 'K' | 'O' => 16,
            'c' | 'v' => 32,
            'B' => 48,
            'H' => 160,
            'k' => 176,
            _ => 0,
        };
        match self.width {
            width if self.is_numeric() => 256 + width as i32 + from_usual_letter,
            5 => -257 - from_usual_letter,
            4 => -260 - from_usual_letter,
            _ => -259 - from_usual_letter,
        }
    }
}

/// Splits a pattern into quoted texts, and runs of one character.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match rest.chars().next()? {
            '\'' => rest[1..].find('\'').map(|closing| closing + 2),
            first => rest.find(|other| other != first),
        };
        let piece;
        (piece, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(piece)
    })
}

#[derive(Clone, Copy, Default)]
struct Fields([Option<Run>; FIELDS.len()]);

impl Fields {
    fn parse(skeleton: &str) -> Self {
        let mut fields = Self::default();
        for (field, run) in pieces(skeleton).filter_map(Run::parse) {
            fields.0[field] = Some(run);
        }
        fields
    }

    fn mask(&self) -> u32 {
        self.0.iter().enumerate().map(|(field, run)| u32::from(run.is_some()) << field).sum()
    }

    fn distance(&self, other: &Self) -> i32 {
        let shared = self.0.iter().zip(other.0).filter_map(|(own, other)| own.zip(other));
        shared.map(|(own, other)| (own.position() - other.position()).abs()).sum()
    }
}

struct Candidate<'a> {
    fields: Fields,
    /// Whether CLDR gives the pattern for these very fields. Otherwise they were read off the pattern.
    given: bool,
    pattern: &'a str,
}

struct Matcher<'a> {
    wanted: Fields,
    candidates: Vec<Candidate<'a>>,
    append: &'a [String],
    decimal: &'a str,
}

impl Matcher<'_> {
    /// The nearest pattern that has no field outside `mask`, and the fields that it lacks.
    fn nearest(&self, mask: u32) -> Option<(String, u32)> {
        let missing = |candidate: &Candidate<'_>| mask & !candidate.fields.mask();
        let best = self
            .candidates
            .iter()
            .filter(|candidate| candidate.fields.mask() & !mask == 0)
            .min_by_key(|it| (missing(it).count_ones(), it.fields.distance(&self.wanted), Reverse(missing(it))))?;
        let pattern = pieces(best.pattern).map(|piece| self.adjust(piece, best).unwrap_or_else(|| piece.to_owned()));
        Some((pattern.collect(), missing(best)))
    }

    /// Gives a field the width that was asked for, unless the locale chose another width for that very request.
    fn adjust(&self, piece: &str, candidate: &Candidate<'_>) -> Option<String> {
        let (field, run) = Run::parse(piece).filter(|(field, _)| ![MINUTE, SECOND].contains(field))?;
        let wanted = self.wanted.0[field]?;
        let width = if field == WEEKDAY { wanted.width.max(3) } else { wanted.width };
        let keep = candidate.given
            && candidate.fields.0[field].is_some_and(|own| own.width == width || own.is_numeric() != run.is_numeric());
        let letter = if [MONTH, WEEKDAY].contains(&field) { run.letter } else { wanted.letter };
        Some(letter.to_string().repeat(if keep { run.width } else { width }))
    }

    /// The nearest pattern, with a second one appended for what it lacks. ICU never appends a third.
    fn complete(&self, mask: u32) -> Option<String> {
        let (mut pattern, mut missing) = self.nearest(mask)?;
        if missing & (1 << FRACTION) != 0 && mask & !missing & (1 << SECOND) != 0 {
            let fraction = self.decimal.to_owned() + &"S".repeat(self.wanted.0[FRACTION]?.width);
            let extended =
                pieces(&pattern).flat_map(|piece| [piece, if piece.starts_with('s') { &fraction } else { "" }]);
            pattern = extended.collect();
            missing &= !(1 << FRACTION);
        }
        let Some((next, left)) = self.nearest(missing) else { return Some(pattern) };
        let last_field = (missing & !left).checked_ilog2()? as usize;
        Some(fill(self.append.get(last_field)?, &pattern, &next))
    }
}

fn fill(pattern: &str, first: &str, second: &str) -> String {
    pattern.replace("{0}", first).replace("{1}", second)
}

/// `candidates` and `append` are the locale's rows of those names, and `joins` are its patterns for a date with a time,
/// from full to short. `decimal` separates seconds from their fraction.
pub fn best_pattern(
    skeleton: Text<'_>,
    candidates: Text<'_>,
    append: Vec<String>,
    joins: Vec<String>,
    decimal: Text<'_>,
) -> Option<String> {
    let mut wanted = Fields::parse(&skeleton);
    if wanted.0[MINUTE].is_some() && wanted.0[FRACTION].is_some() {
        wanted.0[SECOND].get_or_insert(Run { letter: 's', width: 1 });
    }
    if let Some(hour) = wanted.0[HOUR] {
        let period = wanted.0[PERIOD].unwrap_or(Run { letter: 'a', width: 1 });
        wanted.0[PERIOD] = "hK".contains(hour.letter).then_some(period);
    }
    let candidates = candidates.split('|').filter_map(|entry| {
        let (skeleton, rest) = entry.split_at(entry.find(['=', '~'])?);
        Some(Candidate { fields: Fields::parse(skeleton), given: rest.starts_with('='), pattern: &rest[1..] })
    });
    let matcher = Matcher { wanted, candidates: candidates.collect(), append: &append, decimal: &decimal };

    let mask = wanted.mask();
    if let (pattern, 0) = matcher.nearest(mask)? {
        return Some(pattern);
    }
    let style = match (wanted.0[MONTH].map(|month| month.width), wanted.0[WEEKDAY]) {
        (Some(4), Some(_)) => 0,
        (Some(4), None) => 1,
        (Some(3), _) => 2,
        _ => 3,
    };
    match (matcher.complete(mask & DATE_FIELDS), matcher.complete(mask & !DATE_FIELDS)) {
        (Some(date), Some(time)) => Some(fill(joins.get(style)?, &time, &date)),
        (date, time) => date.or(time),
    }
}
