//! A page's address, from which its links and forms keep what the visitor has chosen.

use std::collections::BTreeMap;
use std::fmt;

use maud::{Markup, Render, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@').remove(b':');

/// Any text, as one part of a URL.
pub(crate) fn in_url(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
}

#[derive(Clone)]
pub struct Address {
    /// As it stands in a URL.
    path: String,
    /// Those of the query. None is empty.
    fields: BTreeMap<String, String>,
}

impl Address {
    /// Of two fields with one name, the later counts.
    pub fn new(path: &str, fields: impl IntoIterator<Item = (String, String)>) -> Self {
        let trimmed = fields.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        Self { path: path.into(), fields: trimmed.filter(|field| !field.1.is_empty()).collect() }
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// Empty if it is not given.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// An empty value removes the field.
    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut fields = self.fields.clone();
        fields.insert(name.into(), value.to_string());
        Self::new(&self.path, fields)
    }

    pub(crate) fn without(&self, names: &[&str]) -> Self {
        let mut other = self.clone();
        other.fields.retain(|name, _| !names.contains(&name.as_str()));
        other
    }

    /// The same fields on another page.
    pub(crate) fn at(&self, path: &str) -> Self {
        Self { path: path.into(), fields: self.fields.clone() }
    }

    /// For a form that leads to this address, with its own fields added.
    pub(crate) fn hidden_fields(&self) -> Markup {
        html! { @for (name, value) in &self.fields { input type="hidden" name=(name) value=(value); } }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.path)?;
        for (at, (name, value)) in self.fields.iter().enumerate() {
            let separator = if at == 0 { '?' } else { '&' };
            write!(formatter, "{separator}{}={}", in_url(name), in_url(value))?;
        }
        Ok(())
    }
}

impl Render for Address {
    fn render(&self) -> Markup {
        self.to_string().render()
    }
}
