use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// A run shorter than this is repeated, and the quickest of three counts.
const REPEAT_BELOW: f64 = 8.0;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) cpu_seconds: f64,
    pub(crate) wall_seconds: f64,
    pub(crate) megabytes: f64,
}

/// Runs a whole program in `folder`, with its standard output in the file `stdout` there.
pub(crate) fn measure(program: &Path, arguments: &[&str], folder: &Path) -> Result<Usage> {
    let first = once(program, arguments, folder)?;
    let repeats = if first.wall_seconds < REPEAT_BELOW { 2 } else { 0 };
    (0..repeats).try_fold(first, |best, _| {
        once(program, arguments, folder)
            .map(|next| if next.wall_seconds < best.wall_seconds { next } else { best })
    })
}

fn once(program: &Path, arguments: &[&str], folder: &Path) -> Result<Usage> {
    // A direct child would inherit this process's peak memory, so GNU time stands between.
    let mut command = Command::new("/usr/bin/time");
    command.args(["-f", "%M", "-o", "peak"]).arg(program).args(arguments).current_dir(folder);
    command
        .stdout(std::fs::File::create(folder.join("stdout"))?)
        .stderr(std::fs::File::create(folder.join("stderr"))?);
    let started = Instant::now();
    let used = command
        .env("SCOTCH_PTHREAD_NUMBER", "1")
        .spawn()
        .context("cannot start GNU time")?
        .wait4()?;
    let wall_seconds = started.elapsed().as_secs_f64();
    let read = |name| std::fs::read_to_string(folder.join(name));
    ensure!(used.status.success(), "{} failed: {}", program.display(), read("stderr")?);
    let megabytes = read("peak")?.trim().parse::<f64>()? / 1024.0;
    Ok(Usage {
        cpu_seconds: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
        wall_seconds,
        megabytes,
    })
}
