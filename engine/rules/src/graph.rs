use std::sync::Arc;

use crate::{Choice, Condition, Error, MAX_RULES, Op, Param};

/// Up to this many thresholds are tested in turn, which reads best. More are halved, which keeps
/// paths short.
const MAX_CHAIN_LENGTH: usize = 6;

#[derive(Clone, Debug)]
pub struct Rule {
    /// It is true if all of them hold.
    pub conditions: Vec<Condition>,
    pub if_true: Link,
    pub if_false: Link,
    /// In the file that it came from, or 0.
    pub line: u32,
}

#[derive(Clone, Debug)]
pub enum Link {
    Rule(u32),
    Leaf(Leaf),
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub choice: Arc<Choice>,
    /// In the file that it came from, or 0.
    pub line: u32,
}

impl Link {
    pub fn to(choice: Choice, line: u32) -> Self {
        Self::Leaf(Leaf { choice: Arc::new(choice), line })
    }
}

impl Rule {
    pub fn link(&self, outcome: bool) -> &Link {
        if outcome { &self.if_true } else { &self.if_false }
    }
}

/// The rules of one collective. Every link leads somewhere, and no path returns to a rule.
#[derive(Clone, Debug)]
pub struct Graph {
    root: u32,
    rules: Vec<Rule>,
    depth: usize,
    tested: [bool; Param::ALL.len()],
}

impl Graph {
    /// An error comes with the rule at fault, if there is one.
    pub fn new(root: u32, rules: Vec<Rule>) -> Result<Self, (Option<usize>, Error)> {
        let count = rules.len();
        if count > MAX_RULES {
            return Err((None, too_many_rules()));
        }
        if root as usize >= count {
            return Err((
                None,
                Error(format!(
                    "the root is rule {root}, but there are {count} rules, counted from 0"
                )),
            ));
        }
        let mut tested = [false; Param::ALL.len()];
        for (index, rule) in rules.iter().enumerate() {
            rule.conditions.iter().for_each(|condition| tested[condition.param as usize] = true);
            if let Some(next) = successors(rule).find(|&next| next >= count) {
                let cause = format!(
                    "rule {index} links to rule {next}, but the last is rule {}",
                    count - 1
                );
                return Err((Some(index), Error(cause)));
            }
        }
        let depth = depths(&rules)?[root as usize];
        Ok(Self { root, rules, depth, tested })
    }

    pub fn root(&self) -> u32 {
        self.root
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    pub fn tests(&self, param: Param) -> bool {
        self.tested[param as usize]
    }

    /// Follows one call from the root, and tells `visit` each rule on the way.
    #[inline]
    pub fn follow(&self, fact: impl Fn(Param) -> i64, mut visit: impl FnMut(u32)) -> &Leaf {
        let mut at = self.root;
        loop {
            visit(at);
            let rule = &self.rules[at as usize];
            match rule.link(
                rule.conditions
                    .iter()
                    .all(|condition| condition.span().contains(fact(condition.param))),
            ) {
                Link::Rule(next) => at = *next,
                Link::Leaf(leaf) => return leaf,
            }
        }
    }
}

pub(crate) fn too_many_rules() -> Error {
    Error(format!("there are more than the limit of {MAX_RULES} rules"))
}

fn successors(rule: &Rule) -> impl Iterator<Item = usize> {
    [&rule.if_true, &rule.if_false].into_iter().filter_map(|link| match link {
        Link::Rule(next) => Some(*next as usize),
        Link::Leaf(_) => None,
    })
}

/// The longest path from each rule, or the first cycle found.
fn depths(rules: &[Rule]) -> Result<Vec<usize>, (Option<usize>, Error)> {
    const OPEN: usize = usize::MAX;
    let mut depths = vec![0; rules.len()];
    for start in 0..rules.len() {
        let mut path = vec![start];
        while let Some(&at) = path.last() {
            depths[at] = OPEN;
            match successors(&rules[at]).find(|&next| matches!(depths[next], 0 | OPEN)) {
                Some(next) if depths[next] == OPEN => {
                    let cycle = &path[path
                        .iter()
                        .position(|&rule| rule == next)
                        .expect("open rules are on the path")..];
                    let shown: Vec<String> = cycle.iter().take(20).map(usize::to_string).collect();
                    let more = if cycle.len() > shown.len() { " -> ..." } else { "" };
                    let cause =
                        format!("the rules {}{more} -> {next} form a cycle", shown.join(" -> "));
                    return Err((Some(at), Error(cause)));
                }
                Some(next) => path.push(next),
                None => {
                    depths[at] =
                        1 + successors(&rules[at]).map(|next| depths[next]).max().unwrap_or(0);
                    path.pop();
                }
            }
        }
    }
    Ok(depths)
}

/// Builds a graph from its leaves up.
#[derive(Default)]
pub struct GraphBuilder {
    rules: Vec<Rule>,
}

impl GraphBuilder {
    pub fn test(
        &mut self,
        conditions: Vec<Condition>,
        if_true: Link,
        if_false: Link,
        line: u32,
    ) -> Link {
        self.rules.push(Rule { conditions, if_true, if_false, line });
        Link::Rule(self.rules.len() as u32 - 1)
    }

    /// Each step is a value of `param`, the link that applies from there up, and a line. They
    /// ascend, and the first also takes everything below it.
    pub fn steps(&mut self, param: Param, steps: &[(i64, Link, u32)]) -> Link {
        if let [(_, only, _)] = steps {
            return only.clone();
        }
        let (lower, upper) =
            steps.split_at(if steps.len() > MAX_CHAIN_LENGTH { steps.len() / 2 } else { 1 });
        let if_false = self.steps(param, upper);
        let if_true = self.steps(param, lower);
        self.test(vec![Condition::new(param, Op::Less, upper[0].0)], if_true, if_false, upper[0].2)
    }

    /// Adds a copy of a graph, with other conditions and other links in place of its leaves.
    pub(crate) fn copy(
        &mut self,
        graph: &Graph,
        condition: impl Fn(Condition) -> Vec<Condition>,
        mut leaf: impl FnMut(&Leaf) -> Link,
    ) -> Result<Link, Error> {
        let offset = self.rules.len() as u32;
        if self.rules.len() + graph.rules.len() > MAX_RULES {
            return Err(too_many_rules());
        }
        let mut link = |link: &Link| match link {
            Link::Rule(next) => Link::Rule(offset + next),
            Link::Leaf(old) => leaf(old),
        };
        for rule in &graph.rules {
            let conditions = rule.conditions.iter().flat_map(|&old| condition(old)).collect();
            self.test(conditions, link(&rule.if_true), link(&rule.if_false), rule.line);
        }
        Ok(Link::Rule(offset + graph.root))
    }

    /// Numbers the rules from the last one added, so that they read from the root down.
    pub fn finish(mut self, root: Link) -> Result<Graph, Error> {
        let root = match root {
            Link::Rule(root) => root,
            Link::Leaf(Leaf { line, .. }) => {
                self.test(Vec::new(), root.clone(), root, line);
                self.rules.len() as u32 - 1
            }
        };
        let last = self.rules.len() as u32 - 1;
        self.rules.reverse();
        for link in self.rules.iter_mut().flat_map(|rule| [&mut rule.if_true, &mut rule.if_false]) {
            if let Link::Rule(next) = link {
                *next = last - *next;
            }
        }
        Graph::new(last - root, self.rules).map_err(|(_, error)| error)
    }
}
