//! What Slurm tells a running job about its allocation.

use rankwise_topology::hostlist::MAX_HOSTS;
use rankwise_topology::quoted;

use crate::Error;

/// A count for each node, from the form of `SLURM_TASKS_PER_NODE`: `2(x3),1`.
pub fn counts(text: &str) -> Result<Vec<u32>, Error> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (count, times) =
            item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let fits =
            |&(_, times): &(u32, u32)| counts.len() as u64 + u64::from(times) <= MAX_HOSTS.into();
        let parsed = count.trim().parse().ok().zip(times.parse().ok()).filter(fits);
        let (count, times) = parsed.ok_or_else(|| {
            Error(format!("expected counts such as 2(x3),1, found {}", quoted(item)))
        })?;
        counts.resize(counts.len() + times as usize, count);
    }
    Ok(counts)
}

/// From `scontrol --details show job`: hostlists, each with the numbers of the GPUs that the job holds there.
pub fn held_gpus<'a>(details: &'a str, id: &str) -> Vec<(&'a str, String)> {
    let held = |line: &'a str| {
        let mut words = line.split_whitespace();
        let hosts = words.next()?.strip_prefix("Nodes=")?;
        // Such as `gpu:a100:2(IDX:0,3),nic:1(IDX:0)`.
        let resources = words.find_map(|word| word.strip_prefix("GRES="))?.split(')');
        let numbers = resources.filter_map(|resource| {
            let (kind, numbers) = resource.split_once("(IDX:")?;
            let name = kind.rsplit(',').next()?.split(':').next()?;
            (name == "gpu" && numbers.starts_with(|c: char| c.is_ascii_digit())).then_some(numbers)
        });
        Some((hosts, numbers.collect::<Vec<_>>().join(",")))
    };
    lines_of(details, id).filter_map(held).filter(|(_, numbers)| !numbers.is_empty()).collect()
}

/// From `scontrol --details show job`: hostlists, each with the CPUs that the job holds there.
/// Slurm numbers a node's CPUs socket by socket and core by core, not as the OS does.
pub fn held_cpus<'a>(details: &'a str, id: &str) -> Vec<(&'a str, &'a str)> {
    let held = |line| {
        let mut words = str::split_whitespace(line);
        Some((words.next()?.strip_prefix("Nodes=")?, words.next()?.strip_prefix("CPU_IDs=")?))
    };
    lines_of(details, id).filter_map(held).collect()
}

fn lines_of<'a>(details: &'a str, id: &str) -> impl Iterator<Item = &'a str> {
    // The last task of an array has the array's id, for which Slurm prints every task.
    let id_of = |line: &'a str| line.strip_prefix("JobId=")?.split_whitespace().next();
    let own = details.lines().skip_while(move |line| id_of(line) != Some(id)).skip(1);
    own.take_while(move |line| id_of(line).is_none())
}
