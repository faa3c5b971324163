//! Tests that need a real kernel on another machine. `scripts/lab/test` runs them, one at a time,
//! as root, in emulated guests; `cargo test` leaves them alone.
//!
//! Each module below the helpers is one guest, and is named after it. To add a check, add a test
//! to its module. A test that changes the guest puts it back, with [`lab::Changed`].

mod guest;
mod heap;
#[path = "../../../coretally/tests/arm_pmu/lab.rs"]
mod lab;
mod pages;
mod profiled;
#[expect(dead_code)]
#[path = "../cli/support.rs"]
mod support;

mod arm_2x1;
mod arm_one;
mod x86_2x2;
mod x86_big;
mod x86_odd;
