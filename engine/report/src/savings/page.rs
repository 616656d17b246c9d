//! The page of savings.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use super::{
    PROGRAM_HEADINGS, STEP_HEADINGS, USER_HEADINGS, cut_note, program_row, step_row, totals,
    user_row,
};
use crate::address::{Address, in_url};
use crate::chart;
use crate::forms::text_field;
use crate::page::{Page, empty, section, table, tiles};

const WINDOWS: [u32; 4] = [86_400, 7 * 86_400, 30 * 86_400, 90 * 86_400];

pub(crate) fn launched_tiles(launched: &Option<v1::Launched>) -> Markup {
    tiles(&totals(&launched.clone().unwrap_or_default()))
}

/// `window` is the time shown, in seconds.
pub fn savings(
    address: &Address,
    window: u32,
    savings: &v1::Savings,
    steps: &v1::StepList,
) -> Page {
    let first_page = address.without(&["page_token"]);
    let programs = |label: &str, list: &[v1::Saving]| {
        let row = |own: &v1::Saving| {
            let only = first_page.with("user", &own.user).with("program", &own.program);
            linked(program_row(own), 1, Some(only.to_string()))
        };
        table(label, PROGRAM_HEADINGS, list.iter().map(row))
    };
    let user = |own: &v1::Saving| {
        linked(user_row(own), 0, Some(first_page.with("user", &own.user).to_string()))
    };
    let step = |own: &v1::Step| {
        let placement = (!own.placement.is_empty())
            .then(|| format!("/ui/placements/{}", in_url(&own.placement)));
        linked(step_row(own), 5, placement)
    };
    let body = html! {
        p.lead { "Only job steps that really started count here, each by its node-hours." }
        nav.choices aria-label="Time shown" { @for seconds in WINDOWS {
            a href=(first_page.with("window_seconds", seconds))
                aria-current=[(seconds == window).then_some("true")] { (chart::period(seconds)) }
        } }
        (launched_tiles(&savings.launched))
        section { form method="get" action="/ui/savings" {
            input type="hidden" name="window_seconds" value=(window);
            div.fields {
                (text_field(address, "User", "user", ""))
                (text_field(address, "Program", "program", ""))
                (text_field(address, "Job id", "job_id", ""))
            }
            button { "Show" }
        } }
        @if savings.programs.is_empty() {
            (empty("No such step was reported in this time."))
        } @else {
            @if !savings.slower.is_empty() {
                (section("Slower when placed", "These programs are left alone.", programs("Slower when placed", &savings.slower)))
            }
            (section("Programs that gain most", &cut_note(savings.programs.len(), savings.program_count), programs("Programs", &savings.programs)))
            (section("Users", &cut_note(savings.users.len(), savings.user_count), table("Users", USER_HEADINGS, savings.users.iter().map(user))))
            (section("Steps", "", html! {
                (table("Steps", STEP_HEADINGS, steps.steps.iter().map(step)))
                p {
                    @if !address.field("page_token").is_empty() { a href=(first_page) { "Newest steps" } " " }
                    @if !steps.next_page_token.is_empty() { a href=(address.with("page_token", &steps.next_page_token)) { "Older steps" } }
                }
            }))
        }
    };
    Page::new("/ui/savings", "Savings", body)
}

/// The cells, of which that in one column leads to an address, if there is one.
fn linked<const N: usize>(
    cells: [String; N],
    column: usize,
    address: Option<String>,
) -> [Markup; N] {
    let mut cells = cells.map(|cell| cell.render());
    if let Some(address) = address {
        cells[column] = html! { a href=(address) { (cells[column]) } };
    }
    cells
}
