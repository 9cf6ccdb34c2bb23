//! The filter of runs in a query string, and the routes that count runs.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use url::form_urlencoded;

use super::extract::{Query, Scoped};
use crate::engine::Host;
use crate::engine::types::{HistoryFilter, RunCounts, RunFilter, RunHistory};
use crate::model::error::{Code, Error};
use crate::model::limits::cut;

/// Reads a [`RunFilter`] whose `label` may be repeated, which axum's own extractor would refuse.
pub struct Filter(pub RunFilter);

impl FromRequestParts<Host> for Filter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Host) -> Result<Self, Error> {
        let invalid = |message| Error::new(Code::InvalidRequest, cut(message));
        let given = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let (labels, others): (Vec<_>, Vec<_>) = given.partition(|(name, _)| name == "label");
        let others = form_urlencoded::Serializer::for_suffix(String::from("/?"), 2).extend_pairs(others).finish();
        let uri = others.parse().map_err(|error| invalid(format!("the query cannot be read: {error}")))?;
        let filter = axum::extract::Query::try_from_uri(&uri).map_err(|rejection| invalid(rejection.body_text()))?.0;
        Ok(Self(RunFilter { labels: labels.into_iter().map(|(_, label)| label.into()).collect(), ..filter }))
    }
}

/// Counts the runs that pass the filters, by status and by error code.
#[utoipa::path(get, path = "/v1/run-counts", operation_id = "count_runs", params(RunFilter),
    responses((status = 200, description = "The counts", body = RunCounts)))]
pub async fn count(Scoped(host): Scoped, Filter(filter): Filter) -> Result<Json<RunCounts>, Error> {
    host.count_runs(filter).await.map(Json)
}

/// Counts the runs that started and that ended in each period up to now, and says how long they took.
#[utoipa::path(get, path = "/v1/run-history", operation_id = "run_history", params(HistoryFilter),
    responses((status = 200, description = "The figures", body = RunHistory)))]
pub async fn history(Scoped(host): Scoped, Query(filter): Query<HistoryFilter>) -> Result<Json<RunHistory>, Error> {
    host.run_history(filter).await.map(Json)
}
