//! Loads the machine that `--machine` names.

use std::env;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, ensure};
use coretally::Machine;
use coretally_model::timing::Costs;
use coretally_trace::is_standard_input;
use serde::{Deserialize, Serialize};

use super::built_in::{self, BuiltIn};
use super::saved::{Kind, Saved};
use crate::failure::wrong_usage;

/// A machine of 8,192 CPUs with all its devices takes under 20 MiB.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Set in the child process that tries to load a description. It keeps that from starting another.
const TRIAL_VARIABLE: &str = "CORETALLY_MACHINE_TRIAL";

/// The name of the machine that the command runs on.
const HOST: &str = "host";

pub(super) const ALL_GUESSED: &str =
    "all are guesses; `coretally calibrate` measures a machine's own";

/// What a modelled run needs to know of a machine, beside its [`Machine`].
pub(crate) struct Description {
    pub(crate) topology: Topology,
    pub(crate) costs: Costs,
    /// Which costs were measured, and by whom.
    pub(crate) cost_source: String,
}

/// A topology in one of the two formats that hwloc reads.
pub(crate) enum Topology {
    Synthetic(String),
    Xml(String),
}

/// The part of `coretally calibrate`'s result that describes its machine.
#[derive(Serialize, Deserialize)]
pub(crate) struct MachineFile {
    pub(crate) machine: Machine,
    pub(crate) costs: Costs,
    pub(crate) cost_source: String,
    /// The whole machine, with the CPUs and nodes that could not be used.
    pub(crate) hwloc_xml: String,
}

impl Kind for MachineFile {
    const KIND: &'static str = "machine";
    const VERSION: u64 = 1;
}

impl Topology {
    fn with_guessed_costs(self) -> Description {
        Description {
            topology: self,
            costs: Costs::default(),
            cost_source: ALL_GUESSED.into(),
        }
    }
}

impl MachineFile {
    pub(crate) fn described(self) -> (Machine, Description) {
        let description = Description {
            topology: Topology::Xml(self.hwloc_xml),
            costs: self.costs,
            cost_source: self.cost_source,
        };
        (self.machine, description)
    }
}

pub(crate) fn is_host(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case(HOST)
}

/// Loads a machine from a name, a file or a synthetic description.
pub(crate) fn load(text: &str) -> Result<Machine> {
    match is_host(text) {
        true => Ok(coretally::system::this_machine()?),
        false => load_described(text).map(|(machine, _)| machine),
    }
}

/// Like [`load`], but not for the host, whose costs must be measured.
pub(crate) fn load_described(text: &str) -> Result<(Machine, Description)> {
    let is_named = |built_in: &&BuiltIn| built_in.name.eq_ignore_ascii_case(text.trim());
    if let Some(built_in) = built_in::ALL.iter().find(is_named) {
        let mut machine = coretally::system::machine_from_synthetic(built_in.topology)?;
        machine.model = Some(built_in.name.into());
        let description = Description {
            topology: Topology::Synthetic(built_in.topology.into()),
            costs: (built_in.costs)(),
            cost_source: built_in.cost_source.into(),
        };
        return Ok((machine, description));
    }
    let path = Path::new(text);
    if path.exists()
        || is_standard_input(path)
        || path.extension().is_some_and(|end| {
            ["xml", "json"]
                .iter()
                .any(|known| end.eq_ignore_ascii_case(known))
        })
    {
        return load_file(path);
    }
    if crashes_hwloc(text, "") {
        return Err(wrong_usage(format!(
            "cannot load the machine {text:?}: hwloc crashes on it; describe it in plain levels, \
             such as \"pack:2 numa:2 core:4 pu:2\""
        )));
    }
    let machine = coretally::system::machine_from_synthetic(text).map_err(|cause| {
        let names = Vec::from_iter(built_in::ALL.iter().map(|b| b.name).chain([HOST]));
        wrong_usage(format!(
            "cannot load the machine {text:?}: there is no such file or built-in name ({}), and {cause}",
            names.join(", ")
        ))
    })?;
    Ok((
        machine,
        Topology::Synthetic(text.into()).with_guessed_costs(),
    ))
}

fn load_file(path: &Path) -> Result<(Machine, Description)> {
    let text = super::read_text(path, MAX_FILE_BYTES)?;
    if !text.trim_start().starts_with('{') {
        let xml = tidy(&text);
        return Ok((
            from_xml(path, &xml)?,
            Topology::Xml(xml).with_guessed_costs(),
        ));
    }
    let file: MachineFile = Saved::of_text(path, text)?.parse()?;
    // The modelled program gets its topology from the XML, so the model must have the same one.
    let usable = &file.machine;
    let machine = from_xml(path, &file.hwloc_xml)?.confined(
        |cpu| usable.cpu(cpu).is_some(),
        |node| usable.nodes.iter().any(|usable| usable.id == node),
    );
    ensure!(
        !machine.cpus.is_empty(),
        "cannot load the machine in {}: it has no CPUs; write it again with `coretally calibrate`",
        path.display()
    );
    Ok(MachineFile { machine, ..file }.described())
}

fn from_xml(path: &Path, xml: &str) -> Result<Machine> {
    let name = path.display();
    ensure!(
        !crashes_hwloc("-", xml),
        "cannot load the machine in {name}: it is damaged, and hwloc crashes on it; \
         write it again with `lstopo machine.xml` or `coretally calibrate`"
    );
    coretally::system::machine_from_xml(xml)
        .map_err(|cause| anyhow!("cannot load the machine in {name}: {cause}"))
}

/// hwloc aborts the process if a description contradicts itself, so a child process tries it first.
fn crashes_hwloc(machine: &str, input: &str) -> bool {
    let trial = || {
        let mut child = Command::new(env::current_exe()?)
            .args(["topology", &format!("--machine={machine}")])
            .env(TRIAL_VARIABLE, "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        // If the child stops reading early, its exit status says why.
        let _ = child
            .stdin
            .take()
            .map(|mut pipe| pipe.write_all(input.as_bytes()));
        child.wait()
    };
    env::var_os(TRIAL_VARIABLE).is_none()
        && trial().is_ok_and(|status| !matches!(status.code(), Some(0..=2)))
}

/// Removes CRLF line ends and blank lines, which hwloc's built-in XML parser can reject. Also
/// removes the XML declaration, whose encoding no longer applies once the file is decoded.
fn tidy(xml: &str) -> String {
    let declared = xml.trim_start().strip_prefix("<?xml");
    let xml = declared
        .and_then(|rest| rest.split_once("?>"))
        .map_or(xml, |(_, rest)| rest);
    let lines = xml.split(['\r', '\n']).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}
