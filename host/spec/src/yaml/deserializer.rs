//! Fills Rust types from nodes, with errors that name the line.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::Value;
use trimtab_plan::text;

use super::{Node, Shape, scalar};

#[derive(Debug)]
pub struct Error {
    line: Option<usize>,
    message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { line: None, message: text::line(&message.to_string(), 1024) }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        unknown("key", field, expected)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        unknown("value", variant, expected)
    }
}

fn unknown(what: &str, word: &str, expected: &[&str]) -> Error {
    Error::custom(match text::nearest(word, expected.iter().copied()) {
        None => format!("unknown {what} `{word}`; expected {}", expected.join(", ")),
        nearest => format!("unknown {what} `{word}`{}", text::suggestion(nearest)),
    })
}

/// The innermost line is kept.
fn at<T>(line: usize, result: Result<T, Error>) -> Result<T, Error> {
    result.map_err(|error| Error { line: error.line.or(Some(line)), ..error })
}

impl Node {
    fn not<T>(&self, expected: &str) -> Result<T, Error> {
        at(self.line, Err(Error::custom(format!("expected {expected}"))))
    }

    /// Where only text can stand, `8080` and `no` need no quotes.
    fn text(&self) -> Result<&str, Error> {
        match &self.shape {
            Shape::Scalar { meant: Value::String(text), .. } => Ok(text),
            Shape::Scalar { written, .. } if !self.is_null() => Ok(written),
            _ => self.not("text"),
        }
    }

    /// Where no text can stand, quotes do no harm.
    fn unquoted<'de, V: Visitor<'de>>(
        &self,
        expected: &str,
        fits: fn(&Value) -> bool,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.text().ok().and_then(|text| scalar::plain(text).ok()).filter(fits) {
            Some(meant) => at(self.line, meant.deserialize_any(visitor).map_err(Error::custom)),
            None => self.not(expected),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.unquoted("a whole number, 0 or more", Value::is_u64, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let visited = match &self.shape {
            Shape::Scalar { meant: Value::Null, .. } => visitor.visit_unit(),
            Shape::Scalar { meant: Value::Bool(flag), .. } => visitor.visit_bool(*flag),
            Shape::Scalar { meant: Value::Number(number), .. } => {
                number.deserialize_any(visitor).map_err(Error::custom)
            }
            Shape::Scalar { .. } => visitor.visit_str(self.text()?),
            Shape::List(items) => SeqDeserializer::new(items.iter().map(|item| &**item)).deserialize_any(visitor),
            Shape::Map(members) => {
                let members = members.iter().map(|(name, (line, value))| (Key(name, *line), &**value));
                MapDeserializer::new(members).deserialize_any(visitor)
            }
        };
        at(self.line, visited)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        at(self.line, visitor.visit_str(self.text()?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        at(self.line, visitor.visit_enum(self.text()?.into_deserializer()))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unquoted("true or false", Value::is_boolean, visitor)
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        at(self.line, if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.shape {
            Shape::List(_) => self.deserialize_any(visitor),
            _ if self.is_null() => Node { line: self.line, shape: Shape::List(Vec::new()) }.deserialize_any(visitor),
            _ => self.not("a list"),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.shape {
            Shape::Map(_) => self.deserialize_any(visitor),
            _ if self.is_null() => Node { line: self.line, shape: Shape::Map([].into()) }.deserialize_any(visitor),
            _ => self.not("a map"),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Key<'a>(&'a str, usize);

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        at(self.1, visitor.visit_str(self.0))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct newtype_struct
        seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Key<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
