//! Borrows the few fields that matter from a record, and skips the rest without building it.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// A field that may hold anything. Vendors change types between releases, and one odd field must not cost
/// the whole record. Objects are read as `T`.
#[derive(Default)]
pub(super) enum Field<'a, T = IgnoredAny> {
    #[default]
    Absent,
    Bool(bool),
    Int(i64),
    Text(Cow<'a, str>),
    Object(Box<T>),
    List(Vec<Field<'a, T>>),
}

impl<'a, T> Field<'a, T> {
    /// Reads a field that was put aside because most records do not need it.
    pub fn read(raw: Option<&'a RawValue>) -> serde_json::Result<Self>
    where
        T: Deserialize<'a>,
    {
        raw.map_or(Ok(Self::Absent), |raw| serde_json::from_str(raw.get()))
    }

    /// The string, or an empty one.
    pub fn str(&self) -> &str {
        if let Self::Text(text) = self {
            text
        } else {
            ""
        }
    }

    /// The string if it is not empty, else `other`.
    pub fn or<'s>(&'s self, other: &'s str) -> &'s str {
        if self.str().is_empty() {
            other
        } else {
            self.str()
        }
    }

    pub fn is(&self, flag: bool) -> bool {
        matches!(self, Self::Bool(value) if *value == flag)
    }

    pub fn int(&self) -> Option<i32> {
        if let Self::Int(number) = self {
            (*number).try_into().ok()
        } else {
            None
        }
    }

    pub fn object(&self) -> Option<&T> {
        if let Self::Object(object) = self {
            Some(object)
        } else {
            None
        }
    }

    /// The items of a list, or else the field itself.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self {
            items
        } else {
            std::slice::from_ref(self)
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &T> {
        self.items().iter().filter_map(Self::object)
    }

    pub fn into_objects(self) -> impl Iterator<Item = Box<T>> {
        let items = if let Self::List(items) = self {
            items
        } else {
            vec![self]
        };
        items.into_iter().filter_map(|item| {
            if let Self::Object(object) = item {
                Some(object)
            } else {
                None
            }
        })
    }

    /// A string, or the texts of a list of parts, one a line.
    pub fn text<'s>(&'s self, text_of: impl Fn(&'s T) -> &'s str) -> Cow<'s, str> {
        join(
            self.items()
                .iter()
                .map(|item| item.object().map_or(item.str(), &text_of)),
        )
    }
}

/// A field that is passed on whole, or null. It is boxed because most records lack it, and a `Value` is large.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Json(Option<Box<Value>>);

impl Json {
    pub fn take(&mut self) -> Value {
        self.0.take().map_or(Value::Null, |value| *value)
    }
}

impl Deref for Json {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.0.as_deref().unwrap_or(&Value::Null)
    }
}

/// The texts that are not empty, one a line.
pub(super) fn join<'s>(texts: impl IntoIterator<Item = &'s str>) -> Cow<'s, str> {
    texts
        .into_iter()
        .filter(|text| !text.is_empty())
        .fold(Cow::Borrowed(""), |all, text| {
            if all.is_empty() {
                Cow::Borrowed(text)
            } else {
                Cow::Owned(all.into_owned() + "\n" + text)
            }
        })
}

/// A record of up to this size is quicker to parse than to shorten.
pub(super) const SHORT_RECORD_BYTES: usize = 2048;

/// `json` with the long strings after `start` emptied. A search for quotes passes over other escapes far more
/// quickly than the parser does.
pub(super) fn without_long_strings(json: &str, start: usize) -> String {
    const LONGEST_KEPT: usize = 256;
    let is_escaped = |at: usize| {
        json[..at]
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count()
            % 2
            == 1
    };
    let quotes = memchr::memchr_iter(b'"', &json.as_bytes()[start..]).map(|at| start + at);
    let mut quotes = quotes.filter(|at| !is_escaped(*at));
    let mut kept = String::with_capacity(start + 1000);
    let mut from = 0;
    while let Some((open, close)) = quotes.next().zip(quotes.next()) {
        if close - open > LONGEST_KEPT {
            kept += &json[from..=open];
            from = close;
        }
    }
    kept + &json[from..]
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Field<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asking for an option is what lets the field be missing, and is quicker than `#[serde(default)]`.
        deserializer.deserialize_option(Any(PhantomData))
    }
}

struct Any<'a, T>(PhantomData<Field<'a, T>>);

impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for Any<'a, T> {
    type Value = Field<'a, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(Field::Absent)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Field::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Field::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number.try_into().map_or(Field::Absent, Field::Int))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(Field::Absent)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Field::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Field::Text(text.to_owned().into()))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
            .map(|object| Field::Object(Box::new(object)))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Self::Value, S::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Field::List)
    }
}
