//! Activity, savings and health.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use crate::chart::{self, BLUE, Columns, GREEN, GREY, Kind, ORANGE, RED};
use crate::page::{Page, alert, empty, facts, section, table, tiles};
use crate::placement::listed;
use crate::savings::launched_tiles;
use crate::words::{amount, bytes, count, counted, moment, seconds};

const WINDOWS: [u32; 5] = [600, 3600, 86_400, 7 * 86_400, 30 * 86_400];
const MAX_BARS: usize = 10;

fn fetches(period: &v1::StatsPeriod) -> f64 {
    period.fetches.iter().map(|fetches| fetches.count).sum()
}

fn refusals(period: &v1::StatsPeriod) -> f64 {
    period.refusals.values().sum()
}

fn latency(period: &v1::StatsPeriod, class: &str) -> v1::Latency {
    period.latencies.get(class).copied().unwrap_or_default()
}

pub fn overview(stats: &v1::Stats, window: u32, recent: &[v1::PlacementSummary]) -> Page {
    let totals = &stats.totals.clone().unwrap_or_default();
    let placing = latency(totals, "placement");
    let has_placed = totals.placements > 0.0;
    let if_placed = |text: String| if has_placed { text } else { "–".into() };
    let decisions: f64 = totals.decisions.iter().map(|decisions| decisions.count).sum();
    let body = html! {
        nav.choices aria-label="Time shown" { @for seconds in WINDOWS {
            a href={ "/?window_seconds=" (seconds) } aria-current=[(seconds == window).then_some("true")] { (chart::period(seconds)) }
        } }
        p.note { "Calls are counted from " (moment(&totals.start)) " UTC." }
        (launched_tiles(&stats.launched))
        (tiles(&[
            ("Placements", count(totals.placements), counted(totals.ranks, "rank")),
            ("Median time to place", if_placed(seconds(placing.p50_seconds)), format!("99% within {}", if_placed(seconds(placing.p99_seconds)))),
            ("Rule files fetched", count(fetches(totals)), counted(decisions, "decision")),
            ("Refusals", count(refusals(totals)), format!("of {}", counted(totals.requests, "request"))),
        ]))
        div.pair {
            (section("Activity", "", over_time(stats, ("Placements", count, 2.0), [("placements", BLUE)], |period| [period.placements])))
            (section("Cost of placements", "Against the default order, over all that were asked for, launched or not.", over_time(stats, ("Cost saved", |share| format!("{:.0}%", 100.0 * share), 0.02), [("saved", GREEN)], |period| [period.saving])))
        }
        (section("Recent placements", "", listed(recent)))
        div.pair {
            (section("Time to place", "", over_time(stats, ("Latency", seconds, 0.002), [("99th percentile", ORANGE), ("median", BLUE)], |period| {
                [latency(period, "placement").p99_seconds, latency(period, "placement").p50_seconds]
            })))
            (section("Load", "", over_time(stats, ("Requests", amount, 2.0), [("all", GREY), ("refused", RED)], |period| [period.requests, refusals(period)])))
            (section("Rule files fetched", "By version.", ranking(totals.fetches.iter().map(|own| (format!("{}@{}", own.name, own.version), own.count)))))
            (section("Decisions", "Those asked of the daemons; a library's own are not seen.", ranking(totals.decisions.iter().map(|own| (format!("{}: {}", own.collective, own.algorithm), own.count)))))
        }
        (section("Health", "", html! {
            p { span.badge.good { "The store answers" } @if totals.queue_depth == 0.0 { " No job had to wait in this time." } }
            (daemons(&stats.daemons))
            @if totals.queue_depth > 0.0 { (over_time(stats, ("Most jobs waiting", count, 2.0), [("waiting", ORANGE)], |period| [period.queue_depth])) }
            @if !totals.latencies.is_empty() { h3 { "Latency" } (latencies(totals)) }
            @if !totals.refusals.is_empty() { h3 { "Refusals" } (ranking(totals.refusals.iter().map(|(code, count)| (code.clone(), *count)))) }
        }))
    };
    Page::new("/", "Overview", body)
}

pub fn overview_without_store(own: &v1::DaemonState) -> Page {
    let body = html! {
        (alert("The store is away. Look-ups and placements go on with what this \
            daemon has cached; writes and statistics wait for its return."))
        (section("This daemon", "", daemons(std::slice::from_ref(own))))
    };
    Page::new("/", "Overview", body)
}

fn over_time<const N: usize>(
    stats: &v1::Stats,
    (measure, label, least_top): (&str, fn(f64) -> String, f64),
    kinds: [Kind; N],
    values: fn(&v1::StatsPeriod) -> [f64; N],
) -> Markup {
    let periods: Vec<_> =
        stats.series.iter().map(|period| (period.start.as_str(), values(period))).collect();
    if periods.iter().flat_map(|period| period.1).all(|value| value <= 0.0) {
        return empty("None in this time.");
    }
    Columns { measure, kinds, periods, step_seconds: stats.step_seconds, label, least_top }.draw()
}

/// From the largest count down. Beyond the first few, they show once they are opened.
fn ranking(counts: impl Iterator<Item = (String, f64)>) -> Markup {
    let mut rows: Vec<_> = counts.map(|(name, count)| (name, [count])).collect();
    if rows.is_empty() {
        return empty("None in this time.");
    }
    rows.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
    let rest = rows.split_off(MAX_BARS.min(rows.len()));
    html! {
        (chart::bars([("count", BLUE)], &rows, amount))
        @if !rest.is_empty() { details {
            summary { (count(rest.len() as u32)) " more" }
            (facts(rest.iter().map(|(name, [number])| (name.as_str(), count(*number).render()))))
        } }
    }
}

fn daemons(daemons: &[v1::DaemonState]) -> Markup {
    let row = |daemon: &v1::DaemonState| {
        [
            daemon.name.render(),
            daemon.release.render(),
            moment(&daemon.started),
            moment(&daemon.reported),
            daemon.jobs_running.render(),
            daemon.jobs_waiting.render(),
            format!("{} of {}", bytes(daemon.memory_bytes), bytes(daemon.memory_limit_bytes))
                .render(),
            bytes(daemon.cache_bytes).render(),
        ]
    };
    table(
        "Daemons",
        [
            "Daemon",
            "Release",
            "Started (UTC)",
            "Last heard",
            "#Running",
            "#Waiting",
            "#Memory claimed",
            "#Cache",
        ],
        daemons.iter().map(row),
    )
}

fn latencies(totals: &v1::StatsPeriod) -> Markup {
    let row = |(class, own): (&String, &v1::Latency)| {
        [
            class.clone(),
            count(own.count),
            seconds(own.p50_seconds),
            seconds(own.p90_seconds),
            seconds(own.p99_seconds),
        ]
        .map(|cell| cell.render())
    };
    table(
        "Latency",
        ["Call", "#Count", "#Median", "#90th percentile", "#99th percentile"],
        totals.latencies.iter().map(row),
    )
}
