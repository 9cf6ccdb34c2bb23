//! Hashes and HMAC. Everything works on `dyn DynDigest`, so that the engine has one copy of the code for all hashes.

use digest::const_oid::AssociatedOid;
use digest::{Digest, DynDigest};
use glue::{Bytes, Exports, NewBytes, Text};
use rquickjs::function::Opt;
use rsa::Pkcs1v15Sign;

use crate::fault::{Fault, OrThrow, Result, bytes_or_throw};
use crate::held::{Held, Lent};

pub fn define<'js>(exports: &Exports<'js>) -> rquickjs::Result<()> {
    exports.function("digest", |name: Text<'js>, data: Bytes<'js>, key: Opt<Bytes<'js>>| {
        bytes_or_throw(start(&name, key.as_deref()).map(|state| state.finish_with(&[&data])))
    })?;
    exports.function("hashStart", |name: Text<'js>, key: Opt<Bytes<'js>>| {
        OrThrow(start(&name, key.as_deref()).map(Held))
    })?;
    exports.function("hashBytes", |mut state: Lent<'js, State>, data: Bytes<'js>| state.0.inner.update(&data))?;
    exports
        .function("hashText", |mut state: Lent<'js, State>, text: Text<'js>| state.0.inner.update(text.as_bytes()))?;
    exports.function("hashCopy", |state: Lent<'js, State>| Held(state.0.clone()))?;
    exports.function("hashFinish", |state: Lent<'js, State>| NewBytes(state.0.finish_with(&[])))
}

/// The host fills a secret in only as a request leaves. Anybody could compute what was signed or derived with its placeholder.
pub fn refuse_placeholder(key: &[u8]) -> Result<()> {
    const PLACEHOLDER: &[u8] = b"{{secret:";
    if key.windows(PLACEHOLDER.len()).any(|part| part == PLACEHOLDER) {
        let message = "this key is a secret's placeholder, not its value; read it with attempt.secret(NAME)";
        return Err(Fault::new("ERR_INVALID_ARG_VALUE", message));
    }
    Ok(())
}

fn start(name: &str, key: Option<&[u8]>) -> Result<State> {
    refuse_placeholder(key.unwrap_or_default())?;
    Ok(Hash::named(name)?.start(key))
}

pub struct Hash {
    name: &'static str,
    block_size: usize,
    new: fn() -> Box<dyn DynDigest>,
    pub pkcs1_scheme: fn() -> Pkcs1v15Sign,
}

static HASHES: [Hash; 12] = [
    Hash::of::<md5::Md5>("md5", 64),
    Hash::of::<sha1::Sha1>("sha1", 64),
    Hash::of::<sha2::Sha224>("sha224", 64),
    Hash::of::<sha2::Sha256>("sha256", 64),
    Hash::of::<sha2::Sha384>("sha384", 128),
    Hash::of::<sha2::Sha512>("sha512", 128),
    Hash::of::<sha2::Sha512_224>("sha512-224", 128),
    Hash::of::<sha2::Sha512_256>("sha512-256", 128),
    Hash::of::<sha3::Sha3_224>("sha3-224", 144),
    Hash::of::<sha3::Sha3_256>("sha3-256", 136),
    Hash::of::<sha3::Sha3_384>("sha3-384", 104),
    Hash::of::<sha3::Sha3_512>("sha3-512", 72),
];

impl Hash {
    const fn of<D: Digest + DynDigest + AssociatedOid + 'static>(name: &'static str, block_size: usize) -> Self {
        Self { name, block_size, new: || Box::new(D::new()), pkcs1_scheme: Pkcs1v15Sign::new::<D> }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let found = HASHES.iter().find(|hash| hash.name == name);
        found.ok_or_else(|| Fault::new("ERR_CRYPTO_INVALID_DIGEST", &format!("Invalid digest: {name}")))
    }

    /// Starts a plain hash, or with a key an HMAC (RFC 2104).
    pub fn start(&self, key: Option<&[u8]>) -> State {
        let Some(key) = key else { return State { inner: (self.new)(), outer: None } };
        let mut block = if key.len() > self.block_size { self.start(None).finish_with(&[key]) } else { key.to_vec() };
        block.resize(self.block_size, 0);
        let keyed = |pad: u8| {
            let mut digest = (self.new)();
            digest.update(&block.iter().map(|byte| byte ^ pad).collect::<Vec<u8>>());
            digest
        };
        State { inner: keyed(0x36), outer: Some(keyed(0x5c)) }
    }
}

/// A hash or an HMAC that is under way.
#[derive(Clone)]
pub struct State {
    inner: Box<dyn DynDigest>,
    outer: Option<Box<dyn DynDigest>>,
}

impl State {
    pub fn output_size(&self) -> usize {
        self.inner.output_size()
    }

    /// The result for the input so far, followed by `parts`. The state stays as it is.
    pub fn finish_with(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut inner = self.inner.box_clone();
        for part in parts {
            inner.update(part);
        }
        let result = inner.finalize();
        let Some(outer) = &self.outer else { return result.into() };
        let mut outer = outer.box_clone();
        outer.update(&result);
        outer.finalize().into()
    }
}
