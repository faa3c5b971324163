//! Public recordings, against what drcachesim says of them.

use coretally_model::cache::{
    CacheReport, CacheStats, HierarchySpec, RunSpec, Simulation, TwoLevel, Warmup,
};
use coretally_model::{AccessKind, Event};
use coretally_trace::{Config, Recording};
use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

fn data(name: &str) -> PathBuf {
    let root = std::env::var_os("CORETALLY_DATA").expect("CORETALLY_DATA is set");
    PathBuf::from(root).join("drmemtrace").join(name)
}

/// Runs what a drcachesim command line asks for.
fn run(options: &str) -> CacheReport {
    let (mut caches, mut run) = (TwoLevel::default(), RunSpec::default());
    let (mut input, mut configured): (_, Option<HierarchySpec>) = (None, None);
    let mut words = options.split_whitespace();
    while let Some(option) = words.next() {
        let mut value = || words.next().unwrap();
        match option {
            "-indir" => input = Some(data(value())),
            "-cpu_scheduling" => run.cpu_scheduling = true,
            "-coherence" => caches.coherence = true,
            "-cores" => caches.cores = value().parse().unwrap(),
            "-line_size" => caches.line_size = value().parse().unwrap(),
            "-L1I_size" => caches.l1i.size = value().parse().unwrap(),
            "-L1D_size" => caches.l1d.size = value().parse().unwrap(),
            "-LL_size" => caches.last_level.size = value().parse().unwrap(),
            "-data_prefetcher" => caches.data_prefetcher = value().parse().unwrap(),
            "-replace_policy" => caches.replacement = value().parse().unwrap(),
            "-skip_refs" => run.skip = value().parse().unwrap(),
            "-warmup_refs" => run.warmup = Some(Warmup::Records(value().parse().unwrap())),
            "-config_file" => {
                let config = Config::read(&data(value())).unwrap();
                (configured, run) = (Some(config.hierarchy), config.run);
            }
            _ => panic!("unknown option {option}"),
        }
    }
    let hierarchy = configured.unwrap_or_else(|| caches.spec().unwrap());
    let mut simulation = Simulation::new(hierarchy, run).unwrap();
    let recording = Recording::open(&input.unwrap()).unwrap();
    let warnings = recording.read(|events| simulation.run(events, &mut ()), |_| {});
    assert_eq!(warnings, Ok(Vec::new()));
    simulation.report()
}

/// The figures that are not zero, by section and label.
type Figures = BTreeMap<(String, String), String>;

fn note(figures: &mut Figures, section: &str, label: &str, value: impl ToString) {
    let value = value.to_string();
    if !["0", "0.00%", ""].contains(&value.as_str()) {
        figures.insert((section.into(), label.into()), value);
    }
}

fn drcachesim_figures(text: &str) -> Figures {
    let (mut figures, mut section) = (Figures::new(), "");
    for line in text.lines().skip(1).map(str::trim) {
        if let Some((core, rest)) = line.split_once(" (").filter(|_| line.starts_with("Core")) {
            if rest.contains("thread") {
                note(
                    &mut figures,
                    core,
                    "threads",
                    rest.split(' ').next().unwrap(),
                );
            }
            let cpus = rest.split('#').skip(1);
            let cpus = cpus.map(|cpu| cpu.trim_end_matches([',', ' ', ')']).parse().unwrap());
            for cpu in cpus.collect::<Vec<u32>>() {
                note(&mut figures, core, &format!("CPU {cpu}"), true);
            }
        } else if line.ends_with("stats:") {
            section = line.split(' ').next().unwrap();
        } else {
            let (label, value) = line.split_once(':').unwrap();
            let label = match label {
                "Invalidations" if section != "Coherence" => "Parent invalidations",
                "Miss rate" => "Local miss rate",
                other => other,
            };
            note(&mut figures, section, label, value.trim());
        }
    }
    figures
}

