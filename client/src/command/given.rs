//! A placement that the user gives in a file.

use std::path::Path;

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::PlacementFile;

use crate::connection::Daemon;
use crate::input;
use crate::job::Loaded;
use crate::output::tell;

#[derive(clap::Args)]
pub(crate) struct PlacementFormat {
    /// How to read the placement. In Scotch's mapping file, a terminal is a core, or with
    /// scotch-nodes a node [default: by content]
    #[arg(
        long,
        value_name = "FORMAT",
        value_parser = ["tsv", "json", "rankfile", "rankfile-unconfined", "scotch", "scotch-nodes"],
        ignore_case = true,
        requires = "placement"
    )]
    placement_format: Option<String>,
}

/// A placement file that has been read.
pub(crate) struct Given(PlacementFile);

impl PlacementFormat {
    pub(crate) fn read(&self, path: &Path) -> Result<Given> {
        let format = self.placement_format.as_deref().unwrap_or_default();
        input::with_file(path, |file| Ok(Given(rankwise_api::read_placement(file, format)?)))
    }
}

impl Given {
    /// The fields of a request that the file gives. Fails if the job's options contradict it, or
    /// lack what it needs.
    pub(crate) fn for_job(self, loaded: &Loaded, daemon: &Daemon) -> Result<v1::ScoreRequest> {
        let job = loaded.place_request(v1::PlaceRequest::default());
        let given = match self.0 {
            PlacementFile::Named { request, may_count_threads } => {
                if may_count_threads && !job.by_thread && loaded.has_threads(daemon)? {
                    tell(
                        "note: the table's numbers are taken for cores; for threads, give --by-thread",
                    );
                }
                *request
            }
            PlacementFile::Rankfile(file) => {
                let by_thread = job.by_thread || file.counts_threads();
                let hosts = loaded.hosts_in_order()?;
                let (request, note) = loaded.with_cluster(daemon, by_thread, |cluster| {
                    Ok(file.to_request(cluster, &job.allocation, &hosts)?)
                })?;
                if let Some(note) = note {
                    tell(&format!("note: {note}"));
                }
                request
            }
            PlacementFile::Scotch(mapping) => {
                return loaded.with_cluster(daemon, job.by_thread, |cluster| {
                    if mapping.could_be_nodes(cluster) {
                        tell(
                            "note: each terminal is taken for a core; for nodes, give \
                             --placement-format scotch-nodes",
                        );
                    }
                    Ok(mapping.to_request(cluster, job.cores_per_rank.unwrap_or(1))?)
                });
            }
        };
        if let (Some(in_file), Some(asked)) = (given.cores_per_rank, job.cores_per_rank) {
            ensure!(
                in_file == asked,
                "--cores-per-rank is {asked}, but the placement gives each rank {in_file}"
            );
        }
        // Only a reply has a fill, and one that has it also says whether it counts threads.
        let counts_cores = !given.fill.is_empty() && !given.by_thread;
        ensure!(!(counts_cores && job.by_thread), "the placement was made without --by-thread");
        Ok(given)
    }
}
