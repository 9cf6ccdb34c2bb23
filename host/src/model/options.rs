//! The JSON objects of settings that a guest gives with its calls.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Code, Error};

pub fn parse_options<T: DeserializeOwned + Default>(options: Option<String>) -> Result<T, Error> {
    let Some(text) = options else { return Ok(T::default()) };
    let invalid = |cause: &dyn std::fmt::Display| Error::new(Code::InvalidOption, format!("invalid options: {cause}"));
    // serde would also fill a struct from an array.
    if !text.trim_start().starts_with('{') {
        return Err(invalid(&"they must be a JSON object"));
    }
    serde_json::from_str(&text).map_err(|error| invalid(&error))
}

/// Checks the options of a call that has none yet. Every key is refused, so that a later release can give it a meaning.
pub fn refuse_options(options: Option<String>) -> Result<(), Error> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Empty {}
    parse_options(options).map(|Empty {}| ())
}
