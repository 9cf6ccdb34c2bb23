//! Serves the web console's static files, which `console/build.mjs` builds. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::engine::Host;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const FILES: [(&str, &str, &[u8]); 4] = [
    ("/", "text/html; charset=utf-8", include_bytes!("../../console/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_bytes!("../../console/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_bytes!("../../console/console.css")),
    ("/icon.svg", "image/svg+xml", include_bytes!("../../console/icon.svg")),
];

pub fn has_route(route: &str) -> bool {
    FILES.iter().any(|&(path, ..)| path == route)
}

pub fn routes() -> Router<Host> {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, bytes)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, bytes)))
    })
}
