//! What the view keeps of a hit, packed into the bytes that the sketches take.

use access_log::Event;
use clap::ValueEnum;

/// What hits are listed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Column {
    Path,
    ClientIp,
    UserAgent,
    RefererHost,
    Status,
}

impl Column {
    pub(crate) const ALL: [Self; 5] =
        [Self::Path, Self::ClientIp, Self::UserAgent, Self::RefererHost, Self::Status];

    /// As in a filter.
    pub(crate) fn name(self) -> &'static str {
        ["path", "client_ip", "user_agent", "referer_host", "status"][self as usize]
    }
}

/// A hit's value in each column. Empty is absent.
pub(super) type Values<'a> = [&'a [u8]; Column::ALL.len()];

/// Longer values are cut, so that memory is fixed.
const MOST_BYTES: [usize; 5] = [160, 48, 200, 64, 3];
const CUT: &[u8] = "…".as_bytes();
const NO_LATENCY: u64 = u64::MAX;

/// Room for the values that a line does not have as they are.
#[derive(Default)]
pub(super) struct Room {
    path: Vec<u8>,
    referer_host: Vec<u8>,
    status: [u8; 3],
}

impl Room {
    pub(super) fn values<'a>(&'a mut self, event: &Event<'a>) -> Values<'a> {
        self.referer_host.clear();
        access_log::referer_host(event.referer, &mut self.referer_host);
        self.status = [100, 10, 1].map(|place| b'0' + (event.status / place % 10) as u8);
        let status = if event.status == 0 { &[][..] } else { &self.status };
        [
            sessionize_model::normal_path(event.path(), &mut self.path),
            event.client_ip,
            event.user_agent,
            &self.referer_host,
            status,
        ]
    }
}

/// Appends a hit's second, its latency, and its key: the lengths of its values, and then those.
pub(super) fn pack(event: &Event<'_>, values: &Values<'_>, out: &mut Vec<u8>) {
    out.extend((event.timestamp.micros() / 1_000_000).to_le_bytes());
    out.extend(event.latency_us.unwrap_or(NO_LATENCY).to_le_bytes());
    out.extend(std::array::from_fn::<_, 5, _>(|at| values[at].len().min(MOST_BYTES[at]) as u8));
    for (value, most) in values.iter().zip(MOST_BYTES) {
        if value.len() <= most {
            out.extend_from_slice(value);
        } else {
            out.extend(value[..most - CUT.len()].iter().chain(CUT));
        }
    }
}

pub(super) struct Hit<'a> {
    pub second: i64,
    pub latency_ms: Option<f64>,
    /// All its [values](values_of).
    pub key: &'a [u8],
}

impl<'a> Hit<'a> {
    /// Reads the first packed hit, and returns its bytes too. There is none in no bytes.
    #[inline]
    pub(super) fn first_of(packed: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (second, rest) = packed.split_first_chunk()?;
        let (latency, rest) = rest.split_first_chunk()?;
        let len = rest.first_chunk::<5>()?.iter().map(|len| 1 + usize::from(*len)).sum();
        let latency_ms = Some(u64::from_le_bytes(*latency))
            .filter(|it| *it != NO_LATENCY)
            .map(|it| it as f64 / 1000.0);
        Some((
            Self { second: i64::from_le_bytes(*second), latency_ms, key: &rest[..len] },
            &packed[..16 + len],
        ))
    }
}

#[inline]
pub(super) fn values_of(key: &[u8]) -> Values<'_> {
    let (lengths, mut rest) = key.split_at(Column::ALL.len());
    std::array::from_fn(|at| rest.split_off(..usize::from(lengths[at])).unwrap_or_default())
}
