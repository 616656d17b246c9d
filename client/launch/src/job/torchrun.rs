//! Starts torchrun once on each node of a Slurm job.
//!
//! torchrun numbers its workers node by node, and each takes the GPU of its local rank. So a
//! placement is the order of the nodes, and the order of each node's GPUs.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::launchers::host_file;
use rankwise_proto::v1;

use super::{Job, Mapper, Placed};
use crate::allocation::{Allocation, Width};
use crate::launchers::{Distribution, srun};
use crate::line::LaunchLine;
use crate::plan::{Plan, Ranks, Step};
use crate::slurm::SlurmJob;
use crate::{Environment, Start, Variables, trial};

/// torchrun reads each of its options from a variable too, and its line comes first.
const WITH_NODE_RANK: [&str; 4] =
    ["/bin/sh", "-c", r#"PET_NODE_RANK=$SLURM_PROCID exec "$@""#, "torchrun"];
/// With these, the user says how the nodes find each other, and so what their ranks are.
const RENDEZVOUS_OPTIONS: [&str; 4] = ["rdzv-backend", "rdzv-endpoint", "node-rank", "master-addr"];
/// Below the ports that Linux gives out by itself.
const PORTS: std::ops::Range<u32> = 20_000..30_000;

pub(super) struct Torchrun {
    job: SlurmJob,
    line: LaunchLine,
    /// On each node. Absent if torchrun is to count them in a way of its own.
    workers: Option<u32>,
    own_rendezvous: Option<&'static str>,
    port: String,
}

pub(super) fn is_torchrun(program: &[OsString]) -> bool {
    program.first().is_some_and(|word| Path::new(word).ends_with("torchrun"))
}

/// From torchrun's line or its variable. It is empty for a flag at the end.
fn option(program: &[OsString], environment: &Environment, name: &str) -> Option<String> {
    // What follows the script is the script's.
    let words = program.iter().skip(1).map(|word| word.to_string_lossy());
    let mut words = words.take_while(|word| !word.ends_with(".py"));
    while let Some(word) = words.next() {
        let (typed, value) = word.split_once('=').map_or((&word[..], None), |(a, b)| (a, Some(b)));
        if typed.strip_prefix("--").is_some_and(|typed| typed.replace('_', "-") == name) {
            return Some(
                value
                    .map(String::from)
                    .or_else(|| words.next().map(String::from))
                    .unwrap_or_default(),
            );
        }
    }
    environment.get(&format!("PET_{}", name.to_uppercase().replace('-', "_"))).map(String::from)
}

impl Torchrun {
    /// `line` starts torchrun. Fails, with the reason, if it is not to run once on each node.
    pub(super) fn new(
        line: &LaunchLine,
        environment: &Environment,
        traffic_ranks: impl FnOnce() -> Option<u32>,
    ) -> Result<Self> {
        if !line.is_srun() || !environment.is_slurm_job() {
            bail!(
                "rankwise starts torchrun only with srun in a Slurm job; --format torchrun serves others"
            );
        }
        let job = SlurmJob::new(environment)?;
        let nodes = job.hosts.len() as u32;
        let option = |name| option(&line.program, environment, name);
        let is_all = |count: &str| count.parse() == Ok(nodes);
        let takes_all = option("nnodes").is_none_or(|count| is_all(&count))
            && (nodes == 1 || option("standalone").is_none())
            && ["n ntasks", "N nodes"].iter().all(|names| line.value(names).is_none_or(is_all));
        if !takes_all {
            bail!("torchrun is not to run once on each of the job's nodes");
        }
        let gpus = environment.number("SLURM_GPUS_ON_NODE");
        let workers = match option("nproc-per-node") {
            Some(word) if ["gpu", "auto"].contains(&&word[..]) => gpus,
            Some(word) => word.parse().ok(),
            None => gpus.or_else(|| Some(traffic_ranks()? / nodes)).or(Some(1)),
        };
        let any_port = PORTS.start + getrandom::u32().unwrap_or(0) % (PORTS.end - PORTS.start);
        Ok(Self {
            workers: workers.filter(|&workers| workers > 0),
            own_rendezvous: RENDEZVOUS_OPTIONS.into_iter().find(|name| option(name).is_some()),
            port: option("master-port")
                .or(environment.get("MASTER_PORT").map(String::from))
                .unwrap_or(any_port.to_string()),
            line: line.clone(),
            job,
        })
    }

    /// In the default order.
    pub(super) fn plan(&self, environment: &Environment) -> Plan {
        let nodes = self.job.hosts.len().to_string();
        let mut plan = Plan::of(self.line.clone());
        plan.line.remove(srun::TRAITS.rank_count);
        plan.line.remove(srun::TASKS_PER_NODE);
        plan.line.add(&["-n", &nodes, "--ntasks-per-node=1"]);
        // The one task needs all that the job's tasks on its node would have had.
        srun::unbind(&mut plan);
        srun::hide_cpus_per_task(environment, &mut plan);
        if srun::gpu_binding(&self.line, environment).is_some()
            && let Some(gpus) = environment.get("SLURM_GPUS_ON_NODE")
        {
            ["SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND", "SLURM_GPU_BIND"]
                .iter()
                .for_each(|name| plan.unset(name));
            plan.line.add(&[&format!("--gpus-per-task={gpus}")]);
        }
        plan.line.find_program();
        plan.line.program.splice(..0, WITH_NODE_RANK.map(OsString::from));
        plan.set("PET_NNODES", nodes);
        self.workers.iter().for_each(|workers| plan.set("PET_NPROC_PER_NODE", workers.to_string()));
        if self.own_rendezvous.is_none() {
            plan.set("PET_MASTER_ADDR", &self.job.hosts[0]);
            plan.set("PET_MASTER_PORT", &self.port);
        }
        plan
    }
}

impl Job {
    pub(super) fn place_torchrun(
        &self,
        torchrun: &Torchrun,
        step: Step,
        mapper: &mut dyn Mapper,
        variables: &Variables,
    ) -> Result<Placed> {
        if let Some(option) = torchrun.own_rendezvous {
            bail!("under torchrun's --{option}, rankwise cannot choose the nodes' ranks");
        }
        ensure!(mapper.has_machine(), "give --machine");
        let workers = torchrun.workers.context("--nproc-per-node has no plain number")? as usize;
        let hosts = torchrun.job.hosts_with(&vec![workers as u32; torchrun.job.hosts.len()], None);
        let mut allocation =
            Allocation::new(&hosts.context("there are too many workers")?, Width::EvenShare);
        self.add_gpus(&mut allocation, Some(&torchrun.job), None, mapper)?;
        let distribution = Distribution::Block.name().into();
        let placement = mapper.place(v1::PlaceRequest { distribution, ..allocation.request() })?;
        let placement = allocation.with_own_names(placement)?;
        let of_workers = allocation.ranks_of(&placement)?;
        let of_node = |workers: &[v1::RankDevices]| {
            let mut gpu_numbers = Vec::new();
            for gpu in workers.iter().flat_map(|own| &own.gpu_numbers) {
                if !gpu_numbers.contains(gpu) {
                    gpu_numbers.push(*gpu);
                }
            }
            // All workers get the same variables, and NCCL finds the NIC of each.
            v1::RankDevices { gpu_numbers, nics: Vec::new(), ..workers[0].clone() }
        };
        let nodes = Ranks {
            hosts: of_workers.hosts.iter().step_by(workers).cloned().collect(),
            devices: of_workers.devices.chunks(workers).map(of_node).collect(),
            ..Default::default()
        };

        let mut plan = torchrun.plan(&self.environment);
        plan.replace_hosts(&srun::TRAITS, host_file(&nodes.hosts), &nodes);
        plan.line.add(&["--distribution=arbitrary"]);
        plan.set("SLURM_HOSTFILE", &step.paths.host_file);
        plan.set("SLURM_NTASKS_PER_NODE", "1");
        plan.set("PET_MASTER_ADDR", &nodes.hosts[0]);
        if !nodes.devices.is_empty() {
            plan.bind(&step, &nodes)?;
        }
        plan.export(&self.environment, variables);
        self.write_files(&step, &plan)?;
        if !self.settings.dry_run {
            trial::try_options(&step, &plan)
                .context("srun did not take the placement in a trial")?;
        }
        placement.warnings.iter().for_each(|warning| mapper.warn(warning));
        Ok(Placed {
            start: Start::from(&plan),
            placement: v1::Placement { cpus: Vec::new(), ..placement },
        })
    }
}
