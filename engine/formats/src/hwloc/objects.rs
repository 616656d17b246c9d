//! Walks the nested objects of the file.

use std::cmp::Reverse;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use rankwise_topology::cpu_list::MAX_CPUS;
use rankwise_topology::{MAX_CORES, quoted};

use crate::Error;

const MAX_DEPTH: usize = 64;
const MAX_MEMORIES: usize = 1024;

/// Of kinds that part the same cores, the first gives the level its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Package,
    Numa,
    Die,
    Cache(Reverse<u8>),
    Group,
}

impl Kind {
    pub(super) fn name(self) -> String {
        match self {
            Self::Package => "socket".into(),
            Self::Numa => "numa".into(),
            Self::Die => "die".into(),
            Self::Cache(Reverse(level)) => format!("l{level}"),
            Self::Group => "group".into(),
        }
    }
}

pub(super) struct Core {
    /// The objects round it from the outermost, each with a number of its own.
    pub(super) path: Vec<(Kind, usize)>,
    pub(super) cpus: Vec<u32>,
}

/// Words of 32 bits from the lowest, and whether all bits beyond them are set.
pub(crate) struct Bitmap(Vec<u32>, bool);

impl Bitmap {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (words, is_endless) =
            text.strip_prefix("0xf...f").map_or((text, false), |rest| (rest, true));
        let word = |word: &str| match word.trim().trim_start_matches("0x") {
            "" => Ok(0),
            digits => u32::from_str_radix(digits, 16)
                .map_err(|_| format!("{} is not a set of CPUs", quoted(text))),
        };
        let words = words
            .split(',')
            .skip(usize::from(is_endless))
            .map(word)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Self(words.into_iter().rev().collect(), is_endless))
    }

    /// Those of its bits that are written out.
    pub(crate) fn cpus(&self) -> Vec<u32> {
        (0..MAX_CPUS.min(self.0.len().saturating_mul(32) as u32))
            .filter(|&cpu| self.has(cpu))
            .collect()
    }

    pub(super) fn has(&self, bit: u32) -> bool {
        self.0.get(bit as usize / 32).map_or(self.1, |word| word >> (bit % 32) & 1 == 1)
    }
}

#[derive(Default)]
pub(super) struct Objects {
    /// In logical order.
    pub(super) cores: Vec<Core>,
    /// The CPUs of each NUMA node.
    pub(super) memories: Vec<Bitmap>,
    /// The allowed ones.
    pub(super) numa_nodes: u32,
}

/// An element that is not yet closed.
enum Open {
    Holder(Kind, usize),
    /// With its place among the cores, once it has a CPU.
    Core(Option<usize>),
    Other,
}

#[derive(Default)]
struct Walk {
    found: Objects,
    open: Vec<Open>,
    objects: usize,
    allowed_cpus: Option<Bitmap>,
    allowed_memories: Option<Bitmap>,
}

impl Objects {
    pub(super) fn read(text: &str) -> Result<Self, Error> {
        let mut reader = Reader::from_str(text);
        let mut walk = Walk::default();
        let line = |at: u64| {
            1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..text.len().min(at as usize)]).count()
                as u64
        };
        loop {
            let event = reader.read_event().map_err(|error| {
                Error::at(line(reader.error_position()), format!("not valid XML: {error}"))
            })?;
            match &event {
                Event::Start(element) | Event::Empty(element) => {
                    let opened = walk
                        .enter(element)
                        .map_err(|cause| Error::at(line(reader.buffer_position()), cause))?;
                    walk.open.extend(matches!(event, Event::Start(_)).then_some(opened));
                }
                Event::End(_) => drop(walk.open.pop()),
                Event::Eof if !walk.open.is_empty() => {
                    return Err(Error("the XML is cut short".into()));
                }
                Event::Eof if walk.found.cores.is_empty() => {
                    return Err(Error("the file has no allowed CPU (PU)".into()));
                }
                Event::Eof => return Ok(walk.found),
                _ => {}
            }
        }
    }
}

