//! The daemon's settings. A flag wins over a variable, and that over the file.

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroUsize};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum};

const URL_VARIABLE: &str = "RANKWISE_DATABASE_URL";

/// Serves placements, machines, traffic profiles and rule sets over REST and gRPC on one port.
#[derive(Parser)]
#[command(name = "rankwised", version, after_help = EXAMPLES)]
pub(crate) struct Options {
    /// A TOML file whose keys are these flags' names
    #[arg(long, value_name = "FILE", env = "RANKWISE_DAEMON_CONFIG")]
    config: Option<PathBuf>,
    /// The address to listen on
    #[arg(
        long,
        value_name = "ADDR",
        env = "RANKWISE_LISTEN",
        default_value = rankwise_proto::DEFAULT_ADDRESS
    )]
    pub(crate) listen: String,
    /// postgres://... or sqlite://PATH [default: a SQLite file in your data folder]
    #[arg(long, value_name = "URL", env = URL_VARIABLE, hide_env_values = true)]
    pub(crate) database_url: Option<String>,
    /// Load example machines, traffic and rule sets, and put them to use
    #[arg(long, env = "RANKWISE_EXAMPLES")]
    pub(crate) examples: bool,
    /// How to write the log, on standard error
    #[arg(
        long,
        value_name = "FORMAT",
        env = "RANKWISE_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(crate) log_format: LogFormat,
    #[command(flatten)]
    pub(crate) access: AccessOptions,
    #[command(flatten)]
    pub(crate) load: LoadOptions,
    #[command(flatten)]
    pub(crate) keep: KeepOptions,
    #[command(flatten)]
    pub(crate) steps: StepOptions,
    /// Print the completions for a shell
    #[arg(long, value_name = "SHELL", hide = true)]
    pub(crate) completions: Option<clap_complete::Shell>,
    /// Write the manual page to a folder
    #[arg(long, value_name = "FOLDER", hide = true)]
    pub(crate) manual: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub(crate) struct AccessOptions {
    /// What a caller with no token may do [default: place on loopback, and none on any other
    /// address]
    #[arg(long, value_name = "WHAT", env = "RANKWISE_ANONYMOUS", ignore_case = true)]
    pub(crate) anonymous: Option<Anonymous>,
    /// The file with the admin token, which is made if it is missing [default: in your data folder]
    #[arg(long, value_name = "FILE", env = "RANKWISE_ADMIN_TOKEN_FILE")]
    pub(crate) admin_token_file: Option<PathBuf>,
    /// Let a MUNGE credential prove a caller's user, through the munged with this socket, such as
    /// /run/munge/munge.socket.2
    #[arg(long, value_name = "FILE", env = "RANKWISE_MUNGE_SOCKET")]
    pub(crate) munge_socket: Option<PathBuf>,
    /// Serve TLS with this certificate chain, in PEM. SIGHUP reads it again
    #[arg(long, value_name = "FILE", env = "RANKWISE_TLS_CERT")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "RANKWISE_TLS_KEY")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The room for all versions of one user's profiles
    #[arg(
        long,
        value_name = "SIZE",
        env = "RANKWISE_QUOTA",
        default_value = "256MiB",
        value_parser = size
    )]
    pub(crate) quota: ByteSize,
    /// The room for those of all users
    #[arg(
        long,
        value_name = "SIZE",
        env = "RANKWISE_TOTAL_QUOTA",
        default_value = "64GiB",
        value_parser = size
    )]
    pub(crate) total_quota: ByteSize,
    /// How many names one user's profiles may have, deleted ones included; all users together get
    /// 64 times that
    #[arg(long, value_name = "N", env = "RANKWISE_NAME_QUOTA", default_value = "10000")]
    pub(crate) name_quota: u32,
    /// One user's placements, simulations and uploads in a minute
    #[arg(long, value_name = "N", env = "RANKWISE_RATE", default_value = "600")]
    pub(crate) rate: NonZeroU32,
    /// The longest time limit of a user's placement or simulation
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_USER_TIME_LIMIT",
        default_value = "2m",
        value_parser = length_of_time
    )]
    pub(crate) user_time_limit: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
pub(crate) struct LoadOptions {
    /// How many placements or uploads are worked on at once [default: one per core, from 2 to 8]
    #[arg(long, value_name = "N", env = "RANKWISE_JOBS")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Threads for each placement [default: one per core, up to 8]
    #[arg(
        long,
        value_name = "N",
        env = "RANKWISE_THREADS",
        value_parser = clap::value_parser!(u16).range(1..=1024)
    )]
    pub(crate) threads: Option<u16>,
    /// How many more may wait [default: 64 for each job]
    #[arg(long, value_name = "N", env = "RANKWISE_QUEUE")]
    pub(crate) queue: Option<u32>,
    /// The memory for all requests together [default: half of the host's, or of the container's or
    /// unit's limit]
    #[arg(long, value_name = "SIZE", env = "RANKWISE_MEMORY", value_parser = size)]
    memory: Option<ByteSize>,
    /// The memory for stored documents that are in use [default: an eighth]
    #[arg(long, value_name = "SIZE", env = "RANKWISE_CACHE_SIZE", value_parser = size)]
    cache_size: Option<ByteSize>,
    /// How long to wait for a caller that sends or takes nothing
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_IDLE_TIMEOUT",
        default_value = "20s",
        value_parser = length_of_time
    )]
    pub(crate) idle_timeout: Duration,
    /// How long calls in flight get to finish after SIGTERM
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_DRAIN",
        default_value = "10s",
        value_parser = length_of_time
    )]
    pub(crate) drain: Duration,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Records of placements")]
