//! One rule set, and the list of them.

mod map;

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use crate::address::{Address, in_url};
use crate::forms::text_field;
use crate::lists::paged;
use crate::page::{Page, alert, empty, notice, section, table};
use crate::versions::{Versions, documents};
use crate::words::counted;

const ROOT: &str = "/ui/rule-sets";
const LIBRARYS_CHOICE: &str = "the library's choice";
const ROWS_PER_PAGE: usize = 100;

/// The fields of a `Query` that the form has, each with its label and hint. Others go in the field `facts`.
pub const CALL_FIELDS: [(&str, &str, &str); 4] = [
    ("comm_size", "Ranks", "In the communicator."),
    ("data_size", "Bytes", "In one rank's block, with no unit."),
    ("element_size", "Bytes in one element", "1 if empty."),
    ("node_count", "Nodes", "If empty, several ranks on each of two."),
];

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

/// All that a rule set's page shows.
pub struct RuleSetView<'a> {
    pub address: &'a Address,
    pub set: v1::StoredRuleSet,
    pub map: v1::RuleMap,
    /// For the call in the address: its decision with any warnings, or why there is none.
    pub answer: Option<Result<(v1::Decision, Vec<String>), String>>,
    /// Absent for a first version.
    pub diff: Option<Result<v1::RuleDiff, String>>,
    pub versions: Versions,
}

impl RuleSetView<'_> {
    pub fn page(&self) -> Page {
        let Self { set, map, versions, .. } = self;
        // Links stay with this version, whatever is uploaded meanwhile.
        let address = &self.address.at(&format!("{ROOT}/{}@{}", in_url(&set.name), set.version));
        let body = html! {
            p.lead { "Version " (set.version) ": " (set.summary) ". Uploaded as " (set.format) ". " a href={ (address.path()) "/file" } { "Read all its rules." } }
            (versions.notice(ROOT, set.version))
            @if let Some(first) = set.warnings.iter().min_by_key(|warning| !warning.contains("crash")) {
                (notice(html! {
                    "Its check gave " a href="#findings" { (counted(set.warnings.len() as u32, "warning")) }
                    @if set.warnings.len() > 1 { ", among them" } ": " (first) "."
                }))
            }
            nav.choices aria-label="Collective" { @for name in &map.collectives {
                a href=(address.with("collective", name).without(&["thresholds"])) aria-current=[(*name == map.collective).then_some("true")] { (name) }
            } }
            @if map.rows.is_empty() { (empty("The set has no rules.")) } @else {
                div #call { (section("Which algorithm does a call get?", "", self.call(address))) }
                (map::section(map, address))
            }
            (section("Warnings", "", findings(&set.findings, address)))
            div #difference { (section("Difference between versions", "comm_size is in ranks, data_size is the bytes in \
                one rank's block, and size_key the bytes by which Open MPI looks up.", self.changes(address))) }
            (versions.history(ROOT, set.version, &address.without(&["from"])))
        };
        Page::new(ROOT, &set.name, body)
    }

    fn call(&self, address: &Address) -> Markup {
        let others = address.without(&CALL_FIELDS.map(|field| field.0)).without(&[
            "collective",
            "facts",
            "thresholds",
        ]);
        html! {
            form method="get" action={ (address.path()) "#call" } {
                (others.hidden_fields())
                div.fields {
                    (text_field(&address.with("collective", self.asked_collective()), "Collective", "collective", "Any, with or without rules."))
                    @for (name, label, hint) in CALL_FIELDS { (text_field(address, label, name, hint)) }
                    (text_field(address, "Other facts", "facts", "Such as in_place=true commutative=false."))
                }
                button { "Ask" }
            }
            @match &self.answer {
                None => {}
                Some(Err(cause)) => (alert(cause)),
                Some(Ok((decision, warnings))) => {
                    p.answer { "It gets " strong { (decision_in_words(decision)) } @if decision.line > 0 { ", from line " (decision.line) } "." }
                    @for warning in warnings { (notice(warning)) }
                    (paged(address, "reasons", (&decision.reasons, ROWS_PER_PAGE), |reasons| html! { ul { @for reason in reasons { li { (reason) } } } }))
                }
            }
        }
    }

    fn asked_collective(&self) -> &str {
        match self.address.field("collective") {
            "" => &self.map.collective,
            typed => typed,
        }
    }

    fn changes(&self, address: &Address) -> Markup {
        let compared = match (&self.diff, address.field("from")) {
            (Some(Ok(diff)), "") => address.with("from", diff.from_version),
            _ => address.clone(),
        };
        let newest =
            self.versions.last_write.as_ref().map_or(self.set.version, |last| last.version);
        html! {
            form.inline method="get" action={ (address.path()) "#difference" } {
                (address.without(&["from", "differences"]).hidden_fields())
                (text_field(&compared, "Compare with", "from", &format!("A version up to {newest}, or another set's name.")))
                button { "Compare" }
            }
            @match &self.diff {
                None => (empty("This is the first version.")),
                Some(Err(cause)) => (alert(cause)),
                Some(Ok(diff)) => (differences(diff, address)),
            }
        }
    }
}

