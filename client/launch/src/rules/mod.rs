//! Gets a rule file to a job's ranks.

pub mod cache;
pub mod installed_mpich;
pub mod reach;

use rankwise_api::rules::{self, Family, Library};

use crate::line::Outline;
use crate::{Environment, Variables};

/// Warnings about settings of the user's that work against the rule file's `variables`.
pub fn clashes(
    library: Library,
    variables: &Variables,
    command: &Outline,
    environment: &Environment,
) -> Vec<String> {
    let overriding = rules::overriding_variables(library)
        .filter(|name| environment.has(name) || command.sets(name));
    let mut warnings: Vec<String> =
        overriding.map(|name| format!("{name} is set, and overrides the rules")).collect();
    for (name, value) in variables {
        if command.sets(name) {
            warnings.push(format!("the command line sets {name}, and overrides the rules"));
        } else if environment.get(name).is_some_and(|own| value != own) {
            warnings.push(format!("the rules replace the {name} that was set"));
        }
    }
    let on_line = command.options.iter().find_map(|option| match &option.values[..] {
        [name, components] if option.is("mca gmca omca") && name == "coll" => Some(&components[..]),
        _ => None,
    });
    let components = on_line.or(environment.get("OMPI_MCA_coll")).unwrap_or_default();
    let is_listed = components.trim_start_matches('^').split(',').any(|name| name == "tuned");
    if library.family() == Family::OpenMpi
        && !components.is_empty()
        && is_listed == components.starts_with('^')
    {
        warnings.push(format!("coll is {components:?}, which leaves out tuned, and so the rules"));
    }
    warnings
}
