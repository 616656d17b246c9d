use std::collections::BTreeSet;
use std::fmt;

/// A damaged file can have a fault on every line.
const MAX_PER_SEVERITY: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The library would drop the file, or calls would fail.
    Error,
    /// It may do harm, or not mean what it seems to.
    Warning,
    /// Harmless, and worth knowing.
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    /// From 1; 0 if it concerns the whole file.
    pub line: u32,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => formatter.write_str(&self.message),
            line => write!(formatter, "line {line}: {}", self.message),
        }
    }
}

/// What is wrong with a file, each thing once, by severity and line.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    found: BTreeSet<Finding>,
    counts: [usize; 3],
}

impl Findings {
    pub fn add(&mut self, severity: Severity, line: u32, message: impl Into<String>) {
        let count = &mut self.counts[severity as usize];
        let finding = match *count {
            MAX_PER_SEVERITY => {
                Finding { severity, line: 0, message: "there are more than are listed".into() }
            }
            _ => Finding { severity, line, message: message.into() },
        };
        *count = MAX_PER_SEVERITY.min(*count + usize::from(self.found.insert(finding)));
    }

    pub fn error(&mut self, line: u32, message: impl Into<String>) {
        self.add(Severity::Error, line, message);
    }

    pub fn warn(&mut self, line: u32, message: impl Into<String>) {
        self.add(Severity::Warning, line, message);
    }

    pub fn note(&mut self, line: u32, message: impl Into<String>) {
        self.add(Severity::Note, line, message);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.found.iter()
    }

    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.iter().filter(move |finding| finding.severity == severity)
    }

    pub fn has_errors(&self) -> bool {
        self.counts[Severity::Error as usize] > 0
    }
}
