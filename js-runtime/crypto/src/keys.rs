//! Asymmetric keys, and what can be done with them.

mod curves;
mod formats;
mod rsa;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::SeedableRng;
use glue::{Bytes, Exports, NewBytes, Text};

use self::curves::{Curve, CurveKey};
use self::rsa::RsaKey;
use crate::fault::{Fault, OrThrow, Result, bytes_or_throw};
use crate::held::{Held, Lent};

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    exports.function("keyGenerate", |kind: Text<'js>, bits, exponent: u32| {
        OrThrow(Key::generate(&kind, bits, exponent).map(Held))
    })?;
    exports.function("keyFromParts", |kind: Text<'js>, parts: Vec<Bytes<'js>>| {
        let parts: Vec<&[u8]> = parts.iter().map(|part| &**part).collect();
        OrThrow(Key::from_parts(&kind, &parts).map(Held))
    })?;
    exports.function("keyDecode", |format: Text<'js>, der: Bytes<'js>| {
        OrThrow(formats::decode(&format, &der).map(Held))
    })?;
    exports.function("keyEncode", |key: Lent<'js, Key>, format: Text<'js>| {
        bytes_or_throw(formats::encode(&key.0, &format))
    })?;
    exports.function("keyKind", |key: Lent<'js, Key>| key.0.kind())?;
    exports.function("keyParts", |key: Lent<'js, Key>, private| {
        OrThrow(key.0.parts(private).map(|parts| parts.into_iter().map(NewBytes).collect::<Vec<_>>()))
    })?;
    exports.function("sign", |key: Lent<'js, Key>, scheme: Text<'js>, hash: Text<'js>, salt, input: Bytes<'js>| {
        bytes_or_throw(match &key.0 {
            Key::Rsa(key) => key.sign(&scheme, &hash, salt, &input),
            Key::Curve(key) => key.sign(&scheme, &input),
        })
    })?;
    exports.function(
        "verify",
        |key: Lent<'js, Key>, scheme: Text<'js>, hash: Text<'js>, salt, input: Bytes<'js>, signature: Bytes<'js>| {
            OrThrow(match &key.0 {
                Key::Rsa(key) => key.verify(&scheme, &hash, salt, &input, &signature),
                Key::Curve(key) => key.verify(&scheme, &input, &signature),
            })
        },
    )?;
    exports.function(
        "rsaCrypt",
        |key: Lent<'js, Key>, operation: Text<'js>, hash: Text<'js>, label: Bytes<'js>, data: Bytes<'js>| {
            bytes_or_throw(match &key.0 {
                Key::Rsa(key) => key.crypt(&operation, &hash, &label, &data),
                Key::Curve(key) => Err(cannot(key.curve.name, "encrypt or decrypt")),
            })
        },
    )?;
    exports.function("agree", |key: Lent<'js, Key>, peer: Bytes<'js>| {
        bytes_or_throw(match &key.0 {
            Key::Rsa(_) => Err(cannot("RSA", "agree on a secret")),
            Key::Curve(key) => key.agree(&peer),
        })
    })
}

pub enum Key {
    Rsa(Box<RsaKey>),
    Curve(CurveKey),
}

impl Key {
    fn generate(kind: &str, bits: usize, exponent: u32) -> Result<Self> {
        Ok(match kind {
            "RSA" => Self::Rsa(RsaKey::generate(bits, exponent)?.into()),
            _ => Self::Curve(CurveKey::generate(Curve::named(kind)?)),
        })
    }

    fn from_parts(kind: &str, parts: &[&[u8]]) -> Result<Self> {
        Ok(match (kind, parts) {
            ("RSA", [n, e]) => Self::Rsa(RsaKey::public(n, e)?.into()),
            ("RSA", [n, e, d, p, q, ..]) => Self::Rsa(RsaKey::private(n, e, d, p, q)?.into()),
            (_, [point]) => Self::Curve(CurveKey::public(Curve::named(kind)?, point)?),
            (_, [point, secret]) => {
                let point = Some(*point).filter(|point| !point.is_empty());
                Self::Curve(CurveKey::private(Curve::named(kind)?, secret, point)?)
            }
            _ => return Err(invalid("some of its parts are missing")),
        })
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RSA",
            Self::Curve(key) => key.curve.name,
        }
    }

    fn parts(&self, private: bool) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Rsa(key) => key.parts(private),
            Self::Curve(key) if private => Ok(vec![key.point.clone(), key.secret()?.to_vec()]),
            Self::Curve(key) => Ok(vec![key.point.clone()]),
        }
    }
}

/// A generator for one call. It draws the same amount from the host however much the call needs, so the run's later
/// random numbers do not depend on how a crate searches for primes.
fn generator() -> ChaCha20Rng {
    let mut seed = [0; 32];
    glue::fill_random(&mut seed);
    ChaCha20Rng::from_seed(seed)
}

fn invalid(reason: &str) -> Fault {
    Fault::new("ERR_OSSL_UNSUPPORTED", &format!("The key is not valid: {reason}"))
}

fn cannot(kind: &str, action: &str) -> Fault {
    Fault::new("ERR_OSSL_EVP_OPERATION_NOT_SUPPORTED_FOR_THIS_KEYTYPE", &format!("{kind} keys cannot {action}"))
}

fn not_private() -> Fault {
    Fault::new("ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE", "This needs a private key, and got a public one")
}
