//! The traffic that a command is about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::{Control, Traffic};
use rankwise_proto::reason;

use crate::input::{self, TrafficOptions};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which-traffic").required(true))]
pub(crate) struct WhichTraffic {
    /// A traffic file (plain or gzip, - for standard input), a folder of .prof files, or else a
    /// stored profile
    #[arg(long, value_name = "FILE|NAME", group = "which-traffic")]
    traffic: Option<PathBuf>,
    /// A stored profile, even if a file has the same name
    #[arg(long, value_name = "NAME", group = "which-traffic")]
    traffic_name: Option<String>,
    /// Traffic by description, for a job with no profile
    ///
    /// stencil:16x16x16[,points=27][,wrap=no][,bytes=B or BxBxB]
    /// ring:512[,group=N][,bytes=B]
    /// alltoall:1024[,group=N][,bytes=B]
    /// fft:32x64[,bytes=B]
    /// training:tensor=8,data=32,pipeline=16[,tensor-bytes=B][,data-bytes=B][,pipeline-bytes=B]
    #[arg(
        long,
        group = "which-traffic",
        conflicts_with_all = ["traffic_format", "ranks"],
        verbatim_doc_comment
    )]
    pattern: Option<String>,
    #[command(flatten)]
    reading: TrafficOptions,
}

/// Reads a profile that the daemon gave as a file.
pub(crate) fn from_stored_file(file: &v1::File) -> Result<Arc<Traffic>> {
    let profile = rankwise_api::read_traffic(
        file.content.as_slice(),
        ("mtx", ""),
        None,
        &Control::default(),
    )?;
    Ok(Arc::new(profile.traffic))
}

impl WhichTraffic {
    /// Empty if there is none.
    pub(crate) fn pattern(&self) -> String {
        self.pattern.clone().unwrap_or_default()
    }

    /// The stored profile that is meant, if one is.
    pub(crate) fn stored(&self) -> Option<&str> {
        let is_name =
            |name: &&str| !name.contains('/') && !input::may_hold_traffic(Path::new(name));
        self.traffic_name.as_deref().or(self
            .traffic
            .as_ref()
            .and_then(|path| path.to_str())
            .filter(is_name))
    }

    /// The name of the file or folder that is meant, if one is.
    pub(crate) fn file_name(&self) -> Option<String> {
        if self.stored().is_some() {
            return None;
        }
        Some(self.traffic.as_ref()?.file_name()?.to_string_lossy().into())
    }

    /// The file's traffic; `None` for a pattern.
    pub(crate) fn read(&self) -> Result<Option<Traffic>> {
        ensure!(
            self.traffic_name.is_none(),
            "--traffic-name cannot be used with --machine-file, which needs no daemon"
        );
        self.traffic.as_ref().map(|path| self.reading.read(path)).transpose()
    }

    /// A request's `traffic_name` and `traffic`.
    pub(crate) fn for_daemon(&self) -> Result<(String, Option<v1::Traffic>)> {
        match self.stored() {
            Some(name) => Ok((name.into(), None)),
            None => Ok((String::new(), self.read()?.as_ref().map(rankwise_api::traffic_to_wire))),
        }
    }

    /// The stored profile, if `--ranks` says how many ranks it must have.
    pub(crate) fn stored_with_rank_count(&self) -> Option<&str> {
        self.reading.ranks.and(self.stored())
    }

    /// Fails if `--ranks` says otherwise. A file's reader has checked that, but nothing has checked
    /// a stored profile.
    pub(crate) fn check_rank_count(&self, ranks: u32) -> Result<()> {
        let asked = self.reading.ranks.unwrap_or(ranks);
        ensure!(asked == ranks, "--ranks is {asked}, but the stored profile has {ranks} ranks");
        Ok(())
    }

    /// Where a file was taken for a stored name, the daemon's answer alone would mislead.
    pub(crate) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let reason = error.downcast_ref().map(rankwise::Error::reason);
        match &self.traffic {
            Some(path) if reason == Some(reason::TRAFFIC_NOT_FOUND) => {
                anyhow::anyhow!("{}: no such traffic file, and {error}", path.display())
            }
            _ => error,
        }
    }
}
