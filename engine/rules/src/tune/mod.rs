//! Turns benchmark timings into as few rules as keep every clear win.

mod row;
mod samples;
mod single_timings;
pub mod verify;

use std::collections::{BTreeMap, BTreeSet};

use row::{Point, Row};

use crate::collective::Key;
use crate::{
    Choice, Collective, Condition, Error, Family, GraphBuilder, Library, Link, MAX_RANKS, Op,
    Param, RuleSet,
};
use crate::{mpich, open_mpi};

/// The size of a timed call, as a benchmark gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// The bytes in one rank's block.
    Block(i64),
    /// Open MPI's look-up key.
    Key(i64),
}

/// One timing of one algorithm.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub collective: Collective,
    /// From [`Library::resolve`].
    pub choice: Choice,
    pub comm_size: i64,
    pub size: Size,
    /// `None` if the run failed, or gave wrong data.
    pub microseconds: Option<f64>,
}

pub struct Options {
    pub library: Library,
    /// The share of the time that an algorithm must save, however steady the timings.
    pub least_gain: f64,
    /// The label of the algorithm to beat, if not the library's choice.
    pub baseline: Option<String>,
    /// Lets Open MPI algorithms win that are wrong for other operations.
    pub commutative_only: bool,
    /// Carries the last winners on beyond twice the largest size and communicator measured.
    pub extrapolate: bool,
}

pub struct Tuning {
    pub rules: RuleSet,
    pub gains: Vec<Gain>,
    pub warnings: Vec<String>,
}

/// How the rules do on the timings of one collective and communicator size.
#[derive(Clone, Debug)]
pub struct Gain {
    pub collective: Collective,
    pub comm_size: i64,
    pub sizes: usize,
    /// The sizes at which the rules depart from the baseline.
    pub changed: usize,
    /// The baseline's time over the rules': the geometric mean over all sizes, and the most at one.
    pub mean_speedup: f64,
    pub best_speedup: f64,
    /// Without repeated timings the speed-ups may be noise, and must not be reported.
    pub is_noise_known: bool,
    /// Each algorithm with the size from which it applies, in the unit of `param`.
    pub steps: Vec<(i64, Choice)>,
    pub param: Param,
}

/// The algorithms worth timing for a collective, the library's own choice aside.
pub fn candidates(
    library: Library,
    collective: Collective,
    comm_size: i64,
    commutative_only: bool,
) -> Vec<Choice> {
    let names = match library.family() {
        Family::OpenMpi => open_mpi::algorithms(library, collective),
        Family::Mpich => mpich::algorithms(library, collective),
        Family::Generic => Vec::new(),
    };
    let choices =
        names.into_iter().filter_map(|name| library.resolve(collective, Choice::named(name)).ok());
    choices
        .filter(|choice| unfit(library, collective, choice, comm_size, commutative_only).is_none())
        .collect()
}

/// Why an algorithm must not be chosen on a communicator of this size, whatever its time.
fn unfit(
    library: Library,
    collective: Collective,
    choice: &Choice,
    ranks: i64,
    commutative: bool,
) -> Option<String> {
    let usual = crate::Query::new(collective, ranks, i64::from(i32::MAX));
    let why = match library.family() {
        Family::OpenMpi if choice.id as usize > open_mpi::algorithms(library, collective).len() => {
            format!("{library} does not have it")
        }
        Family::OpenMpi if choice.algorithm == "two_proc" && ranks > 2 => {
            "it runs only on 2 ranks".into()
        }
        Family::OpenMpi
            if open_mpi::needs_commutative_op(collective, choice.id) && !commutative =>
        {
            "it is wrong for operations that are not commutative; --commutative-only admits it"
                .into()
        }
        Family::Mpich if mpich::short_name(choice) == Some("ccl") => {
            "it is for buffers on a GPU".into()
        }
        Family::Mpich => mpich::unknown(library, collective, choice).or_else(|| {
            let mut needs = mpich::needs(collective, choice).into_iter();
            needs
                .find(|need| !need.span().contains(usual.fact(need.param)))
                .map(|need| format!("it needs {need}"))
        })?,
        _ => return None,
    };
    Some(format!("{collective} {choice} is left out: {why}"))
}

