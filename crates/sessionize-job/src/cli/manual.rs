//! Shell completions and the man page, both made from the flags.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;
use crate::console;

const NAME: &str = "sessionize";

const LAST_SECTIONS: &str = r#".SH "EXIT STATUS"
.TP
0
Done, even if lines were rejected.
.TP
1
Failed. The message names the cause and the next step.
.TP
2
Wrong usage.
.SH ENVIRONMENT
.TP
NO_COLOR
If set and not empty, help and usage errors are plain. Nothing else is ever coloured.
"#;

pub(crate) fn completions(shell: Shell) -> Result<()> {
    // The generators would offer hidden commands too.
    let cli = Cli::command();
    let mut offered = Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(listed_commands(&cli).cloned());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, NAME, &mut script);
    console::print_document(&script)
}

/// One page holds every command, so that it can be piped to `man` and installed as one file.
pub(crate) fn man() -> Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let (whole, mut page) = (Man::new(cli.clone()).title(NAME.to_uppercase()), Vec::new());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    write_examples(&mut page, ".SH", &cli)?;
    for command in listed_commands(&cli) {
        write_command(&mut page, command)?;
    }
    page.extend(LAST_SECTIONS.bytes());
    console::print_document(&page)
}

fn listed_commands(cli: &Command) -> impl Iterator<Item = &Command> {
    cli.get_subcommands().filter(|command| !command.is_hide_set())
}

fn write_command(page: &mut Vec<u8>, command: &Command) -> io::Result<()> {
    let (man, mut sections) = (Man::new(command.clone()), Vec::new());
    man.render_description_section(&mut sections)?;
    // clap_mangen's synopsis lists every flag, as if none took a value.
    let usage = command.clone().render_usage().to_string();
    writeln!(sections, ".PP\n{}", literal(usage.trim_start_matches("Usage: ")))?;
    man.render_options_section(&mut sections)?;
    writeln!(page, ".SH \"{}\"", format!("{NAME} {}", command.get_name()).to_uppercase())?;
    for line in String::from_utf8_lossy(&sections).lines() {
        match line.strip_prefix(".SH ") {
            Some("DESCRIPTION") => {}
            Some(heading) => writeln!(page, ".SS {heading}")?,
            None => writeln!(page, "{line}")?,
        }
    }
    write_examples(page, ".SS", command)
}

fn write_examples(page: &mut Vec<u8>, heading: &str, command: &Command) -> io::Result<()> {
    let Some(examples) = command.get_after_help() else { return Ok(()) };
    writeln!(page, "{heading} EXAMPLES\n.nf")?;
    for line in examples.to_string().lines().skip(1) {
        writeln!(page, "{}", literal(line.strip_prefix("  ").unwrap_or(line)))?;
    }
    writeln!(page, ".fi")
}

/// A line of roff with plain quotes and hyphens, so that it can be pasted into a shell.
fn literal(line: &str) -> String {
    let line = line.replace('\\', r"\e").replace('-', r"\-");
    format!(r"\&{}", line.replace('\'', r"\(aq").replace('~', r"\(ti"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// The calls of this program in a command's help, less the pipes and redirections around them.
    fn examples(command: &Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let is_shell = |word: &str| word.trim_start_matches('4').starts_with(['|', '<', '>']);
        let call = |line: &str| {
            let words = shlex::split(line).unwrap().into_iter().skip_while(|word| word != NAME);
            Vec::from_iter(words.take_while(|word| !is_shell(word)))
        };
        help.replace("\\\n", "").lines().map(call).filter(|words| !words.is_empty()).collect()
    }

    #[test]
    fn every_command_has_an_example_and_each_example_parses() {
        let cli = Cli::command();
        assert!(!examples(&cli).is_empty());
        // Nobody types that one.
        for command in cli.get_subcommands().filter(|command| command.get_name() != "spark-task") {
            let name = command.get_name();
            assert!(examples(command).iter().any(|words| words[1] == name), "{name} has none");
        }
        for words in cli.get_subcommands().chain([&cli]).flat_map(examples) {
            if let Err(error) = Cli::try_parse_from(&words)
                && error.use_stderr()
            {
                panic!("{words:?}: {error}");
            }
        }
    }
}
