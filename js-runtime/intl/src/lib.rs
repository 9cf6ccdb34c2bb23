//! The native module `stepwell:engine/intl`: the algorithms behind `Intl` that a library can supply, and the table of
//! locale data from which `platform/intl` formats the rest.

mod collation;
mod locale;
mod skeleton;
mod table;
mod text;
mod zones;

pub fn define(exports: &glue::Exports<'_>) -> rquickjs::Result<()> {
    exports.function("loadTable", table::load)?;
    exports.function("findRow", table::find)?;
    exports.function("canonicalize", locale::canonicalize)?;
    exports.function("maximize", locale::maximize)?;
    exports.function("minimize", locale::minimize)?;
    exports.function("bestPattern", skeleton::best_pattern)?;
    exports.function("newCollator", collation::create)?;
    exports.function("collate", collation::compare)?;
    exports.function("changeCase", text::change_case)?;
    exports.function("boundaries", text::boundaries)?;
    exports.function("zoneName", zones::name)?;
    exports.function("zoneOffset", zones::offset)
}
