//! A profile: traffic, with what is known of the program's runs.

use std::sync::Arc;

use rankwise_placement::{Declared, Division, Exchange, Pattern, Structure, TrafficBuilder};
use rankwise_proto::v1;

use crate::{
    Control, Error, Traffic, counted, invalid, memory_estimates, traffic_from_wire, traffic_to_wire,
};

pub const MAX_CARTESIAN: usize = 64;
const MAX_CARTESIAN_AXES: usize = 32;
const MAX_COMPARISONS: usize = 20;
/// Recursive doubling looks like a grid of short axes, and grows by gaining axes.
const MAX_UNDECLARED_AXES: usize = 4;

#[derive(Clone)]
pub struct Profile {
    pub traffic: Arc<Traffic>,
    pub recording: Option<v1::Recording>,
    /// Oldest first.
    pub comparisons: Vec<v1::Comparison>,
}

impl Profile {
    pub fn new(traffic: Traffic, mut recording: Option<v1::Recording>) -> Result<Self, Error> {
        if let Some(v1::Recording { run_seconds, mpi_seconds, cartesian, .. }) = &mut recording {
            if ![run_seconds, mpi_seconds].iter().all(|time| time.is_finite() && **time >= 0.0) {
                return Err(invalid("the recording's times must be 0 or more"));
            }
            cartesian.retain(|own| (1..=MAX_CARTESIAN_AXES).contains(&own.extents.len()));
            cartesian.truncate(MAX_CARTESIAN);
            if cartesian.iter().any(|own| own.periodic.len() != own.extents.len()) {
                return Err(invalid("a Cartesian topology needs a `periodic` for each extent"));
            }
        }
        Ok(Self { traffic: traffic.into(), recording, comparisons: Vec::new() })
    }

    pub fn from_wire(mut wire: v1::Traffic) -> Result<Self, Error> {
        let recording = wire.recording.take();
        let comparisons = std::mem::take(&mut wire.comparisons);
        Ok(Self { comparisons, ..Self::new(traffic_from_wire(wire)?, recording)? })
    }

    pub fn to_wire(&self) -> v1::Traffic {
        v1::Traffic {
            recording: self.recording.clone(),
            comparisons: self.comparisons.clone(),
            ..traffic_to_wire(&self.traffic)
        }
    }

    /// Only of a profile that the Slurm hook recorded.
    pub fn program_digest(&self) -> Option<&str> {
        self.recording.as_ref()?.program_digest.as_deref()
    }

    /// Of the recorded run's time.
    pub fn mpi_share(&self) -> Option<f64> {
        self.recording.as_ref().and_then(mpi_share)
    }

    pub fn with_comparison(&self, comparison: v1::Comparison) -> Self {
        let dropped = (self.comparisons.len() + 1).saturating_sub(MAX_COMPARISONS);
        let comparisons = self.comparisons[dropped..].iter().cloned().chain([comparison]).collect();
        Self { comparisons, ..self.clone() }
    }

    pub fn size(&self, name: &str, version: u32) -> v1::StoredTraffic {
        v1::StoredTraffic {
            name: name.into(),
            version,
            rank_count: self.traffic.rank_count(),
            pair_count: self.traffic.pair_count() as u32,
            total_bytes: self.traffic.total_bytes(),
            warnings: Vec::new(),
        }
    }

    pub fn describe(
        &self,
        name: &str,
        version: u32,
        control: &Control,
    ) -> Result<v1::TrafficDescription, Error> {
        Ok(v1::TrafficDescription {
            profile: Some(self.size(name, version)),
            grid: self.structure(control)?.as_ref().map(grid_to_wire),
            recording: self.recording.clone(),
            comparisons: self.comparisons.clone(),
        })
    }

