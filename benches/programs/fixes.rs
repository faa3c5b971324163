//! Uses the crate that the first argument names from two threads, for as many seconds as the second
//! says. It prints their ops.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::sync::Mutex;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

fn main() {
    match &*std::env::args().nth(1).unwrap() {
        "dashmap" => dashmap(),
        "left-right" => left_right(),
        "tokio" => tokio(),
        "crossbeam-epoch" => run(|_| || drop(crossbeam_epoch::pin())),
        "crossbeam-utils" => crossbeam_utils(),
        "regex" => regex(),
        other => panic!("there is no case {other:?}"),
    }
}

fn run<Op: FnMut()>(set_up: impl Fn(usize) -> Op + Sync) {
    let seconds: f64 = std::env::args().nth(2).map_or(1.0, |s| s.parse().unwrap());
    let start = Instant::now();
    let work = |thread| {
        let (mut op, mut ops) = (set_up(thread), 0_u64);
        while start.elapsed().as_secs_f64() < seconds {
            (0..1000).for_each(|_| op());
            ops += 1000;
        }
        ops
    };
    let ops: u64 = std::thread::scope(|scope| {
        let threads = [0, 1].map(|thread| scope.spawn(move || work(thread)));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    println!("{ops}");
}

/// One thread has the even shards, and the other the odd ones.
fn dashmap() {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let map = &dashmap::DashMap::with_hasher_and_shard_amount(hasher.clone(), 16);
    // dashmap takes a key's shard from the bits below the top seven of its hash.
    let key_in = |shard| {
        (0_u64..)
            .find(|key| hasher.hash_one(key) << 7 >> 60 == shard)
            .unwrap()
    };
    let keys = std::array::from_fn::<_, 16, _>(|shard| key_in(shard as u64));
    keys.iter().for_each(|&key| _ = map.insert(key, 0_u64));
    run(|thread| {
        let mut own = keys.into_iter().skip(thread).step_by(2).cycle();
        move || *map.get_mut(&own.next().unwrap()).unwrap() += 1
    });
}

#[derive(Clone, Default)]
struct Total(u64);

impl left_right::Absorb<u64> for Total {
    fn absorb_first(&mut self, amount: &mut u64, _: &Self) {
        self.0 += *amount;
    }

    fn sync_with(&mut self, first: &Self) {
        self.0 = first.0;
    }
}

/// Each handle has a counter on the heap. One thread has the even ones, and the other the odd.
fn left_right() {
    let (_writer, reader) = left_right::new::<Total, u64>();
    let handles = Vec::from_iter((0..16).map(|_| reader.clone()));
    let handles = Mutex::new(Vec::from_iter(handles.into_iter().map(Some)));
    run(|thread| {
        let mut handles = handles.lock().unwrap();
        let own = handles.iter_mut().skip(thread).step_by(2);
        let (own, mut turn) = (Vec::from_iter(own.filter_map(Option::take)), 0);
        move || {
            turn += 1;
            black_box(own[turn % 8].enter().map(|total| total.0));
        }
    });
}

/// One thread sends, and the other receives. Each spins until it can, or the other has ended.
fn tokio() {
    use tokio::sync::mpsc::error::{TryRecvError, TrySendError};
    let (sender, receiver) = tokio::sync::mpsc::channel::<u64>(1024);
    let ends = Mutex::new([(Some(sender), None), (None, Some(receiver))]);
    run(|thread| {
        let mut own = std::mem::take(&mut ends.lock().unwrap()[thread]);
        move || match &mut own {
            (Some(sender), _) => while sender.try_send(1) == Err(TrySendError::Full(1)) {},
            (_, Some(receiver)) => while receiver.try_recv() == Err(TryRecvError::Empty) {},
            _ => unreachable!(),
        }
    });
}

/// A large `AtomicCell` takes a lock from a table, by its address modulo 97, or 67 after the fix.
/// The threads have cells of their own, whose locks are neighbours.
fn crossbeam_utils() {
    type Cell = CachePadded<AtomicCell<[u64; 3]>>;
    let cells = &Vec::from_iter((0..97 * 67).map(|_| Cell::default()));
    run(|thread| {
        let cell_with = |lock| {
            let locks = |cell: &Cell| [97, 67].map(|count| cell.as_ptr().addr() % count);
            cells.iter().find(|cell| locks(cell) == [lock; 2]).unwrap()
        };
        let own = [0, 2, 4, 6].map(|lock| cell_with(lock + thread));
        let mut own = own.into_iter().cycle();
        move || own.next().unwrap().store(black_box([1; 3]))
    });
}

/// The first thread to use a regex has a cache of its own. Others take theirs from a pool.
fn regex() {
    let regex = &regex::Regex::new(r"[a-z]\d").unwrap();
    let search = move || _ = black_box(regex.find(black_box("a1")));
    search();
    run(|_| search);
}
