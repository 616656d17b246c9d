//! Traffic made from a description, for a job that has no profile.

use crate::{Control, Error, Rank, Traffic, TrafficBuilder};

/// Ranks on a grid, numbered with the last axis varying fastest. Every exchange goes both ways.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub axes: Vec<PatternAxis>,
    /// With diagonals, as in a 9-point or 27-point stencil: what each further axis that a step
    /// crosses multiplies its bytes by. A step's bytes start from those of its lightest axis.
    pub diagonal_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PatternAxis {
    pub length: u32,
    pub exchange: Exchange,
    /// To each partner along the axis.
    pub bytes: f64,
}

/// With whom a rank exchanges along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// Its neighbours.
    Line,
    /// Its neighbours, the last being next to the first.
    Ring,
    /// All others.
    All,
}

impl PatternAxis {
    /// The positions that `from` sends to. On a ring of two that is the other one twice, as in a
    /// real halo exchange.
    fn partners(self, from: u32) -> impl Iterator<Item = u32> {
        let length = if self.bytes == 0.0 { 1 } else { self.length };
        let (below, above) = match self.exchange {
            _ if length == 1 => (0..0, 0..0),
            Exchange::Line => (from.saturating_sub(1)..from, from + 1..length.min(from + 2)),
            Exchange::Ring => (from + length - 1..from + length, from + 1..from + 2),
            Exchange::All => (0..from, from + 1..length),
        };
        below.chain(above).map(move |to| to % length)
    }

    /// Over all positions of one line.
    pub(crate) fn sends(self) -> f64 {
        let length = f64::from(self.length);
        match self.exchange {
            _ if self.length == 1 || self.bytes == 0.0 => 0.0,
            Exchange::Line => 2.0 * (length - 1.0),
            Exchange::Ring => 2.0 * length,
            Exchange::All => length * (length - 1.0),
        }
    }
}

impl Pattern {
    /// Refuses a pattern past the limits before making any of it.
    pub fn traffic(&self, control: &Control) -> Result<Traffic, Error> {
        let ranks: f64 = self.axes.iter().map(|axis| f64::from(axis.length)).product();
        TrafficBuilder::check_size(ranks as u64, 0)?;
        let each = self.axes.iter().map(|axis| axis.sends() / f64::from(axis.length));
        let partners = match self.diagonal_share {
            Some(_) => each.map(|partners| partners + 1.0).product::<f64>() - 1.0,
            None => each.sum(),
        };
        let entries = (ranks * partners / 2.0).round() as u64;
        let ranks = TrafficBuilder::check_size(ranks as u64, entries)?;
        control.claim(48 * entries + 16 * u64::from(ranks))?;

        let mut builder = TrafficBuilder::new(true);
        let mut reached = Vec::new();
        let axes: Vec<_> = self.axes.iter().rev().filter(|axis| axis.length > 1).collect();
        for rank in 0..ranks {
            if control.is_cancelled() {
                return Err(Error::Cancelled);
            }
            // Ranks reached so far, each with its lightest axis's bytes and its share of them.
            reached.clear();
            let mut stride = 1;
            for axis in &axes {
                let from = rank / stride % axis.length;
                let earlier = reached.len();
                for to in axis.partners(from) {
                    let step = |rank: u32| rank - from * stride + to * stride;
                    reached.push((step(rank), axis.bytes, 1.0));
                    for (index, thinning) in self
                        .diagonal_share
                        .into_iter()
                        .flat_map(|t| (0..earlier).map(move |i| (i, t)))
                    {
                        let (other, bytes, share) = reached[index];
                        reached.push((step(other), axis.bytes.min(bytes), share * thinning));
                    }
                }
                stride *= axis.length;
            }
            for &(other, bytes, share) in reached.iter().filter(|step| step.0 < rank) {
                builder.add(Rank(rank), Rank(other), bytes * share)?;
            }
        }
        builder.build(ranks)
    }
}
