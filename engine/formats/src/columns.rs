//! Small tables of words and numbers with fixed columns, such as a Blue Gene/Q map file.

use rankwise_topology::quoted;

use crate::rows::check_length;
use crate::text::cells;
use crate::thousands::Points;
use crate::{Error, Text};

/// The most lines of a title.
const TITLE_LINES: usize = 5;
/// A spreadsheet writes these in place of a value. They are no comments.
const ERROR_CELLS: [&str; 7] = ["#REF!", "#DIV/0!", "#N/A", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"];

/// Calls `visit` with the cells of each row, in the order of `names`, of which the first `required`
/// must be there.
///
/// A header with those names may put them in another order and among others, and may have a title
/// above it. `#` starts a comment.
pub fn read(
    text: Text,
    names: &[&str],
    required: usize,
    mut visit: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<(), Error> {
    let mut above_header = {
        let head = text
            .head_lines()
            .map(|line| split(&String::from_utf8_lossy(line)))
            .filter(|cells| !cells.is_empty());
        head.take(TITLE_LINES + 1).any(|cells| header(&cells, names, required).is_some())
    };
    // The place of each column, and the most cells in a row.
    let mut layout: Option<(Vec<usize>, usize)> = None;
    let mut is_empty = true;
    let mut points = Points::default();
    text.lines(|_, line| {
        check_length(line)?;
        points.add_line(line);
        let line = String::from_utf8_lossy(line);
        if let Some(error) =
            ERROR_CELLS.iter().find(|error| line.contains('#') && line.contains(**error))
        {
            return Err(format!("a cell holds {error}"));
        }
        let cells = split(&line);
        // Joined files repeat it.
        if let Some(places) = header(&cells, names, required) {
            layout = Some((places, cells.len()));
            above_header = false;
            return Ok(());
        }
        if cells.is_empty() || above_header {
            return Ok(());
        }
        let width = cells.len().clamp(required, names.len());
        let (places, width) = layout.get_or_insert_with(|| ((0..width).collect(), width));
        if cells.len() > *width || places.iter().any(|&place| place >= cells.len()) {
            return Err(format!(
                "expected the columns {}, found {} cells in {}",
                names[..places.len()].join(" "),
                cells.len(),
                quoted(&line)
            ));
        }
        let row: Vec<&str> = places.iter().map(|&place| &*cells[place]).collect();
        is_empty = false;
        row.iter()
            .position(|cell| cell.is_empty())
            .map_or_else(|| visit(&row), |at| Err(format!("{} is empty", names[at])))
    })?;
    points.check()?;
    if is_empty {
        Err(Error(format!("the file has no row of {}", names.join(" "))))
    } else {
        Ok(())
    }
}

/// Without a comment, and without empty cells at the end.
fn split(line: &str) -> Vec<String> {
    let line = line.split('#').next().unwrap_or_default();
    // Where commas do not part the cells, they are decimal commas.
    let separator = [b';', b'|'].into_iter().find(|separator| line.as_bytes().contains(separator));
    let has_commas = line.contains(',') && !line.contains('\t');
    let mut found: Vec<String> = match separator.or(has_commas.then_some(b',')) {
        Some(separator) => cells(line, separator).iter().take(100).map(Into::into).collect(),
        None => line
            .split_whitespace()
            .take(100)
            .map(|cell| cell.trim_matches(['"', ',']).into())
            .collect(),
    };
    while found.pop_if(|cell| cell.is_empty()).is_some() {}
    found
}

/// The place of each name, if the cells have at least the required ones.
fn header(cells: &[String], names: &[&str], required: usize) -> Option<Vec<usize>> {
    let plain = |name: &str| {
        name.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|byte| byte.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    let place = |name: &&str| {
        cells
            .iter()
            .position(|cell| cell.starts_with(char::is_alphabetic) && plain(cell) == plain(name))
    };
    Some(names.iter().map_while(place).collect::<Vec<_>>())
        .filter(|places| places.len() >= required)
}

/// `what` names the cell in the error.
pub fn number(cell: &str, what: &str) -> Result<f64, String> {
    let odd = || {
        format!(
            "expected {what}, with a point for decimals and nothing between thousands, found {}",
            quoted(cell)
        )
    };
    cell.parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(odd)
}

/// A spreadsheet may have given it decimals.
pub fn whole_number(cell: &str) -> Result<u32, String> {
    let whole = cell.parse().ok().filter(|&number: &f64| f64::from(number as u32) == number);
    whole
        .map(|number| number as u32)
        .ok_or_else(|| format!("expected a whole number, found {}", quoted(cell)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(file: &str) -> Result<Vec<String>, String> {
        let mut rows = Vec::new();
        let visit = |row: &[&str]| number(row[2], "bytes").map(|_| rows.push(row.join(" ")));
        read(Text::open(file.as_bytes()).unwrap(), &["src", "dst", "bytes", "start_ns"], 3, visit)
            .map_err(|error| error.to_string())?;
        Ok(rows)
    }

    #[test]
    fn a_table_reads_alike_however_it_is_saved() {
        for file in [
            "n0 n5\t1024  7 # late\n",
            "\u{feff}\"n0\",\"n5\",1024,7,\r\n,,,\r\n",
            "Run1 of 2024\n\nStart Ns;Note;Bytes;DST;src\n7;a, b;1024;n5;n0\n",
        ] {
            assert_eq!(rows(file).unwrap(), ["n0 n5 1024 7"], "{file}");
        }
    }

    #[test]
    fn no_cell_slips_into_another_column() {
        for (file, cause) in [
            ("n0,n5,,100", "line 1: bytes is empty"),
            ("n0,n5,\"1,024\"", "nothing between thousands"),
            ("n0;n5;1.024", "may separate thousands"),
            ("n0;n5;1,5", "a point for decimals"),
            ("n0,n5,1\nn0,n5,1,024", "line 2: expected the columns src dst bytes, found 4 cells"),
            ("#REF!,n5,1\n", "line 1: a cell holds #REF!"),
            ("src,dst,bytes\n", "no row"),
        ] {
            assert!(rows(file).unwrap_err().contains(cause), "{file}: {:?}", rows(file));
        }
    }
}