pub(crate) struct KeepOptions {
    /// How long a record is kept
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_KEEP_FOR",
        default_value = "30d",
        value_parser = length_of_time
    )]
    pub(crate) keep_for: Duration,
    /// The room for all records; 0 keeps none
    #[arg(
        long,
        value_name = "SIZE",
        env = "RANKWISE_KEEP_SIZE",
        default_value = "1GiB",
        value_parser = size
    )]
    pub(crate) keep_size: ByteSize,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Records of job steps")]
pub(crate) struct StepOptions {
    /// How long a step is kept
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_KEEP_STEPS_FOR",
        default_value = "90d",
        value_parser = length_of_time
    )]
    pub(crate) keep_steps_for: Duration,
    /// The room for all steps, of which one user gets a quarter
    #[arg(
        long,
        value_name = "SIZE",
        env = "RANKWISE_KEEP_STEPS_SIZE",
        default_value = "256MiB",
        value_parser = size
    )]
    pub(crate) keep_steps_size: ByteSize,
    /// After this long, a profile that the Slurm hook recorded is erased, and so recorded again
    #[arg(
        long,
        value_name = "TIME",
        env = "RANKWISE_PROFILE_AGE",
        default_value = "30d",
        value_parser = length_of_time
    )]
    pub(crate) profile_age: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Anonymous {
    None,
    Read,
    Place,
}

const EXAMPLES: &str = "\
Examples:
  rankwised --examples
  rankwised --listen 0.0.0.0:7447 --tls-cert cert.pem --tls-key key.pem --database-url postgres://rankwise@db/rankwise
  rankwised --config /etc/rankwise/rankwised.toml

The admin token is RANKWISE_ADMIN_TOKEN if that is set, or else the one that the first start leaves in
rankwise/admin-token in your data folder. `rankwise token create` makes others. RUST_LOG sets what is logged.";

/// A bare number is refused, as Slurm's are megabytes and most others are bytes.
fn size(text: &str) -> Result<ByteSize> {
    anyhow::ensure!(
        !text.parse::<f64>().is_ok_and(|number| number != 0.0),
        "give a unit, as in {text}MiB"
    );
    text.parse().map_err(|_| anyhow::anyhow!("expected a size such as 512MiB or 4GiB"))
}

fn length_of_time(text: &str) -> Result<Duration> {
    let length = rankwise_api::duration(text)?;
    anyhow::ensure!(
        !length.is_zero() && length.as_secs() < 1 << 32,
        "it must be above 0 and below a century"
    );
    Ok(length)
}

impl LoadOptions {
    pub(crate) fn memory(&self) -> u64 {
        self.memory.map_or_else(|| crate::host_memory::available() / 2, |given| given.0)
    }

    pub(crate) fn cache_size(&self) -> u64 {
        self.cache_size.map_or_else(|| crate::host_memory::available() / 8, |given| given.0)
    }
}

impl Options {
    pub(crate) fn load() -> Result<Self> {
        let given = Self::command().get_matches();
        let options = Self::from_arg_matches(&given)?;
        if let Some(url) = options.database_url.as_deref().filter(|url| has_password(url))
            && given.value_source("database_url") == Some(ValueSource::CommandLine)
        {
            return Err(start_again_without(url))
                .context("cannot take the password off the command line");
        }
        let Some(path) = &options.config else { return Ok(options) };
        let in_file = || format!("cannot use {}", path.display());
        let matches =
            with_defaults_from(path).with_context(in_file)?.try_get_matches().map_err(|error| {
                anyhow::anyhow!(
                    "{}",
                    error
                        .to_string()
                        .split("\n\n")
                        .next()
                        .unwrap_or_default()
                        .trim_start_matches("error: ")
                )
            });
        Ok(Self::from_arg_matches(&matches.with_context(in_file)?)?)
    }
}

fn has_password(url: &str) -> bool {
    let user = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    user.is_some_and(|(user, _)| user.contains(':')) || url.contains("password=")
}

/// Every user can read a process's arguments, and only its owner its environment.
fn start_again_without(url: &str) -> std::io::Error {
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    let is_part = |word: &OsString| {
        word == "--database-url" || word.as_encoded_bytes().ends_with(url.as_bytes())
    };
    match std::env::current_exe() {
        Ok(program) => {
            let mut again = std::process::Command::new(program);
            again
                .arg0(name)
                .args(arguments.filter(|word| !is_part(word)))
                .env(URL_VARIABLE, url)
                .exec()
        }
        Err(error) => error,
    }
}

/// The file's values become the flags' defaults, so one parser checks all three sources.
fn with_defaults_from(path: &Path) -> Result<clap::Command> {
    let mut command = Options::command();
    for (key, value) in
        rankwise_api::read_settings(&std::fs::read_to_string(path)?, dirs::home_dir().as_deref())?
    {
        let is_setting = |flag: &&clap::Arg| flag.get_env().is_some() && flag.get_id() != "config";
        let known: Vec<_> = command
            .get_arguments()
            .filter(is_setting)
            .map(|flag| flag.get_id().to_string())
            .collect();
        anyhow::ensure!(
            key != "admin_token",
            "give admin_token_file, or RANKWISE_ADMIN_TOKEN in the environment"
        );
        if !known.contains(&key) {
            bail!(
                "there is no setting {}; the settings are {}",
                rankwise_api::quoted(&key),
                known.join(", ")
            );
        }
        command = command.mut_arg(key, |flag| flag.default_value(value));
    }
    Ok(command)
}
