//! RSA keys: signatures in PKCS #1 v1.5 and PSS, and encryption.

use chacha20::ChaCha20Rng;
use rsa::pkcs1::{self, EncodeRsaPrivateKey, EncodeRsaPublicKey};
use rsa::pkcs8::der::Decode;
use rsa::traits::{PaddingScheme, PublicKeyParts, SignatureScheme};
use rsa::{BoxedUint, Oaep, Pkcs1v15Encrypt, PrivateKey, Pss, PublicKey};

use super::{generator, invalid, not_private};
use crate::fault::{Fault, Result};
use crate::hash::Hash;

/// Evaluates `$body` with `$digest` as the hash's type. PSS and OAEP are compiled anew for each, so there are few.
macro_rules! with_digest {
    ($name:expr, $digest:ident => $body:expr) => {
        with_digest!($name, $digest, $body,
            "sha1" sha1::Sha1, "sha256" sha2::Sha256, "sha384" sha2::Sha384, "sha512" sha2::Sha512)
    };
    ($name:expr, $digest:ident, $body:expr, $($known:literal $type:ty),*) => {
        match $name {
            $($known => {
                type $digest = $type;
                $body
            })*
            other => return Err(unsupported_digest(other)),
        }
    };
}

fn unsupported_digest(name: &str) -> Fault {
    Fault::unsupported(&format!("RSA-PSS and RSA-OAEP do not support {name}. Use sha1, sha256, sha384 or sha512."))
}

pub struct RsaKey {
    public: PublicKey,
    private: Option<PrivateKey>,
}

impl RsaKey {
    pub fn generate(bits: usize, exponent: u32) -> Result<Self> {
        check_size(bits)?;
        // With any other exponent the search for primes would never end.
        if exponent < 3 || exponent.is_multiple_of(2) {
            return Err(Fault::new("ERR_OSSL_RSA_BAD_E_VALUE", "The public exponent must be odd, and at least 3"));
        }
        PrivateKey::new_with_exp(&mut generator(), bits, u64::from(exponent).into()).map(Self::from).map_err(rejected)
    }

    pub fn public(n: &[u8], e: &[u8]) -> Result<Self> {
        let n = number(n)?;
        check_size(n.bit_width_vartime() as usize)?;
        Ok(Self { public: PublicKey::new(n, number(e)?).map_err(rejected)?, private: None })
    }

    pub fn private(n: &[u8], e: &[u8], d: &[u8], p: &[u8], q: &[u8]) -> Result<Self> {
        Self::public(n, e)?;
        let (n, e, d, primes) = (number(n)?, number(e)?, number(d)?, vec![number(p)?, number(q)?]);
        let half = n.bit_width_vartime().div_ceil(2);
        let key = if primes.iter().all(|prime| prime.bit_width() <= half) {
            PrivateKey::from_components(n, e, d, primes)
        } else {
            PrivateKey::from_components_with_wide_primes(n, e, d, primes)
        };
        key.map(Self::from).map_err(rejected)
    }

    fn secret(&self) -> Result<&PrivateKey> {
        self.private.as_ref().ok_or_else(not_private)
    }

    pub fn to_pkcs1(&self, private: bool) -> Result<Vec<u8>> {
        let der = if private {
            self.secret()?.to_pkcs1_der().map(|document| document.as_bytes().to_vec())
        } else {
            self.public.to_pkcs1_der().map(|document| document.into_vec())
        };
        der.map_err(|_| invalid("it cannot be encoded"))
    }

    /// In the order of PKCS #1, which is also that of a JWK's members.
    pub fn parts(&self, private: bool) -> Result<Vec<Vec<u8>>> {
        let der = self.to_pkcs1(private)?;
        let parts = if private {
            let pkcs1::RsaPrivateKeyRef {
                modulus,
                public_exponent,
                private_exponent,
                prime1,
                prime2,
                exponent1,
                exponent2,
                coefficient,
                ..
            } = Decode::from_der(&der)?;
            vec![modulus, public_exponent, private_exponent, prime1, prime2, exponent1, exponent2, coefficient]
        } else {
            let key = pkcs1::RsaPublicKeyRef::from_der(&der)?;
            vec![key.modulus, key.public_exponent]
        };
        Ok(parts.iter().map(|part| part.as_bytes().to_vec()).collect())
    }

