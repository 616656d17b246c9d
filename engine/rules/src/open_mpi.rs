//! The algorithms of Open MPI's `tuned` component, and the harm that they can do.

use crate::collective::Key;
use crate::{
    Choice, Collective, Error, Findings, Leaf, Library, MAX_RANKS, Param, Region, Span, Value,
    quoted,
};

/// In order of name, which is not their order in a file.
pub const PARAMETERS: [&str; 3] = ["fanout", "max_requests", "segsize"];

/// The names of the ids from 1 up. There are none where `tuned` has no say.
pub fn algorithms(library: Library, collective: Collective) -> Vec<&'static str> {
    let major = library.major();
    let (old, from_5, from_6) = match collective.stem() {
        _ if !collective.is_blocking() => ("", "", ""),
        "allgather" if major >= 6 => (
            "linear bruck-k-fanout recursive_doubling ring neighbor two_proc",
            "sparbit",
            "direct-messaging",
        ),
        "allgather" => ("linear bruck recursive_doubling ring neighbor two_proc", "sparbit", ""),
        "allgatherv" => ("default bruck ring neighbor two_proc", "sparbit", ""),
        "allreduce" => (
            "basic_linear nonoverlapping recursive_doubling ring segmented_ring rabenseifner",
            "",
            "allgather_reduce",
        ),
        "alltoall" => ("linear pairwise modified_bruck linear_sync two_proc", "", ""),
        "alltoallv" => ("basic_linear pairwise", "", ""),
        "barrier" => ("linear double_ring recursive_doubling bruck two_proc tree", "", ""),
        "bcast" => (
            "basic_linear chain pipeline split_binary_tree binary_tree binomial knomial \
             scatter_allgather scatter_allgather_ring",
            "",
            "",
        ),
        "exscan" | "scan" => ("linear recursive_doubling", "", ""),
        "gather" => ("basic_linear binomial linear_sync", "", ""),
        "reduce" => {
            ("linear chain pipeline binary binomial in-order_binary rabenseifner", "", "knomial")
        }
        "reduce_scatter" => ("non-overlapping recursive_halving ring butterfly", "", ""),
        "reduce_scatter_block" => {
            ("basic_linear recursive_doubling recursive_halving butterfly", "", "")
        }
        "scatter" => ("basic_linear binomial linear_nb", "", ""),
        _ => ("", "", ""),
    };
    let lists = [old, from_5, from_6].into_iter().take(major.saturating_sub(3) as usize);
    lists.flat_map(str::split_whitespace).collect()
}

/// An id that the library does not know gets its number as a name. `values` are those of
/// [`PARAMETERS`].
pub fn choice(library: Library, collective: Collective, id: u32, values: [u32; 3]) -> Choice {
    let (algorithm, values) = match id.checked_sub(1) {
        None => ("ignore".into(), [0; 3]),
        Some(at) => (
            algorithms(library, collective).get(at as usize).map_or(id.to_string(), |&n| n.into()),
            values,
        ),
    };
    let parameters = PARAMETERS
        .iter()
        .zip(values)
        .map(|(&name, value)| (name.into(), Value::Number(value.into())));
    Choice { algorithm, id, extra_args: Vec::new(), parameters: parameters.collect() }
}

/// The values of [`PARAMETERS`] in a choice of Open MPI's.
pub fn values(choice: &Choice) -> [u32; 3] {
    PARAMETERS.map(|name| match choice.parameter(name) {
        Some(&Value::Number(value)) => value as u32,
        _ => 0,
    })
}

pub(crate) fn resolve(
    library: Library,
    collective: Collective,
    given: &Choice,
) -> Result<Choice, Error> {
    let names = algorithms(library, collective);
    let name = given.algorithm.as_str();
    // The collectives disagree on `linear` or `basic_linear`, and on hyphens; version 6 renames
    // Bruck's.
    let plain = |name: &str| {
        name.to_ascii_lowercase()
            .replace(['-', '_'], "")
            .replace("basiclinear", "linear")
            .replace("kfanout", "")
    };
    let by_name =
        || (1..).zip(&names).find(|(_, known)| plain(known) == plain(name)).map(|(id, _)| id);
    let id = match given.id {
        0 => {
            by_name()
                .or(name.parse().ok())
                .or(matches!(plain(name).as_str(), "default" | "ignore").then_some(0))
        }
        id => Some(id),
    };
    let id = id.ok_or_else(|| Error(unknown(library, collective, &quoted(name))))?;
    let mut values = [0; 3];
    for (name, value) in &given.parameters {
        let Some(at) = PARAMETERS.iter().position(|known| known == name) else {
            let known = PARAMETERS.join(", ");
            return Err(Error(format!(
                "Open MPI has no parameter {}; it has: {known}",
                quoted(name)
            )));
        };
        values[at] = value.to_string().parse().map_err(|_| {
            Error(format!(
                "{name} is {}; it must be from 0 to {}",
                quoted(&value.to_string()),
                i32::MAX
            ))
        })?;
    }
    Ok(choice(library, collective, id, values))
}

