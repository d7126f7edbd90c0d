//! What `spark-submit` is given, and what is made of its answer. A script stands in for it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Outcome, Scratch};

/// `sessionize spark a.log --out out ARGS`, with `script` as the only `spark-submit` there is.
fn spark(scratch: &Scratch, script: Option<&str>, args: &[&str]) -> Outcome {
    if let Some(script) = script {
        // A file that this process wrote may still be open in another test's fork, and so not run.
        scratch.write("home/bin/script", format!("#!/bin/sh\n{script}\n"));
        scratch.copy_tree("home/bin/script", "home/bin/spark-submit");
        let path = scratch.path("home/bin/spark-submit");
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = scratch.command(&[&["spark", "a.log", "--out", "out"], args].concat());
    command.env("PATH", scratch.path("nothing")).env("SPARK_HOME", scratch.path("home"));
    command.output().unwrap().into()
}

#[test]
fn a_missing_spark_submit_is_named() {
    let scratch = Scratch::new();
    spark(&scratch, None, &[]).exits(1).says(&["cannot find spark-submit", "PATH", "SPARK_HOME"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn wrong_usage_is_refused() {
    let scratch = Scratch::new();
    scratch.sessionize(&["spark", "a.log"]).exits(2).says(&["--out"]);
    scratch.sessionize(&["spark", "-", "--out", "out"]).exits(2).says(&["pipe"]);
    for flag in ["--partitions", "--split-size"] {
        spark(&scratch, None, &[flag, "0"]).exits(2).says(&[flag]);
    }
    let refused = spark(&scratch, None, &["remote://me:secret@store/a"]).exits(1);
    assert!(!refused.says(&["password"]).stderr.contains("secret"));
}

#[test]
fn arguments_are_passed_on_and_the_binary_joins_the_users_files() {
    let scratch = Scratch::new();
    let args = ["--", "--name", "a b", "--files", "x", "--conf", "k=v", "--conf", "spark.files=y"];
    let script = r#"printf '%s\n' "$@" > words; printf '\t final status: SUCCEEDED\n' >&2"#;
    spark(&scratch, Some(script), &args).exits(0).says(&["its log"]);
    let words = fs::read_to_string(scratch.path("words")).unwrap();
    let ["--files", files, "--name", "a b", "--conf", "k=v", driver] =
        Vec::from_iter(words.lines())[..]
    else {
        panic!("{words}")
    };
    assert!(files.contains("/sessionize-") && files.ends_with(",x,y") && driver.ends_with(".py"));
}

#[test]
fn a_failure_of_spark_or_of_the_job_is_passed_on() {
    let scratch = Scratch::new();
    let failed = spark(&scratch, Some("echo no such master; exit 3"), &["--json"]).exits(1);
    assert_eq!(failed.says(&["no such master", "spark-submit failed"]).stdout, "");
    let refusal = r#"echo 'sessionize outcome: {"failures": ["out is a file"]}'; exit 1"#;
    spark(&scratch, Some(refusal), &[]).exits(1).says(&["error: out is a file"]);
}

#[test]
fn a_status_of_0_without_an_outcome_counts_only_on_yarn() {
    let scratch = Scratch::new();
    scratch.write("job.conf", "spark.master k8s://cluster\n");
    let submit = |words: &[&str]| spark(&scratch, Some("exit 0"), &[&["--"], words].concat());
    for words in
        [&[][..], &["--properties-file", "job.conf"], &["--master", "yarn", "--master=k8s://a"]]
    {
        submit(words).exits(1).says(&["does not say whether the job succeeded"]);
    }
    submit(&["--master", "yarn"]).exits(0);
    submit(&["--master=yarn"]).exits(0);
}

#[test]
fn a_signal_stops_spark_too() {
    let script = "trap 'echo told to stop; exit 143' TERM
        kill $PPID
        for _ in 1 2 3 4 5 6 7 8 9 10; do /bin/sleep 1; done";
    spark(&Scratch::new(), Some(script), &[]).exits(1).says(&["told to stop"]);
}
