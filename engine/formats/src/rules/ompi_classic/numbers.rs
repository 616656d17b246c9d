//! The stream of numbers that Open MPI sees in a classic file, and the text that it passes over.

use rankwise_rules::{Collective, Findings, Library, open_mpi, quoted};

use crate::rules::Fault;

const HEADER: &[u8] = b"rule-file-version-";

pub(super) struct Numbers<'a> {
    text: &'a [u8],
    at: usize,
    /// Of `at`.
    line: u32,
    pub(super) findings: &'a mut Findings,
}

#[derive(Clone, Copy)]
pub(super) struct Number {
    pub(super) value: i64,
    pub(super) line: u32,
}

impl<'a> Numbers<'a> {
    pub(super) fn new(text: &'a [u8], findings: &'a mut Findings) -> Self {
        Self { text, at: 0, line: 1, findings }
    }

    /// Reads as much of the header as is there, as C's `fscanf` does, and returns the version.
    pub(super) fn version(&mut self) -> i32 {
        self.at =
            self.text.iter().zip(HEADER).take_while(|(found, expected)| found == expected).count();
        if self.at < HEADER.len() {
            return 1;
        }
        let blanks = self.skip_while(u8::is_ascii_whitespace);
        self.line += memchr::memchr_iter(b'\n', blanks).count() as u32;
        let sign = self.text.get(self.at).filter(|byte| b"+-".contains(byte));
        self.at += usize::from(sign.is_some());
        let digits = self.skip_while(u8::is_ascii_digit);
        let version = digits
            .iter()
            .fold(0i32, |sum, digit| sum.wrapping_mul(10).wrapping_add((digit - b'0').into()));
        if sign == Some(&b'-') { version.wrapping_neg() } else { version }
    }

    fn skip_while(&mut self, wanted: fn(&u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let count = rest.iter().take_while(|byte| wanted(byte)).count();
        self.at += count;
        &rest[..count]
    }

    /// Why the negative number just read is there, if it is the end of a header.
    fn misread_header(&self) -> Option<&'static str> {
        let digits =
            self.text[..self.at].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        Some(match self.text[..self.at - digits].strip_suffix(HEADER)? {
            b"" => {
                "only Open MPI 4.1.8, 5.0.7 and later know the header, and this version takes it \
                 for a negative count"
            }
            b"\xef\xbb\xbf" => {
                "the header counts only at the first byte, with no byte-order mark before it"
            }
            _ => {
                "the header counts only at the first byte, with not even a comment or a blank \
                 before it"
            }
        })
    }

    /// The next number, which may not be negative.
    pub(super) fn expect(&mut self, what: &str) -> Result<Number, Fault> {
        match self.next() {
            Some(Number { value: value @ ..0, line }) => Err((
                line,
                self.misread_header()
                    .map_or(format!("{what} is {value}, which is negative"), Into::into),
            )),
            Some(number) => Ok(number),
            None => {
                let last = self.line - u32::from(self.text.ends_with(b"\n"));
                Err((last.max(1), format!("the file ends before {what}")))
            }
        }
    }

    /// Like [`Self::expect`], for a field of 32 bits.
    pub(super) fn expect_int(&mut self, what: &str) -> Result<Number, Fault> {
        let Number { value, line } = self.expect(what)?;
        if value != i64::from(value as i32) {
            self.findings.warn(
                line,
                format!("{what} is held in 32 bits, so {value} becomes {}", value as i32),
            );
        }
        Ok(Number { value: (value as i32).into(), line })
    }

    /// Whether a digit follows on this line with only blanks before it.
    pub(super) fn digit_follows(&self) -> bool {
        self.text[self.at..]
            .iter()
            .find(|byte| !matches!(byte, b' ' | b'\t'))
            .is_some_and(u8::is_ascii_digit)
    }

    /// Whether just one more number is on this line.
    pub(super) fn is_fifth_column(&self) -> bool {
        let rest = self.text[self.at..].iter().take(80).take_while(|byte| !b"#\n".contains(byte));
        rest.copied().collect::<Vec<_>>().trim_ascii().iter().all(u8::is_ascii_digit)
    }

