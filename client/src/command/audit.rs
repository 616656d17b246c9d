//! `audit`.

use anyhow::Result;
use rankwise::v1;
use serde_json::json;

use crate::connection::Daemon;
use crate::output::{headed_table, print};

/// List who wrote what, from the last write down; what was restored keeps its first time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rankwise audit --kind rules --name site
  rankwise audit --with-token jobs --by ada")]
pub(crate) struct Audit {
    /// At most so many writes
    #[arg(
        long,
        value_name = "N",
        default_value_t = 100,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    limit: u32,
    /// Only writes of this kind
    #[arg(
        long,
        value_parser = ["machine", "traffic", "rules", "token", "restore", "mode"],
        ignore_case = true
    )]
    kind: Option<String>,
    /// Only writes to this name; a user's profile is USER:NAME
    #[arg(long)]
    name: Option<String>,
    /// Only writes by this user, or by this token where it has no user
    #[arg(long, value_name = "AUTHOR")]
    by: Option<String>,
    /// Only writes made with the token of this name
    #[arg(long, value_name = "NAME")]
    with_token: Option<String>,
}

impl Audit {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        let [kind, name, author, token] =
            [self.kind, self.name, self.by, self.with_token].map(Option::unwrap_or_default);
        let mut request = v1::AuditRequest { kind, name, author, token, ..Default::default() };
        let entries = daemon.read(async |client| {
            let mut entries = Vec::new();
            loop {
                request.page_size = Some(self.limit - entries.len() as u32);
                let page = client.audit_log(request.clone()).await?;
                entries.extend(page.entries);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() || entries.len() >= self.limit as usize {
                    return Ok(entries);
                }
            }
        })?;
        let header = ["WRITTEN", "BY", "TOKEN", "FROM", "REQUEST", "WHAT", "CONTENT"];
        print(&json!({"entries": entries}), json, |_| headed_table(header, entries.iter().map(row)))
    }
}

fn row(entry: &v1::AuditEntry) -> [String; 7] {
    let v1::AuditEntry { kind, version, token, peer, request_id, .. } = entry.clone();
    let v1::Version { name, version, created, author, deleted, summary } =
        version.unwrap_or_default();
    let content = match (deleted, kind.as_str()) {
        (false, _) => summary,
        (true, "token") => "revoked".into(),
        (true, _) => "deleted".into(),
    };
    [created, author, token, peer, request_id, format!("{kind} {name}@{version}"), content]
}
