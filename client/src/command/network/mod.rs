//! The commands about a machine's network.

pub(crate) mod bgq;
pub(crate) mod placed;
pub(crate) mod routes;
pub(crate) mod simulate;

use anyhow::Result;

use crate::output;

/// Prints a reply as JSON, or else the lines, which have tabs between their fields.
fn print_lines(
    reply: &impl serde::Serialize,
    json: bool,
    mut lines: impl Iterator<Item = String>,
) -> Result<()> {
    output::write(None, |out| {
        if json {
            output::json(reply, out)
        } else {
            lines.try_for_each(|line| writeln!(out, "{line}"))
        }
    })
}
