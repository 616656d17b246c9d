//! The file in which a user or a scheduler lists a job's hosts: Open MPI's hostfile, Hydra's
//! machine file, and `PBS_NODEFILE`.

use std::collections::HashMap;

use rankwise_placement::MAX_RANKS;
use rankwise_topology::hostlist::MAX_HOSTS;
use rankwise_topology::quoted;

use crate::{Error, Text};

/// A host of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    /// The ranks that it takes. Absent if the file names it once, with no count.
    pub slots: Option<u32>,
}

/// The hosts in the order of their first lines. A host's lines add up, and one with no count adds
/// one slot.
pub fn read(text: Text) -> Result<Vec<Host>, Error> {
    let mut hosts: Vec<Host> = Vec::new();
    let mut index_of: HashMap<String, usize> = HashMap::new();
    text.lines(|_, line| {
        let Some(host) = read_line(&String::from_utf8_lossy(line))? else { return Ok(()) };
        if let Some(&index) = index_of.get(&host.name) {
            let slots = hosts[index].slots.unwrap_or(1) + host.slots.unwrap_or(1);
            hosts[index].slots = Some(within_limit(slots)?);
        } else if hosts.len() < MAX_HOSTS as usize {
            index_of.insert(host.name.clone(), hosts.len());
            hosts.push(host);
        } else {
            return Err(format!("more than the limit of {MAX_HOSTS} hosts"));
        }
        Ok(())
    })?;
    hosts.retain(|host| host.slots != Some(0));
    if hosts.is_empty() {
        return Err(Error("the file lists no host with a slot".into()));
    }
    Ok(hosts)
}

/// `None` for a comment.
fn read_line(line: &str) -> Result<Option<Host>, String> {
    let code = line.split('#').next().unwrap_or_default();
    let mut words =
        code.split(|c: char| c.is_whitespace() || c == '=').filter(|word| !word.is_empty());
    let Some(first) = words.next() else { return Ok(None) };
    let (name, mut slots) = match first.split_once(':') {
        Some((name, slots)) => (name, Some(count(slots)?)),
        None => (first, None),
    };
    let is_host_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_host_name) {
        return Err(format!(
            "{} is not one host's name; write a host on each line, as in cn01 slots=4",
            quoted(first)
        ));
    }
    let mut max_slots = None;
    while let Some(key) = words.next() {
        let setting = match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => &mut slots,
            "max_slots" => &mut max_slots,
            _ => {
                return Err(format!(
                    "expected slots=N or max_slots=N after the host, found {}",
                    quoted(key)
                ));
            }
        };
        if setting.replace(count(words.next().unwrap_or_default())?).is_some() {
            return Err(format!("{name} has two counts of slots on one line"));
        }
    }
    Ok(Some(Host { name: name.into(), slots: slots.or(max_slots) }))
}

fn count(text: &str) -> Result<u32, String> {
    within_limit(text.parse().map_err(|_| format!("{} is not a number of slots", quoted(text)))?)
}

fn within_limit(slots: u32) -> Result<u32, String> {
    if slots > MAX_RANKS {
        Err(format!("a host has more than the limit of {MAX_RANKS} slots"))
    } else {
        Ok(slots)
    }
}
