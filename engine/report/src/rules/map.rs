//! One collective's choices over communicator and block size, as a picture and as a table.

use std::collections::BTreeMap;

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use super::ROWS_PER_PAGE;
use crate::address::Address;
use crate::chart::{legend, share};
use crate::lists::paged;
use crate::page::{self, notice, table};
use crate::words::{bytes, count, counted};

/// Paul Tol's light colours, which are made to lie under black text. Each choice also has a letter, so
/// none depends on them.
const COLOURS: [&str; 8] =
    ["#77aadd", "#eedd88", "#44bb99", "#ee8866", "#99ddff", "#ffaabb", "#bbcc33", "#aaaa00"];
const LIBRARYS_COLOUR: &str = "#e3e6ea";
const ROW_HEIGHT: usize = 26;
/// Stands for the communicator sizes that have no row.
const GAP_HEIGHT: usize = 7;
/// The axis runs from 1 byte to 2 to this power.
const POWERS: f64 = 30.0;

/// By its words, each choice's letter and colour.
type Key<'a> = BTreeMap<&'a str, (String, &'static str)>;

pub(super) fn section(map: &v1::RuleMap, address: &Address) -> Markup {
    let rows = joined(&map.rows);
    let has_gaps = rows.windows(2).any(|pair| !are_adjacent(&pair[0], &pair[1]))
        || rows.last().is_some_and(|last| last.last_comm_size.is_some());
    let assumed = format!(
        "For elements of {}, contiguous blocks of a power of two, root 0, and several ranks on each of two nodes.",
        counted(map.element_size, "byte")
    );
    let body = html! {
        @if has_gaps { (notice("A row holds only for the ranks that it names. Other sizes may have other thresholds; ask above to add one.")) }
        @for note in &map.notes { (notice(html! { "Note that " (note) "." })) }
        (draw(&rows, &map.collective))
        (thresholds(&rows, address))
    };
    page::section(&format!("Algorithm by size, for {}", map.collective), &assumed, body)
}

fn are_adjacent(lower: &v1::RuleMapRow, upper: &v1::RuleMapRow) -> bool {
    lower.last_comm_size == Some(upper.comm_size - 1)
}

/// Adjacent rows that choose alike become one.
fn joined(rows: &[v1::RuleMapRow]) -> Vec<v1::RuleMapRow> {
    let alike =
        rows.chunk_by(|lower, upper| are_adjacent(lower, upper) && lower.spans == upper.spans);
    alike
        .map(|run| v1::RuleMapRow {
            last_comm_size: run[run.len() - 1].last_comm_size,
            ..run[0].clone()
        })
        .collect()
}

fn ranks(row: &v1::RuleMapRow) -> String {
    let first = count(row.comm_size);
    match row.last_comm_size {
        None => format!("{first} and up"),
        Some(last) if last == row.comm_size => format!("{first} only"),
        Some(last) => format!("{first} to {}", count(last)),
    }
}

/// From A to Z, and then from AA on. A number would be taken for Open MPI's own.
fn letters(at: usize) -> String {
    let before = if at < 26 { String::new() } else { letters(at / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (at % 26) as u8))
}

fn key(rows: &[v1::RuleMapRow]) -> Key<'_> {
    let spans = rows.iter().flat_map(|row| &row.spans);
    let is_left: BTreeMap<&str, bool> =
        spans.map(|span| (span.choice.as_str(), span.algorithm.is_empty())).collect();
    let entry = |(at, (choice, is_left))| {
        (choice, (letters(at), if is_left { LIBRARYS_COLOUR } else { COLOURS[at % COLOURS.len()] }))
    };
    is_left.into_iter().enumerate().map(entry).collect()
}

fn draw(rows: &[v1::RuleMapRow], collective: &str) -> Markup {
    let key = key(rows);
    let names: Vec<_> = key
        .iter()
        .map(|(choice, (letter, colour))| (format!("{letter}: {choice}"), *colour))
        .collect();
    // From the largest communicators down, each with its top.
    let mut bands = Vec::new();
    let mut height = 0;
    for (at, row) in rows.iter().enumerate().rev() {
        height += if rows.get(at + 1).is_some_and(|upper| !are_adjacent(row, upper)) {
            GAP_HEIGHT
        } else {
            0
        };
        bands.push((height, row));
        height += ROW_HEIGHT;
    }
    let x = |bytes: f64| bytes.log2() / POWERS;
    html! {
        (legend(names.iter().map(|(name, colour)| (name.as_str(), *colour))))
        figure.plot.map {
            svg width="100%" height=(height) role="img" aria-label={ "The algorithm of " (collective) " over communicator and block size; the table below has the same" } {
                text x="-8" y="-12" text-anchor="end" { "Ranks" }
                @for (top, row) in bands {
                    text x="-8" y=(top + 17) text-anchor="end" { (ranks(row)) }
                    @for (at, span) in row.spans.iter().enumerate() {
                        @let end = row.spans.get(at + 1).map_or(POWERS.exp2(), |next| next.from_bytes);
                        @let (letter, colour) = &key[span.choice.as_str()];
                        svg x=(share(x(span.from_bytes))) width=(share(x(end) - x(span.from_bytes))) y=(top) height=(ROW_HEIGHT) style="overflow:hidden" {
                            rect width="100%" height="100%" fill=(colour) stroke="#fff" stroke-width="2" {}
                            foreignObject width="100%" height="100%" { div.band { span { (letter) } span { (span.choice) } } }
                        }
                    }
                }
                @for power in (0..=30).step_by(5) {
                    text.minor[power % 10 == 5] x=(share(f64::from(power) / POWERS)) y=(height + 18) text-anchor=(if power == 30 { "end" } else { "middle" }) { (bytes(f64::from(power).exp2())) }
                }
                text x="50%" y=(height + 37) text-anchor="middle" { "Bytes in one rank's block" }
            }
        }
    }
}

fn thresholds(rows: &[v1::RuleMapRow], address: &Address) -> Markup {
    let spans: Vec<_> =
        rows.iter().flat_map(|row| (0..row.spans.len()).map(move |at| (row, at))).collect();
    let line = |&(row, at): &(&v1::RuleMapRow, usize)| {
        let from = count(row.spans[at].from_bytes);
        let blocks = match row.spans.get(at + 1) {
            Some(next) => format!("{from} to {}", count(next.from_bytes - 1.0)),
            None => format!("{from} and up"),
        };
        [ranks(row).render(), blocks.render(), row.spans[at].choice.render()]
    };
    paged(address, "thresholds", (&spans, ROWS_PER_PAGE), |page| {
        table("Thresholds", ["Ranks", "Bytes in a block", "Algorithm"], page.iter().map(line))
    })
}
