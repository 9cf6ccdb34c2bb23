//! W3C trace context. A run's trace and span ids derive from its header, so they are the same on every host and replay.

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Operation;
use super::rows::RunHeader;

const SAMPLED: u8 = 1;
/// Says that the trace's id is random, which samplers further on rely on.
const RANDOM: u8 = 2;
const STATE_MEMBERS: usize = 32;
/// The standard asks for at least this much of a `tracestate` to be passed on.
const STATE_BYTES: usize = 512;
const LARGE_MEMBER_BYTES: usize = 128;

/// One span of a trace. As text it is a `traceparent` header.
#[derive(Clone, Debug, PartialEq)]
pub struct SpanId {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub flags: u8,
    /// The `tracestate` header, which belongs to other tools and is only passed on.
    state: Option<Arc<str>>,
}

impl SpanId {
    /// Parses a `traceparent` header. As the standard requires, an invalid header is ignored, and a later version's
    /// extra fields and unknown flags are skipped.
    pub fn parse(header: &str) -> Option<Self> {
        let mut fields = header.split('-');
        let [version] = lower_case_hex(fields.next()?)?;
        let trace = lower_case_hex(fields.next()?)?;
        let span = lower_case_hex(fields.next()?)?;
        let [flags] = lower_case_hex(fields.next()?)?;
        let is_known = version != 0xff && (version != 0 || fields.next().is_none());
        let is_valid = is_known && trace != [0; 16] && span != [0; 8];
        is_valid.then_some(Self { trace, span, flags: flags & (SAMPLED | RANDOM), state: None })
    }

    /// Parses both headers. A `tracestate` means nothing without a valid `traceparent`.
    pub fn from_headers(traceparent: Option<&str>, tracestate: Option<&str>) -> Option<Self> {
        Some(Self { state: tracestate.and_then(parse_state).map(Into::into), ..Self::parse(traceparent?)? })
    }

    pub fn tracestate(&self) -> Option<String> {
        self.state.as_deref().map(Into::into)
    }

    pub fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }

    pub fn with_sampled(self, is_sampled: bool) -> Self {
        Self { flags: self.flags & !SAMPLED | u8::from(is_sampled), ..self }
    }

    pub fn of_run(header: &RunHeader, parent: Option<&Self>) -> Self {
        let digest = header.digest();
        let own = Self { trace: start(&digest), span: start(&digest[16..]), flags: SAMPLED, state: None };
        Self { span: own.span, ..parent.cloned().unwrap_or(own) }
    }

    pub fn of_attempt(&self, operation: Operation, attempt: u32) -> Self {
        let digest = Sha256::digest([&self.span[..], &operation.to_be_bytes(), &attempt.to_be_bytes()].concat());
        Self { span: start(&digest), ..self.clone() }
    }

    /// Adds the trace's headers to a request, unless its sender has put it into a trace of its own.
    pub fn add_to(&self, headers: &mut http::HeaderMap) {
        if !headers.contains_key("traceparent") {
            headers.insert("traceparent", self.to_string().try_into().expect("a span's id is hex"));
            if let Some(state) = self.tracestate() {
                headers.entry("tracestate").or_insert(state.try_into().expect("a state is printable ASCII"));
            }
        }
    }
}

fn lower_case_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.bytes().any(|byte| byte.is_ascii_uppercase())).then_some(bytes)
}

/// Returns `None` for an empty or invalid header. A long one loses whole members: the large ones first, and then the
/// last.
fn parse_state(header: &str) -> Option<String> {
    let members = header.split(',').map(|member| member.trim_matches([' ', '\t'])).filter(|member| !member.is_empty());
    let mut members = Vec::from_iter(members.take(STATE_MEMBERS));
    let is_valid = |member: &&str| {
        member.split_once('=').is_some_and(|(key, value)| {
            let in_key = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@');
            let in_value = |byte| matches!(byte, b' '..=b'~') && byte != b'=';
            !key.is_empty() && !value.is_empty() && key.bytes().all(in_key) && value.bytes().all(in_value)
        })
    };
    if !members.iter().all(is_valid) {
        return None;
    }
    while members.join(",").len() > STATE_BYTES {
        let large = members.iter().rposition(|member| member.len() > LARGE_MEMBER_BYTES);
        members.remove(large.unwrap_or(members.len() - 1));
    }
    (!members.is_empty()).then(|| members.join(","))
}

fn start<const N: usize>(digest: &[u8]) -> [u8; N] {
    *digest.first_chunk().expect("a digest is longer than an id")
}

impl fmt::Display for SpanId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "00-{}-{}-{:02x}", hex::encode(self.trace), hex::encode(self.span), self.flags)
    }
}

#[cfg(test)]
#[test]
fn only_a_valid_header_is_read() {
    let trace = "ab".repeat(16);
    let span = "cd".repeat(8);
    let good = format!("00-{trace}-{span}-01");
    assert_eq!(SpanId::parse(&good).unwrap().to_string(), good);
    assert!(!SpanId::parse(&format!("01-{trace}-{span}-00-more")).unwrap().is_sampled());
    assert!(SpanId::parse(&format!("00-{trace}-{span}-ff")).unwrap().to_string().ends_with("-03"));
    assert_eq!(SpanId::parse(&good.to_uppercase()), None);
    let zero = format!("00-{}-{span}-01", "0".repeat(32));
    for bad in ["".into(), format!("{good}-more"), format!("ff-{trace}-{span}-01"), good[..40].into(), zero] {
        assert_eq!(SpanId::parse(&bad), None, "{bad}");
    }
}

#[cfg(test)]
#[test]
fn a_state_is_checked_and_cut_between_members() {
    assert_eq!(parse_state("a=1 ,, b@c=x y").as_deref(), Some("a=1,b@c=x y"));
    for bad in ["", "a", "A=1", "a=1,b=é", "a=\n1"] {
        assert_eq!(parse_state(bad), None, "{bad}");
    }
    let large = "x".repeat(255);
    assert_eq!(parse_state(&format!("a={large},b={large},c=1")), Some(format!("a={large},c=1")));
}
