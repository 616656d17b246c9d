//! The groups of an HPE Cray dragonfly, from its nodes' xnames, such as `x1016c2s3b0n1`.

use std::collections::{BTreeMap, HashMap};

use rankwise_formats::machine::Fabric;
use rankwise_topology::Switch;
use rankwise_topology::hostlist::{self, Hostlist};

use crate::{Error, invalid, quoted};

/// An xname does not hold the group, so a site gives a rule: one cabinet, unless it says otherwise.
#[derive(Default)]
pub struct Xnames {
    /// By host, for hosts whose names are no xnames.
    of_host: HashMap<String, String>,
    /// By cabinet, the number of its group among those that the site lists.
    listed: HashMap<u32, usize>,
}

/// The cabinet of a node's xname.
fn cabinet(name: &str) -> Option<u32> {
    let name = hostlist::short_name(name).to_ascii_lowercase();
    let letters: String = name.chars().filter(|c| !c.is_ascii_digit()).collect();
    let (number, _) = name.strip_prefix('x')?.split_once('c')?;
    number.parse().ok().filter(|_| letters == "xcsbn")
}

impl Xnames {
    /// Each of `groups` is a hostlist of cabinets, such as `x[3001-3004]`. Each line of `table` has
    /// a host and its xname, in either order.
    pub fn new(groups: &[String], table: &str) -> Result<Self, Error> {
        let mut xnames = Self::default();
        for (number, group) in groups.iter().enumerate() {
            for name in Hostlist::parse(group)?.hosts() {
                let own = name.strip_prefix(['x', 'X']).and_then(|digits| digits.parse().ok());
                let own = own.ok_or_else(|| {
                    invalid(format!("{} is no cabinet, such as x3001", quoted(&name)))
                })?;
                if xnames.listed.insert(own, number).is_some_and(|other| other != number) {
                    return Err(invalid(format!("cabinet {name} is in two groups")));
                }
            }
        }
        for line in table.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default())
        {
            let words = line.split(|c: char| c.is_whitespace() || ",;:\"".contains(c));
            let (places, hosts): (Vec<&str>, Vec<&str>) =
                words.filter(|word| !word.is_empty()).partition(|word| cabinet(word).is_some());
            // A line with no xname is a title or a header. A host that lacks one is refused later.
            match (&places[..], &hosts[..]) {
                ([], _) | ([_], []) => {}
                ([xname], [host]) => {
                    let host = hostlist::short_name(host).to_ascii_lowercase();
                    let xname = xname.to_ascii_lowercase();
                    if *xnames.of_host.entry(host.clone()).or_insert(xname.clone()) != xname {
                        return Err(invalid(format!("host {} has two xnames", quoted(&host))));
                    }
                }
                _ => {
                    return Err(invalid(format!(
                        "expected a host and its xname, found {}",
                        quoted(line)
                    )));
                }
            }
        }
        Ok(xnames)
    }

    /// A leaf switch for each group, below one root.
    pub(super) fn fabric(&self, hosts: Vec<&String>) -> Result<Fabric, Error> {
        let mut first_cabinets = HashMap::new();
        for (&cabinet, group) in &self.listed {
            let first = first_cabinets.entry(group).or_insert(cabinet);
            *first = cabinet.min(*first);
        }
        let mut by_group: BTreeMap<u32, Vec<&String>> = BTreeMap::new();
        for host in hosts {
            let listed = self.of_host.get(&hostlist::short_name(host).to_ascii_lowercase());
            let own = cabinet(listed.unwrap_or(host)).ok_or_else(|| {
                invalid(format!(
                    "host {} is no xname; give a table of the hosts' xnames",
                    quoted(host)
                ))
            })?;
            let first = self.listed.get(&own).map_or(own, |group| first_cabinets[group]);
            by_group.entry(first).or_default().push(host);
        }
        let group = |(first, mut hosts): (u32, Vec<&String>)| {
            hostlist::sort(&mut hosts);
            Switch {
                name: format!("x{first}"),
                nodes: hostlist::write(&hosts),
                ..Switch::default()
            }
        };
        let mut switches: Vec<Switch> = by_group.into_iter().map(group).collect();
        let names: Vec<&String> = switches.iter().map(|group| &group.name).collect();
        let root = Switch {
            name: "global".into(),
            switches: hostlist::write(&names),
            ..Switch::default()
        };
        switches.push(root);
        Ok(Fabric::Switches(switches))
    }
}
