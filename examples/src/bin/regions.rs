//! Regions inside a map's get, and the latency of single ops.

use std::hash::{BuildHasher, RandomState};

use coretally::{Runtime, region};

struct Map {
    hasher: RandomState,
    buckets: Vec<Vec<(String, u64)>>,
}

impl Map {
    fn bucket_of(&self, key: &str) -> usize {
        self.hasher.hash_one(key) as usize % self.buckets.len()
    }

    fn get(&self, key: &str) -> Option<u64> {
        region("get", || {
            let bucket = &self.buckets[region("hash", || self.bucket_of(key))];
            region("search", || bucket.iter().find(|(other, _)| other == key))
                .map(|(_, value)| *value)
        })
    }
}

fn main() -> Result<(), coretally::Error> {
    let key = |number: u64| format!("{number:0>1000}");
    let mut map = Map {
        hasher: RandomState::new(),
        buckets: vec![Vec::new(); 512],
    };
    for number in 0..20_000 {
        let bucket = map.bucket_of(&key(number));
        map.buckets[bucket].push((key(number), number));
    }

    let report = Runtime::pinned().sample_latency().run(|worker| {
        let keys: Vec<_> = (worker.index() as u64..20_000)
            .step_by(7)
            .map(key)
            .collect();
        let mut keys = keys.iter().cycle();
        worker.measure("lookup", || map.get(keys.next()?));
    })?;
    println!("{report}\n");
    println!(
        "ns per search: {}",
        report.phases()[0].figure("search.ns_per_call")
    );
    Ok(())
}
