//! MPICH's tuning file: a tree of JSON objects, in which the first key that matches is entered,
//! with no way back.

mod keys;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jsonc_parser::ast::{Object, ObjectProp};
use rankwise_rules::{
    Choice, Collective, Findings, Graph, GraphBuilder, Library, Link, RuleSet, Value, mpich, quoted,
};
pub use write::write;

use super::json::Json;
use super::{Fault, whole_file};

/// MPICH's JSON parser gives up below this many objects, and MPICH then crashes.
const MAX_DEPTH: usize = 32;

/// With `has_base`, the file is laid over another, which takes the calls that no key matches.
pub fn read(
    text: &[u8],
    library: Library,
    has_base: bool,
    findings: &mut Findings,
) -> Option<RuleSet> {
    let read = |json: Json| {
        let mut collectives = BTreeSet::new();
        survey(&json, &json.root, 1, &mut collectives)?;
        let graph = |collective| {
            let builder = GraphBuilder::default();
            Reader { json: &json, library, has_base, collective, builder, findings }
                .graph()
                .map(|graph| (collective, graph))
        };
        collectives.into_iter().map(graph).collect::<Result<BTreeMap<_, _>, _>>()
    };
    let graphs = match text {
        [0xef, 0xbb, 0xbf, ..] => {
            Err((1, "MPICH crashes on a byte-order mark; save the file without one".into()))
        }
        _ => Json::parse(text, true).and_then(read),
    };
    let set = super::finish(library, graphs, findings)?;
    if !has_base {
        rankwise_rules::check_alone(&set, findings);
    }
    Some(set)
}

fn key(member: &ObjectProp) -> String {
    member.name.as_str().replace(' ', "")
}

/// Checks the shape that every object must have, and gathers the collectives.
fn survey(
    json: &Json,
    object: &Object,
    depth: usize,
    collectives: &mut BTreeSet<Collective>,
) -> Result<(), Fault> {
    let mut seen = HashSet::new();
    for member in &object.properties {
        let key = key(member);
        let line = json.line(member);
        if depth >= MAX_DEPTH {
            return Err((line, format!("MPICH crashes on more than {MAX_DEPTH} nested objects")));
        }
        if let Some(name) = key.strip_prefix("collective=") {
            let known = Collective::named(name).filter(|known| known.to_string() == name);
            collectives
                .insert(known.ok_or_else(|| {
                    (line, format!("MPICH knows no collective {}", quoted(name)))
                })?);
        }
        survey(
            json,
            json.object(&member.value, &format!("the value of {}", quoted(&key)))?,
            depth + 1,
            collectives,
        )?;
        if let Some(key) = seen.replace(key) {
            return Err((
                line,
                format!("{} is repeated, and only one of the two would count", quoted(&key)),
            ));
        }
    }
    Ok(())
}

struct Reader<'a> {
    json: &'a Json<'a>,
    library: Library,
    has_base: bool,
    collective: Collective,
    builder: GraphBuilder,
    findings: &'a mut Findings,
}

#[derive(Clone, Copy, Default)]
struct Place {
    below_collective: bool,
    after_call: bool,
}

