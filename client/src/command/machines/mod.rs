//! `machine`.

mod fabric;
mod import;
mod mode;
mod show;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use rankwise::v1;
use rankwise_api::{DescribedMachine, network};
use rankwise_proto::MACHINE_BODY_LIMIT;
use serde_json::{Value, json};

use crate::connection::Daemon;
use crate::documents::{deletion, versions};
use crate::input;
use crate::output::{print, table, warn};

/// Store and read machine descriptions
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  rankwise machine import cluster /etc/slurm
  rankwise machine put cluster cluster.json
  rankwise machine show cluster
  rankwise machine show cluster --host cn07 --to cn42
  rankwise machine mode cluster observe
  rankwise machine get cluster@1 > first.json
  rankwise machine history cluster")]
pub(crate) enum MachineCommand {
    Import(Box<import::Import>),
    /// Store a machine file as the next version of a name
    Put {
        name: String,
        /// A machine file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// Summarise a machine, or say where one of its hosts is
    Show {
        /// NAME or NAME@VERSION; or a file, which has a / or an extension
        #[arg(value_name = "NAME|FILE")]
        name: String,
        /// Show this host: its switches or coordinates, its cores and its devices
        #[arg(long, value_name = "HOST")]
        host: Option<String>,
        /// Also give its distance to this host
        #[arg(long, value_name = "HOST", requires = "host")]
        to: Option<String>,
    },
    Mode(mode::Mode),
    /// Print the file of NAME or NAME@VERSION
    Get {
        name: String,
    },
    /// Print the hosts of NAME or NAME@VERSION, in machine order
    Hosts {
        name: String,
    },
    /// List the machines
    List,
    /// List the Blue Gene/Q machines that need no upload
    Presets,
    /// List the versions of a machine
    History {
        name: String,
    },
    /// Delete a name; its versions stay readable as NAME@VERSION
    Delete {
        name: String,
    },
}

impl MachineCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        match self {
            Self::Import(import) => import.run(daemon, json),
            Self::Mode(mode) => mode.run(daemon, json),
            Self::Put { name, file, reading: Reading { format, topology } } => {
                let content = input::content(&file, MACHINE_BODY_LIMIT)?;
                store(daemon, v1::PutMachineRequest { name, content, format, topology }, json)
            }
            Self::Show { name, host: None, .. } => {
                let stored = match local(&name)? {
                    Some(machine) => machine.to_reply(&name, 0),
                    None => fetch(daemon, &name)?,
                };
                print(&stored, json, show::machine)
            }
            Self::Show { name, host: Some(host), to } => {
                let request = v1::HostRequest { name, host, to: to.unwrap_or_default() };
                let host = match local(&request.name)? {
                    Some(machine) => machine.describe_host(&request)?,
                    None => daemon.read(async |client| client.describe_host(request).await)?,
                };
                print(&host, json, show::host)
            }
            Self::Get { name } => print(&fetch(daemon, &name)?, json, |stored| {
                stored.machine.as_ref().map(as_file).unwrap_or_default()
            }),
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
            Self::List => {
                versions(&daemon.read(async |client| client.list_machines().await)?, json)
            }
            Self::History { name } => {
                versions(&daemon.read(async |client| client.machine_history(&name).await)?, json)
            }
            Self::Delete { name } => {
                deletion(&daemon.write(async |client| client.delete_machine(&name).await)?, json)
            }
        }
    }
}

/// How to read a machine file.
#[derive(clap::Args)]
pub(crate) struct Reading {
    /// native, slurm, slurm-yaml, slurm-nodes, scotch, hwloc, ibnetdiscover or kubernetes [default: by content]
    #[arg(long, value_name = "FORMAT", default_value = "", hide_default_value = true)]
    format: String,
    /// Which of a Slurm file's topologies to read: its name in YAML, or tree, block or ring.
    /// For Kubernetes, the keys of the switches' labels, outermost first [default: Slurm's]
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    topology: String,
}

fn store(daemon: &Daemon, request: v1::PutMachineRequest, json: bool) -> Result<()> {
    let stored = daemon.write(async |client| client.put_machine(request).await)?;
    warn(&stored.warnings);
    print(&stored, json, |stored| format!("{}@{}: {}", stored.name, stored.version, stored.summary))
}

/// The machine, if the word names a file or a preset.
fn local(name: &str) -> Result<Option<DescribedMachine>> {
    let path = Path::new(name);
    if name == "-" || name.contains('/') || (path.extension().is_some() && path.is_file()) {
        return input::machine(path).map(Some);
    }
    Ok(network::preset(name).transpose()?)
}

fn fetch(daemon: &Daemon, name: &str) -> Result<v1::StoredMachine> {
    match network::preset(name) {
        Some(preset) => Ok(preset?.to_reply(name, 0)),
        None => daemon.read(async |client| client.get_machine(name).await),
    }
}

/// The native form, without the empty fields that a reply spells out.
fn as_file(machine: &v1::Machine) -> String {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => {
                fields.retain(|name, field| {
                    ![json!([]), json!(""), json!(false)].contains(field)
                        && (name != "count" || *field != 0)
                });
                fields.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    let mut file = json!(machine);
    prune(&mut file);
    format!("{file:#}")
}
