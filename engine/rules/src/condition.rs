use std::fmt;

/// A fact about a call that a rule can test. Each is a whole number; a flag is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Param {
    CommSize,
    DataSize,
    SizeKey,
    TotalSize,
    Count,
    /// Held as the floor plus the ceiling of the mean, which compares with doubled values as the
    /// mean would.
    RanksPerNode,
    Distribution,
    Hierarchy,
    CommPowerOfTwo,
    DataPowerOfTwo,
    DataContiguous,
    NonzeroRoot,
    InterCommunicator,
    NodeConsecutive,
    Commutative,
    BuiltInOp,
    InPlace,
    BlockRegular,
    MultiThreaded,
    /// The count reaches the largest power of two that is not above the ranks.
    EnoughElements,
}

impl Param {
    pub const ALL: [(&str, Self); 20] = [
        ("comm_size", Self::CommSize),
        ("data_size", Self::DataSize),
        ("size_key", Self::SizeKey),
        ("total_size", Self::TotalSize),
        ("count", Self::Count),
        ("ranks_per_node", Self::RanksPerNode),
        ("distribution", Self::Distribution),
        ("hierarchy", Self::Hierarchy),
        ("comm_power_of_two", Self::CommPowerOfTwo),
        ("data_power_of_two", Self::DataPowerOfTwo),
        ("data_contiguous", Self::DataContiguous),
        ("nonzero_root", Self::NonzeroRoot),
        ("inter_communicator", Self::InterCommunicator),
        ("node_consecutive", Self::NodeConsecutive),
        ("commutative", Self::Commutative),
        ("built_in_op", Self::BuiltInOp),
        ("in_place", Self::InPlace),
        ("block_regular", Self::BlockRegular),
        ("multi_threaded", Self::MultiThreaded),
        ("enough_elements", Self::EnoughElements),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().map(|(_, param)| param)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub fn is_flag(self) -> bool {
        self >= Self::CommPowerOfTwo
    }

    /// The names of its values from 0 up; none for a size or a count.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Distribution => &["single-node", "one-per-node", "mixed"],
            Self::Hierarchy => &["parent", "flat", "node", "node-roots"],
            _ if self.is_flag() => &["false", "true"],
            _ => &[],
        }
    }

    /// A call's value of this parameter, for people.
    pub fn show(self, fact: i64) -> String {
        match self.words().get(fact as usize) {
            Some(word) => (*word).into(),
            None if self != Self::RanksPerNode => fact.to_string(),
            None if fact % 2 == 0 => (fact / 2).to_string(),
            None => format!("between {} and {}", fact / 2, fact / 2 + 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
}

impl Op {
    pub const ALL: [(&str, Self); 5] = [
        ("<", Self::Less),
        ("<=", Self::AtMost),
        (">", Self::Greater),
        (">=", Self::AtLeast),
        ("==", Self::Equal),
    ];

    pub fn symbol(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub param: Param,
    pub op: Op,
    pub value: i64,
}

impl Condition {
    pub fn new(param: Param, op: Op, value: i64) -> Self {
        Self { param, op, value }
    }

    pub fn flag(param: Param, set: bool) -> Self {
        Self::new(param, Op::Equal, set.into())
    }

    /// The facts for which it holds.
    #[inline]
    pub fn span(self) -> Span {
        let value = if self.param == Param::RanksPerNode {
            self.value.saturating_mul(2)
        } else {
            self.value
        };
        match self.op {
            Op::Less => Span::only(value).below(),
            Op::AtMost => Span::new(i64::MIN, value),
            Op::Greater => Span::only(value).above(),
            Op::AtLeast => Span::from(value),
            Op::Equal => Span::only(value),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let word = self.param.words().get(self.value as usize);
        let value = word.map_or_else(|| self.value.to_string(), |word| (*word).into());
        write!(formatter, "{} {} {value}", self.param.name(), self.op.symbol())
    }
}

/// The whole numbers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub low: i64,
    pub high: i64,
}

impl Span {
    const EMPTY: Self = Self::new(i64::MAX, i64::MIN);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub const fn only(value: i64) -> Self {
        Self::new(value, value)
    }

    pub const fn from(low: i64) -> Self {
        Self::new(low, i64::MAX)
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    #[inline]
    pub fn contains(self, value: i64) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub(crate) fn below(self) -> Self {
        self.low.checked_sub(1).map_or(Self::EMPTY, |high| Self::new(i64::MIN, high))
    }

    pub(crate) fn above(self) -> Self {
        self.high.checked_add(1).map_or(Self::EMPTY, Self::from)
    }

    /// The totals of these blocks over `ranks`. A total that is no multiple counts with its mean
    /// block, rounded down.
    pub(crate) fn times(self, ranks: i64) -> Self {
        let high = self.high.saturating_mul(ranks).saturating_add(ranks - 1);
        self.low.checked_mul(ranks).map_or(Self::EMPTY, |low| Self::new(low, high))
    }

    /// The blocks whose total over `ranks` is one of these.
    pub(crate) fn blocks_of(self, ranks: i64) -> Self {
        let most = if self.high == i64::MAX { i64::MAX } else { self.high / ranks };
        Self::new((self.low as u64).div_ceil(ranks as u64) as i64, most)
    }

    /// Its runs of numbers that are powers of two, or that are not, as far as `flag` allows. It
    /// holds no negative one.
    pub(crate) fn runs(self, flag: Self) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let is_power = is_power_of_two(rest.low);
                let end = match is_power {
                    _ if flag.low < flag.high => i64::MAX,
                    true => rest.low,
                    false => ((rest.low as u64).next_power_of_two() - 1) as i64,
                };
                let run = Self::new(rest.low, end.min(rest.high));
                rest = rest.meet(run.above());
                if flag.contains(is_power.into()) {
                    return Some(run);
                }
            }
            None
        })
    }
}

pub(crate) fn is_power_of_two(number: i64) -> bool {
    number > 0 && number.count_ones() == 1
}
