//! Finds the CPUs of the node that it runs on.

use std::path::Path;

use anyhow::{Context, Result};
use rankwise_api::cpu_list;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::node_cpus::NodeCpus;

/// Prints this node's line.
pub(crate) fn report() -> Result<()> {
    let cores = cores(Path::new("/sys/devices/system/cpu"))?;
    // The kernel cuts a request for every CPU down to the job's cgroup.
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let granted = sched_setaffinity(None, &all).and_then(|()| sched_getaffinity(None))?;
    let allowed: Vec<u32> = (0..CpuSet::MAX_CPU).filter(|&cpu| granted.is_set(cpu)).map(|cpu| cpu as u32).collect();
    let node = std::env::var("SLURMD_NODENAME").context("this is for a step of a Slurm job")?;
    crate::output::write(None, |out| writeln!(out, "{}", NodeCpus { cores, allowed }.line(&node)))
}

/// As hwloc, and so Slurm, orders them: the parts of each socket, NUMA node and cache by their lowest CPU.
fn cores(root: &Path) -> Result<Vec<Vec<u32>>> {
    let list =
        |path: &Path| cpu_list::parse(std::fs::read_to_string(path).ok()?.trim()).ok().filter(|cpus| !cpus.is_empty());
    let online = list(&root.join("online")).with_context(|| format!("cannot read {}/online", root.display()))?;
    let place = |cpu: u32| {
        let own = root.join(format!("cpu{cpu}"));
        let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let files =
            ["core_siblings_list", "die_cpus_list", "cluster_cpus_list"].map(|name| own.join("topology").join(name));
        let caches = entries(&own.join("cache")).map(|cache| cache.join("shared_cpu_list"));
        let memories = entries(&own).map(|node| node.join("cpulist"));
        let core = list(&own.join("topology/thread_siblings_list")).unwrap_or(vec![cpu]);
        let mut holders: Vec<Vec<u32>> =
            files.into_iter().chain(caches).chain(memories).filter_map(|path| list(&path)).collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.len()));
        holders.dedup();
        (holders.iter().chain([&core]).map(|holder| holder[0]).collect::<Vec<_>>(), cpu)
    };
    let mut places: Vec<(Vec<u32>, u32)> = online.into_iter().map(place).collect();
    places.sort();
    Ok(places.chunk_by(|a, b| a.0 == b.0).map(|core| core.iter().map(|place| place.1).collect()).collect())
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
            std::fs::write(folder.join("core_siblings_list"), ["0,2,4,6\n", "1,3,5,7\n"][cpu % 2]).unwrap();
            std::fs::write(folder.join("thread_siblings_list"), format!("{},{}\n", cpu % 4, cpu % 4 + 4)).unwrap();
        }
        assert_eq!(super::cores(root.path()).unwrap(), [[0, 4], [2, 6], [1, 5], [3, 7]]);
    }
}
