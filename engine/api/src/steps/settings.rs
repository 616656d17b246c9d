//! A machine's settings for the hook.

use rankwise_proto::v1;

use super::check_word;
use crate::choice::choose;
use crate::{Error, invalid};

const USUAL_LEAST_SAVING: f64 = 0.01;
const MAX_PARTITIONS: usize = 1000;

/// Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Off,
    Observe,
    On,
}

impl Mode {
    const NAMES: [(&str, Self); 3] =
        [("off", Self::Off), ("observe", Self::Observe), ("on", Self::On)];

    /// Any other word means `off`, so that a later release's mode, or a typing error, moves no rank.
    pub fn named(word: &str) -> Self {
        choose("mode", word.trim(), &Self::NAMES).ok().flatten().unwrap_or(Self::Off)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, PartialEq)]
pub struct Settings(pub v1::HookSettings);

impl Default for Settings {
    fn default() -> Self {
        Self(v1::HookSettings {
            mode: Mode::Off.name().into(),
            least_saving: USUAL_LEAST_SAVING,
            ..Default::default()
        })
    }
}

impl Settings {
    pub fn mode(&self, partition: &str) -> Mode {
        Mode::named(self.0.partitions.get(partition).unwrap_or(&self.0.mode))
    }

    pub fn to_reply(&self, partition: &str) -> v1::Mode {
        v1::Mode { mode: self.mode(partition).name().into(), settings: Some(self.0.clone()) }
    }

    pub fn changed(&self, request: &v1::SetModeRequest) -> Result<Self, Error> {
        let v1::SetModeRequest { partition, mode, control_share, least_saving, .. } = request;
        check_word("partition", partition)?;
        let mut settings = self.0.clone();
        let [off, observe, on] = Mode::NAMES.map(|(name, _)| (name, Some(name)));
        match (choose("mode", mode, &[off, observe, on, ("inherit", None)])?, &partition[..]) {
            (None, _) => {}
            (Some(None), "") => return Err(invalid("only a partition can inherit a mode")),
            (Some(None), _) => drop(settings.partitions.remove(partition)),
            (Some(Some(mode)), "") => settings.mode = mode.into(),
            (Some(Some(mode)), _) => {
                drop(settings.partitions.insert(partition.into(), mode.into()))
            }
        }
        if settings.partitions.len() > MAX_PARTITIONS {
            return Err(invalid(format!("at most {MAX_PARTITIONS} partitions can have a mode")));
        }
        for (field, given, own) in [
            ("control_share", control_share, &mut settings.control_share),
            ("least_saving", least_saving, &mut settings.least_saving),
        ] {
            let Some(share) = *given else { continue };
            if !partition.is_empty() {
                return Err(invalid(format!(
                    "{field} holds for the whole machine; name no partition"
                )));
            }
            if !(0.0..=1.0).contains(&share) {
                return Err(invalid(format!("{field} is {share}; it must be from 0 to 1")));
            }
            *own = share;
        }
        Ok(Self(settings))
    }

    pub fn summary(&self) -> String {
        let v1::HookSettings { mode, partitions, control_share, least_saving } = &self.0;
        let own = partitions.iter().map(|(partition, mode)| format!(", {mode} in {partition}"));
        let percent = |share: &f64| (1e4 * share).round() / 100.0;
        format!(
            "{mode}{}; {}% of steps are controls; a step must save {}%",
            own.collect::<String>(),
            percent(control_share),
            percent(least_saving)
        )
    }
}
