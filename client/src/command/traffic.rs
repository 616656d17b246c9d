//! The traffic that a command is about.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rankwise::v1;
use rankwise_api::{Control, Profile};
use rankwise_proto::reason;

use crate::connection::Daemon;
use crate::input::{self, TrafficOptions};

#[derive(Clone, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("which-traffic").required(true))]
pub(crate) struct WhichTraffic {
    /// A traffic file (plain or gzip, - for standard input), a folder of .prof files, or else a
    /// stored profile
    #[arg(long, value_name = "FILE|NAME", group = "which-traffic")]
    pub(crate) traffic: Option<PathBuf>,
    /// A stored profile, even if a file has the same name
    #[arg(long, value_name = "NAME", group = "which-traffic")]
    traffic_name: Option<String>,
    /// Traffic by description, for a job with no profile
    ///
    /// stencil:16x16x16[,points=27][,wrap=no][,bytes=B or BxBxB]
    /// ring:512[,group=N][,bytes=B]
    /// alltoall:1024[,group=N][,bytes=B]
    /// fft:32x64[,bytes=B]
    /// training:tensor=8,data=32,pipeline=16[,context=N][,expert=N][,order=AXES][,AXIS-bytes=B]
    ///
    /// An extent of 0 is chosen to fit the job, as by MPI_Dims_create. B may have a unit, as in
    /// 2GiB. Patterns with a + between them are added together.
    #[arg(long, group = "which-traffic", conflicts_with = "traffic_format", verbatim_doc_comment)]
    pattern: Option<String>,
    #[command(flatten)]
    reading: TrafficOptions,
}

/// A stored profile, without its message counts.
pub(crate) fn fetch(daemon: &Daemon, name: &str, timeout: Duration) -> Result<Arc<Profile>> {
    let (description, file) = daemon.read_within(timeout, async |client| {
        // A daemon of an earlier release describes none.
        let description = client.describe_traffic(name).await.unwrap_or_default();
        Ok((description, client.get_traffic_file(name).await?))
    })?;
    let content = file.content.as_slice();
    let read = rankwise_api::read_traffic(content, ("mtx", ""), None, &Control::default())?;
    Ok(Arc::new(Profile { recording: description.recording, ..read.profile }))
}

impl WhichTraffic {
    pub(crate) fn is_given(&self) -> bool {
        self.traffic.is_some() || self.traffic_name.is_some() || self.pattern.is_some()
    }

    pub(crate) fn set_stored(&mut self, name: String) {
        self.traffic_name = Some(name);
    }

    /// What `--ranks` says.
    pub(crate) fn rank_count(&self) -> Option<u32> {
        self.reading.ranks
    }

    /// Empty if there is none.
    pub(crate) fn pattern(&self) -> String {
        self.pattern.clone().unwrap_or_default()
    }

    /// The stored profile that is meant, if one is.
    pub(crate) fn stored(&self) -> Option<&str> {
        let word = self.traffic.as_ref().and_then(|path| path.to_str());
        self.traffic_name.as_deref().or(word.filter(|word| input::is_stored_name(word)))
    }

    /// The name of the file or folder that is meant, if one is.
    pub(crate) fn file_name(&self) -> Option<String> {
        if self.stored().is_some() {
            return None;
        }
        Some(self.traffic.as_ref()?.file_name()?.to_string_lossy().into())
    }

    /// The file's traffic; `None` for a pattern.
    pub(crate) fn read(&self) -> Result<Option<Arc<Profile>>> {
        ensure!(
            self.traffic_name.is_none(),
            "--traffic-name cannot be used with --machine-file, which needs no daemon"
        );
        self.traffic.as_ref().map(|path| self.reading.read(path).map(Arc::new)).transpose()
    }

    /// A request's `traffic_name` and `traffic`.
    pub(crate) fn for_daemon(&self) -> Result<(String, Option<v1::Traffic>)> {
        match self.stored() {
            Some(name) => Ok((name.into(), None)),
            None => Ok((String::new(), self.read()?.map(|profile| profile.to_wire()))),
        }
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
