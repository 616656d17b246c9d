//! Finds the rules that would do harm, and those that do nothing.

use crate::collective::Key;
use crate::walk::Budget;
use crate::{
    Collective, Error, Family, Findings, Graph, Leaf, Library, Link, Param, Region, RuleSet,
    Severity, Span,
};
use crate::{mpich, open_mpi};

pub fn check(set: &RuleSet, findings: &mut Findings) {
    let budget = Budget::new();
    for (collective, graph) in set.graphs() {
        match check_graph(set, collective, graph, &budget, findings) {
            Ok(()) => {}
            Err(cause) if set.library().family() == Family::Generic => {
                findings.note(
                    0,
                    format!("{collective} was not searched for unreachable rules: {cause}"),
                );
            }
            Err(cause) => {
                return findings.error(0, format!("{collective} cannot be checked: {cause}"));
            }
        }
    }
    let is_algorithm =
        |leaf: &&Leaf| !leaf.choice.is_default() && !mpich::is_composition(&leaf.choice);
    if let Some(leaf) = set.is_for_device().then(|| set.choices().find(is_algorithm)).flatten() {
        findings.error(leaf.line, "compositions and algorithms belong in different MPICH files");
    }
}

/// The calls on intra-communicators that a set leaves to the library.
fn gaps(set: &RuleSet) -> Vec<(Region, &Leaf)> {
    let budget = Budget::new();
    let leaves = set
        .graphs()
        .flat_map(|(collective, graph)| graph.leaves(intra(set, collective), &budget))
        .flatten();
    leaves.filter(|(_, leaf)| leaf.choice.is_default()).collect()
}

fn intra(set: &RuleSet, collective: Collective) -> Region {
    set.domain(collective).with(Param::InterCommunicator, Span::only(0))
}

/// One of those calls, as a query.
pub fn first_gap(set: &RuleSet) -> Option<String> {
    gaps(set).first().map(|(region, _)| region.example())
}

/// Reports the calls for which a tree that MPICH is to read alone has no algorithm.
pub fn check_alone(set: &RuleSet, findings: &mut Findings) {
    let start_up = [Collective::ALLGATHER, Collective::ALLREDUCE];
    let device = set.is_for_device();
    for (region, leaf) in gaps(set) {
        let is_size =
            |(param, _): (Param, Span)| param <= Param::Count || param == Param::CommPowerOfTwo;
        let collective = region.collective();
        let stops_start_up =
            start_up.contains(&collective) && region.limits(&intra(set, collective)).all(is_size);
        let severity = if stops_start_up { Severity::Error } else { Severity::Warning };
        findings.add(
            severity,
            leaf.line,
            format!("no key matches the query {}, and MPICH would crash", region.example()),
        );
    }
    let is_expected = |collective: &Collective| {
        !device || !mpich::compositions(set.library(), *collective).is_empty()
    };
    let missing: Vec<_> =
        Collective::all().filter(is_expected).filter(|&one| set.graph(one).is_none()).collect();
    let names =
        |all: &[Collective]| all.iter().map(Collective::to_string).collect::<Vec<_>>().join(", ");
    let replaces = "the file replaces MPICH's whole tree";
    match &start_up.into_iter().filter(|needed| missing.contains(needed)).collect::<Vec<_>>()[..] {
        [] if missing.is_empty() => {}
        [] => findings.warn(
            0,
            format!("{replaces}, so a call of these would crash: {}; name a base", names(&missing)),
        ),
        needed => findings.error(
            0,
            format!("{replaces}, and MPI_Init crashes without {}; name a base", names(needed)),
        ),
    }
}

pub(crate) fn leaf(library: Library, region: &Region, leaf: &Leaf, findings: &mut Findings) {
    match library.family() {
        Family::Generic => {}
        Family::OpenMpi => open_mpi::check(library, region, leaf, findings),
        Family::Mpich => mpich::check(library, region, leaf, findings),
    }
}

