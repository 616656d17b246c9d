//! A whole description: one machine, or several tori with no link between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::hostlist::{Budget, Hostlist, MAX_HOSTS, short_name};
use crate::machine::unknown_host;
use crate::{Cabling, Error, Hosts, MAX_CORES, Machine, Network, Node, NodeId, quoted};

/// The most kinds of node beside the usual one, and the most cores in one node of each.
pub const MAX_NODE_TYPES: usize = 255;
pub const MAX_TYPE_CORES: u32 = 4 * MAX_CORES;
const MAX_PARTS: usize = 1 << 16;

/// All that one description holds: one network, or several tori with no link between them.
#[derive(Debug)]
pub struct Cluster {
    parts: Vec<Machine>,
    /// Each host's part, if there are several.
    part_of: BTreeMap<String, u32>,
}

impl Cluster {
    /// Each of the `others` is for the hosts of a hostlist, and the rest are `usual`.
    pub fn new(
        networks: Vec<(Network, Hosts)>,
        usual: Node,
        others: Vec<(&str, Node)>,
    ) -> Result<Self, Error> {
        if !(1..=MAX_PARTS).contains(&networks.len()) {
            return Err(Error(format!(
                "the machine has {} tori; it must have from 1 to {MAX_PARTS}",
                networks.len()
            )));
        }
        let mut part_of = BTreeMap::new();
        let hosts = networks.iter().map(|(_, hosts)| hosts);
        if (networks.len() > 1 || !others.is_empty())
            && hosts.map(|h| u64::from(h.count())).sum::<u64>() > MAX_HOSTS.into()
        {
            return Err(Error(format!(
                "with node types or several tori, a machine has at most {MAX_HOSTS} hosts"
            )));
        }
        // The hosts of a single network need no index.
        let indexed = if networks.len() > 1 { &networks[..] } else { &[] };
        for (part, (_, hosts)) in (0..).zip(indexed) {
            for host in (0..hosts.count()).map(|index| hosts.name(index)) {
                if part_of.insert(host.clone(), part).is_some() {
                    return Err(Error(format!("host {} is in two tori or rings", quoted(&host))));
                }
            }
        }
        let type_of = assign(&networks, &part_of, others.iter().map(|&(hosts, _)| hosts))?;
        let types: Arc<[Node]> =
            std::iter::once(usual).chain(others.into_iter().map(|(_, node)| node)).collect();
        let part = |((network, hosts), type_of)| {
            Machine::of_types(network, hosts, Arc::clone(&types), type_of)
        };
        Ok(Self { parts: networks.into_iter().zip(type_of).map(part).collect(), part_of })
    }

    /// With one for each part.
    pub fn with_cabling(self, cablings: Vec<Cabling>) -> Result<Self, Error> {
        let parts = self.parts.into_iter().zip(cablings).map(|(part, own)| part.with_cabling(own));
        Ok(Self { parts: parts.collect::<Result<_, _>>()?, ..self })
    }

    /// The same cluster with each hardware thread as a core.
    pub fn by_thread(&self) -> Result<Self, Error> {
        let types: Arc<[Node]> =
            self.node_types().iter().map(Node::by_thread).collect::<Result<_, _>>()?;
        let parts = self.parts.iter().map(|part| part.with_types(Arc::clone(&types))).collect();
        Ok(Self { parts, part_of: self.part_of.clone() })
    }

    pub fn parts(&self) -> &[Machine] {
        &self.parts
    }

    /// The usual type first.
    pub fn node_types(&self) -> &[Node] {
        self.parts[0].node_types()
    }

    pub fn node_count(&self) -> u32 {
        self.parts.iter().map(Machine::node_count).sum()
    }

    /// The machine, for work on a network that has a host at each place.
    pub fn whole(&self) -> Result<&Machine, Error> {
        match &self.parts[..] {
            [only] if only.node_count() == only.network().node_count() => Ok(only),
            [_] => Err(Error(
                "this needs a host at every place of the torus, but some are empty".into(),
            )),
            parts => {
                Err(Error(format!("this needs a machine of one torus, not of {}", parts.len())))
            }
        }
    }

