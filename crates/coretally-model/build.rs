//! Tells coretally-probe where these sources are: it is compiled with them on the user's machine.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={}", env!("CARGO_MANIFEST_DIR"));
}
