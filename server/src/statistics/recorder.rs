//! Takes each placement's record to the store, after its caller has had the answer.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use prometheus_client::metrics::counter::Counter;
use prost::Message;
use rankwise_api::{Budget, Control, DescribedMachine, Lease, Placed, Traffic, record_id};
use rankwise_proto::v1;
use tokio::sync::{mpsc, watch};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::options::KeepOptions;
use crate::pool::Pool;
use crate::store::{Beyond, PlacementRow};

const MAX_WAITING: usize = 10_000;
const MAX_PER_WRITE: usize = 64;
const PRUNE_EVERY: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// A rank's host, core and CPUs in a reply.
const RANK_BYTES: u64 = 96;

/// A placement with all that it came from.
pub(crate) struct Finished {
    pub(crate) machine: Arc<DescribedMachine>,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) request: v1::PlaceRequest,
    pub(crate) reply: v1::Placement,
    /// The picture and the mapping as they are stored, made once for all who shared the placement.
    pub(crate) detail: OnceLock<(Vec<u8>, Vec<u8>)>,
}

struct Entry {
    summary: v1::PlacementSummary,
    /// With its part of the backlog's memory.
    detail: Option<(Arc<Finished>, Lease)>,
}

/// By id, the summaries of the records that are on their way to the store.
type Waiting = BTreeMap<String, v1::PlacementSummary>;

pub(crate) struct Recorder {
    /// `None` if nothing is kept.
    queue: Option<mpsc::Sender<Entry>>,
    backlog: Arc<Budget>,
    room: u64,
    waiting: watch::Sender<Waiting>,
    dropped: Counter,
}

/// `None` if it is no id. One from a clock that is ahead has no age yet.
pub(crate) fn age_of(id: &str) -> Option<Duration> {
    Some(record_id::moment_of(id)?.elapsed().unwrap_or_else(|ahead| ahead.duration()))
}

/// The lowest id of a record that is no older than this.
pub(crate) fn first_id_within(age: Duration) -> String {
    record_id::at(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH), 0)
}

impl Recorder {
    /// Records that wait for the store may hold a sixth as much again as `memory`.
    pub(crate) fn start(
        catalog: Arc<Catalog>,
        keep: KeepOptions,
        memory: Arc<Budget>,
        dropped: Counter,
    ) -> Self {
        let (sender, entries) = mpsc::channel(MAX_WAITING);
        let waiting = watch::Sender::default();
        let backlog = Budget::new(memory.limit() / 6);
        let room = keep.keep_size.0;
        tokio::spawn(write_all(
            catalog,
            keep,
            Pool::new(1, None, 1, memory).in_background(),
            entries,
            (waiting.clone(), dropped.clone()),
        ));
        Self { queue: (room > 0).then_some(sender), backlog, room, waiting, dropped }
    }

    /// The record's id; empty if there will be none. It never waits.
    pub(crate) fn record(&self, summary: v1::PlacementSummary, finished: &Arc<Finished>) -> String {
        let Some(queue) = &self.queue else { return String::new() };
        let Ok(place) = queue.try_reserve() else {
            self.dropped.inc();
            return String::new();
        };
        let id = record_id::at(SystemTime::now(), getrandom::u32().unwrap_or(0));
        let lease = self.backlog.lease();
        let ranks = u64::from(summary.rank_count);
        let traffic = finished.traffic.size_in_bytes() as u64;
        let held = RANK_BYTES * ranks + traffic + finished.request.encoded_len() as u64;
        // A mapping that could never be kept is not worth drawing.
        let detail = (ranks <= self.room && lease.claim(held).is_ok())
            .then(|| (Arc::clone(finished), lease));
        let summary = v1::PlacementSummary { id: id.clone(), ..summary };
        self.waiting.send_modify(|waiting| drop(waiting.insert(id.clone(), summary.clone())));
        place.send(Entry { summary, detail });
        id
    }

