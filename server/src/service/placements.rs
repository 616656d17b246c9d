//! Placing, scoring and selecting.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use prost::Message;
use rankwise_api::{self as api, Control, JobTraffic, Lease};
use rankwise_proto::v1;
use sha2::{Digest, Sha256};

use super::Service;
use crate::access::{Caller, Role};
use crate::catalog::Found;
use crate::error::{Error, Result};
use crate::single_flight::Key;
use crate::statistics::Finished;
use crate::time;

/// A request up to this size is hashed where it is, off any pool.
const SMALL_REQUEST: usize = 256 << 10;
/// And a reply of up to so many ranks is copied there.
const SMALL_REPLY: u32 = 4096;

/// A rank in a reply, and again when that is encoded.
const RANK_BYTES: u64 = 160;

/// What one caller holds of a placement, until the reply is on its way.
#[derive(Default)]
pub(crate) struct Ticket {
    work: OnceLock<Weak<Control>>,
    reply_memory: OnceLock<Lease>,
    /// If absent, the wait in the queue counts against the request's time limit.
    longest_wait: Option<Duration>,
}

impl Ticket {
    /// For a person, who wants a whole search or none.
    pub(crate) fn waiting_at_most(wait: Duration) -> Self {
        Self { longest_wait: Some(wait), ..Self::default() }
    }

    pub(crate) fn progress(&self) -> f64 {
        self.work.get().map_or(0.0, |work| work.upgrade().map_or(1.0, |control| control.progress()))
    }
}

impl Service {
    /// A user's search may not hold a place on the pool for as long as it likes.
    pub(super) fn time_limit(&self, caller: &Caller, asked: Option<f64>) -> Option<f64> {
        let longest = self.policy.user_time_limit.as_secs_f64();
        match asked {
            _ if caller.role() != Some(Role::User) => asked,
            Some(asked) if asked > longest => Some(longest),
            _ => asked.or(Some(longest)),
        }
    }

    pub(crate) async fn place(
        &self,
        caller: &Caller,
        mut request: v1::PlaceRequest,
        ticket: &Ticket,
    ) -> Result<v1::Placement> {
        let started = Instant::now();
        request.time_limit_seconds = self.time_limit(caller, request.time_limit_seconds);
        let Found { document, name, version: machine_version } =
            self.machine_of(&request.machine, request.inline_machine.clone()).await?;
        let (stored, traffic_name, traffic_version) =
            self.stored_traffic(caller, &request.traffic_name).await?;
        let longest_wait = ticket.longest_wait;
        let (key, mut request) = keyed(
            v1::PlaceRequest { machine: name, traffic_name, ..request },
            [machine_version, traffic_version, longest_wait.is_some().into()],
        )
        .await?;
        let pool = Arc::clone(&self.pool);
        let (flight, was_shared) = self.placing.join(key, async move |control| {
            // Time in the queue counts against the limit, so a job that waited long does not also
            // search long.
            if longest_wait.is_none() {
                api::start_time_limit(request.time_limit_seconds, &control)?;
            }
            let work = move |control: &Control| {
                let mut traffic =
                    JobTraffic::new(stored, request.traffic.take(), &request.pattern)?;
                let placement = api::place(document.cluster(), &mut traffic, &request, control)?;
                let traffic = traffic.build(request.rank_count, control)?;
                let reply = v1::Placement { machine_version, traffic_version, ..placement };
                Ok(Arc::new(Finished {
                    machine: document,
                    traffic,
                    request,
                    reply,
                    detail: OnceLock::new(),
                }))
            };
            pool.run_within(longest_wait.unwrap_or(Duration::MAX), control, work).await
        });
        ticket.work.get_or_init(|| Arc::downgrade(&flight.control));
        let finished = flight.outcome().await?;
        drop(flight);
        // The work's claim covered one reply. Each caller who joined needs room for a copy.
        let files: usize = finished.reply.files.iter().map(|file| 2 * file.content.len()).sum();
        let memory = ticket.reply_memory.get_or_init(|| self.memory.lease());
        let bytes = RANK_BYTES * finished.reply.hosts.len() as u64 + files as u64;
        if was_shared {
            memory.claim(bytes)?
        } else {
            memory.add(bytes)
        }
        let summary = v1::PlacementSummary {
            created: time::to_text(time::now_ms()),
            caller: caller.name().into(),
            seconds: started.elapsed().as_secs_f64(),
            ..api::summarise(&finished.request, &finished.reply)
        };
        self.statistics.placed(&summary, was_shared);
        let is_small = summary.rank_count <= SMALL_REPLY;
        let id = self.recorder.record(summary, &finished);
        let copy = move || v1::Placement { id, ..finished.reply.clone() };
        if is_small {
            Ok(copy())
        } else {
            tokio::task::spawn_blocking(copy).await.map_err(Error::internal)
        }
    }

