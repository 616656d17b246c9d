//! Describes traffic as a grid with a weight for each axis, and makes that grid at another size.

use crate::extents::{Division, extents_like};
use crate::lattice::Lattice;
use crate::{Exchange, Pattern, PatternAxis, Traffic};

/// Of all bytes, what a grid must carry to stand for the traffic.
const MIN_SHARE: f64 = 0.8;
/// Of an axis's pairs, how many must exchange bytes.
const MIN_PRESENT: f64 = 0.9;
/// Beside an axis's neighbours, pairs that exchange less than this are not part of its pattern.
const MIN_CLOSING_WEIGHT: f64 = 0.1;
const MIN_DISTANT_WEIGHT: f64 = 0.5;

/// The grid that a job's traffic follows.
#[derive(Clone, Debug, PartialEq)]
pub struct Structure {
    /// Each axis has the mean bytes of its pairs.
    pub pattern: Pattern,
    /// Of all bytes, those between the grid's partners.
    pub share: f64,
    /// The ranks are numbered along the axes, the last fastest, as `MPI_Cart_create` numbers them.
    pub is_in_rank_order: bool,
}

/// A Cartesian topology that the program made.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub extents: &'a [u32],
    pub periodic: &'a [bool],
}

#[derive(Clone, Copy, Default)]
struct Pairs {
    count: f64,
    /// In both directions.
    bytes: f64,
}

impl Pairs {
    fn add(&mut self, bytes: f64) {
        self.count += 1.0;
        self.bytes += bytes;
    }

    fn mean(self) -> f64 {
        self.bytes / self.count
    }
}

/// The pairs that differ in only one coordinate.
#[derive(Clone, Copy, Default)]
struct AxisPairs {
    neighbours: Pairs,
    /// The first and the last of a line.
    closing: Pairs,
    distant: Pairs,
}

impl Structure {
    /// `None` if the traffic is no grid. What the program declared counts only if its traffic
    /// follows it. It tells what traffic cannot: axes of one rank, and whether those of two wrap.
    pub fn find(traffic: &Traffic, declared: &[Declared]) -> Option<Self> {
        let is_whole = |own: &&Declared| {
            let ranks = own.extents.iter().try_fold(1u32, |ranks, &each| ranks.checked_mul(each));
            ranks == Some(traffic.rank_count()) && own.periodic.len() == own.extents.len()
        };
        let followed = |own: &Declared| in_rank_order(traffic, own.extents, Some(own.periodic));
        let best = declared.iter().filter(is_whole).filter_map(followed);
        best.max_by(|a, b| a.share.total_cmp(&b.share)).or_else(|| {
            let lattice = Lattice::find(traffic)?;
            let extents = extents_in_rank_order(&lattice, traffic.rank_count());
            extents.and_then(|extents| in_rank_order(traffic, &extents, None)).or_else(|| {
                let position = |rank, axis| lattice.position(rank, axis);
                let found = measure(traffic, &lattice.extents(), None, position)?;
                Some(Self { is_in_rank_order: false, ..found })
            })
        })
    }

    /// Each rank sends as much along each axis as before.
    pub fn at_size(&self, ranks: u32, division: Division) -> Pattern {
        let known: Vec<u32> = self.pattern.axes.iter().map(|axis| axis.length).collect();
        let resized = |(axis, length): (&PatternAxis, u32)| {
            let bytes = match axis.exchange {
                Exchange::All => axis.bytes * f64::from(axis.length) / f64::from(length),
                Exchange::Line | Exchange::Ring => axis.bytes,
            };
            PatternAxis { length, bytes, ..*axis }
        };
        let axes = self.pattern.axes.iter().zip(extents_like(&known, ranks, division)).map(resized);
        Pattern { axes: axes.collect(), ..self.pattern }
    }
}

/// From rank 0, each axis is as long as ranks an equal stride apart are joined.
fn extents_in_rank_order(lattice: &Lattice, ranks: u32) -> Option<Vec<u32>> {
    let mut extents = Vec::new();
    let mut stride = 1;
    while stride < ranks {
        let steps = (stride..ranks).step_by(stride as usize);
        let joined = steps.take_while(|&rank| lattice.joins(rank - stride, rank)).count() as u32;
        if joined == 0 {
            return None;
        }
        extents.insert(0, joined + 1);
        stride *= joined + 1;
    }
    (stride == ranks).then_some(extents)
}

fn in_rank_order(
    traffic: &Traffic,
    extents: &[u32],
    periodic: Option<&[bool]>,
) -> Option<Structure> {
    let strides: Vec<u32> =
        (1..=extents.len()).map(|next| extents[next..].iter().product()).collect();
    measure(traffic, extents, periodic, |rank, axis| rank / strides[axis] % extents[axis])
}

