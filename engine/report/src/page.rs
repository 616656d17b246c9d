//! The frame round every page, and the parts that pages share.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rankwise_proto::v1;

use crate::words::moment;

const STYLE: &str = include_str!("style.css");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 \
    2'%3E%3Cpath d='M0 0h2v2H0z' fill='%2356b4e9'/%3E%3Cpath d='M0 0h1v2h1V1H0z' \
    fill='%2314283b'/%3E%3C/svg%3E";
const TABS: [(&str, &str); 7] = [
    ("/", "Overview"),
    ("/ui/savings", "Savings"),
    ("/ui/machines", "Machines"),
    ("/ui/placements", "Placements"),
    ("/ui/rule-sets", "Rule sets"),
    ("/ui/place", "Try a placement"),
    ("/ui/api", "API"),
];
const IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@').remove(b':');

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

    pub fn in_dashboard(self, visitor: Option<Visitor>) -> String {
        let bar = html! {
            nav aria-label="Main" {
                @for (address, name) in TABS { a href=(address) aria-current=[(address == self.tab).then_some("page")] { (name) } }
            }
            @if let Some(Visitor { name, role }) = visitor {
                form method="post" action="/ui/sign-out" { (name) " (" (role) ")" button { "Sign out" } }
            } @else {
                a href="/ui/sign-in" { "Sign in" }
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
                    link rel="icon" href=(ICON);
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
    Page::new(
        "",
        title,
        html! { p.alert role="alert" { (message) } p { a href="/" { "Back to the overview" } } },
    )
}

/// Any text, as one part of a URL.
pub(crate) fn in_url(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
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

/// A heading that starts with `#` is that of numbers. The table scrolls sideways where it must, by
/// keyboard too.
pub(crate) fn table<const N: usize>(
    label: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
) -> Markup {
    let class = |heading: &str| heading.starts_with('#').then_some("number");
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" { table {
            thead { tr { @for heading in headings { th scope="col" class=[class(heading)] { (heading.trim_start_matches('#')) } } } }
            tbody { @for row in rows { tr { @for (cell, heading) in row.iter().zip(headings) { td class=[class(heading)] { (cell) } } } } }
        } }
    }
}

/// The newest version of each name, with links below `root`.
pub(crate) fn documents(root: &str, versions: &[v1::Version]) -> Markup {
    let row = |version: &v1::Version| {
        let link = html! { a href={ (root) "/" (in_url(&version.name)) } { (version.name) } };
        [
            link,
            version.version.render(),
            version.summary.render(),
            moment(&version.created),
            version.author.render(),
        ]
    };
    table(
        "Stored names",
        ["Name", "#Version", "Content", "Written (UTC)", "By"],
        versions.iter().map(row),
    )
}

/// The versions of one name, of which one is shown.
pub(crate) fn history(root: &str, versions: &[v1::Version], shown: u32) -> Markup {
    let row = |v1::Version { name, version, created, author, deleted, summary }: &v1::Version| {
        let number = html! {
            @if *version == shown { strong { (version) " (shown)" } }
            @else if *deleted { (version) }
            @else { a href={ (root) "/" (in_url(name)) "@" (version) } { "Version " (version) } }
        };
        [
            number,
            if *deleted { "deleted" } else { summary }.render(),
            moment(created),
            author.render(),
        ]
    };
    let note = if versions.last().is_some_and(|oldest| oldest.version > 1) {
        "Only the newest versions are listed."
    } else {
        ""
    };
    html! { @if !versions.is_empty() { (section("History", note, table("History", ["Version", "Content", "Written (UTC)", "By"], versions.iter().map(row)))) } }
}
