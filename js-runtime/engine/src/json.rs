//! The native module `stepwell:engine/json`, which makes the common cases of the SDK's JSON quick.

use std::fmt::Write;

use glue::{Exports, Text};
use rquickjs::atom::PredefinedAtom;
use rquickjs::function::This;
use rquickjs::{Atom, Coerced, Ctx, Function, IntoAtom, IntoJs, Object, Result, Type, Value, qjs};

use crate::names::Name;

/// Deeper values are left to JavaScript, which also finds out whether they are circular.
const DEEPEST: usize = 64;

pub fn define(exports: &Exports<'_>) -> Result<()> {
    exports.function("stringify", stringify)?;
    exports.function("hasLongDigits", |text: Text| {
        text.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16)
    })
}

/// Writes what `JSON.stringify` would. For a value that is not plain, it writes what `other(key, value)` returns.
fn stringify<'js>(ctx: Ctx<'js>, value: Value<'js>, other: Function<'js>) -> Result<Option<String>> {
    let mut writer = Writer {
        text: String::new(),
        to_json: Atom::from_predefined(ctx.clone(), PredefinedAtom::ToJSON),
        tag: Atom::from_predefined(ctx.clone(), PredefinedAtom::SymbolToStringTag),
        plain: Object::new(ctx.clone())?,
        other,
        ctx,
    };
    let key = Name::Empty.into_atom(&writer.ctx)?;
    Ok(writer.value(&key, value, 0)?.then_some(writer.text))
}

fn class_of(object: &Object<'_>) -> qjs::JSClassID {
    // SAFETY: this only reads the object's header.
    unsafe { qjs::JS_GetClassID(object.as_raw()) }
}

struct Writer<'js> {
    ctx: Ctx<'js>,
    text: String,
    to_json: Atom<'js>,
    tag: Atom<'js>,
    plain: Object<'js>,
    other: Function<'js>,
}

impl<'js> Writer<'js> {
    /// Returns false, having written nothing, for `undefined`.
    fn value(&mut self, key: &Atom<'js>, mut value: Value<'js>, depth: usize) -> Result<bool> {
        if let Some(object) = value.as_object()
            && let Some(to_json) = object.get::<_, Value>(self.to_json.clone())?.into_function()
        {
            value = to_json.call((This(object.clone()), key.to_js_string()?))?;
        }
        match value.type_of() {
            Type::Undefined => return Ok(false),
            Type::Null => self.text.push_str("null"),
            Type::Bool => self.text.push_str(if value.as_bool() == Some(true) { "true" } else { "false" }),
            Type::Int => self.integer(value.as_int().unwrap_or_default()),
            Type::Float if value.as_float().is_some_and(f64::is_finite) => {
                self.text.push_str(&value.get::<Coerced<String>>()?.0);
            }
            Type::String => self.string(value.get()?)?,
            Type::Array if depth < DEEPEST => self.array(&value.get()?, depth + 1)?,
            Type::Object if depth < DEEPEST && self.is_plain(&value.get()?)? => {
                self.object(&value.get()?, depth + 1)?
            }
            _ => {
                let text: Option<Text> = self.other.call((key.to_js_string()?, value))?;
                return Ok(text.map(|text| self.text.push_str(&text)).is_some());
            }
        }
        Ok(true)
    }

    fn is_plain(&self, object: &Object<'js>) -> Result<bool> {
        // An instance without properties may keep its data in private fields.
        let may_hide = || object.get_prototype() != self.plain.get_prototype() && object.is_empty();
        Ok(class_of(object) == class_of(&self.plain)
            && !may_hide()
            && object.get::<_, Value>(self.tag.clone())?.is_undefined())
    }

    fn integer(&mut self, integer: i32) {
        write!(self.text, "{integer}").expect("a string takes any text");
    }

    fn array(&mut self, array: &Object<'js>, depth: usize) -> Result<()> {
        self.text.push('[');
        for index in 0..array.get::<_, u32>(PredefinedAtom::Length)? {
            if index > 0 {
                self.text.push(',');
            }
            let key = Atom::from_u32(self.ctx.clone(), index)?;
            if !self.value(&key, array.get(key.clone())?, depth)? {
                self.text.push_str("null");
            }
        }
        self.text.push(']');
        Ok(())
    }

    fn object(&mut self, object: &Object<'js>, depth: usize) -> Result<()> {
        self.text.push('{');
        let start = self.text.len();
        for key in object.keys::<Atom>() {
            let (key, before) = (key?, self.text.len());
            if before > start {
                self.text.push(',');
            }
            self.string(key.to_js_string()?)?;
            self.text.push(':');
            if !self.value(&key, object.get(key.clone())?, depth)? {
                self.text.truncate(before);
            }
        }
        self.text.push('}');
        Ok(())
    }

    fn string(&mut self, string: rquickjs::String<'js>) -> Result<()> {
        let bytes = string.clone().to_cstring()?;
        let needs_escape = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\');
        match str::from_utf8(bytes.as_bytes()) {
            Ok(text) if !text.as_bytes().iter().any(needs_escape) => self.text.extend(["\"", text, "\""]),
            _ => self.text.push_str(&self.ctx.json_stringify(string)?.into_js(&self.ctx)?.get::<Text>()?),
        }
        Ok(())
    }
}
