//! How much memory the daemon can have.

use std::fs::read_to_string;
use std::path::Path;

/// The host's, or less where a container or a service manager sets a limit.
pub(crate) fn available() -> u64 {
    let host = rustix::system::sysinfo();
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    limits(&groups, Path::new("/sys/fs/cgroup"))
        .fold(host.totalram * u64::from(host.mem_unit), u64::min)
}

/// Those of the process's control groups and of all above them, in either version of the kernel's
/// interface.
fn limits(groups: &str, mount: &Path) -> impl Iterator<Item = u64> {
    let of_group = |line| match str::splitn(line, 3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    };
    groups.lines().filter_map(of_group).flat_map(|(top, group, file)| {
        let limit = move |folder: &Path| {
            read_to_string(top.join(folder).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_limit_counts_wherever_it_stands_above_the_process() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("memory.max", "900"),
            ("system.slice/memory.max", "600"),
            ("system.slice/d.service/memory.max", "max"),
            ("system.slice/other.service/memory.max", "1"),
            ("memory/memory.limit_in_bytes", "300"),
        ] {
            std::fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.path().join(file), format!("{limit}\n")).unwrap();
        }
        let least = |groups| super::limits(groups, mount.path()).min();
        assert_eq!(least("0::/system.slice/d.service\n"), Some(600));
        assert_eq!(least("0::/\n"), Some(900));
        // A container's own group is mounted at the top, under none of the host's names.
        assert_eq!(least("5:cpu,cpuacct:/system.slice\n4:memory:/docker/ab12\n"), Some(300));
        assert_eq!(least(""), None);
    }
}