fn our_figures(report: &CacheReport, cpu_scheduling: bool) -> Figures {
    let mut figures = Figures::new();
    for core in &report.cores {
        let section = format!("Core #{}", core.core);
        if !cpu_scheduling {
            note(&mut figures, &section, "threads", core.threads);
        }
        for cpu in &core.cpus {
            note(&mut figures, &section, &format!("CPU {cpu}"), true);
        }
    }
    for cache in &report.caches {
        let c = cache.counters;
        for (label, value) in [
            ("Warmup hits", cache.warmup.map_or(0, |w| w.hits)),
            ("Warmup misses", cache.warmup.map_or(0, |w| w.misses)),
            ("Hits", c.hits),
            ("Misses", c.misses),
            ("Compulsory misses", c.compulsory_misses.unwrap()),
            ("Child hits", c.child_hits),
            ("Prefetch hits", c.prefetch_hits),
            ("Prefetch misses", c.prefetch_misses),
            ("Parent invalidations", c.parent_invalidations),
            ("Write invalidations", c.write_invalidations),
        ] {
            note(&mut figures, &cache.name, label, value);
        }
        let total = c.total_miss_rate().filter(|_| c.child_hits > 0);
        for (label, rate) in [
            ("Local miss rate", c.local_miss_rate()),
            ("Total miss rate", total),
        ] {
            let percent = rate.unwrap_or(0.0) * 100.0;
            note(&mut figures, &cache.name, label, format!("{percent:.2}%"));
        }
    }
    let c = report.coherence.unwrap_or_default();
    note(&mut figures, "Coherence", "Total writes", c.writes);
    note(&mut figures, "Coherence", "Invalidations", c.invalidations);
    note(&mut figures, "Coherence", "Writebacks", c.write_backs);
    figures
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn every_figure_of_every_run_equals_drcachesim() {
    let read = |name| fs::read_to_string(data("expected/generated").join(name)).unwrap();
    let index = read("INDEX.tsv");
    assert_eq!(index.lines().count(), 21);
    let mut differences = Vec::new();
    for (name, options) in index.lines().map(|row| row.split_once('\t').unwrap()) {
        let text = read(name);
        let theirs = drcachesim_figures(&text);
        let ours = our_figures(&run(options), text.contains("traced CPU"));
        assert!(theirs.len() > 5, "{name}");
        for key in theirs
            .keys()
            .chain(ours.keys().filter(|key| !theirs.contains_key(key)))
        {
            let (theirs, ours) = (theirs.get(key), ours.get(key));
            if theirs != ours {
                differences.push(format!("{name} {key:?}: {ours:?}, not {theirs:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn last_levels_equal_the_published_answers() {
    let last_level = |options| run(options).caches.pop().unwrap();
    let CacheStats { counters: c, .. } =
        last_level("-indir drmemtrace.simple_app.trace.zip -cpu_scheduling");
    assert_eq!(
        (c.hits, c.misses, c.compulsory_misses.unwrap(), c.child_hits),
        (455, 2_220, 3_222, 184_324)
    );
    let c = last_level("-indir offline-legacy-trace.gz").counters;
    assert_eq!((c.hits, c.misses, c.child_hits), (342, 1_544, 122_849));
    let c = last_level("-indir drmemtrace.chase-snappy.x64.tracedir").counters;
    assert_eq!(c.hits, 78_312);
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn records_equal_the_published_answers() {
    let count = |name| {
        let [mut instructions, mut loads, mut stores] = [0; 3];
        let tally = |events: &[Event]| {
            for event in events {
                match event {
                    Event::Instruction { .. } => instructions += 1,
                    Event::Access { kind, .. } if *kind == AccessKind::Load => loads += 1,
                    Event::Access { kind, .. } if *kind == AccessKind::Store => stores += 1,
                    _ => {}
                }
            }
            ControlFlow::Continue(())
        };
        let recording = Recording::open(&data(name)).unwrap();
        assert_eq!(recording.read(tally, |_| {}), Ok(Vec::new()));
        (instructions, loads, stores)
    };
    assert_eq!(count("drmemtrace.chase-snappy.x64.tracedir").0, 2_299_781);
    assert_eq!(
        count("drmemtrace.threadsig.x64.tracedir"),
        (650_576, 172_208, 100_150)
    );
    let (instructions, loads, stores) = count("drmemtrace.small.x64.trace");
    assert_eq!((instructions, loads + stores), (173, 56));
    assert!(count("offline-func-trace").0 > 0);
}

#[test]
#[ignore = "needs CORETALLY_DATA"]
fn every_public_configuration_is_accepted() {
    let files: Vec<_> = data("configs").read_dir().unwrap().collect();
    assert!(files.len() >= 8);
    for file in files {
        let config = Config::read(&file.unwrap().path()).unwrap();
        Simulation::new(config.hierarchy, config.run).unwrap();
    }
}
