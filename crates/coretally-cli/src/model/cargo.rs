//! Builds a cargo target so that it calls the probe at each access, basic block and function.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::embedded::cannot_write;
use super::harness::Role;
use super::linker::{self, joined};

/// Profile settings that the passes and the symbol lookup need. They override the package's own.
const PROFILE: [(&str, &str); 4] = [
    ("LTO", "thin"),
    ("DEBUG", "2"),
    ("STRIP", "none"),
    ("SPLIT_DEBUGINFO", "off"),
];

/// Most of the library's code formats reports, and is never measured, so it is built as quickly as
/// can be. The code that runs in each op is inlined into the program, and so keeps the program's
/// settings.
const SMALL_LIBRARY: [&str; 14] = [
    "coretally.opt-level='z'",
    "coretally.debug='line-tables-only'",
    "coretally-core.opt-level='z'",
    "coretally-core.debug='line-tables-only'",
    "coretally-pages.opt-level='z'",
    "coretally-pages.debug=false",
    "coretally-suite.opt-level='z'",
    "coretally-suite.debug='line-tables-only'",
    "comfy-table.opt-level='z'",
    "comfy-table.debug=false",
    "hwlocality.opt-level='z'",
    "hwlocality.debug=false",
    "perf-event.opt-level='z'",
    "perf-event.debug=false",
];

/// A `RUSTC_WRAPPER` script that turns lints off. Of several `--cap-lints`, rustc uses the first.
const WITHOUT_LINTS: &str = r#"#!/bin/sh
rustc=$1
shift
exec "$rustc" --cap-lints=allow "$@"
"#;

/// Which target to build, in cargo's words.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "What to build")]
pub(crate) struct Target {
    /// This binary
    #[arg(long, value_name = "NAME", group = "target")]
    bin: Option<String>,
    /// This example
    #[arg(long, value_name = "NAME", group = "target")]
    example: Option<String>,
    /// This benchmark
    #[arg(long, value_name = "NAME", group = "target")]
    bench: Option<String>,
    /// This file of tests
    #[arg(long, value_name = "NAME", group = "target")]
    test: Option<String>,
    /// The library's own tests
    #[arg(long, group = "target")]
    lib: bool,
    /// The package that has it
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    /// Features to turn on, with commas or spaces between
    #[arg(long, short = 'F')]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    no_default_features: bool,
    /// The package's Cargo.toml [default: found from this folder]
    #[arg(long, value_name = "FILE")]
    manifest_path: Option<PathBuf>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    locked: bool,
    /// Ignored: the build is always a release build
    #[arg(long)]
    release: bool,
    /// The package's folder, if it is an embedded one.
    #[arg(skip)]
    embedded: Option<PathBuf>,
}

/// A built program.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(super) role: Role,
    /// Its package's folder.
    pub(super) package: PathBuf,
    /// What is added to its environment.
    pub(super) variables: Vec<(&'static str, OsString)>,
}

#[derive(Deserialize)]
struct Metadata {
    target_directory: PathBuf,
    workspace_default_members: Vec<String>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    default_run: Option<String>,
    targets: Vec<PackageTarget>,
}

#[derive(Deserialize)]
struct PackageTarget {
    name: String,
    kind: Vec<String>,
}

impl PackageTarget {
    /// A library's kinds are its crate types.
    fn is(&self, kind: &str) -> bool {
        let is_library = |own: &String| own.ends_with("lib") || own == "proc-macro";
        self.kind == [kind] || (kind == "lib" && self.kind.iter().any(is_library))
    }
}

/// A target that has been found, and can be built.
pub(crate) struct Found<'a> {
    flags: &'a Target,
    kind: &'static str,
    name: String,
    manifest: PathBuf,
    target_directory: PathBuf,
}

impl Target {
    /// The only binary of an embedded package, to be built in its folder.
    pub(super) fn of_package(folder: &Path, feature: Option<&str>) -> Self {
        Self {
            manifest_path: Some(folder.join("Cargo.toml")),
            features: Vec::from_iter(feature.map(Into::into)),
            embedded: Some(folder.into()),
            ..Self::default()
        }
    }

