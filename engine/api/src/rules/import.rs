use rankwise_formats::Text;
use rankwise_formats::rules::{Fault, mpich_json, ompi_classic, ompi_json};
use rankwise_proto::{RULES_BODY_LIMIT, v1};
use rankwise_rules::{Family, Findings, Library, MAX_RANKS, RuleSet};

use super::{Format, Rules, Target, located, native};
use crate::{Control, Error, invalid, memory_estimates};

const ERRORS_IN_A_REFUSAL: usize = 5;

/// What came of checking a file. There are rules only if there is no error.
pub struct Checked {
    pub rules: Option<Rules>,
    pub findings: Vec<v1::Finding>,
}

impl Checked {
    /// The rules, or the errors as one.
    pub fn accepted(self) -> Result<Rules, Error> {
        self.rules.ok_or_else(|| {
            let errors: Vec<_> = self
                .findings
                .iter()
                .filter(|finding| finding.severity == "error")
                .map(located)
                .collect();
            let more = if errors.len() > ERRORS_IN_A_REFUSAL {
                "\n`rankwise rules check` lists the rest"
            } else {
                ""
            };
            // A warning often names the cause of an error further down.
            let first_warning = self.findings.iter().find(|finding| finding.severity == "warning");
            let hint = first_warning
                .map_or(String::new(), |warning| format!("\nwarning: {}", located(warning)));
            invalid(format!(
                "{}{more}{hint}",
                errors[..errors.len().min(ERRORS_IN_A_REFUSAL)].join("\n")
            ))
        })
    }
}

/// Fails only for a fault of the request. The faults of its file are findings.
pub fn check(request: &v1::PutRuleSetRequest) -> Result<Checked, Error> {
    check_within(request, &Control::default())
}

/// The same within a budget of memory.
pub fn check_within(request: &v1::PutRuleSetRequest, control: &Control) -> Result<Checked, Error> {
    let text = decoded(&request.content);
    memory_estimates::parsing(text.as_deref().unwrap_or_default(), control)?;
    let format = Format::named(&request.format)?;
    let library = Some(request.library.as_str())
        .filter(|name| !name.is_empty())
        .map(Library::parse)
        .transpose()?;
    let mut findings = Findings::default();
    let mut rules =
        read(request, text, format, library, &mut findings).unwrap_or_else(|(line, cause)| {
            findings.error(line, cause);
            None
        });
    if let Some(rules) = &rules {
        rules.claim_analysis(None, rules.max_comm_size, control)?;
        rankwise_rules::check(&rules.set, &mut findings);
        if rules.base.is_none() && !findings.has_errors() {
            rules.try_export(None, &mut findings);
        }
    }
    rules.take_if(|_| findings.has_errors());
    let findings = to_wire(&findings);
    Ok(Checked {
        rules: rules.map(|rules| Rules { findings: findings.clone(), ..rules }),
        findings,
    })
}

/// A call on which the library would crash under an exported file.
pub fn first_crash(library: Library, content: &str) -> Option<String> {
    let read = || mpich_json::read(content.as_bytes(), library, false, &mut Findings::default());
    let set = (library.family() == Family::Mpich).then(read)??;
    let mut findings = Findings::default();
    rankwise_rules::check_alone(&set, &mut findings);
    findings.iter().next().map(|finding| finding.message.clone())
}

fn to_wire(findings: &Findings) -> Vec<v1::Finding> {
    let finding = |found: &rankwise_rules::Finding| v1::Finding {
        severity: ["error", "warning", "note"][found.severity as usize].into(),
        line: found.line,
        message: found.message.clone(),
    };
    findings.iter().map(finding).collect()
}

fn read(
    request: &v1::PutRuleSetRequest,
    text: Result<Vec<u8>, Error>,
    format: Option<Format>,
    library: Option<Library>,
    findings: &mut Findings,
) -> Result<Option<Rules>, Fault> {
    let whole_file = |error: Error| (0, error.to_string());
    let bytes = &request.content[..];
    let text = text.map_err(whole_file)?;
    if text.trim_ascii().is_empty() {
        return Err((0, "the file is empty".into()));
    }
    let format = format.map_or_else(|| Format::of(&text), Ok)?;
    let mut base = request.base.clone();
    let mut max_comm_size = request.max_comm_size;
    let named = library.unwrap_or(format.usual_library());
    format.check_family(named).map_err(whole_file)?;
    let set: Option<RuleSet> = match format {
        Format::Native => {
            let mut wire = native::read(&text)?;
            wire.library = library.map_or(wire.library, |library| library.to_string());
            base = base.or(wire.base.take());
            max_comm_size = max_comm_size.or(wire.max_comm_size);
            Some(native::from_wire(&wire)?)
        }
        _ if bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes) != text => {
            return Err((
                0,
                format!("{named} reads only plain text; unzip the file, or save it as UTF-8"),
            ));
        }
        Format::OmpiClassic if text.trim_ascii_start().starts_with(b"{") => {
            return Err((1, "this is JSON, and not a classic file".into()));
        }
        Format::OmpiClassic => ompi_classic::read(bytes, named, findings),
        Format::OmpiJson => ompi_json::read(bytes, named, findings),
        Format::MpichJson => mpich_json::read(bytes, named, base.is_some(), findings),
    };
    if base.is_some() && set.as_ref().is_some_and(|set| set.library().family() == Family::OpenMpi) {
        return Err((0, "a base is for MPICH; Open MPI falls back on its own choices".into()));
    }
    check_largest(max_comm_size).map_err(whole_file)?;
    Ok(set.map(|set| Rules { set, format, base, max_comm_size, findings: Vec::new() }))
}

fn decoded(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    crate::json::read_whole(Text::open(bytes)?, RULES_BODY_LIMIT)
}

pub(super) fn check_largest(max_comm_size: Option<u32>) -> Result<(), Error> {
    match max_comm_size {
        Some(size) if !(2..=MAX_RANKS).contains(&size.into()) => {
            Err(invalid(format!("max_comm_size is {size}; it must be from 2 to {MAX_RANKS}")))
        }
        _ => Ok(()),
    }
}

impl Rules {
    /// Pins the set to a stored base, which `reference` names as NAME@VERSION.
    pub fn over(mut self, base: &Self, reference: String) -> Result<Self, Error> {
        base.check_is_base(&reference)?;
        self.base = Some(reference);
        let mut findings = Findings::default();
        self.try_export(Some(base), &mut findings);
        self.findings.extend(to_wire(&findings));
        Ok(self)
    }

    /// The admin should hear now, and not from a job, that the library cannot be given this set.
    fn try_export(&self, base: Option<&Self>, findings: &mut Findings) {
        let library = self.set.library();
        let target =
            Target { format: Format::read_by(library), library, max_comm_size: self.max_comm_size };
        match (library.family(), base) {
            (Family::Generic, _) => {}
            (_, None) if self.needs_base(library) => findings.note(
                0,
                "the set has no base, so `rankwise exec` and `run` lay it over the tree of each \
                 job's own MPICH; `rules get` needs a base",
            ),
            (family, base) => match self.export(&target, base) {
                Err(cause) => findings.warn(
                    0,
                    format!("as it stands, the set cannot be given to {library}: {cause}"),
                ),
                Ok(_) if family == Family::Mpich && base.is_none() => {
                    rankwise_rules::check_alone(&self.set, findings)
                }
                Ok(_) => {}
            },
        }
    }
}
