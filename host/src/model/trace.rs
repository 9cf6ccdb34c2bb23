//! W3C trace context. A run's trace and span ids derive from its header, so they are the same on every host and replay.

use std::fmt;

use hex::FromHex;
use sha2::{Digest, Sha256};

use super::Operation;
use super::rows::RunHeader;

/// One span of a trace. As text it is a `traceparent` header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanId {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub sampled: bool,
}

impl SpanId {
    /// Parses a `traceparent` header. As the standard requires, an invalid header is ignored, and a later version's
    /// extra fields are skipped.
    pub fn parse(header: &str) -> Option<Self> {
        let mut fields = header.split('-');
        let [version] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
        let trace = <[u8; 16]>::from_hex(fields.next()?).ok()?;
        let span = <[u8; 8]>::from_hex(fields.next()?).ok()?;
        let [flags] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
        let is_known = version != 0xff && (version != 0 || fields.next().is_none());
        (is_known && trace != [0; 16] && span != [0; 8]).then_some(Self { trace, span, sampled: flags & 1 == 1 })
    }

    pub fn of_run(header: &RunHeader, parent: Option<Self>) -> Self {
        let digest = header.digest();
        let own = Self { trace: start(&digest), span: start(&digest[16..]), sampled: true };
        Self { span: own.span, ..parent.unwrap_or(own) }
    }

    pub fn of_attempt(self, operation: Operation, attempt: u32) -> Self {
        let digest = Sha256::digest([&self.span[..], &operation.to_be_bytes(), &attempt.to_be_bytes()].concat());
        Self { span: start(&digest), ..self }
    }
}

fn start<const N: usize>(digest: &[u8]) -> [u8; N] {
    *digest.first_chunk().expect("a digest is longer than an id")
}

impl fmt::Display for SpanId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "00-{}-{}-0{}", hex::encode(self.trace), hex::encode(self.span), u8::from(self.sampled))
    }
}

#[cfg(test)]
#[test]
fn only_a_valid_header_is_read() {
    let trace = "ab".repeat(16);
    let span = "cd".repeat(8);
    let good = format!("00-{trace}-{span}-01");
    assert_eq!(SpanId::parse(&good).unwrap().to_string(), good);
    assert!(!SpanId::parse(&format!("01-{trace}-{span}-00-more")).unwrap().sampled);
    let zero = format!("00-{}-{span}-01", "0".repeat(32));
    for bad in ["".into(), format!("{good}-more"), format!("ff-{trace}-{span}-01"), good[..40].into(), zero] {
        assert_eq!(SpanId::parse(&bad), None, "{bad}");
    }
}
