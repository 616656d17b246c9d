//! Gets a rule set from a file or from the daemon.

use std::path::Path;

use anyhow::{Context, Result};
use rankwise::{ErrorKind, v1};
use rankwise_api::rules::{self, Rules};
use rankwise_proto::RULES_BODY_LIMIT;
use rankwise_proto::v1::RuleSetRecord;

use crate::connection::Daemon;
use crate::input;

/// How to read a rule file.
#[derive(clap::Args, Default)]
pub(crate) struct ReadOptions {
    /// The file's format: native, ompi-classic, ompi-json or mpich-json [default: by content]
    #[arg(long)]
    format: Option<String>,
    /// The version that the file is for, such as ompi-4.1 [default: ompi-5.0, ompi-6.0 or
    /// mpich-5.0, by format]
    #[arg(long)]
    library: Option<String>,
    /// For MPICH: the complete tree that decides whatever the file does not
    #[arg(long, value_name = "NAME")]
    base: Option<String>,
    /// The largest communicator that an export covers, where it needs an entry for each size
    #[arg(long, value_name = "N")]
    max_comm_size: Option<u32>,
}

impl ReadOptions {
    pub(super) fn request(&self, file: &Path) -> Result<v1::PutRuleSetRequest> {
        Ok(v1::PutRuleSetRequest {
            content: input::with_file(file, |file| input::up_to(file, RULES_BODY_LIMIT, ""))?,
            format: self.format.clone().unwrap_or_default(),
            library: self.library.clone().unwrap_or_default(),
            base: self.base.clone(),
            max_comm_size: self.max_comm_size,
            ..Default::default()
        })
    }

    pub(super) fn read(&self, file: &Path) -> Result<Rules> {
        rules::check(&self.request(file)?)?.accepted().with_context(|| file.display().to_string())
    }

    /// The file or stored tree that a set names as its base.
    pub(super) fn load_base(&self, daemon: &Daemon, rules: &Rules) -> Result<Option<Rules>> {
        let Some(name) = rules.base() else { return Ok(None) };
        let reading = Self { library: self.library.clone(), ..Self::default() };
        let base = Source::new(name).load(daemon, &reading)?;
        base.check_is_base(name)?;
        Ok(Some(base))
    }
}

pub(super) enum Source<'a> {
    File(&'a Path),
    Stored(&'a str),
}

impl<'a> Source<'a> {
    /// A file if there is one of that name, or if no set could have that name.
    pub(super) fn new(argument: &'a str) -> Self {
        let path = Path::new(argument);
        if path.is_file() || argument == "-" || argument.contains('/') {
            Self::File(path)
        } else {
            Self::Stored(argument)
        }
    }

    pub(super) fn load(&self, daemon: &Daemon, reading: &ReadOptions) -> Result<Rules> {
        match *self {
            Self::File(path) => reading.read(path),
            Self::Stored(name) => {
                let stored = daemon.read(async |client| client.get_rule_set(name).await).map_err(
                    |error| {
                        let kind = error.downcast_ref().map(rankwise::Error::kind);
                        let is_unknown =
                            matches!(kind, Some(ErrorKind::NotFound | ErrorKind::Unavailable))
                                && !name.contains('@');
                        if is_unknown {
                            anyhow::anyhow!("there is no file {name}, and {error}")
                        } else {
                            error
                        }
                    },
                )?;
                Ok(Rules::from_record(RuleSetRecord { rules: stored.rules, ..Default::default() })?)
            }
        }
    }
}