    /// Up to `limit` of the records that may not be in the store yet, from the nearest on.
    pub(crate) fn waiting(&self, start: &Beyond, limit: usize) -> Vec<v1::PlacementSummary> {
        let waiting = self.waiting.borrow();
        let id = start.id.clone();
        let summary = |(_, summary): (&String, &v1::PlacementSummary)| summary.clone();
        match start.is_newer {
            true => waiting.range((Excluded(id), Unbounded)).take(limit).map(summary).collect(),
            false => waiting.range(..id).rev().take(limit).map(summary).collect(),
        }
    }

    /// Returns once this record, or for `None` every record, is no longer on its way to the store.
    pub(crate) async fn settle(&self, id: Option<&str>) {
        let is_written =
            |waiting: &Waiting| id.map_or(waiting.is_empty(), |id| !waiting.contains_key(id));
        let _ = self.waiting.subscribe().wait_for(is_written).await;
    }
}

async fn write_all(
    catalog: Arc<Catalog>,
    keep: KeepOptions,
    pool: Pool,
    mut entries: mpsc::Receiver<Entry>,
    (waiting, dropped): (watch::Sender<Waiting>, Counter),
) {
    let store = &catalog.store;
    let room = keep.keep_size.0;
    let mut timer = tokio::time::interval(PRUNE_EVERY.min(keep.keep_for));
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut unpruned = 0;
    loop {
        let mut batch = Vec::new();
        let is_due = tokio::select! {
            1.. = entries.recv_many(&mut batch, MAX_PER_WRITE) => false,
            _ = timer.tick() => true,
        };
        let mut rows = Vec::new();
        for entry in batch {
            rows.push(encode(entry, &pool, room).await);
        }
        dropped.inc_by(rows.iter().filter(|row| row.detail.is_none()).count() as u64);
        while !rows.is_empty() && store.add_placements(&rows).await.map_err(Error::from).is_err() {
            tokio::time::sleep(RETRY_EVERY).await;
        }
        unpruned += rows
            .iter()
            .map(|row| {
                row.summary.len() + row.detail.as_ref().map_or(0, |(a, b)| a.len() + b.len())
            })
            .sum::<usize>();
        // Pruning reads every row's size, so it waits until a small part of the room is new.
        if is_due || unpruned as u64 > room / 64 {
            let oldest = first_id_within(keep.keep_for);
            if store.prune_placements(&oldest, room).await.map_err(Error::from).is_ok() {
                unpruned = 0;
            }
        }
        waiting.send_modify(|waiting| rows.iter().for_each(|row| drop(waiting.remove(&row.id))));
    }
}

async fn encode(Entry { summary, detail }: Entry, pool: &Pool, room: u64) -> PlacementRow {
    let mut row =
        PlacementRow { id: summary.id.clone(), summary: summary.encode_to_vec(), detail: None };
    let Some((finished, _lease)) = detail else { return row };
    let draw = move |control: &Control| {
        let Finished { machine, traffic, request, reply, detail } = &*finished;
        if let Some(made) = detail.get() {
            return Ok(made.clone());
        }
        let picture =
            Placed { cluster: machine.cluster(), request, reply }.picture(traffic, control)?;
        let placement = Some(v1::Placement { files: Vec::new(), ..reply.clone() });
        let mapping =
            v1::PlacementRecord { placement, request: Some(request.clone()), ..Default::default() };
        Ok(detail.get_or_init(|| (zip(&picture), zip(&mapping))).clone())
    };
    match pool.run(Arc::default(), draw).await {
        // One that is larger than the room would push out all the others, and then itself.
        Ok(detail) => {
            row.detail = Some(detail)
                .filter(|(picture, mapping)| (picture.len() + mapping.len()) as u64 <= room / 2)
        }
        Err(error) => tracing::warn!("placement {} is kept without its detail: {error}", row.id),
    }
    row
}

fn zip(message: &impl Message) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder
        .write_all(&message.encode_to_vec())
        .and_then(|()| encoder.finish())
        .expect("a vector takes any bytes")
}

pub(crate) fn unzip<M: Message + Default>(zipped: &[u8]) -> Result<M> {
    let mut bytes = Vec::new();
    GzDecoder::new(zipped).read_to_end(&mut bytes).map_err(Error::internal)?;
    M::decode(bytes.as_slice()).map_err(Error::internal)
}
