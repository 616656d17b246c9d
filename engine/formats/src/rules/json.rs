//! JSON with the order of its keys and the line of everything.

use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use rankwise_rules::{MAX_RULES, quoted};

use super::Fault;

/// A value takes two bytes to write and a hundred to hold. This is room for the largest set in any
/// format.
const MAX_VALUES: usize = 24 * MAX_RULES;

pub struct Json<'a> {
    pub root: Object<'a>,
    /// The offset of each line feed.
    breaks: Vec<u32>,
}

impl<'a> Json<'a> {
    /// Takes trailing commas, as both libraries do, and comments, which only MPICH does.
    pub fn parse(bytes: &'a [u8], allow_comments: bool) -> Result<Self, Fault> {
        let breaks: Vec<u32> = memchr::memchr_iter(b'\n', bytes).map(|at| at as u32).collect();
        if memchr::memchr3_iter(b',', b'[', b'{', bytes).count() > MAX_VALUES {
            return Err((
                0,
                format!("the file holds more than the limit of {MAX_VALUES} JSON values"),
            ));
        }
        let text = str::from_utf8(bytes)
            .map_err(|error| (line_at(&breaks, error.valid_up_to()), "not UTF-8 text".into()))?;
        let options = ParseOptions {
            allow_comments,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)
            .map(|parsed| parsed.value)
        {
            Ok(Some(Value::Object(root))) => Ok(Self { root, breaks }),
            Ok(_) => Err((1, "expected a JSON object".into())),
            Err(error) => {
                Err((error.line_display() as u32, format!("not valid JSON: {}", error.kind())))
            }
        }
    }

    pub fn line(&self, node: &impl Ranged) -> u32 {
        line_at(&self.breaks, node.start())
    }

    /// The collectives of a native or an Open MPI file, by their keys.
    pub fn collectives(&self) -> impl Iterator<Item = (&str, u32, &Value<'a>)> {
        let members =
            self.root.get_object("collectives").into_iter().flat_map(|all| &all.properties);
        members.map(|member| (member.name.as_str(), self.line(member), &member.value))
    }

    pub(super) fn object<'b>(
        &self,
        value: &'b Value<'a>,
        what: &str,
    ) -> Result<&'b Object<'a>, Fault> {
        value.as_object().ok_or_else(|| (self.line(value), format!("{what} must be a JSON object")))
    }

    pub(super) fn array<'b>(&self, member: &'b ObjectProp<'a>) -> Result<&'b [Value<'a>], Fault> {
        let not_one =
            || (self.line(member), format!("{} must be a JSON list", quoted(member.name.as_str())));
        member.value.as_array().map(|array| &array.elements[..]).ok_or_else(not_one)
    }
}

pub(super) fn line_at(breaks: &[u32], offset: usize) -> u32 {
    breaks.partition_point(|&at| (at as usize) < offset) as u32 + 1
}
