//! Reads a pattern such as `stencil:16x16x16,points=27`.

use rankwise_placement::{Division, Exchange, Pattern, PatternAxis, TrafficBuilder};

use crate::choice::choose;
use crate::profile::other_division;
use crate::{Control, Error, Traffic, invalid, quoted};

const MIB: f64 = 1_048_576.0;
/// A block of 32 cells a side sends along an edge 1/32 of what it sends across a face.
const DIAGONAL_SHARE: f64 = 1.0 / 32.0;
/// Bytes a step along the pipeline, data and tensor axes. Only their proportions matter, which vary
/// with the model.
const TRAINING_BYTES: [f64; 3] = [64.0 * MIB, 256.0 * MIB, 1024.0 * MIB];
const MAX_AXES: usize = 32;

#[derive(Clone, Copy)]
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
    parse(text, ranks, Division::Even).and_then(|pattern| Ok(pattern.traffic(control)?)).map_err(
        |error| match error {
            Error::Invalid(cause) => invalid(format!("pattern {}: {cause}", quoted(text))),
            other => other,
        },
    )
}

/// A warning if the pattern's open extents would be others under Open MPI.
pub(crate) fn doubt(text: &str, ranks: Option<u32>) -> Option<String> {
    let [even, of_open_mpi] = [Division::Even, Division::OpenMpi].map(|division| {
        let axes = parse(text, ranks, division).ok()?.axes;
        Some(Vec::from_iter(axes.iter().map(|axis| axis.length)))
    });
    let other = of_open_mpi.filter(|other| Some(other) != even.as_ref())?;
    Some(format!("the pattern's extents are as even as can be; {}", other_division(&other)))
}

fn parse(text: &str, ranks: Option<u32>, division: Division) -> Result<Pattern, Error> {
    let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
    let kind = choose("the kind", kind.trim(), &KINDS)?
        .ok_or_else(|| invalid("expected KIND:SIZES, as in ring:64"))?;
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
        Kind::Training => {
            let mut degree = |key| options.take(key).map_or(Ok(1), extent);
            lengths = completed(
                vec![degree("pipeline")?, degree("data")?, degree("tensor")?],
                ranks,
                division,
            )?;
            exchanges = vec![Exchange::Line, Exchange::Ring, Exchange::Ring];
            bytes = TRAINING_BYTES.into();
            for (key, bytes) in
                ["pipeline-bytes", "data-bytes", "tensor-bytes"].into_iter().zip(&mut bytes)
            {
                *bytes = options.take(key).map_or(Ok(*bytes), byte_count)?;
            }
        }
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
    let number = text.parse().ok().filter(|bytes: &f64| bytes.is_finite() && *bytes >= 0.0);
    number.ok_or_else(|| {
        invalid(format!("{} is not a number of bytes, such as 4096 or 1e6", quoted(text)))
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
            ("training:8x8", "the options are: pipeline, data, tensor"),
            ("stencil:65536x65536x65536x65536x65536", "from 1 to 4194304"),
            ("alltoall:1000000", "limit of 40000000 entries"),
            ("stencil:3x3x3x3x3x3x3x3x3x3,points=59049", "limit of 40000000 entries"),
        ] {
            let message = traffic(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
