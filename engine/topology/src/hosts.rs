use crate::hostlist::Hostlist;
use crate::{Error, NodeId, quoted};

/// The two-way map between nodes and host names.
#[derive(Debug)]
pub(crate) enum HostNames {
    /// `n0`, `n1`, ... up to this count.
    Numbered(u32),
    Listed {
        names: Vec<Box<str>>,
        by_name: Vec<u32>,
    },
}

impl HostNames {
    pub(crate) fn new(hostlist: Option<&str>, nodes: u32) -> Result<Self, Error> {
        let Some(text) = hostlist else { return Ok(Self::Numbered(nodes)) };
        let list = Hostlist::parse(text)?;
        if list.count() != nodes {
            return Err(Error(format!("`hosts` names {} hosts, but the network has {nodes} nodes", list.count())));
        }
        let names: Vec<Box<str>> = list.hosts().map(String::into_boxed_str).collect();
        let name = |node: u32| &names[node as usize];
        let mut by_name: Vec<u32> = (0..nodes).collect();
        by_name.sort_by_key(|&node| name(node));
        if let Some(pair) = by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            return Err(Error(format!("`hosts` names {} twice", quoted(name(pair[0])))));
        }
        Ok(Self::Listed { names, by_name })
    }

    pub(crate) fn name(&self, node: NodeId) -> String {
        match self {
            Self::Numbered(_) => format!("n{}", node.0),
            Self::Listed { names, .. } => names[node.0 as usize].to_string(),
        }
    }

    pub(crate) fn find(&self, host: &str) -> Option<NodeId> {
        match self {
            Self::Numbered(count) => {
                // `n07` and `n+7` parse as 7, but are other names than `n7`.
                let digits = host.strip_prefix('n').filter(|d| *d == "0" || !d.starts_with(['0', '+']))?;
                digits.parse().ok().filter(|node| node < count).map(NodeId)
            }
            Self::Listed { names, by_name } => {
                let at = by_name.binary_search_by(|&node| names[node as usize].as_ref().cmp(host)).ok()?;
                Some(NodeId(by_name[at]))
            }
        }
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        match self {
            Self::Numbered(_) => 0,
            Self::Listed { names, .. } => names.iter().map(|name| name.len() + 36).sum(),
        }
    }
}
