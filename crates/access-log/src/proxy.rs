//! The networks whose word on a client is believed.

use core::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// Private (RFC 1918, RFC 6598, RFC 4193), loopback and link-local networks.
const LOCAL: &str = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 \
                     127.0.0.0/8 ::1 169.254.0.0/16 fe80::/10";
const PUBLISHED: [&str; 2] =
    [include_str!("../data/cloudflare.txt"), include_str!("../data/fastly.txt")];
/// `::ffff:0.0.0.0`, from where IPv4 addresses are counted.
const MAPPED: u128 = 0xffff << 32;

pub(crate) type Network = RangeInclusive<u128>;

#[derive(Clone, Debug)]
pub(crate) struct Proxies {
    /// In order, and without overlaps.
    networks: Vec<Network>,
    /// Whether any proxy's IPv4 address starts with this number. Most clients' do not.
    first_octets: [bool; 256],
}

impl Default for Proxies {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Proxies> = LazyLock::new(|| {
            let published = PUBLISHED.iter().flat_map(|list| list.lines());
            let lines = published.filter(|line| !line.starts_with('#')).chain(LOCAL.split(' '));
            let mut proxies = Proxies { networks: Vec::new(), first_octets: [false; 256] };
            lines.for_each(|line| proxies.add(network(line).expect("a listed network is valid")));
            proxies
        });
        BUILT_IN.clone()
    }
}

impl Proxies {
    pub(crate) fn add(&mut self, new: Network) {
        for (octet, is_used) in (0..).zip(&mut self.first_octets) {
            let first = MAPPED | octet << 24;
            *is_used |= *new.start() <= first | 0xff_ffff && first <= *new.end();
        }
        // Two networks overlap only if one holds the other.
        if !self.networks.iter().any(|old| old.contains(new.start()) && old.contains(new.end())) {
            self.networks.retain(|old| !new.contains(old.start()));
            let at = self.networks.partition_point(|old| old.start() < new.start());
            self.networks.insert(at, new);
        }
    }

    #[inline]
    pub(crate) fn contains(&self, address: &[u8]) -> bool {
        let digit = |byte: u8| usize::from(byte & 0xf);
        let octet = match *address {
            [a, b, c, b'.', ..] => digit(a) * 100 + digit(b) * 10 + digit(c),
            [a, b, b'.', ..] => digit(a) * 10 + digit(b),
            [a, b'.', ..] => digit(a),
            _ => return self.search(address),
        };
        self.first_octets.get(octet) == Some(&true) && self.search(address)
    }

    fn search(&self, address: &[u8]) -> bool {
        // A link-local address may name its interface after a `%`.
        let address = address.split(|&byte| byte == b'%').next().unwrap_or_default();
        let Some(address) = str::from_utf8(address).ok().and_then(|text| text.parse().ok()) else {
            // nginx's name for a peer on a Unix socket, which is as near as loopback.
            return address == b"unix:";
        };
        let number = number(address);
        let at = self.networks.partition_point(|network| *network.end() < number);
        self.networks.get(at).is_some_and(|network| network.contains(&number))
    }
}

/// Whether an address is private, loopback or link-local.
pub(crate) fn is_local(address: &[u8]) -> bool {
    static NETWORKS: LazyLock<Vec<Network>> =
        LazyLock::new(|| LOCAL.split(' ').filter_map(network).collect());
    let address = str::from_utf8(address).ok().and_then(|text| text.parse().ok()).map(number);
    address.is_some_and(|address| NETWORKS.iter().any(|network| network.contains(&address)))
}

/// Reads `192.0.2.0/24`, `2001:db8::/32` or one address.
pub(crate) fn network(cidr: &str) -> Option<Network> {
    let (address, prefix) = cidr.split_once('/').map_or((cidr, None), |(a, p)| (a, Some(p)));
    let address: IpAddr = address.parse().ok()?;
    let bits: u32 = if address.is_ipv4() { 32 } else { 128 };
    let free = bits.checked_sub(prefix.map_or(Ok(bits), str::parse).ok()?)?;
    let mask = u128::MAX.checked_shl(free).unwrap_or(0);
    Some(number(address) & mask..=number(address) | !mask)
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => MAPPED | u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    }
}
