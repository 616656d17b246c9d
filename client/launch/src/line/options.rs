//! The one reader of launchers' options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::executable;
use crate::launchers::{MPIRUN_SYNTAXES, Syntax, srun};

/// One option on a launcher's line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LauncherOption {
    /// As the user typed it, without its value: `--cpu-bind` or `-N`.
    pub typed: String,
    pub values: Vec<String>,
    /// The words that give this option alone.
    pub(crate) words: Vec<OsString>,
    /// srun takes any start of a long option.
    may_be_shortened: bool,
}

impl LauncherOption {
    /// Whether it is one of these, which have blanks between them and no leading dashes.
    pub fn is(&self, names: &str) -> bool {
        let own = bare(&self.typed);
        let is_shortened =
            self.may_be_shortened && own.len() > 2 && !is_among(&own, srun::WHOLE_NAMES);
        names
            .split_whitespace()
            .map(bare)
            .any(|name| name == own || (is_shortened && name.starts_with(&own)))
    }

    /// Its first value, or an empty one.
    pub fn value(&self) -> &str {
        self.values.first().map_or("", String::as_str)
    }
}

/// Launchers take `--cpu-bind` and `--cpu_bind`, or `-np` and `--np`, for the same.
fn bare(name: &str) -> String {
    name.replace(['-', '_'], "")
}

pub(super) fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| bare(known) == name)
}

/// The options at the start of some words.
pub(super) struct Options {
    pub(super) list: Vec<LauncherOption>,
    /// How many words they take.
    pub(super) length: usize,
    pub(super) doubt: Doubt,
}

/// What an unknown option leaves open, since it may or may not take a value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Doubt {
    None,
    /// A word was taken for its value.
    GuessedValue,
    /// That word could be the program.
    ValueCanRun,
    /// A dash stands among srun's short options, as in `-u-label`. srun refuses that, but would take
    /// the rebuilt `-u --label`.
    DashAsLetter,
}

pub(super) fn read(is_srun: bool, words: &[OsString]) -> Options {
    let mut options = Options { list: Vec::new(), length: 0, doubt: Doubt::None };
    while let Some(word) = words.get(options.length).filter(|word| is_option(word)) {
        let following = &words[options.length + 1..];
        let values_taken = if is_srun && !word.as_bytes().starts_with(b"--") {
            options.read_letters(word, following)
        } else {
            options.read_name(is_srun, word, following)
        };
        options.length += 1 + values_taken;
    }
    options
}

fn is_option(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"-") && word != "-" && word != "--"
}

impl Options {
    /// Reads srun's `-ln4`, where each letter is an option. Returns how many of the `following`
    /// words it took.
    fn read_letters(&mut self, word: &OsStr, following: &[OsString]) -> usize {
        let letters = &word.as_bytes()[1..];
        for (at, &letter) in letters.iter().enumerate() {
            if letter == b'-' {
                self.doubt = Doubt::DashAsLetter;
            }
            let is_flag = srun::FLAG_LETTERS.contains(&letter);
            let attached = if is_flag { &[] } else { &letters[at + 1..] };
            let takes_next =
                !is_flag && attached.is_empty() && !srun::OPTIONAL_VALUE_LETTERS.contains(&letter);
            let separate = &following[..following.len().min(takes_next.into())];
            let own = OsStr::from_bytes(&[&[b'-', letter], attached].concat()).to_owned();
            let attached =
                (!attached.is_empty()).then(|| String::from_utf8_lossy(attached).into_owned());
            self.push(format!("-{}", char::from(letter)), attached, &own, separate, false);
            if !is_flag {
                return separate.len();
            }
        }
        0
    }

    /// Reads `--name`, `--name=VALUE` or `--name VALUE`. Returns how many of the `following` words
    /// it took.
    fn read_name(&mut self, is_srun: bool, word: &OsStr, following: &[OsString]) -> usize {
        let text = word.to_string_lossy();
        if let Some((typed, value)) = text.split_once('=') {
            self.push(typed.into(), Some(value.into()), word, &[], is_srun);
            return 0;
        }
        let syntaxes: &[&Syntax] = if is_srun { &[&srun::SYNTAX] } else { &MPIRUN_SYNTAXES };
        let name = bare(&text);
        let is_listed =
            |list: fn(&Syntax) -> &str| syntaxes.iter().any(|syntax| is_among(&name, list(syntax)));
        let count = match following.first() {
            None => 0,
            Some(_) if is_listed(|syntax| syntax.flags) => 0,
            // Hydra takes both `-genv NAME VALUE` and `-genv NAME=VALUE`.
            Some(next) if is_listed(|syntax| syntax.pairs) => {
                2 - usize::from(next.as_bytes().contains(&b'='))
            }
            Some(_) if is_listed(|syntax| syntax.valued) => 1,
            Some(next) if next.as_bytes().starts_with(b"-") => 0,
            Some(next) => {
                self.doubt_about(next);
                1
            }
        };
        let separate = &following[..count.min(following.len())];
        self.push(text.into(), None, word, separate, is_srun);
        separate.len()
    }

    fn doubt_about(&mut self, value: &OsStr) {
        let doubt = if value.to_str().is_some_and(|value| value.parse::<u32>().is_ok()) {
            Doubt::None
        } else if executable(value).is_some() {
            Doubt::ValueCanRun
        } else {
            Doubt::GuessedValue
        };
        if doubt > self.doubt {
            self.doubt = doubt;
        }
    }

    fn push(
        &mut self,
        typed: String,
        attached: Option<String>,
        own: &OsStr,
        separate: &[OsString],
        is_long: bool,
    ) {
        let values = attached
            .into_iter()
            .chain(separate.iter().map(|word| word.to_string_lossy().into()))
            .collect();
        let words = std::iter::once(own.to_owned()).chain(separate.iter().cloned()).collect();
        self.list.push(LauncherOption { typed, values, words, may_be_shortened: is_long });
    }
}