pub fn tune(timings: &[Timing], options: &Options) -> Result<Tuning, Error> {
    let library = options.library;
    let failed: BTreeSet<_> = timings
        .iter()
        .filter(|t| t.microseconds.is_none())
        .map(|t| (t.collective, &t.choice))
        .collect();
    let mut warnings: BTreeSet<String> = failed
        .iter()
        .map(|(collective, choice)| {
            format!("{collective} with {choice} failed or gave wrong data, so it never wins")
        })
        .collect();
    let mut rows: BTreeMap<Collective, BTreeMap<i64, BTreeMap<i64, Point>>> = BTreeMap::new();
    for &Timing { collective, ref choice, comm_size, size, microseconds } in timings {
        // A benchmark's call of no bytes returns at once.
        let is_empty =
            matches!(size, Size::Block(0) | Size::Key(0)) && collective.stem() != "barrier";
        let is_excluded = failed.contains(&(collective, choice)) && !choice.is_default();
        if comm_size < 2 || is_empty || is_excluded {
            continue;
        }
        let Some(time) = microseconds else { continue };
        if time == 0.0 {
            warnings
                .insert(format!("{collective} with {choice} has a time of 0, which is left out"));
            continue;
        }
        if let Some(why) = unfit(library, collective, choice, comm_size, options.commutative_only) {
            warnings.insert(why);
            continue;
        }
        let size = size_in(axis(library, collective), collective, comm_size, size);
        let point = rows
            .entry(collective)
            .or_default()
            .entry(comm_size)
            .or_default()
            .entry(size)
            .or_default();
        point.entry(choice).or_default().0.push(time);
    }

    let mut graphs = BTreeMap::new();
    let mut gains = Vec::new();
    let mut noise_warnings = Vec::new();
    for (collective, by_ranks) in &rows {
        let baseline =
            library.labelled(*collective, options.baseline.as_deref().unwrap_or("default"))?;
        let first = gains.len();
        let mut uncompared = Vec::new();
        for (&ranks, points) in by_ranks {
            let Some(row) = Row::new(points, &baseline, options.least_gain) else {
                uncompared.push(ranks.to_string());
                continue;
            };
            let lacks = |choice| {
                format!(
                    "{collective} with {choice} lacks a timing at some sizes, and cannot win those"
                )
            };
            warnings.extend(row.patchy().into_iter().map(lacks));
            gains.push(row.plan(*collective, ranks, axis(library, *collective), options));
        }
        let once = gains[first..].iter().filter(|gain| !gain.is_noise_known);
        let once: Vec<String> = once.map(|gain| gain.comm_size.to_string()).collect();
        if !once.is_empty() {
            noise_warnings.push(format!(
                "{collective} on {} ranks has only one timing of some cases, so a gain cannot be \
                 told from noise, and these rules may be slower than none; time each case at \
                 least three times",
                once.join(", ")
            ));
        }
        if !uncompared.is_empty() {
            warnings.insert(format!(
                "{collective} has no timing of {baseline} on {} ranks",
                uncompared.join(", ")
            ));
        }
        if gains[first..]
            .iter()
            .flat_map(|gain| &gain.steps)
            .any(|(_, choice)| !choice.is_default())
        {
            graphs.insert(*collective, graph(&gains[first..], options)?);
        }
    }
    if gains.is_empty() {
        let causes: String = warnings.iter().map(|warning| format!("; {warning}")).collect();
        return Err(Error(format!(
            "there is nothing to compare with: label a run of the library's own choice \
             \"default\", or name another with --baseline{causes}"
        )));
    }
    Ok(Tuning {
        rules: RuleSet::new(library, graphs)?,
        gains,
        warnings: warnings.into_iter().chain(noise_warnings).collect(),
    })
}

/// The size that the library's rules can test, or `None` where they must not or cannot follow the
/// size.
fn axis(library: Library, collective: Collective) -> Option<Param> {
    match library.family() {
        Family::Generic => Some(Param::DataSize),
        _ if open_mpi::ranks_may_differ(collective) => None,
        Family::OpenMpi => collective.has_sized_key().then_some(Param::SizeKey),
        // The ranks of one such call have different totals, and must not part ways over them.
        Family::Mpich if matches!(collective.stem(), "alltoallv" | "alltoallw") => None,
        Family::Mpich => [Param::DataSize, Param::TotalSize]
            .into_iter()
            .find(|&size| mpich::can_test(collective, size)),
    }
}

fn size_in(axis: Option<Param>, collective: Collective, ranks: i64, size: Size) -> i64 {
    let mut query = crate::Query::new(collective, ranks, 0);
    match size {
        Size::Block(bytes) => query.data_size = bytes,
        Size::Key(key) if axis.is_none() => return key,
        Size::Key(key) => {
            (query.data_size, query.size_key) = (collective.data_size(ranks, key), Some(key))
        }
    }
    query.fact(axis.unwrap_or(if collective.key() == Key::AllBlocks {
        Param::SizeKey
    } else {
        Param::DataSize
    }))
}

/// Each measured communicator size stands for those up to the next. Smaller ones keep the library's
/// choice.
fn graph(gains: &[Gain], options: &Options) -> Result<crate::Graph, Error> {
    let library = options.library;
    let collective = gains[0].collective;
    let untouched = vec![(0, library.default_choice())];
    let mut bands = vec![(2, &untouched)];
    for gain in gains {
        bands.pop_if(|(from, _)| *from >= gain.comm_size);
        bands.push((gain.comm_size, &gain.steps));
        if gain.steps.iter().any(|(_, choice)| choice.algorithm == "two_proc") {
            bands.push((3, &untouched));
        }
    }
    let end = 2 * gains[gains.len() - 1].comm_size;
    bands.extend((!options.extrapolate && end <= MAX_RANKS).then_some((end, &untouched)));
    bands.dedup_by(|later, earlier| later.1 == earlier.1);

    let mut builder = GraphBuilder::default();
    let default = Link::to(library.default_choice(), 0);
    let mut links = Vec::new();
    for &(ranks, steps) in bands.iter().rev() {
        let mut guarded = |(from, choice): &(i64, Choice)| {
            let needs = if library.family() == Family::Mpich {
                mpich::needs(collective, choice)
            } else {
                Vec::new()
            };
            let link = Link::to(choice.clone(), 0);
            (
                *from,
                if needs.is_empty() { link } else { builder.test(needs, link, default.clone(), 0) },
                0,
            )
        };
        let steps: Vec<_> = steps.iter().map(&mut guarded).collect();
        links.insert(0, (ranks, builder.steps(gains[0].param, &steps), 0));
    }
    let mut root = builder.steps(Param::CommSize, &links);
    if library.family() != Family::OpenMpi && bands[0].1 != &untouched {
        root =
            builder.test(vec![Condition::new(Param::CommSize, Op::AtLeast, 2)], root, default, 0);
    }
    builder.finish(root)
}
