//! What each library may depend on, and what it must not know.

use std::collections::BTreeSet;
use std::path::Path;

use crate::assert_none;
use crate::workspace::{WORKSPACE, is_in_word, without_comments};

const CORE: &str = "sessionize-core";
const JOB: &str = "sessionize-job";
const MODEL: &str = "sessionize-model";

/// The crates of ours that each library may use besides the core. The job may use them all.
const MAY_USE: [(&str, &[&str]); 12] = [
    (CORE, &[]),
    ("access-log", &[]),
    ("window-engine", &[]),
    ("octo-sketch", &[]),
    ("reaper-fsm", &[]),
    ("table-sink", &[]),
    ("state-store", &[]),
    ("log-source", &["access-log"]),
    (MODEL, &["access-log", "window-engine", "octo-sketch"]),
    (
        "sessionize-engine",
        &[
            "access-log",
            "window-engine",
            "octo-sketch",
            "reaper-fsm",
            "table-sink",
            "state-store",
            "log-source",
            MODEL,
        ],
    ),
    ("sessionize-report", &[MODEL, "table-sink", "octo-sketch"]),
    ("sessionize-ytsaurus", &[MODEL]),
];

/// The libraries that are of use without the job, and so must be light to depend on.
const GENERAL: [&str; 7] =
    [CORE, "access-log", "window-engine", "octo-sketch", "reaper-fsm", "table-sink", "state-store"];

/// What parses flags or draws on a terminal, which only the job does.
const FOR_THE_JOB: [&str; 2] = ["clap", "indicatif"];

/// Small crates that any general library may require.
const LIGHT: [&str; 7] =
    [CORE, "foldhash", "hashbrown", "memchr", "smallvec", "thiserror", "twox-hash"];

/// What else a general library cannot do its job without.
const ESSENTIAL: [(&str, &str); 3] = [
    ("access-log", "jiff percent-encoding"),
    ("state-store", "lz4_flex redb rustix"),
    ("table-sink", "arrow-array arrow-schema arrow-select async-trait serde serde_json tokio"),
];

const WITHOUT_IO: [&str; 4] = [CORE, "access-log", "reaper-fsm", "window-engine"];

#[test]
fn a_library_uses_only_the_crates_below_it() {
    assert_none(WORKSPACE.libraries().flat_map(|library| {
        let row = MAY_USE.iter().find(|(name, _)| *name == library.name);
        let (_, allowed) = row.unwrap_or_else(|| panic!("list {} in MAY_USE", library.name));
        let ours = library.shipped_dependencies().filter(|used| used.path.is_some());
        ours.filter(|used| used.name != CORE && !allowed.contains(&used.name.as_str()))
            .map(|used| format!("{} must not depend on {}", library.name, used.name))
    }));
}

#[test]
fn no_library_knows_flags_or_a_terminal() {
    assert_none(WORKSPACE.libraries().flat_map(|library| {
        library
            .shipped_dependencies()
            .filter(|used| FOR_THE_JOB.contains(&used.name.as_str()))
            .map(|used| format!("{} must leave {} to the job", library.name, used.name))
    }));
}

#[test]
fn the_job_runs_on_every_library_directly_or_through_others() {
    let mut reached = BTreeSet::new();
    let mut waiting = vec![JOB];
    while let Some(name) = waiting.pop() {
        if let Some(member) = WORKSPACE.members().find(|member| member.name == name)
            && reached.insert(name)
        {
            waiting.extend(member.shipped_dependencies().map(|used| used.name.as_str()));
        }
    }
    let unused = WORKSPACE.libraries().filter(|library| !reached.contains(library.name.as_str()));
    assert_none(unused.map(|library| format!("the job does not use {}", library.name)));
}

#[test]
fn heavy_dependencies_of_the_general_libraries_are_behind_features() {
    let general = WORKSPACE.libraries().filter(|library| GENERAL.contains(&library.name.as_str()));
    assert_none(general.flat_map(|library| {
        let essential = ESSENTIAL.iter().filter(|(name, _)| *name == library.name);
        let allowed = Vec::from_iter(essential.flat_map(|(_, list)| list.split(' ')).chain(LIGHT));
        library
            .shipped_dependencies()
            .filter(move |used| !used.optional && !allowed.contains(&used.name.as_str()))
            .map(|used| format!("{}: make {} optional, or list it here", library.name, used.name))
    }));
}

