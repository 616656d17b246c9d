//! Passes signals on to a job's launcher, which must hear each of them once.
//!
//! A terminal, `timeout` and Slurm send a signal to many processes at once, so the launcher may have
//! it already. A launcher takes a second interrupt or termination as an order to abort without delay.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use signal_hook::iterator::Signals;

/// The signals that a launcher acts on, or passes on to its ranks.
const PASSED_ON: [Signal; 8] = [
    Signal::CONT,
    Signal::TERM,
    Signal::INT,
    Signal::QUIT,
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
];
/// How long a sender may take to signal a job's processes one by one.
const SENDING_TIME: Duration = Duration::from_millis(100);

pub(super) struct Forwarder {
    signals: Signals,
    sibling: Option<IdleSibling>,
}

impl Forwarder {
    /// Call it before the launcher starts. Otherwise a signal could end this process and leave the
    /// launcher running.
    pub(super) fn new() -> io::Result<Self> {
        // An ignored signal, such as SIGHUP under nohup, gets no handler, so the launcher ignores it too.
        let ignored = SignalSet::read("self", "SigIgn");
        let watched = PASSED_ON.into_iter().filter(|&kind| !ignored.contains(kind));
        let signals = Signals::new(watched.chain([Signal::CHILD]).map(Signal::as_raw))?;
        Ok(Self { signals, sibling: None })
    }

    /// Waits for a signal or for the end of a child, and sends on what the launcher did not get itself.
    pub(super) fn forward_next(&mut self, launcher: &Child) {
        if self.sibling.is_none() {
            self.sibling = IdleSibling::start().ok();
        }
        let mut heard: BTreeSet<i32> = self.signals.wait().collect();
        if !PASSED_ON.iter().any(|kind| heard.contains(&kind.as_raw())) {
            return;
        }
        std::thread::sleep(SENDING_TIME);
        // A signal stays pending in the sibling for good, so the next signal needs a new sibling.
        let sibling = std::mem::replace(&mut self.sibling, IdleSibling::start().ok());
        heard.extend(self.signals.pending());

        let launcher = Pid::from_child(launcher);
        // A launcher that has left our process group, as `timeout` does, misses the group's signals.
        let is_in_our_group = getpgid(Some(launcher)) == Ok(getpgrp());
        let delivered = sibling.filter(|_| is_in_our_group).map(|own| own.pending());
        let delivered = delivered.unwrap_or_default();
        for kind in PASSED_ON {
            if heard.contains(&kind.as_raw()) && !delivered.contains(kind) {
                // An error here would look like a failure to start, and the job would start again.
                let _ = kill_process(launcher, kind);
            }
        }
    }
}

/// A second child process, which does nothing and blocks all signals.
///
/// A signal does not say which other processes got it. If it is also pending in this child, it was
/// sent to the whole process group or job, and so the launcher has it already.
struct IdleSibling(Child);

impl IdleSibling {
    #[allow(unsafe_code)]
    fn start() -> io::Result<Self> {
        // It ends with its input, and so also if this process is killed.
        let mut cat = Command::new("cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let block_all = || {
            let mut all = std::mem::MaybeUninit::uninit();
            // SAFETY: The first call initialises the set, which the second only reads.
            unsafe {
                libc::sigfillset(all.as_mut_ptr());
                libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
            }
            Ok(())
        };
        // SAFETY: The closure neither allocates nor takes a lock.
        unsafe { cat.pre_exec(block_all) }.spawn().map(Self)
    }

    fn pending(&self) -> SignalSet {
        SignalSet::read(&self.0.id().to_string(), "ShdPnd")
    }
}

impl Drop for IdleSibling {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Clone, Copy, Default)]
struct SignalSet(u64);

impl SignalSet {
    /// From a field of the process's status in `/proc`. It is empty if that cannot be read.
    fn read(process: &str, field: &str) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Self(mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0))
    }

    fn contains(self, signal: Signal) -> bool {
        self.0 >> (signal.as_raw() - 1) & 1 == 1
    }
}
