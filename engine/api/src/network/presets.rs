use rankwise_proto::v1;
use rankwise_topology::bgq;

use crate::choice::choose;
use crate::{DescribedMachine, Error, invalid};

/// No stored name has a colon.
pub const PRESET_PREFIX: &str = "preset:";

/// The machine that a reference such as `preset:mira` names; `None` for any other kind of
/// reference.
pub fn preset(reference: &str) -> Option<Result<DescribedMachine, Error>> {
    let name = reference.strip_prefix(PRESET_PREFIX)?;
    let shape = choose("the preset", name, &bgq::PRESETS)
        .and_then(|shape| shape.ok_or_else(|| invalid("name a preset")));
    Some(shape.map(|shape| block(&name.to_ascii_lowercase(), shape)))
}

pub fn list_presets() -> v1::PresetList {
    let describe =
        |(name, shape)| block(name, shape).to_reply(&format!("{PRESET_PREFIX}{name}"), 0);
    v1::PresetList { presets: bgq::PRESETS.map(describe).into() }
}

fn block(name: &str, shape: [u32; 5]) -> DescribedMachine {
    let torus = v1::Torus {
        dims: shape.into(),
        wrap: bgq::usual_wraps(shape).into(),
        hop_cost: Some(10.0),
        ..Default::default()
    };
    let description = v1::Machine {
        name: name.into(),
        network: Some(v1::Network { kind: Some(v1::network::Kind::Torus(torus)), dragonfly: None }),
        node: Some(v1::Node {
            levels: vec![v1::Level {
                name: "core".into(),
                count: 16,
                cost: Some(1.0),
                ..Default::default()
            }],
            ..Default::default()
        }),
        ..Default::default()
    };
    DescribedMachine::new(description).expect("the presets are valid")
}
