//! Slurm's `--export`, which holds back from the ranks every variable that it does not list.

use crate::{Environment, Variables};

/// Where a job passes its `--export` on to srun.
pub(crate) const VARIABLE: &str = "SLURM_EXPORT_ENV";

/// The list with `names` added, if it would hold any of them back.
pub fn widened<'a>(list: Option<&'a str>, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let list = list?;
    let names: Vec<&str> = names.collect();
    if names.is_empty() || list.split(',').any(|item| item.eq_ignore_ascii_case("ALL")) {
        return None;
    }
    // Slurm reads no further than NONE.
    let is_end = |item: &str| ["NONE", "NIL"].iter().any(|none| item.eq_ignore_ascii_case(none));
    let listed = list.split(',').take_while(|item| !is_end(item)).filter(|item| !item.is_empty());
    Some(listed.chain(names).collect::<Vec<_>>().join(","))
}

/// Adds what keeps the job's own `--export` from holding the variables back.
pub fn exported(mut variables: Variables) -> Variables {
    let environment = Environment::current();
    let list = widened(environment.get(VARIABLE), variables.iter().map(|(name, _)| &name[..]));
    variables.extend(list.map(|list| (VARIABLE.into(), list.into())));
    variables
}
