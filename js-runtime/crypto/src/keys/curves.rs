//! Keys on elliptic curves: ECDSA and ECDH on NIST's curves, Ed25519 and X25519.

use chacha20::rand_core::Rng;
use curve25519_dalek::MontgomeryPoint;
use ecdsa::elliptic_curve::group::Curve as _;
use ecdsa::elliptic_curve::point::AffineCoordinates;
use ecdsa::elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use ecdsa::elliptic_curve::{AffinePoint, CurveArithmetic, FieldBytesSize, PublicKey, SecretKey};
use ecdsa::{DigestAlgorithm, EcdsaCurve, Signature, hazmat};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use rsa::pkcs8::ObjectIdentifier;
use rsa::pkcs8::der::asn1::{AnyRef, UintRef};
use rsa::pkcs8::der::{self, Decode, Encode};

use super::{cannot, generator, invalid, not_private};
use crate::fault::{Fault, Result};

/// An operation on a secret and one more input. It returns `None` if either is not valid.
type SecretOperation = fn(&[u8], &[u8]) -> Option<Vec<u8>>;
/// Takes a point, a digest or message, and a signature. It returns `Some` if the signature is right.
type Verification = fn(&[u8], &[u8], &[u8]) -> Option<()>;

pub struct Curve {
    pub name: &'static str,
    pub oid: ObjectIdentifier,
    pub is_nist: bool,
    bits: usize,
    /// Checks a point, and returns it uncompressed.
    read_point: fn(&[u8]) -> Option<Vec<u8>>,
    point_of_secret: fn(&[u8]) -> Option<Vec<u8>>,
    signing: Option<(SecretOperation, Verification)>,
    agree: Option<SecretOperation>,
}

pub static CURVES: [Curve; 5] = [
    nist::<p256::NistP256>("P-256", "1.2.840.10045.3.1.7", 256),
    nist::<p384::NistP384>("P-384", "1.3.132.0.34", 384),
    nist::<p521::NistP521>("P-521", "1.3.132.0.35", 521),
    Curve {
        name: "Ed25519",
        oid: ObjectIdentifier::new_unwrap("1.3.101.112"),
        is_nist: false,
        bits: 256,
        read_point: any_32_bytes,
        point_of_secret: |secret| Some(SigningKey::try_from(secret).ok()?.verifying_key().to_bytes().to_vec()),
        signing: Some((
            |secret, message| Some(SigningKey::try_from(secret).ok()?.sign(message).to_bytes().to_vec()),
            // The strict check refuses points of small order, as WebCrypto requires. Anyone can sign for such a key.
            |point, message, signature| {
                VerifyingKey::try_from(point).ok()?.verify_strict(message, &signature.try_into().ok()?).ok()
            },
        )),
        agree: None,
    },
    Curve {
        name: "X25519",
        oid: ObjectIdentifier::new_unwrap("1.3.101.110"),
        is_nist: false,
        bits: 256,
        read_point: any_32_bytes,
        point_of_secret: |secret| x25519(secret, &curve25519_dalek::constants::X25519_BASEPOINT.0),
        signing: None,
        agree: Some(x25519),
    },
];

fn any_32_bytes(point: &[u8]) -> Option<Vec<u8>> {
    (point.len() == 32).then(|| point.to_vec())
}

fn x25519(secret: &[u8], point: &[u8]) -> Option<Vec<u8>> {
    let shared = MontgomeryPoint(point.try_into().ok()?).mul_clamped(secret.try_into().ok()?);
    // A point of small order gives zero whatever the secret is (RFC 7748, section 6.1).
    (shared != MontgomeryPoint([0; 32])).then(|| shared.0.to_vec())
}

const fn nist<C>(name: &'static str, oid: &str, bits: usize) -> Curve
where
    C: EcdsaCurve + CurveArithmetic + DigestAlgorithm,
    FieldBytesSize<C>: ModulusSize,
    AffinePoint<C>: FromSec1Point<C> + ToSec1Point<C>,
{
    Curve {
        name,
        oid: ObjectIdentifier::new_unwrap(oid),
        is_nist: true,
        bits,
        read_point: |point| Some(PublicKey::<C>::from_sec1_bytes(point).ok()?.to_sec1_point(false).as_bytes().to_vec()),
        point_of_secret: |secret| {
            Some(SecretKey::<C>::from_slice(secret).ok()?.public_key().to_sec1_point(false).as_bytes().to_vec())
        },
        signing: Some((
            // The nonce comes from the key and the digest (RFC 6979). Random bytes repeat when handler code is
            // replayed, and two signatures with one nonce give the key away.
            |secret, digest| {
                let secret = SecretKey::<C>::from_slice(secret).ok()?.to_nonzero_scalar();
                Some(hazmat::sign_prehashed_rfc6979::<C, C::Digest>(&secret, digest, &[]).0.to_vec())
            },
            |point, digest, signature| {
                let point = PublicKey::<C>::from_sec1_bytes(point).ok()?.to_projective();
                hazmat::verify_prehashed::<C>(&point, digest, &Signature::from_slice(signature).ok()?).ok()
            },
        )),
        agree: Some(|secret, point| {
            let peer = PublicKey::<C>::from_sec1_bytes(point).ok()?;
            let secret = SecretKey::<C>::from_slice(secret).ok()?.to_nonzero_scalar();
            Some((peer.to_projective() * *secret).to_affine().x().to_vec())
        }),
    }
}

impl Curve {
    pub fn named(name: &str) -> Result<&'static Self> {
        CURVES.iter().find(|curve| curve.name == name).ok_or_else(|| unsupported_key(name))
    }

    fn size(&self) -> usize {
        self.bits.div_ceil(8)
    }

    /// A big-endian number, with zeros in front to make it as long as the curve's own.
    fn widen(&self, number: &[u8]) -> Option<Vec<u8>> {
        let digits = &number[number.iter().take_while(|&&byte| byte == 0).count()..];
        Some([&vec![0; self.size().checked_sub(digits.len())?], digits].concat())
    }
}

