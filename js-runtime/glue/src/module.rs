//! Modules whose exports are written in Rust.

use rquickjs::function::IntoJsFunc;
use rquickjs::{Ctx, Function, Module, Object, Result};

/// The exports of a native module, while it is being defined.
pub struct Exports<'js>(Object<'js>);

impl<'js> Exports<'js> {
    pub fn function<P>(&self, name: &str, function: impl IntoJsFunc<'js, P> + 'js) -> Result<()> {
        self.0.set(name, Function::new(self.0.ctx().clone(), function)?.with_name(name)?)
    }
}

/// Lets the bundle import, from the module `name`, whatever `define` exports.
pub fn declare<'js>(ctx: &Ctx<'js>, name: &str, define: fn(&Exports<'js>) -> Result<()>) -> Result<()> {
    let exports = Exports(Object::new(ctx.clone())?);
    define(&exports)?;
    let names = exports.0.keys().collect::<Result<Vec<String>>>()?.join(",");
    let module = Module::declare(ctx.clone(), name, format!("export const {{{names}}} = import.meta.exports"))?;
    module.meta()?.set("exports", exports.0)?;
    module.eval().map(drop)
}