impl Walk {
    fn enter(&mut self, element: &BytesStart) -> Result<Open, String> {
        let attribute = |name: &str| match element.try_get_attribute(name) {
            Ok(found) => Ok(found.map(|found| found.value.to_lowercase())),
            Err(error) => Err(format!("not valid XML: {error}")),
        };
        let bitmap = |name: &str| attribute(name)?.map(|text| Bitmap::parse(&text)).transpose();
        let os_index =
            || Ok::<_, String>(attribute("os_index")?.and_then(|index| index.parse::<u32>().ok()));
        match (self.open.len(), element.name().as_ref().to_lowercase().as_str()) {
            (0, "topology") if self.objects > 0 => {
                return Err("a second topology starts here; a file holds one".into());
            }
            (0, "topology") => return Ok(Open::Other),
            (0, other) => {
                return Err(format!(
                    "expected the <topology> that lstopo writes, found {}",
                    quoted(other)
                ));
            }
            (MAX_DEPTH.., _) => return Err(format!("nested deeper than the limit of {MAX_DEPTH}")),
            (_, "object") => self.objects += 1,
            _ => return Ok(Open::Other),
        }
        if self.objects == 1 {
            self.allowed_cpus = bitmap("allowed_cpuset")?;
            self.allowed_memories = bitmap("allowed_nodeset")?;
        }
        let kind = match attribute("type")?.unwrap_or_default().as_str() {
            "package" | "socket" => Kind::Package,
            "die" => Kind::Die,
            "group" => Kind::Group,
            "cache" if attribute("cache_type")?.as_deref() != Some("2") => {
                let depth = attribute("depth")?
                    .and_then(|depth| depth.parse().ok())
                    .filter(|depth| (1..=5).contains(depth));
                Kind::Cache(Reverse(depth.ok_or("a cache needs a depth from 1 to 5")?))
            }
            cache @ ("l1cache" | "l2cache" | "l3cache" | "l4cache") => {
                Kind::Cache(Reverse(cache.as_bytes()[1] - b'0'))
            }
            "core" => return Ok(Open::Core(None)),
            "numanode" if self.found.memories.len() == MAX_MEMORIES => {
                return Err(format!("more than the limit of {MAX_MEMORIES} NUMA nodes"));
            }
            "numanode" => {
                let allowed = self.allowed_memories.as_ref().zip(os_index()?);
                self.found.numa_nodes +=
                    u32::from(allowed.is_none_or(|(allowed, index)| allowed.has(index)));
                self.found.memories.extend(bitmap("cpuset")?);
                return Ok(Open::Other);
            }
            "pu" => {
                let cpu = os_index()?.filter(|&cpu| cpu < MAX_CPUS);
                return self
                    .add(cpu.ok_or_else(|| format!("a PU needs an os_index below {MAX_CPUS}"))?)
                    .map(|()| Open::Other);
            }
            _ => return Ok(Open::Other),
        };
        Ok(Open::Holder(kind, self.objects))
    }

    /// A CPU that is in no core is one.
    fn add(&mut self, cpu: u32) -> Result<(), String> {
        if self.allowed_cpus.as_ref().is_some_and(|allowed| !allowed.has(cpu)) {
            return Ok(());
        }
        let cores = &mut self.found.cores;
        let mut alone = None;
        let at = self
            .open
            .iter()
            .position(|open| matches!(open, Open::Core(_)))
            .unwrap_or(self.open.len());
        let (outside, inside) = self.open.split_at_mut(at);
        let place =
            if let Some(Open::Core(place)) = inside.first_mut() { place } else { &mut alone };
        let core = *place.get_or_insert_with(|| {
            let holder = |open: &Open| {
                if let &Open::Holder(kind, number) = open { Some((kind, number)) } else { None }
            };
            cores
                .push(Core { path: outside.iter().filter_map(holder).collect(), cpus: Vec::new() });
            cores.len() - 1
        });
        cores[core].cpus.push(cpu);
        if cores.len() > MAX_CORES as usize {
            Err(format!("more than the limit of {MAX_CORES} cores"))
        } else {
            Ok(())
        }
    }
}
