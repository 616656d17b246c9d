//! `machine import`: a machine from the files that a site has.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::{
    DeviceFile, DeviceOptions, Imported, NodeFile, OtherTopology, SlurmNodes, names, quoted,
};

use super::fabric::FabricOptions;
use super::store;
use crate::connection::Daemon;
use crate::input::with_file;
use crate::output;

/// The most bytes in all included files together.
const MAX_INCLUDED: usize = 64 << 20;

/// Make a machine from Slurm's and hwloc's files, and store it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise machine import cluster /etc/slurm
  rankwise machine import cluster topology.conf --node-type 'cn[01-64]=cpu.xml' --node-type 'gpu[1-4]=gpu.xml'
  rankwise machine import cluster /etc/slurm --nic-speed 25 --taper 2
  rankwise machine import cluster /etc/slurm --node-type node.xml --devices topo.txt --rails
  kubectl get nodes -o json | rankwise machine import cluster -
  ibnetdiscover | rankwise machine import cluster - --slurm-conf /etc/slurm/slurm.conf
  scontrol show topology | rankwise machine import cluster - --slurm-conf /etc/slurm/slurm.conf")]
pub(crate) struct Import {
    /// The name to store it under; `rankwise run` looks for Slurm's ClusterName
    name: String,
    /// A topology file (- for standard input), or Slurm's configuration folder
    file: PathBuf,
    /// Take the nodes' cores from this file's NodeName lines [default: a slurm.conf beside FILE]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
    /// The output of `lstopo node.xml` on one of these hosts, or with no hostlist on any; may be
    /// repeated
    #[arg(long, value_name = "[HOSTLIST=]FILE")]
    node_type: Vec<String>,
    /// GPUs and NICs from NCCL's topology XML, `nvidia-smi topo -m` or a gres.conf; may be repeated
    /// [default: a gres.conf beside slurm.conf]
    #[arg(long, value_name = "[HOSTLIST=]FILE")]
    devices: Vec<String>,
    /// NICs that are not on the fabric, such as those for storage
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude_nic: Vec<String>,
    /// The fabric is rail-optimised: below each leaf of the topology, each GPU's NIC has a switch of
    /// its own
    #[arg(long)]
    rails: bool,
    #[command(flatten)]
    reading: super::Reading,
    #[command(flatten)]
    fabric: FabricOptions,
    /// The rule set that the machine's jobs use [default: that of the newest stored version]
    #[arg(long, value_name = "NAME")]
    rule_set: Option<String>,
    /// Write the machine to this file (- for standard output), and do not store it
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Import {
    pub(super) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let Imported { machine, warnings, others } = self.read()?;
        output::warn(&warnings);
        let mut description =
            v1::Machine { name: self.name.clone(), ..machine.description().clone() };
        description.rule_set = self.rule_set.clone().or(description.rule_set);
        if let Some(path) = &self.output {
            output::write(Some(path), |out| writeln!(out, "{}", super::as_file(&description)))?;
            output::tell(&machine.summary());
            for other in &others {
                warn_of_left_out(other, "write that with --topology to a file of its own");
            }
            return Ok(());
        }
        if description.rule_set.is_none() {
            // A change to the network should not take the rules from its jobs.
            let newest =
                daemon.read(async |client| match client.get_machine(&self.name).await {
                    Err(error) if error.kind() == rankwise::ErrorKind::NotFound => Ok(None),
                    found => found.map(|found| found.machine),
                })?;
            description.rule_set = newest.and_then(|newest| newest.rule_set);
        }
        description.rule_set.take_if(|name| name.is_empty());
        if let Some(name) = &description.rule_set
            && let Err(error) = daemon.read(async |client| client.get_rule_set(name).await)
        {
            output::warn(&[format!(
                "{error:#}; until that is mended, the machine's jobs start with no rules"
            )]);
        }
        for other in others {
            if let Some(name) = self.store_other(daemon, &other)? {
                let partitions = other.partitions.into_iter();
                description.partitions.extend(partitions.map(|own| (own, name.clone())));
            }
        }
        let content = serde_json::to_vec(&description)?;
        store(
            daemon,
            v1::PutMachineRequest { name: self.name, content, ..Default::default() },
            json,
        )
    }

    /// Stores the machine of some partitions, and gives its name and version.
    fn store_other(&self, daemon: &Daemon, other: &OtherTopology) -> Result<Option<String>> {
        let name = format!("{}.{}", self.name, other.name);
        let (machine, warnings) = match (&other.machine, &names::plain_name(&name, "machine")) {
            (Ok(found), Ok(_)) => found,
            (Err(error), _) | (_, Err(error)) => {
                warn_of_left_out(other, &error.to_string());
                return Ok(None);
            }
        };
        let description = v1::Machine { name: name.clone(), ..machine.description().clone() };
        let content = serde_json::to_vec(&description)?;
        let request = v1::PutMachineRequest { name: name.clone(), content, ..Default::default() };
        let stored = daemon.write(async |client| client.put_machine(request).await)?;
        output::warn(&warnings.iter().map(|own| format!("{name}: {own}")).collect::<Vec<_>>());
        let pinned = format!("{name}@{}", stored.version);
        let partitions = other.partitions.join(", ");
        output::tell(&format!("{pinned}, for jobs in {partitions}: {}", stored.summary));
        Ok(Some(pinned))
    }

