//! Encrypts secrets, with a key that is not in the database.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use parking_lot::Mutex;

use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::secret::{OpenSecret, SealedSecret, Secret};

const NONCE_BYTES: usize = 24;

/// Where the key for secrets comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum SecretKey {
    Bytes([u8; 32]),
    /// 64 hex digits, readable by the owner alone. It is made when the first secret is set.
    File(PathBuf),
}

impl std::fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("SecretKey")
    }
}

/// A file is replaced by its key once that is read.
pub struct Vault(Mutex<SecretKey>);

impl Vault {
    pub fn new(key: SecretKey) -> Self {
        Self(Mutex::new(key))
    }

    /// The sealed form is a random nonce, then XChaCha20-Poly1305's output.
    pub fn seal(&self, namespace: &str, secret: Secret, value: &str) -> Result<SealedSecret, Error> {
        let cipher = self.cipher(true).map_err(|cause| Error::new(Code::Misconfigured, cause))?;
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload { msg: value.as_bytes(), aad: &terms(namespace, &secret) };
        let encrypted = cipher.encrypt(&nonce.into(), payload).expect("a secret is far below the cipher's limit");
        Ok(SealedSecret { secret, sealed: [&nonce, &encrypted[..]].concat() })
    }

    pub fn open(&self, namespace: &str, SealedSecret { secret, sealed }: SealedSecret) -> Result<OpenSecret, Failure> {
        let cipher = self.cipher(false).map_err(|cause| Failure::retryable(code::SECRET_DENIED, cause))?;
        let value = sealed.split_first_chunk::<NONCE_BYTES>().and_then(|(nonce, encrypted)| {
            let payload = Payload { msg: encrypted, aad: &terms(namespace, &secret) };
            String::from_utf8(cipher.decrypt(&(*nonce).into(), payload).ok()?).ok()
        });
        let Some(value) = value else {
            let name = secret.name;
            let message = format!(
                "the secret {name:?} was set with another key; start the host with that key, or use `stepwell secret set {name}`"
            );
            return Err(Failure::retryable(code::SECRET_DENIED, message));
        };
        Ok(OpenSecret { secret, value })
    }

    fn cipher(&self, may_create: bool) -> Result<XChaCha20Poly1305, String> {
        let mut source = self.0.lock();
        let key = match &*source {
            SecretKey::Bytes(key) => *key,
            SecretKey::File(path) => read_key(path, may_create).map_err(|error| {
                format!(
                    "cannot use the key for secrets in {}: {error}; mend that file, or set STEPWELL_SECRET_KEY, to the same on all hosts",
                    path.display()
                )
            })?,
        };
        *source = SecretKey::Bytes(key);
        Ok(XChaCha20Poly1305::new(&key.into()))
    }
}

/// Authenticated with the value, so that editing the database cannot send a secret elsewhere.
fn terms(namespace: &str, secret: &Secret) -> Vec<u8> {
    let Secret { name, origins, in_url, in_body, readers, updated_at: _ } = secret;
    serde_json::to_vec(&(namespace, name, origins, in_url, in_body, readers)).expect("these are strings")
}

fn read_key(path: &Path, may_create: bool) -> io::Result<[u8; 32]> {
    if may_create && !path.try_exists()? {
        // The key must be on disk, whole, before anything that is encrypted with it.
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        File::open(folder)?.sync_all()?;
    }
    if path.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("others can read it, so give it the mode 600"));
    }
    hex::FromHex::from_hex(std::fs::read(path)?.trim_ascii()).map_err(|_| io::Error::other("it is not 64 hex digits"))
}
