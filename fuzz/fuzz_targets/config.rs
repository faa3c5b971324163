//! The same bytes as a cache configuration, a list of modules and a file of symbols.
#![no_main]

use coretally_model::cache::Simulation;
use coretally_model::views::Address;
use coretally_trace::{Config, Mapping, Names, read_module_list};

/// Larger caches take too long to make.
const MAX_CACHE_LINES: u64 = 1 << 18;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = coretally_fuzz::file("modules.log", bytes);
    if let Ok(Config { hierarchy, run, .. }) = Config::read(&path) {
        let size: u64 = hierarchy.caches.iter().map(|cache| cache.size).sum();
        if size / u64::from(hierarchy.line_size) <= MAX_CACHE_LINES {
            Simulation::new(hierarchy, run).expect("what was accepted can be modelled");
        }
    }

    // No file that the input names is opened.
    let harmless = |module| Mapping {
        path: "program".into(),
        ..module
    };
    let modules = read_module_list(&path).unwrap_or_default();
    let program = Mapping {
        process: None,
        range: 0x5000_0000..0x6000_0000,
        file_offset: 0,
        path: "program".into(),
        build_id: None,
    };
    let mut names = Names::new(modules.into_iter().map(harmless).chain([program]).collect());
    if let Err(error) = names.add_symbols(&path) {
        assert_eq!(error.path, path);
    }
    let functions = names.functions().into_iter().take(16);
    for address in functions.flat_map(|code| [code.start, code.end]).chain([0]) {
        names.name(None, Address(address));
    }
});
