//! Replies drawn for people: the dashboard's pages, the command's report, and plots.
//!
//! All markup is made by `maud`, which escapes every value. No page has a script or refers to
//! another host.

mod chart;
mod forms;
mod latency;
mod machine;
mod overview;
mod page;
mod placement;
mod reference;
mod rules;
pub mod savings;
mod words;

pub use forms::{Choices, place_form, sign_in};
pub use latency::latency_against_load;
pub use machine::devices::{GPU_HEADINGS, gpu_rows, other_nics};
pub use machine::speeds;
pub use machine::{machine, machines};
pub use overview::{overview, overview_without_store};
pub use page::{Page, Visitor, failure};
pub use placement::MODEL_NOTE;
pub use placement::{Downloads, placement, placements, telling_gap};
pub use reference::reference;
pub use rules::{rule_set, rule_sets};
pub use words::seconds;
