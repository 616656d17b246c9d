//! Rules as MPICH holds them: a tree that tests one fact at each level.

use std::sync::Arc;

use crate::walk::{Budget, too_intricate};
use crate::{
    Choice, Collective, Condition, Error, Graph, GraphBuilder, Leaf, Library, Link, MAX_RULES, Op,
    Param,
};
use crate::{Region, Span, mpich};

/// Deeper than any file that MPICH reads, and shallow enough for the stack.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Leaf(Arc<Choice>),
    /// The arms ascend, and neighbours differ. A value between two spans cannot occur.
    Split(Param, Vec<(Span, Tree)>),
}

struct Grower<'a> {
    graph: &'a Graph,
    budget: &'a Budget,
    leaves: usize,
}

impl Tree {
    pub(crate) fn new(
        graph: &Graph,
        library: Library,
        collective: Collective,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let visible = |param: Param| match collective.canonical(param) {
            // It has no test, and no value that goes with every size either. Growing refuses it
            // where it matters.
            Param::DataPowerOfTwo => true,
            param => mpich::can_test(collective, spelling(collective, param)),
        };
        let start = Region::whole(collective, 1).real();
        let hidden = Param::all().filter(|&param| graph.tests(param) && !visible(param));
        let mut blind: Vec<_> = hidden.map(|param| (param, 0)).collect();
        // It tells one node from several, and from version 5 only a parent from the rest.
        let coarse = [Param::Distribution]
            .into_iter()
            .chain((library.major() >= 5).then_some(Param::Hierarchy));
        blind.extend(coarse.filter(|&param| graph.tests(param)).map(|param| (param, 1)));
        let start = graph.blinded(start, &blind, "an MPICH file", budget)?;
        Grower { graph, budget, leaves: 0 }.grow(&Link::Rule(graph.root()), start, 0)
    }
}

/// The name under which MPICH knows a canonical parameter.
fn spelling(collective: Collective, param: Param) -> Param {
    if collective.canonical(Param::TotalSize) == param { Param::TotalSize } else { param }
}

impl<'a> Grower<'a> {
    /// Follows `link` for as long as the whole region goes one way, up to a leaf or a condition
    /// that divides it.
    fn advance(
        &self,
        mut link: &'a Link,
        region: &Region,
    ) -> Result<(&'a Link, Option<Condition>), Error> {
        while let Link::Rule(at) = link {
            let rule = &self.graph.rules()[*at as usize];
            self.budget.spend(1 + 4 * rule.conditions.len() as u64)?;
            if rule
                .conditions
                .iter()
                .any(|condition| region.within(condition.param, condition.span()).is_none())
            {
                link = &rule.if_false;
            } else if let Some(open) =
                rule.conditions.iter().find(|&&open| region.outside(open).next().is_some())
            {
                return Ok((link, Some(*open)));
            } else {
                link = &rule.if_true;
            }
        }
        Ok((link, None))
    }

    fn grow(&mut self, link: &'a Link, region: Region, depth: usize) -> Result<Tree, Error> {
        let collective = region.collective();
        let (link, param) = match self.advance(link, &region)? {
            (Link::Leaf(leaf), _) => {
                self.leaves += 1;
                return if self.leaves > MAX_RULES {
                    Err(too_intricate())
                } else {
                    Ok(Tree::Leaf(leaf.choice.clone()))
                };
            }
            _ if depth > MAX_DEPTH => {
                return Err(Error(format!("the rules of {collective} nest too deeply for MPICH")));
            }
            (link, open) => {
                (link, collective.canonical(open.expect("only a condition stops at a rule").param))
            }
        };
        // Successive tests of one fact make one level.
        let mut open = vec![(link, region)];
        let mut arms = Vec::<(Span, Tree)>::new();
        while let Some((link, part)) = open.pop() {
            match self.advance(link, &part)? {
                (link, Some(condition)) if collective.canonical(condition.param) == param => {
                    let first = open.len();
                    open.extend(
                        part.outside(condition)
                            .chain(part.within(param, condition.span()))
                            .map(|p| (link, p)),
                    );
                    open[first..].sort_by_key(|(_, part)| std::cmp::Reverse(part.span(param)));
                }
                (link, _) => {
                    let span = part.span(param);
                    let tree = self.grow(link, part, depth + 1)?;
                    match arms.last_mut() {
                        Some((before, same)) if *same == tree => before.high = span.high,
                        Some((before, _))
                            if param == Param::DataPowerOfTwo || too_large(param, before.high) =>
                        {
                            return Err(beyond_mpich(param, &part));
                        }
                        _ => arms.push((span, tree)),
                    }
                }
            }
        }
        Ok(if arms.len() == 1 {
            arms.remove(0).1
        } else {
            Tree::Split(spelling(collective, param), arms)
        })
    }
}