fn measure(
    traffic: &Traffic,
    extents: &[u32],
    periodic: Option<&[bool]>,
    position: impl Fn(u32, usize) -> u32,
) -> Option<Structure> {
    let mut along = vec![AxisPairs::default(); extents.len()];
    // Neighbours that differ in two coordinates, and those that differ in more.
    let mut diagonals = [Pairs::default(); 2];
    let ranks: Vec<u32> = (0..traffic.rank_count()).collect();
    let mut gaps = Vec::new();
    traffic.visit_pairs(0..ranks.len(), &ranks, |bytes, a, b| {
        gaps.clear();
        let all =
            (0..extents.len()).map(|axis| (axis, position(a, axis).abs_diff(position(b, axis))));
        gaps.extend(all.filter(|&(_, gap)| gap > 0));
        let is_step = |&(axis, gap): &(usize, u32)| gap == 1 || gap == extents[axis] - 1;
        match gaps[..] {
            [(axis, 1)] => along[axis].neighbours.add(bytes),
            [only] if is_step(&only) => along[only.0].closing.add(bytes),
            [(axis, _)] => along[axis].distant.add(bytes),
            _ if gaps.iter().all(is_step) => diagonals[usize::from(gaps.len() > 2)].add(bytes),
            _ => {}
        }
    });

    let mut axes = Vec::new();
    let mut carried = 0.0;
    for (&length, pairs) in extents.iter().zip(along) {
        let (axis, bytes) = pairs.to_axis(length, ranks.len() as f64 / f64::from(length))?;
        axes.push(axis);
        carried += bytes;
    }
    complete_short_axes(&mut axes, periodic)?;
    let mut pattern = Pattern { axes, diagonal_share: None };
    pattern.diagonal_share = diagonal_share(&pattern, diagonals[0]);
    if pattern.diagonal_share.is_some() {
        carried += diagonals[0].bytes + diagonals[1].bytes;
    }
    let share = (carried / traffic.total_bytes()).min(1.0);
    (share >= MIN_SHARE).then_some(Structure { pattern, share, is_in_rank_order: true })
}

impl AxisPairs {
    /// With the bytes that it carries. `None` if too many neighbours exchange nothing.
    fn to_axis(self, length: u32, lines: f64) -> Option<(PatternAxis, f64)> {
        let Self { neighbours, closing, distant } = self;
        let steps = f64::from(length - 1);
        let follows = |pairs: Pairs, in_line: f64, least: f64| {
            pairs.count >= MIN_PRESENT * lines * in_line
                && pairs.mean() >= least * neighbours.mean()
        };
        if length == 1 {
            return Some((PatternAxis { length, exchange: Exchange::Line, bytes: 0.0 }, 0.0));
        }
        if !follows(neighbours, steps, 0.0) {
            return None;
        }
        let closes = follows(closing, 1.0, MIN_CLOSING_WEIGHT);
        let distant_pairs = steps * (steps - 1.0) / 2.0 - 1.0;
        let (exchange, kinds) = match closes {
            true if follows(distant, distant_pairs, MIN_DISTANT_WEIGHT) => (Exchange::All, 3),
            true => (Exchange::Ring, 2),
            false => (Exchange::Line, 1),
        };
        let own = &[neighbours, closing, distant][..kinds];
        let bytes: f64 = own.iter().map(|pairs| pairs.bytes).sum();
        let count: f64 = own.iter().map(|pairs| pairs.count).sum();
        Some((PatternAxis { length, exchange, bytes: bytes / count / 2.0 }, bytes))
    }
}

/// The traffic does not show what an axis of one or two ranks would be if it were longer. Unless the
/// program says, it is taken to be like the others. `None` if no axis has any traffic.
fn complete_short_axes(axes: &mut [PatternAxis], periodic: Option<&[bool]>) -> Option<()> {
    let longest = axes.iter().max_by_key(|axis| axis.length).filter(|axis| axis.length > 1)?;
    let usual = longest.exchange;
    for (index, axis) in axes.iter_mut().enumerate().filter(|(_, axis)| axis.length <= 2) {
        axis.exchange = match periodic {
            _ if usual == Exchange::All => usual,
            Some(periodic) if periodic[index] => Exchange::Ring,
            Some(_) => Exchange::Line,
            None => usual,
        };
        // On a ring of two, the other rank is both neighbours.
        if axis.exchange == Exchange::Ring {
            axis.bytes /= 2.0;
        }
    }
    let known: Vec<f64> =
        axes.iter().filter(|axis| axis.length > 1).map(|axis| axis.bytes).collect();
    for axis in axes.iter_mut().filter(|axis| axis.length == 1) {
        axis.bytes = known.iter().sum::<f64>() / known.len() as f64;
    }
    Some(())
}

/// What makes the pattern's steps across two axes carry the bytes of `found`. `None` unless most
/// such pairs exchange bytes.
fn diagonal_share(pattern: &Pattern, found: Pairs) -> Option<f64> {
    let axes = &pattern.axes;
    if axes.iter().any(|axis| axis.exchange == Exchange::All) {
        return None;
    }
    let ranks: f64 = axes.iter().map(|axis| f64::from(axis.length)).product();
    let sends = |axis: &PatternAxis| axis.sends() / f64::from(axis.length);
    let partners = |axis: &PatternAxis| sends(axis).min(f64::from(axis.length - 1));
    let mut expected = Pairs::default();
    for (index, a) in axes.iter().enumerate() {
        for b in &axes[..index] {
            expected.count += ranks * partners(a) * partners(b) / 2.0;
            expected.bytes += ranks * sends(a) * sends(b) * a.bytes.min(b.bytes);
        }
    }
    let are_present = found.count > 0.0 && found.count >= MIN_PRESENT * expected.count;
    are_present.then(|| found.bytes / expected.bytes)
}
