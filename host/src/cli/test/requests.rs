//! A scenario's `expect.requests`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::network::{Exchange, Kind, ScriptedNetwork};
use super::scenario::keep_null;
use crate::cli::terminal::{brief, count};
use crate::model::json::Json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedRequest {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "keep_null")]
    pub json: Option<Json>,
}

/// Whether a request has that method, if one is given, and that URL, which may end in `*`.
pub fn is_for((wanted_method, wanted_url): (Option<&str>, &str), method: &str, url: &str) -> bool {
    wanted_method.is_none_or(|wanted| wanted.eq_ignore_ascii_case(method))
        && wanted_url.strip_suffix('*').map_or(url == wanted_url, |start| url.starts_with(start))
}

impl ExpectedRequest {
    fn in_words(&self) -> String {
        self.method.as_ref().map_or(self.url.clone(), |method| format!("{method} {}", self.url))
    }

    /// Says how a request differs from this one.
    fn unmet(&self, Exchange { line, headers, body, .. }: &Exchange) -> Option<String> {
        let (method, url) = line.split_once(' ').expect("a request's line has its method and its URL");
        if !is_for((self.method.as_deref(), &self.url), method, url) {
            return Some(format!("expected {}\n  but it is {line}", self.in_words()));
        }
        let unlike = |wanted, found| Some(format!("expected {line} with {wanted}\n  but it has {found}"));
        for (name, wanted) in &self.headers {
            let found = headers.get(&name.to_ascii_lowercase()).map(|values| values.join(", "));
            if found.as_ref() != Some(wanted) {
                let found = found.map_or("none".into(), |found| format!("{found:?}"));
                return unlike(format!("the header {name} as {wanted:?}"), found);
            }
        }
        let wanted = self.json.as_ref()?;
        let text = String::from_utf8_lossy(body);
        let found = match Json::parse(&text) {
            Ok(found) if found.same_value(wanted) => return None,
            Ok(_) => text.into(),
            Err(_) => format!("a body that is not JSON: {:?}", brief(&text)),
        };
        unlike(format!("the JSON {}", wanted.as_str()), found)
    }
}

/// Describes the first request that is not as expected. If the replies came in another order, so may the requests.
pub fn unmet(expected: &[ExpectedRequest], network: &ScriptedNetwork) -> Option<String> {
    let mut made = network.requests();
    made.retain(|exchange| exchange.kind == Kind::Request);
    if made.len() == expected.len() && !network.is_in_order() {
        let mut owners = vec![None; made.len()];
        let is_left = |&place: &usize| !pair(place, (expected, &made), &mut owners, &mut BTreeSet::new());
        let place = (0..expected.len()).find(is_left)?;
        return Some(format!("no request is like request {} of `expect`, {}", place + 1, expected[place].in_words()));
    }
    let mut pairs = expected.iter().zip(&made).zip(1..);
    if let Some(problem) =
        pairs.find_map(|((wanted, found), number)| Some(format!("request {number}: {}", wanted.unmet(found)?)))
    {
        return Some(problem);
    }
    let counts = format!("expected {}, but it made {}", count(expected.len() as u64, "request"), made.len());
    let extra = made.get(expected.len()).map(|extra| format!("{counts}; the next is {}", extra.line));
    extra.or_else(|| Some(format!("{counts}; it never made {}", expected.get(made.len())?.in_words())))
}

/// Finds a request of its own for one expectation, moving earlier ones to other requests that fit them if need be.
fn pair(
    place: usize,
    lists @ (expected, made): (&[ExpectedRequest], &[Exchange]),
    owners: &mut [Option<usize>],
    tried: &mut BTreeSet<usize>,
) -> bool {
    let mut fitting =
        Vec::from_iter((0..made.len()).filter(|&request| expected[place].unmet(&made[request]).is_none()));
    fitting.sort_by_key(|&request| owners[request].is_some());
    for request in fitting {
        if tried.insert(request) && owners[request].is_none_or(|owner| pair(owner, lists, owners, tried)) {
            owners[request] = Some(place);
            return true;
        }
    }
    false
}
