use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::graph::too_many_rules;
use crate::walk::{Budget, MAX_REGIONS};
use crate::{
    Choice, Collective, Distribution, Error, Family, Findings, Graph, GraphBuilder, Leaf, Library,
    Link,
};
use crate::{
    MAX_RULES, Param, Query, Region, Severity, Span, Table, Tree, check, mpich, open_mpi, table,
    tree,
};

/// The rules of each tuned collective, with algorithms as one library spells them.
#[derive(Clone, Debug)]
pub struct RuleSet {
    library: Library,
    default: Leaf,
    depth: usize,
    /// By [`Collective::index`], the regions into which its rules divide the calls.
    regions: Vec<usize>,
    /// By [`Collective::index`].
    collectives: Vec<Option<(Graph, Option<Table>)>>,
}

/// One collective's share of a set.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveRules<'a> {
    set: &'a RuleSet,
    collective: Collective,
    table: Option<&'a Table>,
}

impl RuleSet {
    /// The graphs' choices come from [`Library::resolve`].
    pub fn new(library: Library, graphs: BTreeMap<Collective, Graph>) -> Result<Self, Error> {
        if graphs.values().map(|graph| graph.rules().len()).sum::<usize>() > MAX_RULES {
            return Err(too_many_rules());
        }
        let default = Leaf { choice: Arc::new(library.default_choice()), line: 0 };
        let depth = graphs.values().map(Graph::depth).max().unwrap_or(0);
        let mut collectives = vec![None; Collective::COUNT];
        let budget = Budget::new();
        let counting = Budget::new();
        let mut regions = vec![1; Collective::COUNT];
        for (collective, graph) in graphs {
            regions[collective.index()] =
                graph.count_leaves(Region::whole(collective, 1), &counting);
            // A table is quicker than the graph, and is kept where it is no larger.
            let plain =
                |param| matches!(param, Param::CommSize | Param::SizeKey) || !graph.tests(param);
            let tabular = Param::all()
                .all(|param| plain(param) || param == collective.canonical(Param::SizeKey));
            let request = table::Request {
                collective,
                distribution: None,
                largest: None,
                default: &default.choice,
            };
            let is_small = regions[collective.index()] <= 4 * graph.rules().len();
            let table =
                (tabular && is_small).then(|| Table::new(&graph, &request, &budget).ok()).flatten();
            let table = table.filter(|table| table.rule_count() <= 4 * graph.rules().len());
            collectives[collective.index()] = Some((graph, table));
        }
        Ok(Self { library, default, depth, regions, collectives })
    }

    pub fn library(&self) -> Library {
        self.library
    }

    pub fn graph(&self, collective: Collective) -> Option<&Graph> {
        self.collectives[collective.index()].as_ref().map(|(graph, _)| graph)
    }

    pub fn graphs(&self) -> impl Iterator<Item = (Collective, &Graph)> {
        Collective::all().filter_map(|collective| Some((collective, self.graph(collective)?)))
    }

    pub fn rule_count(&self) -> usize {
        self.graphs().map(|(_, graph)| graph.rules().len()).sum()
    }

    /// About the most regions that a check or an export holds, over `base` if there is one. With
    /// `largest`, some rules need an entry for each communicator size up to it.
    pub fn region_count(&self, base: Option<&Self>, largest: Option<i64>) -> usize {
        let count = |collective: Collective| {
            let of_base = base.map_or(1, |base| base.regions[collective.index()]);
            let own = self.regions[collective.index()];
            let needs_each_size = self.graph(collective).is_some_and(|graph| {
                tree::needs_each_size(graph, collective)
                    || table::may_need_each_size(graph, collective)
            });
            let sizes = largest.filter(|_| needs_each_size).unwrap_or(1) as usize;
            let entries = own.saturating_mul(sizes).min(MAX_RULES).max(own);
            entries.saturating_mul(of_base).min(MAX_REGIONS)
        };
        Collective::all().map(count).sum::<usize>().min(MAX_REGIONS)
    }

