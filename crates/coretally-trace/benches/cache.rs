//! The speed of the cache simulation, against `unzip -p` on the same traces.
//!
//! `CORETALLY_DATA=... cargo bench -p coretally-trace --bench cache`

use coretally_model::cache::{RunSpec, Simulation, TwoLevel};
use coretally_trace::Recording;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let data = std::env::var_os("CORETALLY_DATA").ok_or("set CORETALLY_DATA")?;
    let sample = Path::new(&data).join("drmemtrace/samples/threadsig.x86_64");
    let mut traces = Vec::new();
    for entry in sample.read_dir()? {
        let path = entry?.path().canonicalize()?;
        if path.to_string_lossy().ends_with(".trace.zip") {
            traces.push(path);
        }
    }

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(seconds(|| simulate(&sample))?);
        theirs.push(seconds(|| unzip(&traces))?);
    }
    let (ours, theirs) = (median(ours), median(theirs));
    let ratio = ours / theirs;
    println!("cache {ours:.3} s, unzip -p {theirs:.3} s: {ratio:.3}x (goal: at most 0.47x)");
    println!("peak memory {} (goal: under 100 MB)", peak_memory()?);

    let tenfold = tempfile::tempdir()?;
    for copy in 0..10 {
        for (index, trace) in traces.iter().enumerate() {
            let link = tenfold.path().join(format!("{index}.{copy}.trace.zip"));
            std::os::unix::fs::symlink(trace, link)?;
        }
    }
    let growth = seconds(|| simulate(tenfold.path()))? / ours;
    println!(
        "ten times the files: {growth:.1}x the time, peak memory {}",
        peak_memory()?
    );
    Ok(())
}

fn simulate(path: &Path) -> Result<()> {
    let caches = TwoLevel {
        cores: 16,
        coherence: true,
        ..TwoLevel::default()
    };
    let run = RunSpec {
        cpu_scheduling: true,
        ..RunSpec::default()
    };
    let mut simulation = Simulation::new(caches.spec()?, run)?;
    Recording::open(path)?.read(|events| simulation.run(events, &mut ()), |_| {})?;
    std::hint::black_box(simulation.report());
    Ok(())
}

fn unzip(traces: &[PathBuf]) -> Result<()> {
    for trace in traces {
        let mut unzip = Command::new("unzip");
        if !unzip
            .arg("-p")
            .arg(trace)
            .stdout(Stdio::null())
            .status()?
            .success()
        {
            return Err(format!("unzip failed on {}", trace.display()).into());
        }
    }
    Ok(())
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn peak_memory() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.ok_or("the kernel gives no VmHWM")?.trim().to_owned())
}
