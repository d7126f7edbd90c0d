//! What a hit means: whose it is, and whether it is a page, an asset, a bot's or from outside.

use twox_hash::XxHash3_64;

use crate::harness::Hit;

/// The endings of the assets in the tests' logs: those that confirm a person, and the others.
const RENDERED_ENDINGS: &str = ".css .js .png .jpg .svg .ico .woff2";
const OTHER_ASSET_ENDINGS: &str = ".txt .xml .json .mp4";

#[derive(Clone, Copy, Default)]
pub(crate) struct Agent {
    pub text: &'static [u8],
    /// The listed bot's name and category.
    pub bot: Option<(&'static str, &'static str)>,
    pub browser: Option<&'static str>,
    pub os: Option<&'static str>,
}

const fn person(text: &'static [u8], browser: &'static str, os: &'static str) -> Agent {
    Agent { text, bot: None, browser: Some(browser), os: Some(os) }
}

const fn bot(text: &'static [u8], name: &'static str, category: &'static str) -> Agent {
    Agent { text, bot: Some((name, category)), browser: None, os: None }
}

/// The agents that the model knows. It takes any other for no bot, browser or system.
pub(crate) const AGENTS: [Agent; 6] = [
    person(
        b"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
        "Firefox",
        "Linux",
    ),
    person(
        b"Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 \
          (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1",
        "Safari",
        "iOS",
    ),
    person(
        b"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) \
          Chrome/138.0.0.0 Safari/537.36 Edg/138.0.0.0",
        "Edge",
        "Windows",
    ),
    bot(
        b"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        "Googlebot",
        "search",
    ),
    bot(b"curl/8.5.0", "curl", "library"),
    Agent { text: NO_BROWSER, bot: None, browser: None, os: None },
];

const NO_BROWSER: &[u8] = b"odd \"\xff\0\\x41\"";

#[derive(Clone)]
pub(super) struct Event<'a> {
    pub hit: &'a Hit,
    pub user_id: Vec<u8>,
    pub url: Vec<u8>,
    pub path: Vec<u8>,
    pub host: Option<Vec<u8>>,
    pub agent: Agent,
}

impl<'a> Event<'a> {
    pub(super) fn new(hit: &'a Hit) -> Self {
        let user_id = hit.user_id.clone().filter(|id| !id.is_empty()).unwrap_or_else(|| {
            let hash = hit.user_agent.as_deref().map(XxHash3_64::oneshot);
            let suffix = hash.map_or(String::new(), |hash| format!("#{hash:016x}"));
            [hit.client_ip.clone().unwrap(), suffix.into()].concat()
        });
        let absolute = hit.url.strip_prefix(b"http://").or(hit.url.strip_prefix(b"https://"));
        let (host, url) = match absolute {
            Some(address) => {
                let rest = &address[up_to(address, b"/?#").len()..];
                let slash: &[u8] = if rest.starts_with(b"/") { b"" } else { b"/" };
                (host_of(address), [slash, rest].concat())
            }
            None => (hit.host.as_deref().and_then(host_of), hit.url.clone()),
        };
        let agent = AGENTS.into_iter().find(|agent| Some(agent.text) == hit.user_agent.as_deref());
        let path = up_to(&url, b"?#");
        let path = if path == b"/%7ea;sid=1" { b"/~a" } else { path }.to_vec();
        Self { hit, user_id, url, path, host, agent: agent.unwrap_or_default() }
    }

    pub(super) fn path(&self) -> &[u8] {
        &self.path
    }

    fn ends_with_any(&self, endings: &str) -> bool {
        let path = self.path.to_ascii_lowercase();
        endings.split(' ').any(|ending| path.ends_with(ending.as_bytes()))
    }

    pub(super) fn is_asset(&self) -> bool {
        self.ends_with_any(RENDERED_ENDINGS) || self.ends_with_any(OTHER_ASSET_ENDINGS)
    }

    pub(super) fn confirms_person(&self) -> bool {
        self.ends_with_any(RENDERED_ENDINGS) && matches!(self.hit.status, 200..=203 | 206 | 304)
            || self.hit.is_earlier && self.is_asset()
    }

    pub(super) fn is_probe(&self) -> bool {
        self.path == b"/.env"
    }

    pub(super) fn is_page(&self) -> bool {
        !self.is_asset() && !self.is_probe() && !self.path.starts_with(b"/api/")
    }

    /// The name and category of the bot that has its agent.
    pub(super) fn bot(&self) -> Option<(&'static str, &'static str)> {
        let is_program = self.agent.text == NO_BROWSER && self.hit.user_id.is_none();
        self.agent.bot.or(is_program.then_some(("odd", "other")))
    }

    /// As it was judged when it was read.
    pub(super) fn is_bots(&self) -> bool {
        if self.hit.is_earlier { self.agent.bot.is_some() } else { self.bot().is_some() }
    }

    pub(super) fn is_pageview(&self) -> bool {
        matches!((self.hit.method, self.hit.status), (None | Some("GET"), 200..=203 | 304))
            && self.is_page()
            && !self.is_bots()
    }

    pub(super) fn is_from_proxy(&self) -> bool {
        let client = self.hit.client_ip.as_deref().unwrap_or_default();
        [&b"10."[..], b"127.", b"192.168."].iter().any(|private| client.starts_with(private))
    }

    pub(super) fn is_mobile(&self) -> bool {
        let agent = self.hit.user_agent.as_deref().unwrap_or_default();
        self.hit.is_mobile.unwrap_or_else(|| find(agent, b"Mobi").is_some())
    }

    pub(super) fn referer_host(&self) -> Option<Vec<u8>> {
        let referer = self.hit.referer.as_deref()?;
        host_of(&referer[find(referer, b"://").map_or(0, |at| at + 3)..])
    }

    pub(super) fn is_external(&self, sites: &[String]) -> bool {
        let Some(referer) = &self.hit.referer else { return false };
        let host = self.referer_host().unwrap_or_default();
        let is_under = |site: &String| {
            host == site.as_bytes() || host.ends_with(format!(".{site}").as_bytes())
        };
        !(referer.starts_with(b"/")
            || self.host.as_ref() == Some(&host)
            || sites.iter().any(is_under))
    }
}

fn host_of(address: &[u8]) -> Option<Vec<u8>> {
    let host = up_to(address, b"/?#:").to_ascii_lowercase();
    Some(host.strip_prefix(b"www.").unwrap_or(&host).to_vec()).filter(|host| !host.is_empty())
}

fn up_to<'a>(text: &'a [u8], stops: &[u8]) -> &'a [u8] {
    text.split(|byte| stops.contains(byte)).next().unwrap()
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}
