//! The forms: to try a placement, and to sign in.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::page::Page;

/// The stored names that the form offers.
pub struct Choices {
    pub machines: Vec<String>,
    pub profiles: Vec<String>,
}

fn alert(cause: Option<&str>) -> Markup {
    html! { @if let Some(cause) = cause { p.alert role="alert" { (cause) } } }
}

/// `given` holds the fields as they were filled in, and `refusal` why that did not do.
pub fn place_form(
    choices: &Choices,
    given: &BTreeMap<String, String>,
    refusal: Option<&str>,
) -> Page {
    let select = |label: &str, name: &str, options: &[String], hint: &str| {
        html! { label { (label) select name=(name) { @for option in options { option selected[given.get(name) == Some(option)] { (option) } } } small { (hint) } } }
    };
    let input = |label: &str, name: &str, mode: &str, hint: &str| {
        html! { label { (label) input name=(name) inputmode=(mode) value=[given.get(name)] autocapitalize="none" spellcheck="false"; small { (hint) } } }
    };
    let body = html! {
        p.lead { "The search ends after 20 seconds at most. No job is started." }
        (alert(refusal))
        section { form method="post" action="/ui/place" {
            div.fields {
                (select("Machine", "machine", &choices.machines, "A stored one, or a preset."))
                @if !choices.profiles.is_empty() { (select("Traffic profile", "traffic_name", &choices.profiles, "Used unless you give a pattern.")) }
                (input("Pattern", "pattern", "text", "Such as stencil:8x8x4, fft:16x16, ring:128 or alltoall:256,group=16."))
                (input("Nodes", "nodes", "text", "A hostlist such as cn[01-16]. All if empty."))
                (input("Ranks per node", "ranks_per_node", "numeric", "As many as fit if empty."))
                (input("Cores per rank", "cores_per_rank", "numeric", "1 if empty."))
                (select("Effort", "effort", &["default", "fast", "best"].map(String::from), "How much to search."))
            }
            button { "Place" }
        } }
    };
    Page::new("/ui/place", "Try a placement", body)
}

pub fn sign_in(refusal: Option<&str>) -> Page {
    let body = html! {
        p.lead { "A reader's token shows every page, and a user's also tries placements. An admin \
            makes one with " code { "rankwise token create NAME --role reader" } "." }
        (alert(refusal))
        section { form method="post" action="/ui/sign-in" {
            div.fields { label { "Token" input type="password" name="token" required autocomplete="current-password"; small { "It stays in this browser until you sign out or close it." } } }
            button { "Sign in" }
        } }
    };
    Page::new("", "Sign in", body)
}
