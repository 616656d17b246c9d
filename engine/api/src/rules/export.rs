use std::fmt::Write;

use rankwise_formats::rules::{mpich_json, ompi_classic, ompi_json};
use rankwise_proto::v1;
use rankwise_rules::{Family, Library, RuleSet};
use serde_json::json;

use super::{Format, Rules, native};
use crate::{Control, Error, invalid, memory_estimates};

/// The file to make of a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub format: Format,
    pub library: Library,
    pub max_comm_size: Option<u32>,
}

impl Rules {
    /// Fills in what a request leaves open.
    pub fn target(&self, request: &v1::RuleFileRequest) -> Result<Target, Error> {
        let own = self.set.library();
        let library = match request.library.as_str() {
            "" => None,
            "own" => Some(own),
            name => Some(Library::parse(name)?),
        };
        let format = Format::named(&request.format)?.or(library.map(Format::read_by));
        let format = format.unwrap_or(if self.format == Format::Native {
            self.format
        } else {
            Format::read_by(own)
        });
        let reads_it = format == Format::Native || format == Format::read_by(own);
        let library = library.unwrap_or(if reads_it { own } else { format.usual_library() });
        format.check_family(library)?;
        super::import::check_largest(request.max_comm_size)?;
        if request.base.is_some() && format != Format::MpichJson {
            return Err(invalid("a base is for the format mpich-json"));
        }
        let has_no_base = request.base.is_none() && self.base.is_none();
        let is_left_to_caller = request.caller_has_base
            && has_no_base
            && format == Format::MpichJson
            && self.format != Format::MpichJson;
        let format = if is_left_to_caller { Format::Native } else { format };
        Ok(Target { format, library, max_comm_size: request.max_comm_size.or(self.max_comm_size) })
    }

    /// A file for which the library chooses just what the set does, or a query for which none
    /// would.
    pub fn export(&self, target: &Target, base: Option<&Self>) -> Result<String, Error> {
        let set = self.set.for_library(target.library)?;
        let largest = target.max_comm_size.map(i64::from);
        Ok(match target.format {
            Format::Native => write_native(&set, self.base.as_deref(), target.max_comm_size),
            Format::OmpiClassic => ompi_classic::write(&set, largest)?,
            Format::OmpiJson => ompi_json::write(&set, largest)?,
            Format::MpichJson => {
                if let Some(query) = base.is_none().then(|| self.gap_in(&set)).flatten() {
                    let fix = "upload a complete tree for this version, which `rankwise rules \
                        mpich-tree` prints, and name it as the base";
                    return Err(invalid(format!(
                        "the set has no algorithm for the query {query}; {fix}"
                    )));
                }
                let base = base.map(|base| base.set.for_library(target.library)).transpose();
                mpich_json::write(
                    &set,
                    base.map_err(|cause| invalid(format!("in the base, {cause}")))?.as_deref(),
                    largest,
                )?
            }
        })
    }

    /// Whether it can be exported to this library only over a complete tree.
    pub fn needs_base(&self, library: Library) -> bool {
        let has_gap = || self.set.for_library(library).is_ok_and(|set| self.gap_in(&set).is_some());
        // Tuning gives such a set where no algorithm beats the library's own choice.
        let is_empty = self.set.graphs().next().is_none();
        library.family() == Family::Mpich && (is_empty || has_gap())
    }

    /// Claims the memory that an export takes, or a check if there is no `largest`.
    pub fn claim_analysis(
        &self,
        base: Option<&Self>,
        largest: Option<u32>,
        control: &Control,
    ) -> Result<(), Error> {
        let sets = || [self].into_iter().chain(base);
        let choices = sets().flat_map(|own| own.set.choices());
        let choice_bytes = choices.map(|leaf| memory_estimates::choice_bytes(&leaf.choice)).max();
        // It is copied for another library, or as a message.
        let copies: u64 = sets().map(|own| own.size_in_bytes() as u64).sum();
        let regions = self.set.region_count(base.map(|base| &base.set), largest.map(i64::from));
        let bytes = copies + memory_estimates::region_bytes(regions, choice_bytes.unwrap_or(0));
        // A job that starts must get a usual set's file even while others hold all the memory.
        const UNCOUNTED: u64 = 1 << 20;
        if bytes > UNCOUNTED {
            control.claim(bytes)?;
        }
        Ok(())
    }

    /// An uploaded tree may keep the gaps that it had. Elsewhere they stand for the base.
    fn gap_in(&self, set: &RuleSet) -> Option<String> {
        (self.format != Format::MpichJson).then(|| rankwise_rules::first_gap(set)).flatten()
    }

    pub fn check_is_base(&self, name: &str) -> Result<(), Error> {
        if self.set.library().family() == Family::Mpich && self.base.is_none() {
            return Ok(());
        }
        Err(invalid(format!(
            "a base must be a complete tree for MPICH, and {name} is: {}",
            self.summary()
        )))
    }
}

/// The native file, with a rule to a line and nothing that reading it would not restore.
pub fn write_native(set: &RuleSet, base: Option<&str>, max_comm_size: Option<u32>) -> String {
    let wire = native::to_wire(set);
    let mut text = format!("{{\"library\": {}", json!(wire.library));
    text.extend(base.map(|base| format!(", \"base\": {}", json!(base))));
    text.extend(max_comm_size.map(|size| format!(", \"max_comm_size\": {size}")));
    text += ", \"collectives\": {";
    for (at, (name, graph)) in wire.collectives.iter().enumerate() {
        let rules: Vec<_> = graph.rules.iter().map(rule).collect();
        let comma = if at > 0 { "," } else { "" };
        let root = graph.root;
        write!(
            text,
            "{comma}\n  \"{name}\": {{\"root\": {root}, \"rules\": [\n{}]}}",
            rules.join(",\n")
        )
        .expect("it is a string");
    }
    text + "\n}}\n"
}

fn rule(rule: &v1::Rule) -> String {
    let condition = |v1::Condition { param, op, value }: &_| {
        format!(r#"{{"param": "{param}", "op": "{op}", "value": {}}}"#, json!(value))
    };
    let conditions = rule.conditions.iter().map(condition).collect::<Vec<_>>().join(", ");
    let [if_true, if_false] =
        [&rule.if_true, &rule.if_false].map(|given| given.as_ref().map_or(String::new(), link));
    format!(
        r#"    {{"conditions": [{conditions}], "if_true": {{{if_true}}}, "if_false": {{{if_false}}}}}"#
    )
}

fn link(link: &v1::Link) -> String {
    let fields = [
        link.rule.map(|rule| format!("\"rule\": {rule}")),
        link.algorithm.as_ref().map(|name| format!("\"algorithm\": {}", json!(name))),
        (!link.extra_args.is_empty())
            .then(|| format!("\"extra_args\": {}", json!(link.extra_args))),
        (!link.parameters.is_empty())
            .then(|| format!("\"parameters\": {}", json!(link.parameters))),
    ];
    fields.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
