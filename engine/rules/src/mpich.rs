//! MPICH's algorithms, what each needs of a call, and which facts its trees can test.

use crate::{
    Choice, Collective, Condition, Error, Findings, Hierarchy, Leaf, Library, Op, Param, Region,
    Span,
};
use crate::{Value, quoted};

const MAX_WORD_LENGTH: usize = 128;

/// The parameters of each algorithm that has any, with the values that MPICH gives them when it is
/// forced.
const PARAMETERS: [(&str, &str); 12] = [
    ("Allgather_intra_k_brucks", "k=2"),
    ("Allgather_intra_recexch_doubling", "k=2 single_phase_recv=0"),
    ("Allgather_intra_recexch_halving", "k=2 single_phase_recv=0"),
    ("Allreduce_intra_tree", "tree_type=knomial_1 k=2 chunk_size=0 buffer_per_child=0"),
    ("Allreduce_intra_recexch", "k=2 single_phase_recv=0"),
    ("Allreduce_intra_k_reduce_scatter_allgather", "k=2 single_phase_recv=0"),
    ("Allreduce_intra_recursive_multiplying", "k=2"),
    ("Alltoall_intra_k_brucks", "k=2"),
    ("Barrier_intra_k_dissemination", "k=2"),
    ("Barrier_intra_recexch", "k=2"),
    ("Bcast_intra_tree", "tree_type=kary k=2 is_non_blocking=1"),
    (
        "Bcast_intra_pipelined_tree",
        "tree_type=kary k=2 is_non_blocking=1 chunk_size=8192 recv_pre_posted=0",
    ),
];

/// The short names of a blocking collective's algorithms for intra-communicators.
pub fn algorithms(library: Library, collective: Collective) -> Vec<&'static str> {
    let names = match collective.stem() {
        _ if !collective.is_blocking() => "",
        "allgather" => "brucks k_brucks recursive_doubling ring recexch_doubling recexch_halving",
        "allgatherv" => "brucks recursive_doubling ring",
        "allreduce" => {
            "recursive_doubling reduce_scatter_allgather ring smp tree recexch \
             k_reduce_scatter_allgather recursive_multiplying ccl"
        }
        "alltoall" => "brucks k_brucks pairwise pairwise_sendrecv_replace scattered",
        "alltoallv" | "alltoallw" => "pairwise_sendrecv_replace scattered",
        "barrier" => "k_dissemination recexch smp",
        "bcast" => {
            "binomial scatter_recursive_doubling_allgather scatter_ring_allgather smp tree \
             pipelined_tree"
        }
        "gather" | "scatter" => "binomial",
        "reduce" => "binomial reduce_scatter_gather smp",
        "reduce_scatter" | "reduce_scatter_block" => {
            "noncommutative pairwise recursive_doubling recursive_halving"
        }
        "scan" => "recursive_doubling smp",
        "exscan" => "recursive_doubling",
        _ => "",
    };
    let exists = |name: &&str| match *name {
        "recexch_doubling" | "recexch_halving" => library.is_at_least(4, 2),
        "recursive_multiplying" => library.is_at_least(4, 3),
        "ccl" => library.is_at_least(5, 0),
        _ => true,
    };
    names.split_whitespace().filter(exists).collect()
}

/// How many of alpha, beta, gamma and delta the ch4 device has.
pub(crate) fn compositions(library: Library, collective: Collective) -> &'static [&'static str] {
    let count = match collective.stem() {
        name if !collective.is_blocking() || name.starts_with("neighbor") => 0,
        "bcast" if library.is_at_least(4, 3) => 4,
        "allreduce" | "bcast" | "reduce" => 3,
        "allgather" | "alltoall" | "barrier" | "scan" => 2,
        _ => 1,
    };
    &[
        "intra_composition_alpha",
        "intra_composition_beta",
        "intra_composition_gamma",
        "intra_composition_delta",
    ][..count]
}

