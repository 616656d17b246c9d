//! Lines and fields of a text file, which may be gzipped.

use std::io::{self, Cursor, Read};

use rankwise_placement::{MAX_RANKS, Rank};

use crate::Error;

/// The most text in a file, after unzipping.
const MAX_TEXT_BYTES: u64 = 2 << 30;
/// Room for a list of every rank of the largest job.
const MAX_LINE_BYTES: usize = 64 << 20;
/// How much text tells a file's format, is read at once, and makes one parallel task.
const HEAD_BYTES: usize = 64 << 10;
const BLOCK_BYTES: usize = 512 << 10;
const PIECE_BYTES: usize = 16 << 10;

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
        Self::start(decoder.utf8_passthru(true).strip_bom(true).build(source), HEAD_BYTES)
    }

    fn start(mut rest: impl Read + 'a, bytes: usize) -> Result<Self, Error> {
        let mut head = Vec::with_capacity(bytes);
        rest.by_ref().take(bytes as u64).read_to_end(&mut head).map_err(unreadable)?;
        Ok(Self { head, rest: Box::new(rest) })
    }

    /// Shows each piece of the text to `watch` as it is read. Its error ends the reading.
    pub fn watched(
        self,
        mut watch: impl FnMut(&[u8]) -> io::Result<()> + 'a,
    ) -> Result<Self, Error> {
        watch(&self.head).map_err(unreadable)?;
        Ok(Self { head: self.head, rest: Box::new(watched(self.rest, watch)) })
    }

    /// The start of the text, from which to tell its format.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Whether the head is the whole text.
    pub fn is_all_head(&self) -> bool {
        self.head.len() < HEAD_BYTES
    }

    pub(crate) fn head_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii)
    }

    pub fn into_reader(self) -> impl Read + 'a {
        Cursor::new(self.head).chain(self.rest)
    }

    /// Calls `visit` with the number and trimmed text of each line that is not blank. Its error
    /// gains the number.
    pub(crate) fn lines(
        self,
        mut visit: impl FnMut(u64, &[u8]) -> Result<(), String>,
    ) -> Result<(), Error> {
        self.every_line(|number, line| match line.trim_ascii() {
            [] => Ok(()),
            line => visit(number, line),
        })
    }

    /// [`Text::lines`], with the blank ones, and none trimmed.
    pub(crate) fn every_line(
        self,
        mut visit: impl FnMut(u64, &[u8]) -> Result<(), String>,
    ) -> Result<(), Error> {
        let mut blocks = Blocks::new(self);
        let mut number = 0;
        while let Some(block) = blocks.next().map_err(|fault| fault.after(number))? {
            for line in all_lines(&block) {
                number += 1;
                visit(number, line).map_err(|cause| Error::at(number, cause))?;
            }
        }
        Ok(())
    }

    /// Passes each run of whole lines through `first`, and in order through `second`. While one run
    /// is read, those before it are in the two stages. `second` must keep up the count of lines so
    /// far.
    pub(crate) fn in_stages<T: Send>(
        self,
        first: impl Fn(Vec<u8>) -> T + Sync,
        mut second: impl FnMut(T, &mut u64) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let mut blocks = Blocks::new(self);
        let mut read = Ok(Some(Vec::new()));
        let mut passed = None;
        let mut number = 0;
        loop {
            // A fault in an earlier run is reported before a failure to read.
            let block = read.as_mut().ok().and_then(Option::take);
            let earlier = passed.take();
            let mut taken = Ok(());
            if block.is_none() && earlier.is_none() {
                return read.map(drop).map_err(|fault: Fault| fault.after(number));
            }
            let has_more = block.is_some();
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| taken = earlier.map_or(Ok(()), |run| second(run, &mut number)));
                scope.spawn(|_| passed = block.map(&first));
                if has_more {
                    read = blocks.next();
                }
            });
            taken?;
        }
    }
}

/// Shows `watch` all that is read. Its error is the read's.
pub fn watched(source: impl Read, watch: impl FnMut(&[u8]) -> io::Result<()>) -> impl Read {
    struct Watched<Source, Watch>(Source, Watch);
    impl<Source: Read, Watch: FnMut(&[u8]) -> io::Result<()>> Read for Watched<Source, Watch> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.0.read(buffer)?;
            self.1(&buffer[..count]).map(|()| count)
        }
    }
    Watched(source, watch)
}

/// Why there is no next run. Only who reads the runs knows the number of the line.
enum Fault {
    LongLine,
    File(Error),
}

impl Fault {
    fn after(self, lines: u64) -> Error {
        match self {
            Self::LongLine => Error::at(
                lines + 1,
                format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20),
            ),
            Self::File(error) => error,
        }
    }
}

/// Cuts a text into runs of whole lines.
struct Blocks<'a> {
    /// Absent once it has ended.
    reader: Option<Box<dyn Read + 'a>>,
    /// The start of the next line.
    left: Vec<u8>,
    total: u64,
}

impl<'a> Blocks<'a> {
    fn new(text: Text<'a>) -> Self {
        Self { reader: Some(Box::new(text.into_reader())), left: Vec::new(), total: 0 }
    }

