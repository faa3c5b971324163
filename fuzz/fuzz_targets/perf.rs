//! A perf.data file, through the lines view.
#![no_main]

use coretally_model::views::lines::{LineOrder, Lines};
use coretally_trace::{PERF_LINE_SIZE, read_perf_data};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = coretally_fuzz::file("perf.data", bytes);
    let (mut lines, mut samples) = (Lines::new(PERF_LINE_SIZE), 0);
    let each = |sample: &_| {
        lines.add(sample);
        samples += 1;
    };
    match read_perf_data(&path, |_, _| {}, each) {
        Ok(_) => {
            let report = lines.finish(LineOrder::Total, true);
            assert_eq!(report.summary.counts.accesses(), samples);
        }
        Err(error) => assert_eq!(error.path, path),
    }
});
