//! The native module `stepwell:engine/web`: the parts of the web's APIs that well-kept crates provide.

mod encoding;
mod urls;

pub fn define(exports: &glue::Exports<'_>) -> rquickjs::Result<()> {
    encoding::define(exports)?;
    urls::define(exports)
}
