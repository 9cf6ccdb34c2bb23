//! The native module `stepwell:engine/intl`.

pub fn define(_exports: &glue::Exports<'_>) -> rquickjs::Result<()> {
    Ok(())
}
