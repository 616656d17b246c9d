//! Numbers such as `250.000` in a file with semicolons.
//!
//! A spreadsheet that separates cells with semicolons usually writes a point between thousands. A
//! script that does so usually writes a decimal point. Only the file's other numbers can tell.

use crate::Error;
use crate::text::{digits, quoted};

/// What the numbers of a file show about its points.
#[derive(Default)]
pub(crate) struct Points {
    /// The first number whose point could have either meaning.
    ambiguous: Option<String>,
    /// Some number, such as 7.5 or 0.250, can only have a decimal point.
    has_decimal_point: bool,
    has_number_without_point: bool,
}

impl Points {
    /// Looks at every cell of a line that has semicolons.
    pub(crate) fn add_line(&mut self, line: &[u8]) {
        let is_comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b'%'));
        if is_comment || memchr::memchr(b';', line).is_none() {
            return;
        }
        for cell in line.split(|byte| matches!(byte, b';' | b'"')) {
            self.add_cell(cell.trim_ascii());
        }
    }

    pub(crate) fn add_cell(&mut self, cell: &[u8]) {
        let Some(point) = memchr::memchr(b'.', cell) else {
            self.has_number_without_point |= cell.first().is_some_and(u8::is_ascii_digit);
            return;
        };
        let before = &cell[..point];
        let after = &cell[point + 1..];
        if digits(before).is_none() || digits(after).is_none() {
            return;
        }
        if before.len() <= 3 && before[0] != b'0' && after.len() == 3 {
            self.ambiguous.get_or_insert_with(|| quoted(cell));
        } else {
            self.has_decimal_point = true;
        }
    }

    /// Refuses a file in which a point could have either meaning.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match &self.ambiguous {
            Some(number) if !self.has_decimal_point => Err(Error(format!(
                "in a file with semicolons, the point in {number} may separate thousands or \
                 decimals; save the numbers without thousands separators, or separate the cells \
                 with commas"
            ))),
            _ => Ok(()),
        }
    }

    /// For numbers of which only the ratios matter. If all have a point, both meanings give the
    /// same ratios.
    pub(crate) fn check_ratios(&self) -> Result<(), Error> {
        if self.has_number_without_point { self.check() } else { Ok(()) }
    }
}