fn too_large(param: Param, threshold: i64) -> bool {
    (if param == Param::RanksPerNode { threshold / 2 + 1 } else { threshold }) > i32::MAX.into()
}

fn beyond_mpich(param: Param, region: &Region) -> Error {
    let limit = if param.is_flag() {
        String::new()
    } else {
        format!(" against a number above {}", i32::MAX)
    };
    Error(format!(
        "an MPICH file cannot test {}{limit}, as the query {} needs",
        param.name(),
        region.example()
    ))
}

/// Whether MPICH sees the blocks of this collective only as their total, while the graph tests one
/// block.
pub(crate) fn needs_each_size(graph: &Graph, collective: Collective) -> bool {
    let tests_block = Param::all()
        .any(|param| graph.tests(param) && collective.canonical(param) == Param::DataSize);
    let totals_bytes =
        mpich::can_test(collective, Param::TotalSize) && !collective.totals_elements();
    tests_block && totals_bytes && !mpich::can_test(collective, Param::DataSize)
}

/// A copy of the graph for each communicator size up to `largest`, which tests the total in place
/// of the block.
pub(crate) fn for_each_size(
    graph: &Graph,
    collective: Collective,
    largest: Option<i64>,
    default: &Arc<Choice>,
) -> Result<Graph, Error> {
    let Some(largest) = largest else {
        return Err(Error(format!(
            "MPICH tests only the total size of {collective}, so each communicator size needs a \
             branch; give the largest as max_comm_size, or no branch is right for the query {}",
            Region::whole(collective, 2).example()
        )));
    };
    let mut builder = GraphBuilder::default();
    let mut steps = Vec::new();
    for ranks in 1..=largest {
        let scaled = |condition: Condition| {
            if collective.canonical(condition.param) != Param::DataSize {
                return vec![condition];
            }
            let Span { low, high } = condition.span().meet(Span::from(0)).times(ranks);
            vec![
                Condition::new(Param::TotalSize, Op::AtLeast, low),
                Condition::new(Param::TotalSize, Op::AtMost, high),
            ]
        };
        let copy = builder.copy(graph, scaled, |leaf| Link::Leaf(leaf.clone()));
        steps.push((
            ranks,
            copy.map_err(|error| Error(format!("{error}; give a smaller max_comm_size")))?,
            0,
        ));
    }
    steps.push((largest + 1, Link::Leaf(Leaf { choice: Arc::clone(default), line: 0 }), 0));
    let root = builder.steps(Param::CommSize, &steps);
    builder.finish(root)
}

/// A graph that turns to `base` wherever `tuned` leaves the choice to the library.
pub(crate) fn overlay(tuned: &Graph, base: &Graph) -> Result<Graph, Error> {
    let mut builder = GraphBuilder::default();
    let below = builder.copy(base, |same| vec![same], |leaf| Link::Leaf(leaf.clone()))?;
    let own = |leaf: &Leaf| {
        if leaf.choice.is_default() { below.clone() } else { Link::Leaf(leaf.clone()) }
    };
    let mut root = builder.copy(tuned, |same| vec![same], own)?;
    if !tuned.tests(Param::InterCommunicator) {
        root = builder.test(vec![Condition::flag(Param::InterCommunicator, false)], root, below, 0);
    }
    builder.finish(root)
}
