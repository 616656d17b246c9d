//! The daemon under more than it can take, on loopback: a crowd of clients, a saturated pool, and
//! bombs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flate2::write::GzEncoder;

use crate::daemon::{Daemon, exchange};
use crate::serving::{decision_rate, median, with_rules};

const CLIENTS: usize = 10_000;
const TURNS: usize = 5;
const MIN_SHARE: f64 = 0.4;
/// More than the default pool and its queue hold on two cores.
const PLACERS: usize = 150;

pub(crate) fn measure() -> Result<()> {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files, maximum: files },
    )?;
    println!("| Load | Result |\n|---|---|");
    crowd(&with_rules(&[])?)?;
    saturated(&with_rules(&[])?)?;
    bombs(&with_rules(&["--memory", "256MiB"])?)
}

/// All connect, then all ask, and only then is any answer read.
fn crowd(daemon: &Daemon) -> Result<()> {
    let token = daemon.ask(&["token", "create", "jobs", "--role", "user", "--shared"])?;
    let request = format!(
        "GET /v1/rule-sets/site HTTP/1.1\r\nHost: x\r\nConnection: close\r\nAuthorization: Bearer \
         {}\r\n\r\n",
        token.trim()
    );
    let started = Instant::now();
    let mut clients =
        (0..CLIENTS).map(|_| TcpStream::connect(&daemon.address)).collect::<Result<Vec<_>, _>>()?;
    clients.iter_mut().try_for_each(|client| client.write_all(request.as_bytes()))?;
    let read = |mut client: TcpStream| {
        let mut reply = String::new();
        client
            .set_read_timeout(Some(Duration::from_secs(30)))
            .and_then(|()| client.read_to_string(&mut reply))
            .ok()?;
        Some(reply.strip_prefix("HTTP/1.1 200")?.split_once("\r\n\r\n")?.1.to_owned())
    };
    let files: Vec<_> = clients.into_iter().map(read).collect();
    let seconds = started.elapsed().as_secs_f64();
    let expected = daemon.ask(&["rules", "get", "site"])?;
    let errors = files.iter().filter(|file| file.as_ref() != Some(&expected)).count();
    println!(
        "| {CLIENTS} clients at once fetch one rule set | {errors} errors in {seconds:.1} s, with \
         a peak of {} MB |",
        daemon.peak_megabytes()?
    );
    ensure!(errors == 0, "some clients did not get the file");
    Ok(())
}

fn saturated(daemon: &Daemon) -> Result<()> {
    let seeds = AtomicU64::new(0);
    let mut ratios = Vec::new();
    let mut refusals = Vec::new();
    for _ in 0..TURNS {
        let idle = decision_rate(daemon)?;
        let is_done = AtomicBool::new(false);
        // Each returns how long its refusals took.
        let place = || {
            let mut refused = Vec::new();
            while !is_done.load(Relaxed) {
                let job = format!(
                    r#"{{"machine": "preset:midplane", "pattern": "fft:37x53", "effort": "best", "seed": {}}}"#,
                    seeds.fetch_add(1, Relaxed)
                );
                let started = Instant::now();
                if exchange(
                    &daemon.address,
                    "POST /v1/placements",
                    "Request-Timeout: 4\r\n",
                    job.as_bytes(),
                )
                .is_ok_and(|reply| reply.0 == 429)
                {
                    refused.push(started.elapsed().as_secs_f64());
                    std::thread::sleep(Duration::from_secs(1));
                }
            }
            refused
        };
        let loaded = std::thread::scope(|scope| {
            let placers: Vec<_> = (0..PLACERS).map(|_| scope.spawn(place)).collect();
            std::thread::sleep(Duration::from_secs(1));
            let loaded = decision_rate(daemon);
            is_done.store(true, Relaxed);
            refusals
                .extend(placers.into_iter().flat_map(|placer| placer.join().unwrap_or_default()));
            loaded
        })?;
        ratios.push(loaded / idle);
        std::thread::sleep(Duration::from_secs(1));
    }
    ensure!(!refusals.is_empty(), "the pool was never full");
    let lowest = ratios.iter().copied().fold(f64::INFINITY, f64::min);
    println!(
        "| Decisions while placements fill the pool and its queue | {:.2} of the idle rate, and \
         {lowest:.2} in the worst turn |",
        median(ratios)
    );
    println!("| A refusal by that full queue | {:.1} ms |", 1000.0 * median(refusals));
    ensure!(lowest >= MIN_SHARE, "decisions fell below {MIN_SHARE} of their idle rate");
    Ok(())
}

fn bombs(daemon: &Daemon) -> Result<()> {
    let zipped = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish())
    };
    let matrix = zipped("%%MatrixMarket matrix coordinate real general\n9 9 39000000\n")?;
    let attacks = [
        (
            "4 GiB of entries, zipped",
            "PUT /v1/traffic/t",
            [matrix.clone(), zipped(&"1 2 3\n".repeat((1 << 20) / 6))?.repeat(4096)].concat(),
        ),
        (
            "4 GiB of blank lines, zipped",
            "PUT /v1/traffic/t",
            [matrix, zipped(&"\n".repeat(1 << 20))?.repeat(4096)].concat(),
        ),
        (
            "JSON nested 500,000 deep",
            "PUT /v1/rule-sets/r?format=ompi-json",
            "[".repeat(500_000).into(),
        ),
        (
            "A hostlist of 10^10 names",
            "PUT /v1/machines/m",
            "SwitchName=s Nodes=n[0-99999]x[0-99999]".into(),
        ),
    ];
    for (what, line, body) in attacks {
        let started = Instant::now();
        let (status, _) =
            exchange(&daemon.address, line, "Authorization: Bearer benchmark\r\n", &body)
                .context(what)?;
        let ms = 1000.0 * started.elapsed().as_secs_f64();
        let peak = daemon.peak_megabytes()?;
        println!(
            "| {what}, with `--memory 256MiB` | {status} in {ms:.0} ms; peak so far {peak} MB |"
        );
    }
    Ok(())
}
