//! The token in a link's URL. A link is signed and not stored, so a page may make one at each load.
//!
//! The key is the run's own seed. Every host can read it from the journal, no route that a `read` or `send` token may
//! use shows it, and it goes when the run is deleted.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::error::{Code, Error};
use super::rows::RunKey;
use super::time::Timestamp;

const DEFAULT_TTL_MS: u64 = 60 * 60 * 1000;
const LONGEST_TTL_MS: u64 = 24 * DEFAULT_TTL_MS;

/// Returns for how long a link works, given what its maker asked for.
pub fn check_ttl(ttl_ms: Option<u64>) -> Result<u64, Error> {
    match ttl_ms.unwrap_or(DEFAULT_TTL_MS) {
        ttl_ms @ 1..=LONGEST_TTL_MS => Ok(ttl_ms),
        ttl_ms => {
            let message = format!("`ttl_ms` is {ttl_ms}; a link lasts a day at most, so give it 1 to {LONGEST_TTL_MS}");
            Err(Error::new(Code::InvalidOption, message).with_sizes(LONGEST_TTL_MS, ttl_ms))
        }
    }
}

/// What a token says. Believe it only after [`Self::is_signed`].
pub struct LinkToken {
    pub run: RunKey,
    pub expires_at: Timestamp,
    signature: [u8; 32],
}

impl LinkToken {
    pub fn sign(run: RunKey, expires_at: Timestamp, seed: &[u8; 32]) -> Self {
        Self { run, expires_at, signature: mac(run, expires_at, seed).finalize().into_bytes().into() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (run, rest) = bytes.split_first_chunk()?;
        let (expiry, signature) = rest.split_first_chunk()?;
        Some(Self {
            run: i64::from_be_bytes(*run).try_into().ok()?,
            expires_at: Timestamp::from_millis(u64::from_be_bytes(*expiry)),
            signature: signature.try_into().ok()?,
        })
    }

    pub fn is_signed(&self, seed: &[u8; 32]) -> bool {
        mac(self.run, self.expires_at, seed).verify_slice(&self.signature).is_ok()
    }

    pub fn url(&self, public_url: &str) -> String {
        let bytes = [&self.run.to_be_bytes()[..], &self.expires_at.millis().to_be_bytes(), &self.signature].concat();
        format!("{public_url}/links/{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

/// A fork and a retry have their source's first seed, so the signature covers the run's key.
fn mac(run: RunKey, expires_at: Timestamp, seed: &[u8; 32]) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(seed).expect("HMAC takes a key of any length");
    mac.chain_update(b"link").chain_update(run.to_be_bytes()).chain_update(expires_at.millis().to_be_bytes())
}
