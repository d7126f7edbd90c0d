//! The flags of `serve`, and the address that it shares with `follow --serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::Args;

use super::ResourceArgs;
use super::shared::DEFAULT_OUT;

const DEFAULT_PORT: u16 = 9464;

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The directory that holds the tables
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,

    /// A port, an address, or both
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464", value_parser = parse_address)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub access: AccessArgs,

    #[command(flatten)]
    pub resources: ResourceArgs,
}

#[derive(Args)]
pub(crate) struct AccessArgs {
    /// Serve under this name too, as behind a reverse proxy; needs a password (repeatable)
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,

    /// Serve whole addresses, users and every other column; needs a password
    #[arg(long)]
    pub show_addresses: bool,
}

/// Tells without asking a name server.
pub(super) fn looks_like_address(word: &str) -> bool {
    let port = word.rsplit(':').next().unwrap_or_default();
    let has_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    has_port && !word.contains('/') || host_alone(word).is_some()
}

fn host_alone(text: &str) -> Option<IpAddr> {
    match text {
        "" | "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => text.trim_matches(['[', ']']).parse().ok(),
    }
}

pub(super) fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let with_port = || {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().ok()?;
        let named = || (host, port).to_socket_addrs().ok()?.next();
        host_alone(host).map(|ip| SocketAddr::new(ip, port)).or_else(named)
    };
    let address = host_alone(text).map(|ip| SocketAddr::new(ip, DEFAULT_PORT)).or_else(with_port);
    Ok(address.ok_or("give a port, an address or both, as in 9464 or 0.0.0.0:9464")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_host_is_on_loopback() {
        let parsed = ["80", ":80", "localhost", "::1", "[::1]:80", "0.0.0.0:80"]
            .map(|text| parse_address(text).unwrap().to_string());
        assert_eq!(
            parsed,
            [
                "127.0.0.1:80",
                "127.0.0.1:80",
                "127.0.0.1:9464",
                "[::1]:9464",
                "[::1]:80",
                "0.0.0.0:80"
            ]
        );
        assert!(parse_address("70000").is_err());
    }
}