#[test]
fn the_pure_libraries_reach_no_file_socket_or_clock() {
    assert_none(WITHOUT_IO.into_iter().flat_map(|name| {
        let library = WORKSPACE.libraries().find(|library| library.name == name).unwrap();
        library.sources("src").filter_map(|(path, source)| {
            Some(format!("{} must not use {}", path.display(), way_outside(&source)?))
        })
    }));
}

/// Something in `source`, its unit tests aside, by which it could learn of or change the world.
fn way_outside(source: &str) -> Option<&'static str> {
    let code = without_comments(source.split("#[cfg(test)]\nmod tests {").next()?);
    let from_std = code.split("std::").skip(1).flat_map(|rest| {
        let end = if rest.starts_with('{') { ';' } else { ':' };
        let words = rest.split(end).next().unwrap_or(rest).split(|c| !is_in_word(c));
        words.take(if end == ';' { usize::MAX } else { 1 })
    });
    let from_std = Vec::from_iter(from_std);
    let modules = ["env", "fs", "net", "os", "process"];
    // jiff reads time zones from files.
    let calls =
        "::now( .elapsed( stdin( stdout( stderr( print! println! TimeZone::get( TimeZone::system(";
    let module = modules.into_iter().find(|module| from_std.contains(module));
    module.or_else(|| calls.split(' ').find(|call| code.contains(call)))
}

#[test]
fn a_way_outside_is_found_however_it_is_named() {
    assert_eq!(way_outside("use std::fs::File;"), Some("fs"));
    assert_eq!(way_outside("use std::{\n    fmt::Debug,\n    net,\n};"), Some("net"));
    assert_eq!(way_outside("let at = jiff::Timestamp::now();"), Some("::now("));
    assert_eq!(
        way_outside("/// std::fs\nuse std::time::Duration;\nlet os = std::mem::take(net);"),
        None
    );
}

/// The crates whose root lists its modules from the ground up, in groups that blank lines part.
const LAYERED: [&str; 3] = ["log-source", "sessionize-engine", JOB];

#[test]
fn imports_run_one_way_inside_a_crate() {
    for name in LAYERED {
        let member = WORKSPACE.members().find(|member| member.name == name).unwrap();
        let sources = Vec::from_iter(member.sources("src"));
        let is_root = |path: &Path| path.ends_with("src/lib.rs") || path.ends_with("src/main.rs");
        let (_, root) = sources.iter().find(|(path, _)| is_root(path)).unwrap();
        let group_of = |module: &str| {
            let declaration = format!("mod {module};");
            root.split("\n\n").position(|group| group.lines().any(|line| line == declaration))
        };
        let mut imports = BTreeSet::new();
        for (path, source) in sources.iter().filter(|(path, _)| !is_root(path)) {
            let below_src = path.iter().skip_while(|part| *part != "src").nth(1).unwrap();
            let module = below_src.to_str().unwrap().trim_end_matches(".rs");
            let used = modules_used(source).into_iter().filter(|used| used != module);
            imports.extend(used.map(|used| (module.to_owned(), used)));
        }
        assert!(!imports.is_empty());
        let backwards = imports.iter().filter(|(module, used)| group_of(used) > group_of(module));
        assert_none(
            backwards.map(|(module, used)| format!("{name}: {module} must not use {used}")),
        );

        // What is left once every module that imports nothing is gone forms a cycle.
        while let Some((_, leaf)) = imports
            .iter()
            .find(|(_, used)| imports.iter().all(|(module, _)| module != used))
            .cloned()
        {
            imports.retain(|(_, used)| *used != leaf);
        }
        assert_none(
            imports
                .iter()
                .map(|(module, used)| format!("{name}: {module} uses {used}, in a cycle")),
        );
    }
}

/// The first names of the paths in `source` that start at its crate's root.
fn modules_used(source: &str) -> Vec<String> {
    let code = without_comments(source);
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => Vec::from_iter(list.split(';').next().unwrap_or(list).split(',')),
        None => vec![rest],
    });
    paths
        .filter_map(|path| path.trim().split(|c| !is_in_word(c)).next().map(String::from))
        .collect()
}
