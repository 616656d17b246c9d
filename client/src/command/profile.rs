//! `profile`: records an Open MPI run, and stores its traffic.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankwise::v1;
use rankwise_api::counted;
use rankwise_launch::exports::exported;
use rankwise_launch::launchers::Launcher;
use rankwise_launch::line::{Found, LaunchLine, Outline};
use rankwise_launch::process;

use crate::connection::Daemon;
use crate::{documents, input, output};

const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(10);

/// Run an Open MPI job, and store what each rank sent to each other
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise profile myapp -- mpirun -np 64 ./myapp
  rankwise profile --output myapp.mtx -- srun ./myapp

Each rank writes a file when it ends, so every node must see the folder.")]
pub(crate) struct Profile {
    /// The name to store the profile under [default: that of the program]
    name: Option<String>,
    /// Write the profile to this Matrix Market file; it is then stored only if it has a NAME
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where the ranks' files go for the time of the run
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    folder: PathBuf,
    #[arg(value_name = "COMMAND", required = true, last = true)]
    line: Vec<OsString>,
}

impl Profile {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<ExitCode> {
        let name = self.name()?;
        if let Some(mpirun) = Outline::of(&self.line).mpirun()
            && let Ok(Some(Launcher::Hydra(_))) = Launcher::ask(mpirun, LAUNCHER_TIMEOUT)
        {
            bail!(
                "only Open MPI records its traffic, and {} is another library's",
                mpirun.display()
            );
        }
        self.check(name.as_deref(), daemon)?;
        let folder = tempfile::Builder::new().prefix("rankwise-profile-").tempdir_in(&self.folder);
        // A run may have taken hours, so its files stay until they are safe elsewhere.
        let folder = std::path::absolute(
            folder.with_context(|| format!("cannot write in {}", self.folder.display()))?.keep(),
        )?;
        let settings = [
            ("enable", "2".into()),
            ("enable_output", "3".into()),
            ("filename", folder.join("rank").into()),
        ];
        let variables =
            settings.map(|(name, value)| (format!("OMPI_MCA_pml_monitoring_{name}"), value));
        let status = process::attend(
            Command::new(&self.line[0]).args(&self.line[1..]).envs(exported(variables.into())),
        );
        let is_empty = std::fs::remove_dir(&folder).is_ok();
        let status = status.with_context(|| format!("cannot run {}", self.line[0].display()))?;
        let kept = format!("the ranks' files are kept in {}", folder.display());
        if !status.success() {
            let files = if is_empty { String::new() } else { format!("; {kept}") };
            output::tell(&format!(
                "rankwise: the job failed ({status}), so no profile is stored{files}"
            ));
            return Ok(ExitCode::from(
                status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            ));
        }
        ensure!(
            !is_empty,
            "the job recorded nothing; it must use Open MPI, call MPI_Finalize, and see {}",
            self.folder.display()
        );
        self.keep(&folder, name, daemon, json)
            .map_err(|error| anyhow::anyhow!("{error:#}; {kept}, for `rankwise traffic put`"))?;
        std::fs::remove_dir_all(&folder)?;
        Ok(ExitCode::SUCCESS)
    }

    fn name(&self) -> Result<Option<String>> {
        if self.name.is_some() || self.output.is_some() {
            return Ok(self.name.clone());
        }
        let line =
            if let Found::Line(line) = LaunchLine::find(&self.line) { Some(line) } else { None };
        let program = line.as_ref().and_then(LaunchLine::program_name);
        Ok(Some(
            program
                .context(
                    "cannot tell which word is the program; give the profile a NAME before --",
                )?
                .into(),
        ))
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
            anyhow::anyhow!("{error:#}; the job was not started, and --output needs no daemon")
        })
    }

    fn keep(&self, folder: &Path, name: Option<String>, daemon: &Daemon, json: bool) -> Result<()> {
        let (files, profile) = input::read_folder(folder, None)?;
        let ranks = profile.traffic.rank_count() as usize;
        ensure!(
            files >= ranks,
            "only {files} of {ranks} ranks wrote a file; give --folder one that every node sees"
        );
        output::warn(&profile.warnings);
        if let Some(path) = &self.output {
            output::write(Some(path), |out| rankwise_api::write_traffic(&profile.traffic, out))?;
            output::tell(&format!(
                "{}: {}, {:.0} bytes",
                path.display(),
                counted(ranks, "rank"),
                profile.traffic.total_bytes()
            ));
        }
        let Some(name) = name else { return Ok(()) };
        let mut request = v1::PutTrafficRequest { name, ..Default::default() };
        rankwise_api::write_traffic_upload(&profile.traffic, &mut request.content)?;
        documents::store_traffic(daemon, request, json)
    }
}
