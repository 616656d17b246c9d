//! Replies drawn for people: the dashboard's pages, the command's report, and plots.
//!
//! All markup is made by `maud`, which escapes every value. No page has a script or refers to
//! another host.

mod address;
mod chart;
mod forms;
mod latency;
mod lists;
mod machine;
mod overview;
mod page;
mod placement;
mod reference;
mod rules;
pub mod savings;
mod versions;
mod words;

pub use address::Address;
pub use forms::{Choices, FORM_SECONDS, place_form, sign_in};
pub use latency::latency_against_load;
pub use machine::devices::{GPU_HEADINGS, gpu_rows, other_nics};
pub use machine::{MachineView, host_rows, machines, node_in_words, speeds};
pub use overview::{overview, overview_without_store};
pub use page::{ICON, Page, Visitor, failure};
pub use placement::{
    Downloads, MODEL_NOTE, PlacementPage, placement, placements, telling_gap, unstored_placement,
};
pub use reference::reference;
pub use rules::{CALL_FIELDS, RuleSetView, decision_in_words, no_difference, rule_sets};
pub use versions::{HISTORY_FIELD, Versions};
pub use words::seconds;
