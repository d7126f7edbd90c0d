//! How URLs and variables are read. Nothing here connects.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tls::{Roots, SslMode};
use super::{Target, password_file};
use crate::SinkError;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Target, SinkError> {
    let find = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    Target::parse_in(url, &find)
}

#[test]
fn a_name_is_the_same_however_the_place_is_spelled() {
    for (url, name) in [
        ("postgres://ann:pw@db/shop?sslmode=require", "ann@db:5432/shop"),
        ("postgresql://x@y:1/z?user=ann&host=db&port=5432&dbname=shop", "ann@db:5432/shop"),
        ("postgres://ann@db?keepalives=1&schema=", "ann@db:5432/ann"),
        ("postgres://db/shop?user=ann@corp", "ann%40corp@db:5432/shop"),
        ("postgres://ann@[0::1]:6/caf%c3%a9", "ann@[::1]:6/caf%C3%A9"),
        ("postgres://ann@%2Frun%2Fpg/shop", "ann@%2Frun%2Fpg:5432/shop"),
        ("postgres://ann@/shop?host=/run/pg", "ann@%2Frun%2Fpg:5432/shop"),
        ("postgres://ann@a:1,b/shop", "ann@a:1,b:5432/shop"),
        ("postgres://ann@/shop?hostaddr=192.0.2.1", "ann@192.0.2.1:5432/shop"),
        ("postgres://a@b/c?table_prefix=p_&schema=s t", "a@b:5432/c?schema=s%20t&table_prefix=p_"),
    ] {
        let target = parse(url, &[]).unwrap();
        assert_eq!(target.name(), format!("postgres://{name}"));
        assert_eq!(parse(target.name(), &[]).unwrap().name(), target.name());
    }
}

#[test]
fn variables_fill_in_what_the_url_leaves_out() {
    let variables = [
        ("PGHOST", "there"),
        ("PGPORT", "6"),
        ("PGUSER", "bob"),
        ("PGDATABASE", "books"),
        ("PGPASSWORD", "theirs"),
        ("PGSSLMODE", "verify-ca"),
        ("HOME", "/home/bob"),
    ];
    let bare = parse("postgres://", &variables).unwrap();
    assert_eq!(bare.name(), "postgres://bob@there:6/books");
    assert_eq!(bare.0.settings.password.as_deref(), Some("theirs"));
    assert_eq!(bare.0.settings.tls.mode, SslMode::VerifyCa);
    let roots = Roots::File("/home/bob/.postgresql/root.crt".into());
    assert_eq!(bare.0.settings.tls.roots, Some(roots));

    let full = parse("postgres://ann:a%2Fb?c#d:e@here/shop?ssl=true", &variables).unwrap();
    assert_eq!(full.name(), "postgres://ann@here:6/shop");
    assert_eq!(full.0.settings.password.as_deref(), Some("a/b?c#d:e"));
    assert_eq!(full.0.settings.tls.mode, SslMode::Require);

    for (url, servers) in [("here:5432", "here:5432"), ("[::1]", "[::1]:6"), (":7", "there:7")] {
        let target = parse(&format!("postgres://{url}/shop"), &variables).unwrap();
        assert_eq!(target.name(), format!("postgres://bob@{servers}/shop"));
    }

    let system = parse("postgres://a@b?sslrootcert=system", &[]).unwrap();
    assert_eq!(system.0.settings.tls.mode, SslMode::VerifyFull);
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for (url, cause) in [
        ("host=db password=secret", "does not start with postgres://"),
        ("postgres://ann:secret/db", "the port is not a number"),
        ("postgres://ann:12/secret@db", "write @ as %40"),
        ("postgres://ann:x@secret@db", "write @ as %40"),
        ("postgres://ann:secret%zz@db", "% escape"),
        ("postgres://ann:secret%00@db", "% escape"),
        ("postgres://ann@[::1/db", "IPv6"),
        ("postgres://ann@db/shop&password=secret", "inside another value"),
        ("postgres://ann@db?password=x&secret", "parameter 2 of the URL has no ="),
        ("postgres://ann@db?password=x&secret=y", "parameter 2 of the URL is unknown"),
        ("postgres://ann@db?service=x", "service is not supported"),
        ("postgres://ann@db?sslmode=secret", "sslmode (or PGSSLMODE) has an unsupported value"),
        ("postgres://ann@db?gssencmode=require", "use one of disable, prefer"),
        ("postgres://ann@db?sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("postgres://ann@db?sslnegotiation=direct", "needs sslmode=require"),
        ("postgres://ann@db?port=1,2", "different numbers of servers"),
        ("postgres://ann@db?connect_timeout=soon", "not a whole number"),
    ] {
        let message = parse(url, &[]).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{url}: {message}");
    }
    let message = parse("postgres://ann@db", &[("PGSERVICE", "x")]).unwrap_err().to_string();
    assert!(message.contains("PGSERVICE is set"), "{message}");
}

#[test]
fn the_password_file_counts_only_if_it_is_private() {
    let home = tempfile::tempdir().unwrap();
    let target = parse("postgres://ann@db/shop", &[("HOME", home.path().to_str().unwrap())]);
    let settings = &target.as_ref().unwrap().0.settings;
    let look_up = || password_file::look_up(settings, &settings.servers[0]);
    assert_eq!(look_up(), Ok(None));
    let path = home.path().join(".pgpass");
    fs::write(&path, "db:5432:shop:ann:secret\n").unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(look_up().unwrap_err().contains("0600"));
    fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    assert_eq!(look_up(), Ok(Some("secret".into())));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_piece_of_an_unescaped_password_is_shown(password in "(ZQ|77|[@/?#:&=%,é\\[\\]]){1,8}") {
        for url in [
            format!("postgres://ann:{password}@db:5432/shop?sslmode=require"),
            format!("postgres://ann:{password}@db"),
            format!("postgres://ann@db/shop?password={password}"),
            format!("postgres://db?user=ann&password={password}"),
        ] {
            let shown = format!("{:?}", parse(&url, &[]));
            prop_assert!(!shown.contains("ZQ") && !shown.contains("77"), "{url}: {shown}");
        }
    }
}
