//! The native module `stepwell:engine/crypto`.

pub fn define(_exports: &glue::Exports<'_>) -> rquickjs::Result<()> {
    Ok(())
}
