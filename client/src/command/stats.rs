//! `stats`.

use std::time::Duration;

use anyhow::Result;
use rankwise::v1;
use rankwise_api::counted;
use rankwise_report::savings::{
    PROGRAM_HEADINGS, STEP_HEADINGS, USER_HEADINGS, cut_note, program_row, step_row, totals,
    user_row,
};
use serde_json::json;

use crate::connection::{Daemon, duration};
use crate::output::{print, table};

/// Show what the job steps that really started have saved, by user, program and job
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise stats
  rankwise stats --user ada --program myapp --since 7d
  rankwise stats --job 4711
  rankwise stats --user ada --program myapp --delete

Users see only their own steps.")]
pub(crate) struct Stats {
    /// Only steps that started in this time
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30d")]
    since: Duration,
    /// Only this user's steps
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only steps of the programs with this name
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Only the steps of this Slurm job
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// At most so many lines in each list
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// As an admin: delete these steps, so that a program that was slower is placed again
    #[arg(long, requires = "user", conflicts_with_all = ["since", "job", "limit"])]
    delete: bool,
}

impl Stats {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let [user, program, job_id] =
            [self.user, self.program, self.job].map(Option::unwrap_or_default);
        if self.delete {
            let request = v1::DeleteStepsRequest { user, program };
            let deleted = daemon.write(async |client| client.delete_steps(request).await)?;
            return print(&deleted, json, |own| {
                format!("deleted {}", counted(own.count as usize, "step"))
            });
        }
        let request = v1::StepsRequest {
            window_seconds: Some(self.since.as_secs().try_into().unwrap_or(u32::MAX)),
            user,
            program,
            job_id,
            page_size: Some(self.limit),
            ..Default::default()
        };
        let (savings, steps) = daemon.read(async |client| {
            Ok((client.get_savings(request.clone()).await?, client.list_steps(request).await?))
        })?;
        let mut all = json!(savings);
        all["steps"] = json!(steps.steps);
        print(&all, json, |_| in_words(&savings, &steps))
    }
}

fn in_words(savings: &v1::Savings, steps: &v1::StepList) -> String {
    let totals = totals(&savings.launched.clone().unwrap_or_default());
    let mut text = table(&totals.map(|(name, value, remark)| [name.into(), value, remark]));
    let v1::Savings { slower, programs, users, .. } = savings;
    text += &list(
        "Slower when placed, and so left alone.",
        PROGRAM_HEADINGS,
        slower.iter().map(program_row),
    );
    let title =
        format!("Programs that gain most. {}", cut_note(programs.len(), savings.program_count));
    text += &list(&title, PROGRAM_HEADINGS, programs.iter().map(program_row));
    let title = format!("Users. {}", cut_note(users.len(), savings.user_count));
    text += &list(&title, USER_HEADINGS, users.iter().map(user_row));
    let title = if steps.next_page_token.is_empty() {
        "Steps."
    } else {
        "The newest steps. --limit shows more."
    };
    text + &list(title, STEP_HEADINGS, steps.steps.iter().map(step_row))
}

/// Empty if there are no rows.
fn list<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let headings = headings.map(|heading| heading.trim_start_matches('#').to_uppercase());
    let rows: Vec<_> = std::iter::once(headings).chain(rows).collect();
    format!("\n\n{}\n{}", title.trim_end(), table(&rows))
}
