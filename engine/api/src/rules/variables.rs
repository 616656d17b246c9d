//! The environment through which a library is given a rule file, or one algorithm.

use std::ffi::OsString;
use std::path::Path;

use rankwise_rules::{Choice, Collective, Family, Library, mpich, open_mpi};

const USE_RULES: &str = "OMPI_MCA_coll_tuned_use_dynamic_rules";
const RULE_FILE: &str = "OMPI_MCA_coll_tuned_dynamic_rules_filename";

/// Without these, another component decides before the one that has the rules.
fn precedence(library: Library) -> Option<(String, OsString)> {
    match library.family() {
        // Excluding han by name would replace a list of exclusions that the site has in a parameter
        // file.
        Family::OpenMpi if library.major() >= 5 => {
            Some(("OMPI_MCA_coll_han_priority".into(), "0".into()))
        }
        Family::Mpich => Some(("MPIR_CVAR_DEVICE_COLLECTIVES".into(), "none".into())),
        _ => None,
    }
}

/// Makes `library` follow the exported file at the absolute `path`.
pub fn rule_variables(library: Library, path: &Path, content: &str) -> Vec<(String, OsString)> {
    let mut variables = match library.family() {
        Family::Generic => Vec::new(),
        Family::OpenMpi => vec![(USE_RULES.into(), "1".into()), (RULE_FILE.into(), path.into())],
        Family::Mpich if content.contains("\"composition=") => {
            return vec![("MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE".into(), path.into())];
        }
        Family::Mpich => vec![("MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE".into(), path.into())],
    };
    variables.extend(precedence(library));
    variables
}

/// The variables that force an algorithm on a collective.
pub fn algorithm_variables(library: Library) -> impl Iterator<Item = String> {
    Collective::all().map(move |collective| algorithm_variable(library, collective))
}

/// Those of them that beat a rule file. Under Open MPI 4 the file wins.
pub fn overriding_variables(library: Library) -> impl Iterator<Item = String> {
    algorithm_variables(library)
        .filter(move |_| library.family() == Family::Mpich || library.major() >= 5)
}

fn algorithm_variable(library: Library, collective: Collective) -> String {
    match library.family() {
        Family::Mpich => {
            format!("MPIR_CVAR_{}_INTRA_ALGORITHM", collective.to_string().to_uppercase())
        }
        _ => format!("OMPI_MCA_coll_tuned_{collective}_algorithm"),
    }
}

/// Makes `library` run as it does with no rules at all.
pub fn plain_variables(library: Library) -> Vec<(String, OsString)> {
    match library.family() {
        Family::OpenMpi => vec![(RULE_FILE.into(), "".into())],
        _ => vec![("MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE".into(), "".into())],
    }
}

/// Makes `library` run as it would under a rule: with one algorithm and its usual parameters, or
/// with its own choice.
pub fn forcing_variables(
    library: Library,
    forced: Option<(Collective, &Choice)>,
) -> Vec<(String, OsString)> {
    let mut variables = plain_variables(library);
    variables.extend(precedence(library));
    let Some((collective, choice)) = forced else { return variables };
    let name = algorithm_variable(library, collective);
    if library.family() == Family::OpenMpi {
        // A forced chain has a fanout of its own, which a rule would not give it.
        let fanout = open_mpi::values(choice)[0].to_string();
        variables.extend([
            (USE_RULES.into(), "1".into()),
            (format!("{name}_chain_fanout"), fanout.into()),
        ]);
        variables.push((name, choice.id.to_string().into()));
    } else {
        variables.push((name, mpich::short_name(choice).unwrap_or_default().into()));
    }
    variables
}
