//! `exec`: starts a command under a rule set, or with a warning under none.

mod cache;
mod reach;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cache::{Cache, Cached};
use rankwise::{ErrorKind, v1};
use rankwise_api::rules::{self, Family, Library};

use crate::connection::Daemon;
use crate::launcher;
use crate::output::tell;

/// The launcher and the daemon together get this long, which leaves time to fall back within two seconds.
const PATIENCE: Duration = Duration::from_millis(1500);
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(1);

/// Run an MPI job with a rule set's choices of collective algorithms
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise exec --rules site -- mpirun -np 64 ./myapp
  rankwise exec --machine cluster --library ompi-5.0 -- srun ./myapp

If the daemon is down or slow, the job starts with the cached copy of the rules, or with none.")]
pub(crate) struct Exec {
    /// A stored rule set, as NAME or NAME@VERSION
    #[arg(long, value_name = "NAME", required_unless_present = "machine")]
    rules: Option<String>,
    /// Use this machine's default rule set
    #[arg(long, value_name = "NAME", conflicts_with = "rules")]
    machine: Option<String>,
    /// The job's MPI library, such as ompi-5.0 [default: what its mpirun says, or else the set's own]
    #[arg(long, env = "RANKWISE_LIBRARY", value_parser = Library::parse)]
    library: Option<Library>,
    /// The largest communicator, where the file needs an entry for each size [default: the set's own]
    #[arg(long, value_name = "N")]
    max_comm_size: Option<u32>,
    /// Where rule files are kept [default: rankwise/rules in your cache folder]
    #[arg(long, value_name = "FOLDER", env = "RANKWISE_CACHE")]
    cache: Option<PathBuf>,
    /// Every node sees that folder, although its file system is not a known shared one
    #[arg(long, env = "RANKWISE_CACHE_SHARED", value_parser = clap::builder::BoolishValueParser::new())]
    shared: bool,
    /// A folder on every node, to which sbcast copies a file that is not on shared storage
    #[arg(long, value_name = "FOLDER", env = "RANKWISE_STAGE", default_value = "/tmp")]
    stage: PathBuf,
    /// Fail, and not start the job, if there are no rules for it
    #[arg(long)]
    strict: bool,
    /// Fetch the rules and print the variables, without running the command
    #[arg(long)]
    dry_run: bool,
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
}

impl Exec {
    /// Becomes the command, which so gets every signal and gives its own status. Returns only if it cannot.
    pub(crate) fn run(self, daemon: &Daemon) -> Result<ExitCode> {
        let variables = match self.variables(daemon) {
            Err(error) if !self.strict => {
                tell(&format!("warning: {error:#}; starting the job with no rules"));
                Vec::new()
            }
            variables => variables?,
        };
        if self.dry_run {
            let line = |(name, value): &(String, OsString)| {
                Ok(format!("{name}={}\n", shlex::try_quote(&value.to_string_lossy())?))
            };
            let lines = variables.iter().map(line).collect::<Result<String>>()?;
            return crate::output::write(None, |out| out.write_all(lines.as_bytes())).map(|()| ExitCode::SUCCESS);
        }
        let error = Command::new(&self.line[0]).args(&self.line[1..]).envs(variables).exec();
        tell(&format!("rankwise: cannot run {}: {error}", self.line[0].display()));
        // As a shell would.
        Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
    }

    fn variables(&self, daemon: &Daemon) -> Result<Vec<(String, OsString)>> {
        let started = Instant::now();
        let library =
            self.library.map_or_else(|| launcher::library(&self.line, LAUNCHER_PATIENCE), |given| Ok(Some(given)))?;
        let request = v1::RuleFileRequest {
            name: self.rules.clone().or(self.machine.clone()).expect("clap requires one"),
            library: library.map_or("own".into(), |library| library.to_string()),
            max_comm_size: self.max_comm_size,
            ..Default::default()
        };
        let Cached { path, content, library, .. } =
            self.fetch(daemon, request, PATIENCE.saturating_sub(started.elapsed()))?;
        ensure!(library.family() != Family::Generic, "the set is generic; name the job's library with --library");
        let path = if self.shared { path } else { reach::every_rank(&path, library, &self.line, &self.stage)? };
        for name in rules::overriding_variables(library).filter(|name| std::env::var_os(name).is_some()) {
            tell(&format!("warning: {name} is set, and overrides the rules"));
        }
        Ok(rules::rule_variables(library, &path, &content))
    }

    fn fetch(&self, daemon: &Daemon, request: v1::RuleFileRequest, patience: Duration) -> Result<Cached> {
        let folder = self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("rankwise/rules")));
        let is_machine = self.machine.is_some();
        let v1::RuleFileRequest { name, library, max_comm_size, .. } = &request;
        let asked = format!("{} {is_machine} {name} {library} {max_comm_size:?}", daemon.address());
        let cache = Cache::new(&folder.context("cannot find your cache folder; give --cache")?, &asked)?;
        let cached = cache.last();
        let request =
            v1::RuleFileRequest { if_none_match: cached.as_ref().map(|cached| cached.etag.clone()), ..request };
        let fetched = daemon.read_within(patience, async |client| match is_machine {
            true => client.get_machine_rule_file(request).await,
            false => client.get_rule_file(request).await,
        });
        match (fetched, cached) {
            (Ok(file), Some(cached)) if file.not_modified => Ok(cached),
            (Ok(file), _) => cache.keep(file),
            (Err(error), cached) => {
                let kind = error.downcast_ref().map(rankwise::Error::kind);
                // An admin who deletes a set, or changes it so that it cannot be exported, has withdrawn the old file.
                if matches!(kind, Some(ErrorKind::NotFound | ErrorKind::Invalid)) {
                    cache.forget();
                    bail!(error);
                }
                let cached = cached.with_context(|| format!("{error:#}, and no copy is cached"))?;
                tell(&format!("warning: {error:#}; using the cached copy of {}", cached.reference));
                Ok(cached)
            }
        }
    }
}