    fn read(&self) -> Result<Imported> {
        let folder = if self.file.is_dir() {
            &self.file
        } else {
            self.file.parent().unwrap_or(Path::new(""))
        };
        let beside = |name: &str| {
            Some(folder.join(name)).filter(|path| self.file != Path::new("-") && path.is_file())
        };
        let included = Cell::new(0);
        let include = |first: &Path, from: Option<&str>, name: &str| {
            let path = included_path(first, from, name);
            let read = File::open(&path).map_err(|error| error.to_string());
            let text = read.and_then(|file| {
                rankwise_api::read_included(file).map_err(|error| error.to_string())
            });
            let text =
                text.map_err(|cause| format!("cannot include {}: {cause}", path.display()))?;
            included.set(included.get() + text.len());
            match included.get() {
                ..=MAX_INCLUDED => Ok((path.display().to_string(), text)),
                _ => {
                    Err(format!("the included files pass the limit of {} MiB", MAX_INCLUDED >> 20))
                }
            }
        };
        let slurm_conf = self.slurm_conf.clone().or_else(|| beside("slurm.conf"));
        let read_nodes = |path: &PathBuf| {
            with_file(path, |file| {
                Ok(SlurmNodes::read(file, &|from, name| include(path, from, name))?)
            })
        };
        let slurm_nodes = slurm_conf.as_ref().map(read_nodes).transpose()?;

        // As in Slurm, topology.yaml comes first, and topology.conf counts only for a plugin that
        // reads it.
        let mut file = self.file.clone();
        if file.is_dir() || file.ends_with("slurm.conf") {
            let has_plugin = slurm_nodes.as_ref().is_some_and(SlurmNodes::has_topology_plugin);
            let mut found = beside("topology.yaml");
            if found.is_none() && (has_plugin || slurm_conf.is_none()) {
                found = beside("topology.conf");
            }
            ensure!(
                found.is_some() || !has_plugin,
                "slurm.conf names a TopologyPlugin, but there is no topology.conf beside it"
            );
            ensure!(
                found.is_some() || slurm_conf.is_some(),
                "{}: no topology.yaml, topology.conf or slurm.conf",
                file.display()
            );
            file = found.or(slurm_conf.clone()).unwrap_or(file);
        }
        // By its content, a slurm.conf of only Include lines could be a topology.conf.
        let format = match self.reading.format.as_str() {
            "" if slurm_conf.as_ref() == Some(&file) => "slurm-nodes",
            named => named,
        };
        let gres_conf = slurm_conf.as_ref().map(|path| path.with_file_name("gres.conf"));
        let gres_conf = gres_conf.filter(|path| path.is_file() && self.devices.is_empty());
        output::tell(&match slurm_conf.filter(|path| *path != file) {
            Some(path) => format!("Reading {} and {}.", file.display(), path.display()),
            None => format!("Reading {}.", file.display()),
        });
        let node_file = |option: &String| {
            let (hosts, path) = hosts_and_path(option);
            with_file(path, |file| Ok((hosts, NodeFile::read(file)?)))
        };
        let device_file = |option: &String| {
            let (hosts, path) = hosts_and_path(option);
            with_file(path, |file| {
                Ok(DeviceFile::read(file, hosts, &|from, name| include(path, from, name))?)
            })
        };
        let mut device_files: Vec<_> =
            self.devices.iter().map(device_file).collect::<Result<_>>()?;
        if let Some(path) = &gres_conf {
            // Nobody asked for this file, so a fault in it does not stop the import.
            match with_file(path, |file| {
                Ok(DeviceFile::read_gres(file, &|from, name| include(path, from, name))?)
            }) {
                Ok(file) => device_files.push(file),
                Err(error) => output::warn(&[format!("{error:#}; the file is left out")]),
            }
        }
        let import = rankwise_api::Import {
            format,
            topology: &self.reading.topology,
            include: Some(&|from, name| include(&file, from, name)),
            slurm_nodes,
            devices: DeviceOptions {
                files: device_files,
                excluded_nics: self.exclude_nic.clone(),
                has_rails: self.rails,
            },
            speeds: self.fabric.speeds(),
            xnames: self.fabric.xnames()?,
            control: None,
            node_files: self.node_type.iter().map(node_file).collect::<Result<_>>()?,
        };
        with_file(&file, |opened| Ok(import.read(opened)?))
    }
}

/// From `[HOSTLIST=]FILE`.
fn hosts_and_path(option: &str) -> (Option<String>, &Path) {
    option
        .split_once('=')
        .map_or((None, option.as_ref()), |(hosts, path)| (Some(hosts.into()), path.as_ref()))
}

fn warn_of_left_out(other: &OtherTopology, reason: &str) {
    output::warn(&[format!(
        "partition {} uses the topology {}, which is left out: {reason}",
        quoted(&other.partitions.join(",")),
        quoted(&other.name)
    )]);
}

/// Slurm 23.02 and later look for a relative `Include` beside the first file, even if an included
/// file has the line. Earlier versions look beside the file that has the line.
fn included_path(first: &Path, from: Option<&str>, name: &str) -> PathBuf {
    let beside = |file: &Path| file.with_file_name("").join(name);
    match from.map(|from| beside(Path::new(from))) {
        Some(nested) if nested.exists() && !beside(first).exists() => nested,
        _ => beside(first),
    }
}
