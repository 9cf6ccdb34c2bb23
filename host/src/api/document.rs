//! The parts of the OpenAPI document that all routes share. Each route's own annotation supplies the rest.

use axum::http::Method;
use utoipa::OpenApi;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Components, Content, ObjectBuilder, Ref, RefOr, ResponseBuilder, Schema, Type};

use super::problem::{self, Problem};
use super::queries::Queries;
use super::rights::Requirement;
use crate::model::stream::{Hole, Reset, StatusUpdate};
use crate::model::work::Chunk;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Stepwell",
        description = "Later releases add fields, codes and values of enums. Skip those that you do not know."
    ),
    paths(super::webhooks::call, super::webhooks::call_in_namespace),
    components(schemas(Problem, Chunk, Reset, Hole, StatusUpdate))
)]
pub struct Document;

/// These routes take their namespace from the path, and ignore the header.
const WITH_OWN_NAMESPACE: [&str; 2] = ["/links/{token}", "/webhooks/{namespace}/{handler}"];

/// Adds the security requirement, the error response and the namespace header to the routes. Returns the query
/// parameters that each route declares.
pub fn complete(document: &mut utoipa::openapi::OpenApi) -> Queries {
    let mut queries = Queries::default();
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refused = ResponseBuilder::new().description("Refused").content(problem::MEDIA_TYPE, problem).build();
    let namespace = ParameterBuilder::new()
        .name("Stepwell-Namespace")
        .parameter_in(ParameterIn::Header)
        .description(Some("By default the token's, or else `default`."))
        .schema(Some(<String as utoipa::PartialSchema>::schema()))
        .build();
    for (route, path) in &mut document.paths.paths {
        let methods = [Method::GET, Method::POST, Method::PUT, Method::DELETE];
        for (method, operation) in methods.iter().zip([&mut path.get, &mut path.post, &mut path.put, &mut path.delete])
        {
            let Some(operation) = operation else { continue };
            let names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
                _ => None,
            });
            queries.declare(route, method.clone(), names.collect());
            let roles = Requirement::of(method, route)
                .roles()
                .into_iter()
                .map(|role| SecurityRequirement::new("token", [role]));
            operation.security = Some([SecurityRequirement::default()].into_iter().chain(roles).collect());
            operation.responses.responses.insert("default".into(), refused.clone().into());
            if !WITH_OWN_NAMESPACE.contains(&route.as_str()) {
                operation.parameters.get_or_insert_default().push(namespace.clone().into());
            }
        }
    }
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", token);
    add_kinds(components);
    queries
}

/// utoipa ignores serde's `tag` on a struct, so the schemas of a stream's items would lack their `kind`.
fn add_kinds(components: &mut Components) {
    for (name, kind) in [("Chunk", "chunk"), ("Reset", "reset"), ("Hole", "hole"), ("StatusUpdate", "status")] {
        let Some(RefOr::T(Schema::Object(schema))) = components.schemas.get_mut(name) else {
            unreachable!("`Document` lists the struct {name}")
        };
        let property = ObjectBuilder::new().schema_type(Type::String).enum_values(Some([kind]));
        schema.properties.insert("kind".into(), property.into());
        schema.required.push("kind".into());
    }
}