    /// Chooses the target as `cargo run` does. `cargo rustc` has no default target of its own.
    pub(crate) fn find(&self) -> Result<Found<'_>> {
        let mut command = cargo("metadata");
        command.args(["--no-deps", "--format-version=1"]);
        command.args(
            self.manifest_path
                .iter()
                .flat_map(|path| [Path::new("--manifest-path"), path]),
        );
        let metadata: Metadata = serde_json::from_str(&output(command, "read the package")?)?;
        let (kind, name) = match (&self.example, &self.bench, &self.test) {
            (Some(name), ..) => ("example", Some(name)),
            (_, Some(name), _) => ("bench", Some(name)),
            (.., Some(name)) => ("test", Some(name)),
            _ if self.lib => ("lib", None),
            _ => ("bin", self.bin.as_ref()),
        };
        let packages = metadata
            .packages
            .iter()
            .filter(|package| match &self.package {
                Some(name) => package.name == *name,
                None => metadata.workspace_default_members.contains(&package.id),
            });
        let all = Vec::from_iter(packages.flat_map(|package| {
            let targets = package.targets.iter().filter(|target| target.is(kind));
            targets.map(move |target| (package, &target.name))
        }));
        let is_meant = |(package, target): &&(&Package, &String)| {
            name.or(package.default_run.as_ref().filter(|_| kind == "bin"))
                .is_none_or(|name| name == *target)
        };
        let [&(package, name)] = Vec::from_iter(all.iter().filter(is_meant))[..] else {
            let choices = all.iter().map(|(package, name)| {
                format!("-p {} {}", package.name, selecting(kind, name).join(" "))
            });
            return Err(crate::failure::wrong_usage(match all.is_empty() {
                true => format!(
                    "there is no {kind} target to run here; see -p, --bin, --example, --bench, --test and --lib"
                ),
                false => format!(
                    "say which target to run, as one of: {}",
                    Vec::from_iter(choices).join(", ")
                ),
            }));
        };
        Ok(Found {
            flags: self,
            kind,
            name: name.clone(),
            manifest: package.manifest_path.clone(),
            target_directory: self
                .embedded
                .as_ref()
                .map_or(metadata.target_directory, |folder| folder.join("target")),
        })
    }
}

impl Found<'_> {
    /// Builds what it depends on, which needs no probe.
    pub(super) fn build_dependencies(&self) -> Result<()> {
        let mut command = self.modelled_command()?;
        // rustc answers this in place of compiling the target itself.
        command.args(["--", "--print=crate-name"]);
        output(command, &format!("build {} for the model", self.name)).map(drop)
    }

    fn folder(&self) -> PathBuf {
        self.target_directory.join("coretally")
    }

    /// With `bench`, which is otherwise the same as `release`, cargo builds a library's tests.
    fn profile(&self) -> &'static str {
        if self.kind == "lib" {
            "bench"
        } else {
            "release"
        }
    }

    fn command(&self, target_directory: &Path) -> Result<Command> {
        let mut command = build("rustc", self.profile(), &self.manifest, target_directory);
        if let Some(package) = &self.flags.embedded {
            ignore_lints(&mut command, package)?;
        }
        command.args(selecting(self.kind, &self.name));
        command.args(
            self.flags
                .features
                .iter()
                .map(|features| format!("--features={features}")),
        );
        let switches = [
            (self.flags.all_features, "--all-features"),
            (self.flags.no_default_features, "--no-default-features"),
            (self.flags.locked, "--locked"),
        ];
        command.args(switches.iter().filter(|(on, _)| *on).map(|(_, flag)| flag));
        Ok(command)
    }

    /// Builds it as `cargo build --release` would.
    pub(crate) fn build_real(&self) -> Result<Program> {
        let command = self.command(&self.target_directory)?;
        self.program(&output(command, &format!("build {}", self.name))?)
    }

    fn modelled_command(&self) -> Result<Command> {
        let mut command = self.command(&self.folder())?;
        let variable = |key| format!("CARGO_PROFILE_{}_{key}", self.profile().to_uppercase());
        command.envs(PROFILE.map(|(key, value)| (variable(key), value)));
        command.args(SMALL_LIBRARY.map(|key| format!("--config=profile.release.package.{key}")));
        command.env("CORETALLY_BUILD_FOR_MODEL", "1");
        Ok(command)
    }

    /// Builds it in a folder of its own, against the probe in `probe_folder`.
    pub(super) fn build(&self, probe_folder: &Path) -> Result<Program> {
        let mut command = self.modelled_command()?;
        // `-l` links the probe before libc, so the probe's functions replace libc's.
        command.args(["--", "-Clinker-plugin-lto", "-ldylib=coretally_probe"]);
        command.arg(joined("-Lnative=", probe_folder));
        for flag in linker::flags(probe_folder, &self.folder())? {
            command
                .arg("-Clink-arg=-Xlinker")
                .arg(joined("-Clink-arg=", flag));
        }
        self.program(&output(
            command,
            &format!("build {} for the model", self.name),
        )?)
    }

    fn program(&self, messages: &str) -> Result<Program> {
        let package = self.manifest.parent().unwrap_or(&self.manifest);
        let role = match self.kind {
            "bench" => Role::Bench,
            "test" | "lib" => Role::Test,
            _ => Role::Main,
        };
        Ok(Program {
            path: artifact(messages, self.kind)?,
            name: self.name.clone(),
            role,
            package: package.into(),
            variables: role.variables(package),
        })
    }
}

