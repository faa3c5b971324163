//! Programs that end badly, or would never end.

use std::fs::File;
use std::io::Read;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{env, hint, process, thread};

pub(crate) fn run(name: &str) {
    match name {
        "panic" => panic!("on purpose"),
        "exit" => drop(thread::spawn(|| process::exit(7)).join()),
        "abort" => drop(thread::spawn(|| process::abort()).join()),
        "deadlock" => deadlock(),
        "pipe" => {
            let (mut reader, _writer) = std::io::pipe().unwrap();
            let read = move || reader.read(&mut [0]);
            drop(named("reader").spawn(read).unwrap().join());
        }
        "flock" => {
            let open = || File::open(env::current_exe().unwrap()).unwrap();
            let held = open();
            held.lock().unwrap();
            drop(named("second").spawn(move || open().lock()).unwrap().join());
        }
        "slow" => {
            let wait = || process::Command::new("sleep").arg("0.1").status().unwrap();
            println!("{}", (0..2).filter(|_| wait().success()).count());
        }
        "spin" => loop {
            hint::spin_loop();
        },
        "sleep" => {
            let start = Instant::now();
            thread::sleep(Duration::from_secs(3600));
            println!("slept for {} s", start.elapsed().as_secs());
        }
        _ => panic!("no fault is called {name:?}"),
    }
}

fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

fn deadlock() {
    let (locks, both_hold) = ([Mutex::new(()), Mutex::new(())], Barrier::new(2));
    let take = |first: usize| {
        let _held = locks[first].lock();
        both_hold.wait();
        drop(locks[1 - first].lock());
    };
    thread::scope(|scope| {
        named("left").spawn_scoped(scope, || take(0)).unwrap();
        named("right").spawn_scoped(scope, || take(1)).unwrap();
    });
}
