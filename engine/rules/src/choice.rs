use std::fmt;

/// An algorithm with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub algorithm: String,
    /// Open MPI's, and 0 for any other library.
    pub id: u32,
    pub extra_args: Vec<i64>,
    /// In order of name.
    pub parameters: Vec<(String, Value)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Number(i64),
    Text(String),
}

impl Choice {
    /// A name alone, which [`crate::Library::resolve`] has yet to look up.
    pub fn named(algorithm: impl Into<String>) -> Self {
        Self { algorithm: algorithm.into(), id: 0, extra_args: Vec::new(), parameters: Vec::new() }
    }

    /// Whether it leaves the choice to the library.
    pub fn is_default(&self) -> bool {
        matches!(self.algorithm.as_str(), "default" | "ignore") && self.id == 0
    }

    pub fn parameter(&self, name: &str) -> Option<&Value> {
        self.parameters.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// Whether both run the same thing. Open MPI renames algorithms between versions and keeps
    /// their ids.
    pub(crate) fn acts_as(&self, other: &Self) -> bool {
        let same_algorithm = match (self.id, other.id) {
            (0, 0) if self.is_default() => other.is_default(),
            (0, _) | (_, 0) => self.algorithm == other.algorithm,
            (one, another) => one == another,
        };
        same_algorithm && self.extra_args == other.extra_args && self.given().eq(other.given())
    }

    /// Its parameters, without those that Open MPI takes as absent.
    pub fn given(&self) -> impl Iterator<Item = &(String, Value)> {
        let zero_is_absent = self.id > 0 || self.is_default();
        self.parameters
            .iter()
            .filter(move |(_, value)| !(zero_is_absent && *value == Value::Number(0)))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.is_default() {
            "the library's choice"
        } else {
            &self.algorithm
        })?;
        let named = self.given().map(|(name, value)| format!("{name}={value}"));
        let arguments: Vec<String> =
            self.extra_args.iter().map(i64::to_string).chain(named).collect();
        if arguments.is_empty() { Ok(()) } else { write!(formatter, " ({})", arguments.join(", ")) }
    }
}

impl Value {
    /// A number if the text is just how that number is written.
    pub fn of(text: &str) -> Self {
        let number = text.parse().ok().filter(|number: &i64| number.to_string() == text);
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