    pub(crate) async fn score(
        &self,
        caller: &Caller,
        mut request: v1::ScoreRequest,
    ) -> Result<v1::PlacementScore> {
        let Found { document, version: machine_version, .. } =
            self.machine_of(&request.machine, request.inline_machine.take()).await?;
        let (stored, _, traffic_version) =
            self.stored_traffic(caller, &request.traffic_name).await?;
        let work = move |control: &Control| {
            let mut traffic = JobTraffic::new(stored, request.traffic.take(), &request.pattern)?;
            let score = api::score(document.cluster(), &mut traffic, &request, control)?;
            Ok(v1::PlacementScore { machine_version, traffic_version, ..score })
        };
        self.pool.run(Arc::default(), work).await
    }

    pub(crate) async fn select_nodes(
        &self,
        mut request: v1::NodeSelectionRequest,
    ) -> Result<v1::NodeSelection> {
        let Found { document, version: machine_version, .. } =
            self.machine_of(&request.machine, request.inline_machine.take()).await?;
        // A scheduler waits for this, so on a machine of a usual size it does not queue behind
        // placements.
        let pool = if document.is_quick_to_select() { &self.look_ups } else { &*self.pool };
        let work = move |control: &Control| {
            Ok(v1::NodeSelection {
                machine_version,
                ..api::select_nodes(document.cluster(), &request, control)?
            })
        };
        pool.run(Arc::default(), work).await
    }
}

/// The request's names are the stored ones. `marks` are their versions, and all else that must be equal for
/// two callers to share the work.
async fn keyed(request: v1::PlaceRequest, marks: [u32; 3]) -> Result<(Key, v1::PlaceRequest)> {
    let is_small = request.encoded_len() <= SMALL_REQUEST;
    let hash = move || {
        let marks = marks.map(u32::to_le_bytes);
        (
            Sha256::new()
                .chain_update(marks.as_flattened())
                .chain_update(request.encode_to_vec())
                .finalize()
                .into(),
            request,
        )
    };
    if is_small {
        Ok(hash())
    } else {
        tokio::task::spawn_blocking(hash).await.map_err(Error::internal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::{Origin, Proof};

    #[tokio::test]
    async fn those_who_share_a_placement_each_need_room_for_its_reply() {
        let (service, _folder) =
            crate::open_for_test(&["--memory", "24MiB", "--keep-size", "0"]).await;
        let caller = service
            .policy
            .identify(Proof::None, &Default::default(), service.tokens(), Origin::new(None))
            .unwrap();
        let machine = "preset:midplane".into();
        let pattern = "ring:8192".into();
        let request = v1::PlaceRequest { machine, pattern, ..Default::default() };
        let tickets = [(); 40].map(|()| Ticket::default());
        let calls = tickets.iter().map(|ticket| service.place(&caller, request.clone(), ticket));
        let served = futures_util::future::join_all(calls).await.iter().flatten().count();
        assert!((2..=20).contains(&served), "{served}");
    }
}
