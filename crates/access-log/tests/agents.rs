//! Agents get the names people know them by.

use access_log::{Agent, BotCategory};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use twox_hash::XxHash3_64;

const BLINK: &str = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0";
const WEBKIT: &str = "AppleWebKit/605.1.15 (KHTML, like Gecko)";
const GECKO: &str = "Gecko/20100101 Firefox/140.0";
const WINDOWS: &str = "Windows NT 10.0; Win64; x64";
const MAC: &str = "Macintosh; Intel Mac OS X 10_15_7";
const IPHONE: &str = "iPhone; CPU iPhone OS 18_6 like Mac OS X";
const ANDROID: &str = "Linux; Android 10; K";

fn bot(agent: impl AsRef<[u8]>) -> Option<&'static str> {
    Agent::classify(agent.as_ref()).bot()
}

#[test]
fn browsers_and_systems_are_families() {
    #[rustfmt::skip]
    let cases = [
        (WINDOWS, BLINK, "Safari/537.36", "Chrome", "Windows"),
        (WINDOWS, BLINK, "Safari/537.36 Edg/140.0.0.0", "Edge", "Windows"),
        (WINDOWS, BLINK, "Safari/537.36 OPR/122.0.0.0", "Opera", "Windows"),
        (WINDOWS, "Trident/7.0", "like Gecko", "Internet Explorer", "Windows"),
        (MAC, WEBKIT, "Version/26.0 Safari/605.1.15", "Safari", "macOS"),
        (MAC, WEBKIT, "CriOS/140 Version/11.1.1 Safari/605.1.15", "Chrome", "iOS"),
        (IPHONE, WEBKIT, "Version/18.6 Mobile/15E148 Safari/604.1", "Safari", "iOS"),
        (IPHONE, WEBKIT, "CriOS/140.0.7339.101 Mobile/15E148 Safari/604.1", "Chrome", "iOS"),
        (IPHONE, WEBKIT, "FxiOS/143.0 Mobile/15E148 Safari/605.1.15", "Firefox", "iOS"),
        (IPHONE, WEBKIT, "EdgiOS/140.0.3485.54 Version/18.0 Mobile/15E148 Safari/604.1", "Edge", "iOS"),
        (ANDROID, BLINK, "Mobile Safari/537.36", "Chrome", "Android"),
        (ANDROID, BLINK, "Mobile Safari/537.36 EdgA/140.0.0.0", "Edge", "Android"),
        (ANDROID, BLINK, "SamsungBrowser/28.0 Mobile Safari/537.36", "Samsung Internet", "Android"),
        ("Linux; U; Android 4.0.3", WEBKIT, "Version/4.0 Mobile Safari/534.30", "Android Browser", "Android"),
        ("Android 15; Mobile; rv:140.0", GECKO, "", "Firefox", "Android"),
        ("X11; Linux x86_64; rv:140.0", GECKO, "", "Firefox", "Linux"),
        (IPHONE, WEBKIT, "Mobile/15E148 Instagram 390.0.0.28.85 (iPhone14,5)", "Instagram", "iOS"),
        (ANDROID, BLINK, "Mobile Safari/537.36 [FB_IAB/FB4A;FBAV/480.0.0.54.88;]", "Facebook", "Android"),
        ("Linux; Android 12; HarmonyOS; NOH-AN00", BLINK, "HuaweiBrowser/15.0 Mobile Safari/537.36", "Huawei Browser", "HarmonyOS"),
        ("X11; CrOS x86_64 14541.0.0", BLINK, "Safari/537.36", "Chrome", "ChromeOS"),
    ];
    for (platform, engine, rest, browser, os) in cases {
        let text = format!("Mozilla/5.0 ({platform}) {engine} {rest}");
        let agent = Agent::classify(text.as_bytes());
        let names = (agent.bot(), agent.browser(), agent.os());
        assert_eq!(names, (None, Some(browser), Some(os)), "{text}");
    }
}

