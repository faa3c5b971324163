//! How long a user waits for `coretally model`, beside its first release. Arguments choose among
//! `builds`, `kv` and `comparison`. It builds that release from the repository's history.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use coretally_benches::{Goal, coretally, interleave, output_of, row, run_parts, show};

const RELEASE: &str = "1550b6f";
const AGAINST: &str = "version 0.1.0";
const ROUNDS: usize = 3;
const COMPARISON: &str = "bench kv --memory local,remote,interleave,node0";

const PROGRAM: &str = r#"
use std::collections::HashMap;
use std::sync::Mutex;

fn main() -> Result<(), coretally::Error> {
    let map = Mutex::new(HashMap::new());
    let report = coretally::Runtime::pinned().ops(100).run(|worker| {
        let mut key = worker.index();
        worker.measure("insert", || {
            key += STEP;
            map.lock().unwrap().insert(key, key)
        });
    })?;
    println!("{report}");
    Ok(())
}
"#;

/// One version of the command and of the library.
struct Version {
    command: PathBuf,
    sources: PathBuf,
    /// Holds its cache, and a package that uses its library.
    folder: PathBuf,
}

fn main() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("model-waits");
    let now = Version {
        command: coretally().get_program().into(),
        sources: Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
        folder: scratch.join("now"),
    };
    let both = [&Version::released(&now.sources, &scratch), &now];
    run_parts(&[
        ("builds", &|| builds(both)),
        ("kv", &|| workload(both, "`kv`", "bench kv", ROUNDS, 4.0)),
        ("comparison", &|| {
            workload(
                both,
                "a comparison of four arms of `kv`",
                COMPARISON,
                1,
                5.0,
            );
        }),
    ]);
}

impl Version {
    /// Its sources and its build are kept from run to run.
    fn released(repository: &Path, scratch: &Path) -> Self {
        let sources = scratch.join(RELEASE);
        if !sources.exists() {
            let (archive, draft) = (scratch.join("sources.tar"), scratch.join("draft"));
            fs::create_dir_all(&draft).expect("a folder of our own");
            let mut git = Command::new("git");
            git.current_dir(repository).args(["archive", RELEASE, "-o"]);
            output_of(git.arg(&archive));
            output_of(
                Command::new("tar")
                    .current_dir(&draft)
                    .arg("-xf")
                    .arg(archive),
            );
            fs::rename(draft, &sources).expect("a folder of our own");
        }
        let build = "build --release --locked --package coretally-cli --target-dir target";
        output_of(
            Command::new("cargo")
                .current_dir(&sources)
                .args(build.split(' ')),
        );
        Self {
            command: sources.join("target/release/coretally"),
            sources,
            folder: scratch.join("then"),
        }
    }

    /// The seconds that `coretally model` takes with these arguments.
    fn seconds(&self, arguments: &str) -> f64 {
        let package = self.folder.join("package");
        fs::create_dir_all(package.join("src")).expect("a folder of our own");
        let mut command = Command::new(&self.command);
        command.current_dir(package).env_remove("CARGO_TARGET_DIR");
        command.env("CORETALLY_CACHE", self.folder.join("cache"));
        command.args(["model", "--machine=opteron-48"]);
        let start = Instant::now();
        output_of(command.args(arguments.split_whitespace()));
        start.elapsed().as_secs_f64()
    }

    /// Starts from an empty cache and a new package. Its dependencies are already downloaded.
    fn first_answer(&self) -> f64 {
        let _ = fs::remove_dir_all(&self.folder);
        let (package, library) = (
            self.folder.join("package"),
            self.sources.join("crates/coretally"),
        );
        let manifest = format!(
            "[package]\nname = 'map'\nedition = '2024'\n\n[workspace]\n\n\
             [dependencies]\ncoretally.path = {library:?}\n"
        );
        fs::create_dir_all(package.join("src"))
            .and_then(|()| fs::write(package.join("Cargo.toml"), manifest))
            .and_then(|()| fs::copy(self.sources.join("Cargo.lock"), package.join("Cargo.lock")))
            .expect("a package of our own");
        self.answer_after_edit(48)
    }

    fn answer_after_edit(&self, step: usize) -> f64 {
        let source = PROGRAM.replace("STEP", &step.to_string());
        fs::write(self.folder.join("package/src/main.rs"), source).expect("a file of our own");
        self.seconds("")
    }
}

fn speed_up(what: &str, [then, now]: [f64; 2], goal: f64) {
    show(&format!("{what}: {AGAINST}"), then, "s");
    show(&format!("{what}: now"), now, "s");
    let what = format!("speed of `model`: {what}");
    row(&what, AGAINST, then / now, "x", Goal::AtLeast(goal));
}

fn builds(both: [&Version; 2]) {
    let first = both.map(Version::first_answer);
    speed_up("the first answer in a new package", first, 2.0);
    let [mut then, mut now] = both.map(|version| {
        let mut steps = 49..;
        move || version.answer_after_edit(steps.next().expect("another step"))
    });
    let edits = interleave(ROUNDS, [&mut then, &mut now]).map(|times| times.median());
    speed_up("from an edit to an answer, with the library", edits, 2.0);
}

fn workload(both: [&Version; 2], what: &str, arguments: &str, rounds: usize, goal: f64) {
    let [mut then, mut now] = both.map(|version| {
        // Builds it.
        version.seconds("bench kv --size=64K --ops=1");
        move || version.seconds(arguments)
    });
    let times = interleave(rounds, [&mut then, &mut now]).map(|times| times.median());
    speed_up(&format!("{what} on 48 cores"), times, goal);
}
