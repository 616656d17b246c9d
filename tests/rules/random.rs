//! Seeded sets, and queries that lie on their edges.

use rankwise_api::rules::{Collective, Library, tune};
use serde_json::{Value, json};

const RANKS: [i64; 8] = [2, 3, 4, 5, 8, 12, 16, 24];
const SIZES: [i64; 9] = [0, 1, 2, 7, 64, 100, 768, 4096, 1 << 20];
const FLAGS: [&str; 7] = [
    "data_contiguous",
    "nonzero_root",
    "commutative",
    "in_place",
    "node_consecutive",
    "built_in_op",
    "inter_communicator",
];

pub(crate) struct Random(rand_mt::Mt64);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(rand_mt::Mt64::new(seed))
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        (self.0.next_u64() % end as u64) as usize
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// A native set with a graph for each of `collectives`, whose conditions test `params`.
    pub(crate) fn set(&mut self, library: &str, collectives: &[&str], params: &[&str]) -> Value {
        let graph = |name: &&str| {
            let count = 1 + self.below(6);
            let rule = |at| {
                let conditions: Vec<_> =
                    (0..self.below(3)).map(|_| self.condition(params)).collect();
                let [if_true, if_false] = [(); 2].map(|()| match at + 1 + self.below(4) {
                    next if next < count => json!({"rule": next}),
                    _ => self.leaf(library, name),
                });
                json!({"conditions": conditions, "if_true": if_true, "if_false": if_false})
            };
            (name.to_string(), json!({"rules": (0..count).map(rule).collect::<Vec<_>>()}))
        };
        json!({"library": library, "collectives": collectives.iter().map(graph).collect::<serde_json::Map<_, _>>()})
    }

    fn condition(&mut self, params: &[&str]) -> Value {
        let param = self.pick(params);
        let op = self.pick(&["<", "<=", ">", ">=", "=="]);
        let (op, value) = match param {
            "comm_size" | "ranks_per_node" => (op, json!(self.pick(&RANKS))),
            "data_size" | "size_key" | "total_size" | "count" => (op, json!(self.pick(&SIZES))),
            "distribution" => ("==", json!(self.pick(&["single-node", "one-per-node", "mixed"]))),
            "hierarchy" => ("==", json!(self.pick(&["parent", "flat", "node"]))),
            _ => ("==", json!(self.below(2))),
        };
        json!({"param": param, "op": op, "value": value})
    }

    fn leaf(&mut self, library: &str, collective: &str) -> Value {
        let safe = tune::candidates(
            Library::parse(library).unwrap(),
            Collective::named(collective).unwrap(),
            4,
            true,
        );
        let name = self.pick(&safe[..safe.len().min(3)]).algorithm;
        match self.below(6) {
            _ if library.starts_with("mpich") => json!({"algorithm": name}),
            0 => json!({"algorithm": "ignore"}),
            1 => {
                json!({"algorithm": name, "parameters": {"fanout": 4, "segsize": self.pick(&[0, 8192])}})
            }
            2 if library != "ompi-4.1" => {
                json!({"algorithm": name, "parameters": {"max_requests": 8}})
            }
            _ => json!({"algorithm": name}),
        }
    }

    pub(crate) fn query(&mut self, collectives: &[&str]) -> Value {
        let ranks =
            (self.pick(&RANKS) + self.pick(&[-1, 0, 1])) * self.pick(&[1, 1, 1, 1, 1, 1024]);
        let bytes = (self.pick(&SIZES) / self.pick(&[1, ranks]) + self.pick(&[-1, 0, 0, 1])).max(0);
        let collective = self.pick(collectives);
        let mut query = json!({"collective": collective, "comm_size": ranks, "data_size": if collective == "barrier" { 0 } else { bytes },
            "node_count": self.pick(&[1, 2, 3, ranks]).min(ranks), "element_size": self.pick(&[1, 1, 8])});
        if self.below(2) == 0 {
            query[self.pick(&FLAGS)] = (self.below(2) == 0).into();
            query["hierarchy"] = self.pick(&["", "flat", "node", "node-roots"]).into();
        }
        query
    }
}