    /// Without a length, PSS takes the longest salt that fits.
    pub fn sign(&self, scheme: &str, hash: &str, salt_length: Option<usize>, digest: &[u8]) -> Result<Vec<u8>> {
        let key = self.secret()?;
        let too_big =
            || Fault::new("ERR_OSSL_RSA_DATA_TOO_LARGE_FOR_KEY_SIZE", "The digest and salt do not fit the key");
        let signature = if scheme == "pss" {
            let room = (self.public.n().bit_width_vartime() as usize - 1).div_ceil(8);
            let longest = room.checked_sub(digest.len() + 2).ok_or_else(too_big)?;
            let salt_length =
                Some(salt_length.unwrap_or(longest)).filter(|&length| length <= longest).ok_or_else(too_big)?;
            with_digest!(hash, D => Pss::<D>::new_with_salt(salt_length).sign(Some(&mut generator()), key, digest))
        } else {
            // The result is the same every time, so this takes none of the run's random numbers.
            (Hash::named(hash)?.pkcs1_scheme)().sign(None::<&mut ChaCha20Rng>, key, digest)
        };
        signature.map_err(|_| too_big())
    }

    /// Without a length, PSS accepts any salt.
    pub fn verify(
        &self,
        scheme: &str,
        hash: &str,
        salt_len: Option<usize>,
        digest: &[u8],
        signature: &[u8],
    ) -> Result<bool> {
        let verdict = if scheme == "pss" {
            with_digest!(hash, D => Pss::<D> { salt_len, ..Pss::new() }.verify(&self.public, digest, signature))
        } else {
            (Hash::named(hash)?.pkcs1_scheme)().verify(&self.public, digest, signature)
        };
        Ok(verdict.is_ok())
    }

    pub fn crypt(&self, operation: &str, hash: &str, label: &[u8], data: &[u8]) -> Result<Vec<u8>> {
        let too_long = |_| Fault::new("ERR_OSSL_RSA_DATA_TOO_LARGE_FOR_KEY_SIZE", "data too large for key size");
        match operation {
            "encrypt-pkcs1" => Pkcs1v15Encrypt.encrypt(&mut generator(), &self.public, data).map_err(too_long),
            "encrypt-oaep" => {
                with_digest!(hash, D => Oaep::<D>::new_with_label(label).encrypt(&mut generator(), &self.public, data))
                    .map_err(too_long)
            }
            _ => {
                let key = self.secret()?;
                let message = "oaep decoding error: the key, hash or label is wrong, or the data was changed";
                with_digest!(hash, D => Oaep::<D>::new_with_label(label).decrypt(None::<&mut ChaCha20Rng>, key, data))
                    .map_err(|_| Fault::new("ERR_OSSL_RSA_OAEP_DECODING_ERROR", message))
            }
        }
    }
}

impl From<PrivateKey> for RsaKey {
    fn from(key: PrivateKey) -> Self {
        Self { public: key.to_public_key(), private: Some(key) }
    }
}

fn check_size(bits: usize) -> Result<()> {
    let (least, most) = (PublicKey::MIN_SIZE, PublicKey::MAX_SIZE);
    if (least..=most).contains(&bits) {
        return Ok(());
    }
    Err(Fault::unsupported(&format!("An RSA key of {bits} bits is not supported. Use one of {least} to {most} bits.")))
}

fn number(bytes: &[u8]) -> Result<BoxedUint> {
    let digits = &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..];
    // The bound keeps the arithmetic short. Below it, `check_size` gives the better message.
    let number = (1..=4096).contains(&digits.len()).then(|| BoxedUint::from_be_slice(digits, digits.len() as u32 * 8));
    number.and_then(std::result::Result::ok).ok_or_else(|| invalid("one of its numbers is zero, or far too long"))
}

fn rejected(error: rsa::Error) -> Fault {
    invalid(&error.to_string())
}
