//! Estimates the memory that a request will take once it is decoded. An empty message takes two
//! bytes to send and up to hundreds to hold, so the size of the body does not tell.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorSet};

use crate::DESCRIPTORS;

/// A `String` or `Vec`, which is the widest kind of field but for a message.
const FIELD_BYTES: u64 = 24;
/// The least that the allocator gives out, with its own share.
const ALLOCATION_BYTES: u64 = 16;

/// By full name, with the leading dot of a field's `type_name`.
static MESSAGES: LazyLock<HashMap<String, DescriptorProto>> = LazyLock::new(|| {
    let set = FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote valid descriptors");
    let mut messages = HashMap::new();
    for message in set.file.into_iter().flat_map(|file| file.message_type) {
        let name = format!(".rankwise.v1.{}", message.name());
        let nested = message.nested_type.iter();
        messages.extend(nested.map(|own| (format!("{name}.{}", own.name()), own.clone())));
        messages.insert(name, message);
    }
    messages
});

/// The bytes beyond those of the encoding itself. A damaged message counts up to the damage, where
/// the decoder will stop too.
pub fn of_protobuf<M: prost::Name>(encoded: &[u8]) -> u64 {
    MESSAGES.get(&format!(".{}", M::full_name())).map_or(0, |message| inside(message, encoded))
}

fn inside(message: &DescriptorProto, mut rest: &[u8]) -> u64 {
    let mut bytes = 0;
    while let Ok((tag, kind)) = decode_key(&mut rest) {
        let mut value = rest;
        if skip_field(kind, tag, &mut rest, DecodeContext::default()).is_err() {
            break;
        }
        value = &value[..value.len() - rest.len()];
        let Some(field) = message.field.iter().find(|field| field.number() as u32 == tag) else {
            continue;
        };
        bytes += match kind {
            WireType::LengthDelimited if decode_varint(&mut value).is_ok() => held(field, value),
            _ => size_of::<u64>() as u64,
        };
    }
    bytes
}

/// No message of the API holds itself, so the depth is bounded.
fn held(field: &FieldDescriptorProto, value: &[u8]) -> u64 {
    let numbers = || value.iter().filter(|&&byte| byte < 0x80).count() as u64;
    let bytes = match field.r#type() {
        Type::Message => {
            let message = &MESSAGES[field.type_name()];
            return in_list(field, FIELD_BYTES * message.field.len() as u64)
                + inside(message, value);
        }
        Type::String | Type::Bytes => return in_list(field, FIELD_BYTES) + ALLOCATION_BYTES,
        Type::Uint32 => 4 * numbers(),
        Type::Uint64 | Type::Int64 => 8 * numbers(),
        _ => value.len() as u64,
    };
    in_list(field, bytes) + ALLOCATION_BYTES
}

/// A list is copied as it grows.
fn in_list(field: &FieldDescriptorProto, bytes: u64) -> u64 {
    if field.label() == Label::Repeated { bytes + bytes / 2 } else { 0 }
}

/// The same for the JSON of a `T`, from the signs that start its objects, lists and values.
pub fn of_json<T: 'static>(json: &[u8]) -> u64 {
    let [objects, lists, quotes, keys, commas] =
        b"{[\":,".map(|sign| json.iter().filter(|&&byte| byte == sign).count() as u64);
    let strings = (quotes / 2).saturating_sub(keys);
    let numbers = commas.saturating_sub(keys + strings);
    let in_lists = crate::limits::part_bytes::<T>() * objects + FIELD_BYTES * strings + 8 * numbers;
    in_lists + in_lists / 2 + ALLOCATION_BYTES * (strings + lists)
}
