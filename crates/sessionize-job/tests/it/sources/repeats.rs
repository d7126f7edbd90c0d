//! A hit counts once in whatever source it comes back, and equal hits of two servers both count.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::harness::{Hit, Log, Scratch, gzip};
use crate::model::{Settings, assert_tables};
use crate::numbered::{LOG, lines};

/// Several hits a second, and one in ten is logged twice.
fn traffic(rng: &mut StdRng, count: usize) -> Vec<Hit> {
    let (mut hits, mut second) = (Vec::new(), 0);
    while hits.len() < count {
        second += [0, 0, 1, 40][rng.random_range(0..4)];
        let (user, page) = (rng.random_range(0..20), rng.random_range(0..50));
        let hit = Hit::get(&format!("192.0.2.{user}"), second, &format!("/{page}"));
        hits.extend(std::iter::repeat_n(hit, 1 + usize::from(rng.random_bool(0.1))));
    }
    hits
}

/// Gives the sources in random order, as files or through a pipe, a few in each run.
fn give(scratch: &Scratch, rng: &mut StdRng, mut sources: Vec<Vec<Hit>>) {
    sources.shuffle(rng);
    scratch.write("logs/empty", "");
    for (number, hits) in sources.into_iter().enumerate() {
        let text = Log::of(hits).bytes;
        let bytes = if rng.random_bool(0.3) { gzip(&text) } else { text };
        let memory = ["--memory=16K", "--memory=1G"][rng.random_range(0..2)];
        if rng.random_bool(0.3) {
            scratch.pipe(&bytes, &["run", "logs", "-", memory]).exits(0);
        } else {
            scratch.write(&format!("logs/{number}"), bytes);
            if rng.random_bool(0.5) {
                scratch.run(&["logs", memory]).exits(0);
            }
        }
    }
    scratch.run(&["logs"]).exits(0);
}

#[test]
fn sources_cut_from_one_log_give_the_tables_of_that_log() {
    for seed in 0..12 {
        println!("seed {seed}");
        let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(seed));
        let log = traffic(&mut rng, 900);
        // Overlaps are long enough to be told from chance.
        let (first, second) = (rng.random_range(200..350), rng.random_range(550..700));
        let mut sources = vec![
            log[..first + rng.random_range(40..90)].to_vec(),
            log[first..second + rng.random_range(40..90)].to_vec(),
            log[second..].to_vec(),
        ];
        for _ in 0..rng.random_range(1..4) {
            let mut hits = sources[rng.random_range(0..3)].clone();
            match rng.random_range(0..4) {
                0 => hits.sort_by(|a, b| a.client_ip.cmp(&b.client_ip)),
                1 => hits.retain(|hit| hit.url.len() == 3 && hit.url[2] % 2 == 0),
                2 => hits = [&log[first..], &log[..first]].concat(),
                _ => hits.reverse(),
            }
            sources.push(hits);
        }
        give(&scratch, &mut rng, sources);
        assert_tables(&scratch.out(), &log, &Settings::default());
    }
}

#[test]
fn servers_that_split_a_site_and_share_health_checks_lose_nothing() {
    for seed in 0..6 {
        println!("seed {seed}");
        let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(seed));
        let mut servers = vec![Vec::new(); rng.random_range(2..7)];
        for (number, hit) in traffic(&mut rng, 600).into_iter().enumerate() {
            if number % 2 == 0 {
                let check = Hit {
                    micros: hit.micros,
                    user_agent: (seed % 2 == 0).then(|| "kube-probe/1.30".into()),
                    ..Hit::get(
                        "10.0.0.1",
                        0,
                        [["/a", "/b", "/c"], ["/live", "/ready", "/metrics"]][seed as usize % 2]
                            [number % 3],
                    )
                };
                servers.iter_mut().for_each(|server| server.push(check.clone()));
            }
            // A client that tries again may reach any server.
            for _ in 0..1 + usize::from(rng.random_bool(0.2)) {
                let server = rng.random_range(0..servers.len());
                servers[server].push(hit.clone());
            }
        }
        let all = servers.concat();
        give(&scratch, &mut rng, servers);
        let rows = crate::harness::rows(&scratch.out(), "sessions");
        let counted: u64 = rows.iter().map(|row| row["hits"].as_u64().unwrap()).sum();
        assert_eq!(counted, all.len() as u64);
    }
}

#[test]
fn two_copies_that_grow_a_few_lines_a_run_count_once() {
    for copy_start in [0, 30] {
        let (scratch, mut rng) = (Scratch::having_read(60), StdRng::seed_from_u64(1));
        scratch.write("logs/copy", lines(copy_start..60));
        let mut ends = [60, 60];
        for _ in 0..12 {
            for (name, end) in [LOG, "logs/copy"].into_iter().zip(&mut ends) {
                let start = *end;
                *end += rng.random_range(0..5);
                scratch.append(name, lines(start..*end));
            }
            scratch.run(&["logs"]).exits(0);
        }
        scratch.holds(0..ends[0].max(ends[1]));
    }
}

#[test]
fn many_extracts_beside_their_log_add_nothing() {
    for extracts in [12, 40] {
        let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(0));
        for extract in 0..extracts {
            scratch.write(
                &format!("logs/{extract}"),
                lines((0..300).filter(|_| rng.random_bool(0.5))),
            );
        }
        scratch.write(LOG, lines(0..300));
        scratch.run(&["logs"]).exits(0);
        scratch.holds(0..300);
    }
}

#[test]
fn a_sparse_extract_of_a_counted_log_adds_nothing() {
    let scratch = Scratch::having_read(1000);
    for (step, count) in [(45, 13), (70, 11), (110, 9)] {
        let outcome = scratch.run_piped(lines((step..1000).step_by(step as usize).take(count)));
        assert_eq!(outcome.counts(count).summary()["repeated"], count);
    }
    scratch.holds(0..1000);
}
