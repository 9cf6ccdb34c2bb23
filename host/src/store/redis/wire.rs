//! Values on their way to and from the script, in MessagePack. `lua/values.lua` explains how the script holds them.

use rmp::encode;
use rmpv::ValueRef;

use super::script::COMPILED;
use crate::store::Result;
use crate::store::statement::value::{Relative, Value, unreadable};
use crate::store::statement::{Statement, Type};

const INFALLIBLE: &str = "a vector takes every write";

/// Returns the bytes of an integer that a Lua number cannot hold.
pub fn wide(int: i64) -> Option<[u8; 9]> {
    let mut bytes = [u8::MAX; 9];
    bytes[1..].copy_from_slice(&(int ^ i64::MIN).to_be_bytes());
    (!(-(1 << 53)..1 << 53).contains(&int)).then_some(bytes)
}

/// The arguments of an operation.
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn of(values: &[Value]) -> Self {
        let mut message = Self::with(values.len());
        values.iter().for_each(|value| message.value(value));
        message
    }

    /// The caller goes on to add that many arguments.
    pub fn with(arguments: usize) -> Self {
        let mut message = Self(Vec::new());
        message.array(arguments);
        message
    }

    pub fn array(&mut self, length: usize) {
        encode::write_array_len(&mut self.0, length as u32).expect(INFALLIBLE);
    }

    pub fn flag(&mut self, flag: bool) {
        encode::write_bool(&mut self.0, flag).expect(INFALLIBLE);
    }

    /// Redis's decoder knows strings, but not MessagePack's type for bytes.
    fn bytes(&mut self, bytes: &[u8]) {
        encode::write_str_len(&mut self.0, bytes.len() as u32).expect(INFALLIBLE);
        self.0.extend_from_slice(bytes);
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Null | Value::Relative(_) => self.flag(false),
            &Value::Int(int) => match wide(int) {
                Some(bytes) => self.bytes(&bytes),
                None => _ = encode::write_sint(&mut self.0, int).expect(INFALLIBLE),
            },
            &Value::Real(real) => encode::write_f64(&mut self.0, real).expect(INFALLIBLE),
            Value::Text(_) | Value::Bytes(_) | Value::Shared(_) => self.bytes(value.as_bytes().unwrap_or_default()),
            Value::List(values) => {
                self.array(values.len());
                values.iter().for_each(|value| self.value(value));
            }
        }
    }

    pub fn statement(&mut self, Statement { name, values }: &Statement) {
        self.array(3);
        self.value(&COMPILED.statements[name].number.into());
        self.array(values.len());
        values.iter().for_each(|value| self.value(value));
        let relatives = values.iter().zip(1_u64..).filter_map(|(value, position)| match *value {
            Value::Relative(Relative::Entry(entry)) => Some(vec![position.into(), entry.into()]),
            Value::Relative(Relative::Place(entry, count)) => Some(vec![position.into(), entry.into(), count.into()]),
            _ => None,
        });
        self.value(&Value::List(relatives.map(Value::List).collect()));
    }

    pub fn statements(&mut self, statements: &[Statement]) {
        self.array(statements.len());
        statements.iter().for_each(|statement| self.statement(statement));
    }
}

/// What an operation has returned, or a part of that.
#[derive(Clone, Copy)]
pub struct Reply<'a>(pub &'a ValueRef<'a>);

pub fn parse(mut bytes: &[u8]) -> Result<ValueRef<'_>> {
    rmpv::decode::read_value_ref(&mut bytes).map_err(unreadable)
}

impl<'a> Reply<'a> {
    /// Returns `None` for Lua's `false`.
    pub fn given(self) -> Option<Self> {
        (*self.0 != ValueRef::Boolean(false)).then_some(self)
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>> {
        Ok(self.0.as_array().ok_or_else(|| unreadable("it is no list"))?.iter().map(Self))
    }

    pub fn parts<const N: usize>(self) -> Result<[Self; N]> {
        Vec::from_iter(self.items()?).try_into().map_err(|_| unreadable("it has the wrong length"))
    }

    pub fn number(self) -> Result<u64> {
        // A count never reaches the sign bit, and would become negative in a `Value`.
        self.0.as_u64().filter(|&count| i64::try_from(count).is_ok()).ok_or_else(|| unreadable("it is no count"))
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        if let ValueRef::String(text) = self.0 { Ok(text.as_bytes()) } else { Err(unreadable("it is no string")) }
    }

    pub fn text(self) -> Result<String> {
        Ok(str::from_utf8(self.bytes()?).map_err(unreadable)?.into())
    }

    /// A huge value is returned as a list of its length and its name.
    pub fn value(self, kind: Option<Type>) -> Result<Value<'static>> {
        Ok(match (self.0, kind) {
            (ValueRef::Boolean(false), _) => Value::Null,
            (ValueRef::Integer(int), Some(Type::Real)) => int.as_f64().into(),
            (ValueRef::Integer(int), _) => int.as_i64().into(),
            (&ValueRef::F32(real), _) => f64::from(real).into(),
            (&ValueRef::F64(real), _) => real.into(),
            (ValueRef::Array(_), _) => {
                let [length, name] = self.parts()?;
                Value::List(vec![length.number()?.into(), Value::Text(name.text()?.into())])
            }
            (_, Some(Type::Int)) => match *self.bytes()? {
                [u8::MAX, a, b, c, d, e, f, g, h] => (i64::from_be_bytes([a, b, c, d, e, f, g, h]) ^ i64::MIN).into(),
                _ => return Err(unreadable("it is no integer")),
            },
            (_, Some(Type::Bytes)) => Value::Bytes(self.bytes()?.to_vec().into()),
            _ => Value::Text(self.text()?.into()),
        })
    }
}
