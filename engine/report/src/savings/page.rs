//! The page of savings.

use maud::{Markup, Render, html};
use rankwise_proto::v1;

use super::{
    PROGRAM_HEADINGS, STEP_HEADINGS, USER_HEADINGS, cut_note, program_row, step_row, totals,
    user_row,
};
use crate::chart;
use crate::page::{Page, empty, in_url, section, table, tiles};

const WINDOWS: [u32; 4] = [86_400, 7 * 86_400, 30 * 86_400, 90 * 86_400];

pub(crate) fn launched_tiles(launched: &Option<v1::Launched>) -> Markup {
    tiles(&totals(&launched.clone().unwrap_or_default()))
}

/// `asked` has its window.
pub fn savings(asked: &v1::StepsRequest, savings: &v1::Savings, steps: &v1::StepList) -> Page {
    let first_page = v1::StepsRequest { page_token: String::new(), ..asked.clone() };
    let window = asked.window_seconds.unwrap_or_default();
    let field = |label: &str, name: &str, value: &str| {
        html! { label { (label) input name=(name) value=(value) autocapitalize="none" spellcheck="false"; } }
    };
    let programs = |label: &str, list: &[v1::Saving]| {
        let row = |own: &v1::Saving| {
            let only = v1::StepsRequest {
                user: own.user.clone(),
                program: own.program.clone(),
                ..first_page.clone()
            };
            linked(program_row(own), 1, Some(address(&only)))
        };
        table(label, PROGRAM_HEADINGS, list.iter().map(row))
    };
    let user = |own: &v1::Saving| {
        let only = v1::StepsRequest { user: own.user.clone(), ..first_page.clone() };
        linked(user_row(own), 0, Some(address(&only)))
    };
    let step = |own: &v1::Step| {
        let placement = (!own.placement.is_empty())
            .then(|| format!("/ui/placements/{}", in_url(&own.placement)));
        linked(step_row(own), 5, placement)
    };
    let older = v1::StepsRequest { page_token: steps.next_page_token.clone(), ..asked.clone() };
    let body = html! {
        p.lead { "Only job steps that really started count here, each by its node-hours." }
        nav.choices aria-label="Time shown" { @for seconds in WINDOWS {
            a href=(address(&v1::StepsRequest { window_seconds: Some(seconds), ..first_page.clone() }))
                aria-current=[(seconds == window).then_some("true")] { (chart::period(seconds)) }
        } }
        (launched_tiles(&savings.launched))
        section { form method="get" action="/ui/savings" {
            input type="hidden" name="window_seconds" value=(window);
            div.fields {
                (field("User", "user", &asked.user))
                (field("Program", "program", &asked.program))
                (field("Job id", "job_id", &asked.job_id))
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
                    @if !asked.page_token.is_empty() { a href=(address(&first_page)) { "Newest steps" } " " }
                    @if !older.page_token.is_empty() { a href=(address(&older)) { "Older steps" } }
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

fn address(request: &v1::StepsRequest) -> String {
    let v1::StepsRequest { window_seconds, user, program, job_id, page_token, .. } = request;
    let fields =
        [("user", user), ("program", program), ("job_id", job_id), ("page_token", page_token)];
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let query: String = given.map(|(name, value)| format!("&{name}={}", in_url(value))).collect();
    format!("/ui/savings?window_seconds={}{query}", window_seconds.unwrap_or_default())
}
