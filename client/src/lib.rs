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

pub use client::Client;
pub use error::{Error, ErrorKind};

/// The API's messages.
pub mod v1 {
    pub use rankwise_proto::v1::{
        File, Level, LevelShare, Machine, Network, Node, PlaceRequest, Placement, PlacementScore, PutMachineRequest,
        PutTrafficRequest, ScoreRequest, StoredMachine, StoredTraffic, Torus, Traffic, Tree, Version, network,
    };
}
