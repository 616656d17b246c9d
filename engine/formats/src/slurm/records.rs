//! The `Key=value` lines of Slurm's configuration files.

use std::fmt::Display;
use std::rc::Rc;

use rankwise_topology::hostlist::{Hostlist, SLURM_RANGE};
use rankwise_topology::quoted;

use crate::Error;
use crate::text::all_lines;

const MAX_INCLUDES: usize = 1024;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_RECORDS: usize = 1 << 20;
const MAX_PAIRS: usize = 256;

/// Opens the file that an `Include` line names. It gets the name of the included file that has the
/// line, if it is one, and gives the new file's name and text.
pub type Include<'a> = &'a dyn Fn(Option<&str>, &str) -> Result<(String, String), String>;

/// One line, without its comment and with those that continue it.
pub(super) struct Record {
    /// Absent for the first file.
    file: Option<Rc<str>>,
    line: u64,
    text: String,
}

/// Keys are in lower case.
pub(super) struct Pairs<'a>(pub(super) Vec<(String, &'a str)>);

pub(super) fn read(text: &str, include: Include) -> Result<Vec<Record>, Error> {
    let mut reader = Reader { include, records: Vec::new(), included: 0, cluster: String::new() };
    reader.file(None, text, 0)?;
    Ok(reader.records)
}

struct Reader<'a> {
    include: Include<'a>,
    records: Vec<Record>,
    included: usize,
    /// What `%c` stands for in a file's name.
    cluster: String,
}

impl Reader<'_> {
    fn file(&mut self, file: Option<Rc<str>>, text: &str, depth: usize) -> Result<(), Error> {
        let mut open: Option<Record> = None;
        for (line, content) in (1..).zip(all_lines(text.as_bytes())) {
            let content = String::from_utf8_lossy(content);
            let code = content.split('#').next().unwrap_or_default().trim_end();
            let record = open.get_or_insert_with(|| Record {
                file: file.clone(),
                line,
                text: String::new(),
            });
            record.text += code.strip_suffix('\\').unwrap_or(code);
            if let Some(whole) = open.take_if(|_| !code.ends_with('\\')) {
                self.record(whole, depth)?;
            }
        }
        open.map_or(Ok(()), |last| self.record(last, depth))
    }

    fn record(&mut self, record: Record, depth: usize) -> Result<(), Error> {
        match record.key().as_str() {
            "include" if !record.text.contains('=') => {
                self.included += 1;
                if depth == MAX_INCLUDE_DEPTH || self.included > MAX_INCLUDES {
                    return Err(record.error(format!(
                        "Include passes the limit of {MAX_INCLUDES} files, or {MAX_INCLUDE_DEPTH} \
                         deep"
                    )));
                }
                let name = record.text.trim()["include".len()..]
                    .trim()
                    .trim_matches('"')
                    .replace("%c", &self.cluster);
                let (file, text) = (self.include)(record.file.as_deref(), &name)
                    .map_err(|cause| record.error(cause))?;
                return self.file(Some(file.into()), &text, depth + 1);
            }
            "clustername" => self.cluster = record.pairs()?.0[0].1.to_lowercase(),
            _ if record.text.trim().is_empty() => return Ok(()),
            _ if self.records.len() == MAX_RECORDS => {
                return Err(record.error(format!("more than the limit of {MAX_RECORDS} lines")));
            }
            _ => {}
        }
        self.records.push(record);
        Ok(())
    }
}

/// The word at the start of a line, in lower case.
pub(super) fn first_key(line: &str) -> String {
    line.trim_start()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

impl Record {
    pub(super) fn key(&self) -> String {
        first_key(&self.text)
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        let Error(message) = Error::at(self.line, cause);
        Error(self.file.as_ref().map_or(message.clone(), |file| format!("{file}: {message}")))
    }

    /// At least one.
    pub(super) fn pairs(&self) -> Result<Pairs<'_>, Error> {
        let mut pairs = Vec::new();
        let mut rest = self.text.trim();
        while !rest.is_empty() {
            let is_key = |key: &str| {
                !key.is_empty()
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
            };
            let Some((key, after)) = rest.split_once('=').filter(|(key, _)| is_key(key.trim_end()))
            else {
                let advice =
                    if pairs.is_empty() { "" } else { "; a value with a blank in it needs quotes" };
                return Err(
                    self.error(format!("expected Key=value, found {}{advice}", quoted(rest)))
                );
            };
            let after = after.trim_start();
            let (value, next) = match after.strip_prefix('"') {
                Some(inside) => {
                    inside.split_once('"').ok_or_else(|| self.error("a quote is not closed"))?
                }
                None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
            };
            if pairs.len() == MAX_PAIRS {
                return Err(self.error(format!("more than the limit of {MAX_PAIRS} keys")));
            }
            pairs.push((key.trim_end().to_ascii_lowercase(), value));
            rest = next.trim_start();
        }
        Ok(Pairs(pairs))
    }
}

impl<'a> Pairs<'a> {
    /// Of a repeated key the last counts. `scontrol` prints `(null)` for no value.
    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.0.iter().rev().find(|pair| pair.0.eq_ignore_ascii_case(key));
        found.map(|pair| pair.1).filter(|value| !["", "(null)"].contains(value))
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u32>, String> {
        let parse = |value: &str| {
            value.parse().map_err(|_| format!("{key} is {}, not a whole number", quoted(value)))
        };
        self.get(key).map(parse).transpose()
    }
}

/// A hostlist that Slurm too would take.
pub(super) fn hostlist(text: &str) -> Result<Hostlist<'_>, String> {
    match Hostlist::parse(text).map_err(|error| error.to_string())? {
        list if list.longest_range() <= SLURM_RANGE => Ok(list),
        _ => Err(format!(
            "hostlist {}: Slurm takes at most {SLURM_RANGE} hosts in one range",
            quoted(text)
        )),
    }
}
