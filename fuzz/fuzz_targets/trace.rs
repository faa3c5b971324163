//! A drmemtrace file in any container, through the model and the three views.
#![no_main]

use coretally_model::cache::{Geometry, RunSpec, Simulation, TwoLevel};
use coretally_model::views::blocks::Blocks;
use coretally_model::views::lines::{LineOrder, Lines};
use coretally_model::views::routines::Routines;
use coretally_trace::{DECODER, Recording};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = coretally_fuzz::file("one.trace", bytes);
    let Ok(recording) = Recording::open(&path) else {
        return;
    };
    // Small caches are quick to make, and evict soon.
    let cache = |size| Geometry { size, ways: 2 };
    let caches = TwoLevel {
        l1i: cache(256),
        l1d: cache(256),
        last_level: cache(1024),
        coherence: true,
        ..TwoLevel::default()
    };
    let run = RunSpec {
        cpu_scheduling: bytes.len().is_multiple_of(2),
        limit: Some(5_000),
        ..RunSpec::default()
    };
    let mut simulation = Simulation::new(caches.spec().unwrap(), run).unwrap();
    let routines = Routines::new(caches.line_size, Vec::new(), DECODER);
    let code = (routines, Blocks::new(DECODER));
    let mut views = (Lines::new(caches.line_size), code);
    match recording.read(|events| simulation.run(events, &mut views), |_| {}) {
        Ok(warnings) => assert!(warnings.iter().all(|warning| warning.path == path)),
        Err(error) => return assert_eq!(error.path, path),
    }
    let (lines, (routines, blocks)) = views;
    simulation.report();
    lines.finish(LineOrder::Total, true);
    routines.finish();
    blocks.finish();
});
