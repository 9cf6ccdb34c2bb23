//! Keys in DER: PKCS #8, SubjectPublicKeyInfo, PKCS #1, SEC 1, and the key in an X.509 certificate.

use rsa::pkcs1;
use rsa::pkcs8::der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use rsa::pkcs8::der::{self, Decode, Encode, Reader, SliceReader, Tag, Tagged};
use rsa::pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use sec1::{EcParameters, EcPrivateKey};

use super::curves::{CURVES, Curve, CurveKey, unsupported_key};
use super::{Key, invalid};
use crate::fault::{Fault, Result};

const EC_PUBLIC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");

/// Kinds of key that are in use elsewhere, so that a refusal can name them.
const OTHER_KINDS: [(&str, &str); 6] = [
    ("1.2.840.10040.4.1", "DSA"),
    ("1.2.840.113549.1.1.10", "RSA-PSS"),
    ("1.2.840.113549.1.3.1", "DH"),
    ("1.3.101.111", "X448"),
    ("1.3.101.113", "Ed448"),
    ("1.3.132.0.10", "secp256k1"),
];

impl From<der::Error> for Fault {
    fn from(_: der::Error) -> Self {
        malformed()
    }
}

fn malformed() -> Fault {
    invalid("its DER is damaged, or is of another format")
}

pub fn decode(format: &str, der: &[u8]) -> Result<Key> {
    match format {
        "pkcs8" => {
            let info = PrivateKeyInfoRef::from_der(der)?;
            let inner = info.private_key.as_bytes();
            match curve_of(&info.algorithm)? {
                None => decode("pkcs1-private", inner),
                Some(curve) if curve.is_nist => decode_sec1(inner, Some(curve)),
                Some(curve) => {
                    CurveKey::private(curve, <&OctetStringRef>::from_der(inner)?.as_bytes(), None).map(Key::Curve)
                }
            }
        }
        "spki" => {
            let info = SubjectPublicKeyInfoRef::from_der(der)?;
            let inner = info.subject_public_key.as_bytes().ok_or_else(malformed)?;
            match curve_of(&info.algorithm)? {
                None => decode("pkcs1-public", inner),
                Some(curve) => CurveKey::public(curve, inner).map(Key::Curve),
            }
        }
        "pkcs1-private" => {
            let key = pkcs1::RsaPrivateKeyRef::from_der(der)?;
            if key.other_prime_infos.is_some() {
                return Err(unsupported_key("RSA with more than two primes"));
            }
            let parts = [key.modulus, key.public_exponent, key.private_exponent, key.prime1, key.prime2];
            Key::from_parts("RSA", &parts.map(|part| part.as_bytes()))
        }
        "pkcs1-public" => {
            let key = pkcs1::RsaPublicKeyRef::from_der(der)?;
            Key::from_parts("RSA", &[key.modulus.as_bytes(), key.public_exponent.as_bytes()])
        }
        "sec1" => decode_sec1(der, None),
        _ => decode("spki", key_of_certificate(der)?),
    }
}

/// Returns `None` for RSA.
fn curve_of(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<Option<&'static Curve>> {
    match algorithm.oid {
        pkcs1::ALGORITHM_OID => Ok(None),
        EC_PUBLIC_KEY => {
            let oid = algorithm.parameters_oid().map_err(|_| unsupported_key("EC with explicit parameters"))?;
            curve_with(oid, true).map(Some)
        }
        oid => curve_with(oid, false).map(Some),
    }
}

fn curve_with(oid: ObjectIdentifier, is_nist: bool) -> Result<&'static Curve> {
    CURVES.iter().find(|curve| curve.oid == oid && curve.is_nist == is_nist).ok_or_else(|| {
        let oid = oid.to_string();
        unsupported_key(OTHER_KINDS.iter().find(|(known, _)| *known == oid).map_or(&oid, |(_, name)| name))
    })
}

fn decode_sec1(der: &[u8], outer_curve: Option<&'static Curve>) -> Result<Key> {
    let key = EcPrivateKey::from_der(der)?;
    let inner_curve = key.parameters.map(|EcParameters::NamedCurve(oid)| curve_with(oid, true)).transpose()?;
    let curve = outer_curve.or(inner_curve).ok_or_else(|| invalid("it does not name its curve"))?;
    if inner_curve.is_some_and(|inner| inner.oid != curve.oid) {
        return Err(invalid("it names two curves"));
    }
    CurveKey::private(curve, key.private_key, key.public_key).map(Key::Curve)
}

/// RFC 5280, section 4.1. Nothing else of the certificate is read or checked.
fn key_of_certificate(der: &[u8]) -> der::Result<&[u8]> {
    let signed_part = AnyRef::decode(&mut SliceReader::new(AnyRef::from_der(der)?.value())?)?;
    let mut fields = SliceReader::new(signed_part.value())?;
    // The serial number is first, unless a version comes before it.
    if AnyRef::decode(&mut fields)?.tag() != Tag::Integer {
        fields.tlv_bytes()?;
    }
    for _ in ["signature", "issuer", "validity", "subject"] {
        fields.tlv_bytes()?;
    }
    fields.tlv_bytes()
}

/// The bytes are those that OpenSSL writes, since programs compare and hash them.
pub fn encode(key: &Key, format: &str) -> Result<Vec<u8>> {
    let algorithm = match key {
        Key::Rsa(_) => pkcs1::ALGORITHM_ID,
        Key::Curve(CurveKey { curve, .. }) if curve.is_nist => {
            AlgorithmIdentifierRef { oid: EC_PUBLIC_KEY, parameters: Some((&curve.oid).into()) }
        }
        Key::Curve(CurveKey { curve, .. }) => AlgorithmIdentifierRef { oid: curve.oid, parameters: None },
    };
    match (format, key) {
        ("pkcs8", _) => {
            let inner = match key {
                Key::Rsa(key) => key.to_pkcs1(true)?,
                Key::Curve(key) if key.curve.is_nist => encode_sec1(key, None)?,
                Key::Curve(key) => OctetStringRef::new(key.secret()?)?.to_der()?,
            };
            Ok(PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(&inner)?).to_der()?)
        }
        ("spki", _) => {
            let inner = match key {
                Key::Rsa(key) => key.to_pkcs1(false)?,
                Key::Curve(key) => key.point.clone(),
            };
            Ok(SubjectPublicKeyInfoRef { algorithm, subject_public_key: BitStringRef::from_bytes(&inner)? }.to_der()?)
        }
        ("pkcs1-private" | "pkcs1-public", Key::Rsa(key)) => key.to_pkcs1(format == "pkcs1-private"),
        ("sec1", Key::Curve(key)) if key.curve.is_nist => encode_sec1(key, Some(key.curve.oid.into())),
        _ => {
            let message = format!("{} keys cannot be written as {format}", key.kind());
            Err(Fault::new("ERR_CRYPTO_INCOMPATIBLE_KEY_OPTIONS", &message))
        }
    }
}

fn encode_sec1(key: &CurveKey, parameters: Option<EcParameters>) -> Result<Vec<u8>> {
    Ok(EcPrivateKey { private_key: key.secret()?, parameters, public_key: Some(&key.point) }.to_der()?)
}
