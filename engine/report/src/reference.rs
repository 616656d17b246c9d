//! The OpenAPI document as a page.

use std::collections::BTreeMap;

use maud::{Markup, Render, html};
use serde_json::Value;

use crate::page::{Page, section, table};

/// They need nothing to be stored. Each has what it does, and its command.
const EXAMPLES: [(&str, &str); 3] = [
    ("List the machines", r#"curl -H "Authorization: Bearer $TOKEN" "$DAEMON/v1/machines""#),
    (
        "Find a host, and its distance to another",
        r#"curl -H "Authorization: Bearer $TOKEN" "$DAEMON/v1/machines/preset:midplane/host?host=n9&to=n100""#,
    ),
    (
        "Place a stencil of 64 ranks",
        r#"curl -H "Authorization: Bearer $TOKEN" "$DAEMON/v1/placements" -d '{"machine": "preset:midplane", "pattern": "stencil:4x4x4"}'"#,
    ),
];

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// With what stands between backticks as code.
fn prose(text: &Value) -> Markup {
    html! { @for (at, part) in text.as_str().unwrap_or_default().split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn type_of(schema: &Value) -> Markup {
    match (schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()), &schema["type"]) {
        (Some(name), _) => html! { a href={ "#" (name) } { (name) } },
        (_, Value::String(kind)) if kind == "array" => {
            html! { "list of " (type_of(&schema["items"])) }
        }
        (_, Value::String(kind)) if kind == "object" => {
            html! { "map to " (type_of(&schema["additionalProperties"])) }
        }
        (_, Value::Array(kinds)) => {
            kinds.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or ").render()
        }
        (_, kind) => prose(kind),
    }
}

fn body_of(content: &Value) -> Markup {
    match content["application/json"].get("schema") {
        Some(schema) => type_of(schema),
        None => "the file itself".render(),
    }
}

fn operation(method: &str, path: &str, operation: &Value) -> Markup {
    let parameters = operation["parameters"].as_array().map_or(&[][..], Vec::as_slice);
    let row = |own: &Value| {
        [
            html! { code { (prose(&own["name"])) } },
            prose(&own["in"]),
            type_of(&own["schema"]),
            prose(&own["schema"]["description"]),
        ]
    };
    html! { details {
        summary { span.badge { (method.to_uppercase()) } code { (path) } " " span.note { (prose(&operation["summary"])) } }
        p {
            @if let Some(service) = operation["tags"][0].as_str() { "In gRPC: " code { (service) "/" (prose(&operation["operationId"])) } ". " }
            (prose(&operation["description"]))
            @if let Some(body) = operation.get("requestBody") { " Takes " (body_of(&body["content"])) "." }
            @if members(&operation["responses"]["200"]["content"]).count() > 0 { " Returns " (body_of(&operation["responses"]["200"]["content"])) "." }
        }
        @if !parameters.is_empty() { (table("Parameters", ["Parameter", "In", "Type", "Meaning"], parameters.iter().map(row))) }
    } }
}

pub fn reference(document: &Value) -> Page {
    let mut services: BTreeMap<&str, Vec<Markup>> = BTreeMap::new();
    for (path, methods) in members(&document["paths"]) {
        for (method, own) in members(methods) {
            services
                .entry(own["tags"][0].as_str().unwrap_or("Health"))
                .or_default()
                .push(operation(method, path, own));
        }
    }
    let field = |(name, schema): (&String, &Value)| {
        [html! { code { (name) } }, type_of(schema), prose(&schema["description"])]
    };
    // A link to what a closed `details` holds opens it.
    let messages = html! { @for (name, schema) in members(&document["components"]["schemas"]) { details {
        summary { (name) }
        p id=(name) { (prose(&schema["description"])) }
        @if members(&schema["properties"]).count() > 0 { (table(name, ["Field", "Type", "Meaning"], members(&schema["properties"]).map(field))) }
    } } };
    let body = html! {
        p.lead { (prose(&document["info"]["description"])) " Programs can read this as " a href="/openapi.json" { "/openapi.json" } "." }
        (section("Examples", "", html! {
            p { "Set " code { "DAEMON" } " to this dashboard's address, such as " code { "http://127.0.0.1:7447" } ", and " code { "TOKEN" } " to a user's token. A daemon that needs no token needs no " code { "-H" } " option." }
            @for (what, command) in EXAMPLES { h3 { (what) } pre { (command) } }
        }))
        nav.choices aria-label="Services" { @for name in services.keys().chain(&["Messages"]) { a href={ "#service-" (name) } { (name) } } }
        @for (name, operations) in &services { div id={ "service-" (name) } { (section(name, "", html! { @for operation in operations { (operation) } })) } }
        div #service-Messages { (section("Messages", "", messages)) }
    };
    Page::new("/ui/api", "API reference", body)
}
