//! The forms: to try a placement, and to sign in.

use maud::{Markup, html};

use crate::address::Address;
use crate::page::{Page, SIGN_IN, alert};

/// How long the form's placement may wait for a busy daemon, and how long it may then search.
pub const FORM_SECONDS: u32 = 20;

/// The stored names that the form offers.
pub struct Choices {
    pub machines: Vec<String>,
    pub profiles: Vec<String>,
}

/// A field that starts with the value that `given` has for it.
pub(crate) fn text_field(given: &Address, label: &str, name: &str, hint: &str) -> Markup {
    html! { label {
        (label)
        input name=(name) value=(given.field(name)) autocapitalize="none" spellcheck="false";
        @if !hint.is_empty() { small { (hint) } }
    } }
}

/// Each option has its value and its text. A value that is given stays chosen even if it is no option, such as
/// an old version.
fn choice_field(
    given: &Address,
    label: &str,
    name: &str,
    options: &[(String, &str)],
    hint: &str,
) -> Markup {
    let chosen = given.field(name);
    let is_other = !chosen.is_empty() && options.iter().all(|option| option.0 != chosen);
    html! { label {
        (label)
        select name=(name) {
            @if is_other { option selected { (chosen) } }
            @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
        }
        small { (hint) }
    } }
}

/// `given` holds the fields as they were filled in, and `refusal` why that did not do.
pub fn place_form(choices: &Choices, given: &Address, refusal: Option<&str>) -> Page {
    let machines: Vec<_> =
        choices.machines.iter().map(|name| (name.clone(), name.as_str())).collect();
    // In a request, a plain name would mean the caller's own profile first.
    let in_full = |name: &str| if name.contains(':') { name.into() } else { format!(":{name}") };
    let profiles: Vec<_> =
        choices.profiles.iter().map(|name| (in_full(name), name.as_str())).collect();
    let efforts = ["default", "fast", "best"].map(|effort| (effort.into(), effort));
    let body = html! {
        p.lead { "The search ends after " (FORM_SECONDS) " seconds at most. No job is started." }
        @if let Some(cause) = refusal { (alert(cause)) }
        section { form method="post" action="/ui/place" {
            div.fields {
                (choice_field(given, "Machine", "machine", &machines, "A stored one, or a preset."))
                @if !profiles.is_empty() || !given.field("traffic_name").is_empty() {
                    (choice_field(given, "Traffic profile", "traffic_name", &profiles, "Used unless you give a pattern. One with no USER: is the site's."))
                }
                (text_field(given, "Pattern", "pattern", "Such as stencil:8x8x4, fft:16x16, ring:128 or alltoall:256,group=16."))
                (text_field(given, "Nodes", "nodes", "A hostlist such as cn[01-16]. All if empty."))
                (text_field(given, "Ranks per node", "ranks_per_node", "As many as fit if empty."))
                (text_field(given, "Cores per rank", "cores_per_rank", "1 if empty."))
                (text_field(given, "GPUs per rank", "gpus_per_rank", "If empty, 1 for a training pattern on nodes with GPUs, and otherwise none."))
                (choice_field(given, "Effort", "effort", &efforts, "How much to search."))
            }
            button { "Place" }
        } }
    };
    Page::new("/ui/place", "Try a placement", body)
}

/// `next` is the page to go on to.
pub fn sign_in(next: &str, refusal: Option<&str>) -> Page {
    let body = html! {
        p.lead { "A reader's token shows every page, and a user's also tries placements. An admin \
            makes one with " code { "rankwise token create NAME --role reader" } "." }
        @if let Some(cause) = refusal { (alert(cause)) }
        section { form method="post" action=(SIGN_IN) {
            input type="hidden" name="next" value=(next);
            div.fields { label { "Token" input type="password" name="token" required autocomplete="current-password"; small { "It stays in this browser until you sign out or close it." } } }
            button { "Sign in" }
        } }
    };
    Page::new("", "Sign in", body)
}
