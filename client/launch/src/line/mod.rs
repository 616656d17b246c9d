//! Takes apart a command that starts a job.
//!
//! A [`LaunchLine`] is exact, so that it can be changed and put together again. An [`Outline`] can
//! be had of any command, and only tells what the command may do.

mod options;
mod outline;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use self::options::Doubt;
pub use self::options::LauncherOption;
pub use self::outline::Outline;
use crate::hook::files::is_this_program;

/// Programs that run the rest of their command line.
const WRAPPERS: [&str; 9] =
    ["time", "env", "nice", "nohup", "timeout", "stdbuf", "setsid", "ionice", "command"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

/// A launcher with its options and its program.
#[derive(Clone, Debug)]
pub struct LaunchLine {
    /// The words before the launcher, such as `time`.
    pub before: Vec<OsString>,
    pub launcher: OsString,
    pub options: Vec<LauncherOption>,
    /// The user ended the options with `--`. Without it, the last option could take the program as
    /// its value.
    pub(crate) needs_separator: bool,
    /// The program and its arguments.
    pub program: Vec<OsString>,
}

/// What a command turned out to be.
pub enum Found {
    Line(LaunchLine),
    NoLauncher,
    /// There is a launcher, but it cannot be told where its options end.
    Unclear,
}

fn file_name(word: &OsStr) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Distributions tell their launchers apart by a suffix.
fn is_mpirun(word: &OsStr) -> bool {
    let (name, suffix) = file_name(word).split_once('.').unwrap_or((file_name(word), ""));
    matches!(name, "mpirun" | "mpiexec" | "orterun")
        && matches!(suffix, "" | "openmpi" | "mpich" | "hydra" | "gforker")
}

pub(crate) fn is_srun(word: &OsStr) -> bool {
    file_name(word) == "srun"
}

fn is_launcher(word: &OsStr) -> bool {
    is_srun(word) || is_mpirun(word)
}

fn is_wrapper(word: &OsStr) -> bool {
    WRAPPERS.contains(&file_name(word))
}

/// The file that a launcher would run for this word: one on the `PATH`, or else in the working
/// folder.
pub(crate) fn executable(word: &OsStr) -> Option<PathBuf> {
    let has_folder = word.as_encoded_bytes().contains(&b'/');
    let path =
        if has_folder { OsString::new() } else { std::env::var_os("PATH").unwrap_or_default() };
    let folders =
        std::env::split_paths(&path).filter(|folder| folder.is_absolute()).chain([".".into()]);
    let can_run = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    let is_link_of_hook = |file: &PathBuf| is_mpirun(word) && is_this_program(file);
    folders.map(|folder| folder.join(word)).find(|file| can_run(file) && !is_link_of_hook(file))
}

/// The path of a program that is named with no folder, if it can be found. Any other word stays as
/// it is.
pub(crate) fn with_folder(word: &OsStr) -> OsString {
    let is_bare = !word.as_encoded_bytes().contains(&b'/');
    let found = if is_bare { executable(word) } else { None };
    found.map_or(word.into(), Into::into)
}

impl LaunchLine {
    /// The launcher must be the first word, or follow a wrapper such as `time`.
    pub fn find(words: &[OsString]) -> Found {
        let is_wrapped = words.first().is_some_and(|first| is_wrapper(first));
        let commands = if is_wrapped { words } else { &words[..words.len().min(1)] };
        let Some(at) = commands.iter().position(|word| is_launcher(word)) else {
            let is_script = commands.iter().any(|word| SHELLS.contains(&file_name(word)));
            let hides_launcher =
                is_script && outline::split(words).iter().any(|word| is_launcher(word));
            return if hides_launcher { Found::Unclear } else { Found::NoLauncher };
        };
        let options = options::read(is_srun(&words[at]), &words[at + 1..]);
        let rest = &words[at + 1 + options.length..];
        let program = rest.strip_prefix(&["--".into()]).unwrap_or(rest);
        let is_sure = program.first().is_some_and(|first| match options.doubt {
            Doubt::None => true,
            Doubt::GuessedValue => executable(first).is_some(),
            Doubt::ValueCanRun | Doubt::DashAsLetter => false,
        });
        if !is_sure {
            return Found::Unclear;
        }
        let before = words[..at].into();
        let without_separator = [&words[at + 1..][..options.length], program].concat();
        let needs_separator =
            options::read(is_srun(&words[at]), &without_separator).length > options.length;
        Found::Line(Self {
            before,
            launcher: words[at].clone(),
            options: options.list,
            needs_separator,
            program: program.into(),
        })
    }

    /// From words that are a launcher and its options alone. `None` if they are anything else.
    pub fn joined(words: &[OsString], program: &[OsString]) -> Option<Self> {
        let (launcher, own) = words.split_first().filter(|(first, _)| is_launcher(first))?;
        let own = own.strip_suffix(&["--".into()]).unwrap_or(own);
        let options = options::read(is_srun(launcher), own);
        let line = Self {
            before: vec![],
            launcher: launcher.clone(),
            options: options.list,
            needs_separator: false,
            program: program.into(),
        };
        (options.length == own.len()).then_some(line)
    }

    pub fn is_srun(&self) -> bool {
        is_srun(&self.launcher)
    }

    /// The last of these options.
    pub fn option(&self, names: &str) -> Option<&LauncherOption> {
        self.options.iter().rfind(|option| option.is(names))
    }

    /// The value of the last of these options.
    pub fn value(&self, names: &str) -> Option<&str> {
        self.option(names).map(LauncherOption::value)
    }

    /// Adds options after the others.
    pub(crate) fn add(&mut self, words: &[&str]) {
        let words: Vec<OsString> = words.iter().map(Into::into).collect();
        let options = options::read(self.is_srun(), &words);
        assert_eq!(options.length, words.len(), "{words:?} are not all options");
        self.options.extend(options.list);
    }

    pub(crate) fn remove(&mut self, names: &str) {
        self.options.retain(|option| !option.is(names));
    }

    /// Leaves out a `time` before the launcher, with its options.
    pub(crate) fn remove_timer(&mut self) {
        let mut is_timer = false;
        self.before.retain(|word| {
            if is_wrapper(word) {
                is_timer = file_name(word) == "time";
            }
            !is_timer
        });
    }

    /// Before a wrapper is put in front of the program. The launcher would have looked for the
    /// program here, where the `PATH` is the user's, and the wrapper looks on a node.
    pub(crate) fn find_program(&mut self) {
        self.program[0] = with_folder(&self.program[0]);
    }

    /// The whole command.
    pub fn words(&self) -> Vec<OsString> {
        let options = self.options.iter().flat_map(|option| &option.words);
        let mut words: Vec<OsString> =
            self.before.iter().chain([&self.launcher]).chain(options).cloned().collect();
        let is_like_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
        if self.needs_separator || self.program.first().is_some_and(is_like_option) {
            words.push("--".into());
        }
        [words, self.program.clone()].concat()
    }
}

/// The name of the program that a command starts, with or without a launcher. `None` if it is not
/// known which word that is, or if that word only starts another program.
pub fn program_name(command: &[OsString]) -> Option<String> {
    let name = file_name(&program(command)?).to_owned();
    let is_own = !name.is_empty() && !WRAPPERS.contains(&&name[..]) && !SHELLS.contains(&&name[..]);
    is_own.then_some(name)
}

pub(crate) fn program(command: &[OsString]) -> Option<OsString> {
    match LaunchLine::find(command) {
        Found::Line(mut line) => Some(line.program.swap_remove(0)),
        Found::NoLauncher => command.first().cloned(),
        Found::Unclear => None,
    }
}
