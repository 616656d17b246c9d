//! One rule set, and the list of them.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use crate::chart::{legend, share};
use crate::page::{Page, documents, empty, history, in_url, section, table};
use crate::words::{bytes, count};

const ROOT: &str = "/ui/rule-sets";
/// Paul Tol's light colours, which are made to lie under black text. Each band is also named, so
/// none depends on them.
const COLOURS: [&str; 8] =
    ["#77aadd", "#eedd88", "#44bb99", "#ee8866", "#99ddff", "#ffaabb", "#bbcc33", "#aaaa00"];
const LIBRARY: (&str, &str) = ("the library's choice", "#e3e6ea");
const ROW_HEIGHT: usize = 25;
/// The axis runs from 1 byte to 2 to this power.
const POWERS: f64 = 30.0;
const MAX_LISTED: usize = 200;

pub fn rule_sets(stored: &[v1::Version]) -> Page {
    let list = match stored {
        [] => empty(
            html! { "No rule set is stored. An admin adds one with " code { "rankwise rules put NAME FILE" } "." },
        ),
        _ => documents(ROOT, stored),
    };
    Page::new(
        ROOT,
        "Rule sets",
        html! { p.lead { "Which algorithm each collective uses." } section { (list) } },
    )
}

/// `diff` is absent for a first version.
pub fn rule_set(
    set: &v1::StoredRuleSet,
    map: &v1::RuleMap,
    versions: &[v1::Version],
    diff: Option<&Result<v1::RuleDiff, String>>,
) -> Page {
    let address = format!("{ROOT}/{}@{}", in_url(&set.name), set.version);
    let choices = html! {
        nav.choices aria-label="Collective" { @for name in &map.collectives {
            a href={ (address) "?collective=" (in_url(name)) } aria-current=[(*name == map.collective).then_some("true")] { (name) }
        } }
        @if map.rows.is_empty() { (empty("The set has no rules.")) } @else { (draw(map)) }
        @if map.coarse { p.note { span.badge.warning { "partial" } " The choice also depends on sizes or facts that are not drawn." } }
    };
    let others: Vec<_> =
        versions.iter().filter(|other| !other.deleted && other.version != set.version).collect();
    let from = diff.and_then(|diff| Some(diff.as_ref().ok()?.from_version));
    let changes = html! {
        @if !others.is_empty() { form.inline method="get" action=(address) {
            input type="hidden" name="collective" value=(map.collective);
            label { "Compare with" select name="from" { @for other in others { option value=(other.version) selected[from == Some(other.version)] { "version " (other.version) } } } }
            button { "Compare" }
        } }
        @match diff {
            None => (empty("This is the first version.")),
            Some(Err(cause)) => p.alert role="alert" { (cause) },
            Some(Ok(diff)) => (differences(diff)),
        }
    };
    let body = html! {
        p.lead { "Version " (set.version) ": " (set.summary) ". Uploaded as " (set.format) ". " a href={ (address) "/file" } { "Read all its rules." } }
        (section("Algorithm by size", "For contiguous blocks of a power of two, root 0, and \
            several ranks on each of several nodes.", choices))
        (section("Warnings", "", findings(&set.findings)))
        (section("Difference between versions", "comm_size is in ranks, data_size is the bytes in \
            one rank's block, and size_key the bytes by which Open MPI looks up.", changes))
        (history(ROOT, versions, set.version))
    };
    Page::new(ROOT, &set.name, body)
}

