use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::Result;
use rankwise_api::{DescribedMachine, Traffic};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Usage, measure};

/// Pods, switches and nodes, each node with two sockets of eight cores.
pub(crate) fn tree([pods, switches, nodes]: [u32; 3]) -> Value {
    let level = |name, count, cost| json!({"name": name, "count": count, "cost": cost});
    json!({
        "network": {"tree": {"levels": [level("pod", pods, 100), level("switch", switches, 40), level("node", nodes, 20)]}},
        "node": {"levels": [level("socket", 2, 3), level("core", 8, 1)]},
    })
}

pub(crate) fn torus(dims: &[u32], cores: u32) -> Value {
    json!({"network": {"torus": {"dims": dims, "hop_cost": 10}}, "node": {"levels": [{"name": "core", "count": cores, "cost": 1}]}})
}

/// A job, written out as files.
pub(crate) struct Case {
    pub(crate) machine: DescribedMachine,
    pub(crate) traffic: Arc<Traffic>,
    /// The nodes in use, if not all.
    pub(crate) nodes: Option<Vec<u32>>,
    pub(crate) folder: TempDir,
}

pub(crate) struct Answer {
    pub(crate) reply: Value,
    pub(crate) usage: Usage,
}

impl Answer {
    pub(crate) fn cost(&self) -> f64 {
        self.reply["cost"].as_f64().expect("a placement has a cost")
    }

    pub(crate) fn optimal(&self) -> &'static str {
        if self.reply["optimal"] == true { "proven" } else { "unknown" }
    }
}

impl Case {
    pub(crate) fn machine(&self) -> &rankwise_topology::Machine {
        &self.machine.cluster().parts()[0]
    }

    pub(crate) fn new(machine: &Value, traffic: Traffic) -> Result<Self> {
        let folder = TempDir::new()?;
        let machine = machine.to_string();
        std::fs::write(folder.path().join("machine.json"), &machine)?;
        let mut file = BufWriter::new(std::fs::File::create(folder.path().join("traffic.mtx"))?);
        rankwise_api::write_traffic(&traffic, &mut file)?;
        file.flush()?;
        Ok(Self {
            machine: DescribedMachine::read(machine.as_bytes(), "", "")?.0,
            traffic: traffic.into(),
            nodes: None,
            folder,
        })
    }

    /// Gives the job just enough nodes, in short runs with gaps between, as on a busy machine.
    pub(crate) fn fragmented(mut self) -> Self {
        let machine = self.machine();
        let mut random = rand_mt::Mt::new(5);
        let mut free = true;
        let is_free = |_: &u32| {
            free ^= random.next_u32().is_multiple_of(if free { 5 } else { 7 });
            free
        };
        let needed = self.traffic.rank_count().div_ceil(machine.node_types()[0].core_count());
        self.nodes =
            Some((0..machine.node_count()).filter(is_free).take(needed as usize).collect());
        self
    }

    pub(crate) fn place(&self, effort: &str, threads: &str) -> Result<Answer> {
        self.run(&["place", "--effort", effort, "--threads", threads])
    }

    /// Runs a command on the job.
    pub(crate) fn run(&self, command: &[&str]) -> Result<Answer> {
        let mut arguments =
            [command, &["--machine-file", "machine.json", "--traffic", "traffic.mtx", "--json"]]
                .concat();
        let hostlist: Option<String> =
            self.nodes.as_ref().map(|nodes| nodes.iter().map(|node| format!("n{node},")).collect());
        arguments.extend(hostlist.iter().flat_map(|list| ["--nodes", list]));
        let usage = measure(
            &std::env::current_exe()?.with_file_name("rankwise"),
            &arguments,
            self.folder.path(),
        )?;
        Ok(Answer {
            reply: serde_json::from_slice(&std::fs::read(self.folder.path().join("stdout"))?)?,
            usage,
        })
    }
}
