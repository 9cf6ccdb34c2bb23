//! Encodes values as JSON, refusing the numbers that it cannot hold.

use serde::ser::{self, Serialize};

use crate::{Failure, Result};

/// `what` names the value in an error.
pub fn encode(what: &str, value: &(impl Serialize + ?Sized)) -> Result<String> {
    let checked = serde_json::to_string(value).and_then(|text| {
        // serde_json writes NaN and the infinities as `null`, so text without one is fine.
        if text.contains("null") {
            value.serialize(Finite)?;
        }
        Ok(text)
    });
    checked.map_err(|error| Failure::permanent("invalid-json", format!("{what} cannot be JSON: {error}")))
}

/// Visits every float in a value, and writes nothing.
#[derive(Clone, Copy)]
struct Finite;

type Checked<T = ()> = serde_json::Result<T>;

macro_rules! accept {
    ($result:ty = $value:expr; $($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Checked<$result> { Ok($value) })*
    };
}

macro_rules! descend {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $(_: $argument,)* value: &T) -> Checked { value.serialize(self) })*
    };
}

macro_rules! compound {
    ($($name:ident { $($method:ident($($key:ty)?))* })*) => {$(
        impl ser::$name for Finite {
            type Ok = ();
            type Error = serde_json::Error;
            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Checked { value.serialize(Self) })*
            accept!(() = (); end());
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for Finite {
    type Ok = ();
    type Error = serde_json::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        if number.is_finite() {
            Ok(())
        } else {
            Err(ser::Error::custom(format!("it holds {number}; use None or a string")))
        }
    }

    accept! { () = ();
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }
    accept! { Self = self::Finite;
        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_map(Option<usize>)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }
    descend! { serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name) }
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
