//! Fuzzing of placeholders, of redirects and of a proxy's settings. No request is sent.

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use http::{Request, StatusCode, header};

use super::Proxy;
use super::placeholders::{Filler, SecretSource, SentSecrets};
use super::redirect::Chain;
use crate::model::failure::Failure;
use crate::model::origin::Origin;
use crate::model::secret::{OpenSecret, Secret};

const HOME: &str = "https://home.test";
const VALUE: &str = "opensesame";

/// `k1` may go anywhere in a request to [`HOME`], `k2` only into a header, and `k3` only to another origin.
struct Secrets;

#[async_trait]
impl SecretSource for Secrets {
    async fn open(&self, name: &str) -> Result<Option<OpenSecret>, Failure> {
        let secret = Secret {
            name: name.into(),
            origins: vec![if name == "k3" { "https://other.test" } else { HOME }.parse().unwrap()],
            in_url: name != "k2",
            in_body: name != "k2",
            readers: Vec::new(),
            updated_at: Default::default(),
        };
        Ok(["k1", "k2", "k3"].contains(&name).then(|| OpenSecret { secret, value: VALUE.into() }))
    }

    fn warn(&self, _message: String) {}
}

fn home() -> Origin {
    Origin::parse(HOME).unwrap()
}

/// Returns a request whose header, and that body, are filled in.
fn filled(body: &[u8]) -> (Request<Bytes>, SentSecrets) {
    let request = Request::post(format!("{HOME}/a/b?c")).header("x-key", "{{secret:k1}}").header(header::COOKIE, "c");
    let ((mut head, mut body), origin) = (request.body(body.to_vec()).unwrap().into_parts(), home());
    let mut filler = Filler::new(&Secrets, &origin);
    filler.fill_request(&mut head, &mut body).now_or_never().unwrap().unwrap();
    (Request::from_parts(head, body.into()), filler.into_sent())
}

pub const PLACEHOLDERS: &[&str] =
    &["a {{secret:k1}} b {{secret:k2}} {{secret:k3}}", "{{secret:{{secret:k1}}}}%7B%7bsecret%3Ak1%7d%7D"];

/// A placeholder in a body is filled in only if it is whole and allowed.
pub fn placeholders(input: &[u8]) -> bool {
    fn after<'a>(text: &'a [u8], plain: &str, escaped: &str) -> Option<&'a [u8]> {
        let unescaped =
            || text.split_at_checked(escaped.len()).filter(|(start, _)| start.eq_ignore_ascii_case(escaped.as_bytes()));
        text.strip_prefix(plain.as_bytes()).or_else(|| Some(unescaped()?.1))
    }
    fn after_k1(text: &[u8]) -> Option<&[u8]> {
        let name = after(after(text, "{{", "%7b%7b")?.strip_prefix(b"secret")?, ":", "%3a")?;
        after(name.strip_prefix(b"k1")?, "}}", "%7d%7d")
    }
    let (mut expected, mut rest) = (Vec::new(), input);
    while let Some((byte, next)) = rest.split_first() {
        let (bytes, next) = after_k1(rest).map_or((std::slice::from_ref(byte), next), |next| (VALUE.as_bytes(), next));
        expected.extend_from_slice(bytes);
        rest = next;
    }
    assert_eq!(filled(input).0.body(), &expected);
    expected != input
}

/// Each line is the `Location` of one redirect.
pub const LOCATIONS: &[&str] = &[
    "../c?key=opensesame#f\n//other.test:8443/d\nhttps://home.test/",
    "/e\nhttp://other.test/?next=%2F%3Fkey%3Dopen%73esame",
    "HTTP://[::1]:80\\f\nhttps://user:password@other.test/",
];

/// The origin that is checked is the one that is called, and no secret reaches another origin or a message.
pub fn redirects(input: &[u8]) -> bool {
    let (request, secrets) = filled(b"");
    let mut chain = Chain::new(request, home(), secrets);
    for location in input.split(|&byte| byte == b'\n') {
        if let Err(refusal) = chain.follow(StatusCode::TEMPORARY_REDIRECT, location) {
            assert!(!refusal.message.contains(VALUE), "{refusal:?}");
            break;
        }
        let (uri, headers) = (chain.request.uri(), chain.request.headers());
        let called = format!("{}://{}", uri.scheme().unwrap(), uri.authority().unwrap());
        assert_eq!(Origin::parse(&called).as_ref(), Some(&chain.origin));
        assert!(chain.origin == home() || (headers.is_empty() && !uri.to_string().contains(VALUE)));
        assert!(!chain.final_url().unwrap().contains(VALUE));
    }
    chain.final_url().is_some()
}

/// The proxy's URL, and on the next line the hosts that bypass it.
pub const PROXIES: &[&str] = &["https://user:p%40ss@proxy.test:3128\nhome.test, 10.0.0.0/8,::1", "proxy.test:3128\n"];

pub fn proxy(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some((url, exempt)) = text.split_once('\n') else { return false };
    let Ok(server) = Proxy::new(url).except([exempt]).parse() else { return false };
    let again = Proxy::new(server.origin.to_string()).parse().unwrap();
    assert!(again.origin == server.origin && again.credentials.is_none() && again.carries(&home()));
    server.carries(&home());
    true
}
