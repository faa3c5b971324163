//! Lists the library's public items. No line of the listing may go or change.

use std::path::Path;
use std::process::Command;

/// Unstable traits, which no user can rely on.
const UNSTABLE: [&str; 3] = ["::Freeze ", "::UnsafeUnpin ", "::StructuralPartialEq "];

#[test]
fn the_library_is_as_listed() {
    // As .ci/run does, since any other choice gives the dependencies other features, and builds them anew.
    let documented = Command::new(env!("CARGO"))
        .args("doc --locked --workspace --lib --examples --no-deps".split(' '))
        .env(
            "RUSTDOC",
            Path::new("unstable-rustdoc").canonicalize().unwrap(),
        )
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .status();
    assert!(documented.unwrap().success());

    let json = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("doc/coretally.json");
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true);
    let mut lines = Vec::from_iter(api.build().unwrap().items().map(ToString::to_string));
    lines.retain(|line| !UNSTABLE.iter().any(|name| line.contains(name)));
    // These tell only how the methods are spread over files.
    lines.retain(|line| !line.starts_with("impl") || line.contains(" for "));
    insta::with_settings!({snapshot_path => "../api", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("library", lines.join("\n"));
    });
}