fn draw(map: &v1::RuleMap) -> Markup {
    let mut algorithms: Vec<&str> =
        map.rows.iter().flat_map(|row| &row.spans).map(|span| span.algorithm.as_str()).collect();
    algorithms.sort_unstable();
    algorithms.dedup();
    let kind = |name| match algorithms.binary_search(&name) {
        Ok(at) if !name.is_empty() => (name, COLOURS[at % COLOURS.len()]),
        _ => LIBRARY,
    };
    let height = ROW_HEIGHT * map.rows.len();
    let x = |bytes: f64| bytes.log2() / POWERS;
    // Rows that choose alike make one band, from the largest communicators down.
    let rows: Vec<_> = map.rows.iter().rev().collect();
    let bands = rows
        .chunk_by(|a, b| a.spans == b.spans)
        .scan(0, |top, band| Some((std::mem::replace(top, *top + band.len() * ROW_HEIGHT), band)));
    html! {
        (legend(algorithms.iter().map(|&name| kind(name))))
        div.scroll role="region" aria-label="The map" tabindex="0" { figure.plot style="min-width:25rem" {
            svg width="100%" height=(height) role="img" aria-label={ "The algorithm of " (map.collective) " over communicator and message size" } {
                text x="-60" y="-12" { "Ranks in the communicator" }
                @for (at, row) in rows.iter().enumerate() { text x="-8" y=(at * ROW_HEIGHT + 17) text-anchor="end" { (count(row.comm_size)) } }
                @for (top, band) in bands { @for (at, span) in band[0].spans.iter().enumerate() {
                    @let end = band[0].spans.get(at + 1).map_or(POWERS.exp2(), |next| next.from_bytes);
                    svg x=(share(x(span.from_bytes))) width=(share(x(end) - x(span.from_bytes))) y=(top) height=(band.len() * ROW_HEIGHT) style="overflow:hidden" {
                        title { (span.choice) ", from " (count(span.from_bytes)) " bytes" }
                        rect width="100%" height="100%" fill=(kind(&span.algorithm).1) stroke="#fff" stroke-width="2" {}
                        foreignObject width="100%" height="100%" { div.band {
                            @match span.choice.split_once(" (") {
                                Some((name, parameters)) if band.len() > 1 => { span { (name) } span { (parameters.trim_end_matches(')')) } }
                                _ => span { (span.choice) },
                            }
                        } }
                    }
                } }
                @for power in (0..=30).step_by(5) {
                    text.minor[power % 10 == 5] x=(share(f64::from(power) / POWERS)) y=(height + 18) text-anchor=(if power == 30 { "end" } else { "middle" }) { (bytes(f64::from(power).exp2())) }
                }
                text x="50%" y=(height + 37) text-anchor="middle" { "Bytes in one rank's block" }
            }
        } }
    }
}

fn findings(findings: &[v1::Finding]) -> Markup {
    let row = |finding: &v1::Finding| {
        let line = if finding.line > 0 { finding.line.to_string() } else { "all".into() };
        [
            html! { span.badge.warning[finding.severity == "warning"] { (finding.severity) } },
            line.render(),
            finding.message.render(),
        ]
    };
    if findings.is_empty() {
        empty("The check of this version found nothing.")
    } else {
        first_rows("Warnings", ["Kind", "#Line", "Finding"], findings, row)
    }
}

fn differences(diff: &v1::RuleDiff) -> Markup {
    let row = |own: &v1::RuleDifference| {
        let calls = own
            .ranges
            .iter()
            .map(|range| format!("{} {}", range.param, range.text))
            .collect::<Vec<_>>()
            .join(", ");
        [
            own.collective.render(),
            calls.render(),
            choice(own.before.as_ref()),
            choice(own.after.as_ref()),
        ]
    };
    let [before, after] =
        [diff.from_version, diff.version].map(|version| format!("Version {version}"));
    html! {
        @for warning in &diff.warnings { p { span.badge.warning { "warning" } " " (warning) } }
        @if diff.differences.is_empty() { (empty("The two choose alike for every call.")) }
        @else { (first_rows("Differences", ["Collective", "Calls", &before, &after], &diff.differences, row)) }
    }
}

fn first_rows<T, const N: usize>(
    label: &str,
    headings: [&str; N],
    items: &[T],
    row: impl Fn(&T) -> [Markup; N],
) -> Markup {
    html! {
        (table(label, headings, items.iter().take(MAX_LISTED).map(row)))
        @if items.len() > MAX_LISTED { p.note { "The first " (MAX_LISTED) " of " (count(items.len() as u32)) " are shown; the command lists all." } }
    }
}

fn choice(decision: Option<&v1::Decision>) -> Markup {
    let Some(decision) =
        decision.filter(|own| !["ignore", "default"].contains(&own.algorithm.as_str()))
    else {
        return LIBRARY.0.render();
    };
    let named =
        decision.parameters.iter().filter_map(|(name, value)| match value.kind.as_ref()? {
            v1::scalar::Kind::Number(0) => None,
            v1::scalar::Kind::Number(number) => Some(format!("{name}={number}")),
            v1::scalar::Kind::Text(text) => Some(format!("{name}={text}")),
        });
    let arguments: Vec<_> = decision.extra_args.iter().map(i64::to_string).chain(named).collect();
    html! { (decision.algorithm) @if !arguments.is_empty() { " " span.note { (arguments.join(", ")) } } }
}
