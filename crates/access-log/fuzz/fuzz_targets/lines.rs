//! Any block of lines, under settings that take different paths through the parsers.

#![no_main]

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use access_log::{Config, Hop};
use access_log_fuzz::check_block;

const LOG_FORMAT: &str = r#"$msec|$remote_addr|$status|"$request"|$cookie_sid"#;

static CONFIGS: LazyLock<[Config; 4]> = LazyLock::new(|| {
    let keyed = |key| Config::default().with_user_key(key).unwrap();
    [
        Config::default(),
        keyed("ip").with_forwarded(Hop::First),
        keyed("remote_user").with_day_first(true).with_field("url", "request.page").unwrap(),
        keyed("cookie:sid")
            .with_forwarded(Hop::FromRight(NonZeroUsize::new(2).unwrap()))
            .with_log_format(LOG_FORMAT)
            .unwrap(),
    ]
});

libfuzzer_sys::fuzz_target!(|block: &[u8]| {
    CONFIGS.iter().for_each(|config| check_block(config, block));
});
