use std::fs;

use serde_json::Value;

use crate::support::{coretally, text};

#[test]
fn a_calibrated_machine_is_saved_and_loads_as_this_one() {
    let folder = tempfile::tempdir().unwrap();
    let (file, cache) = (
        folder.path().join("this.machine"),
        folder.path().join("cache"),
    );
    let mut command = coretally("calibrate --size 4MiB --duration 5ms -o");
    command
        .arg(&file)
        .env("CORETALLY_CACHE", &cache)
        .assert()
        .success();
    assert!(
        !cache.exists(),
        "costs from so little data are not the host's"
    );

    let saved: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    let cpus = saved["machine"]["cpus"].as_array().unwrap();
    let rows = saved["measured"]["core_to_core_ns"].as_array().unwrap();
    assert!(
        rows.iter()
            .map(|row| row.as_array().unwrap().len())
            .eq(0..cpus.len())
    );
    assert!(saved["costs"]["local_dram"].as_f64().unwrap() > 0.0);
    assert!(!saved["hwloc_xml"].as_str().unwrap().contains("HostName"));

    let topology = |machine: &std::ffi::OsStr| {
        let json = text(coretally("topology --format json --machine").arg(machine));
        serde_json::from_str::<Value>(&json).unwrap()["machine"].clone()
    };
    assert_eq!(topology(file.as_ref()), topology(" Host".as_ref()));
    let page = text(coretally("report --format html").arg(&file));
    assert_eq!(page.contains("class=\"heat\""), cpus.len() > 1);
}

#[test]
fn a_real_run_needs_this_machine() {
    let output = coretally("model --machine opteron-48 --real")
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("needs --machine host"), "{message}");
}