fn check_graph(
    set: &RuleSet,
    collective: Collective,
    graph: &Graph,
    budget: &Budget,
    findings: &mut Findings,
) -> Result<(), Error> {
    let library = set.library();
    let domain = set.domain(collective);
    let mut taken = vec![[false; 2]; graph.rules().len()];
    graph.explore(domain, budget, |rule, outcome, region| {
        taken[rule as usize][usize::from(outcome)] = true;
        if let Link::Leaf(end) = graph.rules()[rule as usize].link(outcome) {
            budget.spend(64)?;
            leaf(library, region, end, findings);
        }
        Ok(())
    })?;
    unreachable(library, collective, graph, &taken, findings);
    if library.family() == Family::OpenMpi
        && let Some(hazard) = open_mpi::size_hazard(collective)
        && let Some(line) = depends_on_size(graph, domain, budget)?
    {
        findings.warn(line, hazard);
    }
    Ok(())
}

/// `taken` says for each rule whether any call finds it false, and true.
fn unreachable(
    library: Library,
    collective: Collective,
    graph: &Graph,
    taken: &[[bool; 2]],
    findings: &mut Findings,
) {
    let why = match collective.key() {
        Key::Zero if graph.tests(Param::SizeKey) => ", as it always looks up size 0",
        _ => "",
    };
    let mut warn = |line: u32, what: &str| {
        findings.warn(line, format!("no call of {collective} reaches {what}{why}"))
    };
    let is_mpich = library.family() == Family::Mpich;
    let is_visited = |rule: u32| taken[rule as usize] != [false; 2];
    let mut linked = vec![false; taken.len()];
    for (at, rule) in (0..).zip(graph.rules()) {
        for outcome in [false, true] {
            let is_dead_end = is_visited(at) && !taken[at as usize][usize::from(outcome)];
            match (rule.link(outcome), rule.link(!outcome)) {
                (&Link::Rule(next), _) => {
                    linked[next as usize] = true;
                    if is_dead_end && !is_visited(next) {
                        warn(graph.rules()[next as usize].line, "this rule");
                    }
                }
                // A rule needs both links, so one may be there only to fill the place.
                (Link::Leaf(leaf), Link::Leaf(other))
                    if !outcome && leaf.choice == other.choice && leaf.line == other.line => {}
                (Link::Leaf(leaf), _)
                    if leaf.choice.is_default() && (leaf.line == 0 || !outcome || is_mpich) => {}
                (Link::Leaf(_), _)
                    if rule.conditions.is_empty() && library.family() == Family::Generic => {}
                (Link::Leaf(leaf), _) if is_dead_end => {
                    warn(leaf.line, &format!("the choice of {}", leaf.choice))
                }
                (Link::Leaf(_), _) => {}
            }
        }
    }
    for (at, rule) in
        (0..).zip(graph.rules()).filter(|&(at, _)| !linked[at as usize] && at != graph.root())
    {
        warn(rule.line, &format!("rule {at}, to which nothing links"));
    }
}

/// The line of a leaf that differs from the one that an empty call on the same communicator gets.
fn depends_on_size(graph: &Graph, domain: Region, budget: &Budget) -> Result<Option<u32>, Error> {
    let sizes = [Param::DataSize, Param::SizeKey, Param::TotalSize];
    // The key of a scan has nothing to do with its data.
    let ignored = usize::from(domain.collective().key() == Key::AllElements);
    for (region, leaf) in graph.leaves(domain, budget)? {
        let empty =
            sizes[ignored..].iter().fold(region, |region, &size| region.with(size, Span::only(0)));
        let empty = empty.with(Param::DataPowerOfTwo, domain.span(Param::DataPowerOfTwo));
        if graph.leaves(empty, budget)?.iter().any(|(_, other)| !other.choice.acts_as(&leaf.choice))
        {
            return Ok(Some(leaf.line));
        }
    }
    Ok(None)
}
