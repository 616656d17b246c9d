//! The frame round every page, and the parts that pages share.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use crate::address::{Address, in_url};

const STYLE: &str = include_str!("style.css");
pub const ICON: &str = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'><path d='M0 0h2v2H0z' \
    fill='#56b4e9'/><path d='M0 0h1v2h1V1H0z' fill='#14283b'/></svg>";
pub(crate) const SIGN_IN: &str = "/ui/sign-in";
const TABS: [(&str, &str); 7] = [
    ("/", "Overview"),
    ("/ui/savings", "Savings"),
    ("/ui/machines", "Machines"),
    ("/ui/placements", "Placements"),
    ("/ui/rule-sets", "Rule sets"),
    ("/ui/place", "Try a placement"),
    ("/ui/api", "API"),
];

pub struct Page {
    title: String,
    /// The address of its tab.
    tab: &'static str,
    body: Markup,
}

/// Whoever is signed in.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub name: &'a str,
    pub role: &'a str,
}

impl Page {
    pub(crate) fn new(tab: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), tab, body }
    }

    pub fn in_dashboard(self, visitor: Option<Visitor>, address: &Address) -> String {
        let sign_in = match address.path() {
            SIGN_IN => address.clone(),
            _ => Address::new(SIGN_IN, [("next".into(), address.to_string())]),
        };
        let bar = html! {
            nav aria-label="Main" {
                @for (address, name) in TABS { a href=(address) aria-current=[(address == self.tab).then_some("page")] { (name) } }
            }
            @if let Some(Visitor { name, role }) = visitor {
                form method="post" action="/ui/sign-out" { (name) " (" (role) ")" button { "Sign out" } }
            } @else {
                a href=(sign_in) { "Sign in" }
            }
        };
        self.framed(bar)
    }

    /// As a file that needs no daemon.
    pub fn standalone(self) -> String {
        self.framed(html! {})
    }

    fn framed(self, bar: Markup) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · rankwise" }
                    link rel="icon" href={ "data:image/svg+xml," (in_url(ICON)) };
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header { div { strong { "rankwise" } (bar) } }
                    main #main tabindex="-1" { h1 { (self.title) } (self.body) }
                }
            }
        };
        page.into_string()
    }
}

pub fn failure(title: &str, message: &str) -> Page {
    Page::new("", title, html! { (alert(message)) p { a href="/" { "Back to the overview" } } })
}

/// Each with its name, value and remark.
pub(crate) fn tiles(tiles: &[(&str, String, String)]) -> Markup {
    html! { dl.tiles { @for (name, value, remark) in tiles { div.tile { dt { (name) } dd { (value) small { (remark) } } } } } }
}

pub(crate) fn section(title: &str, note: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } @if !note.is_empty() { p.note { (note) } } (body) } }
}

pub(crate) fn empty(text: impl Render) -> Markup {
    html! { p.empty { (text) } }
}

/// For what went wrong.
pub(crate) fn alert(text: impl Render) -> Markup {
    html! { p.alert role="alert" { (text) } }
}

/// For what a reader must know before relying on a page.
pub(crate) fn notice(text: impl Render) -> Markup {
    html! { p.notice role="note" { (text) } }
}

/// Each with its name and value.
pub(crate) fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (name, value) in rows { dt { (name) } dd { (value) } } } }
}

/// A heading that starts with `#` is that of numbers. On a narrow screen, a row's cells stand one below the other,
/// each with its heading.
pub(crate) fn table<const N: usize>(
    label: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
) -> Markup {
    let class = |heading: &str| heading.starts_with('#').then_some("number");
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" { table.many[N > 4].several[N > 2] {
            thead { tr { @for heading in headings { th scope="col" class=[class(heading)] { (heading.trim_start_matches('#')) } } } }
            tbody { @for row in rows { tr { @for (cell, heading) in row.iter().zip(headings) { td class=[class(heading)] data-label=(heading.trim_start_matches('#')) { div { (cell) } } } } } }
        } }
    }
}
