//! One function per operation: wire request in, engine call, wire reply out.
//!
//! Wire types become validated types here and nowhere else. The daemon and the command's
//! `--machine-file` mode both call these functions, so they give the same answers.

mod backup_file;
pub mod binding;
mod choice;
mod comparison;
mod duration;
mod exchange;
mod job;
mod json;
mod launch;
mod machine;
mod memory_estimates;
pub mod names;
pub mod network;
mod pattern;
mod picture;
mod placement;
mod placement_file;
pub mod precondition;
mod profile;
mod rank_devices;
pub mod record_id;
pub mod rules;
mod selection;
mod settings;
pub mod steps;
mod traffic;
mod traffic_format;
mod upload_meter;

pub use backup_file::{BackupReader, BackupWriter};
pub use comparison::{MAX_ROUNDS, compare};
pub use duration::{duration, grpc_timeout};
pub use json::{from_json, reword_json_error};
pub use machine::{
    DescribedMachine, DeviceFile, DeviceOptions, Import, Imported, NodeFile, OtherTopology,
    SlurmNodes, Speeds, Xnames, host_page, read_included,
};
pub use pattern::is_of_training;
pub use picture::{Placed, summarise};
pub use placement::{place, score, start_time_limit};
pub use placement_file::{PlacementFile, Rankfile, ScotchMapping, read_placement, write_tsv};
pub use profile::{MAX_CARTESIAN, Profile, mpi_share};
pub use rankwise_formats::slurm::job as slurm_job;
pub use rankwise_formats::{Text, hostfile, kubernetes::node_affinity, launchers, process_mapping};
pub use rankwise_placement::{
    Budget, Control, Lease, MAX_ENTRIES, MAX_RANKS, Shortage, Traffic, on_threads, set_threads,
};
pub use rankwise_topology::{Cluster, counted, cpu_list, hostlist, quoted};
pub use selection::select_nodes;
pub use settings::read_settings;
pub use traffic::{
    JobTraffic, TrafficFile, read_monitoring_files, read_traffic, traffic_from_wire,
    traffic_to_wire, write_traffic, write_traffic_upload,
};

/// Why an operation gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request is at fault; the text is for its author.
    #[error("{0}")]
    Invalid(String),
    /// The request is sound, but its nodes cannot hold the job.
    #[error("{0}")]
    DoesNotFit(String),
    #[error("the work was cancelled")]
    Cancelled,
    #[error("{0}")]
    Internal(String),
    #[error(transparent)]
    Memory(#[from] Shortage),
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

impl From<rankwise_topology::Error> for Error {
    fn from(error: rankwise_topology::Error) -> Self {
        invalid(error)
    }
}

impl From<rankwise_formats::Error> for Error {
    fn from(error: rankwise_formats::Error) -> Self {
        invalid(error)
    }
}

impl From<rankwise_placement::Error> for Error {
    fn from(error: rankwise_placement::Error) -> Self {
        match error {
            rankwise_placement::Error::Invalid(cause) => Self::Invalid(cause),
            rankwise_placement::Error::DoesNotFit(cause) => Self::DoesNotFit(cause),
            rankwise_placement::Error::Cancelled => Self::Cancelled,
            rankwise_placement::Error::Memory(shortage) => Self::Memory(shortage),
            rankwise_placement::Error::Threads(_) => Self::Internal(error.to_string()),
        }
    }
}
