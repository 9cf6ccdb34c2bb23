//! Strings as arguments.

use std::ops::Deref;

use rquickjs::{CString, Ctx, Exception, FromJs, Result, Value};

/// A JavaScript string as UTF-8. Half of a surrogate pair becomes U+FFFD, as it does in `TextEncoder`.
pub struct Text<'js>(Storage<'js>);

enum Storage<'js> {
    /// The engine's own bytes, which are valid UTF-8.
    Shared(CString<'js>),
    Mended(String),
}

impl<'js> FromJs<'js> for Text<'js> {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let string = value.try_into_string().map_err(|other| {
            Exception::throw_type(ctx, &format!("expected a string, and got {}", other.type_name()))
        })?;
        let string = string.to_cstring()?;
        if str::from_utf8(string.as_bytes()).is_ok() {
            return Ok(Self(Storage::Shared(string)));
        }
        let mut mended = String::new();
        for chunk in string.as_bytes().utf8_chunks() {
            mended.push_str(chunk.valid());
            // The engine writes a lone surrogate as three invalid bytes, of which this is the first.
            if chunk.invalid() == [0xED] {
                mended.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(Self(Storage::Mended(mended)))
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match &self.0 {
            // SAFETY: `from_js` has checked these bytes.
            Storage::Shared(string) => unsafe { str::from_utf8_unchecked(string.as_bytes()) },
            Storage::Mended(string) => string,
        }
    }
}
