//! A `Scalar` is bare in JSON, so that a rule file says `"value": 64`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Visitor};
use serde::{Serialize, Serializer};

use crate::v1::Scalar;
use crate::v1::scalar::Kind;

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Some(Kind::Number(number)) => serializer.serialize_i64(*number),
            Some(Kind::Text(text)) => serializer.serialize_str(text),
            None => serializer.serialize_none(),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Bare).map(|kind| Self { kind: Some(kind) })
    }
}

struct Bare;

impl Visitor<'_> for Bare {
    type Value = Kind;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a whole number or a string")
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Kind, E> {
        Ok(Kind::Number(flag.into()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Kind, E> {
        Ok(Kind::Number(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Kind, E> {
        number
            .try_into()
            .map(Kind::Number)
            .map_err(|_| E::custom(format!("{number} is above {}", i64::MAX)))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Kind, E> {
        Ok(Kind::Text(text.into()))
    }
}
