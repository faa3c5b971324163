//! What every test in a guest needs. The command's guest tests take it from here too.

use std::fs;

/// A file of `/proc` or `/sys` that gets its old value back on drop.
pub(crate) struct Changed {
    path: String,
    before: String,
}

impl Changed {
    pub(crate) fn file(path: &str, value: impl ToString) -> Self {
        assert_in_guest();
        let before = fs::read_to_string(path).unwrap();
        fs::write(path, value.to_string()).unwrap();
        Self {
            path: path.into(),
            before,
        }
    }
}

impl Drop for Changed {
    fn drop(&mut self) {
        fs::write(&self.path, &self.before).unwrap();
    }
}

pub(crate) fn assert_in_guest() {
    let is_guest = fs::exists("/lab/command").unwrap();
    assert!(is_guest, "this changes the kernel; use scripts/lab/test");
}

#[track_caller]
pub(crate) fn assert_near(value: f64, truth: f64, tolerance: f64) {
    let error = value / truth - 1.0;
    println!("{value} against {truth}: {:+.4}%", error * 100.0);
    assert!(error.abs() <= tolerance, "{value} is not {truth}");
}