fn findings(findings: &[v1::Finding], address: &Address) -> Markup {
    let row = |finding: &v1::Finding| {
        let line = if finding.line > 0 { finding.line.to_string() } else { "all".into() };
        let kind =
            html! { span.badge.warning[finding.severity == "warning"] { (finding.severity) } };
        [kind, line.render(), finding.message.render()]
    };
    paged(address, "findings", (findings, ROWS_PER_PAGE), |page| match page {
        [] => empty("The check of this version found nothing."),
        _ => table("Warnings", ["Kind", "#Line", "Finding"], page.iter().map(row)),
    })
}

fn differences(diff: &v1::RuleDiff, address: &Address) -> Markup {
    let row = |own: &v1::RuleDifference| {
        let ranges: Vec<_> =
            own.ranges.iter().map(|range| format!("{} {}", range.param, range.text)).collect();
        let [before, after] = [&own.before, &own.after]
            .map(|side| side.as_ref().map(decision_in_words).unwrap_or_default());
        [own.collective.render(), ranges.join(", ").render(), before.render(), after.render()]
    };
    let from = address.field("from");
    let before = match from.is_empty() || from.parse::<u32>().is_ok() {
        true => format!("Version {}", diff.from_version),
        false => format!("{}@{}", from.split('@').next().unwrap_or(from), diff.from_version),
    };
    let after = format!("Version {}", diff.version);
    html! {
        @for warning in &diff.warnings { (notice(warning)) }
        (paged(address, "differences", (&diff.differences, ROWS_PER_PAGE), |page| match page {
            [] => empty(no_difference(&diff.warnings)),
            _ => table("Differences", ["Collective", "Calls", &before, &after], page.iter().map(row)),
        }))
    }
}

/// What it means that a diff with these warnings has no rows.
pub fn no_difference(warnings: &[String]) -> &'static str {
    match warnings {
        [] => "They choose alike for every call.",
        _ => "Their rules are alike, but what the warning names can change a call's algorithm.",
    }
}

/// Such as "binomial (6) segsize=1024", where 6 is Open MPI's number for the algorithm.
pub fn decision_in_words(decision: &v1::Decision) -> String {
    let id = decision.algorithm_id;
    // Open MPI's first allgatherv algorithm is itself named "default".
    let is_left = id == 0 && ["default", "ignore"].contains(&decision.algorithm.as_str());
    let name = match id {
        _ if is_left => LIBRARYS_CHOICE.into(),
        0 => decision.algorithm.clone(),
        _ => format!("{} ({id})", decision.algorithm),
    };
    let named =
        decision.parameters.iter().filter_map(|(name, value)| match value.kind.as_ref()? {
            v1::scalar::Kind::Number(0) if id > 0 || is_left => None,
            v1::scalar::Kind::Number(number) => Some(format!("{name}={number}")),
            v1::scalar::Kind::Text(text) => Some(format!("{name}={text}")),
        });
    let arguments = decision.extra_args.iter().map(i64::to_string).chain(named);
    [name].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}
