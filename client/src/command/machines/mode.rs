//! `machine mode`.

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::steps::Settings;

use crate::connection::Daemon;
use crate::output::{print, tell};

/// Print or set what the Slurm hook does with a machine's jobs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise machine mode cluster
  rankwise machine mode cluster observe
  rankwise machine mode cluster on --partition large
  rankwise machine mode cluster on --control 10%")]
pub(crate) struct Mode {
    name: String,
    /// With observe, programs are recorded and savings predicted, but no rank moves. With inherit, a
    /// partition follows its machine again
    #[arg(value_parser = ["off", "observe", "on", "inherit"], ignore_case = true)]
    mode: Option<String>,
    /// Of this Slurm partition only
    #[arg(long, short, value_name = "NAME")]
    partition: Option<String>,
    /// Leave this share of steps in the default order, by chance, to measure what placing saves
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "partition")]
    control: Option<f64>,
    /// Place a step only if it is predicted to save this share of its run time [at first: 1%]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "partition")]
    least_saving: Option<f64>,
}

fn share(text: &str) -> Result<f64> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>()? / 100.0,
        None => text.trim().parse()?,
    };
    ensure!((0.0..=1.0).contains(&share), "give a share such as 10% or 0.1");
    Ok(share)
}

impl Mode {
    pub(super) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let Self { name, mode, partition, control: control_share, least_saving } = self;
        let partition = partition.unwrap_or_default();
        let reply = if mode.is_some() || control_share.or(least_saving).is_some() {
            let mode = mode.unwrap_or_default();
            let request = v1::SetModeRequest { name, partition, mode, control_share, least_saving };
            daemon.write(async |client| client.set_mode(request).await)?
        } else {
            daemon
                .read(async |client| client.get_mode(v1::ModeRequest { name, partition }).await)?
        };
        let settings = Settings(reply.settings.clone().unwrap_or_default());
        let has_only_a_mode =
            Settings(v1::HookSettings { mode: "off".into(), ..settings.0.clone() })
                == Settings::default();
        if !json && !has_only_a_mode {
            tell(&format!("the machine's settings are: {}", settings.summary()));
        }
        print(&reply, json, |reply| reply.mode.clone())
    }
}