/// Such as `Reduce_scatter`.
fn title(collective: Collective) -> String {
    let name = collective.to_string();
    name[..1].to_ascii_uppercase() + &name[1..]
}

/// Whether it belongs in the device's tree, which decides before the tree of algorithms.
pub fn is_composition(choice: &Choice) -> bool {
    choice.algorithm.starts_with("MPIDI_")
}

/// The part after `MPIR_<Collective>_intra_`.
pub fn short_name(choice: &Choice) -> Option<&str> {
    choice.algorithm.split_once("_intra_").map(|(_, name)| name)
}

/// Expands a short name, and adds the parameters that are missing: MPICH would leave them
/// undefined.
pub(crate) fn resolve(collective: Collective, mut choice: Choice) -> Result<Choice, Error> {
    if choice.is_default() {
        return Ok(Choice::named("default"));
    }
    let plain = |text: &str| {
        (1..=MAX_WORD_LENGTH).contains(&text.len())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
    };
    if !choice.algorithm.starts_with("MPI") {
        choice.algorithm =
            format!("MPIR_{}_intra_{}", title(collective), choice.algorithm.to_ascii_lowercase());
    }
    let words =
        choice.parameters.iter().flat_map(|(name, value)| [name.clone(), value.to_string()]);
    if let Some(odd) = words.chain([choice.algorithm.clone()]).find(|word| !plain(word)) {
        return Err(Error(format!(
            "{} cannot stand in an MPICH file: use up to {MAX_WORD_LENGTH} letters, digits and '_'",
            quoted(&odd)
        )));
    }
    let listed =
        PARAMETERS.iter().find(|(name, _)| Some(*name) == choice.algorithm.strip_prefix("MPIR_"));
    for (name, value) in
        listed.map_or("", |(_, all)| all).split(' ').filter_map(|one| one.split_once('='))
    {
        if choice.parameter(name).is_none() {
            choice.parameters.push((name.into(), Value::of(value)));
        }
    }
    choice.parameters.sort();
    Ok(Choice { id: 0, ..choice })
}

/// What must hold for the algorithm to work. In a tree, MPICH checks none of it.
pub fn needs(collective: Collective, choice: &Choice) -> Vec<Condition> {
    let parent = Condition::new(Param::Hierarchy, Op::Equal, Hierarchy::Parent as i64);
    let [power_of_two, commutative, built_in, enough, consecutive, regular, in_place] = [
        Param::CommPowerOfTwo,
        Param::Commutative,
        Param::BuiltInOp,
        Param::EnoughElements,
        Param::NodeConsecutive,
        Param::BlockRegular,
        Param::InPlace,
    ]
    .map(|param| Condition::flag(param, true));
    let name =
        if collective.is_blocking() && !is_composition(choice) { short_name(choice) } else { None };
    match (collective.stem(), name.unwrap_or_default()) {
        (_, "") => vec![],
        ("allgather" | "allgatherv", "recursive_doubling")
        | ("bcast", "scatter_recursive_doubling_allgather")
        | ("reduce_scatter_block", "noncommutative") => vec![power_of_two],
        ("reduce_scatter", "noncommutative") => vec![power_of_two, regular],
        ("reduce_scatter" | "reduce_scatter_block", "pairwise" | "recursive_halving")
        | ("allreduce", "ring" | "k_reduce_scatter_allgather" | "recursive_multiplying") => {
            vec![commutative]
        }
        ("allreduce", "reduce_scatter_allgather") | ("reduce", "reduce_scatter_gather") => {
            vec![built_in, enough]
        }
        ("allreduce" | "reduce", "smp") => vec![parent, commutative],
        ("barrier" | "bcast", "smp") => vec![parent],
        ("scan", "smp") => vec![consecutive],
        (_, "pairwise_sendrecv_replace") => vec![in_place],
        ("alltoall", "k_brucks") => vec![],
        ("alltoall" | "alltoallv" | "alltoallw", _) => vec![Condition::flag(Param::InPlace, false)],
        _ => vec![],
    }
}

