//! Describes the JSON that pbjson reads and writes, from the descriptors and their comments.

use std::collections::HashMap;

use prost::Message;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet};
use serde_json::{Map, Value, json};

use crate::{Access, DESCRIPTORS, OPERATIONS, Operation};

// Field numbers in descriptor.proto, which make up the path of a comment.
const MESSAGES: i32 = 4;
const SERVICES: i32 = 6;
const MEMBERS: i32 = 2;

/// The OpenAPI 3.1 document of the REST API.
pub fn openapi() -> Value {
    let files =
        FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote valid descriptors").file;
    let mut schemas = Map::new();
    let mut methods = HashMap::new();
    for file in &files {
        for (at, message) in (0..).zip(&file.message_type) {
            schemas.insert(message.name().into(), message_schema(file, at, message));
        }
        for (at, service) in (0..).zip(&file.service) {
            for (index, method) in (0..).zip(&service.method) {
                let summary = comment(file, &[SERVICES, at, MEMBERS, index]);
                let types = (short(method.input_type()), short(method.output_type()));
                methods.insert(format!("{}/{}", service.name(), method.name()), (summary, types));
            }
        }
    }
    let probe = |id, summary| json!({"get": {"operationId": id, "summary": summary, "responses": responses(json!({}))}});
    let mut paths = json!({
        "/healthz": probe("Health", "Answers while the daemon runs."),
        "/readyz": probe("Ready", "Answers 200 when the store can be reached and takes writes."),
    });
    for operation in OPERATIONS {
        let (summary, (input, output)) = &methods[operation.rpc];
        paths[operation.path][operation.method.to_lowercase()] =
            describe(operation, summary, input, output, &schemas);
    }
    let token = json!({
        "type": "http",
        "scheme": "bearer",
        "description": "A daemon with a MUNGE socket also takes `Authorization: Munge CREDENTIAL`.",
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "rankwise",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Topology and placement for HPC clusters. Each operation is also a gRPC \
                method in the package rankwise.v1. A Request-Timeout header, in seconds, sets a \
                deadline.",
        },
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": token}},
    })
}

fn describe(
    operation: &Operation,
    summary: &str,
    input: &str,
    output: &str,
    schemas: &Map<String, Value>,
) -> Value {
    let (service, method) = operation.rpc.split_once('/').expect("an rpc is Service/Method");
    let text = json!({"schema": {"type": "string"}});
    let reply = match output {
        "File" => json!({"text/plain": text}),
        "RuleFile" => {
            json!({"text/plain": text, "application/json": {"schema": {"type": "object"}}})
        }
        _ => as_json(output),
    };
    let mut entry = json!({"operationId": method, "tags": [service], "summary": summary, "responses": responses(reply)});
    entry["description"] =
        format!("Needs the role `{}` or a higher one.", operation.access.role()).into();
    // A daemon may let callers with no token read and place.
    entry["security"] = if operation.access <= Access::Work {
        json!([{"token": []}, {}])
    } else {
        json!([{"token": []}])
    };
    if operation.method == "POST" {
        entry["requestBody"] = json!({"required": true, "content": as_json(input)});
    }
    let mut parameters = Vec::new();
    for (name, schema) in schemas[input]["properties"].as_object().into_iter().flatten() {
        match name.as_str() {
            "content" => {
                let file = json!({"schema": {"type": "string", "format": "binary"}});
                entry["requestBody"] =
                    json!({"required": true, "content": {"application/octet-stream": file}})
            }
            "name" if operation.path.contains("{name}") => parameters
                .push(json!({"name": name, "in": "path", "required": true, "schema": schema})),
            "if_match" | "if_none_match" => {
                parameters.push(
                    json!({"name": name.replace('_', "-"), "in": "header", "schema": schema}),
                );
            }
            _ if operation.method == "POST" => {}
            _ => parameters.push(json!({"name": name, "in": "query", "schema": schema})),
        }
    }
    if output == "RuleFile" {
        entry["responses"]["304"] =
            json!({"description": "The file still has the given entity tag."});
    }
    entry["parameters"] = parameters.into();
    entry
}

fn responses(content: Value) -> Value {
    json!({
        "200": {"description": "Done.", "content": content},
        "default": {"description": "Refused or failed.", "content": as_json("ErrorReply")},
    })
}

