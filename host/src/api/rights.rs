//! The role or token that a caller needs for each route.

use axum::http::Method;

use crate::model::token::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    Nothing,
    /// A token of any role and any namespace.
    AnyToken,
    /// At least this role, in the request's namespace.
    Role(Role),
    /// That role, or `work`, for which the route itself limits what it reaches.
    RoleOrWork(Role),
    /// That role, or `deploy`, from which the route itself keeps the data of runs.
    RoleOrDeploy(Role),
    /// The host's own token, since the route spans namespaces.
    Host,
}

impl Requirement {
    /// `route` is a pattern, as in the OpenAPI document. A route that is not listed here needs the host's own token.
    pub fn of(method: &Method, route: &str) -> Self {
        let reads = [Method::GET, Method::HEAD].contains(method);
        Self::Role(match route.split('/').skip(1).collect::<Vec<_>>()[..] {
            _ if super::console::has_route(route) => return Self::Nothing,
            ["healthz"] | ["hooks" | "links", _] | ["webhooks", ..] => return Self::Nothing,
            ["v1", "whoami"] => return Self::AnyToken,
            ["v1", "handlers"] | ["v1", "handlers", _, "versions"] if reads => return Self::RoleOrDeploy(Role::Read),
            ["v1", "handlers", _, "upgrade" | "rollback"] => return Self::RoleOrDeploy(Role::Operate),
            ["v1", "components"] | ["v1", "handlers", _, "versions"] => return Self::RoleOrDeploy(Role::Admin),
            // An export contains the run's seed and its code, so the `read` role is not enough.
            ["v1", "runs", _, "export"] => Role::Operate,
            ["openapi.json"]
            | ["v1", "runs" | "run-counts" | "run-history" | "inbox" | "schedules" | "queues" | "throttles", ..]
                if reads =>
            {
                Role::Read
            }
            ["v1", "queues", _, "claim"] | ["v1", "tasks", ..] => Role::Work,
            ["v1", "blobs", _] => return Self::RoleOrWork(Role::Read),
            ["v1", "blobs"] => return Self::RoleOrWork(Role::Send),
            ["v1", "runs"] | ["v1", "runs", _, "events" | "ask" | "links"] => Role::Send,
            ["v1", "runs" | "schedules" | "throttles", ..] => Role::Operate,
            ["v1", "secrets" | "tokens", ..] => Role::Admin,
            _ => return Self::Host,
        })
    }

    /// Names the roles of which a token needs one.
    pub fn roles(self) -> Vec<&'static str> {
        match self {
            Self::Nothing => Vec::new(),
            Self::AnyToken => [Role::Read, Role::Deploy, Role::Work].map(Role::as_str).into(),
            Self::Role(role) => vec![role.as_str()],
            Self::RoleOrWork(role) => vec![role.as_str(), Role::Work.as_str()],
            Self::RoleOrDeploy(role) => vec![role.as_str(), Role::Deploy.as_str()],
            Self::Host => vec!["host"],
        }
    }
}
