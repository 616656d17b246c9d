use crate::{Error, invalid, quoted};

/// The value that a field's word stands for; `None` if the field is empty.
pub(crate) fn choose<T: Copy>(
    field: &str,
    word: &str,
    choices: &[(&str, T)],
) -> Result<Option<T>, Error> {
    match choices.iter().find(|(known, _)| word.eq_ignore_ascii_case(known)) {
        Some(&(_, value)) => Ok(Some(value)),
        None if word.is_empty() => Ok(None),
        None => {
            let words: Vec<&str> = choices.iter().map(|&(known, _)| known).collect();
            Err(invalid(format!(
                "{field} is {}; it must be one of: {}",
                quoted(word),
                words.join(", ")
            )))
        }
    }
}