    /// A host's part, and its node in it. As in Open MPI, a name with a domain and the same name
    /// without one are the same host.
    pub fn locate(&self, host: &str) -> Result<(usize, NodeId), Error> {
        if let Some(found) = self.find(host).or_else(|| self.find(short_name(host))) {
            return Ok(found);
        }
        let mut found = self.with_domain(host).filter_map(|name| self.find(name));
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(another)) => {
                let [one, another] =
                    [one, another].map(|(part, at)| self.parts[part].host_name(at));
                Err(Error(format!("host {} could be {one} or {another}", quoted(host))))
            }
            (None, _) => {
                let last = &self.parts[self.parts.len() - 1];
                Err(unknown_host(host, self.parts[0].hosts(), last.hosts()))
            }
        }
    }

    /// The hosts that have this short name and a domain.
    fn with_domain(&self, short: &str) -> impl Iterator<Item = &str> {
        let start = format!("{short}.");
        let of_any_part = self.part_of.range(start.clone()..).map(|(name, _)| name.as_str());
        let of_only_part = self.parts[0].hosts().names_from(start.clone());
        let names: Box<dyn Iterator<Item = &str>> =
            if self.parts.len() > 1 { Box::new(of_any_part) } else { Box::new(of_only_part) };
        names.take_while(move |name| name.starts_with(&start) && short_name(name) != *name)
    }

    fn find(&self, host: &str) -> Option<(usize, NodeId)> {
        let part = self.part_of.get(host).map_or(0, |&part| part as usize);
        let hosts = self.parts[part].hosts();
        Some((part, hosts.node(hosts.find(host)?)))
    }

    /// By part: the nodes of a hostlist in machine order, each once.
    pub fn nodes_of(&self, hostlist: &Hostlist) -> Result<Vec<Vec<NodeId>>, Error> {
        let mut nodes = vec![Vec::new(); self.parts.len()];
        for host in hostlist.hosts() {
            let (part, node) = self.locate(&host)?;
            nodes[part].push(node);
        }
        for nodes in &mut nodes {
            nodes.sort_unstable();
            nodes.dedup();
        }
        Ok(nodes)
    }

    /// The hosts in machine order, from this position on.
    pub fn hosts_from(&self, mut first: u32) -> impl Iterator<Item = String> + '_ {
        self.parts.iter().map(Machine::hosts).flat_map(move |hosts| {
            let skipped = first.min(hosts.count());
            first -= skipped;
            (skipped..hosts.count()).map(|index| hosts.name(index))
        })
    }

    /// Roughly the memory that this value holds.
    pub fn size_in_bytes(&self) -> usize {
        let types: usize = self.node_types().iter().map(Node::size_in_bytes).sum();
        types
            + 80 * self.part_of.len()
            + self.parts.iter().map(Machine::size_in_bytes).sum::<usize>()
    }
}

/// By part and host: 0, or the number from 1 of the hostlist that names it.
fn assign<'a>(
    networks: &[(Network, Hosts)],
    part_of: &BTreeMap<String, u32>,
    hostlists: impl ExactSizeIterator<Item = &'a str>,
) -> Result<Vec<Vec<u8>>, Error> {
    if hostlists.len() > MAX_NODE_TYPES {
        return Err(Error(format!(
            "the machine has more than the limit of {MAX_NODE_TYPES} node types"
        )));
    }
    let each = |(_, hosts): &(Network, Hosts)| {
        vec![0; if hostlists.len() == 0 { 1 } else { hosts.count() as usize }]
    };
    let mut type_of: Vec<_> = networks.iter().map(each).collect();
    let mut budget = Budget::default();
    for (number, hostlist) in (1..=u8::MAX).zip(hostlists) {
        for host in budget.spend(Hostlist::parse(hostlist)?)?.hosts() {
            let part = part_of.get(&host).map_or(0, |&part| part as usize);
            let unknown = || {
                Error(format!("a node type names {}, which is not in the network", quoted(&host)))
            };
            let index = networks[part].1.find(&host).ok_or_else(unknown)?;
            if ![0, number].contains(&std::mem::replace(&mut type_of[part][index as usize], number))
            {
                return Err(Error(format!("host {} has two node types", quoted(&host))));
            }
        }
    }
    Ok(type_of)
}
