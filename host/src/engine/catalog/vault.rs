//! Encrypts secrets, with a key that is not in the database.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use parking_lot::Mutex;

use crate::engine::types::SecretKey;
use crate::model::error::{Code, Error};
use crate::model::failure::{Failure, code};
use crate::model::secret::{OpenSecret, SealedSecret, Secret};

const NONCE_BYTES: usize = 24;
const ROOT: u32 = 0;

/// What to do if the key's file does not exist.
#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Create,
    Fail,
}

/// Holds a [`SecretKey::File`] until the first use, and the key's bytes from then on.
pub struct Vault(Mutex<SecretKey>);

impl Vault {
    pub fn new(key: SecretKey) -> Self {
        Self(Mutex::new(key))
    }

    /// The sealed form is a random nonce, then XChaCha20-Poly1305's output.
    pub fn seal(&self, namespace: &str, secret: Secret, value: &str) -> Result<SealedSecret, Error> {
        let cipher = self.cipher(IfMissing::Create).map_err(|cause| Error::new(Code::Misconfigured, cause))?;
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload { msg: value.as_bytes(), aad: &terms(namespace, &secret) };
        let encrypted = cipher.encrypt(&nonce.into(), payload).expect("a secret is far below the cipher's limit");
        Ok(SealedSecret { secret, sealed: [&nonce, &encrypted[..]].concat() })
    }

    pub fn open(&self, namespace: &str, SealedSecret { secret, sealed }: SealedSecret) -> Result<OpenSecret, Failure> {
        let cipher = self.cipher(IfMissing::Fail).map_err(|cause| Failure::retryable(code::SECRET_DENIED, cause))?;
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

    /// Otherwise nobody would learn of a faulty file until a run needs a secret. A missing file is no fault, since the
    /// first secret creates it, and a pipe is left alone, since it can be read only once.
    pub fn warn_of_unusable_key(&self) {
        if let SecretKey::File(path) = &*self.0.lock()
            && path.is_file()
            && let Err(error) = read_key(path, IfMissing::Fail)
        {
            tracing::warn!("{}", unusable(path, &error));
        }
    }

    fn cipher(&self, if_missing: IfMissing) -> Result<XChaCha20Poly1305, String> {
        let mut source = self.0.lock();
        let key = match &*source {
            SecretKey::Bytes(key) => *key,
            SecretKey::File(path) => read_key(path, if_missing).map_err(|error| unusable(path, &error))?,
        };
        *source = SecretKey::Bytes(key);
        Ok(XChaCha20Poly1305::new(&key.into()))
    }
}

fn unusable(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot use the key for secrets in {}: {error}; mend that file, or set STEPWELL_SECRET_KEY, to the same on all hosts",
        path.display()
    )
}

/// The cipher authenticates these with the value, so that an edit to the database cannot send a secret elsewhere.
fn terms(namespace: &str, secret: &Secret) -> Vec<u8> {
    let Secret { name, origins, in_url, in_body, readers, updated_at: _ } = secret;
    serde_json::to_vec(&(namespace, name, origins, in_url, in_body, readers)).expect("these are strings")
}

fn read_key(path: &Path, if_missing: IfMissing) -> io::Result<[u8; 32]> {
    if if_missing == IfMissing::Create && !path.try_exists()? {
        // The key must be on disk, whole, before anything that is encrypted with it.
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        // After `sudo stepwell secret set`, the service that owns the folder must be able to read the key.
        if file.as_file().metadata()?.uid() == ROOT {
            let owner = folder.metadata()?;
            // In a container root may lack the right, and is then the service's user itself.
            let _ = fchown(&file, Some(owner.uid()), Some(owner.gid()));
        }
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        File::open(folder)?.sync_all()?;
    }
    let metadata = path.metadata()?;
    if !is_private(metadata.mode(), metadata.uid()) {
        return Err(io::Error::other("others can read it, so give it the mode 600, or 440 if root owns it"));
    }
    let text = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
    let digits = text.trim_start_matches('\u{feff}').trim();
    if digits.is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    hex::FromHex::from_hex(digits).map_err(|_| io::Error::other("it is not 64 hex digits in UTF-8"))
}

/// A file that root owns may also be readable by its group. That is how Kubernetes and systemd hand a secret to a
/// process that is not root.
fn is_private(mode: u32, owner: u32) -> bool {
    let forbidden = if owner == ROOT { 0o037 } else { 0o077 };
    mode & forbidden == 0
}

#[cfg(test)]
#[test]
fn only_root_may_share_the_key_and_only_with_a_group_that_reads() {
    let allowed = |owner| [0o600, 0o400, 0o440, 0o640, 0o660, 0o444].map(|mode| is_private(mode, owner));
    assert_eq!(allowed(ROOT), [true, true, true, true, false, false]);
    assert_eq!(allowed(1000), [true, true, false, false, false, false]);
}
