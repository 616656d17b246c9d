//! Lists that may be too long to show at once. Each says so, and leads to the rest.

use maud::{Markup, html};

use crate::address::Address;
use crate::words::count;

const MAX_TEXT_LENGTH: usize = 120;

/// Draws one page of the items. `field` holds the page's number in the address, and is the list's id.
pub(crate) fn paged<T>(
    address: &Address,
    field: &str,
    (items, per_page): (&[T], usize),
    draw: impl FnOnce(&[T]) -> Markup,
) -> Markup {
    let pages = items.len().div_ceil(per_page).max(1);
    let page = address.field(field).parse().unwrap_or(1).clamp(1, pages);
    let start = (page - 1) * per_page;
    let end = items.len().min(start + per_page);
    let link = |page: usize, text: &str| html! { a href={ (address.with(field, page)) "#" (field) } { (text) } };
    html! { div id=(field) {
        (draw(&items[start..end]))
        @if pages > 1 { nav.choices aria-label="Pages" {
            span.note { "These are " (count(start as u32 + 1)) " to " (count(end as u32)) " of " (count(items.len() as u32)) "." }
            @if page > 1 { (link(page - 1, "Previous")) }
            @if page < pages { (link(page + 1, "Next")) }
            @if page + 1 < pages { (link(pages, "Last")) }
        } }
    } }
}

/// A text such as a hostlist. Of a long one, only the start shows until it is opened.
pub(crate) fn folded(text: &str) -> Markup {
    let Some((end, _)) = text.char_indices().nth(MAX_TEXT_LENGTH) else { return html! { (text) } };
    html! { details.folded { summary { span { (text[..end]) "… " } em { "the whole list" } } (text) } }
}
