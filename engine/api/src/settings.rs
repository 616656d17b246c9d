//! The TOML files of the daemon and the command.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Value;

use crate::{Error, invalid, quoted};

/// Each key in snake case, with its value as a flag would give it: a list has commas between its
/// items, and `~/` at the start is `home`.
///
/// The file may hold secrets, so no error repeats a value or a line.
pub fn read_settings(text: &str, home: Option<&Path>) -> Result<BTreeMap<String, String>, Error> {
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        invalid(format!("line {line}: {}", error.message()))
    })?;
    let mut settings = BTreeMap::new();
    for (key, value) in table {
        let plain = match &value {
            Value::Array(items) => {
                items.iter().map(word).collect::<Option<Vec<_>>>().map(|words| words.join(","))
            }
            one => word(one),
        };
        let plain = plain.ok_or_else(|| {
            invalid(format!("{} is no plain value; the file has no sections", quoted(&key)))
        })?;
        let in_home = plain
            .strip_prefix("~/")
            .zip(home)
            .map(|(rest, home)| format!("{}/{rest}", home.display()));
        if settings.insert(key.to_lowercase().replace('-', "_"), in_home.unwrap_or(plain)).is_some()
        {
            return Err(invalid(format!("{} is given twice", quoted(&key))));
        }
    }
    Ok(settings)
}

fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_take_either_spelling_and_errors_show_no_value() {
        let text = "\u{feff}Tls-Key = '~/k'\r\n\r\njobs = 4\r\nservers = ['a', 'b']\r\n";
        let read = read_settings(text, Some("/home/u".as_ref())).unwrap();
        assert_eq!(
            Vec::from_iter(read.iter().map(|(k, v)| format!("{k}={v}"))),
            ["jobs=4", "servers=a,b", "tls_key=/home/u/k"]
        );
        let error = read_settings("jobs = 4\ntoken = rw_secret\n", None).unwrap_err().to_string();
        assert!(error.starts_with("line 2: ") && !error.contains("secret"), "{error}");
        assert!(read_settings("a-b = 1\na_b = 2", None).unwrap_err().to_string().contains("twice"));
    }
}
