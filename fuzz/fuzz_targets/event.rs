//! A list of events, looked up in this machine's PMUs. `place` opens none of them.
#![no_main]

use coretally::{ErrorKind, Runtime};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = Runtime::pinned().threads(1).events([text]).place(|| ()) {
        assert_eq!(error.kind(), ErrorKind::Setting, "{error}");
    }
});
