//! The statements for components and versions.

use super::statements;
use crate::store::schema::*;
use crate::store::statement::*;

const DEPLOYMENT: &str = "handler version created_at deployment previous";

statements! {
    ADD_COMPONENT = COMPONENTS.add("namespace digest wasm").or_keep();
    HAS_COMPONENT = COMPONENTS.at([P1, P2]).find();
    COMPONENT = COMPONENTS.at([P1, P2]).select("wasm");
    LIST_COMPONENTS = COMPONENTS.all().after([text("")]).select("namespace digest");
    ADD_VERSION = VERSIONS.add("namespace handler version previous created_at deployment").or_keep();
    SET_CURRENT_VERSION = HANDLERS.add("namespace handler version").or_replace();
    REPLACE_CURRENT_VERSION = HANDLERS.at([P1, P2]).only(col("version").is(P4)).set([("version", P3)]);
    CURRENT_VERSION = HANDLERS.at([P1, P2]).select("version");
    VERSION = VERSIONS.at([P1, P2, P3.otherwise(HANDLERS.at([P1, P2]).first("version"))]).select(DEPLOYMENT);
    LIST_VERSIONS = VERSIONS.at([P1, P2]).below([P3]).backwards().limit(P4).select(DEPLOYMENT)
        .and_value(RUNS.by("runs_open").at([P1, P2, col("version")]).count());
    LIST_HANDLERS = HANDLERS.at([P1]).after([P2]).join(VERSIONS.at([P1, col("handler"), col("version")])).limit(P3)
        .select(DEPLOYMENT);
}
