//! One request, and how a server would log it.

use jiff::Timestamp;

pub(crate) const SECOND: i64 = 1_000_000;
/// 2026-03-02 10:00:00 UTC, in microseconds.
pub(crate) const START: i64 = 1_772_445_600 * SECOND;

/// Fields as the server saw them: unescaped, and with the url possibly absolute.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hit {
    pub user_id: Option<Vec<u8>>,
    pub client_ip: Option<Vec<u8>>,
    pub micros: i64,
    pub method: Option<&'static str>,
    pub url: Vec<u8>,
    pub status: u16,
    pub bytes_sent: u64,
    pub referer: Option<Vec<u8>>,
    pub user_agent: Option<Vec<u8>>,
    pub host: Option<Vec<u8>>,
    pub is_mobile: Option<bool>,
    pub latency_micros: Option<u64>,
    /// Whether the first release counted it, by the rules of that time.
    pub is_earlier: bool,
}

impl Hit {
    /// A successful GET, `seconds` after [`START`].
    pub(crate) fn get(client_ip: &str, seconds: i64, url: &str) -> Self {
        Self {
            client_ip: Some(client_ip.into()),
            micros: START + seconds * SECOND,
            method: Some("GET"),
            url: url.into(),
            status: 200,
            bytes_sent: 512,
            ..Self::default()
        }
    }

    /// Whether an NCSA line can say all of this hit.
    pub(crate) fn fits_ncsa(&self) -> bool {
        let needs_json = self.user_id.is_some() || self.host.is_some() || self.is_mobile.is_some();
        !needs_json
            && self.client_ip.is_some()
            && self.method.is_some()
            && self.micros % SECOND == 0
    }

    /// A combined-format line, without its line end.
    pub(crate) fn ncsa(&self) -> Vec<u8> {
        assert!(self.fits_ncsa(), "{self:?}");
        let field = |value: &Option<Vec<u8>>| value.as_deref().map_or("-".into(), ncsa_escaped);
        let (client, referer, agent) =
            (field(&self.client_ip), field(&self.referer), field(&self.user_agent));
        let time = Timestamp::from_microsecond(self.micros).unwrap().strftime("%d/%b/%Y:%T +0000");
        let request = format!("{} {} HTTP/1.1", self.method.unwrap(), ncsa_escaped(&self.url));
        let (status, bytes) = (self.status, self.bytes_sent);
        let mut line =
            format!(r#"{client} - - [{time}] "{request}" {status} {bytes} "{referer}" "{agent}""#);
        if let Some(micros) = self.latency_micros {
            line += &format!(" rt={}.{:06}", micros / 1_000_000, micros % 1_000_000);
        }
        line.into()
    }

    /// A JSON line, without its line end.
    pub(crate) fn json(&self) -> Vec<u8> {
        let plain = |value: &dyn ToString| Some(value.to_string().into_bytes());
        let millis = |micros| format!("{}.{:03}", micros / 1000, micros % 1000);
        let members = [
            ("user_id", self.user_id.as_deref().map(json_string)),
            ("timestamp", plain(&self.micros)),
            ("url", Some(json_string(&self.url))),
            ("referer", self.referer.as_deref().map(json_string)),
            ("user_agent", self.user_agent.as_deref().map(json_string)),
            ("status", plain(&self.status)),
            ("bytes_sent", plain(&self.bytes_sent)),
            ("is_mobile", self.is_mobile.and_then(|mobile| plain(&mobile))),
            ("latency_ms", self.latency_micros.map(|micros| millis(micros).into())),
            ("method", self.method.map(|method| json_string(method.as_bytes()))),
            ("client_ip", self.client_ip.as_deref().map(json_string)),
            ("host", self.host.as_deref().map(json_string)),
        ];
        let members: Vec<_> = members
            .into_iter()
            .filter_map(|(name, value)| Some([format!("\"{name}\":").into(), value?].concat()))
            .collect();
        [&b"{"[..], &members.join(&b','), b"}"].concat()
    }
}

/// As nginx escapes a field.
fn ncsa_escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for &byte in bytes {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => text += &format!("\\x{byte:02X}"),
            _ => text.push(byte.into()),
        }
    }
    text
}

/// As nginx's `escape=json` does it, which lets bytes that are not UTF-8 through.
fn json_string(bytes: &[u8]) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            ..b' ' => text.extend(format!("\\u{byte:04x}").bytes()),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
    text
}
