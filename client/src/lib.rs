//! A client for the rankwise daemon, over gRPC.
//!
//! ```no_run
//! # async fn example() -> Result<(), rankwise::Error> {
//! use rankwise::{Client, v1};
//!
//! let client = Client::connect("127.0.0.1:7447").await?;
//! let request = v1::PlaceRequest {
//!     machine: "fat-tree".into(),
//!     traffic_name: "droplets".into(),
//!     ..Default::default()
//! };
//! let placement = client.place(request).await?;
//! println!("rank 0 runs on core {} of {}", placement.cores[0], placement.hosts[0]);
//! # Ok(())
//! # }
//! ```
//!
//! Messages gain fields in later releases, so build them with `..Default::default()`.

mod client;
mod error;
mod local_rules;
mod networks;
mod rules;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use local_rules::{Choice, CollectiveRules, LocalRules};
pub use rules::Watch;

/// The API's messages.
pub mod v1 {
    pub use rankwise_proto::v1::{
        BoxShape, Condition, Congestion, CoordinatesRequest, Cutoffs, DecideRequest, Decision, Decisions,
        DeleteRuleSetRequest, DiffRequest, FactRange, Fifo, FifoMap, FifoPair, FifoRequest, File, Finding, HostPair,
        HostShare, LaunchFile, Layout, Level, LevelShare, Link, LinkLoad, LinkLoadRequest, LinkLoads, LinkModel,
        Location, Locations, Machine, Network, NetworkLoad, Node, NodeSelection, NodeSelectionRequest, NodeSummary,
        NodeType, PlaceRequest, Placement, PlacementScore, PutMachineRequest, PutRuleSetRequest, PutTrafficRequest,
        Query, Ranks, RanksRequest, Region, RollBackRequest, Route, Routes, RoutesRequest, Rule, RuleDiff,
        RuleDifference, RuleFile, RuleFileRequest, RuleGraph, RuleSet, Scalar, ScoreRequest, Select, SimulatedMessage,
        Simulation, SimulationRequest, StoredMachine, StoredRuleSet, StoredTraffic, Switch, SwitchGraph, SwitchLevel,
        Synthetic, Tori, Torus, TorusIsland, Traffic, Tree, Version, WatchRequest, WhatIf, WhatIfRequest, network,
        scalar,
    };
}
