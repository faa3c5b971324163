//! Runs the commands in the README and the manual. Their programs are doctests of `examples`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use assert_cmd::Command;
use tempfile::TempDir;

use crate::explain::recordings::{Turns, make_perf_data};

/// The other commands that `sh` blocks may hold.
const NOT_RUN_HERE: &[&str] = &[
    // scripts/test-install runs these,
    "cargo add coretally --git URL",
    "cargo add --dev coretally-suite --git URL",
    "cargo test --benches",
    "cargo add dashmap fastrand",
    "cargo run --release",
    "cargo install --locked --git URL coretally-cli",
    // scripts/test-debian these, which install the same packages,
    "scripts/run",
    "scripts/test",
    "sudo apt-get install pkg-config libhwloc-dev libudev-dev",
    // the doctests run the programs that these build,
    "cargo add fastrand",
    "CORETALLY_THREADS=1 cargo run --release",
    "CORETALLY_MATRIX=matrix.json cargo run --release",
    "CORETALLY_THREADS=1 cargo run --release --bin slow",
    "CORETALLY_THREADS=2 cargo run --release --bin slow",
    "CORETALLY_THREADS=2 cargo run --release --bin fixed",
    "CORETALLY_THREADS=2 cargo run --release --bin both",
    // and no test runs these, which need a PMU or DynamoRIO.
    "perf c2c record -- ./program",
    "drrun -t drmemtrace -offline -- ./program",
    "drrun -t drmemtrace -indir drmemtrace.program.*.dir",
];

/// The files that the pages name, and the samples that stand for them.
const SAMPLES: [(&str, &str); 5] = [
    ("profile.json", "profile-1.json"),
    ("old.json", "run-1.json"),
    ("new.json", "run-1.json"),
    ("regions.json", "run-1-regions.json"),
    ("maps.json", "model-1.json"),
];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn pages() -> impl Iterator<Item = String> {
    let folders = ["docs", "docs/guide", "docs/reference"];
    let paths = folders.into_iter().flat_map(|folder| {
        let files = fs::read_dir(in_repository(folder)).unwrap();
        files.map(move |file| format!("{folder}/{}", file.unwrap().file_name().display()))
    });
    let pages = paths.filter(|path| path.ends_with(".md"));
    pages.chain(["README.md".into()])
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap())
}

/// In the page's order: each line of an `sh` block, and each code span that calls `coretally`.
fn commands(page: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 0 {
            let spans = part.split('`').skip(1).step_by(2);
            let spans = spans.map(|span| span.replace('\n', " "));
            commands.extend(spans.filter(|span| !arguments(span).is_empty()));
        } else if let Some(script) = part.strip_prefix("sh\n") {
            let lines = script.lines().filter_map(|line| line.split(" #").next());
            commands.extend(lines.map(|line| line.trim().into()));
        }
    }
    commands
}

/// The words after `coretally`, if that is the program.
fn arguments(command: &str) -> Vec<&str> {
    let mut words = command
        .split_whitespace()
        .skip_while(|word| word.contains('='));
    match words.next() {
        Some("coretally") => words.collect(),
        _ => Vec::new(),
    }
}

/// A folder with all that a page's commands read.
fn folder(recordings: &Turns) -> TempDir {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    for (name, sample) in SAMPLES {
        fs::copy(Path::new("tests/samples").join(sample), path(name)).unwrap();
    }
    symlink(recordings.path("perf.data"), path("perf.data")).unwrap();
    for name in ["recording", "drmemtrace.program.1.dir"] {
        symlink(recordings.path(""), path(name)).unwrap();
    }
    let page = read("docs/reference/cache-model.md");
    let config = blocks(&page).find(|(_, text)| text.starts_with("num_cores"));
    fs::write(path("caches.conf"), config.unwrap().1).unwrap();
    folder
}

