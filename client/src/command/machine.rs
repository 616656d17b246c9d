//! The machine that a command is about, in the daemon or in this process.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rankwise::Client;
use rankwise_api::names::Reference;
use rankwise_api::{Cluster, Control, DescribedMachine, network};
use rankwise_proto::reason;

use crate::connection::Daemon;
use crate::input;

#[derive(clap::Args)]
#[group(id = "which-machine", required = true, multiple = false)]
pub(crate) struct WhichMachine {
    /// A machine stored in the daemon, as NAME or NAME@VERSION; or one that needs no daemon, such
    /// as preset:mira
    #[arg(long, value_name = "NAME")]
    pub(crate) machine: Option<String>,
    /// A machine file; the work is then done here, with no daemon
    #[arg(long, value_name = "FILE")]
    pub(crate) machine_file: Option<PathBuf>,
}

impl WhichMachine {
    /// For a request.
    pub(crate) fn name(&self) -> String {
        self.machine.clone().unwrap_or_default()
    }

    /// For a heading, which does not show a file's folder or a version.
    pub(crate) fn label(&self) -> String {
        let file = self.machine_file.as_ref().and_then(|path| path.file_name());
        file.map_or_else(
            || self.name().split('@').take(1).collect(),
            |name| name.to_string_lossy().into(),
        )
    }

    pub(crate) fn is_file(&self) -> bool {
        self.machine_file.is_some()
    }

    /// The machine, if the work can be done here.
    pub(crate) fn local(&self) -> Result<Option<DescribedMachine>> {
        match &self.machine_file {
            Some(path) => input::machine(path).map(Some),
            None => Ok(network::preset(&self.name()).transpose()?),
        }
    }

    /// Fails if `--machine` names a file and no stored machine, of which the daemon's answer would
    /// not tell.
    pub(crate) fn check_is_no_file(&self, error: &anyhow::Error) -> Result<()> {
        let name = self.name();
        let is_unknown = error.downcast_ref().map(rankwise::Error::reason)
            == Some(reason::MACHINE_NOT_FOUND)
            || Reference::parse(&name, "machine").is_err();
        ensure!(
            !is_unknown || !Path::new(&name).is_file(),
            "{error}; for a file, use --machine-file"
        );
        Ok(())
    }

    /// Reads the machine's file, which may be a pipe, once for all requests.
    pub(crate) fn load(&self) -> Result<LoadedMachine> {
        self.local().map(LoadedMachine)
    }
}

/// Holds the machine if the work can be done here.
pub(crate) struct LoadedMachine(Option<DescribedMachine>);

impl LoadedMachine {
    /// Answers a request here if it can, and otherwise in the daemon.
    pub(crate) fn ask<Request, Reply>(
        &self,
        daemon: &Daemon,
        request: Request,
        here: impl FnOnce(&Cluster, &Request, &Control) -> Result<Reply, rankwise_api::Error>,
        there: impl AsyncFnOnce(&Client, Request) -> Result<Reply, rankwise::Error>,
    ) -> Result<Reply> {
        match &self.0 {
            Some(machine) => Ok(here(machine.cluster(), &request, &Control::default())?),
            None => daemon.read(async |client| there(client, request).await),
        }
    }
}
