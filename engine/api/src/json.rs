use std::io::Read;

use rankwise_formats::Text;
use rankwise_proto::MOST_FIELDS;
use serde::de::DeserializeOwned;

use crate::{Error, invalid};

/// The longest message about a JSON text. serde repeats the offending value, whatever its size.
const LONGEST_MESSAGE: usize = 600;

/// Reads a message. An error names the field, the line and the column.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    // An empty string takes three bytes to send and 24 to hold.
    if json.len() > 2 * MOST_FIELDS && json.iter().filter(|&&byte| byte == b'"').count() / 2 > MOST_FIELDS {
        return Err(invalid(format!("the message's lists hold more than the limit of {MOST_FIELDS} strings")));
    }
    // Tracking the path is slow on long lists, so it is done only to explain a failure.
    serde_json::from_slice(json).map_err(|plain| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
        invalid(reword_json_error(&match tracked {
            Err(error) if error.inner().is_data() => error.to_string(),
            _ => format!("not valid JSON: {plain}"),
        }))
    })
}

/// Reads a message from a file of at most `limit` bytes of text.
pub(crate) fn from_json_file<T: DeserializeOwned>(text: Text, limit: usize) -> Result<T, Error> {
    from_json(&read_whole(text, limit)?)
}

pub(crate) fn read_whole(text: Text, limit: usize) -> Result<Vec<u8>, Error> {
    let mut whole = Vec::new();
    let read = text.into_reader().take(limit as u64 + 1).read_to_end(&mut whole);
    if read.map_err(|error| invalid(format!("cannot read the file: {error}")))? > limit {
        return Err(invalid(format!("the file is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(whole)
}

/// Puts the generated parsers' complaints in a user's terms.
pub fn reword_json_error(message: &str) -> String {
    let message = message
        .replace(
            "data did not match any variant of untagged enum Content",
            "not a number that this field can hold; a count or index has no point or sign",
        )
        .replace("struct rankwise.v1.", "a JSON object with the fields of ");
    if message.len() <= LONGEST_MESSAGE {
        return message;
    }
    let (head, tail) = (LONGEST_MESSAGE / 3, message.len() - 2 * LONGEST_MESSAGE / 3);
    format!("{}...{}", &message[..message.floor_char_boundary(head)], &message[message.ceil_char_boundary(tail)..])
}