/// Whether a tree can test this fact of this collective.
pub fn can_test(collective: Collective, param: Param) -> bool {
    let name = collective.stem();
    let averaged = matches!(name, "allreduce" | "alltoall" | "bcast" | "reduce");
    let reduces =
        matches!(name, "allreduce" | "reduce" | "reduce_scatter" | "reduce_scatter_block");
    match param {
        Param::DataSize => averaged,
        Param::TotalSize => {
            averaged || reduces || collective.totals_elements() || name.starts_with("all")
        }
        Param::Count | Param::EnoughElements => {
            reduces || name.starts_with("allgather") || collective.to_string() == "bcast"
        }
        Param::Commutative => reduces,
        Param::BuiltInOp => matches!(name, "allreduce" | "reduce"),
        Param::InPlace => name.starts_with("alltoall"),
        Param::BlockRegular => name == "reduce_scatter",
        Param::SizeKey | Param::DataPowerOfTwo | Param::DataContiguous | Param::NonzeroRoot => {
            false
        }
        _ => true,
    }
}

/// Why MPICH would run nothing for this leaf. Non-blocking and inter-communicator algorithms are
/// taken on trust.
pub(crate) fn unknown(library: Library, collective: Collective, choice: &Choice) -> Option<String> {
    let prefix =
        format!("{}_{}_", if is_composition(choice) { "MPIDI" } else { "MPIR" }, title(collective));
    let names = algorithms(library, collective);
    let known = match choice.algorithm.strip_prefix(&prefix) {
        _ if choice.is_default() => true,
        None => false,
        Some(rest) if is_composition(choice) => compositions(library, collective).contains(&rest),
        Some("allcomm_linear") => matches!(collective.stem(), "gatherv" | "scatterv"),
        Some(rest) if !collective.is_blocking() => {
            ["intra_", "inter_", "allcomm_"].iter().any(|k| rest.starts_with(k))
        }
        Some(rest) => {
            let listed = rest.strip_prefix("intra_").is_some_and(|name| names.contains(&name));
            listed || rest == "allcomm_nb" || rest.starts_with("inter_")
        }
    };
    let hint = if names.is_empty() || is_composition(choice) {
        String::new()
    } else {
        format!(" (after {prefix}intra_ it has {})", names.join(", "))
    };
    (!known).then(|| {
        format!("{library} has no {collective} algorithm {}{hint}", quoted(&choice.algorithm))
    })
}

/// Reports what can go wrong when the calls of `region` end at `leaf`.
pub(crate) fn check(library: Library, region: &Region, leaf: &Leaf, findings: &mut Findings) {
    let collective = region.collective();
    let Leaf { choice, line } = leaf;
    if let Some(unknown) = unknown(library, collective, choice) {
        return findings
            .error(*line, format!("{unknown}; the call would report success and move no data"));
    }
    let several_nodes = region.within(Param::Distribution, Span::from(1)).is_some();
    if choice.algorithm == "MPIDI_Allreduce_intra_composition_gamma" && several_nodes {
        let fix = "works only within one node; put it under comm_size=node_comm_size";
        findings.error(*line, format!("{} {fix}", choice.algorithm));
    }
    // An empty call moves nothing, and MPICH's own tree parks algorithms there.
    let intra = region.within(Param::InterCommunicator, Span::only(0));
    let Some(region) = intra.filter(|region| {
        region.span(Param::DataSize).high > 0 || collective == Collective::BARRIER
    }) else {
        return;
    };
    for need in needs(collective, choice) {
        if region.outside(need).next().is_some() {
            findings.warn(
                *line,
                format!(
                    "{} may abort or give wrong values unless {need}, and is not limited to that",
                    choice.algorithm
                ),
            );
        }
    }
}
