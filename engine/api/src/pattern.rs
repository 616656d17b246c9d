//! Reads a pattern such as `stencil:16x16x16,points=27`.

use rankwise_placement::{Division, Exchange, Pattern, PatternAxis, TrafficBuilder};

use crate::choice::choose;
use crate::profile::other_division;
use crate::{Control, Error, Traffic, invalid, quoted};

const MIB: f64 = 1_048_576.0;
/// A block of 32 cells a side sends along an edge 1/32 of what it sends across a face.
const DIAGONAL_SHARE: f64 = 1.0 / 32.0;
const MAX_PARTS: usize = 16;
const MAX_AXES: usize = 32;

/// One way to divide the training of a model.
struct TrainingAxis {
    name: &'static str,
    /// Megatron's name for it.
    short_name: &'static str,
    bytes_key: &'static str,
    exchange: Exchange,
    /// To each partner in a step. Only the axes' proportions matter, which vary with the model.
    bytes: f64,
}

const fn axis(names: [&'static str; 3], exchange: Exchange, mebibytes: f64) -> TrainingAxis {
    let [name, short_name, bytes_key] = names;
    TrainingAxis { name, short_name, bytes_key, exchange, bytes: mebibytes * MIB }
}

/// In their usual order, in which the last varies fastest with the rank.
const TRAINING_AXES: [TrainingAxis; 5] = [
    axis(["pipeline", "pp", "pipeline-bytes"], Exchange::Line, 64.0),
    axis(["data", "dp", "data-bytes"], Exchange::Ring, 256.0),
    axis(["expert", "ep", "expert-bytes"], Exchange::All, 64.0),
    axis(["context", "cp", "context-bytes"], Exchange::Ring, 256.0),
    axis(["tensor", "tp", "tensor-bytes"], Exchange::Ring, 1024.0),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stencil,
    Ring,
    AllToAll,
    Fft,
    Training,
}

const KINDS: [(&str, Kind); 5] = [
    ("stencil", Kind::Stencil),
    ("ring", Kind::Ring),
    ("alltoall", Kind::AllToAll),
    ("fft", Kind::Fft),
    ("training", Kind::Training),
];

/// `ranks` is the job's size, if that is known.
pub(crate) fn traffic(text: &str, ranks: Option<u32>, control: &Control) -> Result<Traffic, Error> {
    sum(text, ranks, control).map_err(|error| match error {
        Error::Invalid(cause) => invalid(format!("pattern {}: {cause}", quoted(text))),
        other => other,
    })
}

/// The patterns that are added together. A `+` may also stand in a number.
fn parts(text: &str) -> Vec<&str> {
    let starts_pattern = |rest: &str| rest.trim_start().starts_with(char::is_alphabetic);
    let signs =
        text.match_indices('+').map(|(at, _)| at).filter(|&at| starts_pattern(&text[at + 1..]));
    let mut parts = Vec::new();
    let mut start = 0;
    for end in signs.take(MAX_PARTS).chain([text.len()]) {
        parts.push(&text[start..end]);
        start = end + 1;
    }
    parts
}

pub fn is_of_training(text: &str) -> bool {
    parts(text).into_iter().any(|part| kind_of(part).is_ok_and(|(kind, _)| kind == Kind::Training))
}

fn sum(text: &str, ranks: Option<u32>, control: &Control) -> Result<Traffic, Error> {
    let parts = parts(text);
    if parts.len() > MAX_PARTS {
        return Err(invalid(format!("at most {MAX_PARTS} patterns can be added together")));
    }
    let mut total = parse(parts[0], ranks, Division::Even)?.traffic(control)?;
    for part in &parts[1..] {
        let ranks = total.rank_count();
        let more = parse(part, Some(ranks), Division::Even)?.traffic(control)?;
        if more.rank_count() != ranks {
            return Err(invalid(format!(
                "one part has {ranks} ranks, and another {}",
                more.rank_count()
            )));
        }
        let entries = (total.pair_count() + more.pair_count()) as u64;
        TrafficBuilder::check_size(ranks.into(), entries)?;
        control.claim(48 * entries)?;
        let mut builder = TrafficBuilder::new(true);
        for (from, to, bytes) in total.entries().chain(more.entries()) {
            builder.add(from, to, bytes)?;
        }
        total = builder.build(ranks)?;
    }
    Ok(total)
}

/// A warning if the pattern's open extents would be others under Open MPI.
pub(crate) fn doubt(text: &str, ranks: Option<u32>) -> Option<String> {
    let [even, of_open_mpi] = [Division::Even, Division::OpenMpi].map(|division| {
        let axes =
            parse(parts(text)[0], ranks, division).ok().filter(|_| !is_of_training(text))?.axes;
        Some(Vec::from_iter(axes.iter().map(|axis| axis.length)))
    });
    let other = of_open_mpi.filter(|other| Some(other) != even.as_ref())?;
    Some(format!("the pattern's extents are as even as can be; {}", other_division(&other)))
}

/// With what follows the colon.
fn kind_of(text: &str) -> Result<(Kind, &str), Error> {
    let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
    let kind = choose("the kind", kind.trim(), &KINDS)?
        .ok_or_else(|| invalid("expected KIND:SIZES, as in ring:64"))?;
    Ok((kind, rest))
}

fn parse(text: &str, ranks: Option<u32>, division: Division) -> Result<Pattern, Error> {
    let (kind, rest) = kind_of(text)?;
    let mut options = Options::new(rest, ranks, division)?;
    let (lengths, exchanges, mut bytes, mut diagonal_share);
    diagonal_share = None;
    match kind {
        Kind::Stencil => {
            lengths = options.shape(1..=MAX_AXES, "16x16x16")?;
            let wrap =
                options
                    .each_axis("wrap", lengths.len(), truth)?
                    .unwrap_or(vec![true; lengths.len()]);
            exchanges = wrap
                .into_iter()
                .map(|wraps| if wraps { Exchange::Ring } else { Exchange::Line })
                .collect();
            let star = 2 * lengths.len() as u64 + 1;
            let cube = 3u64.pow(lengths.len() as u32);
            match options.take("points").map(count).transpose()?.map_or(star, u64::from) {
                points if points == star => {}
                points if points == cube => diagonal_share = Some(DIAGONAL_SHARE),
                points => {
                    return Err(invalid(format!(
                        "points is {points}; this grid takes {star} or {cube}"
                    )));
                }
            }
            bytes = vec![MIB; lengths.len()];
        }
        Kind::Ring | Kind::AllToAll => {
            let ranks = options.shape(1..=1, "64")?[0];
            let group = options.take("group").map(count).transpose()?.unwrap_or(ranks);
            if !ranks.is_multiple_of(group) {
                return Err(invalid(format!("groups of {group} do not divide {ranks} ranks")));
            }
            let exchange = if matches!(kind, Kind::Ring) { Exchange::Ring } else { Exchange::All };
            let given = options.take("bytes").map(byte_count).transpose()?;
            lengths = vec![ranks / group, group];
            exchanges = vec![exchange; 2];
            bytes = vec![0.0, given.unwrap_or(MIB)];
        }
        Kind::Fft => {
            // Each transpose spreads a rank's data evenly over its row or its column.
            lengths = options.shape(2..=2, "32x64")?;
            let held = options.take("bytes").map(byte_count).transpose()?.unwrap_or(MIB);
            exchanges = vec![Exchange::All; 2];
            bytes = lengths.iter().map(|&n| held / f64::from(n)).collect();
        }
        Kind::Training => return training(options),
    }
    if matches!(kind, Kind::Stencil) {
        bytes = options.each_axis("bytes", lengths.len(), byte_count)?.unwrap_or(bytes);
    }
    options.finish()?;
    let axis = |((length, exchange), bytes)| PatternAxis { length, exchange, bytes };
    Ok(Pattern {
        axes: lengths.into_iter().zip(exchanges).zip(bytes).map(axis).collect(),
        diagonal_share,
    })
}

fn training(mut options: Options) -> Result<Pattern, Error> {
    let degrees = TRAINING_AXES.iter().map(|axis| options.take(axis.name).map_or(Ok(1), extent));
    let degrees = degrees.collect::<Result<_, _>>()?;
    let lengths = completed(degrees, options.ranks, options.division)?;
    let mut axes = Vec::new();
    for (own, &length) in TRAINING_AXES.iter().zip(&lengths) {
        let bytes = options.take(own.bytes_key).map_or(Ok(own.bytes), byte_count)?;
        axes.push(PatternAxis { length, exchange: own.exchange, bytes });
    }
    if let Some(order) = options.take("order") {
        axes = in_order(order, &lengths)?.into_iter().map(|own| axes[own]).collect();
    }
    options.finish()?;
    Ok(Pattern { axes, diagonal_share: None })
}

/// The numbers of the training axes, the slowest first. As in Megatron, `order` has the fastest first.
fn in_order(order: &str, lengths: &[u32]) -> Result<Vec<usize>, Error> {
    let mut numbers = Vec::new();
    for word in order.split('-').map(str::trim) {
        let is_named = |axis: &TrainingAxis| {
            [axis.name, axis.short_name].iter().any(|name| word.eq_ignore_ascii_case(name))
        };
        match TRAINING_AXES.iter().position(is_named).filter(|own| !numbers.contains(own)) {
            Some(own) => numbers.insert(0, own),
            None => {
                return Err(invalid(format!(
                    "{} is no axis, or is repeated; an order is like tp-cp-ep-dp-pp",
                    quoted(word)
                )));
            }
        }
    }
    match (0..lengths.len()).find(|own| lengths[*own] > 1 && !numbers.contains(own)) {
        Some(own) => Err(invalid(format!("the order leaves out {}", TRAINING_AXES[own].name))),
        None => Ok(numbers),
    }
}

/// What follows the colon. The sizes have the empty key.
struct Options<'a> {
    left: Vec<(&'a str, &'a str)>,
    asked: Vec<&'static str>,
    ranks: Option<u32>,
    division: Division,
}

