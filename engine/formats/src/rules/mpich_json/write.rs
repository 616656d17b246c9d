use std::fmt::Write;

use rankwise_rules::{Choice, Collective, Library, Param, RuleSet, Span, Tree, mpich};

use super::{MAX_DEPTH, keys};
use crate::Error;

/// A JSON object whose values are all objects.
#[derive(Default)]
struct Object(Vec<(String, Object)>);

/// Lays `set` over `base`. `largest` is the largest communicator to get a branch of its own, where
/// each needs one.
pub fn write(set: &RuleSet, base: Option<&RuleSet>, largest: Option<i64>) -> Result<String, Error> {
    let trees = set.trees(base, largest)?;
    let mut root = Object::default();
    for (collective, tree) in trees.iter().filter(|(_, tree)| !is_default(tree)) {
        let mut object = Object::default();
        fill(&mut object, tree).map_err(|()| needs_base(*collective, tree))?;
        object
            .respell_for(set.library())
            .map_err(|cause| Error(format!("in the rules of {collective}, {cause}")))?;
        if 1 + object.depth() > MAX_DEPTH {
            return Err(Error(format!(
                "the rules of {collective} nest deeper than the {MAX_DEPTH} objects that MPICH \
                 reads"
            )));
        }
        root.0.push((format!("collective={collective}"), object));
    }
    for needed in [Collective::ALLGATHER, Collective::ALLREDUCE] {
        if !root.0.iter().any(|(key, _)| *key == format!("collective={needed}")) {
            return Err(needs_base(needed, &Tree::Leaf(set.library().default_choice().into())));
        }
    }
    let mut text = String::new();
    root.print(&mut text, 0);
    Ok(text + "\n")
}

fn needs_base(collective: Collective, mut tree: &Tree) -> Error {
    let mut facts = String::new();
    while let Tree::Split(param, arms) = tree {
        let unwritable = |arm: &Tree| {
            if is_default(arm) {
                keys::needs_any(*param)
            } else {
                fill(&mut Object::default(), arm).is_err()
            }
        };
        let Some((span, arm)) = arms.iter().find(|(_, arm)| unwritable(arm)) else { break };
        write!(facts, ", {} {}", param.name(), param.show(span.low)).expect("it is a string");
        tree = arm;
    }
    Error(format!(
        "an MPICH file replaces the library's whole tree, and there is no algorithm for the query \
         {collective}{facts}; upload a complete tree for this version and name it as the base"
    ))
}

fn is_default(tree: &Tree) -> bool {
    matches!(tree, Tree::Leaf(choice) if choice.is_default())
}

/// Adds the keys of a tree to the end of a chain. Fails if a call that needs an algorithm has none.
fn fill(object: &mut Object, tree: &Tree) -> Result<(), ()> {
    let (param, arms) = match tree {
        Tree::Leaf(choice) if choice.is_default() => return Err(()),
        Tree::Leaf(choice) => {
            object.0.push(leaf(choice));
            return Ok(());
        }
        Tree::Split(param, arms) => (*param, arms),
    };
    let mut keyed: Vec<_> = arms.iter().map(|(span, arm)| (keys_of(param, *span), arm)).collect();
    // The arm that has no key of its own takes what is left.
    keyed.sort_by_key(|(keys, _)| keys.is_empty());
    let leaves_gap = !keys::needs_any(param) && keyed.iter().any(|(_, arm)| is_default(arm));
    let is_open = keys::needs_any(param)
        || param == Param::Hierarchy
        || matches!(keyed[keyed.len() - 1].1, Tree::Split(..));
    let rest = keyed.pop_if(|_| !leaves_gap && is_open && param != Param::InterCommunicator);
    for (keys, arm) in keyed.into_iter().filter(|(_, arm)| !(leaves_gap && is_default(arm))) {
        keys.into_iter().try_for_each(|key| object.add(key, arm))?;
    }
    match rest {
        Some((_, arm @ Tree::Leaf(_))) => object.add(format!("{}=any", subject(param)), arm),
        Some((_, arm)) => fill(object, arm),
        None => Ok(()),
    }
}

/// The keys that match an arm, given that those of the arms below it come first. It writes no
/// `comm_size<`, whose meaning depends on its place.
fn keys_of(param: Param, span: Span) -> Vec<String> {
    match keys::SIZES.iter().find(|&&(_, size)| size == param) {
        Some((name, Param::RanksPerNode)) if span.high % 2 == 1 => {
            vec![format!("{name}<{}", span.high / 2 + 1)]
        }
        Some((name, Param::RanksPerNode)) => vec![format!("{name}<={}", span.high / 2)],
        Some((name, _)) => vec![format!("{name}<={}", span.high)],
        None => {
            let matching = keys::VALUES
                .iter()
                .filter(|&&(_, own, value)| own == param && span.contains(value));
            matching.map(|(key, ..)| (*key).into()).collect()
        }
    }
}

/// What the keys of a parameter start with.
fn subject(param: Param) -> &'static str {
    let mut keys = keys::SIZES.into_iter().chain(keys::VALUES.map(|(key, own, _)| (key, own)));
    keys.find(|&(_, own)| own == param)
        .and_then(|(key, _)| key.split(['=', '<']).next())
        .unwrap_or("comm_size")
}

fn leaf(choice: &Choice) -> (String, Object) {
    let kind = if mpich::is_composition(choice) { "composition" } else { "algorithm" };
    let parameters = choice
        .parameters
        .iter()
        .map(|(name, value)| (format!("{name}={value}"), Object::default()));
    (format!("{kind}={}", choice.algorithm), Object(parameters.collect()))
}

impl Object {
    fn add(&mut self, key: String, tree: &Tree) -> Result<(), ()> {
        let mut inner = Self::default();
        fill(&mut inner, tree)?;
        self.0.push((key, inner));
        Ok(())
    }

    /// Replaces each catch-all that an old version does not know, and refuses a test that it lacks.
    fn respell_for(&mut self, library: Library) -> Result<(), String> {
        let is_leaf = |key: &str| key.starts_with("algorithm=") || key.starts_with("composition=");
        for (key, inner) in self.0.iter_mut().filter(|(key, _)| !is_leaf(key)) {
            if !key.ends_with("=any") {
                keys::test(key, library, false)?;
            } else if !keys::is_any(key, library) {
                *key = "comm_size=any".into();
            }
            inner.respell_for(library)?;
        }
        Ok(())
    }

    fn depth(&self) -> usize {
        1 + self.0.iter().map(|(_, inner)| inner.depth()).max().unwrap_or(0)
    }

    /// Keys hold nothing that JSON escapes.
    fn print(&self, text: &mut String, indent: usize) {
        text.push('{');
        for (at, (key, inner)) in self.0.iter().enumerate() {
            write!(text, "{}\n{:2$}\"{key}\": ", if at > 0 { "," } else { "" }, "", indent + 2)
                .expect("it is a string");
            inner.print(text, indent + 2);
        }
        if !self.0.is_empty() {
            write!(text, "\n{:indent$}", "").expect("it is a string");
        }
        text.push('}');
    }
}
