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

mod admin;
mod client;
mod error;
mod local_rules;
mod networks;
mod replicas;
mod rules;
mod statistics;
mod steps;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use local_rules::{Choice, CollectiveRules, LocalRules};
pub use replicas::ConnectOptions;
pub use rules::Watch;

/// The API's messages.
pub mod v1 {
    pub use rankwise_proto::v1::{
        AddComparisonRequest, AuditEntry, AuditLog, AuditRequest, BackupPage, BackupRecord,
        Bottleneck, BoxShape, CartesianTopology, Comparison, Condition, Congestion,
        CoordinatesRequest, CreateTokenRequest, Cutoffs, DaemonState, DecideRequest, Decision,
        DecisionCount, Decisions, DeleteRuleSetRequest, DeleteStepsRequest, DeletedSteps,
        DiffRequest, Dragonfly, Exchange, ExpireTokenRequest, FactRange, FetchCount, Fifo, FifoMap,
        FifoPair, FifoRequest, File, FileWarning, Finding, Gpu, Grid, GridAxis, GroupLinks,
        HookSettings, HostDescription, HostDistance, HostPair, HostRequest, HostShare,
        HostSwitches, Identity, Latency, LaunchFile, Launched, Layout, Level, LevelShare, Link,
        LinkLoad, LinkLoadRequest, LinkLoads, LinkModel, ListRequest, Location, Locations, Machine,
        MeasuredSaving, Mode, ModeRequest, Network, NetworkLoad, NewToken, Nic, Node,
        NodeSelection, NodeSelectionRequest, NodeSummary, NodeType, OtherCables, PairedTimes,
        PlaceRequest, Placement, PlacementFileRequest, PlacementList, PlacementRecord,
        PlacementScore, PlacementSummary, PlanStepRequest, PredictedSaving, PutMachineRequest,
        PutRuleSetRequest, PutTrafficRequest, Query, Quota, RankDevices, Ranks, RanksRequest,
        Recording, Region, RestoreRequest, Restored, RollBackRequest, Route, Routes, RoutesRequest,
        Rule, RuleDiff, RuleDifference, RuleFile, RuleFileRequest, RuleGraph, RuleMap,
        RuleMapRequest, RuleMapRow, RuleMapSpan, RuleSet, Saving, Savings, Scalar, ScoreRequest,
        Select, SetModeRequest, SimulatedMessage, Simulation, SimulationRequest, Stats,
        StatsPeriod, StatsRequest, Step, StepList, StepPlan, StepsRequest, StoredMachine,
        StoredRuleSet, StoredTraffic, Switch, SwitchGraph, SwitchLevel, Synthetic, Token, Tori,
        Torus, TorusIsland, Traffic, TrafficDescription, TrafficPicture, Tree, Version,
        WatchRequest, WhatIf, WhatIfRequest, network, scalar,
    };
}
