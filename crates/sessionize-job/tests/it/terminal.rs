//! What reaches a terminal or a pipe: manuals, colour, and never a control sequence from outside.

use std::io;
use std::process::Command;

use crate::harness::{Outcome, Scratch, fixture};

/// Retitles the window, clears the screen in both encodings, and turns the text around.
const HOSTILE: &str = "\x1b]0;title\x07\x1b[2J\u{9b}2J\x7f\u{202e}\u{2066}\u{61c}";

#[track_caller]
fn assert_escaped(outcome: &Outcome) {
    let text = format!("{}{}", outcome.stdout, outcome.stderr);
    let is_raw = |c: char| HOSTILE.contains(c) && !c.is_ascii_graphic();
    assert!(!text.contains(is_raw), "{text:?}");
    assert!(text.contains("202e"), "the text is not shown at all: {text:?}");
}

fn hit(text: &str) -> String {
    format!(
        "192.0.2.1 - - [02/Mar/2026:10:00:00 +0000] \"GET /{text} HTTP/1.1\" 200 1 \"-\" \"{text}\"\n"
    )
}

#[test]
fn logs_and_file_names_are_escaped() {
    let (scratch, name) = (Scratch::new(), format!("logs/{HOSTILE}.log"));
    scratch.write(&name, hit(HOSTILE) + HOSTILE + "\n" + &hit("plain"));
    scratch.write(&format!("logs/{HOSTILE}.txt"), format!("{HOSTILE}\n"));
    assert_escaped(&scratch.sessionize(&["run", "logs"]).exits(0));
    assert_escaped(&scratch.sessionize(&["inspect", &name]).exits(0));
    assert_escaped(&scratch.sessionize(&["status"]).exits(0));
    assert_escaped(&scratch.sessionize(&["sources"]).exits(0));
    assert_escaped(&scratch.sessionize(&["run", "logs", "-vv"]).exits(0));
    assert_escaped(&scratch.sessionize(&["run", HOSTILE, "--out", "new"]).exits(1));

    let json = scratch.sessionize(&["status", "--json"]).exits(0);
    assert_escaped(&json);
    let quoted = serde_json::to_string(HOSTILE).unwrap();
    assert!(json.summary().to_string().contains(quoted.trim_matches('"')), "{json:?}");
}

#[test]
fn usage_errors_escape_the_words_that_they_quote() {
    let (scratch, flag) = (Scratch::new(), format!("--{HOSTILE}"));
    for args in [
        &[HOSTILE][..],
        &["inspect", "a", HOSTILE],
        &["run", &flag],
        &["run", "a", "--gap", HOSTILE],
    ] {
        // Where there is colour, clap strips nothing.
        let output =
            scratch.command(args).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1").output();
        assert_escaped(&Outcome::from(output.unwrap()).exits(2).says(&["--help"]));
    }
}

#[test]
fn what_spark_says_is_escaped() {
    let scratch = Scratch::new();
    let script = format!("#!/bin/sh\necho 'out {HOSTILE}'\necho '\tat {HOSTILE}' >&2\nexit 1\n");
    scratch.write("script", script);
    // A file that this process has written may still be open in another test's fork, and so busy.
    let mut install = Command::new("install");
    assert!(
        install
            .args(["script", "spark-submit"].map(|name| scratch.path(name)))
            .status()
            .unwrap()
            .success()
    );
    let output =
        scratch.command(&["spark", "a", "--out", "b"]).env("PATH", scratch.path("")).output();
    assert_escaped(&Outcome::from(output.unwrap()).exits(1).says(&["out ", "\tat "]));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (scratch, log) = (Scratch::new(), fixture("access.log"));
    scratch.write("row", r#"{user_id=u;timestamp=1772445600000000;url="/";status=200;bytes_sent=1u;referer=#;latency_ms=1.;is_mobile=%false;user_agent=a};"#);
    let closed = |args: &[&str], input: &str| {
        let mut command = scratch.command(args);
        command.stdin(std::fs::File::open(input).unwrap()).stdout(io::pipe().unwrap().1);
        Outcome::from(command.output().unwrap()).warns_of_nothing()
    };
    for args in [
        &["run", &log][..],
        &["follow", "-", "--out", "followed"],
        &["status"],
        &["status", "--json"],
        &["inspect", &log],
        &["reap"],
        &["report"],
        &["yt-spec"],
        &["completions", "bash"],
        &["man"],
        &["--help"],
        &["--version"],
    ] {
        closed(args, &log).exits(0);
    }
    // A job that lost rows must not look done.
    closed(&["map-one"], scratch.path("row").to_str().unwrap()).exits(141);
}

#[test]
fn bash_completes_commands_and_flags() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.sessionize(&["completions", "bash"]).exits(0).stdout);
    let offers = |words: &str| {
        let script = format!(
            "source ./script; COMP_WORDS=(sessionize {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _sessionize sessionize ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}
             echo ${{COMPREPLY[*]}}"
        );
        let bash =
            Command::new("bash").args(["-c", &script]).current_dir(scratch.path("")).output();
        Outcome::from(bash.unwrap()).exits(0).stdout
    };
    assert_eq!(offers("sp"), "spark\n");
    assert_eq!(offers("run --la"), "--lateness\n");
    for shell in ["zsh", "fish"] {
        assert!(scratch.sessionize(&["completions", shell]).exits(0).stdout.contains("lateness"));
    }
}

#[test]
fn the_man_page_has_each_command_with_its_flags_and_examples() {
    let page = Scratch::new().sessionize(&["man"]).exits(0).stdout;
    let section =
        page.split("\n.SH ").find(|text| text.starts_with("\"SESSIONIZE REAP\"")).unwrap();
    assert!(section.contains(r"\fB\-\-dry\-run\fR"), "{section}");
    assert!(section.contains(r"\&sessionize reap \-\-out stats"), "{section}");
    assert!(page.contains(".TH SESSIONIZE 1") && !page.contains("SPARK-TASK"), "{page}");
}

/// `script` of util-linux provides the terminal.
#[cfg(target_os = "linux")]
mod on_a_terminal {
    use super::*;

    fn screen(no_color: &str, words: &str) -> String {
        let (scratch, mut script) = (Scratch::new(), Command::new("script"));
        script.args(["--quiet", "--command", &format!("\"$BINARY\" {words}"), "/dev/null"]);
        script.env("BINARY", env!("CARGO_BIN_EXE_sessionize")).env("LOG", fixture("access.log"));
        script.env("TERM", "xterm").env("SHELL", "/bin/sh").env("NO_COLOR", no_color);
        script.env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE").current_dir(scratch.path(""));
        Outcome::from(script.output().unwrap()).stdout
    }

    fn has_colour(screen: &str) -> bool {
        let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
        screen
            .split("\x1b[")
            .skip(1)
            .any(|rest| rest.trim_start_matches(is_parameter).starts_with('m'))
    }

    #[test]
    fn no_color_is_heeded() {
        for words in ["--help", "run --gap"] {
            assert!(has_colour(&screen("", words)), "{words}");
            assert!(!has_colour(&screen("1", words)), "{words}");
        }
        let with_bar = screen("1", "run \"$LOG\"");
        assert!(with_bar.contains("B/s") && !has_colour(&with_bar), "{with_bar:?}");
    }

    #[test]
    fn a_worker_writes_no_rows_there() {
        let screen = screen("", "map-one </dev/null");
        assert!(screen.contains("is a terminal") && screen.contains("1>FILE"), "{screen:?}");
    }
}
