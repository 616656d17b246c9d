//! The versions of stored machines and rule sets.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use crate::address::{Address, in_url};
use crate::page::{notice, section, table};
use crate::words::moment;

/// The field of an address that holds the history's page token.
pub const HISTORY_FIELD: &str = "history";

/// What is known of a name, beside the version that a page shows.
pub struct Versions {
    /// It may be the name's deletion. A preset has none.
    pub last_write: Option<v1::Version>,
    /// A page of them, or why the store gave none.
    pub history: Result<v1::VersionList, String>,
}

impl Versions {
    /// Says if the version that is shown is not in force.
    pub(crate) fn notice(&self, root: &str, shown: u32) -> Markup {
        let Some(last) = self.last_write.as_ref().filter(|last| last.version > shown) else {
            return html! {};
        };
        notice(html! {
            @if last.deleted {
                (last.name) " was deleted by " (last.author) " at " (moment(&last.created)) " UTC. "
                "Only a request for " (last.name) "@" (shown) " still gets this version."
            } @else {
                "This is an old version. The one in force is "
                a href={ (root) "/" (in_url(&last.name)) } { "version " (last.version) } "."
            }
        })
    }

    pub(crate) fn history(&self, root: &str, shown: u32, address: &Address) -> Markup {
        let row =
            |v1::Version { name, version, created, author, deleted, summary }: &v1::Version| {
                let other = address.at(&format!("{root}/{}@{version}", in_url(name)));
                let number = html! {
                    @if *version == shown { strong { (version) " (shown)" } }
                    @else if *deleted { (version) }
                    @else { a href=(other) { "Version " (version) } }
                };
                [
                    number,
                    if *deleted { "deleted" } else { summary }.render(),
                    moment(created),
                    author.render(),
                ]
            };
        let link = |token: &str, text: &str| {
            html! { a href={ (address.with(HISTORY_FIELD, token)) "#" (HISTORY_FIELD) } { (text) } }
        };
        let body = match &self.history {
            _ if self.last_write.is_none() => return html! {},
            Err(cause) => notice(html! { "The versions cannot be listed: " (cause) "." }),
            Ok(list) => html! {
                (table("History", ["Version", "Content", "Written (UTC)", "By"], list.versions.iter().map(row)))
                nav.choices aria-label="Pages of the history" {
                    @if !address.field(HISTORY_FIELD).is_empty() { (link("", "Newest versions")) }
                    @if !list.next_page_token.is_empty() { (link(&list.next_page_token, "Older versions")) }
                }
            },
        };
        html! { div id=(HISTORY_FIELD) { (section("History", "", body)) } }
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