/// Says that there is no such algorithm, and which there are.
pub fn unknown(library: Library, collective: Collective, algorithm: &str) -> String {
    let known: Vec<_> = (1..)
        .zip(algorithms(library, collective))
        .map(|(id, name)| format!("{id} {name}"))
        .collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    format!("{library} has no {collective} algorithm {algorithm} (it has {known})")
}

pub(crate) fn needs_commutative_op(collective: Collective, id: u32) -> bool {
    matches!(
        (collective.stem(), id),
        ("allreduce", 4 | 5)
            | ("reduce", 2..=5 | 8)
            | ("reduce_scatter" | "reduce_scatter_block", 2..=4)
    )
}

/// Whether ranks of one call can look up different sizes, so that the algorithm must not depend on
/// the size.
pub(crate) fn ranks_may_differ(collective: Collective) -> bool {
    matches!(collective.stem(), "gather" | "scatter")
}

/// Which of [`PARAMETERS`] reach the algorithm, up to version 5.
fn takes(collective: Collective, id: u32) -> [bool; 3] {
    let call = (collective.stem(), id);
    [
        matches!(call, ("bcast" | "reduce", 2)),
        matches!(call, ("alltoall", 4) | ("reduce", 2..=6)),
        matches!(call, ("bcast", 2..=9) | ("reduce", 2..=6) | ("allreduce", 5) | ("gather", 3)),
    ]
}

/// Reports what can go wrong when the calls of `region` end at `leaf`.
pub(crate) fn check(library: Library, region: &Region, leaf: &Leaf, findings: &mut Findings) {
    let collective = region.collective();
    let Leaf { choice, line } = leaf;
    let name = &choice.algorithm;
    let id = choice.id;
    let line = *line;
    if id as usize > algorithms(library, collective).len() {
        let unknown = unknown(library, collective, &id.to_string());
        return findings.error(line, format!("{unknown}; the call would abort with MPI_ERR_ARG"));
    }
    if name == "two_proc"
        && let Some(larger) = region.within(Param::CommSize, Span::from(3))
    {
        let ranks = larger.ranks().low;
        let cause = format!("{collective} two_proc would run on {ranks} ranks and abort the job");
        findings
            .error(line, format!("{cause}; limit it to 2 ranks, as with an entry for 3 after it"));
    }
    if needs_commutative_op(collective, id) && region.span(Param::Commutative).contains(0) {
        let harm = "gives wrong values, and no error, for an operation that is not commutative";
        findings.warn(line, format!("{collective} {name} {harm}"));
    }
    let ranks = region.ranks();
    let many = if ranks.high < MAX_RANKS { ranks.high } else { ranks.low };
    if collective.stem() == "bcast" && id >= 8 && region.span(Param::DataSize).low < many {
        findings.warn(
            line,
            format!("bcast {name} sends linearly instead when there are fewer elements than ranks"),
        );
    }
    for ((parameter, value), taken) in
        PARAMETERS.iter().zip(values(choice)).zip(takes(collective, id))
    {
        if value > i32::MAX as u32 {
            findings.warn(
                line,
                format!("Open MPI holds {parameter} in 32 bits, where {value} is negative"),
            );
        } else if value > 0 && !taken && library.major() < 6 {
            findings.note(line, format!("{collective} {name} makes no use of {parameter}"));
        }
    }
}

/// The harm in choosing by size, for the collectives that have any.
pub(crate) fn size_hazard(collective: Collective) -> Option<String> {
    if ranks_may_differ(collective) {
        let who = if collective.stem() == "gather" {
            "a root that gathers in place"
        } else {
            "any rank but the root"
        };
        return Some(format!(
            "the {collective} algorithm depends on the size, but {who} may pass a send count of 0; \
             the ranks then choose differently and the job aborts or hangs"
        ));
    }
    (collective.key() == Key::AllElements).then(|| {
        format!("{collective} looks up the size of one element times the ranks, whatever the count")
    })
}
