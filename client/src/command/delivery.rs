//! Gets a rule set's file to a job, from the daemon or else from the cache.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rankwise::{ErrorKind, v1};
use rankwise_api::rules::{self, Family, Format, Library, Rules};
use rankwise_launch::launchers::Launcher;
use rankwise_launch::line::Outline;
use rankwise_launch::rules::cache::{Cache, Cached};
use rankwise_launch::rules::installed_mpich::{self, Tree};
use rankwise_launch::rules::{clashes, reach};
use rankwise_launch::{Environment, Variables};
use serde_json::json;

use crate::connection::Daemon;
use crate::environment::variable;
use crate::output::{tell, warn};

/// The launcher and the daemon together get this long, which leaves time to fall back within two
/// seconds.
const TIMEOUT: Duration = Duration::from_millis(1500);
const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) enum Source {
    RuleSet(String),
    /// For its default rule set.
    Machine(String),
}

#[derive(Clone, clap::Args)]
pub(crate) struct Delivery {
    /// The job's MPI library, such as ompi-5.0 [default: what its mpirun says, or else the set's
    /// own]
    #[arg(long, env = "RANKWISE_LIBRARY", value_parser = Library::parse)]
    library: Option<Library>,
    /// The largest communicator, where the file needs an entry for each size [default: the set's
    /// own]
    #[arg(long, value_name = "N")]
    max_comm_size: Option<u32>,
    /// Where rule files are kept [default: rankwise/rules in your cache folder]
    #[arg(long, value_name = "FOLDER", env = "RANKWISE_CACHE")]
    cache: Option<PathBuf>,
    /// Every node sees that folder, although its file system is not a known shared one
    #[arg(
        long,
        env = "RANKWISE_CACHE_SHARED",
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    shared: bool,
    /// A folder on every node, to which sbcast copies a file that is not on shared storage
    #[arg(long, value_name = "FOLDER", env = "RANKWISE_STAGE", default_value = "/tmp")]
    stage: PathBuf,
}

impl Delivery {
    /// What makes the job's MPI library read the rules. A launcher that is not `known` is asked
    /// which it is.
    pub(crate) fn variables(
        &self,
        daemon: &Daemon,
        source: &Source,
        launch: &Outline,
        known: Option<Launcher>,
    ) -> Result<Variables> {
        self.deliver(self.fetch(daemon, source, launch, known)?, launch)
    }

    /// The same for a job whose owner did not ask for rules. It fails where [`Self::variables`] warns,
    /// and where the owner has chosen an algorithm.
    pub(crate) fn variables_unasked(
        self,
        daemon: &Daemon,
        source: &Source,
        launch: &Outline,
        library: Library,
    ) -> Result<Variables> {
        let environment = Environment::current();
        let is_set = |name: &String| environment.has(name) || launch.sets(name);
        if let Some(name) = rules::algorithm_variables(library).find(is_set) {
            bail!("{name} is set");
        }
        let delivery = Self { library: Some(library), ..self };
        let file = delivery.fetch(daemon, source, launch, None)?;
        match delivery.with_warnings(file, launch)? {
            (variables, warnings) if warnings.is_empty() => Ok(variables),
            (_, warnings) => bail!(warnings.join("; ")),
        }
    }

    /// The same for a set that was read from a file.
    pub(crate) fn variables_of_unstored(
        &self,
        rules: &Rules,
        base: Option<&Rules>,
        library: Library,
        launch: &Outline,
    ) -> Result<Variables> {
        let file = v1::RuleFile {
            content: self.export(rules, base, library, launch)?.into(),
            library: library.to_string(),
            name: "file".into(),
            ..Default::default()
        };
        self.deliver(self.cache(std::iter::empty())?.keep(file)?, launch)
    }

    pub(crate) fn library(&self) -> Option<Library> {
        self.library
    }

    fn deliver(&self, file: Cached, launch: &Outline) -> Result<Variables> {
        let (variables, warnings) = self.with_warnings(file, launch)?;
        warn(&warnings);
        Ok(variables)
    }

    fn with_warnings(&self, file: Cached, launch: &Outline) -> Result<(Variables, Vec<String>)> {
        let Cached { path, content, library, reference, .. } = file;
        ensure!(
            library.family() != Family::Generic,
            "the set is generic; name the job's library with --library"
        );
        let path = if self.shared {
            path
        } else {
            reach::every_rank(&path, library, launch, &self.stage)?
        };
        let variables = rules::rule_variables(library, &path, &content);
        let mut warnings = clashes(library, &variables, launch, &Environment::current());
        // The admin was told at the upload, but it is the user who would have to explain the crash.
        let crash = rules::first_crash(library, &content);
        warnings.extend(crash.map(|crash| format!("in {reference}, {crash}")));
        Ok((variables, warnings))
    }

