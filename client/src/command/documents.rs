//! `traffic`, and what the commands for all stored documents share.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use rankwise::v1;
use rankwise_proto::TRAFFIC_BODY_LIMIT;
use serde_json::json;

use crate::connection::Daemon;
use crate::description;
use crate::input::{self, TrafficOptions};
use crate::output::{self, headed_table, print};

/// Store and read traffic profiles
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  rankwise traffic put myapp pairs.csv
  rankwise traffic put myapp profile/
  rankwise traffic show myapp
  rankwise traffic get myapp > myapp.mtx")]
pub(crate) enum TrafficCommand {
    /// Store traffic as the next version of a name
    Put {
        name: String,
        /// A traffic file (plain or gzip, - for standard input), or a folder of .prof files
        file: PathBuf,
        #[command(flatten)]
        reading: TrafficOptions,
    },
    /// Print NAME or NAME@VERSION as a Matrix Market file, or with --json its size
    Get { name: String },
    /// Say which grid a profile or a file is, and what is known of the program's runs
    Show {
        #[arg(value_name = "FILE|NAME")]
        name: String,
        #[command(flatten)]
        reading: TrafficOptions,
    },
    /// List the profiles
    List,
    /// List the versions of a profile
    History { name: String },
    /// Delete a name; the versions of a site's profile stay readable as NAME@VERSION, and those of
    /// a user's are erased
    Delete { name: String },
}

impl TrafficCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        match self {
            Self::Put { name, file, reading } => {
                let mut request =
                    v1::PutTrafficRequest { name, rank_count: reading.ranks, ..Default::default() };
                if file.is_dir() {
                    rankwise_api::write_traffic_upload(
                        &reading.read(&file)?,
                        &mut request.content,
                    )?;
                } else {
                    request.content = input::content(&file, TRAFFIC_BODY_LIMIT)?;
                    request.file_name =
                        file.file_name().unwrap_or_default().to_string_lossy().into();
                    request.format = reading.traffic_format.unwrap_or_default();
                }
                store_traffic(daemon, request, json)
            }
            Self::Get { name } if json => {
                let stored = daemon.read(async |client| client.get_traffic(&name).await)?;
                output::write(None, |out| output::json(&stored, out))
            }
            Self::Get { name } => {
                let file = daemon.read(async |client| client.get_traffic_file(&name).await)?;
                output::write(None, |out| out.write_all(&file.content))
            }
            Self::Show { name, reading } => {
                let described = if input::is_stored_name(&name) {
                    daemon.read(async |client| client.describe_traffic(&name).await)?
                } else {
                    reading.read(name.as_ref())?.describe(&name, 0, &Default::default())?
                };
                print(&described, json, description::of_profile)
            }
            Self::List => versions(&daemon.read(async |client| client.list_traffic().await)?, json),
            Self::History { name } => {
                versions(&daemon.read(async |client| client.traffic_history(&name).await)?, json)
            }
            Self::Delete { name } => {
                deletion(&daemon.write(async |client| client.delete_traffic(&name).await)?, json)
            }
        }
    }
}

pub(crate) fn store_traffic(
    daemon: &Daemon,
    request: v1::PutTrafficRequest,
    json: bool,
) -> Result<()> {
    let stored = daemon.write(async |client| client.put_traffic(request).await)?;
    output::warn(&stored.warnings);
    print(&stored, json, |v1::StoredTraffic { name, version, rank_count, total_bytes, .. }| {
        format!("{name}@{version}: {rank_count} ranks, {total_bytes:.0} bytes")
    })
}

pub(crate) fn versions(versions: &[v1::Version], json: bool) -> Result<()> {
    let header = ["NAME", "VERSION", "WRITTEN", "BY", "CONTENT"];
    let row = |version: &v1::Version| {
        let content = if version.deleted { "deleted" } else { &version.summary };
        [&version.name, &version.version.to_string(), &version.created, &version.author, content]
            .map(String::from)
    };
    print(&json!({"versions": versions}), json, |_| headed_table(header, versions.iter().map(row)))
}

pub(crate) fn deletion(version: &v1::Version, json: bool) -> Result<()> {
    print(version, json, |version| format!("{}@{}: deleted", version.name, version.version))
}
