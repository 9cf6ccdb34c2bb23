//! Payloads: JSON text that is checked but never re-encoded.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::error::{Code, Error};
use super::limits::{PAYLOAD_BYTES, PAYLOAD_DEPTH};

/// The remedy for a payload that is too large.
pub const USE_A_BLOB: &str = "store the data as a blob, and pass its handle";

/// Rewords the refusal of a payload as release 1 worded it, with no mention of blobs.
pub fn without_blob_advice(message: String) -> String {
    message
        .strip_suffix(USE_A_BLOB)
        .map(|cause| format!("{cause}store the data elsewhere and pass a reference"))
        .unwrap_or(message)
}

/// Any JSON value. Its text is kept exactly as it was written.
#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(transparent)]
#[schema(value_type = Value)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Checks the syntax of `text`, and the limits on a payload.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_named("the payload", text)
    }

    /// Serializes `value`, and checks the limits on a payload.
    pub fn encode(value: &impl Serialize) -> Result<Self, Error> {
        let invalid = |error| Error::new(Code::InvalidJson, format!("the payload cannot be JSON: {error}"));
        let json = Self(serde_json::value::to_raw_value(value).map_err(invalid)?.into());
        json.check("the payload").map(|()| json)
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let invalid = |error| Error::new(Code::InvalidJson, format!("the payload does not fit its type: {error}"));
        serde_json::from_str(self.as_str()).map_err(invalid)
    }

    /// Returns a string's content without its quotes, and any other value as JSON text.
    pub(crate) fn words(&self) -> String {
        self.decode().unwrap_or_else(|_| self.as_str().into())
    }

    pub(crate) fn parse_named(what: &str, text: &str) -> Result<Self, Error> {
        check_limits(what, text)?;
        serde_json::from_str(text)
            .map_err(|error| Error::new(Code::InvalidJson, format!("{what} is not JSON: {error}")))
    }

    /// Serializes one of the host's own values, which cannot fail.
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("the host's values have string keys").into())
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn check(&self, what: &str) -> Result<(), Error> {
        check_limits(what, self.as_str())
    }

    /// Compares two values, ignoring white space, the order of keys and the spelling of escapes. Numbers compare as
    /// text, since a float would make neighbouring large integers equal.
    pub(crate) fn same_content(&self, other: &Self) -> bool {
        same_content(&self.0, &other.0, Numbers::ByText)
    }

    /// Compares as `same_content` does, but numbers by their exact value, so that `1000.0` equals `1e3`.
    pub(crate) fn same_value(&self, other: &Self) -> bool {
        same_content(&self.0, &other.0, Numbers::ByValue)
    }
}

fn check_limits(what: &str, text: &str) -> Result<(), Error> {
    if text.len() > PAYLOAD_BYTES {
        return Err(Error::too_large(what, PAYLOAD_BYTES, text.len(), USE_A_BLOB));
    }
    match depth(text) {
        depth if depth > PAYLOAD_DEPTH => {
            let message = format!("{what} is nested {depth} deep, and the limit is {PAYLOAD_DEPTH}; flatten it");
            Err(Error::new(Code::TooDeep, message).with_sizes(PAYLOAD_DEPTH as u64, depth as u64))
        }
        _ => Ok(()),
    }
}

/// serde_json does not limit the depth of a raw value, so this counts it.
fn depth(text: &str) -> usize {
    let mut depth = 0usize;
    let mut deepest = 0;
    let mut quoted = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => {
                bytes.next();
            }
            (b'[' | b'{', false) => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// Returns the one form that all spellings of a number share: whether it is negative, its significant digits, and the
/// power of ten that they are multiplied by. `text` is any JSON value.
fn decimal(text: &str) -> Option<(bool, String, i128)> {
    let unsigned = Some(text.trim_start_matches('-')).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some((false, String::new(), 0));
    }
    let shift = digits.trim_end_matches('0').len() as i128 - whole.len() as i128;
    Some((text.starts_with('-'), significant.into(), i128::from(exponent.parse::<i64>().ok()?) - shift))
}

#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    ByText,
    ByValue,
}

fn same_content(left: &RawValue, right: &RawValue, numbers: Numbers) -> bool {
    fn both<'a, T: Deserialize<'a>>(left: &'a RawValue, right: &'a RawValue) -> Option<(T, T)> {
        Some((serde_json::from_str(left.get()).ok()?, serde_json::from_str(right.get()).ok()?))
    }
    if left.get() == right.get() {
        true
    } else if let Some((left, right)) = both::<BTreeMap<String, &RawValue>>(left, right) {
        left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(l, r)| same_content(l, r, numbers))
    } else if let Some((left, right)) = both::<Vec<&RawValue>>(left, right) {
        left.len() == right.len() && left.iter().zip(right).all(|(l, r)| same_content(l, r, numbers))
    } else if let Some((left, right)) = both::<String>(left, right) {
        left == right
    } else {
        numbers == Numbers::ByValue && decimal(left.get()).is_some_and(|left| decimal(right.get()) == Some(left))
    }
}

impl Default for Json {
    /// `null`.
    fn default() -> Self {
        static NULL: LazyLock<Json> = LazyLock::new(|| Json::of(&()));
        NULL.clone()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(left: &str, right: &str) -> bool {
        Json::parse(left).unwrap().same_content(&Json::parse(right).unwrap())
    }

    #[test]
    fn spacing_key_order_and_escapes_are_not_content() {
        assert!(same(r#"{"a":[1,{"x":"é"}],"b":null}"#, r#"{ "b": null, "a": [ 1, {"x": "\u00e9"} ] }"#));
    }

    #[test]
    fn values_and_their_order_are_content() {
        for (left, right) in [
            ("9007199254740993", "9007199254740992"),
            ("[1,2]", "[2,1]"),
            ("[1]", "[1,1]"),
            (r#"{"a":1}"#, r#"{"b":1}"#),
        ] {
            assert!(!same(left, right), "{left} {right}");
        }
    }

    #[test]
    fn numbers_have_the_same_value_however_they_are_spelled_but_not_the_same_content() {
        let same_value = |left, right| Json::parse(left).unwrap().same_value(&Json::parse(right).unwrap());
        for (left, right) in [
            ("1000", "1000.0"),
            ("1000", "1E+3"),
            ("-0.050", "-5e-2"),
            ("0", "-0.0"),
            ("9007199254740993", "9007199254740993.0"),
            (r#"{"a": [ 10.00 ]}"#, r#"{"a":[10]}"#),
        ] {
            assert!(same_value(left, right) && !same(left, right), "{left} {right}");
        }
        for (left, right) in [
            ("9007199254740993", "9007199254740992.0"),
            ("100000000000000000000000000000000000000001", "1e41"),
            ("10", "1.0"),
            ("0.01", "0.1"),
            ("1", "-1"),
            ("1", r#""1""#),
            (r#""1.0""#, r#""1""#),
            ("true", "false"),
            ("1e99999999999999999999", "1e99999999999999999998"),
        ] {
            assert!(!same_value(left, right), "{left} {right}");
        }
    }

    #[test]
    fn depth_counts_brackets_outside_strings() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(&nested(128)).is_ok());
        assert_eq!(Json::parse(&nested(129)).unwrap_err().code, Code::TooDeep);
        assert!(Json::parse(&format!(r#""\"{}""#, "[".repeat(200))).is_ok());
    }
}
