//! Gets a rule set's file to a job, from the daemon or else from the cache.

mod cache;
mod reach;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cache::{Cache, Cached};
use rankwise::{ErrorKind, v1};
use rankwise_api::rules::{self, Family, Library};

use crate::connection::Daemon;
use crate::launcher::Launch;
use crate::output::tell;

/// The launcher and the daemon together get this long, which leaves time to fall back within two seconds.
const PATIENCE: Duration = Duration::from_millis(1500);
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) enum Source {
    RuleSet(String),
    /// For its default rule set.
    Machine(String),
}

#[derive(clap::Args)]
pub(crate) struct Delivery {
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
}

impl Delivery {
    /// What makes the job's MPI library read the rules.
    pub(crate) fn variables(
        &self,
        daemon: &Daemon,
        source: &Source,
        launch: &Launch,
    ) -> Result<Vec<(String, OsString)>> {
        let Cached { path, content, library, reference, .. } = self.fetch(daemon, source, launch)?;
        ensure!(library.family() != Family::Generic, "the set is generic; name the job's library with --library");
        let path = if self.shared { path } else { reach::every_rank(&path, library, launch, &self.stage)? };
        let variables = rules::rule_variables(library, &path, &content);
        warn_of_clashes(library, &variables, launch);
        // The admin was told at the upload, but it is the user who would have to explain the crash.
        if let Some(crash) = rules::first_crash(library, &content) {
            tell(&format!("warning: in {reference}, {crash}"));
        }
        Ok(variables)
    }

    fn fetch(&self, daemon: &Daemon, source: &Source, launch: &Launch) -> Result<Cached> {
        let (started, is_machine, max_comm_size) =
            (Instant::now(), matches!(source, Source::Machine(_)), self.max_comm_size);
        let (Source::RuleSet(name) | Source::Machine(name)) = source;
        let mpirun = launch.mpirun().map(|mpirun| (mpirun, std::env::var_os("PATH")));
        let of_daemon =
            |address| format!("{:?}", (address, is_machine, &name, max_comm_size, self.library.ok_or(&mpirun)));
        let asked = crate::connection::addresses(daemon.address()).map(of_daemon);
        let folder = self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("rankwise/rules")));
        let cache = Cache::new(&folder.context("cannot find your cache folder; give --cache")?, asked)?;
        let cached = cache.last();
        let library =
            match (self.library.map_or_else(|| launch.library(LAUNCHER_PATIENCE), |given| Ok(Some(given))), &cached) {
                // A launcher that is slow to start is most likely still the one that it was.
                (Err(error), Some(cached))
                    if error
                        .downcast_ref()
                        .is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut) =>
                {
                    Some(cached.library)
                }
                (library, _) => library?,
            };
        let cached = cached.filter(|cached| library.is_none_or(|library| library == cached.library));
        let request = v1::RuleFileRequest {
            library: library.map_or("own".into(), |library| library.to_string()),
            if_none_match: cached.as_ref().map(|cached| cached.etag.clone()),
            name: name.clone(),
            max_comm_size,
            ..Default::default()
        };
        let patience = PATIENCE.saturating_sub(started.elapsed());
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

/// What srun is to export so that these variables reach the ranks, if `limit` or else the job's own would hold them back.
pub(crate) fn srun_exports(limit: Option<&str>, variables: &[(String, OsString)]) -> Option<String> {
    let limit = limit.map(String::from).or(std::env::var("SLURM_EXPORT_ENV").ok()).filter(|_| !variables.is_empty())?;
    let is_word = |item: &str, word: &str| item.eq_ignore_ascii_case(word);
    let own = Some(&limit[..]).filter(|&own| !["", "NONE", "NIL"].iter().any(|none| is_word(own, none)));
    let names = own.into_iter().chain(variables.iter().map(|(name, _)| &name[..])).collect::<Vec<_>>();
    (!limit.split(',').any(|item| is_word(item, "ALL"))).then(|| names.join(","))
}

/// Adds what keeps `sbatch --export` from holding the variables back.
pub(crate) fn exported(mut variables: Vec<(String, OsString)>) -> Vec<(String, OsString)> {
    variables.extend(srun_exports(None, &variables).map(|names| ("SLURM_EXPORT_ENV".into(), names.into())));
    variables
}

fn warn_of_clashes(library: Library, variables: &[(String, OsString)], launch: &Launch) {
    let is_option = |name: &str| {
        let name = name.strip_prefix("OMPI_MCA_").unwrap_or(name);
        launch.options.iter().any(|word| word.split('=').next() == Some(name))
    };
    for name in rules::overriding_variables(library).filter(|name| std::env::var_os(name).is_some() || is_option(name))
    {
        tell(&format!("warning: {name} is set, and overrides the rules"));
    }
    for (name, value) in variables {
        if is_option(name) {
            tell(&format!("warning: the command line sets {name}, and overrides the rules"));
        } else if std::env::var_os(name).is_some_and(|own| own != *value) {
            tell(&format!("warning: the rules replace the {name} that was set"));
        }
    }
    let on_line = launch.options.windows(3).find(|words| words[0].ends_with("-mca") && words[1] == "coll");
    let components = on_line.map(|words| words[2].clone()).or(std::env::var("OMPI_MCA_coll").ok()).unwrap_or_default();
    let is_listed = components.trim_start_matches('^').split(',').any(|name| name == "tuned");
    if library.family() == Family::OpenMpi && !components.is_empty() && is_listed == components.starts_with('^') {
        tell(&format!("warning: coll is {components:?}, which leaves out tuned, and so the rules"));
    }
}
