//! Finds the CPUs of the node that it runs on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rankwise_api::cpu_list;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The parts of a node that hold cores, from the largest down.
pub(crate) const PARTS: [&str; 3] = ["socket", "numa", "l3"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Core {
    /// The OS numbers of its hardware threads.
    pub cpus: Vec<u32>,
    /// For each of [`PARTS`], the lowest CPU of the one that holds it.
    pub parts: [u32; 3],
}

/// The CPUs that this process is bound to.
pub(crate) fn affinity() -> Result<Vec<u32>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32).collect())
}

/// Binds this process to all the CPUs that its cgroup allows, and returns those.
pub(super) fn widen_affinity() -> Result<Vec<u32>> {
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    sched_setaffinity(None, &all)?;
    affinity()
}

pub(crate) fn cores() -> Result<Vec<Core>> {
    cores_below(Path::new("/sys/devices/system/cpu"))
}

/// As hwloc, and so Slurm, orders them: the parts of each socket, NUMA node and cache by their
/// lowest CPU.
fn cores_below(root: &Path) -> Result<Vec<Core>> {
    let online = read_list(&root.join("online"))
        .with_context(|| format!("cannot read {}/online", root.display()))?;
    let mut places: Vec<Place> = online.into_iter().map(|cpu| Place::of(root, cpu)).collect();
    places.sort();
    let core = |threads: &[Place]| Core {
        cpus: threads.iter().map(|own| own.cpu).collect(),
        parts: threads[0].parts,
    };
    Ok(places.chunk_by(|a, b| a.path == b.path).map(core).collect())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The lowest CPU of everything that holds this one, from the largest down to its core.
    path: Vec<u32>,
    cpu: u32,
    parts: [u32; 3],
}

impl Place {
    fn of(root: &Path, cpu: u32) -> Self {
        let own = root.join(format!("cpu{cpu}"));
        let topology = |name: &str| read_list(&own.join("topology").join(name));
        let socket = topology("core_siblings_list");
        let numa = entries(&own).find_map(|node| read_list(&node.join("cpulist")));
        let l3 = read_list(&own.join("cache/index3/shared_cpu_list"));
        let parts = [&socket, &numa, &l3].map(|part| part.as_ref().map_or(0, |cpus| cpus[0]));

        let caches =
            entries(&own.join("cache")).map(|cache| read_list(&cache.join("shared_cpu_list")));
        let others = [socket, topology("die_cpus_list"), topology("cluster_cpus_list"), numa];
        let mut holders: Vec<Vec<u32>> = others.into_iter().chain(caches).flatten().collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.len()));
        holders.dedup();
        holders.push(topology("thread_siblings_list").unwrap_or(vec![cpu]));
        Self { path: holders.iter().map(|holder| holder[0]).collect(), cpu, parts }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_list(path: &Path) -> Option<Vec<u32>> {
    cpu_list::parse(std::fs::read_to_string(path).ok()?.trim()).ok().filter(|cpus| !cpus.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn cores_come_socket_by_socket_whatever_their_os_numbers() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("online"), "0-7\n").unwrap();
        for cpu in 0..8 {
            let folder = root.path().join(format!("cpu{cpu}/topology"));
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("core_siblings_list"), ["0,2,4,6\n", "1,3,5,7\n"][cpu % 2])
                .unwrap();
            std::fs::write(
                folder.join("thread_siblings_list"),
                format!("{},{}\n", cpu % 4, cpu % 4 + 4),
            )
            .unwrap();
        }
        let cores = super::cores_below(root.path()).unwrap();
        let found: Vec<_> = cores.iter().map(|core| (core.parts[0], &core.cpus[..])).collect();
        assert_eq!(found, [(0, &[0, 4][..]), (0, &[2, 6]), (1, &[1, 5]), (1, &[3, 7])]);
    }
}