    pub(super) fn next(&mut self) -> Option<Number> {
        while let Some(&byte) = self.text.get(self.at) {
            let rest = &self.text[self.at..];
            let signed = usize::from(matches!(byte, b'+' | b'-'));
            if rest.get(signed).is_some_and(u8::is_ascii_digit) {
                return Some(self.number(signed));
            }
            // A sign with no digit takes the next character with it.
            let skipped = match rest.get(signed) {
                Some(b'#') => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                next => signed + usize::from(next.is_some()),
            };
            self.line += u32::from(rest[..skipped].ends_with(b"\n"));
            self.at += skipped;
        }
        None
    }

    /// As C's `%li` reads it.
    fn number(&mut self, signed: usize) -> Number {
        let rest = &self.text[self.at..];
        let (radix, prefix) = match rest[signed..] {
            [b'0', b'x' | b'X', ..] => (16, 2),
            [b'0', ..] => (8, 0),
            _ => (10, 0),
        };
        let digits =
            rest[signed + prefix..].iter().map_while(|&byte| char::from(byte).to_digit(radix));
        let add = |(sum, count): (i128, usize), digit: u32| {
            ((sum * i128::from(radix) + i128::from(digit)).min(1 << 64), count + 1)
        };
        let (size, count) = digits.fold((0, 0), add);
        let value = (if rest[0] == b'-' { -size } else { size })
            .clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let (read, after) = rest.split_at(signed + prefix + count);
        let glued = after
            .iter()
            .take(20)
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'.')
            .count();
        let shown = || quoted(&String::from_utf8_lossy(&rest[..(read.len() + glued).min(100)]));
        let doubt = match radix {
            _ if glued > 0 => Some(format!(
                "{} is read as {value}, as a number has no unit, point or exponent",
                shown()
            )),
            8 if count > 1 && size > 7 => {
                Some(format!("{} is octal, and is read as {value}", shown()))
            }
            16 => Some(format!("{} is hexadecimal, and is read as {value}", shown())),
            _ => (size > i64::MAX.into())
                .then(|| format!("{} is too large, and is read as {value}", shown())),
        };
        doubt.into_iter().for_each(|doubt| self.findings.warn(self.line, doubt));
        self.at += read.len();
        Number { value, line: self.line }
    }
}

fn without_comment(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr(b'#', line).unwrap_or(line.len())]
}

/// Reports the words outside comments. A name among them stands where a number should, and shifts
/// all that follow.
pub(super) fn report_words(text: &[u8], findings: &mut Findings) {
    let libraries = [Library::OPEN_MPI_5, Library::OPEN_MPI_6];
    let tables = libraries
        .iter()
        .flat_map(|&library| Collective::all().map(move |c| open_mpi::algorithms(library, c)));
    let algorithms: std::collections::HashSet<&str> = tables.flatten().chain(["ignore"]).collect();
    let text = text.strip_prefix(HEADER).or(text.strip_prefix(b"\xef\xbb\xbf")).unwrap_or(text);
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        let is_break = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
        // What starts as a number is reported with that number.
        let is_number = |word: &[u8]| {
            word.strip_prefix(b"+")
                .or(word.strip_prefix(b"-"))
                .unwrap_or(word)
                .first()
                .is_some_and(u8::is_ascii_digit)
        };
        if line[without_comment(line).len()..].trim_ascii_end().contains(&b'\r') {
            findings.warn(
                number,
                "only a line feed ends a comment, and not the carriage return in this one",
            );
        }
        let mut odd = None;
        for word in without_comment(line)
            .split(is_break)
            .filter(|word| !word.iter().all(u8::is_ascii_digit))
        {
            for name in word
                .split(|byte| !byte.is_ascii_alphabetic() && !b"_-".contains(byte))
                .filter(|name| name.len() < 40)
            {
                let name = String::from_utf8_lossy(name).trim_matches('-').to_ascii_lowercase();
                if Collective::named(&name).is_some() || algorithms.contains(name.as_str()) {
                    let fix = "write its id, and put names in comments";
                    findings.error(
                        number,
                        format!("Open MPI skips the name {} and reads on; {fix}", quoted(&name)),
                    );
                }
            }
            let is_told = is_number(word)
                && word[1..].iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'.');
            if !is_told {
                odd.get_or_insert(word);
            }
        }
        if let Some(word) = odd {
            let word = quoted(&String::from_utf8_lossy(&word[..word.len().min(100)]));
            findings.warn(
                number,
                format!("Open MPI skips all but the digits of {word}; a comment starts with #"),
            );
        }
    }
}
