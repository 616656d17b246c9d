//! `profile`: records a run of an MPI program, and stores its traffic.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use rankwise::v1;
use rankwise_api::counted;
use rankwise_launch::preload::{self, Preloaded};
use rankwise_launch::{Start, line, process};
use rankwise_mpi::{Recorded, Tasks};

use crate::connection::Daemon;
use crate::with_library::{Attended, Port};
use crate::{documents, output};

/// Run an MPI job, and store what each rank sent to each other
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise profile -- mpirun -np 64 ./myapp
  rankwise profile --output myapp.mtx -- srun ./myapp

The program needs no change, but must be linked with a shared MPI library.")]
pub(crate) struct Profile {
    /// The name to store the profile under [default: that of the program]
    name: Option<String>,
    /// Write the profile to this Matrix Market file; it is then stored only if it has a NAME
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where a profile stays if it cannot be stored, and where the ranks of a script find the
    /// recording library
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    port: Port,
    #[arg(value_name = "COMMAND", required = true, last = true)]
    line: Vec<OsString>,
}

impl Profile {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let name = self.name()?;
        self.check(name.as_deref(), daemon)?;
        // It still runs, since it may only start the real program.
        let hindrance = preload::why_not_loadable(&self.line);
        output::warn(hindrance.as_slice());
        let job = Preloaded::new(&Start::as_given(&self.line, Vec::new()), &self.folder)?;
        let tasks = Tasks { records: true, renumber: None };
        let (status, heard) = Attended::new(&job, tasks, &self.port)?.run()?;
        let recorded =
            heard.into_recorded().map_err(|error| hindrance.map_or(error, |own| anyhow!(own)));
        if !status.success() {
            let kept = recorded.map_or(String::new(), |recorded| self.rescue(&recorded));
            output::tell(&format!(
                "rankwise: the job failed ({status}), so no profile is stored{kept}"
            ));
            return Ok(process::exit_code(status));
        }
        let recorded = recorded.context("the job ran, but could not be recorded")?;
        output::warn(&recorded.warnings);
        self.keep(&recorded, name, daemon, json)
            .map_err(|error| anyhow!("{error:#}{}", self.rescue(&recorded)))?;
        Ok(ExitCode::SUCCESS)
    }

    fn name(&self) -> Result<Option<String>> {
        if self.name.is_some() || self.output.is_some() {
            return Ok(self.name.clone());
        }
        let unclear = "cannot tell which word is the program; give the profile a NAME before --";
        line::program_name(&self.line).context(unclear).map(Some)
    }

    /// Finds before the run what would keep its profile from being saved.
    fn check(&self, name: Option<&str>, daemon: &Daemon) -> Result<()> {
        if let Some(path) =
            self.output.as_deref().filter(|path| *path != Path::new("-") && !path.exists())
        {
            tempfile::tempfile_in(Path::new(".").join(path).with_file_name(""))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let Some(name) = name else { return Ok(()) };
        let tried = daemon.write(async |client| client.get_quota(name).await).and_then(|quota| {
            let is_full = quota.limit_bytes.is_some_and(|limit| quota.used_bytes >= limit);
            ensure!(!is_full, "your quota is used up; `rankwise traffic delete` frees some");
            Ok(())
        });
        tried.map_err(|error| {
            anyhow!("{error:#}; the job was not started, and --output needs no daemon")
        })
    }

    fn keep(
        &self,
        Recorded { profile, .. }: &Recorded,
        name: Option<String>,
        daemon: &Daemon,
        json: bool,
    ) -> Result<()> {
        if let Some(path) = &self.output {
            output::write(Some(path), |out| rankwise_api::write_traffic(&profile.traffic, out))?;
            output::tell(&format!(
                "{}: {}, {:.0} bytes",
                path.display(),
                counted(profile.traffic.rank_count() as usize, "rank"),
                profile.traffic.total_bytes()
            ));
        }
        let Some(name) = name else { return Ok(()) };
        let mut request = v1::PutTrafficRequest { name, ..Default::default() };
        rankwise_api::write_traffic_upload(profile, &mut request.content)?;
        documents::store_traffic(daemon, request, json)
    }

    /// A run may have taken hours, so its traffic goes to a file. Returns the end of a message.
    fn rescue(&self, recorded: &Recorded) -> String {
        let write = |folder: &Path| {
            let mut name = tempfile::Builder::new();
            let file = name.prefix("rankwise-profile-").suffix(".mtx").tempfile_in(folder)?;
            output::write(Some(file.path()), |out| {
                rankwise_api::write_traffic_upload(&recorded.profile, out)
            })?;
            anyhow::Ok(file.keep()?.1)
        };
        match write(&self.folder).or_else(|_| write(&std::env::temp_dir())) {
            Ok(path) => {
                format!("; the traffic is kept in {}, for `rankwise traffic put`", path.display())
            }
            Err(error) => format!("; nor could the traffic be kept in a file: {error:#}"),
        }
    }
}
