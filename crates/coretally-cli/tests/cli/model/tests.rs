//! `--test` and `--lib`

use std::fs;

use serde_json::Value;

use super::modelling;
use crate::support::{assert_fails, list, text};

const TESTS: &str = r#"
    static RUNNING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    fn alone() {
        let _held = RUNNING.try_lock().unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    #[test] fn first() { alone() }
    #[test] fn second() { alone() }
    #[test] fn in_the_package() { std::fs::read("Cargo.toml").unwrap(); }
    #[test] #[ignore] fn skipped() {}
"#;

#[test]
fn a_librarys_tests_run_one_at_a_time_unless_they_are_told_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("Cargo.toml");
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(
        &manifest,
        "[package]\nname = 'one'\nedition = '2024'\n[workspace]",
    )
    .unwrap();
    fs::write(folder.path().join("src/lib.rs"), TESTS).unwrap();
    let run = |flags: &str| {
        let manifest = manifest.display();
        modelling(&format!("--manifest-path {manifest} --format json {flags}"))
    };
    let all: Value = serde_json::from_str(&text(&mut run("--lib"))).unwrap();
    assert_eq!(list(&all["threads"]).len(), 1 + 3);
    assert_fails(
        &mut run("--lib -- --test-threads 4"),
        1,
        "a test of one failed",
    );
    assert_fails(&mut run("--lib -- third"), 1, "no test of one ran");
    assert_fails(&mut run("--lib -- skipped"), 1, "add --ignored");
    assert_fails(&mut run("--test other"), 2, "no test target");
}
