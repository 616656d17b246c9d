//! `backup` and `restore`.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rankwise::{Client, v1};
use rankwise_api::{BackupReader, BackupWriter, counted};
use serde_json::json;

use crate::connection::Daemon;
use crate::output::{Private, print, tell};

const TOKENS_PER_PAGE: usize = 500;

/// Save every version of every machine, profile, rule set, token and mode, and the job steps, to a file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankwise backup site.backup")]
pub(crate) struct Backup {
    /// It appears whole or not at all, and only you can read it (- for standard output)
    file: PathBuf,
}

impl Backup {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        if self.file == Path::new("-") {
            ensure!(
                !std::io::stdout().is_terminal(),
                "a backup is not text; send it to a file or a pipe"
            );
            let versions =
                daemon.session(async |client| save(client, std::io::stdout().lock()).await)?;
            tell(&counted(versions, "version"));
            return Ok(());
        }
        let file = Private::beside(&self.file, 0o600)?;
        let versions = daemon.session(async |client| save(client, file.file()).await)?;
        file.keep()?;
        print(&json!({"versions": versions}), json, |_| {
            format!("{}: {}", self.file.display(), counted(versions, "version"))
        })
    }
}

async fn save(client: &Client, out: impl Write) -> Result<usize> {
    let mut writer = BackupWriter::new(BufWriter::new(out))?;
    let mut versions = 0;
    let mut page_token = String::new();
    loop {
        let page = client.backup(v1::ListRequest { page_token, page_size: None }).await?;
        versions += page.records.len();
        page_token = page.next_page_token;
        writer.add(page.records)?;
        if page_token.is_empty() {
            writer.finish()?.flush()?;
            return Ok(versions);
        }
    }
}

/// Load a backup into a store, with the same version numbers, times and authors
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise restore site.backup --server new-host:7447

Nothing is written unless the whole file is sound and clashes with nothing in the store. Versions that are there
already are passed over, so a restore that was cut off can be run again.")]
pub(crate) struct Restore {
    /// A file of `rankwise backup` (- for standard input)
    file: PathBuf,
    /// Only check it against the store
    #[arg(long)]
    dry_run: bool,
}

impl Restore {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let file = self.open().with_context(|| format!("cannot read {}", self.file.display()))?;
        let counts = daemon.session(async |client| {
            let checked = send(client, &file, true)
                .await
                .with_context(|| format!("nothing was restored from {}", self.file.display()))?;
            match self.dry_run {
                true => Ok(checked),
                false => send(client, &file, false)
                    .await
                    .context("the restore stopped part way; run it again"),
            }
        })?;
        let verb = if self.dry_run { "would add" } else { "added" };
        print(&counts, json, |counts| {
            format!(
                "{verb} {}; {} there already",
                counted(counts.added as usize, "version"),
                counts.present
            )
        })
    }

    /// It is read twice, which a pipe cannot be.
    fn open(&self) -> std::io::Result<File> {
        let mut given = File::open(if self.file == Path::new("-") {
            Path::new("/dev/stdin")
        } else {
            &self.file
        })?;
        if given.metadata()?.is_file() {
            return Ok(given);
        }
        let mut copy = tempfile::tempfile()?;
        std::io::copy(&mut given, &mut copy).map(|_| copy)
    }
}

async fn send(client: &Client, mut file: &File, check_only: bool) -> Result<v1::Restored> {
    file.rewind()?;
    let mut reader = BackupReader::new(file)?;
    let mut counts = v1::Restored::default();
    let mut tokens = Vec::new();
    let mut restore = async |records: Vec<v1::BackupRecord>| -> Result<()> {
        if !records.is_empty() {
            let more = client.restore(v1::RestoreRequest { records, check_only }).await?;
            counts = v1::Restored {
                added: counts.added + more.added,
                present: counts.present + more.present,
            };
        }
        Ok(())
    };
    while let Some(mut records) = reader.next_page()? {
        tokens.extend(records.extract_if(.., |record| token_name(record).is_some()));
        restore(records).await?;
    }
    // A token's versions go together, or one that was revoked would work until its revocation
    // arrives.
    tokens.sort_by(|a, b| token_name(a).cmp(&token_name(b)));
    let by_name: Vec<_> = tokens.chunk_by(|a, b| token_name(a) == token_name(b)).collect();
    for batch in by_name.chunks(TOKENS_PER_PAGE) {
        restore(batch.concat()).await?;
    }
    Ok(counts)
}

fn token_name(record: &v1::BackupRecord) -> Option<&str> {
    Some(&record.entry.as_ref().filter(|entry| entry.kind == "token")?.version.as_ref()?.name)
}
