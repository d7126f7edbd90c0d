//! The YTsaurus worker: its codecs on their own, and its modes in the real binary.

mod map;
mod reduce;
mod skiff_codec;
mod yson_codec;

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Command;

use insta::assert_snapshot;
use sessionize_ytsaurus::yson::{Reader, Record, Scalar, Value};
use sessionize_ytsaurus::{skiff, yson};

use crate::harness::{Outcome, Scratch};

const MIB: usize = 1 << 20;

/// Gives its bytes at most `.1` at a time, as a pipe may.
struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

fn hex(digits: &str) -> Vec<u8> {
    let digits = digits.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// Runs a shell line, in which `$0` is the binary, on `input`.
fn shell(scratch: &Scratch, line: &str, input: &[u8]) -> Outcome {
    scratch.write("input", input);
    let mut command = Command::new("sh");
    command.args(["-c", line, env!("CARGO_BIN_EXE_sessionize")]).current_dir(scratch.path(""));
    command.env_remove("YT_FIRST_OUTPUT_TABLE_FD");
    command.stdin(File::open(scratch.path("input")).unwrap()).output().unwrap().into()
}

/// How a mode ends, and its two tables.
fn job(mode: &str, input: impl AsRef<[u8]>) -> (Outcome, [Vec<u8>; 2]) {
    let scratch = Scratch::new();
    let outcome = shell(&scratch, &format!("\"$0\" {mode} >first 4>second"), input.as_ref());
    (outcome, ["first", "second"].map(|name| fs::read(scratch.path(name)).unwrap()))
}

fn records(stream: &[u8]) -> Vec<Vec<u8>> {
    let (mut reader, mut records) = (Reader::new(stream, 4 * MIB), Vec::new());
    while let Some(Record::Whole(record)) = reader.next_record().unwrap() {
        records.push(record.to_vec());
    }
    records
}

/// An object for each row. Strings are in ASCII, with escapes.
fn objects(stream: &[u8]) -> Vec<serde_json::Value> {
    let cell = |(key, value): (&[u8], Value<'_>)| {
        let value: serde_json::Value = match value {
            Value::Scalar(Scalar::Entity) => ().into(),
            Value::Scalar(Scalar::Boolean(value)) => value.into(),
            Value::Scalar(Scalar::Int64(value)) => value.into(),
            Value::Scalar(Scalar::Uint64(value)) => value.into(),
            Value::Scalar(Scalar::Double(value)) => value.into(),
            Value::Scalar(Scalar::String(value)) => value.escape_ascii().to_string().into(),
            other => panic!("not a scalar: {other}"),
        };
        (key.escape_ascii().to_string(), value)
    };
    let object = |record: Vec<u8>| match Value::parse(&record, &mut Vec::new()).unwrap() {
        Value::Map(pairs) => pairs.into_iter().map(cell).collect(),
        other => panic!("not a row: {other}"),
    };
    records(stream).into_iter().map(object).collect()
}

/// A good row as text, but for `changes`: of equal keys, the last counts.
fn row(changes: &str) -> String {
    format!(
        "{{user_id=ann;timestamp=5;url=\"/\";user_agent=\"\";status=200;bytes_sent=1u;\
         is_mobile=%false;latency_ms=1.5;{changes}}};"
    )
}

#[test]
fn help() {
    let help = |mode| Scratch::new().sessionize(&[mode, "--help"]).exits(0).stdout;
    assert_snapshot!(["map", "reduce", "yt-spec"].map(help).join("\n"));
    Scratch::new().sessionize(&["map-sideways"]).exits(2);
}

#[test]
fn spec() {
    assert_snapshot!(Scratch::new().sessionize(&["yt-spec"]).exits(0).stdout);
}

#[test]
fn a_specs_commands_carry_its_flags_as_text() {
    let scratch = Scratch::new();
    let args =
        ["yt-spec", "--gap", "90s", "--site", "a'b;$c", "--input", "//\"x\"", "--input", "y"];
    let (text, mut unescaped) = (scratch.sessionize(&args).exits(0).stdout, Vec::new());
    let Ok(Value::Map(spec)) = Value::parse(text.as_bytes(), &mut unescaped) else { panic!() };
    let member = |name: &str| &spec.iter().find(|(key, _)| *key == name.as_bytes()).unwrap().1;
    assert_eq!(member("input_table_paths").to_string(), r#"["//\"x\""; "y"]"#);
    for (job, words) in [("mapper", "map\n--site=a'b;$c\n"), ("reducer", "reduce\n--gap=90s\n")] {
        let Ok([Some(Scalar::String(line))]) = member(job).columns(&["command"]) else { panic!() };
        let line = str::from_utf8(line).unwrap().replace("./sessionize", r"printf '%s\n'");
        assert_eq!(shell(&scratch, &line, b"").exits(0).stdout, words);
    }
}

#[test]
fn a_job_reports_its_counts_as_statistics() {
    let (scratch, input) = (Scratch::new(), row("") + &row("status=x"));
    let statistics = |line| {
        shell(&scratch, line, input.as_bytes()).exits(0);
        objects(&fs::read(scratch.path("counts")).unwrap())
    };
    let expected = serde_json::json!({
        "rows": 2, "accepted": 1, "rejected": 1, "rejected_malformed_line": 1, "bytes": input.len(),
    });
    assert_eq!(statistics("YT_JOB_ID=1 \"$0\" map >a 4>b 5>counts"), [expected]);
    assert!(statistics("\"$0\" map >a 4>b 5>counts").is_empty());
    assert!(statistics("YT_JOB_ID=1 \"$0\" map >a 4>b 5>&-").is_empty());
}

#[test]
fn tables_go_to_the_descriptors_that_the_environment_names() {
    let (scratch, input) = (Scratch::new(), row("") + &row("status=0"));
    let run = |line| shell(&scratch, line, input.as_bytes());
    assert_eq!(run("YT_FIRST_OUTPUT_TABLE_FD=4 \"$0\" map 4>a 7>b").exits(0).stdout, "");
    assert_eq!(["a", "b"].map(|name| fs::read(scratch.path(name)).unwrap()), job("map", &input).1);

    run("\"$0\" map 4>&-").exits(1).says(&["table 1 (rejects) on descriptor 4 is not open"]);
    run("\"$0\" reduce 4<input")
        .exits(1)
        .says(&["(users) on descriptor 4 is not open for writing"]);
    run("\"$0\" map-one >a 4>&-").exits(0);
    run("YT_FIRST_OUTPUT_TABLE_FD=x \"$0\" map").exits(1).says(&["TABLE_FD is \"x\""]);
}