impl<'a> Options<'a> {
    fn new(text: &'a str, ranks: Option<u32>, division: Division) -> Result<Self, Error> {
        let parts = text
            .split(',')
            .filter(|part| !part.trim().is_empty())
            .map(|part| part.split_once('=').unwrap_or(("", part)));
        let left: Vec<_> = parts.map(|(key, value)| (key.trim(), value.trim())).take(17).collect();
        if left.len() > 16 {
            Err(invalid("it has too many options"))
        } else {
            Ok(Self { left, asked: Vec::new(), ranks, division })
        }
    }

    fn take(&mut self, key: &'static str) -> Option<&'a str> {
        self.asked.push(key);
        let at = self.left.iter().position(|option| option.0.eq_ignore_ascii_case(key))?;
        Some(self.left.remove(at).1)
    }

    fn shape(
        &mut self,
        axes: std::ops::RangeInclusive<usize>,
        example: &str,
    ) -> Result<Vec<u32>, Error> {
        let sizes = self.take("").map(|text| list(text, extent)).transpose()?;
        let sizes = sizes
            .filter(|sizes| axes.contains(&sizes.len()))
            .ok_or_else(|| invalid(format!("it needs a size such as {example}")))?;
        completed(sizes, self.ranks, self.division)
    }

    /// One value for all the axes, or one each.
    fn each_axis<T: Clone>(
        &mut self,
        key: &'static str,
        axes: usize,
        read: fn(&str) -> Result<T, Error>,
    ) -> Result<Option<Vec<T>>, Error> {
        match self.take(key).map(|text| list(text, read)).transpose()? {
            Some(values) if values.len() == 1 => Ok(Some(vec![values[0].clone(); axes])),
            Some(values) if values.len() != axes => {
                Err(invalid(format!("{key} needs one value, or one for each of {axes} axes")))
            }
            values => Ok(values),
        }
    }

    fn finish(mut self) -> Result<(), Error> {
        self.asked.retain(|key| !key.is_empty());
        let Some(&(key, value)) = self.left.first() else { return Ok(()) };
        let extra = quoted(if key.is_empty() { value } else { key });
        Err(invalid(format!(
            "{extra} is unknown or repeated; the options are: {}",
            self.asked.join(", ")
        )))
    }
}

/// With each extent of 0 chosen as `MPI_Dims_create` would.
fn completed(
    mut extents: Vec<u32>,
    ranks: Option<u32>,
    division: Division,
) -> Result<Vec<u32>, Error> {
    let open = extents.iter().filter(|&&extent| extent == 0).count();
    if open == 0 {
        return Ok(extents);
    }
    let ranks = ranks.ok_or_else(|| {
        invalid("an extent of 0 is left to the job's size; give that with --ranks or `rank_count`")
    })?;
    TrafficBuilder::check_size(ranks.into(), 0)?;
    let fixed = extents.iter().fold(1u32, |product, &extent| product.saturating_mul(extent.max(1)));
    if !ranks.is_multiple_of(fixed) {
        return Err(invalid(format!("the given extents do not divide {ranks} ranks")));
    }
    let chosen = division.extents(ranks / fixed, open);
    extents.iter_mut().filter(|extent| **extent == 0).zip(chosen).for_each(|(own, new)| *own = new);
    Ok(extents)
}

fn extent(text: &str) -> Result<u32, Error> {
    if text == "0" { Ok(0) } else { count(text) }
}

fn list<T>(text: &str, read: fn(&str) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    text.split(['x', 'X', '×', '*']).take(MAX_AXES + 1).map(|value| read(value.trim())).collect()
}

fn count(text: &str) -> Result<u32, Error> {
    text.parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| invalid(format!("{} is not a count from 1 to {}", quoted(text), u32::MAX)))
}

