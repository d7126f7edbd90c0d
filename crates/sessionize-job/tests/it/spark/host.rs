//! Stands in for an executor: starts a task and serves its requests.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::Scratch;

/// Locations with this scheme are served by the host, from the path behind it.
pub(super) const REMOTE: &str = "remote:";

/// The blobs that tasks have sent to each partition.
pub(super) type Shuffle = BTreeMap<u64, Vec<Vec<u8>>>;

/// Runs one task of `step`, adds what it sends to `shuffle`, and returns its reports.
pub(super) fn run_task(
    step: Value,
    inputs: &[Vec<u8>],
    partitions: u64,
    shuffle: &mut Shuffle,
) -> Vec<Value> {
    // So little memory that the steps spill.
    let orders =
        json!({"settings": {}, "memory": 64 << 10, "partitions": partitions, "step": step});
    let orders = orders.to_string().into_bytes();
    let mut inputs = [&orders].into_iter().chain(inputs);
    let scratch = Scratch::new();
    let mut command = scratch.command(&["spark-task"]);
    let mut task = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut requests, mut answers) = (task.stdout.take().unwrap(), task.stdin.take().unwrap());
    let mut answer = |bytes: &[u8]| {
        answers.write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat()).unwrap();
    };

    let (mut file, mut reports, mut frame) = (None, Vec::new(), [0; 13]);
    while requests.read_exact(&mut frame).is_ok() {
        let number = u64::from_be_bytes(frame[1..9].try_into().unwrap());
        let mut bytes = vec![0; u32::from_be_bytes(frame[9..].try_into().unwrap()) as usize];
        requests.read_exact(&mut bytes).unwrap();
        let path = || str::from_utf8(&bytes).unwrap().strip_prefix(REMOTE).unwrap();
        match frame[0] {
            b'N' => answer(inputs.next().map_or(&[], Vec::as_slice)),
            b'E' if number == partitions => reports.push(serde_json::from_slice(&bytes).unwrap()),
            b'E' => shuffle.entry(number).or_default().push(bytes),
            b'O' => {
                file.insert(File::open(path()).unwrap()).seek(SeekFrom::Start(number)).unwrap();
            }
            // A file system may give fewer bytes than were asked for.
            b'R' => {
                let mut block = Vec::new();
                file.as_ref().unwrap().take(number.min(1000)).read_to_end(&mut block).unwrap();
                answer(&block);
            }
            b'C' => {
                fs::create_dir_all(path().rsplit_once('/').unwrap().0).unwrap();
                file = Some(File::create_new(path()).unwrap());
            }
            b'W' => file.as_ref().unwrap().write_all(&bytes).unwrap(),
            b'F' => file = None,
            other => panic!("unknown request {other}"),
        }
    }
    assert!(task.wait().unwrap().success());
    reports
}

/// Runs a task on items from the driver.
pub(super) fn run_on(
    step: impl Into<Value>,
    items: &[Value],
    partitions: u64,
    shuffle: &mut Shuffle,
) -> Vec<Value> {
    run_task(step.into(), &[serde_json::to_vec(items).unwrap()], partitions, shuffle)
}
