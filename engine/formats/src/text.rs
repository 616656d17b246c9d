//! Lines and fields of a text file, which may be gzipped.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use rankwise_placement::{MAX_RANKS, Rank};

use crate::Error;

/// The most text in a file, after unzipping.
const MAX_TEXT_BYTES: u64 = 2 << 30;
/// Room for a list of every rank of the largest job.
const MAX_LINE_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// A file to read, line by line.
pub struct Text<'a> {
    head: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Text<'a> {
    pub fn open(source: impl Read + 'a) -> Result<Self, Error> {
        let zipped = Self::start(source, 2)?;
        let source: Box<dyn Read> = match zipped.head[..] {
            [0x1f, 0x8b] => Box::new(flate2::read::MultiGzDecoder::new(zipped.into_reader())),
            _ => Box::new(zipped.into_reader()),
        };
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Self::start(decoder.utf8_passthru(true).strip_bom(true).build(source), BUFFER_BYTES)
    }

    fn start(mut rest: impl Read + 'a, bytes: usize) -> Result<Self, Error> {
        let mut head = Vec::with_capacity(bytes);
        rest.by_ref().take(bytes as u64).read_to_end(&mut head).map_err(unreadable)?;
        Ok(Self { head, rest: Box::new(rest) })
    }

    /// The start of the text, from which to tell its format.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub(crate) fn head_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii)
    }

    pub fn into_reader(self) -> impl Read + 'a {
        Cursor::new(self.head).chain(self.rest)
    }

    /// Calls `visit` with the number and trimmed text of each line that is not blank. Its error gains the number.
    pub(crate) fn lines(self, mut visit: impl FnMut(u64, &[u8]) -> Result<(), String>) -> Result<(), Error> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, self.into_reader());
        let (mut number, mut total, mut partial, mut last_byte) = (0, 0, Vec::new(), 0);
        let mut finish = |number: u64, line: &[u8]| match line.trim_ascii() {
            [] => Ok(()),
            line => visit(number, line).map_err(|cause| Error::at(number, cause)),
        };
        loop {
            let buffer = reader.fill_buf().map_err(unreadable)?;
            if buffer.is_empty() {
                return finish(number + 1, &partial);
            }
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', buffer) {
                // CR LF ends one line.
                let before = end.checked_sub(1).map_or(last_byte, |at| buffer[at]);
                number += u64::from([before, buffer[end]] != *b"\r\n");
                if partial.is_empty() {
                    finish(number, &buffer[start..end])?;
                } else {
                    partial.extend_from_slice(&buffer[start..end]);
                    finish(number, &partial)?;
                    partial.clear();
                }
                start = end + 1;
            }
            partial.extend_from_slice(&buffer[start..]);
            let length = buffer.len();
            last_byte = buffer[length - 1];
            reader.consume(length);
            total += length as u64;
            if partial.len() > MAX_LINE_BYTES {
                return Err(Error::at(number + 1, format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            if total > MAX_TEXT_BYTES {
                return Err(Error(format!("the text is longer than the limit of {} GiB", MAX_TEXT_BYTES >> 30)));
            }
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error(format!("cannot read the file: {error}"))
}

/// Splits at blanks, tabs, commas, semicolons and bars, and drops the quotes that a spreadsheet adds.
#[inline]
pub(crate) fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| matches!(byte, b' ' | b'\t' | b',' | b';' | b'|' | b'"')).filter(|field| !field.is_empty())
}

/// The quick way through the usual line: just `N` whole numbers with one blank between them.
#[inline]
pub(crate) fn plain_numbers<const N: usize>(line: &[u8]) -> Option<[u64; N]> {
    let (mut numbers, mut at) = ([0u64; N], 0);
    for (index, number) in numbers.iter_mut().enumerate() {
        let start = at;
        while let Some(digit) = line.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
            (*number, at) = (number.wrapping_mul(10).wrapping_add(digit.into()), at + 1);
        }
        if !(1..20).contains(&(at - start)) || line.get(at) != (index + 1 < N).then_some(&b' ') {
            return None;
        }
        at += 1;
    }
    Some(numbers)
}

pub(crate) fn quoted(text: &[u8]) -> String {
    rankwise_topology::quoted(&String::from_utf8_lossy(&text[..text.len().min(256)]))
}

#[inline]
pub(crate) fn digits(field: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    if (1..20).contains(&field.len()) { field.iter().try_fold(0, add) } else { None }
}

/// `what` names the field in the error.
#[inline]
pub(crate) fn whole_number(field: &[u8], what: &str) -> Result<u64, String> {
    digits(field).ok_or_else(|| format!("expected {what}, found {}", quoted(field)))
}

pub(crate) fn rank(field: &[u8]) -> Result<Rank, String> {
    match whole_number(field, "a rank")? {
        rank if rank < u64::from(MAX_RANKS) => Ok(Rank(rank as u32)),
        rank => Err(format!("rank {rank} is beyond the limit of {MAX_RANKS} ranks")),
    }
}

pub(crate) fn core(field: &[u8]) -> Result<u32, String> {
    let core = digits(field).and_then(|core| core.try_into().ok());
    core.ok_or_else(|| format!("expected a core's number, found {}", quoted(field)))
}

#[inline]
pub(crate) fn byte_count(field: &[u8]) -> Result<f64, String> {
    let number = digits(field).map(|bytes| bytes as f64).or_else(|| str::from_utf8(field).ok()?.parse().ok());
    number.ok_or_else(|| format!("expected a number of bytes, found {}", quoted(field)))
}