fn as_json(message: &str) -> Value {
    json!({"application/json": {"schema": reference(message)}})
}

fn reference(message: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{message}")})
}

fn message_schema(file: &FileDescriptorProto, at: i32, message: &DescriptorProto) -> Value {
    if message.name() == "Scalar" {
        return json!({"type": ["integer", "string", "boolean"], "description": comment(file, &[MESSAGES, at])});
    }
    let mut properties = Map::new();
    for (index, field) in (0..).zip(&message.field) {
        let description = comment(file, &[MESSAGES, at, MEMBERS, index]);
        // A map is a list of a nested type, whose second field is the value.
        let entry = message
            .nested_type
            .iter()
            .find(|nested| field.type_name().ends_with(&format!(".{}", nested.name())));
        let map = |entry: &DescriptorProto| json!({"type": "object", "additionalProperties": field_schema(&entry.field[1], ""), "description": description});
        properties.insert(
            field.name().into(),
            entry.map_or_else(|| field_schema(field, &description), map),
        );
    }
    let mut schema = json!({
        "type": "object",
        "description": comment(file, &[MESSAGES, at]),
        "properties": properties,
        "additionalProperties": false,
    });
    // Its dragonfly stands outside the `oneof`, which Rust clients match without a wildcard.
    let is_choice = |field: &FieldDescriptorProto| {
        message.name() == "Network" || (field.oneof_index == Some(0) && !field.proto3_optional())
    };
    if message.field.len() > 1 && message.field.iter().all(is_choice) {
        schema["minProperties"] = 1.into();
        schema["maxProperties"] = 1.into();
    }
    schema
}

fn field_schema(field: &FieldDescriptorProto, description: &str) -> Value {
    let mut schema = match field.r#type() {
        Type::Message => reference(short(field.type_name())),
        Type::Bool => json!({"type": "boolean"}),
        Type::Double => json!({"type": "number"}),
        Type::Uint32 => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
        Type::Uint64 => json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"}),
        Type::Int64 => json!({"type": ["integer", "string"], "pattern": "^-?[0-9]+$"}),
        Type::String => json!({"type": "string"}),
        Type::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
        other => unreachable!("no schema for {other:?}, the type of {}", field.name()),
    };
    // A choice is a string whose comment ends by listing its words.
    if let Some((_, words)) = description.split_once("One of:") {
        // Such a field is empty when it is not set, in replies too.
        let unset = (field.label() != Label::Repeated && !field.proto3_optional()).then_some("");
        schema["enum"] = words.split('`').skip(1).step_by(2).chain(unset).collect();
    }
    if field.label() == Label::Repeated {
        schema = json!({"type": "array", "items": schema});
    }
    if !description.is_empty() {
        schema["description"] = description.into();
    }
    schema
}

fn comment(file: &FileDescriptorProto, path: &[i32]) -> String {
    let mut locations = file.source_code_info.iter().flat_map(|info| &info.location);
    let text = locations
        .find(|location| location.path == path)
        .map_or("", |location| location.leading_comments());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn short(type_name: &str) -> &str {
    type_name.trim_start_matches(".rankwise.v1.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unary_method_has_a_rest_twin() {
        let files = FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
        let mut methods = Vec::new();
        for service in files.iter().flat_map(|file| &file.service) {
            let unary = service.method.iter().filter(|method| !method.server_streaming());
            methods.extend(unary.map(|method| format!("{}/{}", service.name(), method.name())));
        }
        let mut listed: Vec<_> = OPERATIONS.iter().map(|operation| operation.rpc).collect();
        methods.sort();
        listed.sort();
        assert_eq!(methods, listed);
    }

    #[test]
    fn every_field_has_a_meaning() {
        for (message, schema) in openapi()["components"]["schemas"].as_object().unwrap() {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                let meaning = field["description"].as_str().unwrap_or_default();
                assert!(!meaning.is_empty(), "{message}.{name} needs a comment");
            }
        }
    }

    #[test]
    fn choices_list_their_words() {
        let effort = &openapi()["components"]["schemas"]["PlaceRequest"]["properties"]["effort"];
        assert_eq!(effort["enum"], json!(["default", "fast", "best", ""]));
    }
}