#[test]
fn bots_have_clean_names() {
    #[rustfmt::skip]
    let cases = [
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "Googlebot"),
        ("Googlebot-Image/1.0", "Googlebot-Image"),
        ("Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)", "bingbot"),
        ("Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)", "YandexBot"),
        ("Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)", "GPTBot"),
        ("Mozilla/5.0 (compatible; ClaudeBot/1.0; +claudebot@anthropic.com)", "ClaudeBot"),
        ("Mozilla/5.0 (compatible; PerplexityBot/1.0)", "PerplexityBot"),
        ("TelegramBot (like Twitterbot)", "TelegramBot"),
        ("Sogou web spider/4.0", "Sogou"),
        ("curl/8.9.1", "curl"),
        ("Wget/1.21.4", "Wget"),
        ("python-requests/2.32.3", "python-requests"),
        ("Go-http-client/2.0", "Go-http-client"),
        ("okhttp/4.12.0", "okhttp"),
        ("node", "Node.js"),
        ("Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)", "UptimeRobot"),
        ("Pingdom.com_bot_version_1.4_(http://www.pingdom.com/)", "Pingdom"),
        ("kube-probe/1.31", "kube-probe"),
        ("ELB-HealthChecker/2.0", "ELB-HealthChecker"),
    ];
    for (agent, name) in cases {
        assert_eq!(bot(agent), Some(name), "{agent}");
    }
}

#[test]
fn a_bot_that_imitates_a_phone_has_no_browser() {
    let text =
        format!("Mozilla/5.0 ({ANDROID}) {BLINK} Mobile Safari/537.36 (compatible; Googlebot/2.1)");
    let agent = Agent::classify(text.as_bytes());
    assert_eq!((agent.bot(), agent.browser(), agent.os()), (Some("Googlebot"), None, None));
    assert!(agent.is_bot() && agent.is_mobile());
}

#[test]
fn a_phone_model_is_neither_a_bot_nor_a_browser() {
    for model in [
        "CUBOT X30",
        "Cubot KingKong 9",
        "CUBOT_NOTE_7 Build/QP1A.190711.020",
        "Pixel 8 Build/AP3A.240617.008; wv",
        "HTC Butterfly s",
        "InFocus M808",
        "TECNO Phantom X",
    ] {
        let text = format!("Mozilla/5.0 (Linux; Android 14; {model}) {BLINK} Mobile Safari/537.36");
        let agent = Agent::classify(text.as_bytes());
        assert_eq!((agent.bot(), agent.browser()), (None, Some("Chrome")), "{model}");
    }
}

#[test]
fn no_agent_is_no_bot() {
    for text in ["", "-"] {
        let agent = Agent::classify(text.as_bytes());
        assert_eq!((agent.is_bot(), agent.browser(), agent.os()), (false, None, None));
    }
}

#[test]
fn anchors_hold() {
    assert_eq!(bot("a node"), None);
    assert_eq!(bot("nodes"), None);
}

#[test]
fn a_huge_agent_is_read_to_its_end() {
    let mut agent = b"android\xff".repeat(1 << 17);
    assert_eq!(bot(&agent), None);
    agent.extend(b"Googlebot");
    assert_eq!(bot(&agent), Some("Googlebot"));
}

#[test]
fn every_listed_bot_is_found_under_its_name() {
    let lists = [include_str!("../data/bots.tsv"), include_str!("../data/extra-bots.tsv")];
    for line in lists.into_iter().flat_map(str::lines) {
        let columns: Vec<_> = line.split('\t').collect();
        let agent = columns[2].replace(['^', '$'], "").replace(['*', '#'], "7");
        let agent = Agent::classify(agent.as_bytes());
        let found = (agent.bot(), agent.bot_category().map(BotCategory::as_str));
        assert_eq!(found, (Some(columns[0]), Some(columns[1])), "{line}");
    }
}

