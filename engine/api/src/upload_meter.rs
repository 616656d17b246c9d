//! Holds a traffic file that is being read to its work's memory, and stops a gzip bomb early.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};

use rankwise_placement::MAX_ENTRIES;

use crate::traffic_format::Format;
use crate::{Control, Error, invalid};

/// Beyond this much text, a file may unzip to only so many times its size.
const FREE_TEXT: u64 = 64 << 20;
const MAX_EXPANSION: u64 = 200;
/// An entry as it is read, sorted, and encoded for the store.
const ENTRY_BYTES: u64 = 72;

pub(crate) struct Meter<'a> {
    control: &'a Control,
    file_bytes: Cell<u64>,
    text_bytes: Cell<u64>,
    entries: Cell<u64>,
    /// Message counts are a second matrix.
    has_counts: Cell<bool>,
    /// Readers report a failed read as the file's fault, so the real cause waits here.
    refusal: RefCell<Option<Error>>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(control: &'a Control) -> Self {
        Self {
            control,
            file_bytes: 0.into(),
            text_bytes: 0.into(),
            entries: 0.into(),
            has_counts: false.into(),
            refusal: None.into(),
        }
    }

    /// Counts the file as it was sent.
    pub(crate) fn file(&'a self, file: impl Read + 'a) -> impl Read + 'a {
        rankwise_formats::watched(file, |bytes| {
            self.file_bytes.update(|sum| sum + bytes.len() as u64);
            self.stop_at(if self.control.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) })
        })
    }

    /// Counts a piece of its text.
    pub(crate) fn text(&self, format: Format, piece: &[u8]) -> io::Result<()> {
        if self.control.has_budget() { self.stop_at(self.charge(format, piece)) } else { Ok(()) }
    }

    fn charge(&self, format: Format, piece: &[u8]) -> Result<(), Error> {
        let earlier = self.text_bytes.replace(self.text_bytes.get() + piece.len() as u64);
        if self.text_bytes.get() > FREE_TEXT.max(MAX_EXPANSION * self.file_bytes.get()) {
            return Err(invalid(format!(
                "the file unzips to more than {MAX_EXPANSION} times its size; send it unzipped"
            )));
        }
        let entries =
            (format.most_entries(piece) as u64).min(MAX_ENTRIES as u64 - self.entries.get());
        self.entries.update(|sum| sum + entries);
        // The text may be one long line, which is held whole.
        let line = if earlier < FREE_TEXT { 2 * piece.len() as u64 } else { 0 };
        self.has_counts.update(|known| known || format.may_count_messages(piece));
        let matrices = 1 + u64::from(self.has_counts.get());
        Ok(self.control.claim(matrices * entries * ENTRY_BYTES + line)?)
    }

    fn stop_at(&self, outcome: Result<(), Error>) -> io::Result<()> {
        outcome.map_err(|error| io::Error::other(self.refusal.borrow_mut().insert(error).clone()))
    }

    /// The meter's own refusal, if that is what made the reading fail.
    pub(crate) fn cause(&self, error: Error) -> Error {
        self.refusal.take().unwrap_or(error)
    }
}
