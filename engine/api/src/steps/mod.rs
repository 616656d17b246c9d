//! Job steps: how the Slurm hook treats them, and what they save.

mod measured;
mod savings;
mod settings;

use rankwise_proto::v1;

pub use self::measured::{LogTimes, is_slower};
pub use self::savings::{Group, launched, savings};
pub use self::settings::{Mode, Settings};
use crate::choice::choose;
use crate::names::OWNER_SIGN;
use crate::{Error, invalid, quoted};

pub const MAX_NODES_BYTES: usize = 4 << 10;
pub const MAX_NOTE_BYTES: usize = 1 << 10;
/// In the note of a recorded step whose profile was not stored.
pub const NO_PROFILE: &str = "no profile";
/// No file has a longer name.
const MAX_WORD_BYTES: usize = 255;
/// Of a profile's name, which must have room for the number of ranks too.
const MAX_STEM_LENGTH: usize = 100;

/// What became of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Placed,
    Control,
    Observed,
    Recorded,
    Slight,
    Slower,
    Unplaced,
}

impl Treatment {
    const NAMES: [(&str, Self); 7] = [
        ("placed", Self::Placed),
        ("control", Self::Control),
        ("observed", Self::Observed),
        ("recorded", Self::Recorded),
        ("slight", Self::Slight),
        ("slower", Self::Slower),
        ("unplaced", Self::Unplaced),
    ];

    pub fn named(word: &str) -> Result<Self, Error> {
        choose("treatment", word, &Self::NAMES)?.ok_or_else(|| invalid("the step has no treatment"))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// The name of the profile that the hook keeps for a user's program at one size.
pub fn profile_name(user: &str, program: &str, ranks: u32) -> String {
    let stem = program.replace(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c), "-");
    let stem = stem.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    let stem = if stem.is_empty() { "program" } else { &stem[..stem.len().min(MAX_STEM_LENGTH)] };
    format!("{user}{OWNER_SIGN}{stem}.{ranks}-ranks")
}

/// Fails for text that is too long for its field, or would not stay on one line of a table.
pub fn check_word(field: &str, text: &str) -> Result<(), Error> {
    check_text(field, text, MAX_WORD_BYTES)
}

fn check_text(field: &str, text: &str, limit: usize) -> Result<(), Error> {
    if text.len() > limit || text.contains(char::is_control) {
        return Err(invalid(format!(
            "{field} is {}; it may have {limit} bytes, and no control character",
            quoted(text)
        )));
    }
    Ok(())
}

/// A reported step, with its treatment in lower case.
pub fn checked(step: v1::Step) -> Result<v1::Step, Error> {
    for (field, text) in [
        ("program", &step.program),
        ("program_digest", &step.program_digest),
        ("job_id", &step.job_id),
        ("step_id", &step.step_id),
        ("machine", &step.machine),
        ("partition", &step.partition),
        ("placement", &step.placement),
    ] {
        check_word(field, text)?;
    }
    check_text("nodes", &step.nodes, MAX_NODES_BYTES)?;
    check_text("note", &step.note, MAX_NOTE_BYTES)?;
    let is_share = |saving: &f64| (-1.0..=1.0).contains(saving);
    let fault = if step.program.is_empty() {
        "the step has no program"
    } else if !(1..=step.rank_count).contains(&step.node_count) {
        "node_count must be from 1 to rank_count"
    } else if !(step.run_seconds.is_finite() && step.run_seconds >= 0.0) {
        "run_seconds must be 0 or more"
    } else if !step.communication_saving.iter().chain(&step.predicted_saving).all(is_share) {
        "a saving must be from -1 to 1"
    } else {
        return Ok(v1::Step {
            treatment: Treatment::named(&step.treatment)?.name().into(),
            ..step
        });
    };
    Err(invalid(fault))
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_file_name_gives_a_profile_a_valid_name() {
        let long = "x".repeat(255);
        for (program, expected) in [
            ("a.out", "a.out"),
            ("-my app+", "my-app-"),
            ("流体", "program"),
            (&long, &long[..100]),
        ] {
            let name = super::profile_name("ada", program, u32::MAX);
            assert_eq!(name, format!("ada:{expected}.4294967295-ranks"));
            crate::names::owned_name(&name).unwrap();
        }
    }
}