#[test]
fn bots_have_a_name_and_a_category() {
    #[rustfmt::skip]
    let cases = [
        ("NetNewsWire (RSS Reader; https://netnewswire.com/)", "NetNewsWire", "feed"),
        ("Pleroma 2.9.1; https://social.example.org <admin@example.org>", "Pleroma", "preview"),
        ("http.rb/5.1.1 (Mastodon/4.2.1; +https://social.example.org/)", "Mastodon", "preview"),
        ("unirest-java/3.1.00", "Unirest", "library"),
        ("DigitalOcean Uptime Probe 0.22.0 (https://digitalocean.com)", "DigitalOcean Uptime Probe", "monitor"),
        ("HealthCheck/1.0", "HealthCheck", "monitor"),
        ("Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)", "GPTBot", "ai_training"),
        ("Mozilla/5.0 (compatible; OAI-SearchBot/1.0)", "OAI-SearchBot", "ai_search"),
        ("Mozilla/5.0; compatible; ChatGPT-User/1.0; +https://openai.com/bot", "ChatGPT-User", "ai_user"),
        // These are on no list.
        ("Mozilla/5.0 (compatible; UnheardOfBot/0.1)", "UnheardOfBot", "other"),
        ("Mozilla/5.0 (X11) Chrome/140.0 Safari/537.36 Newtbot/2", "Newtbot", "other"),
        ("Acme Web Crawler v2.1 (ops@example.org)", "Acme Web Crawler", "other"),
        ("Mozilla/5.0 (compatible; Newt/1; +https://example.org/robot)", "Newt", "other"),
        ("Mozilla/5.0 (X11) Firefox/140.0 (crawler; +https://www.example.org/a)", "example.org", "other"),
        ("acme-healthcheck/3", "acme-healthcheck", "monitor"),
        ("Newt/1.0 (3 subscribers)", "Newt", "feed"),
    ];
    for (text, name, category) in cases {
        let agent = Agent::classify(text.as_bytes());
        assert_eq!(String::from_utf8_lossy(agent.name_in(text.as_bytes())), name);
        assert_eq!(agent.bot_category().map(BotCategory::as_str), Some(category), "{text}");
        assert_eq!(agent.is_monitor(), category == "monitor", "{text}");
        assert!(agent.is_bot() && !agent.is_browser_or_app(), "{text}");
    }
}

#[test]
fn other_programs_go_by_their_first_word() {
    for (text, name) in [
        ("voltron", "voltron"),
        ("newt/0.8 (Linux)", "newt"),
        ("Mozilla/5.0 (compatible; Foo)", "Mozilla"),
        ("Mozilla/5.0", "Mozilla"),
    ] {
        let agent = Agent::classify(text.as_bytes());
        assert!(!agent.is_bot() && !agent.is_browser_or_app(), "{text}");
        assert_eq!(agent.name_in(text.as_bytes()), name.as_bytes());
    }
}

#[test]
fn rare_browsers_and_apps_are_peoples() {
    for text in [
        "",
        "UCWEB/2.0 (Java; U; en-US) U2/1.0.0",
        "Midori/0.5 (X11; Linux)",
        "Lynx/2.9.0 libwww-FM/2.14",
        "Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.2)",
        "Phone9 Profile/MIDP-2.1 Configuration/CLDC-1.1",
        "Dalvik/2.1.0 (Linux; U; Android 11; CUBOT X30 Build/RP1A)",
        "BabyMonitor/7 CFNetwork/1490.0.4 Darwin/23.2.0",
        "Shop/4.2 (iPhone; iOS 18.6; Scale/3.00)",
    ] {
        let agent = Agent::classify(text.as_bytes());
        assert!(agent.is_browser_or_app() && !agent.is_bot(), "{text}");
    }
}

#[test]
fn a_listed_bot_has_one_spelling_and_one_category() {
    let lists = [include_str!("../data/bots.tsv"), include_str!("../data/extra-bots.tsv")];
    let mut seen = std::collections::HashMap::new();
    for line in lists.into_iter().flat_map(str::lines) {
        let bot: Vec<_> = line.split('\t').take(2).collect();
        let key = bot[0].to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        assert_eq!(*seen.entry(key).or_insert(bot.clone()), bot);
    }
}

fn agent_bytes() -> impl Strategy<Value = Vec<u8>> {
    let words = &["curl", "Mobi", "Firefox", "Android ", "AppleWebKit", "Bot/1"];
    let piece = prop_oneof![
        prop::sample::select(words).prop_map(|word| word.as_bytes().to_vec()),
        prop::collection::vec(any::<u8>(), 0..3),
    ];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_name_is_short_text(text in "([ /;(é1]|é{40}|Bot/1|spider|://|compatible){0,12}") {
        let name = Agent::classify(text.as_bytes()).name_in(text.as_bytes());
        prop_assert!(name.len() <= 64 && std::str::from_utf8(name).is_ok());
        prop_assert_eq!(name.is_empty(), text.trim().is_empty());
    }

    #[test]
    fn any_bytes_have_a_hash_and_a_device(text in agent_bytes()) {
        let agent = Agent::classify(&text);
        prop_assert_eq!(agent.hash(), XxHash3_64::oneshot(&text));
        prop_assert_eq!(agent.is_mobile(), text.windows(4).any(|bytes| bytes == b"Mobi"));
    }
}