/// Builds the probe's package, and gives its shared library.
pub(super) fn build_probe(package: &Path) -> Result<PathBuf> {
    let mut command = build_embedded(package)?;
    // The program's dependencies are built at the same time, and show their progress.
    command.arg("--quiet");
    artifact(&output(command, "build the probe")?, "cdylib")
}

fn build_embedded(package: &Path) -> Result<Command> {
    let mut command = build(
        "build",
        "release",
        &package.join("Cargo.toml"),
        &package.join("target"),
    );
    ignore_lints(&mut command, package)?;
    Ok(command)
}

/// Turns lints off. A user can't fix our sources, so a newer compiler's lints or `-D warnings` must
/// not fail the build. `RUSTFLAGS` can't do this: it would replace the user's own flags, or be
/// overridden by them.
fn ignore_lints(command: &mut Command, package: &Path) -> Result<()> {
    let wrapper = package.join("rustc-without-lints");
    fs::write(&wrapper, WITHOUT_LINTS)
        .and_then(|()| fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)))
        .with_context(|| cannot_write(package))?;
    command.env("RUSTC_WRAPPER", wrapper);
    command.env("RUSTC_WORKSPACE_WRAPPER", "");
    Ok(())
}

/// What `rustc -vV` says in this folder.
pub(super) fn toolchain() -> Result<String> {
    ask_rustc("-vV", "ask rustc for its version")
}

/// The folder that holds `std`.
pub(super) fn standard_libraries() -> Result<PathBuf> {
    let answer = ask_rustc("--print=target-libdir", "ask rustc where `std` is")?;
    Ok(answer.trim_end().into())
}

fn ask_rustc(flag: &str, purpose: &str) -> Result<String> {
    let mut command = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    command.arg(flag);
    output(command, purpose)
}

fn cargo(verb: &str) -> Command {
    let mut command = Command::new("cargo");
    command.arg(verb);
    command
}

fn build(verb: &str, profile: &str, manifest: &Path, target_directory: &Path) -> Command {
    let mut command = cargo(verb);
    command.args([
        "--profile",
        profile,
        "--message-format=json-render-diagnostics",
    ]);
    command.arg("--manifest-path").arg(manifest);
    command.arg("--target-dir").arg(target_directory);
    command
}

/// Runs a command, and returns its standard output. Its standard error goes to the user.
pub(super) fn output(mut command: Command, purpose: &str) -> Result<String> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| {
            format!("cannot run {tool} to {purpose}; install Rust from https://rustup.rs")
        })?;
    ensure!(
        output.status.success(),
        "cannot {purpose}: {tool} failed; see its messages above"
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The file of the last target of this kind in cargo's messages.
fn artifact(messages: &str, kind: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        target: PackageTarget,
        executable: Option<PathBuf>,
        filenames: Vec<PathBuf>,
    }
    let artifacts = messages
        .lines()
        .rev()
        .flat_map(serde_json::from_str::<Artifact>);
    let mut files = artifacts.filter(|artifact| artifact.target.is(kind));
    match files.find_map(|a| a.executable.or(a.filenames.into_iter().next())) {
        Some(file) => Ok(file),
        None => bail!("cargo succeeded, but names no {kind} that it built"),
    }
}

/// The flags that choose a target.
fn selecting(kind: &str, name: &str) -> Vec<String> {
    let name = (kind != "lib").then(|| name.into());
    [format!("--{kind}")].into_iter().chain(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_lint_fails_an_embedded_package_or_its_parts() {
        let folder = tempfile::tempdir().unwrap();
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        let whole = package("whole") + "[workspace]\n[dependencies]\npart.path = 'part'";
        // An unused function, and a lint that is denied by default.
        let source = "fn byte() -> u8 { 256 }\n#[cfg(not(users_flag))] compile_error!(\"lost\");";
        for (path, manifest) in [("", whole), ("part", package("part"))] {
            let path = folder.path().join(path);
            fs::create_dir_all(path.join("src")).unwrap();
            fs::write(path.join("Cargo.toml"), manifest).unwrap();
            fs::write(path.join("src/lib.rs"), source).unwrap();
        }
        let mut command = build_embedded(folder.path()).unwrap();
        let flags = "-Dwarnings -Fmissing_docs --cap-lints=forbid --cfg users_flag";
        command
            .env("RUSTFLAGS", flags)
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
        output(command, "build it").unwrap();
    }
}
