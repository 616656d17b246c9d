//! The conditions that the keys of an MPICH tree stand for.

use rankwise_rules::{Condition, Library, Op, Param, quoted};

/// Each takes `<=N`, and all but `count` take `<N`.
pub(super) const SIZES: [(&str, Param); 5] = [
    ("comm_size", Param::CommSize),
    ("comm_avg_ppn", Param::RanksPerNode),
    ("avg_msg_size", Param::DataSize),
    ("total_msg_size", Param::TotalSize),
    ("count", Param::Count),
];

/// The keys that test for one value of a parameter.
pub(super) const VALUES: [(&str, Param, i64); 21] = [
    ("comm_size=pow2", Param::CommPowerOfTwo, 1),
    ("comm_size=node_comm_size", Param::Distribution, 0),
    ("count<pow2", Param::EnoughElements, 0),
    ("comm_type=intra", Param::InterCommunicator, 0),
    ("comm_type=inter", Param::InterCommunicator, 1),
    ("comm_hierarchy=parent", Param::Hierarchy, 0),
    ("comm_hierarchy=flat", Param::Hierarchy, 1),
    ("comm_hierarchy=node", Param::Hierarchy, 2),
    ("comm_hierarchy=node_roots", Param::Hierarchy, 3),
    ("is_node_consecutive=no", Param::NodeConsecutive, 0),
    ("is_node_consecutive=yes", Param::NodeConsecutive, 1),
    ("is_commutative=no", Param::Commutative, 0),
    ("is_commutative=yes", Param::Commutative, 1),
    ("is_op_built_in=no", Param::BuiltInOp, 0),
    ("is_op_built_in=yes", Param::BuiltInOp, 1),
    ("is_sendbuf_inplace=no", Param::InPlace, 0),
    ("is_sendbuf_inplace=yes", Param::InPlace, 1),
    ("is_block_regular=no", Param::BlockRegular, 0),
    ("is_block_regular=yes", Param::BlockRegular, 1),
    ("is_multi_threaded=no", Param::MultiThreaded, 0),
    ("is_multi_threaded=yes", Param::MultiThreaded, 1),
];

/// Before 4.2, only these can stand before `=any`, and a bare `any` is unknown.
const OLD_ANY_SUBJECTS: [&str; 5] =
    ["avg_msg_size", "total_msg_size", "count", "comm_size", "comm_hierarchy"];

/// Whether this version takes the key for one that is always true.
pub(super) fn is_any(key: &str, library: Library) -> bool {
    match key.strip_suffix("=any") {
        Some(subject) => library.is_at_least(4, 2) || OLD_ANY_SUBJECTS.contains(&subject),
        None => key == "any" && library.is_at_least(4, 2),
    }
}

/// Whether a chain that ends in a test of this needs a final `any`.
pub(super) fn needs_any(param: Param) -> bool {
    SIZES.iter().any(|&(_, size)| size == param)
        || VALUES[..3].iter().any(|&(_, sized, _)| sized == param)
}

/// Whether MPICH tests it at each call, and not once for a communicator.
pub(super) fn is_per_call(param: Param) -> bool {
    use Param::*;
    !matches!(
        param,
        CommSize
            | CommPowerOfTwo
            | Distribution
            | RanksPerNode
            | InterCommunicator
            | Hierarchy
            | NodeConsecutive
    )
}

pub(super) struct Test {
    pub(super) condition: Condition,
    /// The key matches where the condition fails.
    pub(super) negated: bool,
    pub(super) doubt: Option<String>,
}

/// `key` has no blanks. `after_call` says that a per-call test comes before it.
pub(super) fn test(key: &str, library: Library, after_call: bool) -> Result<Test, String> {
    if let Some(&(_, param, value)) = VALUES.iter().find(|(known, ..)| *known == key) {
        // Version 5 tells only a parent from the rest.
        let negated = param == Param::Hierarchy && value > 0 && library.major() >= 5;
        return Ok(Test {
            condition: Condition::new(param, Op::Equal, if negated { 0 } else { value }),
            negated,
            doubt: None,
        });
    }
    if key == "any" || key.ends_with("=any") {
        return Err(format!(
            "{library} knows no condition {} and would hang; write comm_size=any",
            quoted(key)
        ));
    }
    if key.starts_with("comm_avg_ppn<")
        && !key.starts_with("comm_avg_ppn<=")
        && !library.is_at_least(4, 2)
    {
        return Err(format!(
            "{library} compares comm_avg_ppn only by <=, and would hang on {}",
            quoted(key)
        ));
    }
    let unknown = || {
        format!(
            "MPICH knows no condition {} and would hang at start-up; it compares only by < and <=",
            quoted(key)
        )
    };
    let (name, rest) = key.split_once('<').ok_or_else(unknown)?;
    let (mut op, number) =
        rest.strip_prefix('=').map_or((Op::Less, rest), |number| (Op::AtMost, number));
    let known = SIZES
        .iter()
        .find(|&&(known, param)| known == name && (param, op) != (Param::Count, Op::Less));
    let &(_, param) = known.ok_or_else(unknown)?;
    // As C's `atoi` reads it.
    let signed = usize::from(number.starts_with(['+', '-']));
    let (read, ignored) =
        number.split_at(signed + number[signed..].bytes().take_while(u8::is_ascii_digit).count());
    let too_large = |_| {
        format!("MPICH holds a threshold in 32 bits, so {} is beyond {}", quoted(read), i32::MAX)
    };
    let value: i32 = if read.len() == signed { 0 } else { read.parse().map_err(too_large)? };
    let mut doubt = (!ignored.is_empty() || read.len() == signed)
        .then(|| format!("MPICH reads {} as {value}", quoted(number)));
    if (param, op) == (Param::CommSize, Op::Less) && after_call {
        op = Op::AtMost;
        doubt = Some(format!(
            "after a per-call condition MPICH takes comm_size<{value} as comm_size<={value}"
        ));
    }
    Ok(Test { condition: Condition::new(param, op, value.into()), negated: false, doubt })
}
