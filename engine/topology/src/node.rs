//! The inside of a node.

use crate::cpu_list::{CpuList, MAX_CPUS};
use crate::{CoreId, Devices, Error, Hierarchy, Level, MAX_CORES, quoted};

/// One level of a node. `counts` gives its members in each member of the level above, or one count
/// for them all.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeLevel {
    pub name: String,
    pub counts: Vec<u32>,
    /// The distance between two cores that first differ at this level.
    pub cost: f64,
}

/// The hardware threads of a node's cores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Threads {
    /// This many on each core, whose OS numbers are not known.
    Each(u32),
    /// By core, their OS numbers.
    Numbered(Vec<Vec<u32>>),
}

/// In bytes a second. A speed that is not known limits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeSpeeds {
    /// For all that leaves the node, and again for all that enters it.
    pub nic: Option<f64>,
    /// Shared by the messages within the node.
    pub memory: Option<f64>,
}

/// A tree over cores, whose branches may differ in size. A core's logical number is its place in
/// the tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    levels: Vec<NodeLevel>,
    /// By level and core: the member that holds it.
    members: Vec<Vec<u16>>,
    cores: u32,
    threads: Threads,
    reserved: Vec<CoreId>,
    speeds: NodeSpeeds,
    devices: Devices,
}

impl From<Hierarchy> for Node {
    fn from(regular: Hierarchy) -> Self {
        let level = |Level { name, count, cost }: &Level| NodeLevel {
            name: name.clone(),
            counts: vec![*count],
            cost: *cost,
        };
        Self::new(regular.levels().iter().map(level).collect(), Threads::Each(1), Vec::new())
            .expect("the hierarchy of a node is valid")
    }
}

impl Node {
    /// `levels` are outermost first. No job gets the `reserved` cores.
    pub fn new(
        levels: Vec<NodeLevel>,
        threads: Threads,
        mut reserved: Vec<CoreId>,
    ) -> Result<Self, Error> {
        let least = |level: &NodeLevel| level.counts.iter().copied().min().unwrap_or(0);
        Hierarchy::node(
            levels
                .iter()
                .map(|l| Level { name: l.name.clone(), count: least(l), cost: l.cost })
                .collect(),
        )?;
        // By level and member: the member above it.
        let mut parents = Vec::<Vec<u16>>::new();
        let mut cores = 1;
        for (index, NodeLevel { name, counts, .. }) in levels.iter().enumerate() {
            if ![1, cores].contains(&counts.len()) {
                return Err(Error(format!(
                    "node level {index} ({}) has {} counts, but the level above it has {cores} \
                     members",
                    quoted(name),
                    counts.len()
                )));
            }
            let each = counts.iter().cycle().take(cores);
            if each.clone().map(|&count| u64::from(count)).sum::<u64>() > MAX_CORES.into() {
                return Err(Error(format!(
                    "the node has more than the limit of {MAX_CORES} cores"
                )));
            }
            parents.push(
                each.enumerate().flat_map(|(at, &count)| vec![at as u16; count as usize]).collect(),
            );
            cores = parents[index].len();
        }
        let mut members = Vec::new();
        let mut member: Vec<u16> = (0..cores).map(|core| core as u16).collect();
        for parent in parents.iter().rev() {
            let above = member.iter().map(|&own| parent[usize::from(own)]).collect();
            members.insert(0, std::mem::replace(&mut member, above));
        }
        check_threads(&threads, cores)?;
        reserved.sort_unstable();
        reserved.dedup();
        if let Some(core) = reserved.last().filter(|core| core.0 as usize >= cores) {
            return Err(Error(format!(
                "core {} is reserved, but the node's cores are 0 to {}",
                core.0,
                cores - 1
            )));
        }
        Ok(Self {
            levels,
            members,
            cores: cores as u32,
            threads,
            reserved,
            speeds: NodeSpeeds::default(),
            devices: Devices::default(),
        })
    }

    pub fn with_speeds(self, speeds: NodeSpeeds) -> Self {
        Self { speeds, ..self }
    }