    fn declared(&self) -> Vec<Declared<'_>> {
        let all = self.recording.iter().flat_map(|recording| &recording.cartesian);
        all.map(|own| Declared { extents: &own.extents, periodic: &own.periodic }).collect()
    }

    fn structure(&self, control: &Control) -> Result<Option<Structure>, Error> {
        memory_estimates::scoring(&self.traffic, control)?;
        Ok(Structure::find(&self.traffic, &self.declared()))
    }

    /// The traffic of another number of ranks, with a line that says what was assumed.
    pub(crate) fn at_size(
        &self,
        ranks: u32,
        control: &Control,
    ) -> Result<(Traffic, String), Error> {
        TrafficBuilder::check_size(ranks.into(), 0)?;
        let own = counted(self.traffic.rank_count() as usize, "rank");
        let refusal = |cause: &str| {
            invalid(format!(
                "the traffic has {own}, but the job has {ranks}; {cause}, so record the program \
                 at this size"
            ))
        };
        let structure = self.structure(control)?.ok_or_else(|| refusal("it is no grid"))?;
        let known = &structure.pattern;
        if !structure.is_in_rank_order {
            return Err(refusal("its grid's ranks are not numbered along the axes"));
        }
        let is_declared = |own: &Declared| own.extents == extents(known);
        let may_be_doubling = known.axes.len() > MAX_UNDECLARED_AXES
            || known.axes.iter().all(|axis| axis.length == 2);
        if may_be_doubling && !self.declared().iter().any(is_declared) {
            return Err(refusal("its short axes may be those of a collective, and not of a grid"));
        }
        let [even, of_open_mpi] =
            [Division::Even, Division::OpenMpi].map(|division| structure.at_size(ranks, division));
        let is_open_mpi = self.recording.as_ref().and_then(|recording| recording.open_mpi);
        let resized = if is_open_mpi == Some(true) { &of_open_mpi } else { &even };
        let mut assumption = format!(
            "the profile is {} of {own}; for {ranks} it is taken to be {}, numbered in the same \
             way and with the same mean bytes along each axis",
            in_words(known),
            in_words(resized)
        );
        let outside = 100.0 * (1.0 - structure.share);
        if outside >= 0.05 {
            assumption += &format!(", and without the {outside:.1}% of bytes outside the grid");
        }
        if is_open_mpi.is_none() && even != of_open_mpi {
            assumption += &format!("; {}", other_division(&extents(&of_open_mpi)));
        }
        Ok((resized.traffic(control)?, assumption))
    }
}

pub fn mpi_share(recording: &v1::Recording) -> Option<f64> {
    (recording.run_seconds > 0.0).then(|| (recording.mpi_seconds / recording.run_seconds).min(1.0))
}

fn joined(extents: &[u32]) -> String {
    extents.iter().map(u32::to_string).collect::<Vec<_>>().join("x")
}

pub(crate) fn other_division(extents: &[u32]) -> String {
    format!(
        "Open MPI's MPI_Dims_create gives {} instead, which needs a pattern with those extents",
        joined(extents)
    )
}

fn extents(pattern: &Pattern) -> Vec<u32> {
    pattern.axes.iter().map(|axis| axis.length).collect()
}

fn in_words(pattern: &Pattern) -> String {
    let size = joined(&extents(pattern));
    let count = |kind| pattern.axes.iter().filter(|axis| axis.exchange == kind).count();
    let grid = match (count(Exchange::Line), count(Exchange::Ring), count(Exchange::All)) {
        (1, 0, 0) => "a line".into(),
        (0, 1, 0) => "a ring".into(),
        (0, 0, 1) => "an all-to-all".into(),
        (_, 0, 0) => format!("a non-periodic {size} grid"),
        (0, _, 0) => format!("a periodic {size} grid"),
        (_, _, 0) => format!("a partly periodic {size} grid"),
        _ => format!("an all-to-all {size} grid"),
    };
    if pattern.diagonal_share.is_some() { format!("{grid} with diagonals") } else { grid }
}

fn grid_to_wire(structure: &Structure) -> v1::Grid {
    let axis = |axis: &rankwise_placement::PatternAxis| {
        let exchange = match axis.exchange {
            Exchange::Line => "line",
            Exchange::Ring => "ring",
            Exchange::All => "all",
        };
        let bytes = if axis.length > 1 { axis.bytes } else { 0.0 };
        v1::GridAxis { extent: axis.length, exchange: exchange.into(), bytes }
    };
    v1::Grid {
        axes: structure.pattern.axes.iter().map(axis).collect(),
        diagonal_share: structure.pattern.diagonal_share,
        share: structure.share,
        in_rank_order: structure.is_in_rank_order,
        summary: in_words(&structure.pattern),
    }
}