impl Reader<'_> {
    fn graph(mut self) -> Result<Graph, Fault> {
        let root = self.object(&self.json.root, Place::default())?;
        self.builder.finish(root).map_err(whole_file)
    }

    fn child(&mut self, member: &ObjectProp, place: Place) -> Result<Link, Fault> {
        self.object(member.value.as_object().expect("the survey saw to it"), place)
    }

    fn object(&mut self, object: &Object, mut place: Place) -> Result<Link, Fault> {
        let members = &object.properties[..];
        let collective = self.collective;
        let last = members
            .last()
            .ok_or((self.json.line(object), "an object with no algorithm crashes MPICH".into()))?;
        let mut tests = Vec::new();
        let mut end = None;
        for (at, member) in members.iter().enumerate() {
            let key = key(member);
            let line = self.json.line(member);
            let fault = |cause: &str| Err((line, format!("{} {cause}", quoted(&key))));
            if key.starts_with("collective=") {
                if place.below_collective
                    || !members[at..].iter().all(|next| self::key(next).starts_with("collective="))
                {
                    return fault(
                        "can stand only among other collectives, below nothing but communicator \
                         conditions",
                    );
                }
                let own = members[at..]
                    .iter()
                    .find(|next| self::key(next) == format!("collective={collective}"));
                end = own
                    .map(|own| self.child(own, Place { below_collective: true, ..place }))
                    .transpose()?;
                end.get_or_insert_with(|| Link::to(self.library.default_choice(), line));
                break;
            } else if let Some(name) =
                key.strip_prefix("algorithm=").or(key.strip_prefix("composition="))
            {
                if members.len() > 1 || !place.below_collective {
                    return fault("must be alone in its object, below a collective");
                }
                end = Some(self.leaf(name, member)?);
            } else if keys::is_any(&key, self.library) {
                if at + 1 < members.len() {
                    return fault("must come last, as no key after it is tried");
                }
                end = Some(self.child(member, place)?);
            } else {
                let test = keys::test(&key, self.library, place.after_call)
                    .map_err(|cause| (line, cause))?;
                let param = test.condition.param;
                place.after_call |= keys::is_per_call(param);
                if place.after_call && !place.below_collective {
                    return fault("is tested at each call, so it must be below a collective");
                }
                if !mpich::can_test(collective, param) {
                    return fault(&format!("is not something that MPICH can test of {collective}"));
                }
                if at + 1 == members.len() && keys::needs_any(param) && !self.has_base {
                    return fault(
                        "needs a key `any` after it, or MPICH crashes on the calls that match \
                         nothing",
                    );
                }
                test.doubt.iter().for_each(|doubt| self.findings.warn(line, doubt));
                if collective.totals_elements() && param == rankwise_rules::Param::TotalSize {
                    self.findings.note(
                        line,
                        format!("for {collective}, total_msg_size counts elements and not bytes"),
                    );
                }
                tests.push((test, self.child(member, place)?, line));
            }
        }
        let end =
            end.unwrap_or_else(|| Link::to(self.library.default_choice(), self.json.line(last)));
        Ok(tests.into_iter().rev().fold(end, |next, (test, matched, line)| {
            let (if_true, if_false) = if test.negated { (next, matched) } else { (matched, next) };
            self.builder.test(vec![test.condition], if_true, if_false, line)
        }))
    }

    fn leaf(&mut self, name: &str, member: &ObjectProp) -> Result<Link, Fault> {
        let line = self.json.line(member);
        let mut given = Choice::named(name);
        if name.starts_with("MPIDI_POSIX") {
            return Err((
                line,
                "this is a tree for MPICH's shared-memory layer, which rankwise does not keep"
                    .into(),
            ));
        }
        if !name.starts_with("MPI")
            || mpich::is_composition(&given) != key(member).starts_with("composition=")
        {
            let forms = "algorithm=MPIR_<Collective>_... or composition=MPIDI_<Collective>_...";
            return Err((
                line,
                format!("MPICH runs nothing for {}; write {forms}", quoted(&key(member))),
            ));
        }
        for parameter in &member.value.as_object().expect("the survey saw to it").properties {
            let key = key(parameter);
            let line = self.json.line(parameter);
            let pair = key
                .split_once('=')
                .filter(|(name, _)| given.parameter(name).is_none() && given.parameters.len() < 32);
            let (name, value) = pair.ok_or((
                line,
                format!("expected each parameter once as NAME=VALUE, found {}", quoted(&key)),
            ))?;
            given.parameters.push((name.into(), Value::of(value)));
        }
        let choice = self
            .library
            .resolve(self.collective, given.clone())
            .map_err(|error| (line, error.0))?;
        for (name, value) in
            choice.parameters.iter().filter(|(name, _)| given.parameter(name).is_none())
        {
            self.findings.warn(
                line,
                format!("MPICH leaves {name} undefined here; an export will say {name}={value}"),
            );
        }
        Ok(Link::to(choice, line))
    }
}
