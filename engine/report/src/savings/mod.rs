//! What job steps saved, in words that the page and the command share.

mod page;

use rankwise_proto::v1;

pub(crate) use self::page::launched_tiles;
pub use self::page::savings;
use crate::words::{amount, count, counted, percent, seconds};

/// A heading that starts with `#` is that of numbers.
pub const USER_HEADINGS: [&str; 7] = [
    "User",
    "#Placed",
    "#Other steps",
    "#Node-hours placed",
    "#Predicted",
    "#Measured",
    "#Could save",
];
pub const PROGRAM_HEADINGS: [&str; 9] = [
    "User",
    "Program",
    "#Ranks",
    "#Placed",
    "#Other steps",
    "#Node-hours placed",
    "#Predicted",
    "#Measured",
    "#Could save",
];
pub const STEP_HEADINGS: [&str; 11] = [
    "Step",
    "User",
    "Program",
    "#Ranks",
    "Nodes",
    "Treatment",
    "#Predicted",
    "#Run time",
    "Ended",
    "Started (UTC)",
    "Note",
];
const NONE: &str = "–";

/// Each total with its name, value and remark.
pub fn totals(launched: &v1::Launched) -> [(&'static str, String, String); 4] {
    let others: Vec<String> = launched
        .other_steps
        .iter()
        .map(|(treatment, steps)| format!("{} {treatment}", count(*steps)))
        .collect();
    let predicted = launched.predicted.map_or("no step was placed".into(), |own| {
        format!(
            "{}; {} of the communication",
            node_hours(own.node_hours),
            percent(own.communication_saving)
        )
    });
    let measured =
        launched.measured.as_ref().map_or("it needs placed steps and controls".into(), |own| {
            format!(
                "{}, from {} to {} with 95% confidence; {} and {}",
                own.verdict,
                percent(own.low),
                percent(own.high),
                counted(own.placed_steps, "placed step"),
                counted(own.control_steps, "control")
            )
        });
    [
        ("Steps placed", count(launched.steps), node_hours(launched.node_hours)),
        ("Run time saved, predicted", predicted_saving(launched), predicted),
        (
            "Run time saved, measured",
            launched.measured.as_ref().map_or(NONE.into(), |own| percent(own.saving)),
            measured,
        ),
        (
            "Steps not placed",
            count(other_steps(launched)),
            match others.join(", ") {
                none if none.is_empty() => none,
                kinds => {
                    format!("{kinds}; could save {}", node_hours(launched.possible_node_hours))
                }
            },
        ),
    ]
}

fn hours(value: f64) -> String {
    match value {
        _ if value < 0.0 => format!("-{}", hours(-value)),
        _ if value > 0.0 && value < 0.005 => "<0.01".into(),
        _ => amount(value),
    }
}

fn node_hours(value: f64) -> String {
    format!("{} node-hours", hours(value))
}

fn other_steps(launched: &v1::Launched) -> f64 {
    launched.other_steps.values().sum()
}

fn predicted_saving(launched: &v1::Launched) -> String {
    launched.predicted.map_or(NONE.into(), |own| percent(own.saving))
}

pub fn program_row(saving: &v1::Saving) -> [String; 9] {
    let launched = &saving.launched.clone().unwrap_or_default();
    let measured = |own: &v1::MeasuredSaving| format!("{} ({})", percent(own.saving), own.verdict);
    [
        saving.user.clone(),
        saving.program.clone(),
        count(saving.rank_count),
        count(launched.steps),
        count(other_steps(launched)),
        hours(launched.node_hours),
        predicted_saving(launched),
        launched.measured.as_ref().map_or(NONE.into(), measured),
        node_hours(launched.possible_node_hours),
    ]
}

pub fn user_row(saving: &v1::Saving) -> [String; 7] {
    let [user, _, _, placed, others, hours, predicted, measured, possible] = program_row(saving);
    [user, placed, others, hours, predicted, measured, possible]
}

pub fn step_row(step: &v1::Step) -> [String; 11] {
    let number = match (&step.job_id[..], &step.step_id[..]) {
        ("", _) => NONE.into(),
        (job, "") => job.into(),
        (job, step) => format!("{job}.{step}"),
    };
    let ended = match step.exit_status {
        None => "not yet".into(),
        Some(0) => "well".into(),
        Some(status) => format!("status {status}"),
    };
    [
        number,
        step.user.clone(),
        step.program.clone(),
        count(step.rank_count),
        if step.nodes.is_empty() { counted(step.node_count, "node") } else { step.nodes.clone() },
        step.treatment.clone() + if step.asked { " by its owner" } else { "" },
        step.predicted_saving.map_or(NONE.into(), percent),
        seconds(step.run_seconds),
        ended,
        step.started.get(..19).unwrap_or_default().replace('T', " "),
        step.note.clone(),
    ]
}

/// Says how much of a list is shown, if it is not all.
pub fn cut_note(shown: usize, all: u32) -> String {
    if shown < all as usize {
        format!(
            "These are the first {shown} of {}. Name a user or a program to see others.",
            count(all)
        )
    } else {
        String::new()
    }
}