    /// The most rules on a path.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn choices(&self) -> impl Iterator<Item = &Leaf> {
        let links = self
            .graphs()
            .flat_map(|(_, graph)| graph.rules())
            .flat_map(|rule| [&rule.if_true, &rule.if_false]);
        links.filter_map(|link| if let Link::Leaf(leaf) = link { Some(leaf) } else { None })
    }

    /// Whether it is a tree for MPICH's device layer.
    pub fn is_for_device(&self) -> bool {
        self.library.family() == Family::Mpich
            && self.choices().any(|leaf| mpich::is_composition(&leaf.choice))
    }

    /// Why the library would not consult the rules for this call.
    #[inline]
    pub fn bypass(&self, query: &Query) -> Option<&'static str> {
        let Some(graph) = self.graph(query.collective) else {
            return Some("the set has no rules for this collective");
        };
        match self.library.family() {
            Family::OpenMpi if query.comm_size < 2 => {
                Some("Open MPI consults no rules on one rank")
            }
            Family::OpenMpi if query.inter_communicator => {
                Some("Open MPI consults no rules on an inter-communicator")
            }
            Family::Mpich if query.inter_communicator && !graph.tests(Param::InterCommunicator) => {
                Some("rules that do not test inter_communicator are for intra-communicators")
            }
            _ => None,
        }
    }

    /// Allocates nothing. `visit` is told each rule on the way.
    #[inline]
    pub fn decide(&self, query: &Query, visit: impl FnMut(u32)) -> &Leaf {
        match self.graph(query.collective) {
            Some(graph) if self.bypass(query).is_none() => {
                graph.follow(|param| query.fact(param), visit)
            }
            _ => &self.default,
        }
    }

    pub fn of(&self, collective: Collective) -> CollectiveRules<'_> {
        let table =
            self.collectives[collective.index()].as_ref().and_then(|(_, table)| table.as_ref());
        CollectiveRules { set: self, collective, table }
    }

    /// The calls for which the library consults the rules.
    pub(crate) fn domain(&self, collective: Collective) -> Region {
        match self.library.family() {
            Family::OpenMpi => {
                Region::whole(collective, 2).real().with(Param::InterCommunicator, Span::only(0))
            }
            Family::Generic | Family::Mpich => Region::whole(collective, 1).real(),
        }
    }

    pub(crate) fn default_leaf(&self) -> &Leaf {
        &self.default
    }

    /// The same rules for another library or version, if they are safe there.
    pub fn for_library(&self, library: Library) -> Result<Cow<'_, Self>, Error> {
        let from = self.library.family();
        let to = library.family();
        if library == self.library {
            return Ok(Cow::Borrowed(self));
        }
        if from != to && from != Family::Generic && to != Family::Generic {
            return Err(Error(format!(
                "the set is for {}, whose algorithms are not those of {library}",
                self.library
            )));
        }
        let mut graphs = BTreeMap::new();
        let budget = Budget::new();
        for (collective, graph) in self.graphs() {
            let resolve = |leaf: &Leaf| match leaf.choice.is_default() {
                true => Ok(library.default_choice()),
                false => library.resolve(collective, Choice::clone(&leaf.choice)),
            };
            let mut builder = GraphBuilder::default();
            let respelt = |leaf: &Leaf| {
                Link::to(resolve(leaf).unwrap_or(library.default_choice()), leaf.line)
            };
            let root = builder.copy(graph, |same| vec![same], respelt)?;
            let has_say =
                to != Family::OpenMpi || !open_mpi::algorithms(library, collective).is_empty();
            for (region, leaf) in graph.leaves(
                Region::whole(collective, 1 + i64::from(to == Family::OpenMpi)).real(),
                &budget,
            )? {
                let mut findings = Findings::default();
                match resolve(leaf) {
                    Ok(choice) => check::leaf(
                        library,
                        &region,
                        &Leaf { choice: choice.into(), line: 0 },
                        &mut findings,
                    ),
                    Err(Error(cause)) => findings.error(0, cause),
                }
                if let Some(cause) = findings.of(Severity::Error).next() {
                    return Err(Error(format!(
                        "the query {} gets {}, but {cause}",
                        region.example(),
                        leaf.choice
                    )));
                }
            }
            if has_say {
                graphs.insert(collective, builder.finish(root)?);
            }
        }
        Self::new(library, graphs).map(Cow::Owned)
    }

    /// Whether a family's file needs an entry for just this call's communicator size. Above
    /// `max_comm_size` it has none, and the library chooses.
    pub fn needs_own_entry(&self, query: &Query, family: Family) -> Result<bool, Error> {
        let collective = query.collective;
        let Some(graph) = self.graph(collective) else { return Ok(false) };
        Ok(match family {
            Family::Generic => false,
            Family::Mpich => tree::needs_each_size(graph, collective),
            Family::OpenMpi => {
                let known = [Param::CommSize, Param::CommPowerOfTwo, Param::Distribution];
                let whole =
                    Region::whole(collective, 2).with(Param::InterCommunicator, Span::only(0));
                let start = known
                    .into_iter()
                    .fold(whole, |region, param| region.with(param, Span::only(query.fact(param))));
                let leaves = graph.leaves(start, &Budget::new())?;
                table::moving_region(&leaves.iter().collect::<Vec<_>>()).is_some()
            }
        })
    }

    /// An Open MPI set as tables, with a table for each of `distributions`. No collective is all
    /// default.
    pub fn tables<const N: usize>(
        &self,
        distributions: [Option<Distribution>; N],
        largest: Option<i64>,
    ) -> Result<Vec<(Collective, Vec<Table>)>, Error> {
        let mut all = Vec::new();
        let mut rules = 0;
        let budget = Budget::new();
        for (collective, graph) in self.graphs() {
            let table = |&distribution| {
                let request = table::Request {
                    collective,
                    distribution,
                    largest,
                    default: &self.default.choice,
                };
                Table::new(graph, &request, &budget)
            };
            let needed = if graph.tests(Param::Distribution) { N } else { 1 };
            let tables =
                distributions[N - needed..].iter().map(table).collect::<Result<Vec<_>, _>>()?;
            rules += tables.iter().map(Table::rule_count).sum::<usize>();
            if rules > MAX_RULES {
                return Err(Error(format!("{}; give a smaller max_comm_size", too_many_rules())));
            }
            if !tables.iter().all(Table::is_default) {
                all.push((collective, tables));
            }
        }
        Ok(all)
    }

    /// An MPICH set as trees. Whatever it leaves to the library comes from `base`.
    pub fn trees(
        &self,
        base: Option<&Self>,
        largest: Option<i64>,
    ) -> Result<Vec<(Collective, Tree)>, Error> {
        if base.is_some_and(|base| {
            base.is_for_device() != self.is_for_device() && self.rule_count() > 0
        }) {
            return Err(Error(
                "of the set and its base, one is for MPICH's device layer and one is not".into(),
            ));
        }
        let mut trees = Vec::new();
        let budget = Budget::new();
        for collective in Collective::all() {
            let lowered = |set: &Self| match set.graph(collective) {
                Some(graph) if tree::needs_each_size(graph, collective) => {
                    tree::for_each_size(graph, collective, largest, &self.default.choice).map(Some)
                }
                graph => Ok(graph.cloned()),
            };
            let graph = match (lowered(self)?, base.map(lowered).transpose()?.flatten()) {
                (Some(tuned), Some(base)) => tree::overlay(&tuned, &base)?,
                (Some(only), None) | (None, Some(only)) => only,
                (None, None) => continue,
            };
            trees.push((collective, Tree::new(&graph, self.library, collective, &budget)?));
        }
        Ok(trees)
    }
}

impl<'a> CollectiveRules<'a> {
    /// The choice for the call of [`Query::new`]. Allocates nothing.
    #[inline]
    pub fn choose(&self, comm_size: i64, data_size: i64) -> &'a Choice {
        match self.table {
            Some(table) if comm_size >= 2 => {
                table.look_up(comm_size, self.collective.size_key(comm_size, data_size, 1))
            }
            _ => self.follow(comm_size, data_size),
        }
    }

    fn follow(&self, comm_size: i64, data_size: i64) -> &'a Choice {
        &self.set.decide(&Query::new(self.collective, comm_size, data_size), |_| {}).choice
    }
}