fn byte_count(text: &str) -> Result<f64, Error> {
    let with_unit = || text.parse::<bytesize::ByteSize>().ok().map(|size| size.0 as f64);
    let number = text
        .parse()
        .ok()
        .or_else(with_unit)
        .filter(|bytes: &f64| bytes.is_finite() && *bytes >= 0.0);
    number.ok_or_else(|| {
        invalid(format!("{} is not a number of bytes, such as 4096, 1e6 or 2GiB", quoted(text)))
    })
}

fn truth(text: &str) -> Result<bool, Error> {
    let words =
        [("yes", true), ("no", false), ("true", true), ("false", false), ("1", true), ("0", false)];
    choose("wrap", text, &words)?.ok_or_else(|| invalid("wrap needs a value, yes or no"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traffic(text: &str) -> Result<Traffic, Error> {
        super::traffic(text, None, &Control::default())
    }

    /// The rank count, and the bytes that one rank sends to each partner.
    fn sends(text: &str, rank: u32) -> (u32, Vec<(u32, f64)>) {
        let traffic = traffic(text).unwrap();
        assert!(traffic.is_symmetric());
        let own = traffic.entries().filter(|entry| entry.0.0 == rank || entry.1.0 == rank);
        (traffic.rank_count(), own.map(|(a, b, bytes)| (a.0 + b.0 - rank, bytes)).collect())
    }

    #[test]
    fn each_kind_has_the_partners_that_it_describes() {
        assert_eq!(sends("ring:6,bytes=3", 0), (6, vec![(1, 3.0), (5, 3.0)]));
        assert_eq!(sends("ring:2,bytes=3", 0), (2, vec![(1, 6.0)]));
        assert_eq!(sends("Ring: 8, group=4, bytes=3", 4), (8, vec![(5, 3.0), (7, 3.0)]));
        assert_eq!(sends("alltoall:6,group=3,bytes=1", 4), (6, vec![(3, 1.0), (5, 1.0)]));
        assert_eq!(
            sends("stencil:3x4,bytes=5x7,wrap=noxyes", 0),
            (12, vec![(1, 7.0), (3, 7.0), (4, 5.0)])
        );
        assert_eq!(
            sends("stencil:3x3,points=9,wrap=no,bytes=64", 0),
            (9, vec![(1, 64.0), (3, 64.0), (4, 2.0)])
        );
        assert_eq!(sends("fft:2x3,bytes=6", 4), (6, vec![(1, 3.0), (3, 2.0), (5, 2.0)]));
        let training = sends(
            "training:tensor=4,data=3,pipeline=2,pipeline-bytes=1,data-bytes=2,tensor-bytes=3",
            0,
        );
        assert_eq!(training, (24, vec![(1, 3.0), (3, 3.0), (4, 2.0), (8, 2.0), (12, 1.0)]));
        assert_eq!(traffic("stencil:4x4x4,points=27").unwrap().pair_count(), 64 * 13);
    }

    #[test]
    fn training_axes_take_any_order_and_patterns_add_up() {
        let job = "training:expert=3,context=2,data=2,expert-bytes=1KiB,context-bytes=1.5 kB,data-bytes=1";
        assert_eq!(sends(job, 0), (12, vec![(1, 3000.0), (2, 1024.0), (4, 1024.0), (6, 2.0)]));
        let reordered = sends(&format!("{job},order=DP-expert-cp-pp"), 0);
        assert_eq!(reordered, (12, vec![(1, 2.0), (2, 1024.0), (4, 1024.0), (6, 3000.0)]));
        let both = sends("ring:4,bytes=1e+1 + alltoall:0,bytes=2GiB", 0);
        assert_eq!(both, (4, vec![(1, 2147483658.0), (2, 2147483648.0), (3, 2147483658.0)]));
    }

    #[test]
    fn open_extents_follow_from_the_size_of_the_job() {
        let at = |text, ranks| super::traffic(text, Some(ranks), &Control::default());
        for (open, ranks, whole) in [
            ("stencil:0x0x0", 24, "stencil:4x3x2"),
            ("stencil:0x2x0,bytes=1x2x3", 24, "stencil:4x2x3,bytes=1x2x3"),
            ("ring:0,group=4", 12, "ring:12,group=4"),
            ("fft:0x0", 6, "fft:3x2"),
            ("training:tensor=4,data=0", 24, "training:tensor=4,data=6"),
        ] {
            assert_eq!(at(open, ranks), traffic(whole), "{open}");
        }
        assert!(at("stencil:5x0", 12).unwrap_err().to_string().contains("do not divide 12"));
        assert!(doubt("stencil:0x0", Some(72)).unwrap().contains("gives 12x6"));
        assert_eq!(doubt("stencil:0x0", Some(64)), None);
        assert!(at("ring:0", 0).is_err());
    }

    #[test]
    fn bad_patterns_name_their_fault_before_any_work() {
        for (text, cause) in [
            ("mesh:4", "one of: stencil, ring, alltoall, fft, training"),
            ("stencil", "needs a size such as 16x16x16"),
            ("stencil:4x-1", "\"-1\" is not a count"),
            ("stencil:4x0", "left to the job's size"),
            ("stencil:4x4,points=27", "takes 5 or 9"),
            ("stencil:4x4,bytes=1x2x3", "one for each of 2 axes"),
            ("stencil:4x4,bites=1", "the options are: wrap, points, bytes"),
            ("ring:8,group=3", "do not divide"),
            ("ring:8,bytes=-1", "not a number of bytes"),
            ("training:8x8", "the options are: pipeline, data, expert, context, tensor"),
            ("training:tensor=2,data=2,order=tp", "leaves out data"),
            ("training:tensor=2,order=tp-tp", "is repeated"),
            ("ring:8+ring:4", "one part has 8 ranks, and another 4"),
            ("stencil:65536x65536x65536x65536x65536", "from 1 to 4194304"),
            ("alltoall:1000000", "limit of 40000000 entries"),
            ("stencil:3x3x3x3x3x3x3x3x3x3,points=59049", "limit of 40000000 entries"),
        ] {
            let message = traffic(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
