//! The JSON objects of settings that a guest gives with its calls.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Code, Error};
use super::limits::OPTIONS_BYTES;

pub fn parse_options<T: DeserializeOwned + Default>(options: Option<String>) -> Result<T, Error> {
    check_options_size(options.as_deref())?;
    parse_options_of_any_size(options.as_deref())
}

pub fn check_options_size(options: Option<&str>) -> Result<(), Error> {
    match options.map_or(0, str::len) {
        size if size > OPTIONS_BYTES => {
            let message = format!(
                "the options are {size} bytes, and the limit is {OPTIONS_BYTES}; make them smaller, for example by \
                 giving a digest as the `fingerprint`"
            );
            Err(Error::new(Code::InvalidOption, message).with_sizes(OPTIONS_BYTES as u64, size as u64))
        }
        _ => Ok(()),
    }
}

/// `T` must hold no list or map, since one of those takes many times the memory of its text.
pub fn parse_options_of_any_size<'a, T: Deserialize<'a> + Default>(options: Option<&'a str>) -> Result<T, Error> {
    let Some(text) = options else { return Ok(T::default()) };
    let invalid = |cause: &dyn std::fmt::Display| Error::new(Code::InvalidOption, format!("invalid options: {cause}"));
    // serde would also fill a struct from an array.
    if !text.trim_start().starts_with('{') {
        return Err(invalid(&"they must be a JSON object"));
    }
    serde_json::from_str(text).map_err(|error| invalid(&error))
}

/// Checks the options of a call that has none yet. Every key is refused, so that a later release can give it a meaning.
pub fn refuse_options(options: Option<String>) -> Result<(), Error> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Empty {}
    parse_options(options).map(|Empty {}| ())
}
