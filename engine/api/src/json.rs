use std::io::Read;

use rankwise_formats::Text;
use rankwise_proto::{MAX_FIELDS, max_parts};
use serde::de::DeserializeOwned;

use crate::{Error, invalid};

/// The longest message about a JSON text. serde repeats the offending value, whatever its size.
const MAX_MESSAGE_LENGTH: usize = 600;

/// Reads a message. An error names the field, the line and the column.
pub fn from_json<T: DeserializeOwned + 'static>(json: &[u8]) -> Result<T, Error> {
    // An empty string takes three bytes to send and 24 to hold.
    let is_beyond = |sign: u8, most: usize| {
        json.len() > most && json.iter().filter(|&&byte| byte == sign).count() > most
    };
    let parts = max_parts::<T>();
    // The keys of a batch's items are strings too.
    let strings = (32 * parts).min(MAX_FIELDS);
    for (sign, each, most, what) in [(b'"', 2, strings, "strings"), (b'{', 1, parts, "items")] {
        if is_beyond(sign, each * most + 1) {
            return Err(invalid(format!(
                "the message's lists hold more than the limit of {most} {what}"
            )));
        }
    }
    // Tracking the path is slow on long lists, so it is done only to explain a failure.
    serde_json::from_slice(json).map_err(|plain| {
        let tracked = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        invalid(reword_json_error(&match tracked {
            Err(error) if error.inner().is_data() => error.to_string(),
            _ => format!("not valid JSON: {plain}"),
        }))
    })
}

/// Reads a message from a file of at most `limit` bytes of text.
pub(crate) fn from_json_file<T: DeserializeOwned + 'static>(
    text: Text,
    limit: usize,
) -> Result<T, Error> {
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
    if message.len() <= MAX_MESSAGE_LENGTH {
        return message;
    }
    let head = MAX_MESSAGE_LENGTH / 3;
    let tail = message.len() - 2 * MAX_MESSAGE_LENGTH / 3;
    format!(
        "{}...{}",
        &message[..message.floor_char_boundary(head)],
        &message[message.ceil_char_boundary(tail)..]
    )
}
