//! Secrets, and who may use them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::{Code, Error};
use super::limits::{NAME_CHARACTERS, SECRET_BYTES, check_name};
use super::origin::OriginPattern;
use super::time::Timestamp;

/// A secret to set. It has no `Debug`, so that its value cannot end up in a log.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewSecret {
    pub value: String,
    /// Where the host may fill it into a request's headers.
    #[serde(default)]
    pub origins: Vec<OriginPattern>,
    /// Whether it is also filled into the path and query.
    #[serde(default)]
    pub in_url: bool,
    /// Whether it is also filled into the body.
    #[serde(default)]
    pub in_body: bool,
    /// The handlers whose step bodies may read it, as they must to sign something.
    #[serde(default)]
    pub readers: Vec<String>,
}

impl NewSecret {
    pub fn new(value: impl Into<String>, origins: Vec<OriginPattern>) -> Self {
        Self { value: value.into(), origins, in_url: false, in_body: false, readers: Vec::new() }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.value.len() > SECRET_BYTES {
            return Err(Error::too_large("the secret", SECRET_BYTES, self.value.len(), "keep only the key itself"));
        }
        if self.value.is_empty() {
            let message = "the secret's value is empty; check the file or the variable that it came from";
            return Err(Error::new(Code::InvalidOption, message));
        }
        if self.origins.is_empty() && self.readers.is_empty() {
            let message = "a secret needs an origin or a reader that may use it (--origin, --reader)";
            return Err(Error::new(Code::InvalidOption, message));
        }
        self.readers.iter().try_for_each(|reader| check_name("a reader's name", reader))
    }
}

/// All that can be known of a secret, which is everything but its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Secret {
    pub name: String,
    pub origins: Vec<OriginPattern>,
    pub in_url: bool,
    pub in_body: bool,
    pub readers: Vec<String>,
    pub updated_at: Timestamp,
}

/// A secret as it is stored.
#[derive(Clone, Debug)]
pub struct SealedSecret {
    pub secret: Secret,
    pub sealed: Vec<u8>,
}

/// A secret as the sandbox uses it.
pub struct OpenSecret {
    pub secret: Secret,
    pub value: String,
}

/// Names are plain, so that a placeholder reads the same in a header, a URL and a body.
fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)
}

pub fn check_secret_name(name: &str) -> Result<(), Error> {
    if (1..=NAME_CHARACTERS).contains(&name.len()) && name.bytes().all(is_name_byte) {
        return Ok(());
    }
    let message = format!("give a secret a name of 1 to {NAME_CHARACTERS} ASCII letters, digits, `_`, `.` or `-`");
    Err(Error::new(Code::InvalidName, message))
}
