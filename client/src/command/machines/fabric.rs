//! What `machine import` can be told of a network beyond its files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rankwise_api::{Speeds, Xnames};

use crate::input::with_file;

#[derive(clap::Args)]
#[command(next_help_heading = "Speeds and dragonflies")]
pub(super) struct FabricOptions {
    /// For all that leaves or enters a node, in GB/s: 12.5 for 100 Gb/s
    #[arg(long, value_name = "GB/S")]
    nic_speed: Option<f64>,
    /// Shared by the messages within a node, in GB/s
    #[arg(long, value_name = "GB/S")]
    memory_speed: Option<f64>,
    /// The speed of a leaf switch's hosts over that of its uplinks, such as 2 or 2:1
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    taper: Option<f64>,
    /// Of each link of a torus, or each cable of a dragonfly, in GB/s
    #[arg(long, value_name = "GB/S")]
    link_speed: Option<f64>,
    /// The cables between each two groups of a dragonfly
    #[arg(long, value_name = "N")]
    global_cables: Option<u32>,
    /// Make a dragonfly of slurm.conf's nodes, with a group for each cabinet of their xnames. FILE
    /// has a line of a host and its xname for hosts with other names
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    xnames: Option<Option<PathBuf>>,
    /// Cabinets that form one group, such as 'x[3001-3004]'; may be repeated
    #[arg(long, value_name = "CABINETS", requires = "xnames")]
    group: Vec<String>,
}

fn ratio(text: &str) -> Result<f64> {
    let (down, up) = text.split_once(':').unwrap_or((text, "1"));
    let number =
        |part: &str| part.trim().parse::<f64>().context("expected a ratio such as 2 or 3:2");
    Ok(number(down)? / number(up)?)
}

impl FabricOptions {
    pub(super) fn speeds(&self) -> Speeds {
        Speeds {
            nic: self.nic_speed,
            memory: self.memory_speed,
            link: self.link_speed,
            taper: self.taper,
            global_cables: self.global_cables,
        }
    }

    pub(super) fn xnames(&self) -> Result<Option<Xnames>> {
        let Some(path) = &self.xnames else { return Ok(None) };
        let read = |path: &PathBuf| with_file(path, |file| Ok(rankwise_api::read_included(file)?));
        let table = path.as_ref().map(read).transpose()?.unwrap_or_default();
        Ok(Some(Xnames::new(&self.group, &table)?))
    }
}