    /// The caller has checked that the GPUs' cores are the node's.
    pub fn with_devices(self, devices: Devices) -> Self {
        Self { devices, ..self }
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub fn speeds(&self) -> NodeSpeeds {
        self.speeds
    }

    pub fn levels(&self) -> &[NodeLevel] {
        &self.levels
    }

    /// Reserved ones included.
    pub fn core_count(&self) -> u32 {
        self.cores
    }

    pub fn threads(&self) -> &Threads {
        &self.threads
    }

    pub fn cpu_count(&self) -> u32 {
        match &self.threads {
            Threads::Each(each) => each * self.cores,
            Threads::Numbered(by_core) => by_core.iter().map(|cpus| cpus.len() as u32).sum(),
        }
    }

    pub fn reserved(&self) -> &[CoreId] {
        &self.reserved
    }

    /// The cores that a job may get, in rising order.
    pub fn open_cores(&self) -> impl Iterator<Item = CoreId> + '_ {
        (0..self.cores).map(CoreId).filter(|core| self.reserved.binary_search(core).is_err())
    }

    /// A core's OS CPUs. Where the node does not give them, they are taken core by core from
    /// `order`, or else from 0, 1, 2, ...
    pub fn cpus<'a>(
        &'a self,
        core: CoreId,
        order: Option<&'a CpuList>,
    ) -> impl Iterator<Item = u32> + 'a {
        let (numbered, places) = match &self.threads {
            Threads::Numbered(by_core) => (&by_core[core.0 as usize][..], 0..0),
            Threads::Each(each) => (&[][..], core.0 * each..(core.0 + 1) * each),
        };
        let ordered = places.filter_map(move |at| order.map_or(Some(at), |order| order.nth(at)));
        numbered.iter().copied().chain(ordered)
    }

    /// The member of `level`, counted over the whole node, that holds a core.
    #[inline]
    pub fn member(&self, level: usize, core: CoreId) -> u32 {
        self.members[level][core.0 as usize].into()
    }

    /// The outermost level at which two cores differ.
    #[inline]
    pub fn parting(&self, a: CoreId, b: CoreId) -> Option<usize> {
        self.members.iter().position(|member| member[a.0 as usize] != member[b.0 as usize])
    }

    /// The same tree, if the branches of each level are alike.
    pub fn regular(&self) -> Option<Hierarchy> {
        let even = |NodeLevel { name, counts, cost }: &NodeLevel| {
            counts.iter().all(|&count| count == counts[0]).then(|| Level {
                name: name.clone(),
                count: counts[0],
                cost: *cost,
            })
        };
        Hierarchy::node(self.levels.iter().map(even).collect::<Option<_>>()?).ok()
    }

    /// The same node with each hardware thread as a core, half as far from the others of its own as
    /// the nearest core.
    pub(crate) fn by_thread(&self) -> Result<Self, Error> {
        let (counts, threads) = match &self.threads {
            Threads::Each(each) => (vec![*each; self.cores as usize], Threads::Each(1)),
            Threads::Numbered(by_core) => (
                by_core.iter().map(|cpus| cpus.len() as u32).collect(),
                Threads::Numbered(by_core.iter().flatten().map(|&cpu| vec![cpu]).collect()),
            ),
        };
        let core_of: Vec<CoreId> = (0..)
            .zip(&counts)
            .flat_map(|(core, &count)| std::iter::repeat_n(CoreId(core), count as usize))
            .collect();
        let reserved =
            (0..).zip(&core_of).filter(|(_, core)| self.reserved.binary_search(core).is_ok());
        let reserved = reserved.map(|(thread, _)| CoreId(thread)).collect();
        let cost = self.levels.iter().map(|level| level.cost).reduce(f64::min).unwrap_or(0.0) / 2.0;
        Self::new(
            [&self.levels[..], &[NodeLevel { name: "thread".into(), counts, cost }]].concat(),
            threads,
            reserved,
        )
        .map(|node| node.with_speeds(self.speeds).with_devices(self.devices.renumbered(&core_of)))
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.cores as usize * (32 + 2 * self.levels.len()) + self.devices.size_in_bytes()
    }
}

fn check_threads(threads: &Threads, cores: usize) -> Result<(), Error> {
    let by_core = match threads {
        Threads::Each(each) if (1..=MAX_CPUS / cores as u32).contains(each) => return Ok(()),
        Threads::Each(each) => {
            return Err(Error(format!(
                "{each} threads on each core is not from 1 to {}",
                MAX_CPUS / cores as u32
            )));
        }
        Threads::Numbered(by_core) => by_core,
    };
    if by_core.len() != cores {
        return Err(Error(format!(
            "the node has {cores} cores, but gives the CPUs of {}",
            by_core.len()
        )));
    }
    if let Some(core) = by_core.iter().position(Vec::is_empty) {
        return Err(Error(format!("core {core} of the node has no CPU")));
    }
    let mut all = by_core.concat();
    all.sort_unstable();
    match all.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error(format!("CPU {} is in two cores of the node", pair[0]))),
        None => Ok(()),
    }
}
