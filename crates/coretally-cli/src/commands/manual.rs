//! `coretally completions` and `coretally man`, which clap writes from the flags' own help.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, mut root: Command, output: &Output) -> Result<()> {
        let (name, mut script) = (root.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut root, name, &mut script);
        output.write_plain(&String::from_utf8(script)?)
    }
}

/// One page, with a section for each command.
pub(super) fn man(root: Command, output: &Output) -> Result<()> {
    let (man, mut page) = (Man::new(root.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    add_commands(&root, root.get_name(), &mut page)?;
    output.write_plain(&page)
}

fn add_commands(parent: &Command, parent_name: &str, page: &mut String) -> Result<()> {
    for command in parent.get_subcommands() {
        let name = format!("{parent_name} {}", command.get_name());
        let plain = command.clone().bin_name(&name).disable_help_flag(true);
        let (man, mut parts) = (Man::new(plain), Vec::new());
        man.render_description_section(&mut parts)?;
        man.render_synopsis_section(&mut parts)?;
        man.render_options_section(&mut parts)?;
        let parts = String::from_utf8(parts)?.replace(".SH DESCRIPTION\n", "");
        *page += &format!(".SH \"{}\"\n", name.to_uppercase());
        *page += &parts.replace("\n.SH ", "\n.SS ");
        add_commands(command, &name, page)?;
    }
    Ok(())
}