pub fn unsupported_key(kind: &str) -> Fault {
    Fault::unsupported(&format!(
        "Keys of type {kind} are not supported. Use RSA, P-256, P-384, P-521, Ed25519 or X25519."
    ))
}

pub struct CurveKey {
    pub curve: &'static Curve,
    pub point: Vec<u8>,
    secret: Option<Vec<u8>>,
}

impl CurveKey {
    pub fn generate(curve: &'static Curve) -> Self {
        let mut generator = generator();
        let mut secret = vec![0; curve.size()];
        loop {
            generator.fill_bytes(&mut secret);
            secret[0] &= 0xff >> (curve.size() * 8 - curve.bits);
            if let Ok(key) = Self::private(curve, &secret, None) {
                return key;
            }
        }
    }

    pub fn public(curve: &'static Curve, point: &[u8]) -> Result<Self> {
        let point = (curve.read_point)(point).ok_or_else(|| invalid(&format!("it is no point of {}", curve.name)))?;
        Ok(Self { curve, point, secret: None })
    }

    pub fn private(curve: &'static Curve, secret: &[u8], stated_point: Option<&[u8]>) -> Result<Self> {
        let secret = if curve.is_nist { curve.widen(secret) } else { Some(secret.to_vec()) };
        let point = secret.as_deref().and_then(curve.point_of_secret);
        let point = point.ok_or_else(|| invalid(&format!("its private part does not suit {}", curve.name)))?;
        if stated_point.is_some_and(|stated| (curve.read_point)(stated).as_ref() != Some(&point)) {
            return Err(invalid("its public part does not match its private part"));
        }
        Ok(Self { curve, point, secret })
    }

    pub fn secret(&self) -> Result<&[u8]> {
        self.secret.as_deref().ok_or_else(not_private)
    }

    /// With the scheme "der", the two numbers of an ECDSA signature are an ASN.1 sequence, and otherwise side by side.
    pub fn sign(&self, scheme: &str, input: &[u8]) -> Result<Vec<u8>> {
        let (sign, _) = self.curve.signing.ok_or_else(|| cannot(self.curve.name, "sign"))?;
        let signature = sign(self.secret()?, input).ok_or_else(|| invalid("it cannot sign"))?;
        if scheme != "der" {
            return Ok(signature);
        }
        let (r, s) = signature.split_at(self.curve.size());
        Ok([UintRef::new(r)?, UintRef::new(s)?].to_der()?)
    }

    pub fn verify(&self, scheme: &str, input: &[u8], signature: &[u8]) -> Result<bool> {
        let (_, verify) = self.curve.signing.ok_or_else(|| cannot(self.curve.name, "verify"))?;
        let signature = if scheme == "der" { self.signature_from_der(signature) } else { Some(signature.to_vec()) };
        Ok(signature.and_then(|signature| verify(&self.point, input, &signature)).is_some())
    }

    fn signature_from_der(&self, der: &[u8]) -> Option<Vec<u8>> {
        let read_both = |reader: &mut _| Ok::<_, der::Error>((UintRef::decode(reader)?, UintRef::decode(reader)?));
        let (r, s) = AnyRef::from_der(der).ok()?.sequence(read_both).ok()?;
        Some([self.curve.widen(r.as_bytes())?, self.curve.widen(s.as_bytes())?].concat())
    }

    pub fn agree(&self, peer: &[u8]) -> Result<Vec<u8>> {
        let agree = self.curve.agree.ok_or_else(|| cannot(self.curve.name, "agree on a secret"))?;
        agree(self.secret()?, peer).ok_or_else(|| {
            Fault::new("ERR_CRYPTO_ECDH_INVALID_PUBLIC_KEY", "Public key is not valid for specified curve")
        })
    }
}
