//! `machine` and `traffic`: the documents that the daemon stores.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use rankwise::v1;
use rankwise_api::network;
use rankwise_proto::{MACHINE_BODY_LIMIT, TRAFFIC_BODY_LIMIT};
use serde_json::json;

use crate::connection::Daemon;
use crate::input::{self, TrafficOptions};
use crate::output::{self, headed_table, print, table};

/// Store and read machine descriptions
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  rankwise machine put cluster cluster.json
  rankwise machine get cluster@1 > first.json
  rankwise machine history cluster")]
pub(crate) enum MachineCommand {
    /// Store a machine file as the next version of a name
    Put {
        name: String,
        /// A machine file, or - for standard input
        file: PathBuf,
    },
    /// Print the file of NAME or NAME@VERSION
    Get { name: String },
    /// Print the hosts of NAME or NAME@VERSION, in machine order
    Hosts { name: String },
    /// List the machines
    List,
    /// List the Blue Gene/Q machines that need no upload
    Presets,
    /// List the versions of a machine
    History { name: String },
    /// Delete a name; its versions stay readable as NAME@VERSION
    Delete { name: String },
}

impl MachineCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        match self {
            Self::Put { name, file } => {
                let content = input::content(&file, MACHINE_BODY_LIMIT)?;
                let request = v1::PutMachineRequest { name, content, ..Default::default() };
                let stored = daemon.write(async |client| client.put_machine(request).await)?;
                print(&stored, json, |stored| format!("{}@{}: {}", stored.name, stored.version, stored.summary))
            }
            Self::Get { name } => {
                let stored = match network::preset(&name) {
                    Some(preset) => preset?.to_reply(&name, 0),
                    None => daemon.read(async |client| client.get_machine(&name).await)?,
                };
                print(&stored, json, |stored| {
                    serde_json::to_string_pretty(&stored.machine).expect("a stored machine is JSON")
                })
            }
            Self::Hosts { name } => {
                let hosts = daemon.read(async |client| client.hosts(&name).await)?;
                print(&json!({"hosts": hosts}), json, |_| hosts.join("\n"))
            }
            Self::Presets => print(&network::list_presets(), json, |list| {
                table(
                    &list
                        .presets
                        .iter()
                        .map(|preset| [preset.name.clone(), preset.summary.clone()])
                        .collect::<Vec<_>>(),
                )
            }),
            Self::List => versions(&daemon.read(async |client| client.list_machines().await)?, json),
            Self::History { name } => versions(&daemon.read(async |client| client.machine_history(&name).await)?, json),
            Self::Delete { name } => deletion(&daemon.write(async |client| client.delete_machine(&name).await)?, json),
        }
    }
}

/// Store and read traffic profiles
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  mkdir profile
  mpirun --mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 \\
         --mca pml_monitoring_filename profile/myapp ./myapp
  rankwise traffic put myapp profile/
  rankwise traffic get myapp > myapp.mtx")]
pub(crate) enum TrafficCommand {
    /// Store traffic as the next version of a name
    Put {
        name: String,
        /// A traffic file (plain or gzip, - for standard input), or a folder of .prof files
        file: PathBuf,
        #[command(flatten)]
        reading: TrafficOptions,
    },
    /// Print NAME or NAME@VERSION as a Matrix Market file, or with --json its size
    Get { name: String },
    /// List the profiles
    List,
    /// List the versions of a profile
    History { name: String },
    /// Delete a name; its versions stay readable as NAME@VERSION
    Delete { name: String },
}

impl TrafficCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        match self {
            Self::Put { name, file, reading } => {
                let mut request = v1::PutTrafficRequest { name, rank_count: reading.ranks, ..Default::default() };
                if file.is_dir() {
                    rankwise_api::write_traffic(&reading.read(&file)?, &mut request.content)?;
                } else {
                    request.content = input::content(&file, TRAFFIC_BODY_LIMIT)?;
                    request.format = reading.traffic_format.unwrap_or_default();
                }
                let stored = daemon.write(async |client| client.put_traffic(request).await)?;
                output::warn(&stored.warnings);
                print(&stored, json, |v1::StoredTraffic { name, version, rank_count, total_bytes, .. }| {
                    format!("{name}@{version}: {rank_count} ranks, {total_bytes:.0} bytes")
                })
            }
            Self::Get { name } if json => {
                let stored = daemon.read(async |client| client.get_traffic(&name).await)?;
                output::write(None, |out| output::json(&stored, out))
            }
            Self::Get { name } => {
                let file = daemon.read(async |client| client.get_traffic_file(&name).await)?;
                output::write(None, |out| out.write_all(&file.content))
            }
            Self::List => versions(&daemon.read(async |client| client.list_traffic().await)?, json),
            Self::History { name } => versions(&daemon.read(async |client| client.traffic_history(&name).await)?, json),
            Self::Delete { name } => deletion(&daemon.write(async |client| client.delete_traffic(&name).await)?, json),
        }
    }
}

pub(crate) fn versions(versions: &[v1::Version], json: bool) -> Result<()> {
    let header = ["NAME", "VERSION", "WRITTEN", "BY", "CONTENT"];
    let row = |version: &v1::Version| {
        let content = if version.deleted { "deleted" } else { &version.summary };
        [&version.name, &version.version.to_string(), &version.created, &version.author, content].map(String::from)
    };
    print(&json!({"versions": versions}), json, |_| headed_table(header, versions.iter().map(row)))
}

pub(crate) fn deletion(version: &v1::Version, json: bool) -> Result<()> {
    print(version, json, |version| format!("{}@{}: deleted", version.name, version.version))
}
