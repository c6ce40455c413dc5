//! The top-level fields of a bid request. A router finds them, and tells the node where they are.

use std::borrow::Cow;
use std::fmt;

use roost_model::limits::json_is_too_deep;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{BadRequest, Field, parse_object};

/// OpenRTB defines 22.
const USUAL_FIELDS: usize = 24;
/// Each takes many times its bytes here.
const MAX_FIELDS: usize = 1024;
const MAX_ENCODED_FIELDS: usize = 64;
/// A position is four digits of seven bits, each with its top bit set so that a header can hold it.
const DIGIT_SHIFTS: [usize; 4] = [21, 14, 7, 0];
const MAX_POSITION: usize = (1 << 28) - 1;
/// The start and the end of a name, and those of its value.
const ENCODED_FIELD_BYTES: usize = 4 * DIGIT_SHIFTS.len();

/// Each field's name and JSON, in the order of the request.
pub struct Outline<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Outline<'a> {
    /// Decodes lossily, so that a stray byte in a user agent or a page title does not cost the bid.
    pub fn text_of(json: &[u8]) -> Cow<'_, str> {
        roost_text::decode_lossy(json)
    }

    /// Parses `text`, unless a router has done so and `encoded` is what it found.
    pub fn read(text: &'a str, encoded: Option<&[u8]>) -> Result<Self, BadRequest> {
        match encoded.and_then(|encoded| Self::decode(text, encoded)) {
            Some(outline) => Ok(outline),
            None if json_is_too_deep(text.as_bytes()) => Err(BadRequest::TooDeep),
            None => parse_object(text, "a bid request"),
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, json)| (&**name, *json))
    }

    /// The named fields. None may come twice, as one could hide what the other says.
    pub fn pick<const N: usize>(&self, names: [&str; N]) -> Result<[Field<'a>; N], BadRequest> {
        let mut picked = [None; N];
        for (name, json) in self.fields() {
            if let Some(at) = names.iter().position(|wanted| *wanted == name)
                && picked[at].replace(Field::new(json)).is_some()
            {
                return Err(BadRequest::Json(format!("duplicate field `{name}`")));
            }
        }
        Ok(picked.map(Option::unwrap_or_default))
    }

    /// Gives the positions in `text`, or `None` for a request with too many fields or an escaped name.
    pub(crate) fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let is_plain = |(name, _): &(Cow<'_, str>, _)| matches!(name, Cow::Borrowed(_));
        let fits = self.0.len() <= MAX_ENCODED_FIELDS && text.len() <= MAX_POSITION;
        (fits && self.0.iter().all(is_plain)).then_some(())?;
        let mut encoded = Vec::with_capacity(self.0.len() * ENCODED_FIELD_BYTES);
        for part in self.fields().flat_map(<[&str; 2]>::from) {
            let start = part.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
            for position in [start, start + part.len()] {
                encoded.extend(DIGIT_SHIFTS.map(|shift| (position >> shift) as u8 | 0x80));
            }
        }
        Some(encoded)
    }

    fn decode(text: &'a str, encoded: &[u8]) -> Option<Self> {
        let position = |digits: &[u8]| {
            digits.iter().fold(0, |position, digit| position << 7 | usize::from(digit & 0x7f))
        };
        let part = |ends: &[u8]| text.get(position(&ends[..4])..position(&ends[4..]));
        let (all, []) = encoded.as_chunks::<ENCODED_FIELD_BYTES>() else { return None };
        let mut fields = Vec::with_capacity(all.len());
        for field in all {
            fields.push((part(&field[..8])?.into(), part(&field[8..])?));
        }
        Some(Self(fields))
    }
}

impl<'de> Deserialize<'de> for Outline<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(USUAL_FIELDS)))
    }
}

impl<'de> Visitor<'de> for Outline<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), json)) = fields.next_entry::<_, &RawValue>()? {
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom(format_args!("it has over {MAX_FIELDS} fields")));
            }
            self.0.push((name, json.get()));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_of_countless_fields_is_refused() {
        let with = |count| format!("{{{}}}", vec![r#""":0"#; count].join(","));
        assert!(Outline::read(&with(MAX_FIELDS), None).is_ok());
        assert!(Outline::read(&with(MAX_FIELDS + 1), None).is_err());
    }

    #[test]
    fn a_node_finds_the_fields_where_the_router_did_without_parsing() {
        let text = format!(r#" {{ "é" : "{}", "":null,"imp":[ {{}} ] }}"#, "x".repeat(20_000));
        let parsed = Outline::read(&text, None).unwrap();
        let encoded = parsed.encode(&text).unwrap();
        let unparsable = text.replace([':', ','], "?");
        let decoded = Outline::read(&unparsable, Some(&encoded)).unwrap();
        assert!(decoded.fields().eq(parsed.fields()));
        let [imp, null, absent] = decoded.pick(["imp", "", "id"]).unwrap();
        assert!(imp.json() == "[ {} ]" && null.is_absent() && absent.is_absent());
        assert_eq!(Outline::read("{}", Some(&encoded)).unwrap().fields().count(), 0);
    }

    #[test]
    fn an_escaped_name_counts_as_the_name_that_it_spells() {
        let text = r#"{"regs":null,"r\u0065gs":{},"a":1,"a":2}"#;
        let outline = Outline::read(text, None).unwrap();
        assert!(outline.encode(text).is_none());
        assert!(outline.pick(["regs"]).is_err() && outline.pick(["user"]).is_ok());
    }
}