    fn next(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let mut block = std::mem::take(&mut self.left);
        loop {
            block.reserve(BLOCK_BYTES);
            let fresh = reader
                .take(BLOCK_BYTES as u64)
                .read_to_end(&mut block)
                .map_err(unreadable)
                .map_err(Fault::File)?;
            self.total += fresh as u64;
            if self.total > MAX_TEXT_BYTES {
                let cause =
                    format!("the text is longer than the limit of {} GiB", MAX_TEXT_BYTES >> 30);
                return Err(Fault::File(Error(cause)));
            }
            if fresh < BLOCK_BYTES {
                self.reader = None;
                return Ok(Some(block));
            }
            // The last byte is never a cut, as it may be the CR of a CR LF.
            let from = (block.len() - fresh).saturating_sub(1);
            let end = memchr::memrchr2(b'\n', b'\r', &block[from..block.len() - 1])
                .map(|at| from + at + 1);
            if let Some(end) = end.map(|end| end + usize::from(block[end - 1..=end] == *b"\r\n")) {
                self.left = block.split_off(end);
                return Ok(Some(block));
            }
            if block.len() > MAX_LINE_BYTES {
                return Err(Fault::LongLine);
            }
        }
    }
}

/// Blank ones too, whatever ends them.
pub(crate) fn all_lines(mut block: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end =
            memchr::memchr2(b'\n', b'\r', block).or((!block.is_empty()).then_some(block.len()))?;
        let (line, rest) = block.split_at(end);
        block = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
        Some(line)
    })
}

/// [`Text::lines`] for one block, which follows `number` lines.
pub(crate) fn lines_of(
    block: &[u8],
    number: &mut u64,
    mut visit: impl FnMut(u64, &[u8]) -> Result<(), String>,
) -> Result<(), Error> {
    for line in all_lines(block) {
        *number += 1;
        if !line.trim_ascii().is_empty() {
            visit(*number, line.trim_ascii()).map_err(|cause| Error::at(*number, cause))?;
        }
    }
    Ok(())
}

/// Cuts a block into runs of whole lines, each enough for a task.
pub(crate) fn pieces(mut block: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let end = block.get(PIECE_BYTES..).and_then(|rest| memchr::memchr(b'\n', rest));
        block
            .split_off(..end.map_or(block.len(), |at| PIECE_BYTES + at + 1))
            .filter(|piece| !piece.is_empty())
    };
    std::iter::from_fn(next).collect()
}

fn unreadable(error: io::Error) -> Error {
    Error(format!("cannot read the file: {error}"))
}

/// Splits at blanks, tabs, commas, semicolons and bars, and drops the quotes that a spreadsheet
/// adds.
#[inline]
pub(crate) fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| matches!(byte, b' ' | b'\t' | b',' | b';' | b'|' | b'"'))
        .filter(|field| !field.is_empty())
}

/// One line of CSV, with its quotes and empty cells.
pub(crate) fn cells(line: &str, separator: u8) -> csv::StringRecord {
    let mut reader = csv::ReaderBuilder::new();
    let reader =
        reader.delimiter(separator).has_headers(false).trim(csv::Trim::All).buffer_capacity(256);
    reader
        .from_reader(line.as_bytes())
        .into_records()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default()
}

/// The quick way through the usual text: two indices and a number on every line, with one blank
/// between them.
pub(crate) fn plain_triples(mut text: &[u8]) -> Option<Vec<(u64, u64, f64)>> {
    let whole = |text: &mut &[u8], end: u8| {
        let mut number = 0u64;
        let mut at = 0;
        while let Some(digit) =
            text.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10)
        {
            number = number.wrapping_mul(10).wrapping_add(digit.into());
            at += 1;
        }
        ((1..20).contains(&at) && text.get(at) == Some(&end)).then(|| *text = &text[at + 1..])?;
        Some(number)
    };
    let real = |text: &mut &[u8]| {
        let field = text.split_off(..=memchr::memchr(b'\n', text)?)?;
        str::from_utf8(field.strip_suffix(b"\r\n").unwrap_or(&field[..field.len() - 1]))
            .ok()?
            .parse()
            .ok()
    };
    let mut triples = Vec::with_capacity(text.len() / 8);
    while !text.is_empty() {
        let i = whole(&mut text, b' ')?;
        let j = whole(&mut text, b' ')?;
        triples.push((
            i,
            j,
            whole(&mut text, b'\n').map(|number| number as f64).or_else(|| real(&mut text))?,
        ));
    }
    Some(triples)
}

pub(crate) fn quoted(text: &[u8]) -> String {
    rankwise_topology::quoted(&String::from_utf8_lossy(&text[..text.len().min(256)]))
}

#[inline]
pub(crate) fn digits(field: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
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
    let number = digits(field)
        .map(|bytes| bytes as f64)
        .or_else(|| str::from_utf8(field).ok()?.parse().ok());
    number.ok_or_else(|| format!("expected a number of bytes, found {}", quoted(field)))
}