/// The flags that make a command quick.
fn shortening(arguments: &[&str]) -> String {
    let has = |word| arguments.contains(&word);
    let is_comparison = ["--threads", "--pin", "--memory"].iter().any(|flag| {
        let pairs = arguments.windows(2).filter(|pair| pair[0] == *flag);
        pairs.flat_map(|pair| pair[1].split(',')).count() > 1
    });
    let mut flags = String::new();
    if matches!(arguments, ["bench" | "matrix", ..]) && !has("--size") && !has("counters") {
        flags += " --size 256K";
    }
    if matches!(arguments, ["calibrate", ..]) {
        flags += " --size 256K --duration 5ms";
    }
    if matches!(arguments, ["bench", ..]) && is_comparison {
        flags += " --budget 1ms";
    }
    flags
}

/// The failure that a sound command may end with.
fn excuse(arguments: &[&str]) -> Option<&'static str> {
    match arguments {
        // A page names a command without calling it.
        [_] => Some("required arguments were not provided"),
        ["model", ..] if !cfg!(all(target_arch = "x86_64", target_env = "gnu")) => Some("only on"),
        // It has checked its flags, its machine and its workload, and would now build.
        ["model", ..] => Some("install Rust from"),
        // It has checked its flags and its placement, and would now run the program.
        ["stat" | "profile", ..] => Some("check its name and PATH"),
        ["bench", ..] if arguments.contains(&"--threads") => Some("use fewer threads"),
        _ => None,
    }
}

/// What it said, if it failed.
fn failure(command: &str, folder: &Path) -> Option<String> {
    if command.starts_with("cargo bench") {
        let flags = command
            .split_whitespace()
            .skip_while(|word| *word != "--")
            .skip(1);
        let status = coretally_suite::Suite::new().run_with(flags.chain(["--list"]));
        return (status != ExitCode::SUCCESS).then(|| "a suite refuses these flags".into());
    }
    let arguments = arguments(command);
    if arguments.is_empty() && !command.starts_with("mkdir ") {
        return (!NOT_RUN_HERE.contains(&command)).then(|| "no test runs this".into());
    }
    // With no PATH, `model` finds no compiler.
    let definition = r#"coretally() { PATH=/nowhere "$0" "$@"; }"#;
    let script = format!("{definition}; {command}{}", shortening(&arguments));
    let mut bash = Command::new("bash");
    bash.args(["-c", &script, env!("CARGO_BIN_EXE_coretally")]);
    bash.current_dir(folder).env("HOME", folder);
    bash.env("CORETALLY_DURATION", "5ms").env_remove("RUSTC");
    let output = bash.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let is_excused = excuse(&arguments).is_some_and(|message| errors.contains(message));
    (!output.status.success() && !is_excused).then(|| errors.into())
}

#[test]
fn every_command_runs() {
    let recordings = Turns::new();
    make_perf_data(&recordings.path("perf.data"), "");
    let (mut count, mut failures) = (0, Vec::new());
    for page in pages() {
        let folder = folder(&recordings);
        for command in commands(&read(&page)) {
            count += 1;
            let failure = failure(&command, folder.path());
            failures.extend(failure.map(|cause| format!("{page}: {command}\n{cause}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(count > 50, "only {count} commands were found");
}

#[test]
fn an_outdated_command_is_noticed() {
    let page = "`coretally topology\n--chips` and `coretally model bench kv`\n\
        ```sh\nA=1 coretally report missing.json  # comment\nmake\ncoretally man\n```";
    let folder = TempDir::new().unwrap();
    let fails = |command: &String| failure(command, folder.path()).is_some();
    let failed = Vec::from_iter(commands(page).iter().map(fails));
    assert_eq!(failed, [true, true, true, true, false]);
}

#[test]
fn every_block_is_a_doctest_a_script_or_text() {
    let doctests = read("examples/src/lib.rs");
    for page in pages() {
        for (language, _) in blocks(&read(&page)) {
            let is_doctest = language == "rust" && doctests.contains(&format!("../../{page}"));
            assert!(
                is_doctest || ["sh", "text", "toml", "yaml"].contains(&language),
                "no test runs the {language:?} block in {page}"
            );
        }
    }
}