    /// A folder that the nodes may share, for a file that the ranks must read.
    pub(crate) fn shared_folder(&self) -> PathBuf {
        self.cache_folder().unwrap_or_else(|| ".".into())
    }

    fn cache_folder(&self) -> Option<PathBuf> {
        self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("rankwise/rules")))
    }

    fn cache(&self, asked: impl Iterator<Item = String>) -> Result<Cache> {
        let folder = self.cache_folder().context("cannot find your cache folder; give --cache")?;
        Cache::new(&folder, asked)
    }

    /// Where MPICH's file needs a base and the set has none, the job's own MPICH supplies it.
    fn export(
        &self,
        rules: &Rules,
        base: Option<&Rules>,
        library: Library,
        launch: &Outline,
    ) -> Result<String> {
        let target = rules.target(&v1::RuleFileRequest {
            library: library.to_string(),
            max_comm_size: self.max_comm_size,
            ..Default::default()
        })?;
        if base.is_some() || !rules.needs_base(library) {
            return Ok(rules.export(&target, base)?);
        }
        let kind = if rules.set().is_for_device() { Tree::Compositions } else { Tree::Algorithms };
        let installed = installed_mpich::tree_for_job(launch.mpirun(), library, kind)
            .and_then(|tree| read_rules(tree, library))
            .context("the set names no base, and the job's MPICH does not give one")?;
        Ok(rules.export(&target, Some(&installed))?)
    }

    /// The daemon sends a set for MPICH in the native form if it has no base.
    fn completed(&self, file: v1::RuleFile, launch: &Outline) -> Result<v1::RuleFile> {
        let library = Library::parse(&file.library)?;
        if library.family() != Family::Mpich || file.format != Format::Native.name() {
            return Ok(file);
        }
        let content = self.export(&read_rules(file.content, library)?, None, library, launch)?;
        Ok(v1::RuleFile { content: content.into(), ..file })
    }

    fn fetch(
        &self,
        daemon: &Daemon,
        source: &Source,
        launch: &Outline,
        known: Option<Launcher>,
    ) -> Result<Cached> {
        let started = Instant::now();
        let is_machine = matches!(source, Source::Machine(_));
        let max_comm_size = self.max_comm_size;
        let (Source::RuleSet(name) | Source::Machine(name)) = source;
        // Without --library, the command's mpirun decides the file, and the PATH decides which
        // mpirun that is.
        let library_source = match (self.library, launch.mpirun()) {
            (Some(library), _) => json!({"library": library.to_string()}),
            (None, Some(mpirun)) => {
                json!({"mpirun": mpirun.to_string_lossy(), "path": variable("PATH")})
            }
            (None, None) => json!({}),
        };
        let of_daemon =
            |address| json!([address, is_machine, name, max_comm_size, library_source]).to_string();
        let asked = crate::connection::addresses(daemon.address()).map(of_daemon);
        let cache = self.cache(asked)?;
        let cached = cache.last();
        let library = match (self.library, known) {
            (Some(given), _) => Ok(Some(given)),
            (None, Some(launcher)) => launcher.library(),
            (None, None) => library_of(launch, LAUNCHER_TIMEOUT),
        };
        let library = match (library, &cached) {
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
        let cached =
            cached.filter(|cached| library.is_none_or(|library| library == cached.library));
        let request = v1::RuleFileRequest {
            library: library.map_or("own".into(), |library| library.to_string()),
            if_none_match: cached.as_ref().map(|cached| cached.etag.clone()),
            name: name.clone(),
            max_comm_size,
            caller_has_base: true,
            ..Default::default()
        };
        let timeout = TIMEOUT.saturating_sub(started.elapsed());
        let fetched = daemon.read_within(timeout, async |client| match is_machine {
            true => client.get_machine_rule_file(request.clone()).await,
            false => client.get_rule_file(request.clone()).await,
        });
        match (fetched, cached) {
            (Ok(file), Some(cached)) if file.not_modified => Ok(cached),
            (Ok(file), _) => {
                cache.keep(self.completed(file, launch).inspect_err(|_| cache.forget())?)
            }
            (Err(error), cached) => {
                let kind = error.downcast_ref().map(rankwise::Error::kind);
                // An admin who deletes a set, or changes it so that it cannot be exported, has
                // withdrawn the old file.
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

fn read_rules(content: Vec<u8>, library: Library) -> Result<Rules> {
    let library = library.to_string();
    Ok(rules::check(&v1::PutRuleSetRequest { content, library, ..Default::default() })?
        .accepted()?)
}

/// The library of a command's `mpirun`. `None` if there is none, or it does not say.
pub(crate) fn library_of(command: &Outline, timeout: Duration) -> Result<Option<Library>> {
    let Some(mpirun) = command.mpirun() else { return Ok(None) };
    Launcher::ask(mpirun, timeout)?.map_or(Ok(None), Launcher::library)
}
