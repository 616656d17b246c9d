//! How soon a write on one daemon shows on another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::daemon::{Daemon, exchange};
use crate::serving::median;

const TURNS: u64 = 40;

/// With no URL the two share a SQLite file.
pub(crate) fn delay(database_url: Option<&str>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let url =
        database_url.map_or(format!("sqlite://{}/store.db", folder.path().display()), String::from);
    let first = Daemon::on(&url, &[])?;
    let second = Daemon::on(&url, &[])?;
    let mut writes = Vec::new();
    let mut revocations = Vec::new();
    for turn in 0..TURNS {
        let token = first.ask(&["token", "create", "benchmark", "--role", "reader"])?;
        let header = format!("Authorization: Bearer {}\r\n", token.trim());
        let until = |status| {
            let started = Instant::now();
            while exchange(&second.address, "GET /v1/machines", &header, b"")?.0 != status {
                ensure!(
                    started.elapsed() < Duration::from_secs(1),
                    "the change took over a second to show"
                );
                std::thread::sleep(Duration::from_millis(2));
            }
            Ok(started.elapsed().as_secs_f64())
        };
        writes.push(until(200)?);
        // Spreads the writes over the time between two polls.
        std::thread::sleep(Duration::from_millis(turn * 37 % 250));
        first.ask(&["token", "revoke", "benchmark"])?;
        revocations.push(until(401)?);
    }
    println!("| Seen on the other daemon | Median ms | Longest ms |\n|---|--:|--:|");
    for (what, delays) in [("A write", writes), ("A revocation", revocations)] {
        let longest = delays.iter().copied().reduce(f64::max).context("there are turns")?;
        println!("| {what} | {:.0} | {:.0} |", 1000.0 * median(delays), 1000.0 * longest);
    }
    Ok(())
}
