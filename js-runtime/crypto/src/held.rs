//! Rust values that JavaScript holds. Each is dropped with the object that stands for it.

use rquickjs::class::{JsClass, OwnedBorrowMut, Trace, Tracer, Writable};
use rquickjs::function::Constructor;
use rquickjs::{Class, Ctx, IntoJs, JsLifetime, Result, Value};

pub struct Held<T>(pub T);

/// A held value as an argument.
pub type Lent<'js, T> = OwnedBorrowMut<'js, Held<T>>;

// SAFETY: a `'static` value has no lifetime to change.
unsafe impl<T: 'static> JsLifetime<'_> for Held<T> {
    type Changed<'to> = Self;
}

impl<'js, T: 'static> Trace<'js> for Held<T> {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

impl<'js, T: 'static> JsClass<'js> for Held<T> {
    const NAME: &'static str = "Held";
    type Mutable = Writable;

    fn constructor(_: &Ctx<'js>) -> Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

impl<'js, T: 'static> IntoJs<'js> for Held<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Class::instance(ctx.clone(), self).map(Class::into_value)
    }
}
