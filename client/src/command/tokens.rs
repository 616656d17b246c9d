//! `token` and `whoami`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use rankwise::v1;
use serde_json::json;

use crate::connection::{Daemon, duration};
use crate::output::{Private, headed_table, print, tell};

/// Make, list, expire and revoke tokens
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  rankwise token create jobs --role user --shared --output /etc/rankwise/job-token
  rankwise token create slurm --role scheduler --lifetime 90d
  rankwise token expire slurm --after 1h
  rankwise token revoke slurm")]
pub(crate) enum TokenCommand {
    /// Make a token and print its secret, which cannot be shown again
    Create {
        name: String,
        /// A reader reads; a user also places, simulates and keeps profiles; a scheduler does so
        /// for any user; an admin writes everything
        #[arg(long, value_parser = ["reader", "user", "scheduler", "admin"], ignore_case = true)]
        role: String,
        /// For the role user: whose token it is [default: NAME]
        #[arg(long, value_name = "LOGIN")]
        user: Option<String>,
        /// For the role user: a job token, for the site's client.toml, that every user shares
        #[arg(long, conflicts_with = "user")]
        shared: bool,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        lifetime: Option<Duration>,
        /// Write the secret to this file, which a failure leaves as it was. Only you can read it,
        /// unless it is --shared
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the tokens
    List,
    /// Set when a token stops working
    Expire {
        name: String,
        /// From now, such as 1h
        #[arg(long, value_name = "TIME", value_parser = duration, default_value = "0")]
        after: Duration,
    },
    /// End a token for good
    Revoke { name: String },
}

impl TokenCommand {
    pub(crate) fn run(self, daemon: &Daemon, json: bool) -> Result<()> {
        match self {
            Self::Create { name, role, user, shared, lifetime, output } => {
                let lifetime_seconds = lifetime.map(|lifetime| lifetime.as_secs_f64());
                let request = v1::CreateTokenRequest {
                    name,
                    role,
                    user: user.unwrap_or_default(),
                    shared,
                    lifetime_seconds,
                };
                // Made first, as a secret that cannot be written is lost.
                let file = output
                    .as_deref()
                    .map(|path| Private::beside(path, if shared { 0o644 } else { 0o600 }))
                    .transpose()?;
                let made = daemon.write(async |client| client.create_token(request).await)?;
                match file {
                    Some(file) => writeln!(file.file(), "{}", made.secret)
                        .map_err(Into::into)
                        .and_then(|()| file.keep())?,
                    None => print(&made, json, |made| made.secret.clone())?,
                }
                let expiry = made.token.as_ref().map(end).unwrap_or_default();
                tell(&format!(
                    "Keep this secret: the daemon has only its hash. It expires: {expiry}."
                ));
                Ok(())
            }
            Self::List => {
                let tokens = daemon.read(async |client| client.list_tokens().await)?;
                let row = |token: &v1::Token| {
                    let user = if token.shared { "(every user)" } else { &token.user };
                    [&token.name, &token.role, user, &end(token), &token.written, &token.author]
                        .map(String::from)
                };
                let header = ["NAME", "ROLE", "USER", "EXPIRES", "WRITTEN", "BY"];
                print(&json!({"tokens": tokens}), json, |_| {
                    headed_table(header, tokens.iter().map(row))
                })
            }
            Self::Expire { name, after } => {
                let request = v1::ExpireTokenRequest { name, after_seconds: after.as_secs_f64() };
                let token = daemon.write(async |client| client.expire_token(request).await)?;
                print(&token, json, |token| format!("{}: expires {}", token.name, token.expires))
            }
            Self::Revoke { name } => {
                let token = daemon.write(async |client| client.revoke_token(&name).await)?;
                print(&token, json, |token| format!("{}: revoked", token.name))
            }
        }
    }
}

fn end(token: &v1::Token) -> String {
    match (token.expires.as_str(), token.expired) {
        ("", _) => "never".into(),
        (when, true) => format!("{when} (expired)"),
        (when, false) => when.into(),
    }
}

pub(crate) fn who_am_i(daemon: &Daemon, json: bool) -> Result<()> {
    let known = daemon.read(async |client| client.who_am_i().await)?;
    print(&known, json, |known| {
        let parts = [("role", &known.role), ("token", &known.token), ("user", &known.user)];
        let given = parts
            .iter()
            .filter(|part| !part.1.is_empty())
            .map(|(what, value)| format!("{what} {value}"));
        given.collect::<Vec<_>>().join(", ")
    })
}
