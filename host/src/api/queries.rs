//! Refuses a query parameter that the route does not declare. If it were ignored, a misspelt filter would select every
//! run.

use std::collections::BTreeMap;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;

use crate::model::error::{Code, Error};
use crate::model::limits::cut;

/// The names of the query parameters that each method of each route accepts.
#[derive(Default)]
pub struct Queries(BTreeMap<String, Vec<(Method, Vec<String>)>>);

impl Queries {
    pub fn declare(&mut self, route: &str, method: Method, names: Vec<String>) {
        // Other routes are not checked: a hook's query belongs to its guest, and monitoring tools add parameters of
        // their own.
        if route.starts_with("/v1/") {
            self.0.entry(route.into()).or_default().push((method, names));
        }
    }

    pub fn check(&self, request: &Request) -> Result<(), Error> {
        let methods = request.extensions().get::<MatchedPath>().and_then(|route| self.0.get(route.as_str()));
        let Some((_, names)) = methods.into_iter().flatten().find(|(method, _)| method == request.method()) else {
            return Ok(());
        };
        let mut given = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        given.find(|(name, _)| !names.iter().any(|known| known == name)).map_or(Ok(()), |(unknown, _)| {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            Err(Error::new(
                Code::InvalidRequest,
                cut(format!("the parameter {unknown:?} is unknown; this route takes {known}")),
            ))
        })
    }
}
