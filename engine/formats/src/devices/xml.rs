//! The elements of an XML file that describe devices, with their nesting.

use quick_xml::Reader;
use quick_xml::events::Event;

use crate::Error;

const MAX_DEPTH: usize = 64;
const MAX_ELEMENTS: usize = 1 << 20;

pub(crate) struct Element<'a> {
    pub(crate) name: &'static str,
    /// The nearest kept element round it.
    pub(crate) parent: Option<usize>,
    start: quick_xml::events::BytesStart<'a>,
    pub(crate) text: String,
}

impl Element<'_> {
    /// In lower case. Empty if it has none.
    pub(crate) fn get(&self, attribute: &str) -> String {
        self.as_written(attribute).to_lowercase()
    }

    pub(crate) fn as_written(&self, attribute: &str) -> String {
        let found = self.start.try_get_attribute(attribute).ok().flatten();
        found.map_or(String::new(), |found| found.value.trim().into())
    }
}

/// In the order of the file.
pub(crate) struct Elements<'a>(pub(crate) Vec<Element<'a>>);

impl<'a> Elements<'a> {
    /// Keeps those with one of these names.
    pub(crate) fn read(text: &'a str, names: &[&'static str]) -> Result<Self, Error> {
        let mut reader = Reader::from_str(text);
        let mut elements: Vec<Element> = Vec::new();
        // For each open element, the nearest that is kept.
        let mut open: Vec<Option<usize>> = Vec::new();
        loop {
            let event = reader.read_event().map_err(|error| {
                let before = &text.as_bytes()[..text.len().min(reader.error_position() as usize)];
                let line = 1 + memchr::memchr_iter(b'\n', before).count();
                Error::at(line as u64, format!("not valid XML: {error}"))
            })?;
            let parent = open.last().copied().flatten();
            let has_content = matches!(event, Event::Start(_));
            match event {
                _ if open.len() > MAX_DEPTH || elements.len() > MAX_ELEMENTS => {
                    return Err(Error(format!(
                        "the XML passes the limit of {MAX_ELEMENTS} elements, or {MAX_DEPTH} deep"
                    )));
                }
                Event::Start(start) | Event::Empty(start) => {
                    let name =
                        names.iter().find(|name| start.name().as_ref().eq_ignore_ascii_case(name));
                    let own = name.map(|_| elements.len());
                    elements.extend(name.map(|&name| Element {
                        name,
                        parent,
                        start,
                        text: String::new(),
                    }));
                    open.extend(has_content.then_some(own.or(parent)));
                }
                Event::Text(words) if !words.trim().is_empty() => {
                    parent.into_iter().for_each(|own| elements[own].text += &words)
                }
                Event::End(_) => drop(open.pop()),
                Event::Eof if open.is_empty() => return Ok(Self(elements)),
                Event::Eof => return Err(Error("the XML is cut short".into())),
                _ => {}
            }
        }
    }

    /// An element's number, and then those of the elements round it.
    pub(crate) fn outwards(&self, element: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(element), |&own| self.0[own].parent)
    }

    /// An element's number, and then those of the elements inside it.
    pub(crate) fn inwards(&self, element: usize) -> impl Iterator<Item = usize> + '_ {
        (element..self.0.len())
            .take_while(move |&own| self.outwards(own).any(|outer| outer == element))
    }

    /// How many elements are round both.
    pub(crate) fn shared_depth(&self, one: usize, other: usize) -> usize {
        let round_other: Vec<usize> = self.outwards(other).collect();
        self.outwards(one).filter(|outer| round_other.contains(outer)).count()
    }
}
